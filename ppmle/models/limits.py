"""Censoring and truncation, written with PyMC's own wrappers."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pymc as pm

from ppmle.errors import InputError
from ppmle.models.checks import BINARY, require, within


class Limits(TypedDict, total=False):
    """How the data were cut off. Each entry is a number, or has one value for each row.

    A regression also takes the name of a column. In a row with no limit, give -inf or inf.

    Attributes
    ----------
    event
        1 where the value was seen, 0 where it is known only to be at least that (right-censored).
    censor_below, censor_above
        A value equal to the limit stands for any value at or beyond it.
    truncate_below, truncate_above
        Values beyond the limit could not have entered the data. The limit itself could.
    """

    event: Any
    censor_below: Any
    censor_above: Any
    truncate_below: Any
    truncate_above: Any


NO_LIMIT = {
    "censor_below": -np.inf,
    "censor_above": np.inf,
    "truncate_below": -np.inf,
    "truncate_above": np.inf,
}


def resolve(values: pd.Series, given: Mapping[str, Any], whole: bool) -> dict[str, Any]:
    """Check the data against their limits, and turn ``event`` into a limit for each row."""
    limits = {name: np.asarray(given[name], dtype=float) for name in NO_LIMIT if name in given}
    x = values.to_numpy()
    for name, limit in limits.items():
        below = name.endswith("below")
        remedy = "Record a censored value as its limit." if name.startswith("censor") else ""
        wording = f"at {'least' if below else 'most'} {name}"
        wording += "" if limit.ndim else f" = {limit:g}"
        require(values, x >= limit if below else x <= limit, wording, remedy)
        if whole and np.any(limit != np.floor(limit)):
            raise InputError(f"{name} must be a whole number, since the data are counts.")
    if "event" in given:
        if "censor_above" in given:
            raise InputError("Give event or censor_above, not both: each says what is censored.")
        event = given["event"]
        if np.ndim(event) == 0:
            raise InputError("event needs a value for each row: 1 if seen, 0 if censored.")
        require(event, BINARY.contains(event), "1 (event seen) or 0 (censored)")
        limits["censor_above"] = _censoring_times(x, within(event, BINARY) == 0)
    for kind in ("censor", "truncate"):
        lower, upper = limits.get(f"{kind}_below", -np.inf), limits.get(f"{kind}_above", np.inf)
        if np.any(lower >= upper):
            raise InputError(f"{kind}_below must be less than {kind}_above in every row.")
    number = np.int64 if whole else np.float64
    return {
        name: number(limit.flat[0]) if np.all(limit == limit.flat[0]) else limit
        for name, limit in limits.items()
        if np.isfinite(limit).any()
    }


def _censoring_times(x: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """Return a time at which each row was, or would have been, censored.

    The likelihood is the same for any time beyond an event, but draws are not: with infinity,
    simulated data would be censored less than the real data, and bootstrap errors too small. So
    events get evenly spread quantiles of the Kaplan-Meier estimate of the censoring distribution,
    given that it exceeds the event's time.
    """
    times, counts = np.unique(x[censored], return_counts=True)
    at_risk = counts + len(x) - np.searchsorted(np.sort(x), times, side="right")
    survival = np.cumprod(1 - counts / at_risk)
    passed = np.searchsorted(times, x, side="right")
    rank = np.argsort(np.argsort(x, kind="stable"))
    quantile = (rank + 1) * (np.sqrt(5) - 1) / 2 % 1  # the golden ratio spreads them evenly
    target = quantile * np.append(1.0, survival)[passed]
    chosen = np.maximum(np.searchsorted(-survival, -target), passed)
    return np.where(censored, x, np.append(times, np.inf)[chosen])


def observe(
    name: str, family: Any, parameters: Mapping[str, Any], limits: Mapping[str, Any], **kwargs: Any
) -> Any:
    """Add the observed variable ``family(**parameters)``, truncated and then censored."""
    for kind, wrapper in (("truncate", pm.Truncated), ("censor", pm.Censored)):
        lower, upper = limits.get(f"{kind}_below"), limits.get(f"{kind}_above")
        if lower is not None or upper is not None:
            parameters = {"dist": family.dist(**parameters), "lower": lower, "upper": upper}
            family = wrapper
    return family(name, **parameters, **kwargs)
