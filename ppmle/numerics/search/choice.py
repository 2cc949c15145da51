"""Chooses the answer among the ends of many climbs on one data set.

Heights decide. A finite limit that is higher than every maximum is the answer. Only a spike, whose
height grows without limit, is passed over for something lower.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.reasons import Reason
from ppmle.core.starts import StartScales
from ppmle.core.status import FAILED, UNIDENTIFIED
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.ascent import Ascent, pinned
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.starts import sizes_of
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.judge import Solution, judge, solve
from ppmle.numerics.verdict.runaways import is_exhausted
from ppmle.numerics.verdict.screening import is_drifting

# The further iterations for a climb that is to be judged: what this many operations buy, within
# limits.
_PATIENCE = 2e7
_FEWEST_ITERATIONS = 100
_MOST_ITERATIONS = 2000
_CHEAP = 1e7  # operations in one value, below which the Hessian is taken again at the very top

_MOST_IRREGULAR = 3  # heights that are judged though they look like no regular maximum
_MOST_EXHAUSTED = 24
_MOST_LISTED = 5

_NO_CURVATURE = 1e-13  # an eigenvalue on a unit diagonal, not recomputed
_FADED = 1e-8  # of the curvature that a coordinate has at another point that is as high
_STEP_BACK = 0.5  # of a coordinate's size, or of its gap from a bound
_SHARE_OF_WAY = 0.382  # not a simple fraction, at which a periodic likelihood has another top
_STILL = 1e-20  # a decrement: the climb has stopped, even in a coordinate whose estimate is 0
_SAME_DISTANCE = 1e-3  # from the start, in the squared relative measure of ``_distances``


@dataclass(frozen=True)
class SearchResult:
    """The best maximum, as a batch of one, and what else was found.

    Attributes
    ----------
    problem
        The one that ``best`` solves, with any enumerated coordinates held.
    starts, reached
        How many climbs there were, and how many ended as high as the best.
    ties, others
        The maxima (p,) at other points that are as high, and those that are lower.
    beside_spike
        Whether a spike was passed over.
    laplace_error
        An error of the Laplace approximation that is left in ``best``, in standard errors; NaN if
        it could not be measured.
    """

    problem: Problem
    best: Solution
    starts: int = 1
    reached: int = 1
    ties: tuple[Array, ...] = ()
    others: tuple[Array, ...] = ()
    beside_spike: bool = False
    laplace_error: float = 0.0


def tie_margin(noise: Array) -> Array:
    """Return the difference in value within which points with this much noise are tied."""
    return tolerances.NEGLIGIBLE + np.fmin(tolerances.BEYOND_NOISE * noise, tolerances.MOST_NOISE)


def is_still(problem: Problem, found: Ascent) -> Array:
    """Mark the climbs (B,) that have come to rest, as one towards a limit never does."""
    is_moving = is_drifting(problem, found).any(-1) & ~(found.decrement < _STILL)
    return found.converged & ~is_moving


def looks_regular(problem: Problem, found: Ascent) -> Array:
    """Mark the points (B,) that look like maxima, within or on an edge, before a verdict."""
    free = ~pinned(problem, found.u, found.gradient) & ~found.constrained
    is_curved = decompose(-found.hessian, free).lowest > _NO_CURVATURE
    return is_still(problem, found) & (is_curved | found.nonsmooth)


def judge_patiently(problem: Problem, top: Ascent) -> Solution:
    """Judge one point, after giving it the time that a batch of starts could not."""
    cost = problem.likelihood.cost
    if not top.converged[0] and not is_exhausted(problem, top)[0]:
        iterations = int(np.clip(_PATIENCE / cost, _FEWEST_ITERATIONS, _MOST_ITERATIONS))
        top = maximise(problem, top.u, iterations)
    # The last step, though tiny, moves the eighth digit, unless it was all but nothing.
    has_moved = is_drifting(problem, top).any() or not top.decrement[0] < _STILL
    if top.converged[0] and cost < _CHEAP and has_moved:
        top.hessian = problem.likelihood.derivatives(top.u, problem.data_index)[1]
    solution = judge(problem, top)
    if solution.status[0] == UNIDENTIFIED:
        limit = _limit_behind(problem, solution)
        if limit is not None:
            return limit
    return solution


def _limit_behind(problem: Problem, level: Solution) -> Solution | None:
    """Return the finite limit that a point has leapt far along, if it has.

    All is level out there, as on a ridge. The way back to the origin shows where the rise was.
    """
    further = np.clip(2 * level.u, problem.lower, problem.upper)
    if not problem.value(further)[0] > level.value[0] - tolerances.NEGLIGIBLE:
        return None
    _, halvings = np.frexp(np.abs(level.u).max(initial=0.0))
    points = level.u * 0.5 ** np.arange(1, halvings + 1)[:, None]
    points = np.clip(points, problem.lower, problem.upper)
    if not len(points):
        return None
    falls = level.value - problem.value(points[None])[0]
    fallen = np.flatnonzero(np.isfinite(falls) & (falls > tolerances.NEGLIGIBLE))
    if not fallen.size:
        return None
    again = solve(problem, points[fallen[:1]])
    is_as_high = again.value[0] > level.value[0] - tie_margin(again.noise[0])
    return again if is_as_high and again.reason[0] == Reason.finite_limit else None


def choose(problem: Problem, found: Ascent, start: Array, scales: StartScales) -> SearchResult:
    """Return the answer. The first of the climbs is the one from ``start`` (p,)."""
    every = problem[np.zeros(len(found.u), int)]
    exhausted = is_exhausted(every, found)
    sound = np.isfinite(found.value) & ~exhausted
    faded = _has_faded(every, found, scales)
    regular = sound & ~faded & looks_regular(every, found)
    is_alias = _beyond_grids(found.u, scales)
    is_alias[0] = False
    distance = np.where(is_alias, np.inf, _distances(found.u, start))
    levels = list(_levels(found, sound, regular, faded, distance))

    floor = found.height.max(initial=-np.inf, where=regular)
    could_win = found.value + tolerances.WITHIN_NOISE * found.noise > floor
    runaways = _judge_exhausted(every, found, exhausted & could_win)
    judged = _judge_in_turn(problem, found, levels, regular, runaways) + runaways
    best = _best(judged)

    gain = found.value - best.value[0]
    is_tied = np.abs(gain) < tie_margin(best.noise)
    ties = found[np.flatnonzero(regular & is_tied & ~is_alias)] if best.is_answer[0] else found[:0]
    lower = [k for k in levels if regular[k] and gain[k] < 0 and not is_tied[k]]
    return SearchResult(
        problem,
        best,
        starts=len(found.u),
        reached=max(int(is_tied.sum()), 1),
        ties=_apart(problem, ties, best.u[0]),
        others=tuple(found.u[lower[:_MOST_LISTED]]),
        beside_spike=best.is_answer[0] and any(_is_higher_spike(x, best) for x in judged),
    )


def _has_faded(problem: Problem, found: Ascent, scales: StartScales) -> Array:
    """Mark the points (B,) so far towards a limit that a step back changes nothing.

    Their derivatives are rounding error, and may look like those at a maximum.
    """
    u = found.u
    side, gap = problem.nearest_bound(u)
    is_far = np.abs(u) > sizes_of(scales, u.shape[1])
    inward = np.where(np.isfinite(gap), side * gap, u * is_far)
    members, columns = np.nonzero((inward != 0) & ~problem.fixed & np.isfinite(u))
    points = u[members]
    points[np.arange(len(members)), columns] -= _STEP_BACK * inward[members, columns]
    change = problem[members].value(points) - found.value[members]
    return np.isin(np.arange(len(u)), members[np.abs(change) < tolerances.NOTHING])


def _beyond_grids(u: Array, scales: StartScales) -> Array:
    """Mark the points (B,) with a frequency that may be a mere alias of one in its grid."""
    beyond = np.zeros(len(u), bool)
    for grid in scales.grids:
        if grid.has_aliases:
            value = u[:, grid.coordinate]
            gaps = np.diff(grid.values, prepend=grid.values[0], append=grid.values[-1])
            beyond |= (value < grid.values[0] - gaps[1]) | (value > grid.values[-1] + gaps[-2])
    return beyond


def _distances(u: Array, start: Array) -> Array:
    """Say how far the points are from the start. Squares favour keeping the start's order."""
    return (np.nan_to_num((u - start) / (np.abs(u) + np.abs(start))) ** 2).sum(-1)


def _levels(
    found: Ascent, among: Array, regular: Array, faded: Array, distance: Array
) -> Iterator[int]:
    """Yield one climb for each height, from the highest down."""
    while among.any():
        highest = np.where(among, found.height, -np.inf).argmax()
        margin = tie_margin(found.noise[highest] + found.noise)
        tied = among & ~(np.abs(found.value - found.value[highest]) > margin)
        among = among & ~tied
        if (tied & regular).any():
            # Tied maxima differ by a sign or a relabelling, and the start says which is meant.
            tied &= regular
            tied &= distance <= distance[tied].min() + _SAME_DISTANCE
        else:
            tied = _preferred(tied, found.converged)
            # Near a limit, stay where the value is sound, not where a formula has switched to it.
            tied = _preferred(tied, ~faded)
            curvature = np.abs(diagonal(found.hessian))
            tied = _preferred(tied, (curvature >= _FADED * curvature[tied].max(0)).all(-1))
            tied = _preferred(tied, found.noise < tolerances.NEGLIGIBLE)
        yield int(tied.argmax())


def _preferred(marks: Array, preference: Array) -> Array:
    return marks & preference if (marks & preference).any() else marks


def _judge_exhausted(every: Problem, found: Ascent, exhausted: Array) -> list[Solution]:
    """Judge the climbs that the arithmetic stopped. Their values do not say which is highest."""
    members = np.flatnonzero(exhausted)[:_MOST_EXHAUSTED]
    if not members.size:
        return []
    solution = judge(every[members], found[members])
    return [solution[[k]] for k in range(len(members))]


def _judge_in_turn(
    problem: Problem, found: Ascent, levels: list[int], regular: Array, runaways: list[Solution]
) -> list[Solution]:
    """Judge the heights from the top down, until one is an answer."""
    judged: list[Solution] = []
    patience = _MOST_IRREGULAR
    for k in levels:
        if not regular[k]:
            patience -= 1
        if regular[k] or patience >= 0:
            judged.append(judge_patiently(problem, found[[k]]))
            if _stands(judged[-1], judged + runaways):
                break
    return judged


def _is_higher_spike(solution: Solution, other: Solution) -> bool:
    return bool(solution.unbounded[0] and solution.value[0] > other.value[0])


def _stands(solution: Solution, judged: list[Solution]) -> bool:
    """Whether a point can be the answer. Below a spike a ridge cannot: it is a component unused."""
    if solution.status[0] == UNIDENTIFIED:
        return not any(_is_higher_spike(other, solution) for other in judged)
    return bool(solution.is_answer[0])


def _is_blurred(solution: Solution) -> bool:
    is_level = solution.reason[0] in (Reason.ridge, Reason.finite_limit)
    return is_level and solution.noise[0] > tolerances.FALL


def _best(judged: list[Solution]) -> Solution:
    """Return the highest answer; the first, among ties. With none, the highest point."""
    # Amid noise all looks level. Where the way to a limit was seen clearly, that says more.
    if any(x.reason[0] == Reason.finite_limit and not _is_blurred(x) for x in judged):
        judged = [solution for solution in judged if not _is_blurred(solution)]
    answers = [solution for solution in judged if _stands(solution, judged)]
    spikes = [solution for solution in judged if solution.unbounded[0]]
    if not answers:
        highest = max(judged, key=lambda solution: solution.height[0])
        return highest if highest.status[0] != FAILED or not spikes else spikes[0]
    top = max(answer.height[0] for answer in answers)
    best = next(x for x in answers if x.value[0] > top - tie_margin(x.noise[0]))
    # A higher point that is no maximum may be on its way to a spike. With none in sight, it shows
    # that the answer is not the maximum.
    higher = [x for x in judged if x.height[0] > best.value[0] + tolerances.FALL]
    if higher and not spikes:
        return max(higher, key=lambda solution: solution.height[0])
    return best


def _apart(problem: Problem, maxima: Ascent, best: Array) -> tuple[Array, ...]:
    """Return one of each group of maxima that are the same point, other than ``best``."""
    kept = [best]
    for u, value, hessian in zip(maxima.u, maxima.value, np.nan_to_num(maxima.hessian)):
        offsets = np.array(kept) - u
        falls = np.abs(np.vecdot(offsets, offsets @ hessian)) / 2
        if not (falls > tolerances.FALL).all():
            continue
        # Near a limit the curvature may be rounding error, so look at the ground between as well.
        between = problem.value((u + _SHARE_OF_WAY * offsets)[None])[0]
        if not (np.abs(value - between) < tolerances.SHALLOW).any():
            kept.append(u)
    return tuple(kept[1:])
