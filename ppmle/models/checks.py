"""Data turned into numbers, checked against a family's support, and cleared of missing rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ppmle.errors import InputError, PpmleWarning


@dataclass(frozen=True)
class Domain:
    """The values that a family can produce; ``wording`` completes "must be ..."."""

    wording: str
    contains: Callable[[np.ndarray], np.ndarray]
    whole: bool = False


REAL = Domain("finite", np.isfinite)
POSITIVE = Domain("positive", lambda x: x > 0)
NON_NEGATIVE = Domain("zero or more", lambda x: x >= 0)
UNIT = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
COUNT = Domain("zero or more", lambda x: x >= 0, whole=True)
POSITIVE_COUNT = Domain("1 or more", lambda x: x >= 1, whole=True)
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1), whole=True)


def as_numbers(values: Any, name: str) -> pd.Series:
    """Return one column of floats, with NaN where a value is missing.

    A Series keeps its index and its name, so that messages can point at the user's own rows.
    """
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        column = values.rename(name if values.name is None else values.name)
    else:
        column = pd.Series(_one_dimensional(values, name), name=name).rename_axis("position")
    if column.dtype.kind in "biuf":
        return column.astype(float)
    cells = column.astype(object)
    missing = cells.isna()
    numeric = cells.map(lambda cell: isinstance(cell, Real | Decimal | np.bool_)).astype(bool)
    require(cells, (numeric | missing).to_numpy(), "numbers")
    return cells.where(~missing, np.nan).astype(float)


def _one_dimensional(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be one column of numbers, but it is ragged.") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        found = f"has shape {array.shape}" if array.ndim else f"is one {type(values).__name__}"
        raise InputError(f"{name} must be one column of numbers, but it {found}.")
    if array.dtype.kind in "US":
        return np.array(values, dtype=object).ravel()  # undo NumPy's cast of numbers to text
    if isinstance(array, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(array), np.nan, array.data)
    return array


def require(column: pd.Series, holds: Any, wording: str, remedy: str = "") -> None:
    """Raise unless ``holds`` is true in every row, naming the first row where it is not."""
    wrong = np.flatnonzero(~np.asarray(holds))
    if wrong.size == 0:
        return
    value = column.iloc[wrong[0]]
    shown = repr(float(value)).removesuffix(".0") if isinstance(value, Real) else repr(value)
    place = f"{column.index.name or 'row'} {column.index[wrong[0]]}"
    others = f" ({wrong.size} of {len(column)} values fail)" if wrong.size > 1 else ""
    raise InputError(
        f"The values of {column.name!r} must be {wording}, but {place} has {shown}{others}. "
        f"{remedy}".strip()
    )


def within(column: pd.Series, domain: Domain) -> np.ndarray:
    """Return the values, as integers for a family of counts, once they all lie in ``domain``."""
    values = column.to_numpy()
    require(column, np.isfinite(values), "finite")
    if domain.whole:
        # PyMC would cut the fractions off without a word.
        require(column, values == np.floor(values), "whole numbers, since they are counts")
        require(column, np.abs(values) <= 2**53, "at most 2^53, to be counted exactly")
    require(column, domain.contains(values), f"{domain.wording} (the model's support)")
    return values.astype(np.int64 if domain.whole else float)


def complete_rows(columns: list[pd.Series]) -> np.ndarray:
    """Return the positions of the rows with no missing value, and warn of the others."""
    total = len(columns[0])
    if total == 0:
        raise InputError(f"The data are empty: {columns[0].name!r} has no values.")
    gaps = [column.isna().to_numpy() for column in columns]
    rows = np.flatnonzero(~np.any(gaps, axis=0))
    counts = {column.name: gap.sum() for column, gap in zip(columns, gaps) if gap.any()}
    detail = ", ".join(f"{count} in {name!r}" for name, count in counts.items())
    if rows.size == 0:
        raise InputError(f"The data are empty: all {total} rows have missing values ({detail}).")
    if rows.size < total:
        message = f"Dropped {total - rows.size} of {total} rows with missing values ({detail})."
        warnings.warn(message, PpmleWarning, stacklevel=4)
    return rows


def whole_number(value: Any, name: str, least: int, most: float = np.inf) -> int:
    """Return an argument that counts something, such as an order."""
    if (
        not isinstance(value, Real)
        or not float(value).is_integer()
        or not least <= float(value) <= most
    ):
        span = f"from {least} to {most}" if np.isfinite(most) else f"of {least} or more"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(float(value))


def needed(trials: Any) -> Any:
    """Return the ``trials`` of a family that cannot do without them."""
    if trials is None:
        raise InputError("trials must be a number, or have one value for each row.")
    return trials
