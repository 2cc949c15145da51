"""Where a batch of climbs ended."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched


@dataclass
class Ascent(Batched):
    """Points (B, p), with the likelihood's value and derivatives at each.

    Attributes
    ----------
    step, decrement
        The Newton step that would come next, and twice the gain that it predicts. That is the
        squared distance to the maximum, in standard errors.
    noise
        The standard deviation of the rounding error in the value.
    concave
        Whether the likelihood was concave at every point on the way.
    nonsmooth
        Whether the gradient jumps at the point, so that the Hessian says nothing.
    constrained
        Marks the coordinates (B, p) that were stopped by a constraint that is not a bound.
    """

    u: Array
    value: Array
    gradient: Array
    hessian: Array
    step: Array
    decrement: Array
    noise: Array
    converged: Array
    concave: Array
    nonsmooth: Array
    constrained: Array

    @classmethod
    def starting(cls, u: Array, value: Array) -> "Ascent":
        """Return climbs that have not yet taken a step."""
        count, size = u.shape
        return cls(
            u=u,
            value=value,
            gradient=np.zeros_like(u),
            hessian=np.zeros((count, size, size)),
            step=np.zeros_like(u),
            decrement=np.full(count, np.inf),
            noise=np.zeros(count),
            converged=np.zeros(count, bool),
            concave=np.ones(count, bool),
            nonsmooth=np.zeros(count, bool),
            constrained=np.zeros(u.shape, bool),
        )

    @property
    def height(self) -> Array:
        """The value less a margin for its noise: what to compare points by."""
        return self.value - tolerances.WITHIN_NOISE * self.noise


def pinned(problem: Problem, u: Array, gradient: Array) -> Array:
    """Mark the coordinates that are fixed, or on a bound that the gradient does not lead off."""
    on_lower = (u <= problem.lower) & ~(gradient > 0)
    on_upper = (u >= problem.upper) & ~(gradient < 0)
    return problem.fixed | on_lower | on_upper
