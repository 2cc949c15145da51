"""Maxima at which the gradient jumps, as a median's does.

BFGS with a weak Wolfe line search converges on them, though it was made for smooth functions
(Lewis and Overton, Mathematical Programming 141, 2013).
"""

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics.spectrum import decompose, diagonal

_HALVINGS = 50


def score_scale(problem: Problem, u: Array) -> Array:
    """Return a root of the inverse of the scores' outer product, even where that is singular."""
    spectrum = decompose(problem.outer_product(u), ~problem.fixed)
    return spectrum.vectors / np.sqrt(np.maximum(spectrum.values, 1e-10))[:, None]


def _search(
    problem: Problem, u: Array, value: Array, gradient: Array, step: Array
) -> tuple[Array, Array, Array]:
    """Find a point along ``step`` that is higher, and where the slope has eased."""
    slope = (gradient * step).sum(-1)
    low = np.zeros(len(u))
    high = np.full(len(u), np.inf)
    length = np.ones(len(u))
    found = u.copy(), value.copy(), gradient.copy()
    active = np.flatnonzero(slope > 0)
    for _ in range(_HALVINGS):
        if not active.size:
            break
        some = problem[active]
        points = np.clip(u[active] + length[active, None] * step[active], some.lower, some.upper)
        values = some.value(points)
        higher = np.isfinite(values) & (values > value[active] + 1e-6 * (length * slope)[active])
        up = active[higher]
        slopes = np.nan_to_num(problem.likelihood.gradient(points[higher], problem.data_index[up]))
        found[0][up] = points[higher]
        found[1][up] = values[higher]
        found[2][up] = slopes
        low[up] = length[up]
        high[active[~higher]] = length[active[~higher]]
        length = np.where(np.isinf(high), 2 * low, (low + high) / 2)
        going = ~higher & (length * slope > EPS * np.abs(value))[active]
        going[higher] = (slopes * step[up]).sum(-1) > 0.5 * slope[up]
        active = active[going]
    return found


def _bfgs(problem: Problem, u: Array, value: Array) -> tuple[Array, Array]:
    u, value, root = u.copy(), value.copy(), score_scale(problem, u)
    gradient = np.nan_to_num(problem.likelihood.gradient(u, problem.data_index))
    active = np.arange(len(u))
    for _ in range(200 + 100 * u.shape[1]):
        if not active.size:
            break
        r = root[active]
        g = gradient[active]
        white = (g[:, None] @ r)[:, 0]
        point, height, slope = _search(
            problem[active], u[active], value[active], g, (r @ white[..., None])[..., 0]
        )
        # Updating a square root keeps the matrix positive however ill-conditioned it becomes.
        s = point - u[active]
        y = g - slope
        sy = (s * y).sum(-1, keepdims=True)
        unit = white / np.linalg.norm(white, axis=-1, keepdims=True)
        change = s[:, :, None] * (unit / np.sqrt(sy) - (y[:, None] @ r)[:, 0] / sy)[:, None]
        root[active] += np.where(np.isfinite(change).all((1, 2), keepdims=True), change, 0.0)
        gained = height > value[active]
        u[active] = point
        value[active] = height
        gradient[active] = slope
        active = active[gained]
    return u, value


def _centre(problem: Problem, u: Array, value: Array) -> Array:
    """Move to the middle of a flat top, as the median of an even number of values does."""
    u = u.copy()
    tolerance = 4 * EPS * (np.abs(value) + problem.likelihood.rows)
    reach = 4 / np.sqrt(diagonal(problem.outer_product(u)))
    for j in np.flatnonzero(problem.likelihood.nonsmooth):
        ends = np.nan_to_num(reach[:, j, None], posinf=0) * [-1, 1] * ~problem.fixed[:, j, None]
        inside = np.zeros_like(ends)
        outside = ends
        for halving in range(45):
            middle = (inside + outside) / 2 if halving else ends * 1e-7
            points = np.repeat(u[:, None], 2, 1)
            points[:, :, j] = np.clip(
                u[:, j, None] + middle, problem.lower[:, j, None], problem.upper[:, j, None]
            )
            flat = problem.value(points) >= (value - tolerance)[:, None]
            inside = np.where(flat, points[:, :, j] - u[:, j, None], inside)
            outside = np.where(flat, outside, middle)
            if not inside.any():
                break
        u[:, j] += np.where(np.ptp(inside, axis=1) > 1e-5 * reach[:, j], inside.mean(1), 0.0)
    return u


@np.errstate(all="ignore")
def climb_kinks(problem: Problem, u: Array, value: Array) -> tuple[Array, Array]:
    """Return the points reached, and whether a fresh start from each gained nothing more."""
    u, value, active = u.copy(), value.copy(), np.arange(len(u))
    for _ in range(5):
        before = value[active]
        u[active], value[active] = _bfgs(problem[active], u[active], before)
        active = active[value[active] - before > 1e-9 + 1e3 * EPS * np.abs(before)]
        if not active.size:
            break
    return _centre(problem, u, value), ~np.isin(np.arange(len(u)), active)
