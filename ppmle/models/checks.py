"""Data turned into numbers, checked against a family's support, and cleared of missing rows."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pymc.pytensorf import floatX, intX

from ppmle.errors import InputError, warn

MAX_EXACT_INTEGER = 2**53  # beyond this, a float cannot hold every integer


@dataclass(frozen=True)
class Domain:
    """The values that a family can produce.

    Attributes
    ----------
    wording
        Completes "The values must be ...".
    contains
        Which of an array's values belong.
    integer
        Whether they must be integers too.
    """

    wording: str
    contains: Callable[[np.ndarray], np.ndarray]
    integer: bool = False


REAL = Domain("finite", np.isfinite)
POSITIVE = Domain("positive", lambda x: x > 0)
NON_NEGATIVE = Domain("zero or more", lambda x: x >= 0)
UNIT_INTERVAL = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
COUNT = Domain("zero or more", lambda x: x >= 0, integer=True)
POSITIVE_COUNT = Domain("1 or more", lambda x: x >= 1, integer=True)
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1), integer=True)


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
    if column.dtype.kind in "biuf":  # booleans, integers and floats
        return column.astype(float)
    cells = column.astype(object)
    missing = cells.isna()
    numeric = cells.map(lambda cell: isinstance(cell, Real | Decimal | np.bool_)).astype(bool)
    require(cells, (numeric | missing).to_numpy(), "numbers")
    return cells.where(~missing, np.nan).astype(float)


def _one_dimensional(values: ArrayLike, name: str) -> np.ndarray:
    """Return a vector or a one-column matrix as a vector, with NaN for masked values."""
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be one column of numbers, but it is ragged.") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0:
        found = type(values).__name__
        raise InputError(f"{name} must be one column of numbers, but it is one {found}.")
    if array.ndim > 1:
        raise InputError(f"{name} must be one column of numbers, but it has shape {array.shape}.")
    if array.dtype.kind in "US":
        return np.array(values, dtype=object).ravel()  # undo NumPy's cast of numbers to text
    if isinstance(array, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(array), np.nan, array.data)
    return array


def require(column: pd.Series, holds: ArrayLike, wording: str, remedy: str = "") -> None:
    """Raise unless a condition holds in every row, naming the first row where it does not.

    Parameters
    ----------
    column
        The values, with the name and the row labels for the message.
    holds
        For each row, whether the condition holds.
    wording
        Completes "The values must be ...".
    remedy
        A sentence to end the message with.
    """
    failing = np.flatnonzero(~np.asarray(holds))
    if failing.size == 0:
        return
    first = failing[0]
    place = f"{column.index.name or 'row'} {column.index[first]}"
    value = _quote_value(column.iloc[first])
    message = f"The values of {column.name!r} must be {wording}, but {place} has {value}"
    if failing.size > 1:
        message += f" ({failing.size} of {len(column)} values fail)"
    raise InputError(f"{message}. {remedy}".strip())


def _quote_value(value: object) -> str:
    if isinstance(value, Real):
        return repr(float(value)).removesuffix(".0")
    return repr(value)


def checked_values(column: pd.Series, domain: Domain) -> np.ndarray:
    """Return the values, as integers for a family of counts, once they all lie in ``domain``."""
    values = column.to_numpy()
    require(column, np.isfinite(values), "finite")
    if domain.integer:
        # PyMC would cut the fractions off without a word.
        require(column, values == np.floor(values), "whole numbers, since they are counts")
        require(column, np.abs(values) <= MAX_EXACT_INTEGER, "at most 2^53, to be counted exactly")
    require(column, domain.contains(values), f"{domain.wording} (the model's support)")
    return values.astype(np.int64 if domain.integer else float)


def for_pymc(values: np.ndarray) -> np.ndarray:
    """Return data in a type that PyMC will not change. It narrows integers, which then wrap."""
    if values.dtype.kind != "i" or (intX(values) == values).all():
        return values
    floats = floatX(values)
    if (floats != values).any():
        raise InputError(
            f"Counts as large as {values.max():,} cannot be held exactly in {floats.dtype}. Set "
            "PyTensor's floatX to float64."
        )
    return floats


def complete_rows(columns: list[pd.Series]) -> np.ndarray:
    """Return the positions of the rows with no missing value, and warn of the others."""
    total = len(columns[0])
    if total == 0:
        raise InputError(f"The data are empty: {columns[0].name!r} has no values.")
    missing = [column.isna().to_numpy() for column in columns]
    rows = np.flatnonzero(~np.any(missing, axis=0))
    if rows.size == total:
        return rows

    # By name, since a column can have two roles, such as a covariate and a limit.
    counts = {column.name: mask.sum() for column, mask in zip(columns, missing) if mask.any()}
    detail = ", ".join(f"{count} in {name!r}" for name, count in counts.items())
    if rows.size == 0:
        raise InputError(f"The data are empty: all {total} rows have missing values ({detail}).")
    message = f"Dropped {total - rows.size} of {total} rows with missing values ({detail})."
    warn(message)
    return rows


def integer_argument(value: object, name: str, least: int, most: float = np.inf) -> int:
    """Return an argument that counts something, such as an order, once it is within its range."""
    if isinstance(value, Real):
        number = float(value)
        if number.is_integer() and least <= number <= most:
            return int(number)
    span = f"from {least} to {most}" if np.isfinite(most) else f"of {least} or more"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}.")


def required_trials(trials: ArrayLike | None) -> ArrayLike:
    """Return the ``trials`` of a family that cannot do without them."""
    if trials is None:
        raise InputError("trials must be a number, or have one value for each row.")
    return trials
