"""Confidence limits from bootstrap replicates.

The formulas are those of Efron (1987), "Better bootstrap confidence intervals".
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ppmle.core.likelihood import Array


def _quantiles(replicates: Array, shares: Array) -> Array:
    """Return the order statistics of rank (R + 1) × share, interpolated, and perhaps infinite."""
    ordered = np.sort(replicates)
    place = np.clip(np.round(shares * (len(ordered) + 1) - 1, 9), 0, len(ordered) - 1)
    low, high = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    with np.errstate(invalid="ignore"):
        between = low + (place % 1) * (high - low)
    return np.where(np.isinf(low), low, np.where(np.isinf(high), high, between))


def _tails(level: float) -> Array:
    return np.array([1 - level, 1 + level]) / 2


def percentile(replicates: Array, level: float) -> Array:
    return _quantiles(replicates, _tails(level))


def basic(replicates: Array, level: float, estimate: float) -> Array:
    """Reflect the percentile limits about the estimate."""
    return estimate - (percentile(replicates, level)[::-1] - estimate)


def bca(replicates: Array, level: float, estimate: float, acceleration: float) -> Array:
    """Return the percentiles Φ(z₀ + w / (1 - a w)), with w = z₀ + z; NaN if z₀ is infinite."""
    tied = np.isclose(replicates, estimate, rtol=1e-12, atol=0)  # as counts often are
    bias = ndtri(np.where(tied, 0.5, replicates < estimate).mean())
    if not np.isfinite(bias + acceleration):
        return np.full(2, np.nan)
    shifted = bias + ndtri(_tails(level))
    return _quantiles(
        replicates, ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-9))
    )


@np.errstate(all="ignore")
def acceleration(influence: Array, counts: Array) -> Array:
    """Return a sixth of the skewness of a sum of independent units' influences (units, m)."""
    influence = influence / np.abs(influence).max(0)
    return counts @ influence**3 / (6 * (counts @ influence**2) ** 1.5)
