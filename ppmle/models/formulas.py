"""A formula and a table turned into matrices, through formulaic.

formulaic parses and evaluates. What is added here closes the ways in which it would return a
wrong matrix without a word: Python's ``^``, integers that overflow, and categories that are
missing or new, which it codes as the baseline.

A formula such as ``y ~ x | z`` has *parts*: here the response ``y`` and the sides ``x`` and ``z``.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppmle.errors import InputError, changed_settings
from ppmle.models.checks import MAX_EXACT_INTEGER, as_numbers, require

if TYPE_CHECKING:
    from formulaic import ModelMatrix, ModelSpec, SimpleFormula
    from formulaic.parser.types import Factor

MAX_TERMS = 2_000  # more columns than this nearly always mean an identifier taken for a category
_ROUNDING = 1e-10  # relative to a column's largest value
_MAX_QUOTED = 30  # columns named in one message

# What a formula may call, besides formulaic's own transforms.
_FUNCTIONS = {"offset": lambda values: values, "sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
_CASTS = ("int", "float", "str")  # passed as arguments, as in x.astype(int)

_QUOTED_NAME = re.compile(r"`([^`]*)`")
_DOT = re.compile(
    r"(?<![\w.)\]])\.(?![\w.])"
)  # a term of its own, and no part of a number or a name
_INTERCEPT_NAMES = ("1", "Intercept")
_LOGICAL_OPERATOR = re.compile("[&|~]")
_RANDOM_EFFECT = re.compile(r"\([^()]*\|[^()]*\)")  # as lme4 writes one: (1 | group)
_CATEGORY_CALL = re.compile(r"C\(`?([^`(),]+)`?(,.*)?\)")  # C(name) or C(name, contrasts)
_FLOAT_LEVEL = re.compile(r"(\[(?:[TSHD]\.)?-?\d+)\.0\]")  # [T.6.0], under any contrasts

# What pandas' infer_dtype calls a column of numbers.
_NUMERIC_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}


@dataclass(frozen=True)
class Design:
    """One side of a formula, evaluated.

    Attributes
    ----------
    matrix
        Shape (rows, terms), with the terms' labels as its columns.
    offset
        The sum of the ``offset(...)`` terms, or None.
    spec
        What evaluates the same terms, with the same levels, centres and knots, on other rows.
    """

    matrix: pd.DataFrame
    offset: np.ndarray | None
    spec: ModelSpec

    def rows(self, positions: np.ndarray) -> Design:
        """Return the design of some of the rows."""
        offset = None if self.offset is None else self.offset[positions]
        return Design(self.matrix.iloc[positions], offset, self.spec)


def parse(formula: str, columns: Iterable[str] = ()) -> list[SimpleFormula]:
    """Return the response and each side after ``~``; a ``.`` stands for ``columns``."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    columns = list(columns)
    reads_every_column = _DOT.search(_QUOTED_NAME.sub("name", formula))
    for name in [*_QUOTED_NAME.findall(formula), *(columns if reads_every_column else ())]:
        if name in _INTERCEPT_NAMES:
            raise InputError(
                f"A column called {name!r} would be taken for the intercept. Rename it."
            )
    context = {"__formulaic_variables_available__": columns}
    try:
        parsed: Any = Formula(formula, _context=context)  # its attributes depend on the formula
    except (FormulaicError, SyntaxError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        message = f"Cannot read the formula {formula!r}: {cause}."
        if _RANDOM_EFFECT.search(formula):
            message += " For random effects, write the model in PyMC."
        raise InputError(message) from error

    # formulaic gives a tuple where there is a bar.
    response: Any = getattr(parsed, "lhs", ())
    if isinstance(response, tuple) or len(response) != 1:
        raise InputError(f"The formula {formula!r} needs one response before '~', as in 'y ~ x'.")
    sides = parsed.rhs if isinstance(parsed.rhs, tuple) else (parsed.rhs,)
    return [response, *sides]


def column_names(parts: Iterable[SimpleFormula], data: pd.DataFrame) -> list[str]:
    """Return the names of the columns that the parts of a formula read, once each and in order."""
    # formulaic's own list leaves out columns named like its functions, and cuts names at a dot.
    names = []
    terms = [term for part in parts for term in part]
    for term in terms:
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                names.append(factor.expr)
            elif factor.eval_method.value == "python":
                names += _names_in_code(factor.expr, data)
    return list(dict.fromkeys(names))


def _names_in_code(code: str, data: pd.DataFrame) -> list[str]:
    """Return the columns that a factor such as ``log(x)`` reads."""
    from formulaic.transforms import TRANSFORMS

    names = _QUOTED_NAME.findall(code)
    python = _QUOTED_NAME.sub("(0)", code).strip()  # backticks are not Python
    nodes = list(ast.walk(ast.parse(python, mode="eval")))
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise InputError(f"In {code}, write a power as **, not ^.")

    calls = [node for node in nodes if isinstance(node, ast.Call)]
    for call in calls:
        if ast.unparse(call.func) == "Q":  # Q("body mass") is another way to quote a name
            names += [str(arg.value) for arg in call.args if isinstance(arg, ast.Constant)]

    functions = {call.func for call in calls}
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node) in data:
            raise InputError(f"In {code}, put backticks round the name: `{ast.unparse(node)}`.")
        if isinstance(node, ast.Name) and node not in functions:
            is_predefined = node.id in TRANSFORMS or node.id in _CASTS
            if node.id in data or not is_predefined:
                names.append(node.id)
    return names


def get_column(data: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column called ``name``."""
    try:
        found = data[name]
    except InputError:  # a table that knows its file gives a better reason
        raise
    except KeyError:
        known = ", ".join(map(repr, data.columns[:_MAX_QUOTED]))
        raise InputError(f"The data have no column {name!r}. The columns are {known}.") from None
    if not isinstance(found, pd.Series):
        raise InputError(f"The data have {found.shape[1]} columns called {name!r}.")
    return found


def read_variables(parts: Iterable[SimpleFormula], data: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns that the parts of a formula read, each as floats or as categories."""
    return {name: _read_variable(data, name) for name in column_names(parts, data)}


def _read_variable(data: pd.DataFrame, name: str) -> pd.Series:
    values = get_column(data, name).rename(name)
    if is_categorical(values):
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":
        return values.astype("category")
    if kind == "integer" and values.abs().max() > MAX_EXACT_INTEGER:
        raise InputError(f"{name!r} has integers beyond 2^53. Convert them to floats or to text.")
    if kind in _NUMERIC_KINDS or kind.startswith("mixed"):
        return as_numbers(values, name)  # as floats, so that a power of integers cannot overflow
    raise InputError(f"{name!r} holds {kind} values. Convert it to numbers or to text.")


def is_categorical(values: pd.Series) -> bool:
    """Whether a variable holds categories, and not numbers."""
    return isinstance(values.dtype, pd.CategoricalDtype)


def evaluate(
    part: SimpleFormula | ModelSpec,
    variables: Mapping[str, pd.Series],
    index: pd.Index,
    *,
    finite: bool = True,
) -> Design:
    """Evaluate a part of a formula.

    Parameters
    ----------
    part
        From `parse`; or the ``spec`` of an earlier design, to keep its levels, centres and knots.
    variables
        From `read_variables`, with no missing values.
    index
        The labels of their rows.
    finite
        Whether to refuse an infinite value. A response is checked later, and may start at -inf.
    """
    from formulaic import ModelSpec

    columns = {name: _without_unused_levels(values).array for name, values in variables.items()}
    frame = pd.DataFrame(columns, index=range(len(index)))
    if not isinstance(part, ModelSpec):
        _check_width(part, frame)
    built, values = _model_matrix(part, frame)

    # Integers were read as floats, but their levels should still read [T.6], not [T.6.0].
    labels = [_FLOAT_LEVEL.sub(r"\1]", label) for label in built.model_spec.column_names]
    repeated = pd.Index(labels)[pd.Index(labels).duplicated()]
    if len(repeated):
        raise InputError(f"Two terms are both labelled {repeated[0]!r}. Rename that column.")
    matrix = pd.DataFrame(values, index=index, columns=labels)
    is_finite = np.isfinite(values) if finite else ~np.isnan(values)
    if not is_finite.all():
        position = np.argmin(is_finite.all(axis=0))
        require(matrix.iloc[:, position], is_finite[:, position], "finite")

    is_offset = _offset_columns(built.model_spec)
    offset = values[:, is_offset].sum(axis=1) if is_offset.any() else None
    return Design(matrix.loc[:, ~is_offset], offset, built.model_spec)


def _model_matrix(
    part: SimpleFormula | ModelSpec, frame: pd.DataFrame
) -> tuple[ModelMatrix, np.ndarray]:
    """Return formulaic's matrix and its values as floats, with its errors turned into ours."""
    from formulaic.errors import DataMismatchWarning, FormulaicError

    indicators = _indicators(part, frame)
    context = _FUNCTIONS | indicators
    frame = frame.drop(columns=list(indicators))
    try:
        with changed_settings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            built: Any = part.get_model_matrix(frame, context=context, na_action="ignore")
        return built, built.to_numpy(dtype=float)
    except DataMismatchWarning as error:
        raise InputError(f"The data have a category that the model lacks: {error}") from None
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"Cannot evaluate the formula: {error}") from error


class _Indicator(pd.Series):
    """Zeros and ones that add as numbers, and also take the logical operators."""

    def __and__(self, other: Any) -> Any:
        return self.astype(bool) & (np.asarray(other) != 0)

    def __or__(self, other: Any) -> Any:
        return self.astype(bool) | (np.asarray(other) != 0)

    def __invert__(self) -> Any:
        return ~self.astype(bool)

    __rand__ = __and__
    __ror__ = __or__


def _indicators(part: SimpleFormula | ModelSpec, frame: pd.DataFrame) -> dict[str, Any]:
    """Return the columns of zeros and ones, if some term has a logical operator."""
    factors = [factor for term in getattr(part, "formula", part) for factor in term.factors]
    if not any(_LOGICAL_OPERATOR.search(factor.expr) for factor in factors):
        return {}
    numeric = frame.select_dtypes(float)
    return {str(name): _Indicator(x) for name, x in numeric.items() if x.isin([0, 1]).all()}


def require_row_by_row(design: Design, variables: Mapping[str, pd.Series]) -> None:
    """Raise if a term's value in one row depends on the others, as that of ``x - x.mean()`` does.

    Such a term would mean something else in new rows. ``design`` is that of the ``variables``.
    """
    for half in np.array_split(np.arange(len(design.matrix)), min(len(design.matrix), 2)):
        expected = design.rows(half)
        some = {name: values.iloc[half] for name, values in variables.items()}
        term = "A term"
        with suppress(InputError):  # as when it divides by the spread of one value
            found = evaluate(design.spec, some, expected.matrix.index)
            differs = ~np.isclose(
                found.matrix, expected.matrix, atol=_ROUNDING * expected.matrix.abs().max()
            ).all(0)
            if differs.any():
                term = f"The term {expected.matrix.columns[differs][0]}"
            elif found.offset is None or np.allclose(found.offset, expected.offset):  # type: ignore[arg-type]
                continue
        raise InputError(
            f"{term} reads the whole of a column, so it would mean something else in new rows. Use "
            "center(x) or scale(x), which remember their numbers, or compute the column beforehand."
        )


def _without_unused_levels(values: pd.Series) -> pd.Series:
    """Drop the categories that no row has, which would each get a column of zeros."""
    if is_categorical(values):
        return values.cat.remove_unused_categories()
    return values


def _offset_columns(spec: ModelSpec) -> np.ndarray:
    """Return which columns of the matrix are offsets."""
    is_offset = np.zeros(len(spec.column_names), dtype=bool)
    for term, positions in spec.term_indices.items():
        calls = [factor.expr for factor in term.factors if factor.eval_method.value == "python"]
        if any(call.startswith("offset(") for call in calls):
            if len(term.factors) > 1:
                raise InputError(f"An offset is a term of its own, but the formula has {term}.")
            is_offset[positions] = True
    return is_offset


def _check_width(part: SimpleFormula, frame: pd.DataFrame) -> None:
    """Refuse a category with a level for nearly every row before it fills the memory."""
    widths = {}
    for term in part:
        widths[term] = prod(_count_levels(factor, frame) for factor in term.factors)
    total = sum(widths.values())
    if total > MAX_TERMS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The formula makes about {total:,} columns ({widths[widest]:,} from "
            f"{widest}); the limit is {MAX_TERMS:,}."
        )


def _count_levels(factor: Factor, frame: pd.DataFrame) -> int:
    """Return the number of levels of a categorical factor, and 1 for any other."""
    call = _CATEGORY_CALL.fullmatch(factor.expr)
    name = call[1] if call else factor.expr
    if name in frame and (call or is_categorical(frame[name])):
        return frame[name].nunique()
    return 1
