"""The few directions that scipy searches when a model has too many to search them all.

Directions are vectors z (k,) in standard errors, for a root R (p, k) of the covariance. There the
log-likelihood is near g'z - z'z / 2, so all that can be gained, g'g / 2, lies along the gradient:
that is Newton's direction. The fit's gradient may itself be wrong, so random directions are added.
Any m of them hold about the share m / k of that gain, which shows whether there is one to find.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.fitting.cross_check.neighbourhood import Objective

MOST_DIRECTIONS = 40  # up to this many, all are searched
# With so many, the gain is underestimated tenfold about once in 20,000 times.
_RANDOM_DIRECTIONS = 12
# Steps of differences, in standard errors: their truncation errors must stay small when summed
# over very many directions.
_CENTRAL_STEP = 1e-2
_FORWARD_STEP = 1e-5


class Root(Protocol):
    """A matrix (p, k) that need only multiply: an array, a sparse array or a linear operator."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def T(self) -> Any: ...

    def __matmul__(self, other: Array, /) -> Any: ...


@dataclass(frozen=True)
class Subspace:
    """The directions of a root around ``centre`` (p,), with some (k, m) drawn at random."""

    centre: Array
    root: Root
    random: Array

    @classmethod
    def drawn(cls, centre: Array, root: Root, rng: np.random.Generator) -> "Subspace":
        """Draw orthonormal directions."""
        normal = rng.normal(size=(root.shape[1], _RANDOM_DIRECTIONS))
        return cls(centre, root, np.linalg.qr(normal)[0])

    @property
    def share(self) -> float:
        """The share of any gain that the random directions are expected to hold."""
        return _RANDOM_DIRECTIONS / self.root.shape[1]

    def steps(self, slopes: Array) -> Array:
        """Return steps (p, m + 1) along the random directions and the gradient ``slopes`` (k,)."""
        slopes = np.where(np.isfinite(slopes), slopes, 0.0)
        directions, _ = np.linalg.qr(np.column_stack([self.random, slopes]))
        return np.asarray(self.root @ directions)

    def top_of_random(self, objective: Objective) -> Array:
        """Return the point (p,) that Newton's step leads to within the random directions."""
        steps = np.asarray(self.root @ self.random)
        ahead = np.array([objective(self.centre + _CENTRAL_STEP * step) for step in steps.T])
        behind = np.array([objective(self.centre - _CENTRAL_STEP * step) for step in steps.T])
        slopes = (ahead - behind) / (2 * _CENTRAL_STEP)
        return self.centre + steps @ np.where(np.isfinite(slopes), slopes, 0.0)

    def measured_slopes(self, objective: Objective) -> Array:
        """Return the gradient (k,) by differences, at the cost of k values."""
        size = self.root.shape[1]
        height = objective(self.centre)
        rises = np.zeros(size)
        for j in range(size):
            z = np.zeros(size)
            z[j] = _FORWARD_STEP
            rises[j] = objective(self.centre + self.root @ z) - height
        return rises / _FORWARD_STEP
