"""The conditional mode m of the latent coordinates, and the Laplace approximation about it.

For a group of d coordinates the approximation (Tierney and Kadane, 1986) is

    log ∫ exp f(z) dz ≈ f(m) + (d log 2π - log det A) / 2.

The mode is found by Newton's method with backtracking, each group with a step length of its own.
Progress is measured by the squared Newton decrement g'A⁻¹g, where g is the gradient: that is twice
the gain that a full step promises (Boyd and Vandenberghe, Convex Optimization, section 9.5).

Every search begins at the same start, and a group that has finished no longer moves. So a mode
depends neither on what was evaluated before nor on the rest of the batch.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array
from ppmle.numerics.batches import Batched
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import ConditionalDensity, Joint, Structure

_MOST_ITERATIONS = 80  # a group that needs more is taken to have no mode
_RELATIVE_ROUNDING = 1e3 * EPS  # a generous bound on the rounding error in a group's value

# Squared decrements.
_FAR = 100.0  # above this, a step longer than Newton's may be tried
_NEAR = 1e-4  # below this a step is taken on trust, since its gain may be lost in rounding
_STALLING = 1e-12  # below this, a decrement that fails to halve is rounding error
_CONVERGED = 1e-24  # so small because log det A is of first order in the distance to the mode

# Gains, as shares of the squared decrement. On a quadratic, a full step gains 0.5.
_SUFFICIENT_GAIN = 0.1  # Armijo's condition for accepting a step
_SURPLUS_GAIN = 0.6  # the curvature is falling along the step

# Step lengths, as multiples of Newton's step.
_BACKTRACK = 0.4  # after a step that gained too little
_SHARP_BACKTRACK = 0.1  # after one that lost more than the decrement, or had no value
_SHORTEST_STEP = 1e-30  # the search has failed


@dataclass
class Modes(Batched):
    """The conditional modes at a batch of parameters.

    Attributes
    ----------
    z
        The modes (B, n).
    matrix
        A at the modes (B, entries).
    values
        f at the modes (B, groups).
    laplace
        The Laplace approximation (B, groups); -inf for a group whose maximum was not found.
    """

    z: Array
    matrix: Array
    values: Array
    laplace: Array


@dataclass
class _ModeSearch(Batched):
    """The current z with f, its gradient and A there. The other fields are (B, groups)."""

    z: Array
    values: Array
    gradient: Array
    matrix: Array
    step_length: Array  # the multiple of Newton's step to try next
    decrement: Array  # squared, before the last step
    done: Array
    logdet: Array


def find_modes(joint: Joint, u: Array, data_index: Array, shift: Array | float = 0.0) -> Modes:
    """Maximise f over z at each of the points ``u`` (B, p), from the usual start plus ``shift``."""
    structure = joint.structure
    density = joint.at(u, data_index)
    z = density.start() + shift
    values, gradient, matrix = density.derivatives(z)
    if joint.quadratic:
        factor = Factor(structure.plan, matrix)
        z = z + factor.solve(gradient)
        values = density.values(z)
        logdet = structure.totals(np.log(factor.pivots))
    else:
        search = _ModeSearch(
            z,
            values,
            gradient,
            matrix,
            step_length=np.ones_like(values),
            decrement=np.full_like(values, np.inf),
            done=np.zeros_like(values, bool),
            logdet=np.zeros_like(values),
        )
        search = _newton(joint, u, data_index, search, _MOST_ITERATIONS)
        z = search.z
        matrix = search.matrix
        values = search.values
        logdet = np.where(search.done, search.logdet, np.nan)
    laplace = values + (structure.dimensions * np.log(2 * np.pi) - logdet) / 2
    return Modes(z, matrix, values, np.where(np.isfinite(laplace), laplace, -np.inf))


def _newton(
    joint: Joint, u: Array, data_index: Array, search: _ModeSearch, iterations: int
) -> _ModeSearch:
    """Iterate until every member of the batch has converged or failed."""
    structure = joint.structure
    density = joint.at(u, data_index)
    for remaining in range(iterations, 0, -1):
        factor = Factor(structure.plan, search.matrix)
        step = factor.solve(search.gradient)
        decrement = structure.totals(step * search.gradient)
        search.logdet = structure.totals(np.log(factor.pivots))

        done = search.done | _has_converged(search, decrement)
        failed = ~np.isfinite(decrement + search.values) | (search.step_length < _SHORTEST_STEP)
        active = ~done.all(-1) & ~failed.any(-1)
        # Shrinking the batch repeats the work that depends on u alone, so wait until it halves.
        if active.sum() <= len(active) / 2:
            members = np.flatnonzero(active)
            unfinished = search[members]
            search.done = done
            if members.size:
                search[members] = _newton(
                    joint, u[members], data_index[members], unfinished, remaining
                )
            break
        search = _try_step(density, structure, search, step, decrement, done, active)
    return search


def _has_converged(search: _ModeSearch, decrement: Array) -> Array:
    """Mark the groups that are at their mode, as nearly as rounding allows."""
    rounding = _RELATIVE_ROUNDING * np.abs(search.values)
    at_full_length = search.step_length == 1
    failed_to_halve = decrement > search.decrement / 2
    stalled = at_full_length & (decrement < _STALLING + rounding) & failed_to_halve
    return (decrement < _CONVERGED) | stalled


def _try_step(
    density: ConditionalDensity,
    structure: Structure,
    search: _ModeSearch,
    step: Array,
    decrement: Array,
    done: Array,
    active: Array,
) -> _ModeSearch:
    """Move each unfinished group of the ``active`` members (B,), if that gains enough."""
    trial = search.z + step * search.step_length[:, structure.group]
    values, gradient, matrix = density.derivatives(trial)
    gain = values - search.values

    rounding = _RELATIVE_ROUNDING * np.abs(search.values)
    gains_enough = gain > _SUFFICIENT_GAIN * np.minimum(search.step_length, 1.0) * decrement
    on_trust = (decrement < _NEAR + rounding) & (gain > -_NEAR - rounding)
    may_move = ~done & active[:, None] & np.isfinite(structure.totals(gradient))
    accepted = may_move & (gains_enough | on_trust)

    # Down an exponential, Newton's steps gain more than they promise, but are all of one size.
    too_short = (gain > _SURPLUS_GAIN * decrement) & (decrement > _FAR)
    after_success = np.where(too_short, 2 * search.step_length, 1.0)
    after_failure = np.where(gain > -decrement, _BACKTRACK, _SHARP_BACKTRACK) * search.step_length
    step_length = np.where(accepted, after_success, after_failure)

    moved = accepted[:, structure.group]
    return _ModeSearch(
        z=np.where(moved, trial, search.z),
        values=np.where(accepted, values, search.values),
        gradient=np.where(moved, gradient, search.gradient),
        matrix=np.where(moved[:, structure.rows], matrix, search.matrix),
        step_length=np.where(done, 1.0, step_length),
        decrement=decrement,
        done=done,
        logdet=search.logdet,
    )
