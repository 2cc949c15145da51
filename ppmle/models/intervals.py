"""Interval censoring: a value that is known only to lie between two ends.

PyMC has no distribution for this, so here is one that it can sample from and ppmle can read.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable
from pymc.distributions.shape_utils import (
    _change_dist_size,
    change_dist_size,
    implicit_size_from_params,
    rv_size_is_none,
)
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from ppmle.models.checks import Domain, require

_DROP = "Such a row says nothing: leave it out."


class IntervalCensoredRV(SymbolicRandomVariable):
    """A draw from a distribution, whose row is censored wherever start < end.

    There the log-density is log P(start ≤ X ≤ end), whatever the value. A draw is never censored,
    as the data do not say in which interval another value would have been recorded.
    """

    extended_signature = "(),(),()->()"
    _print_name = ("IntervalCensored", "\\operatorname{IntervalCensored}")

    @classmethod
    def rv_op(cls, dist: Any, start: Any, end: Any, *, size: Any = None) -> TensorVariable:
        """Return the variable, for a distribution that belongs to no model."""
        size = normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(dist, start, end, ndims_params=(0, 0, 0))
        inputs = [change_dist_size(dist, size), start, end]
        return cls(inputs=inputs, outputs=[inputs[0].copy()])(*inputs)


class IntervalCensored(Distribution):
    """``IntervalCensored(name, dist, lower, upper)``, in the manner of ``pm.Censored``."""

    rv_type = IntervalCensoredRV
    rv_op = IntervalCensoredRV.rv_op

    @classmethod
    def dist(cls, dist: Any, lower: Any, upper: Any, **kwargs: Any) -> TensorVariable:
        """Return the variable without adding it to a model."""
        return super().dist([dist, pt.as_tensor(lower), pt.as_tensor(upper)], **kwargs)


@_change_dist_size.register(IntervalCensoredRV)
def _resized(op: Any, rv: TensorVariable, new_size: Any, expand: bool = False) -> TensorVariable:
    dist, start, end = rv.owner.inputs
    size = (*new_size, *dist.shape) if expand else new_size
    return IntervalCensoredRV.rv_op(dist, start, end, size=size)


@_logprob.register(IntervalCensoredRV)
def _log_density(
    op: Any, values: Any, dist: Any, start: Any, end: Any, **kwargs: Any
) -> TensorVariable:
    (value,) = values
    is_censored = start < end
    before = start if dist.dtype.startswith("float") else start - 1

    def log_cdf(x: Any, at_open_end: float) -> tuple[TensorVariable, TensorVariable]:
        """An end beyond the support is open too. The gradient there may be NaN, so avoid it."""
        is_open = ~is_censored | pt.isinf(x)
        is_open |= pt.eq(pm.logcdf(dist, x, warn_rvs=False), at_open_end)
        inside = pm.logcdf(dist, pt.switch(is_open, value, x), warn_rvs=False)
        return pt.switch(is_open, at_open_end, inside), is_open

    high, _ = log_cdf(end, 0.0)
    low, is_open_below = log_cdf(before, -np.inf)
    gap = pt.switch(is_open_below, -1.0, low - high)
    log_mass = high + pt.switch(is_open_below, 0.0, pt.log1mexp(gap))
    return pt.switch(is_censored, log_mass, pm.logp(dist, value, warn_rvs=False))


def require_both_ends(starts: pd.Series, ends: float | pd.Series | None) -> None:
    """Refuse a row with one end missing, which some programs read as an open interval."""
    if isinstance(ends, pd.Series):
        remedy = "Give inf for a value with no upper end, and the value itself for an exact one."
        require(ends, ends.notna() | starts.isna(), "present wherever the start is", remedy)
        remedy = "For a value with no lower end, give -inf or the least that is possible."
        require(starts, starts.notna() | ends.isna(), "present wherever interval_end is", remedy)


def check_ends(starts: pd.Series, ends: np.ndarray, domain: Domain) -> None:
    """Require intervals that run upwards, within the values that the family can produce."""
    low = starts.to_numpy()
    require(starts, low <= ends, "at most interval_end")
    is_censored = low < ends
    named_ends = pd.Series(ends, starts.index, name="interval_end")
    # An end may be the edge of the family's range, as 0 is for a duration.
    for column, inwards in ((starts, ends), (named_ends, low)):
        x = column.to_numpy()
        is_possible = domain.contains(x) | domain.contains(np.nextafter(x, inwards)) | np.isinf(x)
        require(column, is_possible | ~is_censored, f"{domain.wording}, or on the edge of that")
        if domain.integer:
            require(column, x == np.floor(x), "whole numbers")


def inner_values(starts: pd.Series, ends: np.ndarray, domain: Domain) -> pd.Series:
    """Return a value within each interval, to stand for it among the data.

    It is the middle, or the one finite end. The default priors are centred on these values, and the
    likelihood does not depend on them.
    """
    low = starts.to_numpy()
    is_censored = low < ends
    has_low = np.isfinite(low)
    has_high = np.isfinite(ends)
    middle = np.where(has_low, low, 0) / 2 + np.where(has_high, ends, 0) / 2
    middle = np.floor(middle) if domain.integer else middle
    values = np.select([~is_censored, has_low & has_high, has_low], [low, middle, low], ends)
    is_whole_range = is_censored & ~(np.isfinite(values) & domain.contains(values))
    require(starts, ~is_whole_range, "above the least possible where there is no upper end", _DROP)
    return pd.Series(values, starts.index, name=starts.name)
