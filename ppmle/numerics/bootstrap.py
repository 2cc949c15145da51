"""Confidence limits from the bootstrap replicates of one quantity.

The percentile and basic limits are those of Davison and Hinkley (1997), Bootstrap Methods and their
Application, chapter 5. The bias-corrected and accelerated (BCa) limits are those of Efron (1987),
"Better bootstrap confidence intervals".

Each method takes the replicates (R,) and a two-sided ``level``, and returns the lower and the upper
limit (2,). A replicate may be infinite, and then so may a limit.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ppmle.core.likelihood import Array

_RANK_DECIMALS = 9  # so that a rank that is an integer but for rounding is not interpolated
_TIED = 1e-12  # relative; replicates of a statistic of counts often equal the estimate
_LEAST_DENOMINATOR = 1e-9  # beyond the pole of the BCa formula, the limit is the extreme replicate


def percentile(replicates: Array, level: float) -> Array:
    """Return the quantiles of the replicates at (1 - level) / 2 and (1 + level) / 2."""
    return _quantiles(replicates, _tail_probabilities(level))


def basic(replicates: Array, level: float, estimate: float) -> Array:
    """Return the percentile limits reflected about the ``estimate``."""
    return estimate - (percentile(replicates, level)[::-1] - estimate)


def bca(replicates: Array, level: float, estimate: float, acceleration: float) -> Array:
    """Return the quantiles of the replicates at Φ(z₀ + w / (1 - a w)), where w = z₀ + z.

    Here z is the normal quantile of each tail and a the ``acceleration``. Φ(z₀) is the share of the
    replicates below the ``estimate``, with a tie counted as a half. The limits are NaN if all lie
    on one side of it.
    """
    tied = np.isclose(replicates, estimate, rtol=_TIED, atol=0)
    bias = ndtri(np.where(tied, 0.5, replicates < estimate).mean())
    if not np.isfinite(bias + acceleration):
        return np.full(2, np.nan)
    shifted = bias + ndtri(_tail_probabilities(level))
    denominator = np.maximum(1 - acceleration * shifted, _LEAST_DENOMINATOR)
    return _quantiles(replicates, ndtr(bias + shifted / denominator))


@np.errstate(all="ignore")
def acceleration(influence: Array, counts: Array) -> Array:
    """Return the BCa acceleration of m quantities, Σ l³ / (6 (Σ l²)^(3/2)).

    Parameters
    ----------
    influence
        The influence l of each independent unit on each quantity (units, m).
    counts
        The number of times that each unit occurs (units,).
    """
    influence = influence / np.abs(influence).max(0)  # so that the cubes cannot overflow
    return counts @ influence**3 / (6 * (counts @ influence**2) ** 1.5)


def _tail_probabilities(level: float) -> Array:
    return np.array([1 - level, 1 + level]) / 2


def _quantiles(replicates: Array, probabilities: Array) -> Array:
    """Return the order statistics of rank (R + 1) × probability, interpolated linearly."""
    ordered = np.sort(replicates)
    count = len(ordered)
    position = np.clip(np.round(probabilities * (count + 1) - 1, _RANK_DECIMALS), 0, count - 1)
    low = ordered[np.floor(position).astype(int)]
    high = ordered[np.ceil(position).astype(int)]
    with np.errstate(invalid="ignore"):
        between = low + (position % 1) * (high - low)
    return np.select([np.isinf(low), np.isinf(high)], [low, high], between)
