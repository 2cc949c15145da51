"""Judges where a search ended. An optimiser's own report of success is no evidence.

A point is regular when Newton's method has converged on it quadratically, and the likelihood falls
one standard error away in every direction. Anything else only names a suspect, and a walk along
the suspect decides.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM, OK, UNIDENTIFIED
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.maximise import maximise, with_barrier
from ppmle.numerics.optimise.newton import Ascent
from ppmle.numerics.spectrum import diagonal, information
from ppmle.numerics.verdict.edges import collapsed, find_edges, snap_to_bounds
from ppmle.numerics.verdict.probes import probe_profile
from ppmle.numerics.verdict.screening import screen

_RESTARTS = 3


@dataclass
class Solution(Batched):
    """Judged points.

    Attributes
    ----------
    status, causes
        The verdict's code (B,), and the code that each coordinate gave rise to (B, p).
    direction
        -1 or 1 where a coordinate is on a bound or runs off that way, else 0.
    root
        R (B, p, p) with RR' the covariance, given the coordinates that have a cause.
    witnesses
        Objects (B,): None, or a list of (code, point) for other points that fit as well.
    unbounded
        The likelihood was still rising steeply, so that no coordinate has settled.
    kinked
        The gradient jumps at the maximum, so ``root`` comes from the scores.
    walled
        The coordinates (B, p) stopped by a constraint that is not a bound.
    """

    u: Array
    value: Array
    status: Array
    causes: Array
    direction: Array
    root: Array
    equivalent_points: Array
    unbounded: Array
    nonsmooth: Array
    constrained: Array
    noise: Array


def solve(problem: Problem, start: Array, iterations: int = 200) -> Solution:
    """Maximise from each start, and judge the result."""
    return judge(problem, maximise(problem, start, iterations), iterations)


@np.errstate(all="ignore")
def judge(
    problem: Problem, ascent: Ascent, iterations: int = 200, restarts: int = _RESTARTS
) -> Solution:
    """Give each point its verdict, going on from any higher point that turns up."""
    count, size = ascent.u.shape
    ascent = snap_to_bounds(problem, ascent)
    edge, firm = find_edges(problem, ascent)
    solution = Solution(
        u=ascent.u.copy(),
        value=ascent.value.copy(),
        status=np.full(count, OK),
        causes=np.where((edge != 0) | ascent.constrained, BOUNDARY, OK),
        direction=edge,
        root=np.zeros((count, size, size)),
        equivalent_points=np.full(count, None, object),
        unbounded=collapsed(problem, ascent),
        nonsmooth=ascent.nonsmooth,
        constrained=ascent.constrained,
        noise=ascent.noise,
    )
    solution.status[~np.isfinite(ascent.value)] = FAILED
    higher = np.full((count, size), np.nan)
    active = np.flatnonzero(np.isfinite(ascent.value) & ~solution.unbounded)
    cleared = problem.fixed | firm | ascent.constrained
    while active.size:
        part = solution[active]
        seen = cleared[active]
        better = higher[active]
        again = _examine(problem[active], ascent[active], part, seen, better, restarts > 0)
        solution[active] = part
        cleared[active] = seen
        higher[active] = better
        active = active[again]
    _conclude(problem, ascent, solution)
    if (members := np.flatnonzero(np.isfinite(higher).all(-1) & (size > 0))).size:
        further = maximise(problem[members], higher[members], iterations)
        solution[members] = judge(problem[members], further, iterations, restarts - 1)
    return solution


def _examine(
    problem: Problem,
    ascent: Ascent,
    solution: Solution,
    cleared: Array,
    higher: Array,
    may_restart: bool,
) -> Array:
    """Look for a suspect in each member, and walk along it. Return who needs another look."""
    again = np.zeros(len(problem), bool)
    if not ascent.u.shape[1]:
        return again
    free = ~problem.fixed & (solution.causes == OK)
    seen = screen(problem, ascent, free, solution.causes == BOUNDARY, cleared)
    spectrum = seen.spectrum
    covariance = seen.covariance
    weakest = seen.weakest
    pivot = seen.pivot
    solution.root = spectrum.root()
    own = np.abs(diagonal(ascent.hessian))

    # With no suspect left, a singular matrix means a top that is flatter than a parabola.
    blunt = ~pivot.any(-1) & ~spectrum.definite & ascent.converged
    solution.causes[blunt, weakest[blunt].argmax(-1)] = UNIDENTIFIED
    for member in np.flatnonzero(blunt):
        _witness(solution, member, UNIDENTIFIED, ascent.u[member] + spectrum.vectors[member, :, 0])
    again[blunt] = free[blunt, weakest[blunt].argmax(-1)]

    members = np.flatnonzero(pivot.any(-1))
    if members.size:
        which = pivot[members]
        top = ascent[members]
        some = problem[members].fix((solution.causes > BOUNDARY)[members], top.u)
        curvature = np.where(
            top.nonsmooth[:, None], 1 / diagonal(covariance[members]), own[members]
        )
        found = probe_profile(some, top, which, covariance[members][which], curvature[which])
        cleared |= pivot
        on_edge = solution.causes[pivot] == BOUNDARY
        solution.causes[pivot] = np.where(on_edge & (found.status == OK), BOUNDARY, found.status)
        solution.direction[pivot] = np.where(
            on_edge & (found.status == OK), solution.direction[pivot], found.direction
        )
        for member, code, ends in zip(members, found.status, found.ends):
            if code > BOUNDARY:
                _witness(solution, member, code, *ends)
        better = found.gain > 1e-6
        steep = (found.status == NO_MAXIMUM) & ~(top.decrement < 1e-3)
        restart = better & may_restart
        higher[members[restart]] = found.best[restart]
        solution.unbounded[members] = steep
        solution.status[members[better & (found.status == OK)]] = FAILED
        again[members] = ~restart & ~steep & (solution.status[members] != FAILED)
        # One coordinate that runs off explains why the search did not converge.
        again[members] &= top.converged | (found.status == OK)
    return again


def _witness(solution: Solution, member: Any, code: int, *points: Array) -> None:
    solution.equivalent_points[member] = (solution.equivalent_points[member] or []) + [
        (code, p) for p in points
    ]


def _conclude(problem: Problem, ascent: Ascent, solution: Solution) -> None:
    """Set each status from its causes, and finish the special cases."""
    unexplained = solution.unbounded[:, None] & (solution.causes < NO_MAXIMUM).all(
        -1, keepdims=True
    )
    log_transform = LogTransform.at(ascent.u, problem.lower, problem.upper)
    tightest = log_transform.slope <= log_transform.slope.min(-1, keepdims=True, initial=np.inf)
    tightest &= log_transform.curved | ~log_transform.curved.any(-1, keepdims=True)
    culprits = unexplained & np.where(
        ascent.constrained.any(-1, keepdims=True), ascent.constrained, tightest
    )
    solution.causes[culprits] = NO_MAXIMUM
    solution.direction[culprits] = (
        -np.sign(log_transform.relative_curvature)[culprits] * ~ascent.constrained[culprits]
    )
    solution.status = np.maximum(solution.status, solution.causes.max(-1, initial=OK))
    solution.status[~ascent.converged & (solution.status < NO_MAXIMUM)] = FAILED
    solution.root[(solution.status == FAILED) | solution.unbounded] = np.nan
    # Along a wall, the coordinates that it stops can still move together.
    members = np.flatnonzero(ascent.constrained.any(-1) & (solution.status == BOUNDARY))
    if members.size:
        barrier = with_barrier(problem[members])
        u = ascent.u[members]
        free = ~barrier.fixed & (solution.direction[members] == 0)
        spectrum = information(
            barrier, u, barrier.likelihood.derivatives(u, barrier.data_index)[1], free
        )
        members = members[spectrum.definite]
        spectrum = spectrum[spectrum.definite]
        solution.root[members] = spectrum.root()
