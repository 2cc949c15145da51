"""The search for the best maximum of one data set, from many starts where there may be several.

A likelihood that is concave wherever it is tried gets one climb. Any other gets rounds of dispersed
starts, until they agree or stop finding anything higher, and the scans of ``scans``.
"""

from collections.abc import Callable

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.starts import StartScales
from ppmle.core.status import BOUNDARY
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import is_saddle
from ppmle.numerics.search.choice import (
    SearchResult,
    choose,
    judge_patiently,
    looks_regular,
    tie_margin,
)
from ppmle.numerics.search.scans import exchanged_starts, grid_starts, limit_starts
from ppmle.numerics.search.starts import Dispersal, across_data, dispersed, natural_point
from ppmle.numerics.spectrum import decompose, diagonal
from ppmle.numerics.verdict.judge import solve
from ppmle.numerics.verdict.runaways import is_exhausted

HeadStart = Callable[[Problem, Array], Array]

# The starts in a round: what this many elementary operations buy, within limits.
_BUDGET = 1e9
_FEWEST = 3
_MOST = 24
# The work in one climb: so many values, so many more for each coordinate, and decompositions.
_VALUES_PER_CLIMB = 700
_VALUES_PER_COORDINATE = 30
_DECOMPOSITIONS = 100

_ITERATIONS = 100
_ITERATIONS_FROM_START = 300  # the user's own start decides among tied maxima, so it gets longer
_ROUNDS = 5
_ROUNDS_IF_COSTLY = 2
_AGREED = 0.7  # the share of all the climbs which, on reaching the top, ends the search
_CONFIRMED = 3  # the number which does so after a round that found nothing higher
_LIMIT_ROUNDS = 3

_SHARES_OF_LINE = np.array([0.03, 0.1, 0.3, 0.6, 1.0])
_CONCAVE_WITHIN = 1e-7  # relative: slopes are differences of values, and so have few digits
# From a plateau, nearby starts only lead back to it.
_AWAY_FROM_PLATEAU = (Dispersal.drawn, Dispersal.rescaled, Dispersal.drawn)


@np.errstate(all="ignore")
def search(
    problem: Problem,
    start: Array,
    scales: StartScales,
    rng: np.random.Generator,
    head_start: HeadStart | None = None,
) -> SearchResult:
    """Search from a feasible ``start`` (p,), which ``head_start`` may first improve."""
    if problem.fixed.all():
        return SearchResult(problem, solve(problem, start[None]))
    first = start if head_start is None else head_start(problem, start)
    climbs = _Climbs(problem, start, first, scales, rng)
    points = climbs.dispersed()
    only = climbs.only_maximum(points)
    if only is not None:
        return only
    climbs.explore(points)
    climbs.try_limits()
    return choose(problem, climbs.found, start, scales)


class _Climbs:
    """The climbs so far. The first is from the start, by way of its head start."""

    def __init__(
        self,
        problem: Problem,
        start: Array,
        first: Array,
        scales: StartScales,
        rng: np.random.Generator,
    ) -> None:
        self.problem = problem
        self.start = start
        self.had_head_start = first is not start
        self.scales = scales
        self.rng = rng
        self.natural = natural_point(problem, start, scales)
        self.found = maximise(problem, first[None], _ITERATIONS)
        size = len(start)
        values = _VALUES_PER_CLIMB + _VALUES_PER_COORDINATE * size
        work = problem.likelihood.cost * values + _DECOMPOSITIONS * size**3
        self.count = int(np.clip(_BUDGET / work, _FEWEST, _MOST))

    def _for(self, points: Array) -> Problem:
        return self.problem[np.zeros(len(points), int)]

    def _climb(self, points: Array) -> None:
        if len(points):
            further = maximise(self._for(points), points, _ITERATIONS)
            self.found = Ascent.joined([self.found, further])

    def _has_converged(self) -> Array:
        return self.found.converged & ~is_exhausted(self._for(self.found.u), self.found)

    def _top(self) -> Ascent:
        """Return the highest climb that has converged, or else the highest."""
        converged = self._has_converged()
        heights = np.where(converged | ~converged.any(), self.found.height, -np.inf)
        return self.found[[int(heights.argmax())]]

    def dispersed(self, ways: tuple[Dispersal, ...] = tuple(Dispersal)) -> Array:
        """Return a round of starts, around the best point so far and elsewhere."""
        top = self._top()
        known = np.stack([self.start, self.natural, self.natural])
        curvature = diagonal(top.hessian)[0]
        return dispersed(
            self.problem, known, top.u[0], curvature, self.scales, self.count, self.rng, ways
        )

    def only_maximum(self, points: Array) -> SearchResult | None:
        """Return the first climb's answer, if the likelihood is concave as far as ``points``."""
        top = self.found[[0]]
        if not (top.converged[0] and top.concave[0] and self._steepens_towards(points)):
            return None
        solution = judge_patiently(self.problem, top)
        if not solution.is_answer[0]:
            return None
        # On a plateau, where a term has vanished, every line from the top may look concave.
        if solution.status[0] > BOUNDARY or self.scales.grids:
            points = np.vstack([self.natural, points])
            every = self._for(points)
            _, hessians = every.likelihood.derivatives(points, every.data_index)
            if is_saddle(decompose(-hessians, ~every.fixed)).any():
                return None
        return SearchResult(self.problem, solution)

    def _steepens_towards(self, points: Array) -> bool:
        """Whether the slope steepens all the way from the first maximum to each point."""
        top = self.found[[0]]
        lines = top.u + _SHARES_OF_LINE[:, None, None] * (points - top.u)
        values = self.problem.value(lines.reshape(1, -1, points.shape[1]))
        rises = np.diff(values.reshape(len(_SHARES_OF_LINE), -1), axis=0, prepend=top.value[0])
        slopes = rises / np.diff(_SHARES_OF_LINE, prepend=0)[:, None]
        allowed = _CONCAVE_WITHIN * (1 + np.abs(slopes[1:]) + np.abs(top.value))
        return not (np.diff(slopes, axis=0) > allowed).any()

    def explore(self, points: Array) -> None:
        """Climb from rounds of starts, of which ``points`` are the first."""
        is_cheap = self.count > _FEWEST
        for number in range(_ROUNDS if is_cheap else _ROUNDS_IF_COSTLY):
            before = self._top()
            if number:
                is_regular = looks_regular(self.problem, before)[0]
                points = self.dispersed(tuple(Dispersal) if is_regular else _AWAY_FROM_PLATEAU)
            around = self._around_natural_point()
            points = np.vstack([around, points[: self.count - len(around)], self._scanned(number)])
            if number == 0 and is_cheap:
                self._climb_first_round(points)
            else:
                self._climb(points)
            if self._is_enough(number, before):
                break

    def _around_natural_point(self) -> Array:
        problem = self.problem
        centre = self.natural
        curvature = diagonal(problem.likelihood.derivatives(centre[None], problem.data_index)[1])[0]
        count = max(self.count // len(Dispersal), 2)
        ways = (Dispersal.nearby,)
        return dispersed(
            problem, centre[None], centre, curvature, self.scales, count, self.rng, ways
        )

    def _scanned(self, number: int) -> Array:
        """Scan the grids; and where there are several, again with the others at their best."""
        if number >= len(self.scales.grids):
            return self.found.u[:0]
        base = self._top().u if number else self.natural[None]
        return grid_starts(self.problem, base, self.scales)[0]

    def _climb_first_round(self, points: Array) -> None:
        points = np.vstack([self.natural, points, across_data(self.natural, self.scales)])
        if not self.had_head_start:
            self._climb(points)
            return
        self._climb(np.vstack([self.start, points]))
        plain = self.found[[1]]
        if not plain.converged[0] and not is_exhausted(self.problem, plain)[0]:
            self.found[[1]] = maximise(self.problem, plain.u, _ITERATIONS_FROM_START)

    def _is_enough(self, number: int, before: Ascent) -> bool:
        """Whether to stop after the round with this number, before which the top was ``before``."""
        if number + 1 < len(self.scales.grids):
            return False
        converged = self._has_converged()
        top = self._top()
        margin = tie_margin(top.noise[0])
        reached = (converged & (np.abs(self.found.value - top.value) < margin)).sum()
        is_agreed = reached > _AGREED * len(converged)
        is_unchanged = number > 0 and abs(top.value[0] - before.value[0]) < margin
        if looks_regular(self.problem, top)[0]:
            return is_agreed or (is_unchanged and reached >= _CONFIRMED)
        return (number > 0 and not converged.any()) or (number > 1 and is_agreed)

    def try_limits(self) -> None:
        """Climb again with like coordinates exchanged, or loose ones far out, while that gains."""
        most = self.count // 4
        for number in range(_LIMIT_ROUNDS):
            top = self._top()
            if not top.converged[0]:
                return
            points, _ = limit_starts(self.problem, top.u, top.value, self.scales, most)
            if number == 0:
                exchanged = exchanged_starts(self.problem, top.u[0], self.scales, most)
                points = np.vstack([points, exchanged])
            self._climb(points)
            if not self._top().value[0] > top.value[0] + tie_margin(top.noise[0]):
                return
