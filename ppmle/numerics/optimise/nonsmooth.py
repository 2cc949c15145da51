"""Maxima at which the gradient jumps, as a median's does.

BFGS with a weak Wolfe line search converges on them, though it was made for smooth functions
(Lewis and Overton, Mathematical Programming 141, 2013).
"""

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent, pinned
from ppmle.numerics.optimise.newton import newton
from ppmle.numerics.optimise.precision import lost_digits
from ppmle.numerics.spectrum import decompose, diagonal

# Eigenvalues on a unit diagonal.
_NO_CURVATURE = 1e-10
_HAS_SCORE = 1e-6  # of the scores' outer product: the data do inform that direction

# The Wolfe conditions: the least gain, and the most slope that is left, as shares of the first.
_SUFFICIENT_GAIN = 1e-6
_EASED_SLOPE = 0.5
_HALVINGS = 50
_ITERATIONS = 200
_ITERATIONS_PER_COORDINATE = 100
_RESTARTS = 5
_SMOOTH_ITERATIONS = 5  # enough for Newton's method, if the maximum proves to be on no kink

# A flat top is sought within this many standard errors. The rest are shares of that reach.
_REACH = 4
_FIRST_TRY = 1e-7
_LEAST_WIDTH = 1e-5
_SAME_VALUE = 4 * EPS  # relative


def is_at_kink(problem: Problem, ascent: Ascent) -> Array:
    """Mark the climbs (B,) that stalled, or whose Hessian lacks curvature that the scores show."""
    free = ~pinned(problem, ascent.u, ascent.gradient)
    may_be = (free & problem.likelihood.nonsmooth).any(-1) & ~ascent.constrained.any(-1)
    may_be &= np.isfinite(ascent.value) & (ascent.noise < tolerances.FALL)
    at_kink = may_be & ~ascent.converged
    members = np.flatnonzero(may_be & ascent.converged & ~_is_curved(problem, ascent))
    if members.size:
        scores = decompose(problem[members].outer_product(ascent.u[members]), free[members])
        at_kink[members] = scores.lowest > _HAS_SCORE
    return at_kink


def _is_curved(problem: Problem, ascent: Ascent) -> Array:
    free = ~pinned(problem, ascent.u, ascent.gradient)
    return decompose(-ascent.hessian, free).lowest > _NO_CURVATURE


def climb_kinks(problem: Problem, stalled: Ascent) -> Ascent:
    """Go on from climbs that kinks have stopped. They converge once a restart gains nothing."""
    u = stalled.u.copy()
    value = stalled.value.copy()
    is_rising = np.ones(len(u), bool)
    for _ in range(_RESTARTS):
        active = np.flatnonzero(is_rising)
        if not active.size:
            break
        before = value[active]
        u[active], value[active] = _bfgs(problem[active], u[active], before)
        gain = value[active] - before
        is_rising[active] = (gain > tolerances.LEVEL) & lost_digits(problem, before, gain)
    u = _middle_of_flat_top(problem, u, value)

    held = np.broadcast_to(problem.likelihood.nonsmooth, u.shape)
    ascent = newton(problem.fix(held, u), u)
    ascent.converged &= ~is_rising
    ascent.nonsmooth = ascent.converged.copy()
    # The kinks may have been elsewhere, and Newton's method merely slow.
    smooth = newton(problem, u, _SMOOTH_ITERATIONS)
    # Or the slope may be a little off, as rounding makes that of a kernel at a distance of zero.
    smooth.converged |= smooth.decrement < tolerances.SHALLOW
    is_regular = smooth.converged & _is_curved(problem, smooth)
    ascent[is_regular] = smooth[is_regular]
    ascent.concave[:] = False
    return ascent


def _bfgs(problem: Problem, u: Array, value: Array) -> tuple[Array, Array]:
    """Return the points at which no step gains, and their values."""
    u = u.copy()
    value = value.copy()
    # The inverse Hessian is kept as a square root, so it stays positive however ill-conditioned.
    scores = decompose(problem.outer_product(u), ~problem.fixed)
    root = scores.vectors / np.sqrt(np.maximum(scores.values, _NO_CURVATURE))[:, None]
    gradient = np.nan_to_num(problem.likelihood.gradient(u, problem.data_index))
    active = np.arange(len(u))
    for _ in range(_ITERATIONS + _ITERATIONS_PER_COORDINATE * u.shape[1]):
        if not active.size:
            break
        whitened = np.vecmat(gradient[active], root[active])
        step = np.matvec(root[active], whitened)
        point, height, slope = _line_search(
            problem[active], u[active], value[active], gradient[active], step
        )
        moved = point - u[active]
        eased = gradient[active] - slope
        product = (moved * eased).sum(-1, keepdims=True)
        unit = whitened / np.linalg.norm(whitened, axis=-1, keepdims=True)
        row = unit / np.sqrt(product) - np.vecmat(eased, root[active]) / product
        update = moved[:, :, None] * row[:, None]
        root[active] += np.where(np.isfinite(update).all((1, 2), keepdims=True), update, 0.0)
        has_gained = height > value[active]
        u[active] = point
        value[active] = height
        gradient[active] = slope
        active = active[has_gained]
    return u, value


def _line_search(
    problem: Problem, u: Array, value: Array, gradient: Array, step: Array
) -> tuple[Array, Array, Array]:
    """Return a point along ``step`` that is higher and less steep, its value and its gradient."""
    slope = (gradient * step).sum(-1)
    too_short = np.zeros(len(u))
    too_long = np.full(len(u), np.inf)
    length = np.ones(len(u))
    best_u = u.copy()
    best_value = value.copy()
    best_gradient = gradient.copy()
    active = np.flatnonzero(slope > 0)
    for _ in range(_HALVINGS):
        if not active.size:
            break
        some = problem[active]
        points = np.clip(u[active] + length[active, None] * step[active], some.lower, some.upper)
        values = some.value(points)
        needed = (value + _SUFFICIENT_GAIN * length * slope)[active]
        is_higher = np.isfinite(values) & (values > needed)
        higher = active[is_higher]
        lower = active[~is_higher]
        slopes = problem.likelihood.gradient(points[is_higher], problem.data_index[higher])
        best_u[higher] = points[is_higher]
        best_value[higher] = values[is_higher]
        best_gradient[higher] = np.nan_to_num(slopes)
        too_short[higher] = length[higher]
        too_long[lower] = length[lower]
        length = np.where(np.isinf(too_long), 2 * too_short, (too_short + too_long) / 2)

        could_gain = (length * slope > EPS * np.abs(value))[active]
        is_still_steep = ((best_gradient * step).sum(-1) > _EASED_SLOPE * slope)[active]
        active = active[np.where(is_higher, is_still_steep, could_gain)]
    return best_u, best_value, best_gradient


def _middle_of_flat_top(problem: Problem, u: Array, value: Array) -> Array:
    """Centre each coordinate on its flat top, as the median of an even number of values is."""
    u = u.copy()
    floor = value - _SAME_VALUE * (np.abs(value) + problem.likelihood.rows)
    reach = _REACH / np.sqrt(diagonal(problem.outer_product(u)))
    reach = np.nan_to_num(reach, posinf=0) * ~problem.fixed
    for j in np.flatnonzero(problem.likelihood.nonsmooth):
        # Bisect on each side, between offsets that are on the top and offsets that are off it.
        outside = reach[:, j, None] * [-1, 1]
        inside = np.zeros_like(outside)
        trial = _FIRST_TRY * outside
        for _ in range(_HALVINGS):
            points = np.repeat(u[:, None], 2, 1)
            points[:, :, j] += trial
            points = np.clip(points, problem.lower[:, None], problem.upper[:, None])
            is_level = problem.value(points) >= floor[:, None]
            inside = np.where(is_level, points[:, :, j] - u[:, j, None], inside)
            outside = np.where(is_level, outside, trial)
            if not inside.any():
                break
            trial = (inside + outside) / 2
        is_wide = np.ptp(inside, axis=1) > _LEAST_WIDTH * reach[:, j]
        u[:, j] += np.where(is_wide, inside.mean(1), 0.0)
    return u
