"""Profiles of one fit: ``numerics.profiles``, with enumeration and a watch for better maxima."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.core.status import FAILED
from ppmle.errors import InferenceError
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.optimise.equalities import Equalities, Linear, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import HIGHER, End, ProfileLimits, follow, retreat, spread
from ppmle.numerics.search.enumeration import combinations, placed
from ppmle.numerics.verdict.judge import solve


@dataclass(frozen=True)
class _Origins:
    """A maximum for each value of the enumerated parameters; just one, if there are none.

    ``ends`` says what it means for an interval to stop there.
    """

    problem: Problem
    u: Array
    height: Array
    ends: Array


class Profiler:
    """Profiles scalar quantities of a fit that has a maximum, or a finite limit for one."""

    def __init__(self, fitted: Fitted) -> None:
        self.top, u = float(fitted.solution.value[0]), retreat(fitted.problem, fitted.solution)
        self.fitted = replace(fitted, solution=replace(fitted.solution, u=u))
        self.steps = spread(fitted.problem, self.fitted.solution)
        self._onwards = (fitted.solution.u - u)[0]

    def _runs_off(self, target: Quantities, scale: float) -> float:
        """Return the side on which a quantity is known to have no limit, or else zero."""
        change = float(target.vector @ self._onwards) if isinstance(target, Linear) else 0.0
        return np.sign(change) if abs(change) > 4 * scale else 0.0

    def _finite_at(self, target: Quantities, u: Array) -> Array:
        """Return the points, each moved off its edges if the quantity is infinite there."""
        inward = -1e-3 * self.fitted.solution.direction * np.linalg.norm(self.steps, axis=1)
        return np.where(np.isinf(target.value(u, np.zeros(len(u), int))), u + inward, u)

    @np.errstate(all="ignore")
    def scale(self, target: Quantities) -> float:
        """Return about a standard error; zero if no continuous parameter moves the quantity."""
        u, problem = self.fitted.solution.u, self.fitted.problem
        scale = np.linalg.norm(target.slopes(u, problem.data_index, self.steps))
        value = target.value(self._finite_at(target, u), problem.data_index)
        # A correlation matrix's diagonal, say, moves by rounding error alone.
        rounding = 0.0 if isinstance(target, Linear) else 1e-14 * float(np.abs(value[0, 0]))
        if rounding < scale < np.inf:
            return float(scale)
        near = np.clip(u + np.vstack([self.steps.T, -self.steps.T]), problem.lower, problem.upper)
        change = np.abs(target.value(near, np.zeros(len(near), int)) - value)
        return float(change[np.isfinite(change) & (change > rounding)].max(initial=0.0))

    def joint_equalities(self, targets: Sequence[Quantities]) -> Equalities:
        """Return a batch of one that watches all the quantities, less any redundancy among them."""
        u, data_index = self.fitted.solution.u, self.fitted.problem.data_index
        scales = np.array([self.scale(target) or np.inf for target in targets])
        slopes = np.vstack([target.slopes(u, data_index, self.steps)[0] for target in targets])
        slopes = np.nan_to_num(slopes / scales[:, None], posinf=0, neginf=0)
        own = np.diag(1.0 * (~slopes.any(1) & np.isfinite(scales)))
        turn, sizes, _ = np.linalg.svd(np.hstack([slopes, own]), full_matrices=False)
        metric = (turn[:, sizes > 1e-9] / sizes[sizes > 1e-9]).T / scales
        centre = np.hstack([target.value(u, data_index) for target in targets])
        return Equalities(np.arange(len(targets))[None], centre, metric[None])

    def _enumerated(self, drop: float) -> _Origins:
        fitted, grids = self.fitted, self._grids
        if not grids:
            return _Origins(
                fitted.problem, fitted.solution.u, np.array([self.top]), np.array([End.bound])
            )
        whole, columns = Problem.of(fitted.objective.likelihood), list(grids)
        values = np.vstack([fitted.solution.u[:, columns], combinations(whole, grids, "values")])
        for _ in range(8):
            values = np.unique(values, axis=0)
            problem, points = placed(whole, columns, values, fitted.solution.u[0])
            found = maximise(problem, points, 60)
            inside = found.value - 10 * np.minimum(found.noise, 1.0) >= self.top - drop - 1e-9
            # An endless range is only sampled, so fill it in where the interval ends.
            gaps = np.flatnonzero((np.diff(inside) != 0) & (np.diff(values[:, 0]) > 1))
            if len(columns) > 1 or not fitted.objective.integer[columns[0]] or not gaps.size:
                break
            more = np.linspace(values[gaps], values[gaps + 1], 50).round().reshape(-1, 1)
            values = np.vstack([values, more])
        values, ends = found.u[:, columns], np.full(len(found.u), End.found)
        for last, bound in ((values.min(0), whole.lower), (values.max(0), whole.upper)):
            kinds = np.where(np.isinf(bound[0, columns]), End.infinite, End.bound)
            ends = np.maximum(ends, (kinds * (values == last)).max(1))
        return _Origins(problem[inside], found.u[inside], found.value[inside], ends[inside])

    @cached_property
    def _grids(self) -> dict[int, Array]:
        return self.fitted.objective.grids() if self.fitted.problem.fixed.any() else {}

    def limits(self, targets: Sequence[Quantities], drops: Array) -> ProfileLimits:
        """Return the lower and then the upper limit of each quantity, as 2T rows."""
        origins, count = self._enumerated(drops.max()), len(targets)
        scales = np.array([self.scale(target) for target in targets])
        which, side, origin = np.nonzero(
            np.tile(origins.height >= self.top - drops[:, None, None] - 1e-9, (1, 2, 1))
        )
        u, sign = origins.u[origin], 2.0 * side - 1
        metric = 1 / np.where(scales > 0, scales, 1.0)[which, None, None]
        equalities = Equalities(which[:, None], np.zeros((len(u), 1)), metric)
        equalities.centre = equalities.values(targets, u)
        endless = equalities.centre[:, 0] == sign * np.inf
        endless |= np.array(list(map(self._runs_off, targets, scales)))[which] == sign
        for k in np.flatnonzero(np.isinf(equalities.centre[:, 0])):
            u[k] = self._finite_at(targets[which[k]], u[[k]])[0]
            equalities.centre[k] = equalities[[k]].values(targets, u[[k]])
        limits = ProfileLimits(
            origins.ends[origin], equalities.centre.copy(), u.copy(), origins.height[origin]
        )
        limits.end[endless] = End.infinite
        if (rays := np.flatnonzero((scales[which] > 0) & ~endless)).size:
            problem, direction = origins.problem[origin[rays]], sign[rays, None]
            limits[rays] = self.rays(
                problem, u[rays], targets, equalities[rays], direction, drops[which[rays]]
            )
        limits.values[limits.end == End.infinite, 0] = (sign * np.inf)[limits.end == End.infinite]
        limits.values[limits.end >= End.failed] = np.nan
        # Where there are several origins the furthest limit counts, and a failure is furthest.
        order = np.lexsort((sign * limits.values[:, 0], 2 * which + side))
        last = np.searchsorted(2 * which[order] + side[order], np.arange(2 * count), "right") - 1
        return limits[order[last]]

    def rays(
        self,
        problem: Problem,
        u: Array,
        targets: Sequence[Quantities],
        equalities: Equalities,
        direction: Array,
        drops: Array,
    ) -> ProfileLimits:
        """Follow rays; raise if they lead to a better maximum."""
        limits = follow(problem, u, targets, equalities, direction, self.steps, self.top, drops)
        self._check_heights(problem, limits.u, limits.height)
        # A density that cannot be evaluated on a bound is followed to within a hair of it.
        hair = 1e-7 * np.linalg.norm(self.steps, axis=1)
        on = np.where(limits.u - problem.lower < hair, problem.lower, limits.u)
        on = np.where(problem.upper - limits.u < hair, problem.upper, on)
        exact = equalities.values(targets, on)
        snap = (limits.end == End.bound) & np.isfinite(exact).all(-1)
        limits.values[snap] = exact[snap]
        return limits

    def _check_heights(self, problem: Problem, u: Array, heights: Array) -> None:
        noise = float(np.nan_to_num(self.fitted.solution.noise[0]))
        if not (higher := np.flatnonzero(heights > self.top + HIGHER + 30 * noise)).size:
            return
        found = solve(problem[higher], u[higher])
        # A spike of infinite height, as in a mixture, is no better maximum.
        gains = found.value - 30 * found.noise - self.top
        gains[(found.status == FAILED) | found.unbounded] = -np.inf
        if gains.max() > HIGHER:
            point = self.fitted.objective.coordinates.to_point(found.u[gains.argmax()])
            start = {name: value.tolist() for name, value in point.items()}
            raise InferenceError(
                f"Profiling found a better maximum: its log-likelihood is higher by "
                f"{gains.max():.4g}. Refit with start={start}."
            )

    def steps_of(self, target: Quantities, drop: float) -> tuple[Array, Array]:
        """Return the values and heights of a quantity that only enumerated parameters move."""
        origins = self._enumerated(drop)
        at = target.value(origins.u, np.zeros(len(origins.u), int))[:, 0]
        values, which = np.unique(at, return_inverse=True)
        heights = np.full(len(values), -np.inf)
        np.maximum.at(heights, which, origins.height)
        return values, heights

    def heights(
        self, targets: Sequence[Quantities], values: Array, starts: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the best point and its height at each row of ``values`` (N, T); NaN if none.

        ``starts`` (N, p) are feasible points nearby.
        """
        origins, equalities = self._enumerated(30.0), self.joint_equalities(targets)
        row, origin = np.divmod(np.arange(len(values) * len(origins.u)), len(origins.u))
        u = origins.u[origin] if starts is None or self._grids else starts
        problem, equalities, heights = (
            origins.problem[origin],
            equalities[0 * row],
            origins.height[origin],
        )
        if equalities.metric.shape[1]:
            u, heights = maximise_constrained(problem, targets, equalities, values[row], u)
        scales = np.array([self.scale(target) for target in targets])
        missed = np.abs(equalities.values(targets, u) - values[row])
        reached = (missed <= 1e-4 * scales + 1e-12 * np.abs(values[row])).all(-1)
        heights = np.where(reached & ~np.isnan(heights), heights, -np.inf)
        self._check_heights(problem, u, heights)
        best = heights.reshape(len(values), -1).argmax(1) + len(origins.u) * np.arange(len(values))
        return u[best], np.where(heights[best] > -np.inf, heights[best], np.nan)
