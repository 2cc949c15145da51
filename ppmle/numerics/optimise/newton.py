"""Damped Newton ascent within bounds, for a whole batch at once.

Each iteration tries Newton's step, on the log scale of each bounded coordinate. Where the quadratic
model fails it tries Levenberg-Marquardt's steps instead, and where the model is too timid, longer
ones. A climb has converged when its Newton decrement, the squared distance to the maximum in
standard errors, is down to a floor that rounding sets. With very many coordinates, each iteration
is followed by the cheaper steps of ``quasi_newton``, or from a far start by ``sign_steps``.
"""

from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise import quasi_newton, steps
from ppmle.numerics.optimise.ascent import Ascent, pinned
from ppmle.numerics.optimise.precision import at_end_of_range, total_noise
from ppmle.numerics.optimise.sign_steps import climb_by_signs
from ppmle.numerics.spectrum import Spectrum, diagonal, information

# Called with the climbs that are under way at every iteration, to show progress.
watcher: ContextVar[Callable[[Problem, Ascent], None] | None] = ContextVar("watcher", default=None)

# Decrements.
EXACT = 1e-14  # one more step ends within rounding error of the maximum
_NEAR = 1e-3  # Newton's method should by now converge quickly
_WITHIN_ONE_ERROR = 1.0
# Decrements, as shares of the one before.
_STALLED = 1 / 2
_SLOW = 1 / 5
_QUADRATIC = 1 / 20
# Gains, as shares of the one predicted.
_POOR_GAIN = 0.4
_RICH_GAIN = 1.15
_AS_PREDICTED = 0.1  # either way: on the way to a limit, a gain is a quarter more
_LEAP = 20  # the climb has reached other ground, where its last decrement means nothing

# A decrement, in units of the noise. Where that grows towards a bound, it refuses every fair step a
# little before the floor is reached, and the climb would creep on by minute ones.
_AGAINST_NOISE = 300

_LARGE_GAIN = 1.0  # in log-likelihood: a climb that gains more is still far from any top
_LAST_DIGITS = 1e-13  # in log-likelihood: what a step may lose where the noise is not yet known
_HEADING = 0.3  # a step that covers this share of the way to a bound is heading for it


@np.errstate(all="ignore")
def newton(
    problem: Problem, start: Array, iterations: int = 200, *, straight: bool = False
) -> Ascent:
    """Climb from ``start`` until the decrement reaches its floor, or nothing more can be gained.

    ``straight`` forgoes the log scales, on which a linear constraint would be a curve.
    """
    u = np.clip(start, problem.lower, problem.upper)
    result = Ascent.starting(u, problem.value(u))
    active = np.flatnonzero(np.isfinite(result.value))
    state = result[active]
    problem = problem[active]
    state.noise[:] = np.nan  # not measured since the point last moved
    for remaining in range(iterations, -1, -1):
        if not active.size:
            break
        first = remaining == iterations
        done = _iterate(problem, state, first=first, last=remaining == 0, straight=straight)
        if done.any():
            _measure_noise(problem, state, done)
            state.converged |= done & (state.decrement < tolerances.BEYOND_NOISE * state.noise)
        _show_progress(problem, state)
        if done.any():
            result[active[done]] = state[done]
            active = active[~done]
            state = state[~done]
            problem = problem[~done]
    return result


def _show_progress(problem: Problem, state: Ascent) -> None:
    watch = watcher.get()
    if watch is not None:
        watch(problem, state)


def _measure_noise(problem: Problem, state: Ascent, wanted: Array) -> None:
    """Fill in the noise where it is wanted and out of date."""
    members = np.flatnonzero(wanted & np.isnan(state.noise))
    if members.size:
        curvature = diagonal(state.hessian[members])
        value = state.value[members]
        state.noise[members] = total_noise(problem[members], state.u[members], value, curvature)


def _iterate(problem: Problem, state: Ascent, *, first: bool, last: bool, straight: bool) -> Array:
    """Take one step, updating ``state``; return which members have finished."""
    u = state.u
    previous = state.decrement
    model = _quadratic_model(problem, state, straight=straight)
    decrement = state.decrement

    # While convergence is quick the noise does not matter, and is not worth a pass over the data.
    is_slow = decrement > previous * np.where(decrement < _NEAR, _SLOW, _STALLED)
    _measure_noise(problem, state, is_slow | (decrement < tolerances.LEVEL))
    noise = np.nan_to_num(state.noise)
    floor = np.maximum(tolerances.LEVEL, tolerances.BEYOND_NOISE * noise)
    state.converged = decrement < floor
    if last:
        return np.ones(len(u), bool)

    move = _best_move(problem, state, model)
    gain = move.gain
    is_held_back = ~state.converged & (gain < noise) & (decrement < _AGAINST_NOISE * noise)
    slack = tolerances.WITHIN_NOISE * noise + _LAST_DIGITS
    # At the floor a step is taken on the gradient's word, while convergence stays quadratic.
    is_quadratic = (decrement < _QUADRATIC * previous) | (previous > floor)
    is_polishing = state.converged & is_quadratic & (gain > -slack)
    is_gain = gain > np.where(state.converged, floor, 0.0)
    may_move = state.value <= tolerances.VAST
    taken = (is_polishing | is_gain) & may_move & ~is_held_back
    state.converged |= is_held_back
    move.u[~taken] = u[~taken]
    move.value[~taken] = state.value[~taken]
    is_close = (decrement < _WITHIN_ONE_ERROR) & may_move
    snapped = _snap_to_bounds(problem, model.transform, move, state.step, is_close, slack)

    size = np.minimum(np.abs(u), model.transform.slope)
    state.noise[(np.abs(move.u - u) > tolerances.DRIFT * size).any(-1)] = np.nan
    state.u = move.u
    state.value = move.value
    has_leapt = gain > _LEAP * np.maximum(decrement, floor) / 2
    state.decrement = np.where(snapped | has_leapt, np.inf, decrement)
    is_exact = (decrement < EXACT) & (gain < floor)
    if u.shape[1] >= quasi_newton.MANY_COORDINATES and not problem.likelihood.nonsmooth.any():
        members = np.flatnonzero(taken & ~snapped & ~state.converged)
        _go_on_by_gradients(problem, state, model, members, gain, decrement / 2, first=first)
    return ~snapped & (~taken | is_exact)


def _go_on_by_gradients(
    problem: Problem,
    state: Ascent,
    model: steps.QuadraticModel,
    members: Array,
    gain: Array,
    predicted: Array,
    *,
    first: bool,
) -> None:
    """Follow some members' steps, each of this ``gain`` (B,), by others that need no Hessian."""
    is_far = gain > _LARGE_GAIN
    # A climb that creeps, along a curved valley or towards a limit, needs every Hessian.
    members = members[(is_far | (np.abs(gain / predicted - 1) < _AS_PREDICTED))[members]]
    lost = members[(is_far & is_saddle(model.spectrum))[members]]
    if first and lost.size:
        moved = climb_by_signs(problem, state, model.transform.curved, lost)
        members = np.setdiff1d(members, moved)  # the model's curvature is of no use there
    if members.size:
        quasi_newton.coast(problem, state, model, members)


def _quadratic_model(problem: Problem, state: Ascent, *, straight: bool) -> steps.QuadraticModel:
    """Take the derivatives at the current points, and put Newton's step in ``state``."""
    u = state.u
    state.gradient, state.hessian = problem.likelihood.derivatives(u, problem.data_index)
    # A scale of zero has no slope, yet is no maximum if the likelihood curves upwards from it.
    curves_up = state.gradient**2 < tolerances.NOTHING * diagonal(state.hessian)
    free = ~pinned(problem, u, state.gradient) | (curves_up & ~problem.fixed)
    free &= ~at_end_of_range(problem, u, state.gradient)
    is_finite = np.isfinite(state.gradient) & np.isfinite(diagonal(state.hessian))
    gradient = np.where(free & np.isfinite(state.gradient), state.gradient, 0.0)
    curvature = np.where(free, np.nan_to_num(diagonal(state.hessian), posinf=0, neginf=0), 0.0)

    transform = LogTransform.at(u, problem.lower, problem.upper)
    # Just off a bound and pushed away from it, the log scale would creep: step plainly instead.
    would_creep = (curvature < 0) & (gradient * transform.relative_curvature > -curvature)
    transform.curved &= ~(would_creep | straight)
    chain_rule = -gradient * transform.relative_curvature
    # Where the likelihood is straight, as a spike is on the log scale, its slope sets the scale.
    least = np.where((curvature == 0) | (curvature == chain_rule), gradient**2, 0.0)
    spectrum = information(problem, u, state.hessian, free, chain_rule, least, for_steps=True)

    state.step = steps.damped(spectrum, gradient, np.zeros(1))[:, 0]
    is_sound = (is_finite | ~free).all(-1)
    state.decrement = np.where(is_sound, (gradient * state.step).sum(-1), np.inf)
    state.concave &= ~is_saddle(spectrum)
    return steps.QuadraticModel(transform, spectrum, gradient, free)


def is_saddle(spectrum: Spectrum) -> Array:
    """Mark the points (B,) at which the likelihood curves upwards in some direction."""
    return spectrum.lowest < -tolerances.SADDLE


def _best_move(problem: Problem, state: Ascent, model: steps.QuadraticModel) -> steps.Move:
    """Try Newton's step, and others where its gain is far from the one predicted."""
    transform = model.transform
    step = state.step[:, None]
    predicted = state.decrement / 2
    move = steps.attempt(problem, transform, step, state.value, predicted=predicted)
    ratio = move.gain / predicted
    model_fails = (~state.converged & ~(ratio > _POOR_GAIN)) | is_saddle(model.spectrum)
    steps.try_damping(move, np.flatnonzero(model_fails), problem, model)
    was_cut_short = transform.reach(step)[:, 0] > steps.FIRST_REACH
    may_go_further = model_fails | (ratio > _RICH_GAIN) | was_cut_short
    members = np.flatnonzero(may_go_further & (move.gain > tolerances.SHALLOW))
    steps.lengthen(move, members, problem, transform)
    return move


def _snap_to_bounds(
    problem: Problem,
    transform: LogTransform,
    move: steps.Move,
    step: Array,
    ready: Array,
    slack: Array,
) -> Array:
    """Put on its bound each coordinate that is heading for it at a steady pace on the log scale.

    Return which members (B,) were changed.
    """
    bound = np.where(step > 0, problem.upper, problem.lower)
    is_long = np.abs(step) > _HEADING * np.abs(bound - transform.u)
    heading = ready[:, None] & transform.curved & is_long
    members = np.flatnonzero(heading.any(-1))
    snapped = np.zeros(len(step), bool)
    if members.size:
        points = np.where(heading, bound, move.u)[members]
        values = problem[members].value(points)
        is_as_high = np.isfinite(values) & (values >= (move.value - slack)[members])
        members = members[is_as_high]
        move.u[members] = points[is_as_high]
        move.value[members] = values[is_as_high]
        snapped[members] = True
    return snapped
