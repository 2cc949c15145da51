"""Steps on gradients alone, between two of Newton's iterations in very many coordinates.

There a Hessian and its decomposition cost as much as dozens of gradients. So each is used again, as
the first approximation of limited-memory BFGS (Nocedal and Wright, Numerical Optimization, 2006,
section 7.2). These steps only move the point uphill: whether it has converged is still decided by
the exact Hessian of the next iteration.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise import steps
from ppmle.numerics.optimise.ascent import Ascent, pinned
from ppmle.numerics.optimise.precision import at_end_of_range

MANY_COORDINATES = 80  # with fewer, one of Newton's iterations costs only a few of these steps
_COORDINATES_PER_STEP = 8  # so that the steps cost about as much as the iteration before them
_FEWEST_STEPS = 10
_MEMORY = 10  # steps
_BACKTRACKS = np.array([0.3, 0.1, 0.02, 1e-3])
_LEAST_CURVATURE = 1e-10  # on a unit diagonal: a flatter direction is left to Newton's method
# Once there is nothing left to gain, the steps go on only while the decrement falls by this factor.
# On the way to a limit it falls more slowly.
_QUICK = 1 / 4
_STILL = 1e-21  # a decrement: the point is within 3e-11 standard errors
_TRUSTED = 1e-3  # a decrement above which a change in the gradient is no accident of rounding


@dataclass
class _Walk(Batched):
    """The state of the steps. Lengths and gradients are whitened by ``root`` (B, p, p).

    Attributes
    ----------
    first_slope
        Of the log scales, where the curvature was taken.
    moves, turns
        The latest steps (B, M, p), and the fall in the gradient over each. Unused ones are zero.
    """

    members: Array
    transform: LogTransform
    first_slope: Array
    free: Array
    root: Array
    value: Array
    gradient: Array
    decrement: Array
    moves: Array
    turns: Array

    @property
    def stretch(self) -> Array:
        """How much further a step on the log scale moves each coordinate than it did at first."""
        return np.where(self.transform.curved, self.transform.slope / self.first_slope, 1.0)


def coast(problem: Problem, state: Ascent, model: steps.QuadraticModel, members: Array) -> None:
    """Climb on with some members, from the curvature of ``model``, and update ``state``."""
    size = state.u.shape[1]
    walk = _starting(state, model[members], members)
    walk.gradient = _whitened_gradient(problem[members], walk)
    for _ in range(max(size // _COORDINATES_PER_STEP, _FEWEST_STEPS)):
        goes_on = _step(problem[walk.members], state, walk)
        if not goes_on.any():
            break
        if not goes_on.all():
            walk = walk[goes_on]


def _starting(state: Ascent, model: steps.QuadraticModel, members: Array) -> _Walk:
    u = state.u[members]
    count, size = u.shape
    before = model.transform
    is_inside = (before.lower < u) & (u < before.upper)
    curvatures = np.abs(model.spectrum.values)
    lengths = np.where(curvatures > _LEAST_CURVATURE, 1 / np.sqrt(curvatures), 0.0)
    return _Walk(
        members=members,
        transform=LogTransform(u, before.lower, before.upper, before.curved & is_inside),
        first_slope=before.slope,
        free=model.free,
        root=model.spectrum.vectors * lengths[:, None],
        value=state.value[members],
        gradient=np.zeros_like(u),
        decrement=np.full(count, np.inf),
        moves=np.zeros((count, _MEMORY, size)),
        turns=np.zeros((count, _MEMORY, size)),
    )


def _whitened_gradient(problem: Problem, walk: _Walk) -> Array:
    """Return the gradient, or NaN where the bounds or the arithmetic call for Newton's method."""
    u = walk.transform.u
    gradient = problem.likelihood.gradient(u, problem.data_index)
    is_stopped = walk.free & (pinned(problem, u, gradient) | at_end_of_range(problem, u, gradient))
    gradient = np.where(walk.free, gradient * walk.stretch, 0.0)
    gradient[is_stopped.any(-1) | (walk.value > tolerances.VAST)] = np.nan
    return np.vecmat(gradient, walk.root)


def _direction(walk: _Walk) -> Array:
    """Return the inverse of the approximate information times the gradient, by two loops."""
    products = np.vecdot(walk.moves, walk.turns)
    weights = np.where(products > 0, 1 / products, 0.0)
    used = np.flatnonzero(weights.any(0))
    direction = walk.gradient.copy()
    shares = np.zeros_like(weights)
    for k in used[::-1]:
        shares[:, k] = weights[:, k] * np.vecdot(walk.moves[:, k], direction)
        direction -= shares[:, k, None] * walk.turns[:, k]
    latest = walk.turns[:, -1]
    scale = np.where(weights[:, -1] > 0, products[:, -1] / np.vecdot(latest, latest), 1.0)
    direction *= scale[:, None]
    for k in used:
        change = shares[:, k] - weights[:, k] * np.vecdot(walk.turns[:, k], direction)
        direction += change[:, None] * walk.moves[:, k]
    return direction


def _step(problem: Problem, state: Ascent, walk: _Walk) -> Array:
    """Take one step, updating ``state`` and ``walk``; return which members go on."""
    direction = _direction(walk)
    decrement = np.vecdot(walk.gradient, direction)
    is_level = decrement < tolerances.LEVEL
    is_quick = decrement < _QUICK * walk.decrement
    wanted = (decrement > _STILL) & (decrement < np.inf) & (is_quick | ~is_level)
    if not wanted.any():
        return wanted
    step = np.where(wanted[:, None], np.matvec(walk.root, direction) * walk.stretch, 0.0)
    move = steps.attempt(
        problem, walk.transform, step[:, None], walk.value, predicted=decrement / 2
    )
    failed = np.flatnonzero(wanted & ~is_level & ~(move.gain > 0))
    if failed.size:
        shorter = move.step[failed, None] * _BACKTRACKS[:, None]
        move[failed] = steps.attempt(
            problem[failed], walk.transform[failed], shorter, walk.value[failed]
        )
    rounding = tolerances.WITHIN_NOISE * EPS * (np.abs(walk.value) + problem.likelihood.rows)
    taken = wanted & (move.gain > np.where(is_level, -rounding, 0.0))

    members = walk.members[taken]
    state.u[members] = move.u[taken]
    state.value[members] = move.value[taken]
    state.decrement[members] = np.inf
    state.noise[members] = np.nan

    share = np.abs(move.step).max(-1) / np.abs(step).max(-1)
    previous = walk.gradient
    walk.transform.u = np.where(taken[:, None], move.u, walk.transform.u)
    walk.value = move.value
    walk.decrement = decrement
    walk.gradient = _whitened_gradient(problem, walk)
    moved = share[:, None] * direction
    turned = previous - walk.gradient
    curves_up = taken & (np.vecdot(moved, turned) < 0) & (decrement > _TRUSTED)
    state.concave[walk.members[curves_up]] = False
    walk.moves = np.concatenate([walk.moves[:, 1:], moved[:, None]], 1)
    walk.turns = np.concatenate([walk.turns[:, 1:], turned[:, None]], 1)
    return taken
