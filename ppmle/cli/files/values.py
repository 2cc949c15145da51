"""A column of text turned into exact numbers or into labels, or refused with the cause."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ppmle.errors import InputError

# Among labels the second group can be answers in their own right, as "none" is for a symptom.
_ABSENT = ("", "na", "n/a", "#n/a", "nan", "null", "<na>")
MISSING = (*_ABSENT, "none", "n.a.", "missing", "-", "--", "–", "—", ".", "?")
_SPACES = " \u00a0\u2009\u202f"
_CURRENCIES = "$€£¥₹"
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\ufeff\u200b]")


def _number(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}'’][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"(?:[-+−]?(?:(?:{digits})(?:e[-+]?[0-9]+)?|inf|infinity))"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_MARKS = f"[-+−<>≤≥~(){_CURRENCIES}{_SPACES}]*"
# What was meant as a value, whether or not it can be read: 12%, <0.5, (30), #DIV/0!, TRUE.
VALUE = (
    rf"(?:{_MARKS}[.,]?[0-9][0-9.,'’{_SPACES}]*(?:e[-+]?[0-9]+)?%?{_MARKS}"
    r"|[-+]?inf|[-+]?infinity|true|false|#[a-z/0]+[!?])"
)


def clean(text: str) -> str:
    """Return a name or a label without what cannot be seen: control codes and repeated spaces."""
    return " ".join(unicodedata.normalize("NFC", _CONTROLS.sub("", text)).split())


@dataclass(frozen=True)
class Decimals:
    """What is known of a file's decimal mark: from the user, its columns and its delimiter."""

    given: str | None = None
    shown: frozenset[str] = frozenset()
    delimiter: str | None = None


@dataclass(frozen=True)
class Column:
    """The cells below one heading, indexed by their place in the file."""

    name: str
    text: pd.Series

    @cached_property
    def _present(self) -> pd.Series:
        """The cells that are not missing, in lower case and without a currency that all share."""
        lower = self.text.str.lower()
        present = lower[~lower.isin(MISSING)]
        sign = re.search(f"[{_CURRENCIES}]", "".join(present.iloc[:100]))
        return present.str.replace(sign[0], "", regex=False).str.strip() if sign else present

    @cached_property
    def _plain(self) -> np.ndarray | None:
        """The present cells as floats, if each is written as a program would write it."""
        try:
            return _floats(self._present)
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _reads(self) -> dict[str, np.ndarray]:
        """For each decimal mark, which of the present cells are numbers with it."""
        if self._plain is not None:  # most columns, and much quicker than the full patterns
            no_point = _matches(self._present, r"[^.]*|[-+]?[1-9][0-9]{0,2}[.][0-9]{3}")
            return {".": np.ones_like(no_point), ",": no_point}
        return {mark: _matches(self._present, pattern) for mark, pattern in _NUMBER.items()}

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the column can be read with one and not with the other."""
        marks = [mark for mark, reads in self._reads.items() if reads.all()]
        return marks[0] if len(marks) == 1 else None

    def convert(self, decimals: Decimals, notes: list[str]) -> pd.Series:
        """Return numbers or labels."""
        present = self._present
        if len(present) and present.isin(["true", "false"]).all():
            return self._placed((present == "true").to_numpy(dtype=np.int64))
        mark = decimals.given or max(self._reads, key=lambda mark: self._reads[mark].sum())
        if not self._reads[mark].all():
            if _matches(present, VALUE).mean() < 0.5:
                return self._checked_labels()
            raise InputError(
                f"Column {self.name!r} holds numbers, but {self._first(~self._reads[mark])}. "
                f"Correct it, or give --as-text {self.name!r} if the column holds labels."
            )
        if not decimals.given and not self.decimal:
            mark = self._settle(decimals, notes)
        return self._numbers(mark)

    def _settle(self, decimals: Decimals, notes: list[str]) -> str:
        """Choose the mark for a column in which every mark comes before exactly three digits."""
        points, commas = (_matches(self._present, f".*[{mark}].*") for mark in ".,")
        marked = points | commas
        if not marked.any():
            return "."
        # Semicolons go with decimal commas, and commas with decimal points.
        suggested = {";": ",", ",": "."}.get(decimals.delimiter or "")
        if decimals.shown == {","} and suggested != ".":
            return ","
        if decimals.shown == {"."} and (suggested != "," or not commas.any()):
            return "."
        if not commas.any() and not decimals.shown:
            if suggested == ".":
                return "."
            # A program that writes 1.234 for a decimal would not leave 987 bare beside it.
            if suggested is None and points.all():
                notes.append(
                    f"Read the points in {self.name!r} as decimal marks ({self._first(marked)}). "
                    "If they separate thousands, give --decimal ','."
                )
                return "."
        raise InputError(
            f"Column {self.name!r} is ambiguous: {self._first(marked)}, and no value shows whether "
            "that mark is decimal or separates thousands. Give --decimal ',' or --decimal '.'."
        )

    def _numbers(self, mark: str) -> pd.Series:
        plain, values = self._present, self._plain
        if values is None or mark == ",":
            thousands = "," if mark == "." else "."
            plain = plain.str.replace(f"^[+]|[{thousands}{_SPACES}'’]", "", regex=True)
            plain = plain.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
            values = _floats(plain)
        largest = np.abs(values).max(initial=0)
        if largest < 2**53 and np.all(values == np.floor(values)):
            values = values.astype(np.int64)
        elif 2**53 <= largest < 2**63 and _matches(plain, "-?[0-9]+").all():
            values = pa.array(plain).cast(pa.int64()).to_numpy()  # identifiers keep every digit
        return self._placed(values)

    def _placed(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, self._present.index).reindex(self.text.index)

    def labels(self) -> pd.Series:
        """Return the cells as text, with only the empty ones missing."""
        codes, distinct = pd.factorize(self.text)
        cleaned = np.array([clean(label) or np.nan for label in distinct], dtype=object)
        return pd.Series(cleaned[codes], self.text.index)

    def _checked_labels(self) -> pd.Series:
        labels = self.labels().mask(self.text.str.lower().isin(_ABSENT).to_numpy(dtype=bool))
        seen: dict[str, str] = {}
        for line, label in labels.dropna().drop_duplicates().items():
            key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if seen.setdefault(key, label) != label:
                raise InputError(
                    f"Column {self.name!r} has both {seen[key]!r} and, in {labels.index.name} "
                    f"{line}, {label!r}. Spell them alike, or give --as-text {self.name!r} if "
                    "they differ."
                )
        return labels

    def _first(self, chosen: np.ndarray) -> str:
        line = self._present.index[np.argmax(chosen)]
        return f"{self.text.index.name} {line} has {self.text[line][:60]!r}"


def _floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly; pandas' own parser can be one bit out.
    return np.array(pa.array(cells).cast(pa.float64()))


def _matches(cells: pd.Series, pattern: str) -> np.ndarray:
    return cells.str.fullmatch(pattern).to_numpy(dtype=bool)
