"""Damped Newton ascent within bounds, for a whole batch at once."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise import steps
from ppmle.numerics.spectrum import diagonal, information

# Called with the best value so far at every iteration, to show progress.
watcher: ContextVar[Callable[[float], None] | None] = ContextVar("watcher", default=None)

# The decrement is the squared distance to the maximum, in standard errors. Below the first of
# these a gain cannot be told from a limit that is never reached; below the second, one more step
# ends within rounding error of the maximum.
_LEVEL = 1e-9
_EXACT = 1e-14
_VAST = 1e100


@dataclass
class Ascent(Batched):
    """Where each search ended.

    ``step`` is the Newton step that would come next, and ``decrement`` twice its predicted gain.
    ``concave`` says that the likelihood was concave at every point on the way. ``nonsmooth`` and
    ``constrained`` are for the methods that take over where Newton's stalls.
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

    @property
    def height(self) -> Array:
        """The value less a margin for its noise: what to compare points by."""
        return self.value - 10 * self.noise

    @classmethod
    def starting(cls, u: Array, value: Array) -> "Ascent":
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


@np.errstate(all="ignore")
def newton(
    problem: Problem, start: Array, iterations: int = 200, *, straight: bool = False
) -> Ascent:
    """Climb from ``start`` until the decrement reaches its floor, or nothing more can be gained.

    ``straight`` forgoes the log scales, on which a straight wall would be a curve.
    """
    u = np.clip(start, problem.lower, problem.upper)
    result = Ascent.starting(u, problem.value(u))
    active = np.flatnonzero(np.isfinite(result.value))
    state = result[active]
    problem = problem[active]
    state.noise[:] = np.nan
    for remaining in range(iterations, -1, -1):
        if not active.size:
            break
        done = _iterate(problem, state, last=remaining == 0, straight=straight)
        if (watch := watcher.get()) is not None:
            watch(float(state.value.max()))
        if done.any():
            _measure_noise(problem, state, done)
            state.converged |= done & (state.decrement < 30 * state.noise)
            result[active[done]] = state[done]
            active = active[~done]
            state = state[~done]
            problem = problem[~done]
    return result


def _measure_noise(problem: Problem, state: Ascent, wanted: Array) -> None:
    """Fill in the noise where it is out of date, counting that of rounding the point itself."""
    members = np.flatnonzero(wanted & np.isnan(state.noise))
    if members.size:
        u = state.u[members]
        curvature = np.abs(diagonal(state.hessian[members]))
        spacing = np.where(problem.fixed[members], 0.0, (EPS * u) ** 2 * curvature)
        parts = [
            problem.likelihood.noise(u, problem.data_index[members]),
            *spacing.T,
            EPS * np.abs(state.value[members]),
        ]
        state.noise[members] = np.where(np.isfinite(parts), parts, 0.0).sum(0)


def is_vast(u: Array, value: Array) -> Array:
    """Mark the points beyond which there is no sense in following a rise."""
    return (np.abs(u) > _VAST).any(-1) | (value > 1e18)


def pinned(problem: Problem, u: Array, gradient: Array) -> Array:
    """Mark the coordinates on a bound that the gradient does not lead away from."""
    on_lower = (u <= problem.lower) & ~(gradient > 0)
    on_upper = (u >= problem.upper) & ~(gradient < 0)
    return problem.fixed | on_lower | on_upper


def _iterate(problem: Problem, state: Ascent, *, last: bool, straight: bool) -> Array:
    """Take one step, updating ``state``; return which members have finished."""
    u = state.u
    value = state.value
    previous = state.decrement
    state.gradient, state.hessian = gradient, hessian = problem.likelihood.derivatives(
        u, problem.data_index
    )
    free = ~pinned(problem, u, gradient)
    sound = (np.isfinite(gradient) & np.isfinite(diagonal(hessian)) | ~free).all(-1)
    gradient = np.where(free & np.isfinite(gradient), gradient, 0.0)
    own = np.where(free, np.nan_to_num(diagonal(hessian), posinf=0, neginf=0), 0.0)

    log_transform = LogTransform.at(u, problem.lower, problem.upper)
    # Just off a bound and pushed away from it, the log scale would creep: step plainly instead.
    log_transform.curved &= ~(
        (own < 0) & (gradient * log_transform.relative_curvature > -own) | straight
    )
    least = np.where(own == 0, gradient**2, 0.0)
    spectrum = information(
        problem, u, hessian, free, -gradient * log_transform.relative_curvature, least
    )
    state.step = step = steps.damped(spectrum, gradient, np.zeros(1))[:, 0]
    state.decrement = decrement = np.where(sound, (gradient * step).sum(-1), np.inf)
    saddle = spectrum.values.min(-1, initial=1.0) < -1e-7
    state.concave &= ~saddle

    # While convergence is quick the noise does not matter, and is not worth a pass over the data.
    _measure_noise(
        problem,
        state,
        (decrement < _LEVEL)
        | (decrement > previous / 5) & (decrement < 1e-3)
        | (decrement > previous / 2),
    )
    noise = np.nan_to_num(state.noise)
    floor = np.maximum(_LEVEL, 30 * noise)
    level = decrement < floor
    state.converged = level
    vast = is_vast(u, value) | (log_transform.slope < 1 / _VAST).any(-1)
    if last:
        return np.ones(len(u), bool)

    move = steps.attempt(problem, log_transform, step[:, None], value, expected=decrement / 2)
    ratio = move.gain / (decrement / 2)
    astray = (~level & ~(ratio > 0.4)) | saddle
    steps.ladder(move, np.flatnonzero(astray), problem, log_transform, spectrum, gradient, free)
    promising = (astray | (ratio > 1.15) | (log_transform.reach(step[:, None])[:, 0] > 5)) & (
        move.gain > 1e-4
    )
    steps.lengthen(move, np.flatnonzero(promising), problem, log_transform)
    gain = move.gain
    slack = 10 * noise + 1e-13
    # At the floor a step is taken on the gradient's word, while convergence stays quadratic.
    polishing = level & ((decrement < previous / 20) | (previous > floor)) & (gain > -slack)
    taken = (polishing | (gain > np.where(level, floor, 0.0))) & ~vast
    move.u[~taken], move.value[~taken] = u[~taken], value[~taken]
    snapped = _snap(problem, log_transform, move, step, (decrement < 1) & ~vast, slack)
    state.u = move.u
    state.value = move.value
    state.noise[
        (np.abs(move.u - u) > 1e-3 * np.minimum(np.abs(u), log_transform.slope)).any(-1)
    ] = np.nan
    state.decrement = np.where(
        snapped | (gain > 10 * np.maximum(decrement, floor)), np.inf, decrement
    )
    return ~snapped & (~taken | ((decrement < _EXACT) & (gain < floor)))


def _snap(
    problem: Problem,
    log_transform: LogTransform,
    move: steps.Move,
    step: Array,
    ready: Array,
    slack: Array,
) -> Array:
    """Put on its bound each coordinate that is heading for it at a steady pace on the log scale."""
    bound = np.where(step > 0, problem.upper, problem.lower)
    heading = (
        ready[:, None]
        & log_transform.curved
        & (np.abs(step) > 0.3 * np.abs(bound - log_transform.u))
    )
    members = np.flatnonzero(heading.any(-1))
    snapped = np.zeros(len(step), bool)
    if members.size:
        points = np.where(heading, bound, move.u)[members]
        values = problem[members].value(points)
        better = np.isfinite(values) & (values >= (move.value - slack)[members])
        move.u[members[better]], move.value[members[better]] = points[better], values[better]
        snapped[members[better]] = True
    return snapped
