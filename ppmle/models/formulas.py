"""A formula and a table turned into matrices, through formulaic.

formulaic parses and evaluates. What is added here closes the ways in which it would return a
wrong matrix without a word: Python's ``^``, integers that overflow, and categories that are
missing or new, which it codes as the baseline.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS

from ppmle.errors import InputError
from ppmle.models.checks import as_numbers, require

MAX_TERMS = 2_000
_FUNCTIONS = {"offset": lambda values: values, "sqrt": np.sqrt, "log1p": np.log1p, "abs": np.abs}
_QUOTED_NAME = re.compile(r"`([^`]*)`")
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


def parse(formula: Any, columns: Iterable[str] = ()) -> list[Any]:
    """Return the response and each part after ``~``; a ``.`` stands for ``columns``."""
    if not isinstance(formula, str):
        raise InputError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    try:
        parsed = Formula(formula, _context={"__formulaic_variables_available__": list(columns)})
    except (FormulaicError, SyntaxError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        grouped = re.search(r"\([^()]*\|[^()]*\)", formula)
        hint = " For random effects, write the model in PyMC." if grouped else ""
        raise InputError(f"Cannot read the formula {formula!r}: {cause}.{hint}") from error
    response: Any = getattr(parsed, "lhs", ())
    if isinstance(response, tuple) or len(response) != 1:
        raise InputError(f"The formula {formula!r} needs one response before '~', as in 'y ~ x'.")
    right = parsed.rhs  # type: ignore[attr-defined]
    return [response, *(right if isinstance(right, tuple) else [right])]


def columns_of(parts: Iterable[Any], data: pd.DataFrame) -> list[str]:
    """Return the names of the columns that the parts of a formula read."""
    factors = (factor for part in parts for term in part for factor in term.factors)
    return list(dict.fromkeys(name for factor in factors for name in _names(factor, data)))


def _names(factor: Any, data: pd.DataFrame) -> list[str]:
    # formulaic's own list leaves out columns named like its functions, and cuts names at a dot.
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    nodes = list(ast.walk(ast.parse(_QUOTED_NAME.sub("(0)", factor.expr).strip(), mode="eval")))
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise InputError(f"In {factor.expr}, write a power as **, not ^.")
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    names = _QUOTED_NAME.findall(factor.expr)
    for call in calls:
        if ast.unparse(call.func) == "Q":
            names += [str(part.value) for part in call.args if isinstance(part, ast.Constant)]
    called = {call.func for call in calls}
    for node in nodes:
        if isinstance(node, ast.Attribute) and (dotted := ast.unparse(node)) in data:
            raise InputError(f"In {factor.expr}, put backticks round the name: `{dotted}`.")
        if isinstance(node, ast.Name) and node not in called:
            known = node.id in TRANSFORMS or node.id in ("int", "float", "str")
            if node.id in data or not known:
                names.append(node.id)
    return names


def column(data: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column called ``name``."""
    try:
        found = data[name]
    except InputError:  # a table that knows its file gives a better reason
        raise
    except KeyError:
        known = ", ".join(map(repr, data.columns[:30]))
        raise InputError(f"The data have no column {name!r}. The columns are {known}.") from None
    if not isinstance(found, pd.Series):
        raise InputError(f"The data have {found.shape[1]} columns called {name!r}.")
    return found


def variable(data: pd.DataFrame, name: str) -> pd.Series:
    """Return a column as floats or as categories, the two things that a formula can use."""
    values = column(data, name).rename(name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":
        return values.astype("category")
    if kind == "integer" and values.abs().max() > 2**53:
        raise InputError(f"{name!r} has integers beyond 2^53. Convert them to floats or to text.")
    if kind in _NUMERIC_KINDS or kind.startswith("mixed"):
        return as_numbers(values, name)
    raise InputError(f"{name!r} holds {kind} values. Convert it to numbers or to text.")


def evaluate(part: Any, variables: Mapping[str, pd.Series], index: pd.Index) -> Design:
    """Evaluate a part of a formula, or the ``spec`` of an earlier design, on complete rows."""
    frame = pd.DataFrame(
        {name: _without_unused(values) for name, values in variables.items()},
        index=range(len(index)),
    )
    if not isinstance(part, ModelSpec):
        _check_width(part, frame)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            built = part.get_model_matrix(frame, context=_FUNCTIONS, na_action="ignore")
        values = built.to_numpy(dtype=float)
    except DataMismatchWarning as error:
        raise InputError(f"The data have a category that the model lacks: {error}") from None
    except (FormulaicError, ValueError, TypeError) as error:
        raise InputError(f"Cannot evaluate the formula: {error}") from error
    # Whole numbers became floats above; their levels should still read [T.6], not [T.6.0].
    labels = [re.sub(r"(\[(?:[TSHD]\.)?-?\d+)\.0\]", r"\1]", label) for label in built.columns]
    matrix = pd.DataFrame(values, index=index, columns=labels)
    for position in np.flatnonzero(~np.isfinite(values).all(axis=0)):
        require(matrix.iloc[:, position], np.isfinite(values[:, position]), "finite")
    is_offset = _offsets(built.model_spec)
    offset = values[:, is_offset].sum(axis=1) if is_offset.any() else None
    return Design(matrix.loc[:, ~is_offset], offset, built.model_spec)


def _without_unused(values: pd.Series) -> Any:
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return (values.cat.remove_unused_categories() if categorical else values).array


def _offsets(spec: ModelSpec) -> np.ndarray:
    """Return which columns of the matrix are offsets."""
    marked = np.zeros(len(spec.column_names), dtype=bool)
    for term, positions in spec.term_indices.items():
        if any(factor.expr.startswith("offset(") for factor in term.factors):
            if len(term.factors) > 1:
                raise InputError(f"An offset is a term of its own, but the formula has {term}.")
            marked[positions] = True
    return marked


def _check_width(part: Any, frame: pd.DataFrame) -> None:
    """Refuse a category with a level for nearly every row before it fills the memory."""

    def levels(factor: Any) -> int:
        coded = re.fullmatch(r"C\(`?([^`(),]+)`?(,.*)?\)", factor.expr)
        values = frame.get(coded[1] if coded else factor.expr)
        return values.nunique() if values is not None and (coded or values.dtype != float) else 1

    widths = {term: prod(map(levels, term.factors)) for term in part}
    if sum(widths.values()) > MAX_TERMS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The formula makes about {sum(widths.values()):,} columns ({widths[widest]:,} from "
            f"{widest}); the limit is {MAX_TERMS:,}."
        )
