"""Profile likelihoods as plain data."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class ProfileRecord:
    """The highest log-likelihood at each value of one quantity, and the interval that follows.

    Attributes
    ----------
    values, loglik
        The curve. For a MAP estimate, ``loglik`` includes the priors.
    maximum
        Its height at the estimate.
    lower, upper
        The least and the greatest value at which twice the drop is within ``cutoff``.
    lower_end, upper_end
        "found"; "bound", where the quantity can go no further; "infinite"; or "failed".
    pieces
        The intervals that such values form, in ascending order.
    """

    name: str
    values: np.ndarray
    loglik: np.ndarray
    maximum: float
    estimate: float
    se: float
    level: float
    cutoff: float
    lower: float
    upper: float
    lower_end: str
    upper_end: str
    pieces: list[tuple[float, float]]

    @property
    def deviance(self) -> np.ndarray:
        """Twice the drop from the maximum: the likelihood-ratio statistic at each value."""
        return 2 * np.maximum(self.maximum - self.loglik, 0.0)


@dataclass(frozen=True, eq=False, repr=False)
class ContourRecord:
    """Joint confidence regions for two quantities.

    Attributes
    ----------
    points
        The outlines, with shape (levels, points, 2); NaN where a region is open.
    cov
        The covariance of the two estimates, for the quadratic approximation.
    ranges
        The limits (2, 2) that each of the two cannot pass.
    """

    names: tuple[str, str]
    estimate: np.ndarray
    cov: np.ndarray
    levels: np.ndarray
    cutoffs: np.ndarray
    points: np.ndarray
    ranges: np.ndarray
