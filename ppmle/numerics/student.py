"""Student's t distribution, which is the normal where its degrees of freedom are infinite."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ppmle.core.likelihood import Array


def t_quantile(probability: ArrayLike, degrees: Array) -> Array:
    """Return the quantiles, broadcast over both arguments."""
    is_finite = np.isfinite(degrees)
    exact = stdtrit(np.where(is_finite, degrees, 1.0), probability)
    return np.where(is_finite, exact, ndtri(probability))


def two_sided_p(statistic: Array, degrees: Array) -> Array:
    """Return the probability of a statistic that is further from zero."""
    is_finite = np.isfinite(degrees)
    tail = stdtr(np.where(is_finite, degrees, 1.0), -np.abs(statistic))
    return 2 * np.where(is_finite, tail, ndtr(-np.abs(statistic)))
