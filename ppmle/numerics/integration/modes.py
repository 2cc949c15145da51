"""The conditional mode of the latent coordinates: Newton's method, each group at its own pace.

Every search begins at the same start, and a group that has finished no longer moves. So a mode
depends neither on what was evaluated before nor on the rest of the batch.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array
from ppmle.numerics.batches import Batched
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import Joint

_ITERATIONS = 80
# Decrements. Below the first a step is taken on trust. The log-determinant is of first order in the
# distance to the mode, so the search goes on to the second, or until rounding stops it.
_NEAR, _EXACT = 1e-4, 1e-24
_FAR, _SHORTEST = 100.0, 1e-30


@dataclass
class Modes(Batched):
    """The modes z, with A there, and for each group f and the Laplace approximation.

    The last is -inf for a group whose maximum was not found.
    """

    z: Array
    matrix: Array
    values: Array
    laplace: Array


@dataclass
class _Climb(Batched):
    z: Array
    values: Array
    slope: Array
    matrix: Array
    share: Array  # of the Newton step, to try next
    decrement: Array
    done: Array
    logdet: Array


def find_modes(joint: Joint, u: Array, data_index: Array, shift: Array | float = 0.0) -> Modes:
    """Maximise f over z at each point, from the usual start plus ``shift``."""
    structure, given = joint.structure, joint.at(u, data_index)
    z = given.start() + shift
    values, slope, matrix = given.local(z)
    if joint.quadratic:
        factor = Factor(structure.plan, matrix)
        z = z + factor.solve(slope)
        values, logdet = given.values(z), structure.totals(np.log(factor.pivots))
    else:
        blank = np.zeros_like(values)
        state = _Climb(z, values, slope, matrix, blank + 1, blank + np.inf, blank > 0, blank)
        state = _climb(joint, u, data_index, state, _ITERATIONS)
        z, matrix, values = state.z, state.matrix, state.values
        logdet = np.where(state.done, state.logdet, np.nan)
    laplace = values + (structure.dimensions * np.log(2 * np.pi) - logdet) / 2
    return Modes(z, matrix, values, np.where(np.isfinite(laplace), laplace, -np.inf))


def _climb(joint: Joint, u: Array, data_index: Array, state: _Climb, iterations: int) -> _Climb:
    structure, given = joint.structure, joint.at(u, data_index)
    group = structure.group
    for remaining in range(iterations, 0, -1):
        factor = Factor(structure.plan, state.matrix)
        step = factor.solve(state.slope)
        decrement = structure.totals(step * state.slope)
        state.logdet = structure.totals(np.log(factor.pivots))
        fresh, rounding = state.share == 1, 1e3 * EPS * np.abs(state.values)
        near = decrement < _NEAR + rounding
        stalled = fresh & (decrement < 1e-12 + rounding) & (decrement > state.decrement / 2)
        done = state.done | (decrement < _EXACT) | stalled
        lost = ~np.isfinite(decrement + state.values) | (state.share < _SHORTEST)
        active = ~done.all(-1) & ~lost.any(-1)
        if active.sum() <= len(active) / 2:
            members = np.flatnonzero(active)
            rest = state[members]
            state.done = done
            if members.size:
                state[members] = _climb(joint, u[members], data_index[members], rest, remaining)
            break
        trial = state.z + step * state.share[:, group]
        values, slope, matrix = given.local(trial)
        gain = values - state.values
        taken = gain > 0.1 * np.minimum(state.share, 1.0) * decrement
        taken |= near & (gain > -_NEAR - rounding)
        taken &= ~done & active[:, None] & np.isfinite(structure.totals(slope))
        # Down an exponential, Newton's steps gain more than they promise, but are all of one size.
        onward = np.where((gain > 0.6 * decrement) & (decrement > _FAR), 2 * state.share, 1.0)
        back = np.where(gain > -decrement, 0.4, 0.1) * state.share
        moved = taken[:, group]
        state = _Climb(
            np.where(moved, trial, state.z),
            np.where(taken, values, state.values),
            np.where(moved, slope, state.slope),
            np.where(moved[:, structure.rows], matrix, state.matrix),
            np.where(done, 1.0, np.where(taken, onward, back)),
            decrement,
            done,
            state.logdet,
        )
    return state
