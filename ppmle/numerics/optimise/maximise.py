"""Local maximisation: Newton's method, and what takes over where a wall or a kink stops it."""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Penalised, Problem
from ppmle.numerics.optimise.newton import Ascent, newton, pinned
from ppmle.numerics.optimise.nonsmooth import climb_kinks
from ppmle.numerics.spectrum import decompose, diagonal

# The barrier's weights. The last is about the log-likelihood lost for each active constraint.
BARRIERS = 10.0 ** -np.arange(1, 12, 2)
_BEFORE_HELP = 30


@np.errstate(all="ignore")
def maximise(problem: Problem, start: Array, iterations: int = 200) -> Ascent:
    """Find a local maximum from each start, or get as near to one as can be."""
    likelihood = problem.likelihood
    start = np.clip(start, problem.lower, problem.upper)
    if likelihood.barrier is None and not likelihood.nonsmooth.any():
        return newton(problem, start, iterations)
    ascent = newton(problem, start, min(iterations, _BEFORE_HELP))
    if likelihood.barrier is not None and (members := _cornered(problem, ascent)).size:
        ascent[members] = _along_walls(problem[members], start[members], ascent[members])
    if likelihood.nonsmooth.any() and (members := _blunted(problem, ascent)).size:
        ascent[members] = _over_kinks(problem[members], ascent[members])
    if (members := _unfinished(ascent)).size:
        ascent[members] = _resume(problem[members], ascent[members], iterations)
        if likelihood.barrier is not None and (members := _cornered(problem, ascent)).size:
            ascent[members] = _along_walls(problem[members], start[members], ascent[members])
    return ascent


def _unfinished(ascent: Ascent) -> Array:
    return np.flatnonzero(
        ~ascent.converged & np.isfinite(ascent.value) & ~ascent.constrained.any(-1)
    )


def _cornered(problem: Problem, ascent: Ascent) -> Array:
    """Find the members for which even a sliver of the next step would cross a constraint."""
    members = _unfinished(ascent)
    some = problem[members]
    top = ascent[members]
    ahead = np.clip(top.u + 1e-3 * top.step, some.lower, some.upper)
    return members[with_barrier(some).value(ahead) == -np.inf]


def _resume(problem: Problem, ascent: Ascent, iterations: int) -> Ascent:
    more = newton(problem, ascent.u, iterations)
    return replace(more, concave=more.concave & ascent.concave)


def with_barrier(problem: Problem, weight: float = BARRIERS[-1]) -> Problem:
    """Return the problem with a logarithmic barrier on its constraints."""
    assert problem.likelihood.barrier is not None
    return replace(
        problem, likelihood=Penalised(problem.likelihood, problem.likelihood.barrier, weight)
    )


def _along_walls(problem: Problem, start: Array, stalled: Ascent) -> Ascent:
    """Follow the barrier's maxima to the constraints, and hold the coordinates that they stop."""
    walls = problem.likelihood.barrier
    u = stalled.u
    assert walls is not None
    for share in (1.0, 0.1, 1e-3):
        inside = stalled.u + share * (start - stalled.u)
        u = np.where(np.isfinite(with_barrier(problem).value(inside))[:, None], inside, u)
    first = min(2 * BARRIERS[0], 1 / walls.rows)
    going = np.arange(len(u))
    stiffness = np.zeros((2, *u.shape))
    weights = [first, *BARRIERS[first > 3 * BARRIERS]]
    trend = np.zeros_like(u)
    steady, broken = np.zeros((2, len(u)), bool)
    for before, weight in zip([np.inf, *weights], weights):
        if not going.size:
            break
        # The maxima lie nearly on a line in the weight, which gives each a very good start.
        barrier = with_barrier(problem[going], weight)
        last = u[going]
        ahead = np.clip(
            last + np.nan_to_num(trend[going] * (weight - before)), barrier.lower, barrier.upper
        )
        guess = np.where((barrier.value(ahead) > barrier.value(last))[:, None], ahead, last)
        path = newton(barrier, guess, 3 * _BEFORE_HELP, straight=True)
        u[going] = path.u
        trend[going] = (path.u - last) / (weight - before)
        curvature = weight * np.abs(
            diagonal(walls.derivatives(path.u, problem.data_index[going])[1])
        )
        stiffness[:, going] = stiffness[1, going], curvature
        # Noise means that the slack is down to rounding error, and can be cut no further.
        broken[going] = spent = path.noise > 1e-3 + 1e-12 * np.abs(path.value)
        steady[going] = path.converged & ~spent
        blurred = walls.noise(path.u, problem.data_index[going]) > 1e-4
        going = going[path.converged & ~spent & ~(blurred & (weight < first))]
    # An active constraint stiffens as its barrier fades; any other fades with it. One that the
    # barrier could not keep the search away from has an infinite likelihood.
    constrained = (
        ~problem.fixed & (steady | broken)[:, None] & ~(stiffness[1] <= 0.1 * stiffness[0])
    )
    ascent = newton(problem.fix(constrained, u), u)
    ascent.constrained, ascent.concave = constrained, stalled.concave & ascent.concave
    ascent.converged &= ~constrained.any(-1) | steady
    worse = ~(ascent.value > stalled.value - 1e-7) & ~ascent.converged & ~constrained.any(-1)
    ascent[worse] = stalled[worse]
    return ascent


def _blunted(problem: Problem, ascent: Ascent) -> Array:
    """Find the members that stalled, or whose Hessian lacks curvature that their scores show."""
    free = ~pinned(problem, ascent.u, ascent.gradient)
    flat = decompose(-ascent.hessian, free).values.min(-1, initial=1.0) < 1e-10
    usable = np.isfinite(ascent.value) & ~ascent.constrained.any(-1)
    usable &= (free & problem.likelihood.nonsmooth).any(-1) & (ascent.noise < 1e-3)
    members = np.flatnonzero(usable & (flat | ~ascent.converged))
    if not members.size:
        return members
    scores = decompose(problem[members].outer_product(ascent.u[members]), free[members])
    return members[~ascent.converged[members] | (scores.values.min(-1) > 1e-6)]


def _over_kinks(problem: Problem, stalled: Ascent) -> Ascent:
    u, settled = climb_kinks(problem, stalled.u, stalled.value)
    smooth = newton(problem, u, 5)
    free = ~pinned(problem, smooth.u, smooth.gradient)
    curved = decompose(-smooth.hessian, free).values.min(-1, initial=1.0) > 1e-10
    ascent = newton(problem.fix(np.broadcast_to(problem.likelihood.nonsmooth, u.shape), u), u)
    ascent.converged &= settled
    ascent.nonsmooth = ascent.converged.copy()
    regular = smooth.converged & curved  # the kinks were elsewhere, and Newton was merely slow
    ascent[regular] = smooth[regular]
    ascent.concave[:] = False
    return ascent
