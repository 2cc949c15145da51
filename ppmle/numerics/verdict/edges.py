"""Searches that ended against something: a bound, or the limits of the arithmetic."""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.newton import Ascent, is_vast
from ppmle.numerics.spectrum import diagonal

# A scale has collapsed when the residuals are within about ten units in the last place of the
# data. The rounding noise in each row's log-density is then about this much.
_COLLAPSED = 0.03
# In standard errors. Over such a distance a parabola falls by less than 1e-12.
_ON_BOUND = 1e-6
# Falls in the log-likelihood: one that is nothing at all, and one that is too small to matter.
_NOTHING = 1e-11
_NEGLIGIBLE = 1e-6


def snap_to_bounds(problem: Problem, ascent: Ascent) -> Ascent:
    """Put on its bound each coordinate that the likelihood cannot tell from it.

    A member stays where it is unless its log-likelihood is the same there.
    """
    side = np.where(problem.upper - ascent.u < ascent.u - problem.lower, 1, -1)
    gap = np.minimum(ascent.u - problem.lower, problem.upper - ascent.u)
    touching = _indistinguishable(problem, ascent, side, gap)
    members = np.flatnonzero(touching.any(-1))
    if not members.size:
        return ascent
    points = np.where(touching, np.where(side > 0, problem.upper, problem.lower), ascent.u)[members]
    values = problem[members].value(points)
    same = np.abs(values - ascent.value[members]) < _NOTHING + 10 * ascent.noise[members]
    ascent = replace(ascent, u=ascent.u.copy(), value=ascent.value.copy())
    ascent.u[members[same]] = points[same]
    ascent.value[members[same]] = values[same]
    return ascent


def find_edges(problem: Problem, ascent: Ascent) -> tuple[Array, Array]:
    """Find the coordinates on a bound, or that the likelihood cannot tell from one.

    Also say which are firm: pressed against the bound, not merely lying on it.
    """
    u = ascent.u
    slope = ascent.gradient
    curvature = np.abs(diagonal(ascent.hessian))
    side = np.where(problem.upper - u < u - problem.lower, 1, -1)
    gap = np.minimum(u - problem.lower, problem.upper - u)
    level = np.maximum(1e-7, 100 * ascent.noise)[:, None]
    closing = (
        (side * ascent.step > 0.2 * gap)
        & (gap * np.abs(slope) < level)
        & (gap**2 * curvature < level)
    )
    closing &= ~(_fall_towards(problem, ascent, closing & (gap > 0), side) > 0.1)
    touching = _indistinguishable(problem, ascent, side, gap)
    # A parameter that fades away while another runs off is no edge; its curvature shows it.
    edge = ((gap <= 0) | ((closing | touching) & ascent.converged[:, None])) & ~problem.fixed
    at = np.where(touching, np.where(side > 0, problem.upper, problem.lower), u)
    scale = np.minimum(1 / np.sqrt(curvature), np.where(at == 0, np.inf, np.abs(at)))
    pressed = side * slope > np.where(curvature > 0, 1e-4 * scale * curvature, 0.0)
    return side * edge, edge & (pressed | (side * slope == np.inf))


def _indistinguishable(problem: Problem, ascent: Ascent, side: Array, gap: Array) -> Array:
    """Mark the coordinates that matter, but are too near a bound to be told from it.

    The slope at a scale of zero is rounding error, so its sign, and hence whether the search ends
    on the bound or at 1e-18, is luck. Only the heights are trusted here.
    """
    error = 1 / np.sqrt(np.abs(diagonal(ascent.hessian)))
    near = (gap > 0) & (gap < _ON_BOUND * error) & np.isfinite(error) & ascent.converged[:, None]
    if not near.any():
        return near
    margin = 10 * ascent.noise[:, None]
    near &= _fall_towards(problem, ascent, near, side) < _NOTHING + margin
    # A coordinate with no effect, or far out towards a limit, has a vast standard error as well.
    inward = ascent.u - side * np.minimum(error, (problem.upper - problem.lower) / 2)
    members, columns = np.nonzero(near)
    points = ascent.u[members]
    points[np.arange(len(members)), columns] = inward[near]
    fall = np.zeros(near.shape)
    fall[near] = ascent.value[members] - problem[members].value(points)
    return near & (fall > _NEGLIGIBLE + margin)


def _fall_towards(problem: Problem, ascent: Ascent, marked: Array, side: Array) -> Array:
    """Return the largest finite fall on the way to the bound, for each coordinate marked.

    Far out towards infinity the step is noise, and may point at a bound that is nowhere near.
    """
    members, columns = np.nonzero(marked)
    bound = np.where(side > 0, problem.upper, problem.lower)[marked]
    points = np.repeat(ascent.u[members, None], 5, 1)
    shares = 1e-4 ** np.arange(1, 6)
    nearer = bound[:, None] + np.outer(ascent.u[marked] - bound, shares)
    points[np.arange(len(members)), :, columns] = nearer
    values = problem[members].value(points)
    falls = np.zeros(marked.shape)
    falls[marked] = np.where(np.isfinite(values), ascent.value[members, None] - values, 0.0).max(1)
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
