"""Looks far from an estimate for a higher point: at plain points, and by scipy's search."""

import numpy as np
from scipy import optimize, special

from ppmle.core.likelihood import Array
from ppmle.fitting.cross_check.neighbourhood import FINITE_LOSS, Objective

_MOST_SUBMODELS = 20
_EVALUATIONS_PER_COORDINATE = 40
_MOST_SEARCHED = 12  # coordinates: with more, differences cost too much
_STEP = 1e-7  # of the differences, in e-folds or in sizes
_FURTHEST = 30.0  # e-folds, or sizes


def submodels(u: Array, lower: Array, upper: Array) -> Array:
    """Return copies (K, p) of ``u`` with one coordinate at 0, as when a term is left out."""
    columns = np.flatnonzero((lower <= 0) & (upper >= 0) & (u != 0))[:_MOST_SUBMODELS]
    return np.where(np.arange(len(u)) == columns[:, None], 0.0, u)


def search_from(objective: Objective, start: Array, lower: Array, upper: Array) -> Array:
    """Return where L-BFGS-B ends from ``start``, with each bounded coordinate on a log scale."""
    free = (lower < start) & (start < upper)
    if not 0 < free.sum() <= _MOST_SEARCHED or not np.isfinite(objective(start)):
        return start
    low = lower[free]
    high = upper[free]
    first = start[free]

    def point(z: Array) -> Array:
        share = special.expit(special.logit((first - low) / (high - low)) + z)
        moved = np.select(
            [np.isfinite(high - low), np.isfinite(low), np.isfinite(high)],
            [
                low + (high - low) * share,
                low + (first - low) * np.exp(z),
                high - (high - first) * np.exp(z),
            ],
            first + z * np.where(first == 0, 1.0, np.abs(first)),
        )
        u = start.copy()
        u[free] = moved
        return u

    found = optimize.minimize(
        lambda z: min(-objective(point(z)), FINITE_LOSS),
        np.zeros(free.sum()),
        method="L-BFGS-B",
        bounds=[(-_FURTHEST, _FURTHEST)] * free.sum(),
        options={"maxfun": _EVALUATIONS_PER_COORDINATE * free.sum(), "eps": _STEP},
    )
    return point(found.x)
