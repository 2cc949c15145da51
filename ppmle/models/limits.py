"""Censoring and truncation, written as wrappers around a family."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.models.checks import BINARY, checked_values, require
from ppmle.models.intervals import IntervalCensored

LimitValue = np.number | np.ndarray
"""A checked limit: one number for every row, or an array of shape (rows,)."""


class Limits(TypedDict, total=False):
    """How the data were cut off. Each entry is a number, or has one value for each row.

    A regression also takes the name of a column. In a row with no limit, give -inf or inf.

    Attributes
    ----------
    event
        1 where the value was seen, 0 where it is known only to be at least that (right-censored).
    censor_below, censor_above
        A value equal to the limit stands for any value at or beyond it.
    interval_end
        The value is known only to lie between the one given and this, both included. Where the two
        are equal it is exact. Either may be infinite. It takes the place of the three above.
    truncate_below, truncate_above
        Values beyond the limit could not have entered the data. The limit itself could.
    """

    event: ArrayLike | None
    censor_below: ArrayLike | None
    censor_above: ArrayLike | None
    interval_end: ArrayLike | None
    truncate_below: ArrayLike | None
    truncate_above: ArrayLike | None


_ONE_SIDED = {
    "censor_below": -np.inf,
    "censor_above": np.inf,
    "truncate_below": -np.inf,
    "truncate_above": np.inf,
}
NO_LIMIT = _ONE_SIDED | {"interval_start": 0.0, "interval_end": 0.0}  # equal ends make a row exact

# From the innermost out, each with the names of its lower and upper limit.
_WRAPPERS = {
    pm.Truncated: ("truncate_below", "truncate_above"),
    pm.Censored: ("censor_below", "censor_above"),
    IntervalCensored: ("interval_start", "interval_end"),
}


def checked_limits(
    values: pd.Series, given: Mapping[str, float | pd.Series], integer: bool
) -> dict[str, LimitValue]:
    """Check the data against their limits, and turn ``event`` into a limit for each row.

    Parameters
    ----------
    values
        The observations.
    given
        Entries of `Limits`, each a number or a column lined up with ``values``. Other keys are
        ignored.
    integer
        Whether the observations are counts.

    Returns
    -------
    dict
        Those of the one-sided limits that are finite in some row.
    """
    limits = {name: np.asarray(given[name], dtype=float) for name in _ONE_SIDED if name in given}
    for name, limit in limits.items():
        _check_values_within(values, name, limit)
        if integer and np.any(limit != np.floor(limit)):
            raise InputError(f"{name} must be a whole number, since the data are counts.")

    if "event" in given:
        if "censor_above" in given:
            raise InputError("Give event or censor_above, not both: each says what is censored.")
        limits["censor_above"] = _censoring_times(values.to_numpy(), _is_censored(given["event"]))

    for kind in ("censor", "truncate"):
        lower = limits.get(f"{kind}_below", -np.inf)
        upper = limits.get(f"{kind}_above", np.inf)
        if np.any(lower >= upper):
            raise InputError(f"{kind}_below must be less than {kind}_above in every row.")

    in_force = {name: limit for name, limit in limits.items() if np.isfinite(limit).any()}
    return {name: _as_number_if_constant(limit, integer) for name, limit in in_force.items()}


def checked_intervals(
    starts: pd.Series, ends: np.ndarray, given: Mapping[str, float | pd.Series]
) -> dict[str, LimitValue]:
    """Return the intervals' ends, cut to any truncation; or nothing, if every value is exact."""
    for name in ("event", "censor_below", "censor_above"):
        if name in given:
            raise InputError(
                f"Give interval_end or {name}, not both. A value that is censored on one side has "
                "an infinite end."
            )
    low = starts.to_numpy()
    if (low == ends).all():
        return {}
    least = np.asarray(given.get("truncate_below", -np.inf))
    greatest = np.asarray(given.get("truncate_above", np.inf))
    is_possible = (low == ends) | (np.maximum(low, least) < np.minimum(ends, greatest))
    require(starts, is_possible, "the starts of intervals that reach within the truncation")
    return {
        "interval_start": np.where(low < ends, np.maximum(low, least), low),
        "interval_end": np.where(low < ends, np.minimum(ends, greatest), low),
    }


def _check_values_within(values: pd.Series, name: str, limit: np.ndarray) -> None:
    if name.endswith("below"):
        holds = values.to_numpy() >= limit
        wording = f"at least {name}"
    else:
        holds = values.to_numpy() <= limit
        wording = f"at most {name}"
    if limit.ndim == 0:
        wording += f" = {limit:g}"
    remedy = "Record a censored value as its limit." if name.startswith("censor") else ""
    require(values, holds, wording, remedy)


def _is_censored(event: float | pd.Series) -> np.ndarray:
    if not isinstance(event, pd.Series):
        raise InputError("event needs a value for each row: 1 if seen, 0 if censored.")
    require(event, BINARY.contains(event), "1 (event seen) or 0 (censored)")
    return checked_values(event, BINARY) == 0


def _as_number_if_constant(limit: np.ndarray, integer: bool) -> LimitValue:
    """Return a limit that all rows share as a number, which then applies to new rows too."""
    first = limit.flat[0]
    if np.any(limit != first):
        return limit
    return np.int64(first) if integer else np.float64(first)


def _censoring_times(x: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """Return a time at which each row was, or would have been, censored.

    The likelihood is the same for any time beyond an event, but draws are not: with infinity,
    simulated data would be censored less than the real data, and bootstrap errors too small. So
    events get evenly spread quantiles of the Kaplan-Meier estimate of the censoring distribution,
    given that it exceeds the event's time. This is the conditional bootstrap of Davison and
    Hinkley (1997, section 3.5), without its randomness.
    """
    # The chance of not being censored by each censoring time. A tied event is taken to come first.
    times, counts = np.unique(x[censored], return_counts=True)
    later = len(x) - np.searchsorted(np.sort(x), times, side="right")
    survival = np.cumprod(1 - counts / (counts + later))

    # The fractional parts of multiples of the golden ratio lie evenly in (0, 1), in any run.
    rank = np.argsort(np.argsort(x, kind="stable"))
    uniform = ((rank + 1) * (np.sqrt(5) - 1) / 2) % 1

    # Invert each row's conditional survival function. Past the last time, it is never censored.
    times_passed = np.searchsorted(times, x, side="right")
    survival_so_far = np.append(1.0, survival)[times_passed]
    position = np.searchsorted(-survival, -uniform * survival_so_far)
    imputed = np.append(times, np.inf)[np.maximum(position, times_passed)]
    return np.where(censored, x, imputed)


def observe_with_limits(
    name: str,
    family: type[pm.Distribution],
    parameters: Mapping[str, Any],
    limits: Mapping[str, LimitValue | TensorVariable],
    **kwargs: Any,
) -> TensorVariable:
    """Add the variable ``family(name, **parameters, **kwargs)``, truncated and then censored."""
    for wrapper, names in _WRAPPERS.items():
        lower, upper = map(limits.get, names)
        if lower is not None or upper is not None:
            parameters = {"dist": family.dist(**parameters), "lower": lower, "upper": upper}
            family = wrapper
    return family(name, **parameters, **kwargs)
