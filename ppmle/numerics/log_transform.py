"""Steps that respect bounds: a coordinate with one moves on a log scale, and with two on a logit.

That makes the search blind to the units of a scale parameter, and never crosses a bound.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.batches import Batched


@dataclass
class LogTransform(Batched):
    """The neighbourhood of ``u``; the coordinates marked ``curved`` move on their log scale."""

    u: Array
    lower: Array
    upper: Array
    curved: Array

    @classmethod
    def at(cls, u: Array, lower: Array, upper: Array) -> "LogTransform":
        """Curve each coordinate that has a bound, and is not on it."""
        bounded = np.isfinite(lower) | np.isfinite(upper)
        return cls(u, lower, upper, bounded & (lower < u) & (u < upper))

    @property
    def slope(self) -> Array:
        """The change in u for a unit change on the log scale; infinite where there is none."""
        inverse = 1 / (self.u - self.lower) + 1 / (self.upper - self.u)
        return np.where(self.curved, 1 / inverse, np.inf)

    @property
    def relative_curvature(self) -> Array:
        """The second derivative of u on the log scale, over the square of the first."""
        return np.where(self.curved, 1 / (self.u - self.lower) - 1 / (self.upper - self.u), 0.0)

    def reach(self, step: Array) -> Array:
        """Return the largest move on a log scale in steps of shape (B, K, p)."""
        return np.abs(step / self.slope[:, None]).max(-1, initial=0.0)

    def move(self, step: Array) -> Array:
        """Follow the curves that leave ``u`` with velocities ``step`` (B, K, p)."""
        u = self.u[:, None]
        lower = self.lower[:, None]
        upper = self.upper[:, None]
        if not self.curved.any():
            return np.clip(u + step, lower, upper)
        slope = self.slope[:, None]
        rising = step > 0
        ahead = np.where(rising, upper - u, u - lower)
        behind = np.where(rising, u - lower, upper - u)
        shrink = np.exp(-np.abs(step) / slope)
        distance = -np.expm1(-np.abs(step) / slope) / (1 / ahead + shrink / behind)
        # Close to a bound, work from it: the difference from u would have lost its digits.
        gap = ahead * shrink / (slope / ahead + shrink * slope / behind)
        from_bound = np.where(rising, upper - gap, lower + gap)
        on_curve = np.where(distance > ahead / 2, from_bound, u + np.sign(step) * distance)
        return np.clip(np.where(self.curved[:, None], on_curve, u + step), lower, upper)
