"""The search for the best maximum of one data set, from many starts where there may be several."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, FAILED, NO_MAXIMUM
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import Ascent, pinned
from ppmle.numerics.search.starts import dispersed, even
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.edges import collapsed
from ppmle.numerics.verdict.judge import Solution, judge

# What a round of starts may cost, in elementary operations; and the fewest and most in a round.
_BUDGET = 1e9
_FEWEST = 3
_MOST = 24
_ROUNDS = 5
_ITERATIONS = 100
_PATIENCE = 2000
_LISTED = 5


@dataclass(frozen=True)
class SearchResult:
    """The best maximum, as a batch of one, and what else was found.

    ``problem`` is the one that it solves, with any enumerated coordinates held. ``others`` are
    the lower maxima, and ``higher`` is the value at a higher point that was passed over because it
    is no maximum: a spike, say.
    """

    problem: Problem
    best: Solution
    starts: int = 1
    reached: int = 1
    others: tuple[Array, ...] = ()
    higher: float | None = None


def _tolerance(top: Ascent | Solution) -> float:
    return 1e-6 + float(np.fmin(30 * top.noise[0], 0.5))


def _join(a: Ascent, b: Ascent) -> Ascent:
    return Ascent(**{name: np.concatenate([x, getattr(b, name)]) for name, x in vars(a).items()})


def _highest(found: Ascent, among: Array) -> Ascent:
    return found[[int(np.where(among, found.height, -np.inf).argmax())]]


def _looks_concave(problem: Problem, top: Ascent, points: Array) -> bool:
    """Whether the slope steepens all the way from the top to each point."""
    shares = np.array([0.03, 0.1, 0.3, 0.6, 1.0])
    lines = top.u + shares[:, None, None] * (points - top.u)
    values = problem.value(lines.reshape(1, -1, points.shape[1])).reshape(len(shares), -1)
    slopes = np.diff(values, axis=0, prepend=top.value[0]) / np.diff(shares, prepend=0)[:, None]
    return not (np.diff(slopes, axis=0) > 1e-7 * (1 + np.abs(slopes[1:]) + np.abs(top.value))).any()


@np.errstate(all="ignore")
def search(
    problem: Problem,
    start: Array,
    start_scales: Array,
    rng: np.random.Generator,
    head_start: Callable[[Problem, Array], Array] | None = None,
) -> SearchResult:
    """Search from a feasible ``start`` (p,), which ``head_start`` may first improve."""
    if problem.fixed.all():
        return SearchResult(problem, judge(problem, maximise(problem, start[None])))
    first = start if head_start is None else head_start(problem, start)
    found = maximise(problem, first[None], _ITERATIONS)
    size = len(start)
    each = problem.likelihood.cost * (700 + 30 * size) + 100 * size**3
    count = int(np.clip(_BUDGET / each, _FEWEST, _MOST))
    top = found[[0]]
    share = max(count // 3, 2)
    points = dispersed(problem, start, top.u[0], diagonal(top.hessian)[0], start_scales, count, rng)
    if top.converged[0] and top.concave[0] and _looks_concave(problem, top, points):
        only = _judged(problem, top)
        if only.status[0] != FAILED and not only.unbounded[0]:
            return SearchResult(problem, only)
    centre = even(problem, start, start_scales)
    curvature = diagonal(problem.likelihood.derivatives(centre[None], problem.data_index)[1])[0]
    for attempt in range(_ROUNDS if count > _FEWEST else 2):
        if attempt:
            own = diagonal(top.hessian)[0]
            # From a plateau, nearby starts only lead back to it.
            kinds = (0, 1, 2) if _regular(problem, top) else (2, 1, 2)
            points = dispersed(problem, start, top.u[0], own, start_scales, count, rng, kinds)
        around = dispersed(problem, centre, centre, curvature, start_scales, share, rng, kinds=(0,))
        plain = [start] if attempt == 0 and count > _FEWEST and first is not start else []
        points = np.vstack([*plain, around, points[: count - share]])
        found = _join(found, maximise(problem[np.zeros(len(points), int)], points, _ITERATIONS))
        if plain and not (found.converged | collapsed(problem, found))[1]:
            # The user's own start decides among tied maxima, so it is given more time.
            found[[1]] = maximise(problem, found.u[[1]], 3 * _ITERATIONS)
        level = found.converged & ~collapsed(problem, found)
        before = top
        top = _highest(found, level | ~level.any())
        hits = (level & (np.abs(found.value - top.value) < _tolerance(top))).sum()
        settled = (
            attempt > 0 and abs(top.value[0] - before.value[0]) < _tolerance(top) and hits >= 3
        )
        agreed = hits > 0.7 * len(level)
        if (agreed or settled) and _regular(problem, top):
            break
        if (attempt > 0 and not level.any()) or (attempt > 1 and agreed):
            break
    return _choose(problem, found, start)


def _judged(problem: Problem, top: Ascent) -> Solution:
    """Judge a point, after giving it the time that a batch of starts could not."""
    cost = problem.likelihood.cost
    if not top.converged[0] and not collapsed(problem, top)[0]:
        top = maximise(problem, top.u, int(np.clip(2e7 / cost, _ITERATIONS, _PATIENCE)))
    if top.converged[0] and cost < 1e7:  # the last step, though tiny, moves the eighth digit
        top.hessian = problem.likelihood.derivatives(top.u, problem.data_index)[1]
    return judge(problem, top)


def _distinct(found: Ascent, among: Array, start: Array) -> Iterator[Ascent]:
    """Yield one point for each height, from the highest down."""
    among = among & np.isfinite(found.value)
    # Tied maxima differ by a sign or a relabelling, and the user's start says which is meant.
    # Squared distances favour the labelling that keeps the start's order.
    distance = (np.nan_to_num((found.u - start) / (np.abs(found.u) + np.abs(start))) ** 2).sum(-1)
    margin = np.minimum(100 * found.noise, 1e-4)  # a search stops this far short of a limit
    while among.any():
        highest = _highest(found, among)
        tied = among & ~(np.abs(found.value - highest.value) > _tolerance(highest) + margin)
        among = among & ~tied
        tied &= found.converged | ~found.converged[tied].any()
        tied &= found.noise <= 1e-6 + 10 * found.noise[tied].min()
        sharp = tied & _sharp(found)
        drifting = tied & ~sharp & (found.noise > 1e-9) & (found.decrement > 1e-9)
        if drifting[tied.argmax()] or (drifting.any() and _spent(found, tied)):
            # Near a limit, stay where the value is sound, not where a formula has switched to it.
            tied = drifting & (found.height == found.height[drifting].max())
        elif sharp[tied.argmax()]:
            tied = sharp & (distance < distance[sharp].min() + 1e-3)
        yield found[[int(tied.argmax())]]


def _spent(found: Ascent, tied: Array) -> bool:
    """Whether the first of the tied points has lost a curvature that another still has."""
    curvature = np.abs(diagonal(found.hessian[tied]))
    return bool((curvature[0] < 1e-8 * curvature.max(0)).any())


def _sharp(found: Ascent) -> Array:
    """Mark the points that are not still drifting, as they would towards a limit."""
    return found.converged & (
        (np.abs(found.step) <= 1e-3 * np.abs(found.u)).all(-1) | (found.decrement < 1e-20)
    )


def _regular(problem: Problem, top: Ascent) -> bool:
    """Whether a point looks like a regular maximum, before any verdict."""
    curvature = decompose(-top.hessian, ~pinned(problem, top.u, top.gradient))
    return bool(_sharp(top)[0] and curvature.values.min() > 1e-13)


def _choose(problem: Problem, found: Ascent, start: Array) -> SearchResult:
    """Return the highest point that is not a spike, or else a spike."""
    spikes = collapsed(problem, found)
    judged = [_judged(problem, top) for top in islice(_distinct(found, spikes, start), 1)]
    others: list[Array] = []
    best = None
    patience = 3
    for top in _distinct(found, ~spikes, start):
        if best is not None:
            lower = top.value[0] < best.value[0] - 1e-3 - _tolerance(best)
            if lower and len(others) < _LISTED and _regular(problem, top):
                others.append(top.u[0])
        elif _regular(problem, top) or (patience := patience - 1) >= 0:
            judged.append(solution := _judged(problem, top))
            # Beside a spike, a point that is irregular too is only on its way to another.
            worst = BOUNDARY if any(s.unbounded[0] for s in judged) else NO_MAXIMUM
            best = solution if solution.status[0] <= worst and not solution.unbounded[0] else None
    if best is None:
        unbounded = [solution for solution in judged if solution.unbounded[0]]
        best = max(unbounded or judged, key=lambda solution: solution.value[0])
    above = [s.value[0] for s in judged if s.value[0] > best.value[0] + 1e-3 + _tolerance(best)]
    return SearchResult(
        problem,
        best,
        starts=len(found.value),
        reached=max(int((np.abs(found.value - best.value[0]) < _tolerance(best)).sum()), 1),
        others=tuple(others),
        higher=float(max(above)) if above and not best.unbounded[0] else None,
    )
