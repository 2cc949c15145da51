"""Finds the coordinates that are on a bound, or that the likelihood cannot tell from one.

The slope at a scale of zero is rounding error, so whether a climb ends on the bound or at 1e-18 is
luck. And a formula may have no value on its bound, as 0 / 0 has none. So only heights are trusted.
"""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.spectrum import diagonal

_HEADING = 0.2  # a step that covers this share of the way to a bound is heading for it
_SHARES_OF_GAP = 1e-4 ** np.arange(1, 6)  # where the way to a bound is examined


def snap_to_bounds(problem: Problem, ascent: Ascent) -> Ascent:
    """Put on its bound each coordinate that cannot be told from it, if the value is the same."""
    touching = _indistinguishable(problem, ascent)
    members = np.flatnonzero(touching.any(-1))
    if not members.size:
        return ascent
    side, _ = problem.nearest_bound(ascent.u)
    points = np.where(touching, problem.bound(side), ascent.u)[members]
    values = problem[members].value(points)
    allowed = tolerances.NOTHING + tolerances.WITHIN_NOISE * ascent.noise[members]
    same = np.abs(values - ascent.value[members]) < allowed
    ascent = replace(ascent, u=ascent.u.copy(), value=ascent.value.copy())
    ascent.u[members[same]] = points[same]
    ascent.value[members[same]] = values[same]
    return ascent


def find_edges(problem: Problem, ascent: Ascent) -> tuple[Array, Array]:
    """Return the side (B, p) of the bound that each coordinate is on, or 0; and which are pressed.

    One that merely lies on its bound may be at the end of a ridge, and has yet to be probed.
    """
    side, gap = problem.nearest_bound(ascent.u)
    touching = _indistinguishable(problem, ascent)
    on_bound = ((gap <= 0) | touching | _closing(problem, ascent)) & ~problem.fixed

    push = side * ascent.gradient
    curvature = np.abs(diagonal(ascent.hessian))
    size = np.abs(np.where(touching, problem.bound(side), ascent.u))
    error = np.minimum(1 / np.sqrt(curvature), np.where(size == 0, np.inf, size))
    needed = np.where(curvature > 0, tolerances.PRESSED * error * curvature, 0.0)
    is_pressed = (push > needed) | (push == np.inf)
    return side * on_bound, on_bound & is_pressed


def _closing(problem: Problem, ascent: Ascent) -> Array:
    """Mark the coordinates that head for a bound, with nothing to gain on the rest of the way."""
    side, gap = problem.nearest_bound(ascent.u)
    # A coordinate that fades away while another runs off is no edge, and its curvature shows it.
    change = np.maximum(gap * np.abs(ascent.gradient), gap**2 * np.abs(diagonal(ascent.hessian)))
    negligible = tolerances.NEGLIGIBLE + tolerances.BEYOND_NOISE * ascent.noise[:, None]
    closing = (side * ascent.step > _HEADING * gap) & (change < negligible)
    closing &= (gap > 0) & ascent.converged[:, None]
    # Far out towards infinity the step is noise, and may point at a bound that is nowhere near.
    return closing & (_fall_on_the_way(problem, ascent, closing) < tolerances.MOST_NOISE)


def _indistinguishable(problem: Problem, ascent: Ascent) -> Array:
    """Mark the coordinates that matter, but are too near a bound to be told from it."""
    side, gap = problem.nearest_bound(ascent.u)
    error = 1 / np.sqrt(np.abs(diagonal(ascent.hessian)))
    near = (gap > 0) & (gap < tolerances.ON_BOUND * error) & np.isfinite(error)
    near &= ascent.converged[:, None]
    if not near.any():
        return near
    margin = tolerances.WITHIN_NOISE * ascent.noise[:, None]
    near &= _fall_on_the_way(problem, ascent, near) < tolerances.NOTHING + margin
    # A coordinate with no effect, or far out towards a limit, has a vast standard error as well.
    inward = ascent.u - side * np.minimum(error, (problem.upper - problem.lower) / 2)
    fall = np.zeros(near.shape)
    fall[near] = _falls(problem, ascent, near, inward[near][:, None])[:, 0]
    return near & (fall > tolerances.NEGLIGIBLE + margin)


def _fall_on_the_way(problem: Problem, ascent: Ascent, marked: Array) -> Array:
    """Return the largest finite fall (B, p) on the way to the bound, for each coordinate marked."""
    largest = np.zeros(marked.shape)
    if marked.any():
        side, _ = problem.nearest_bound(ascent.u)
        bound = problem.bound(side)[marked]
        nearer = bound[:, None] + np.outer(ascent.u[marked] - bound, _SHARES_OF_GAP)
        falls = _falls(problem, ascent, marked, nearer)
        falls = np.where(np.isfinite(falls), falls, 0.0)
        # Close to the bound the formula may have no digits left, and then shows nothing.
        rows, steps = np.nonzero(falls > tolerances.NOTHING)
        if rows.size:
            members, points = _moved(ascent, marked, nearer)
            noise = problem.likelihood.noise(points[rows, steps], problem.data_index[members[rows]])
            falls[rows, steps] *= ~(falls[rows, steps] < tolerances.BEYOND_NOISE * noise)
        largest[marked] = falls.max(1)
    return largest


def _falls(problem: Problem, ascent: Ascent, marked: Array, values: Array) -> Array:
    """Return the falls (M, K) when each of the M marked coordinates alone takes K other values."""
    members, points = _moved(ascent, marked, values)
    return ascent.value[members, None] - problem[members].value(points)


def _moved(ascent: Ascent, marked: Array, values: Array) -> tuple[Array, Array]:
    """Return each marked coordinate's member (M,), and its points (M, K, p) at those values."""
    members, columns = np.nonzero(marked)
    points = np.repeat(ascent.u[members, None], values.shape[1], 1)
    points[np.arange(len(members)), :, columns] = values
    return members, points
