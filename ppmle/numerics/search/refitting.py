"""Fits a batch of data sets from one good start, and from more where one is not enough.

A search from the truth finds the maximum nearest to the truth, which flatters an estimator whose
likelihood has several. So a few data sets are first searched widely, to learn whether this one has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, FAILED
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import Ascent
from ppmle.numerics.search.multistart import search
from ppmle.numerics.search.starts import dispersed, feasible, inside
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.edges import collapsed
from ppmle.numerics.verdict.judge import Solution, judge

Streams = Callable[[Any], np.random.Generator]  # a member's own random numbers

FEW, MANY = 4, 16  # further starts, where lower maxima have been seen, and where higher ones have
_SURVEYED = 8
_ITERATIONS = 100
_TRIES = 4


@dataclass(frozen=True)
class MultistartPlan:
    """What a wide search of a few data sets showed.

    ``starts`` is the number of further starts that each data set needs. ``ties`` (T, 2, p) are
    pairs of different maxima of equal height, and ``points`` some feasible points of the first set.
    """

    concave: bool
    starts: int
    ties: Array
    points: Array


@np.errstate(all="ignore")
def first_points(problem: Problem, centre: Array, start_scales: Array, streams: Streams) -> Array:
    """Return ``centre`` for each member, or a point near it that the member's data allow."""
    points = np.tile(centre, (len(problem), 1))
    outside = ((points <= problem.lower) | (points >= problem.upper)) & ~problem.fixed
    for k in np.flatnonzero(outside.any(-1)):
        points[k] = inside(problem[[k]], points[k])
    points = np.clip(points, problem.lower, problem.upper)
    possible = (problem.lower <= problem.upper).all(-1)
    for k in np.flatnonzero(~np.isfinite(problem.value(points)) & possible):
        found = feasible(problem[[k]], points[k], start_scales, streams(k))
        points[k] = points[k] if found is None else found
    return points


def _scattered(
    problem: Problem,
    first: Array,
    top: Ascent | Solution,
    members: Array,
    count: int,
    start_scales: Array,
    streams: Streams,
) -> tuple[Array, Array]:
    """Return up to ``count`` starts for each of ``members``, and whose each is."""
    curvature = diagonal(
        problem.likelihood.derivatives(top.u[members], problem.data_index[members])[1]
    )
    parts = [
        dispersed(problem[[k]], first[k], top.u[k], own, start_scales, count, streams(k))
        for k, own in zip(members, curvature)
    ]
    return np.concatenate([first[:0], *parts]), np.repeat(members, [len(part) for part in parts])


def _margin(noise: Array) -> Array:
    return 1e-6 + np.fmin(30 * noise, 0.5)


@np.errstate(all="ignore")
def plan_starts(
    problem: Problem, first: Array, top: Ascent, start_scales: Array, streams: Streams
) -> MultistartPlan:
    """Search a few data sets from many starts; ``top`` is what ``first`` led to."""
    members = np.flatnonzero(np.isfinite(top.value))
    size = first.shape[1]
    nothing = np.zeros((0, 2, size))
    points, owners = _scattered(
        problem, first, top, members[:2], 2 * _SURVEYED, start_scales, streams
    )
    hessians = problem.likelihood.derivatives(points, problem.data_index[owners])[1]
    lowest = decompose(-hessians, ~problem.fixed[owners]).values.min(initial=0.0)
    own = points[owners == 0]
    if lowest > -1e-7 and top.concave.all() and not problem.likelihood.nonsmooth.any():
        return MultistartPlan(True, 0, nothing, own)

    points, owners = _scattered(problem, first, top, members, _SURVEYED, start_scales, streams)
    found = maximise(problem[owners], points, _ITERATIONS)
    still = (np.abs(found.step) <= 1e-3 * np.abs(found.u)).all(-1)  # not on its way to a limit
    peak = found.converged & still & ~collapsed(problem[owners], found)
    gain = found.value - top.value[owners]
    margin = _margin(found.noise + top.noise[owners])
    rivals = np.flatnonzero(peak & (np.abs(gain) > margin))
    # A plateau, where a density has underflowed, is no rival.
    definite = decompose(-found.hessian[rivals], ~problem.fixed[owners[rivals]]).values > 1e-10
    edge = (found.u[rivals] <= problem.lower[owners[rivals]]) | found.constrained[rivals]
    rivals = rivals[definite.all(-1) | edge.any(-1) | found.nonsmooth[rivals] | (gain[rivals] > 0)]
    starts = MANY if (gain[rivals] > 0).any() else FEW if rivals.size else 0

    u = np.vstack([found.u[peak], top.u])
    owners = np.r_[owners[peak], np.arange(len(first))]
    value = np.r_[found.value[peak], top.value]
    tied = (owners[:, None] == owners) & (np.abs(value[:, None] - value) < 1e-6)
    a, b = np.nonzero(np.triu(tied, 1))
    apart = ~np.isclose(u[a], u[b], rtol=1e-3).all(-1)
    return MultistartPlan(False, starts, np.stack([u[a], u[b]], 1)[apart], own)


def _sound(solution: Solution) -> Array:
    return (solution.status != FAILED) & ~solution.unbounded


@np.errstate(all="ignore")
def refit(
    problem: Problem,
    first: Array,
    multistart: MultistartPlan,
    start_scales: Array,
    streams: Streams,
) -> tuple[Solution, Array]:
    """Return each member's best maximum, and whether it took a further start to find it."""
    solution = judge(problem, maximise(problem, first))
    moved = np.zeros(len(problem), bool)
    alive = np.isfinite(solution.value)
    doubtful = (solution.status > BOUNDARY) & (not multistart.concave)
    members = np.flatnonzero(alive & (doubtful | (multistart.starts > 0)))
    if members.size:
        count = multistart.starts or FEW
        points, owners = _scattered(problem, first, solution, members, count, start_scales, streams)
        found = maximise(problem[owners], points, _ITERATIONS)
        waiting = found.converged & ~collapsed(problem[owners], found)
        for _ in range(_TRIES):  # from the highest down, as the highest may prove to be a spike
            bar = np.where(_sound(solution), solution.value + _margin(solution.noise), -np.inf)
            waiting &= found.value > bar[owners]
            order = np.flatnonzero(waiting)[np.argsort(-found.value[waiting], kind="stable")]
            who, place = np.unique(owners[order], return_index=True)
            if not who.size:
                break
            judged = judge(problem[who], found[order[place]])
            waiting[order[place]] = False
            better = _sound(judged) & ((judged.status <= BOUNDARY) | ~solution.unbounded[who])
            solution[who[better]] = judged[better]
            moved[who[better]] = True
    lost = (solution.status == FAILED) | (solution.unbounded & (multistart.starts > 0))
    for k in np.flatnonzero(alive & lost):
        solution[[k]] = search(problem[[k]], first[k], start_scales, streams(k)).best
    return solution, moved
