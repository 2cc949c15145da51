"""Fits a batch of data sets from one good start, and from more where one is not enough.

A search from the truth finds the maximum nearest to the truth, which flatters an estimator whose
likelihood has several. So a few data sets are first searched widely, to learn whether this one has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.starts import StartScales
from ppmle.core.status import BOUNDARY, FAILED
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import is_saddle
from ppmle.numerics.search.choice import is_still, looks_regular, tie_margin
from ppmle.numerics.search.multistart import search
from ppmle.numerics.search.scans import grid_starts, limit_starts
from ppmle.numerics.search.starts import dispersed, feasible, inside, natural_point
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.judge import Solution, judge
from ppmle.numerics.verdict.runaways import is_exhausted

Streams = Callable[[Any], np.random.Generator]  # a member's own random numbers

# Further starts for each data set.
FEW = 4  # where lower maxima have been seen
MANY = 16  # where higher ones have
_SURVEYED = 8  # in the wide search
_TESTED_FOR_CONCAVITY = 2  # data sets
_MOST_LOOSE = 3  # coordinates that are tried at their limits
_ITERATIONS = 100
_TRIES = 4  # higher points that are judged, as the highest may prove to be spikes


@dataclass(frozen=True)
class MultistartPlan:
    """What a wide search of a few data sets showed.

    Attributes
    ----------
    starts
        The number of further starts that each data set needs. With any, it gets the scans too.
    ties
        Pairs (T, 2, p) of different maxima of equal height.
    points
        Some feasible points of the first data set.
    """

    concave: bool
    starts: int
    ties: Array
    points: Array


@np.errstate(all="ignore")
def first_points(problem: Problem, centre: Array, scales: StartScales, streams: Streams) -> Array:
    """Return ``centre`` for each member, or a point near it that the member's data allow."""
    points = np.tile(centre, (len(problem), 1))
    outside = ((points <= problem.lower) | (points >= problem.upper)) & ~problem.fixed
    for k in np.flatnonzero(outside.any(-1)):
        points[k] = inside(problem[[k]], points[k])
    points = np.clip(points, problem.lower, problem.upper)
    possible = (problem.lower <= problem.upper).all(-1)
    for k in np.flatnonzero(~np.isfinite(problem.value(points)) & possible):
        found = feasible(problem[[k]], points[k], scales, streams(k))
        points[k] = points[k] if found is None else found
    return points


@dataclass(frozen=True)
class _Starter:
    """Makes further starts for a batch that has been climbed from ``first`` to ``top``.

    Each method returns the starts (K, p), and the member (K,) that each is for.
    """

    problem: Problem
    first: Array
    top: Ascent | Solution
    scales: StartScales
    streams: Streams

    def scattered(self, members: Array, count: int) -> tuple[Array, Array]:
        """Return up to ``count`` dispersed starts for each of some members."""
        problem = self.problem
        u = self.top.u
        _, hessians = problem.likelihood.derivatives(u[members], problem.data_index[members])
        parts = [
            dispersed(
                problem[[k]], self.first[[k, k]], u[k], own, self.scales, count, self.streams(k)
            )
            for k, own in zip(members, diagonal(hessians))
        ]
        return np.concatenate([u[:0], *parts]), np.repeat(members, [len(part) for part in parts])

    def every_kind(self, members: Array, count: int) -> tuple[Array, Array]:
        """Return those, and what the scans suggest."""
        some = self.problem[members]
        top = self.top[members]
        scanned = [limit_starts(some, top.u, top.value, self.scales, _MOST_LOOSE)]
        if self.scales.grids:
            base = [natural_point(self.problem[[k]], self.first[k], self.scales) for k in members]
            scanned.append(grid_starts(some, np.array(base), self.scales))
        parts = [self.scattered(members, count), *((u, members[k]) for u, k in scanned)]
        points, owners = map(np.concatenate, zip(*parts))
        return points, owners


@np.errstate(all="ignore")
def plan_starts(
    problem: Problem, first: Array, top: Ascent, scales: StartScales, streams: Streams
) -> MultistartPlan:
    """Search a few data sets from many starts; ``top`` is what ``first`` led to."""
    members = np.flatnonzero(np.isfinite(top.value))
    starter = _Starter(problem, first, top, scales, streams)
    points, owners = starter.scattered(members[:_TESTED_FOR_CONCAVITY], 2 * _SURVEYED)
    test_points = points[owners == 0]
    _, hessians = problem.likelihood.derivatives(points, problem.data_index[owners])
    is_concave = (
        top.concave.all() and not is_saddle(decompose(-hessians, ~problem.fixed[owners])).any()
    )
    if not members.size or (is_concave and not problem.likelihood.nonsmooth.any()):
        return MultistartPlan(True, 0, np.zeros((0, 2, first.shape[1])), test_points)

    points, owners = starter.every_kind(members, _SURVEYED)
    every = problem[owners]
    found = maximise(every, points, _ITERATIONS)
    is_sound = ~is_exhausted(every, found)
    gain = found.value - top.value[owners]
    is_rival = is_sound & (np.abs(gain) > tie_margin(found.noise + top.noise[owners]))
    # A climb from the truth that ran up a spike is no standard to compare with.
    has_higher = is_rival & (gain > 0) & (found.converged | top.converged[owners])
    # A plateau, where a density has underflowed, is no lower maximum.
    has_lower = is_rival & looks_regular(every, found)
    starts = MANY if has_higher.any() else FEW if has_lower.any() else 0

    is_peak = is_sound & is_still(every, found)
    peaks = Ascent.joined([found[is_peak], top])
    ties = _ties(peaks, np.r_[owners[is_peak], np.arange(len(first))])
    return MultistartPlan(False, starts, ties, test_points)


def _ties(peaks: Ascent, owners: Array) -> Array:
    """Return the pairs (T, 2, p) of different points that are equally high for one data set."""
    is_as_high = np.abs(peaks.value[:, None] - peaks.value) < tolerances.NEGLIGIBLE
    one, other = np.nonzero(np.triu((owners[:, None] == owners) & is_as_high, 1))
    is_apart = ~np.isclose(peaks.u[one], peaks.u[other], tolerances.DRIFT, 0).all(-1)
    return np.stack([peaks.u[one], peaks.u[other]], 1)[is_apart]


@np.errstate(all="ignore")
def refit(
    problem: Problem, first: Array, plan: MultistartPlan, scales: StartScales, streams: Streams
) -> tuple[Solution, Array]:
    """Return each member's best maximum, and whether it took a further start to find it."""
    solution = judge(problem, maximise(problem, first))
    moved = np.zeros(len(problem), bool)
    is_contested = np.zeros(len(problem), bool)
    is_feasible = np.isfinite(solution.value)
    is_doubtful = (solution.status > BOUNDARY) & (not plan.concave)
    members = np.flatnonzero(is_feasible & (is_doubtful | (plan.starts > 0)))
    if members.size:
        starter = _Starter(problem, first, solution, scales, streams)
        make = starter.every_kind if plan.starts else starter.scattered
        points, owners = make(members, plan.starts or FEW)
        found = maximise(problem[owners], points, _ITERATIONS)
        moved, is_contested = _adopt_higher(problem, solution, found, owners)

    is_lost = (solution.status == FAILED) | (solution.unbounded & (plan.starts > 0))
    for k in np.flatnonzero(is_feasible & (is_lost | is_contested)):
        searched = search(problem[[k]], first[k], scales, streams(k)).best
        if is_lost[k] or (not searched.unbounded[0] and searched.height[0] > solution.height[k]):
            solution[[k]] = searched
    return solution, moved


def _adopt_higher(
    problem: Problem, solution: Solution, found: Ascent, owners: Array
) -> tuple[Array, Array]:
    """Replace solutions by higher answers among the climbs ``found``.

    Return the members (B,) that were replaced, and those with a higher point that is unexplained.
    """
    moved = np.zeros(len(problem), bool)
    failed_at = np.full(len(problem), -np.inf)
    waiting = np.isfinite(found.value) & ~is_exhausted(problem[owners], found)
    for _ in range(_TRIES):
        bar = np.where(solution.is_answer, solution.value + tie_margin(solution.noise), -np.inf)
        waiting &= found.value > bar[owners]
        order = np.flatnonzero(waiting)[np.argsort(-found.value[waiting], kind="stable")]
        members, place = np.unique(owners[order], return_index=True)
        if not members.size:
            break
        waiting[order[place]] = False
        judged = judge(problem[members], found[order[place]])
        is_better = judged.is_answer & ((judged.status <= BOUNDARY) | ~solution.unbounded[members])
        solution[members[is_better]] = judged[is_better]
        moved[members[is_better]] = True
        np.maximum.at(failed_at, members, np.where(judged.status == FAILED, judged.height, -np.inf))
    return moved, failed_at > solution.value + tolerances.FALL
