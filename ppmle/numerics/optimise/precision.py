"""How much of a log-likelihood is rounding error, and where the arithmetic gives out.

A density can be all rounding error far from the data, as a negative binomial's is at a shape of
1e16, and a search would climb that error. So points are compared by *height*: the value less a
margin for its noise. A point with very much noise has no height at all.
"""

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics import tolerances

_NUDGES = np.array([-3, 2, 5])  # in units in the last place
# A value may be so far below the top that its own last digits are noise. That is no loss of
# precision until the noise is this many times as great.
_LOST_DIGITS = 1e3
_EXTREME = 1e35  # a fourth power of it, squared, is near overflow


def jitter(problem: Problem, u: Array, value: Array) -> Array:
    """Return how far the values (B,) move when the last bits of the points change."""
    alternating = (-1.0) ** np.arange(u.shape[1])
    nudged = u[:, None] * (1 + EPS * _NUDGES[:, None] * alternating)
    nudged = np.clip(nudged, problem.lower[:, None], problem.upper[:, None])
    changes = np.abs(problem.value(nudged) - value[:, None])
    return np.where(np.isfinite(changes), changes, 0.0).max(1)


def rounding_noise(problem: Problem, u: Array, value: Array) -> Array:
    """Return the noise (B,) by the likelihood's own analysis, or by trial where that fails.

    The analysis holds squares, which overflow once a coordinate is far from one. With no such
    coordinate, an infinite result means that vast terms have cancelled, which no trial would show.
    """
    noise = np.array(problem.likelihood.noise(u, problem.data_index))
    sizes = np.where(u == 0, 1.0, np.abs(u))
    is_extreme = (np.maximum(sizes, 1 / sizes) > _EXTREME).any(-1)
    unknown = np.flatnonzero(np.isnan(noise) | (np.isinf(noise) & is_extreme))
    if unknown.size:
        noise[unknown] = jitter(problem[unknown], u[unknown], value[unknown])
    return noise


def total_noise(problem: Problem, u: Array, value: Array, curvature: Array) -> Array:
    """Return the noise (B,), with what is lost in rounding the point and the value themselves."""
    spacing = (EPS * u) ** 2 * np.abs(curvature)
    spacing[problem.fixed | ~np.isfinite(spacing)] = 0.0
    return rounding_noise(problem, u, value) + spacing.sum(-1) + EPS * np.abs(value)


def lost_digits(problem: Problem, value: Array, noise: Array) -> Array:
    """Mark the values (B,) with far more noise than a plain sum of their size would have."""
    return noise > _LOST_DIGITS * EPS * (np.abs(value) + problem.likelihood.rows)


def has_height(problem: Problem, value: Array, noise: Array) -> Array:
    """Mark the values (B,) that are finite, and not lost in their noise."""
    most = min(tolerances.NOISE_PER_ROW * np.sqrt(problem.likelihood.rows), tolerances.MOST_NOISE)
    # Only far below the top is so much noise just the value's own last digits.
    is_lost = (noise > most) & (lost_digits(problem, value, noise) | (value > 0))
    return np.isfinite(value) & ~is_lost & (value < tolerances.VAST)


def at_end_of_range(problem: Problem, u: Array, gradient: Array) -> Array:
    """Mark the coordinates (B, p) that are vast, or vanishingly near a bound, and would go on."""
    side, gap = problem.nearest_bound(u)
    is_vast = (np.abs(u) > tolerances.VAST) & ~(u * gradient <= 0)
    is_vanishing = (gap > 0) & (gap < 1 / tolerances.VAST) & ~(side * gradient <= 0)
    return (is_vast | is_vanishing) & ~problem.fixed


def slope_per_efold(problem: Problem, u: Array, gradient: Array) -> Array:
    """Return the gain (B, p) for each e-fold of a coordinate's size, or of its gap from a bound."""
    _, gap = problem.nearest_bound(u)
    return np.abs(gradient) * np.minimum(np.abs(u), gap)
