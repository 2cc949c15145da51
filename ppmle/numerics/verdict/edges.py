"""Searches that ended against something: a bound, or the limits of the arithmetic."""

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.newton import Ascent, is_vast
from ppmle.numerics.spectrum import diagonal

# A scale has collapsed when the residuals are within about ten units in the last place of the
# data. The rounding noise in each row's log-density is then about this much.
_COLLAPSED = 0.03


def find_edges(problem: Problem, ascent: Ascent) -> tuple[Array, Array]:
    """Find the coordinates on a bound, or at one where the density cannot be evaluated.

    Also say which are firm: pressed against the bound, not merely lying on it.
    """
    u, slope, curvature = ascent.u, ascent.gradient, np.abs(diagonal(ascent.hessian))
    side = np.where(problem.upper - u < u - problem.lower, 1, -1)
    gap = np.minimum(u - problem.lower, problem.upper - u)
    level = np.maximum(1e-7, 100 * ascent.noise)[:, None]
    closing = (
        (side * ascent.step > 0.2 * gap)
        & (gap * np.abs(slope) < level)
        & (gap**2 * curvature < level)
    )
    closing &= ~_falls_towards(problem, ascent, closing & (gap > 0), side)
    # A parameter that fades away while another runs off is no edge; its curvature shows it.
    edge = ((gap <= 0) | (closing & ascent.converged[:, None])) & ~problem.fixed
    scale = np.minimum(1 / np.sqrt(curvature), np.where(u == 0, np.inf, np.abs(u)))
    pressed = side * slope > np.where(curvature > 0, 1e-4 * scale * curvature, 0.0)
    return side * edge, edge & (pressed | (side * slope == np.inf))


def _falls_towards(problem: Problem, ascent: Ascent, marked: Array, side: Array) -> Array:
    """Mark the coordinates for which the likelihood is clearly lower on the way to the bound.

    Far out towards infinity the step is noise, and may point at a bound that is nowhere near.
    """
    members, columns = np.nonzero(marked)
    bound = np.where(side > 0, problem.upper, problem.lower)[marked]
    points, shares = np.repeat(ascent.u[members, None], 5, 1), 1e-4 ** np.arange(1, 6)
    nearer = bound[:, None] + np.outer(ascent.u[marked] - bound, shares)
    points[np.arange(len(members)), :, columns] = nearer
    values, falls = problem[members].value(points), np.zeros_like(marked)
    falls[marked] = (np.isfinite(values) & (values < ascent.value[members, None] - 0.1)).any(1)
    return falls


def collapsed(problem: Problem, ascent: Ascent) -> Array:
    """Mark the searches that climbed until the arithmetic gave out."""
    stretch = LogTransform.at(ascent.u, problem.lower, problem.upper).slope
    # A bound was closed in on until nothing was left, and the likelihood still rose towards it.
    spent = stretch < np.maximum(1e-100, 30 * EPS * np.abs(ascent.u))
    towards = np.where(ascent.u - problem.lower < problem.upper - ascent.u, -1, 1) * ascent.gradient
    spent &= ~(towards * stretch < 1e-3)
    noisy = ascent.noise > min(_COLLAPSED * np.sqrt(problem.likelihood.rows), 0.3)
    # Noise matters only at the top: a search that stalled on a cliff has not collapsed.
    noisy &= ascent.converged & (ascent.noise > 1e3 * EPS * np.abs(ascent.value))
    stopped = (
        noisy
        | spent.any(-1)
        | (is_vast(ascent.u, ascent.value) & ~ascent.converged)
        | (ascent.constrained.any(-1) & ~ascent.converged)
    )
    return np.isfinite(ascent.value) & stopped
