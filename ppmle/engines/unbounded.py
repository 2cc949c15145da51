"""A box of coordinates as the image of the whole real line, by a logarithm or a logit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.description.parsing import parse
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.densities import where

_ON_BOUND = 700.0  # stands for infinity: the exponential of minus this is still a number
# By whether there is a lower and an upper bound: the value at t, and the log of its slope.
_FORMULAS = {
    (True, True): ("low + (high - low) * expit(t)", "log(high - low) - softplus(t) - softplus(-t)"),
    (True, False): ("low + exp(t)", "t"),
    (False, True): ("high - exp(t)", "t"),
}


@dataclass(frozen=True)
class Bounded:
    """A coordinate in terms of unbounded values, and the log of its slope in each."""

    value: Expr
    log_slope: Expr


def bounded(part: Coordinate, t: Expr) -> Bounded:
    """Return the coordinate of an ``interval`` at ``t``, which has its shape."""
    has_lower, low = _finite(part.lower, f"{part.free.name} low")
    has_upper, high = _finite(part.upper, f"{part.free.name} high")
    value = t
    log_slope = ex.number(0)
    given = {"t": t, "low": low, "high": high}
    for (below, above), (formula, slope) in _FORMULAS.items():
        applies = np.asarray((has_lower == below) & (has_upper == above))
        if applies.any():
            test = ex.data(applies, f"{part.free.name} bounded")
            value = where(test, parse(formula, given), value)
            log_slope = where(test, parse(slope, given), log_slope)
    return Bounded(value, log_slope)


def _finite(bound: Expr | None, name: str) -> tuple[Array, Expr]:
    """Return which elements have a bound, and the bound with zero for the others."""
    if bound is None:
        return np.asarray(False), ex.number(0)
    is_finite = np.isfinite(bound.value)
    if is_finite.all():
        return np.asarray(True), bound
    return is_finite, ex.data(np.where(is_finite, bound.value, 0.0), name)


def unbounded(x: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Invert ``bounded``: return t, and its slope in ``x``."""
    has_lower = np.isfinite(lower)
    has_upper = np.isfinite(upper)
    kinds = [has_lower & has_upper, has_lower, has_upper]
    with np.errstate(all="ignore"):
        above = np.maximum(x - lower, 0)
        below = np.maximum(upper - x, 0)
        logs = [special.logit(above / (above + below)), np.log(above), np.log(below)]
        t = np.select(kinds, [np.clip(each, -_ON_BOUND, _ON_BOUND) for each in logs], x)
        slope = np.select(kinds, [1 / above + 1 / below, 1 / above, -1 / below], 1.0)
    return t, slope
