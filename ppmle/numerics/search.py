"""The search for the best maximum of one data set, from many starts where there may be several."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppmle.numerics.likelihood import Array, Problem
from ppmle.numerics.maximise import maximise
from ppmle.numerics.newton import Ascent
from ppmle.numerics.spectrum import diagonal
from ppmle.numerics.starts import dispersed
from ppmle.numerics.status import BOUNDARY, FAILED, OK
from ppmle.numerics.verdict import Solution, judge

# What a round of starts may cost, in elementary operations; and the fewest and most in a round.
_BUDGET, _FEWEST, _MOST = 1e9, 3, 24
_ROUNDS, _ITERATIONS, _PATIENCE = 5, 100, 2000
_LISTED = 5


@dataclass(frozen=True)
class Search:
    """The best maximum, as a batch of one, and what else was found.

    ``problem`` is the one that it solves, with any enumerated coordinates held. ``higher`` is the
    value at a higher point that was passed over because it is no maximum: a spike, say.
    """

    problem: Problem
    best: Solution
    starts: int = 1
    reached: int = 1
    others: tuple[Solution, ...] = ()
    higher: float | None = None
    concave: bool = False


def _tolerance(top: Ascent | Solution) -> float:
    return 1e-6 + float(np.fmin(30 * top.noise[0], 0.5))


def _join(a: Ascent, b: Ascent) -> Ascent:
    return Ascent(**{name: np.concatenate([x, getattr(b, name)]) for name, x in vars(a).items()})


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
    hints: Array,
    rng: np.random.Generator,
    head_start: Callable[[Problem, Array], Array] | None = None,
) -> Search:
    """Search from a feasible ``start`` (p,), which ``head_start`` may first improve."""
    if problem.held.all():
        return Search(problem, judge(problem, maximise(problem, start[None])), concave=True)
    found = maximise(
        problem, (start if head_start is None else head_start(problem, start))[None], _ITERATIONS
    )
    size = len(start)
    count = int(
        np.clip(
            _BUDGET / (problem.likelihood.cost * (700 + 30 * size) + 100 * size**3), _FEWEST, _MOST
        )
    )
    leader, first = 0, None
    for attempt in range(_ROUNDS if count > _FEWEST else 2):
        top = found[[leader]]
        points = dispersed(problem, start, top.u[0], diagonal(top.hessian)[0], hints, count, rng)
        if (
            attempt == 0
            and top.converged[0]
            and top.concave[0]
            and _looks_concave(problem, top, points)
        ):
            first = judge(problem, top)
            if (
                (first.status[0] != FAILED
                and not first.unbounded[0]
                and not problem.likelihood.kinked.any())
                or first.status[0] <= BOUNDARY
            ):
                return Search(problem, first, concave=True)
        points = np.vstack([start, points]) if attempt == 0 and head_start else points
        found = _join(found, maximise(problem[np.zeros(len(points), int)], points, _ITERATIONS))
        previous, leader = leader, _leader(found)
        top = found[[leader]]
        hits = (found.converged & (np.abs(found.value - top.value) < _tolerance(top))).sum()
        settled = (
            attempt > 0 and top.value[0] < found.value[previous] + _tolerance(top) and hits >= 3
        )
        if top.converged[0] and (hits > 0.7 * len(found.value) or settled):
            break
    return _choose(problem, found)


def _leader(found: Ascent) -> int:
    """Return the highest point, among those that have levelled off quietly if there are any."""
    quiet = found.converged & (found.noise < 0.03)
    return int(np.where(quiet | ~quiet.any(), found.value, -np.inf).argmax())


def _choose(problem: Problem, found: Ascent) -> Search:
    """Judge the distinct points from the highest down, until one can stand as the answer."""
    waiting = np.isfinite(found.value)
    judged: list[Solution] = []
    answer = None
    while waiting.any() and (len(judged) < 40 if answer is None else len(judged) < _LISTED + 3):
        highest = int(np.where(waiting, found.value, -np.inf).argmax())
        tied = waiting & (found.value >= found.value[highest] - _tolerance(found[[highest]]))
        waiting &= ~tied
        # Among ties the earliest wins: it came from the user's start.
        top = found[[int((tied & (found.converged | ~found.converged[tied].any())).argmax())]]
        if not top.converged[0]:
            if answer is not None or len(judged) >= 3:
                continue
            top = maximise(
                problem, top.u, int(np.clip(1e9 / problem.likelihood.cost / 50, 100, _PATIENCE))
            )
        if answer is not None and (
            problem.likelihood.cost > 1e6 or (np.abs(top.step) > 1e-3 * np.abs(top.u)).any()
        ):
            continue
        judged.append(solution := judge(problem, top))
        if answer is None and solution.status[0] != FAILED and not solution.unbounded[0]:
            answer = solution
    sound = [s for s in judged if s.status[0] != FAILED and not s.unbounded[0]]
    unbounded = [s for s in judged if s.unbounded[0]]
    best = max(sound or unbounded or judged, key=lambda s: s.value[0] - 1e-6 * (s is not answer))
    if unbounded and best.status[0] > BOUNDARY:
        regular = [s for s in sound if s.status[0] == OK and s.value[0] > best.value[0] - 1e-6]
        best = regular[0] if regular else unbounded[0]
    tolerance = _tolerance(best)
    above = [s.value[0] for s in judged if s.value[0] > best.value[0] + 1e-3 + tolerance]
    others = [
        s for s in sound if s.status[0] <= BOUNDARY and s.value[0] < best.value[0] - tolerance
    ]
    return Search(
        problem,
        best,
        starts=len(found.value),
        reached=max(int((np.abs(found.value - best.value[0]) < tolerance).sum()), 1),
        others=tuple(others[:_LISTED]),
        higher=float(max(above)) if above and not best.unbounded[0] else None,
    )
