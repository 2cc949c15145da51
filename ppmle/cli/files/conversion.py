"""A column of text turned into exact numbers or into labels, or refused with the cause.

The hard part is the decimal mark. Most columns can be read with only one of the point and the
comma. One in which every mark comes before exactly three digits (1,234) can be read with either,
so the rest of the file must settle it, or else the user.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ppmle.errors import InputError

# What stands for a missing value, in lower case. The further words can be labels in their own
# right, as "none" is for a symptom, so they are missing only among numbers.
_MISSING_LABELS = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
MISSING_NUMBERS = (*_MISSING_LABELS, "none", "n.a.", "missing", "-", "--", "–", "—", ".", "?")

_MIN_VALUE_SHARE = 0.5  # a column in which fewer of the cells look like values holds labels
_CURRENCY_SAMPLE = 100  # cells searched for a currency sign; one used throughout shows at once
_MAX_QUOTED_CHARACTERS = 60  # of a cell in a message, to keep it to a line or two
_FLOAT_INTEGER_LIMIT = 2**53  # from here on, a float cannot hold every integer
_INT64_LIMIT = 2**63

_SPACES = " \u00a0\u2009\u202f"  # ordinary, no-break, thin and narrow no-break
_CURRENCIES = "$€£¥₹"
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")

# Semicolons go with decimal commas, and commas with decimal points.
_MARK_BY_DELIMITER: dict[str | None, str] = {";": ",", ",": "."}


def _number_pattern(decimal: str, thousands: str) -> str:
    """Return the pattern of a number in lower case, with or without groups of thousands."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}'’][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"(?:[-+−]?(?:(?:{digits})(?:e[-+]?[0-9]+)?|inf|infinity))"


_NUMBER_BY_MARK = {
    ".": _number_pattern(decimal=".", thousands=","),
    ",": _number_pattern(decimal=",", thousands="."),
}
_SYMBOLS = f"[-+−<>≤≥~(){_CURRENCIES}{_SPACES}]*"
# What was meant as a value, whether or not it can be read: 12%, <0.5, (30), #DIV/0!, TRUE.
VALUE_PATTERN = (
    rf"(?:{_SYMBOLS}[.,]?[0-9][0-9.,'’{_SPACES}]*(?:e[-+]?[0-9]+)?%?{_SYMBOLS}"
    r"|[-+]?inf|[-+]?infinity|true|false|#[a-z/0]+[!?])"
)


def clean_label(text: str) -> str:
    """Return a name or a label without what cannot be seen: control codes and repeated spaces."""
    visible = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(visible.split())


@dataclass(frozen=True)
class DecimalEvidence:
    """What is known of a file's decimal mark.

    Attributes
    ----------
    given
        The mark that the user gave, which overrules the rest.
    evident
        The marks of those columns that can be read in only one way.
    delimiter
        What separates the fields of a text file.
    """

    given: str | None = None
    evident: frozenset[str] = frozenset()
    delimiter: str | None = None


@dataclass(frozen=True)
class TextColumn:
    """The cells below one heading.

    Attributes
    ----------
    name
        The column's name, for messages.
    text
        The cells, indexed by their line or row in the file.
    """

    name: str
    text: pd.Series

    @property
    def evident_mark(self) -> str | None:
        """The decimal mark, if the column can be read with one and not with the other."""
        marks = [mark for mark, is_number in self._is_number_by_mark.items() if is_number.all()]
        return marks[0] if len(marks) == 1 else None

    def convert(self, evidence: DecimalEvidence, notes: list[str]) -> pd.Series:
        """Return the column as numbers, or as labels if it is mostly words.

        Parameters
        ----------
        evidence
            For the decimal mark, where the column's own cells leave it open.
        notes
            Gains any assumption that the user should be told of.

        Raises
        ------
        InputError
            If a cell among numbers is not one, the decimal mark is ambiguous, or one label seems
            to be spelt in two ways.
        """
        present = self._present
        if len(present) > 0 and present.isin(["true", "false"]).all():
            return self._with_missing((present == "true").to_numpy(dtype=np.int64))

        counts = {mark: is_number.sum() for mark, is_number in self._is_number_by_mark.items()}
        mark = evidence.given or max(counts, key=counts.__getitem__)
        is_number = self._is_number_by_mark[mark]
        if not is_number.all():
            if _matches(present, VALUE_PATTERN).mean() < _MIN_VALUE_SHARE:
                return self._as_checked_labels()
            raise InputError(
                f"Column {self.name!r} holds numbers, but {self._quote_first(~is_number)}. "
                f"Correct it, or give --as-text {self.name!r} if the column holds labels."
            )
        if not evidence.given and not self.evident_mark:
            mark = self._settle_mark(evidence, notes)
        return self._as_numbers(mark)

    def as_labels(self) -> pd.Series:
        """Return the cells as text, with only the empty ones missing."""
        codes, distinct = pd.factorize(self.text)
        cleaned = np.array([clean_label(label) or np.nan for label in distinct], dtype=object)
        return pd.Series(cleaned[codes], self.text.index)

    @cached_property
    def _present(self) -> pd.Series:
        """The cells that are not missing, in lower case and without the column's currency sign."""
        lower = self.text.str.lower()
        present = lower[~lower.isin(MISSING_NUMBERS)]
        # Only the first sign is removed, so that a mixture of currencies is not read as numbers.
        sign = re.search(f"[{_CURRENCIES}]", "".join(present.iloc[:_CURRENCY_SAMPLE]))
        if sign is None:
            return present
        return present.str.replace(sign[0], "", regex=False).str.strip()

    @cached_property
    def _plain_floats(self) -> np.ndarray | None:
        """The present cells as floats, if each is written as a program would write it."""
        try:
            return _parse_floats(self._present)
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _is_number_by_mark(self) -> dict[str, np.ndarray]:
        """For each decimal mark, which of the present cells are numbers with it."""
        present = self._present
        if self._plain_floats is None:
            return {mark: _matches(present, pattern) for mark, pattern in _NUMBER_BY_MARK.items()}
        # Most columns are plain, and this is much quicker than the full patterns. With decimal
        # commas, a plain number has either no point or one that could separate thousands.
        with_comma = _matches(present, r"[^.]*|[-+]?[1-9][0-9]{0,2}[.][0-9]{3}")
        return {".": np.ones_like(with_comma), ",": with_comma}

    def _settle_mark(self, evidence: DecimalEvidence, notes: list[str]) -> str:
        """Choose the mark for a column in which every mark comes before exactly three digits."""
        has_point = _matches(self._present, ".*[.].*")
        has_comma = _matches(self._present, ".*[,].*")
        has_mark = has_point | has_comma
        if not has_mark.any():
            return "."  # integers, which are the same with either

        only_points = not has_comma.any()
        by_delimiter = _MARK_BY_DELIMITER.get(evidence.delimiter)
        if evidence.evident == {","} and by_delimiter != ".":
            return ","
        if evidence.evident == {"."} and (by_delimiter != "," or only_points):
            return "."

        example = self._quote_first(has_mark)
        if only_points and not evidence.evident:
            if by_delimiter == ".":
                return "."
            # A program that writes 1.234 for a decimal would not leave 987 bare beside it.
            if by_delimiter is None and has_point.all():
                notes.append(
                    f"Read the points in {self.name!r} as decimal marks ({example}). "
                    "If they separate thousands, give --decimal ','."
                )
                return "."
        raise InputError(
            f"Column {self.name!r} is ambiguous: {example}, and no value shows whether "
            "that mark is decimal or separates thousands. Give --decimal ',' or --decimal '.'."
        )

    def _as_numbers(self, mark: str) -> pd.Series:
        """Return the cells as integers where that is exact, and otherwise as floats."""
        if mark == "." and self._plain_floats is not None:
            plain = self._present
            values = self._plain_floats
        else:
            plain = _in_plain_notation(self._present, mark)
            values = _parse_floats(plain)

        largest = np.abs(values).max(initial=0)
        if largest < _FLOAT_INTEGER_LIMIT:
            if np.all(values == np.floor(values)):
                values = values.astype(np.int64)
        elif largest < _INT64_LIMIT and _matches(plain, "-?[0-9]+").all():
            values = pa.array(plain).cast(pa.int64()).to_numpy()  # identifiers keep every digit
        return self._with_missing(values)

    def _with_missing(self, values: np.ndarray) -> pd.Series:
        """Return the values of the present cells in their rows, with NaN in the others."""
        return pd.Series(values, self._present.index).reindex(self.text.index)

    def _as_checked_labels(self) -> pd.Series:
        """Return labels, refusing two that differ only in letter case or a final point."""
        is_missing = self.text.str.lower().isin(_MISSING_LABELS).to_numpy(dtype=bool)
        labels = self.as_labels().mask(is_missing)
        spellings: dict[str, str] = {}
        for line, label in labels.dropna().drop_duplicates().items():
            key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if key in spellings:
                raise InputError(
                    f"Column {self.name!r} has both {spellings[key]!r} and, in {labels.index.name} "
                    f"{line}, {label!r}. Spell them alike, or give --as-text {self.name!r} if "
                    "they differ."
                )
            spellings[key] = label
        return labels

    def _quote_first(self, chosen: np.ndarray) -> str:
        """Return "line 3 has 'x'" for the first of the present cells that is ``chosen``."""
        line = self._present.index[np.argmax(chosen)]
        cell = self.text[line][:_MAX_QUOTED_CHARACTERS]
        return f"{self.text.index.name} {line} has {cell!r}"


def _in_plain_notation(numbers: pd.Series, mark: str) -> pd.Series:
    """Rewrite numbers whose decimal mark is ``mark`` as a program would write them."""
    thousands = "," if mark == "." else "."
    ungrouped = numbers.str.replace(f"^[+]|[{thousands}{_SPACES}'’]", "", regex=True)
    return ungrouped.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)


def _parse_floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly; pandas' own parser can be one bit out.
    return np.array(pa.array(cells).cast(pa.float64()))


def _matches(cells: pd.Series, pattern: str) -> np.ndarray:
    # Before 2.3.3, pandas anchors only the first and the last of several alternatives.
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool)
