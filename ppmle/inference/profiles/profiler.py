"""Profiles of one fit: ``numerics.profiles``, with enumeration and a watch for better maxima."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.status import FAILED
from ppmle.errors import InferenceError
from ppmle.fitting.enumeration import Enumeration
from ppmle.fitting.maximum import Maximum
from ppmle.numerics.optimise.equalities import Equalities, Linear, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import (
    HIGHER,
    End,
    ProfileLimits,
    find_limits,
    initial_steps,
    retreat_along_ridge,
)
from ppmle.numerics.verdict.judge import solve

# In standard errors.
_RUNS_OFF = 4  # a quantity that moved this far on the way to a limit has no finite one
_OFF_THE_EDGE = 1e-3  # how far inside an edge a quantity is taken that is infinite on it
_AT_THE_BOUND = 1e-7  # a density that has no value on a bound is followed to within this of it
_REACHED = 1e-4  # how near a constrained maximum must come to the values asked for
# Relative.
_ROUNDING = 1e-14  # a correlation matrix's diagonal, say, moves by this much
_REACHED_RELATIVE = 1e-12
_REDUNDANT = 1e-9  # a singular value of the quantities' correlations that counts as zero
# In log-likelihood, or in multiples of its rounding noise.
_SAME_HEIGHT = 1e-9
_FAR_BELOW = 30.0  # enumerated values that are this much lower cannot matter to a profile
_NOISE_IN_A_GAIN = 30
_NOISE_IN_A_HEIGHT = 10
_MOST_NOISE = 1.0

_ITERATIONS = 60  # for each enumerated value, from the estimate
_REFINEMENTS = 8  # of a gap between sampled integers, each into this many parts
_PARTS = 50


@dataclass(frozen=True)
class _Branches:
    """A maximum for each value of the enumerated parameters; just one, if there are none.

    ``ends`` says what it means for an interval to stop there.
    """

    problem: Problem
    u: Array
    height: Array
    ends: Array


class Profiler:
    """Profiles scalar quantities of a fit that has a maximum, or a finite limit for one.

    Attributes
    ----------
    u
        Where profiles start (1, p): the estimate, brought back from far along the way to a limit.
    steps
        Steps (p, 2p) that each change the log-likelihood by about a half.
    """

    def __init__(self, maximum: Maximum) -> None:
        self.maximum = maximum
        self.problem = maximum.problem
        self.u = retreat_along_ridge(maximum.problem, maximum.solution)
        self.steps = initial_steps(maximum.problem, replace(maximum.solution, u=self.u))

    @property
    def coordinate_scales(self) -> Array:
        """About a standard error for each coordinate (p,)."""
        return np.linalg.norm(self.steps, axis=1)

    def _side_without_limit(self, target: Quantities, scale: float) -> float:
        """Return the side on which a quantity is known to have no limit, or else zero."""
        if not isinstance(target, Linear):
            return 0.0
        change = float(target.vector @ (self.maximum.u - self.u)[0])
        return np.sign(change) if abs(change) > _RUNS_OFF * scale else 0.0

    def _finite_at(self, target: Quantities, u: Array) -> Array:
        """Return the points, each moved off its edges if the quantity is infinite there."""
        inward = -_OFF_THE_EDGE * self.maximum.solution.direction * self.coordinate_scales
        return np.where(np.isinf(target.value(u, own_data(len(u)))), u + inward, u)

    @np.errstate(all="ignore")
    def scale(self, target: Quantities) -> float:
        """Return about a standard error; zero if no continuous parameter moves the quantity."""
        scale = np.linalg.norm(target.slopes(self.u, own_data(), self.steps))
        value = target.value(self._finite_at(target, self.u), own_data())
        rounding = 0.0 if isinstance(target, Linear) else _ROUNDING * float(np.abs(value[0, 0]))
        if rounding < scale < np.inf:
            return float(scale)
        near = self.u + np.vstack([self.steps.T, -self.steps.T])
        near = np.clip(near, self.problem.lower, self.problem.upper)
        change = np.abs(target.value(near, own_data(len(near))) - value)
        return float(change[np.isfinite(change) & (change > rounding)].max(initial=0.0))

    def joint_equalities(self, targets: Sequence[Quantities]) -> Equalities:
        """Return constraints on all the quantities at once, less any redundancy among them."""
        scales = np.array([self.scale(target) or np.inf for target in targets])
        slopes = np.vstack([target.slopes(self.u, own_data(), self.steps)[0] for target in targets])
        slopes = np.nan_to_num(slopes / scales[:, None], posinf=0, neginf=0)
        # A quantity that moves, but has no slope here, counts as a direction of its own.
        stationary = ~slopes.any(1) & np.isfinite(scales)
        directions = np.hstack([slopes, np.diag(stationary.astype(float))])
        vectors, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        kept = sizes > _REDUNDANT
        metric = (vectors[:, kept] / sizes[kept]).T / scales
        centre = np.hstack([target.value(self.u, own_data()) for target in targets])
        return Equalities(np.arange(len(targets))[None], centre, metric[None])

    @cached_property
    def _enumeration(self) -> Enumeration | None:
        if not self.maximum.enumerated.any():
            return None
        model = self.maximum.model
        return Enumeration(model, Problem.of(model.likelihood))

    def _branches(self, drop: float) -> _Branches:
        """Return the branches whose maxima are within ``drop`` of the top."""
        top = self.maximum.height
        enumeration = self._enumeration
        if enumeration is None:
            return _Branches(self.problem, self.u, np.array([top]), np.array([End.bound]))
        columns = enumeration.columns
        is_one_integer = len(columns) == 1 and enumeration.integer[0]
        values = np.vstack([self.u[:, columns], enumeration.values])
        for _ in range(_REFINEMENTS):
            values = np.unique(values, axis=0)
            problem, starts = enumeration.placed(self.u[0], values)
            found = maximise(problem, starts, _ITERATIONS)
            sure_height = found.value - _NOISE_IN_A_HEIGHT * np.minimum(found.noise, _MOST_NOISE)
            inside = sure_height >= top - drop - _SAME_HEIGHT
            # An endless range is only sampled, so fill it in where the interval ends.
            gaps = np.flatnonzero(np.diff(inside) & (np.diff(values[:, 0]) > 1))
            if not (is_one_integer and gaps.size):
                break
            between = np.linspace(values[gaps], values[gaps + 1], _PARTS).round()
            values = np.vstack([values, between.reshape(-1, 1)])
        ends = _ends_of_ranges(found.u[:, columns], enumeration)
        return _Branches(problem[inside], found.u[inside], found.value[inside], ends[inside])

    def limits(self, targets: Sequence[Quantities], drops: Array) -> ProfileLimits:
        """Return the lower and then the upper limit of each quantity, as 2T rows."""
        branches = self._branches(drops.max())
        scales = np.array([self.scale(target) for target in targets])
        # One search for each quantity, on each side, on each branch that is high enough.
        high_enough = branches.height >= self.maximum.height - drops[:, None] - _SAME_HEIGHT
        which, side, branch = np.nonzero(np.stack([high_enough, high_enough], 1))
        sign = np.where(side, 1.0, -1.0)
        u = branches.u[branch]
        metric = 1 / np.where(scales > 0, scales, 1.0)[which, None, None]
        equalities = Equalities(which[:, None], np.zeros((len(u), 1)), metric)
        equalities.centre = equalities.values(targets, u)

        sides_without_limit = np.array(list(map(self._side_without_limit, targets, scales)))
        endless = (equalities.centre[:, 0] == sign * np.inf) | (sides_without_limit[which] == sign)
        for k in np.flatnonzero(np.isinf(equalities.centre[:, 0])):
            u[k] = self._finite_at(targets[which[k]], u[[k]])[0]
            equalities.centre[k] = equalities[[k]].values(targets, u[[k]])

        limits = ProfileLimits(
            branches.ends[branch], equalities.centre.copy(), u.copy(), branches.height[branch]
        )
        limits.end[endless] = End.infinite
        moving = np.flatnonzero((scales[which] > 0) & ~endless)
        if moving.size:
            limits[moving] = self.follow(
                branches.problem[branch[moving]],
                u[moving],
                targets,
                equalities[moving],
                sign[moving, None],
                drops[which[moving]],
            )
        infinite = limits.end == End.infinite
        limits.values[infinite, 0] = sign[infinite] * np.inf
        limits.values[limits.end >= End.failed] = np.nan

        # Among the branches the furthest limit counts, and a failure is furthest.
        row = 2 * which + side
        order = np.lexsort((sign * limits.values[:, 0], row))
        furthest = np.searchsorted(row[order], np.arange(2 * len(targets)), "right") - 1
        return limits[order[furthest]]

    def follow(
        self,
        problem: Problem,
        u: Array,
        targets: Sequence[Quantities],
        equalities: Equalities,
        direction: Array,
        drops: Array,
    ) -> ProfileLimits:
        """Follow profiles outwards until each has dropped; raise if one finds a better maximum."""
        top = self.maximum.height
        limits = find_limits(problem, u, targets, equalities, direction, self.steps, top, drops)
        self._require_no_better_maximum(problem, limits.u, limits.height)
        margin = _AT_THE_BOUND * self.coordinate_scales
        on_bounds = np.where(limits.u - problem.lower < margin, problem.lower, limits.u)
        on_bounds = np.where(problem.upper - limits.u < margin, problem.upper, on_bounds)
        exact = equalities.values(targets, on_bounds)
        snapped = (limits.end == End.bound) & np.isfinite(exact).all(-1)
        limits.values[snapped] = exact[snapped]
        return limits

    def _require_no_better_maximum(self, problem: Problem, u: Array, heights: Array) -> None:
        top = self.maximum.height
        noise = float(np.nan_to_num(self.maximum.solution.noise[0]))
        higher = np.flatnonzero(heights > top + HIGHER + _NOISE_IN_A_GAIN * noise)
        if not higher.size:
            return
        found = solve(problem[higher], u[higher])
        gains = found.value - _NOISE_IN_A_GAIN * found.noise - top
        # A spike of infinite height, as in a mixture, is no better maximum.
        gains[(found.status == FAILED) | found.unbounded] = -np.inf
        if gains.max() > HIGHER:
            point = self.maximum.model.coordinates.to_point(found.u[gains.argmax()])
            start = {name: value.tolist() for name, value in point.items()}
            raise InferenceError(
                f"Profiling found a better maximum: its log-likelihood is higher by "
                f"{gains.max():.4g}. Refit with start={start}."
            )

    def discrete_profile(self, target: Quantities, drop: float) -> tuple[Array, Array]:
        """Return the values and heights of a quantity that only enumerated parameters move."""
        branches = self._branches(drop)
        on_branch = target.value(branches.u, own_data(len(branches.u)))[:, 0]
        values, which = np.unique(on_branch, return_inverse=True)
        heights = np.full(len(values), -np.inf)
        np.maximum.at(heights, which, branches.height)
        return values, heights

    def heights(
        self, targets: Sequence[Quantities], values: Array, starts: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the best point and its height at each row of ``values`` (N, T); NaN if none.

        ``starts`` (N, p) are feasible points nearby.
        """
        branches = self._branches(_FAR_BELOW)
        count = len(branches.u)
        row, branch = np.divmod(np.arange(len(values) * count), count)
        problem = branches.problem[branch]
        heights = branches.height[branch]
        u = starts if starts is not None and self._enumeration is None else branches.u[branch]
        equalities = self.joint_equalities(targets)[np.zeros(len(row), int)]
        if equalities.metric.shape[1]:
            u, heights = maximise_constrained(problem, targets, equalities, values[row], u)

        scales = np.array([self.scale(target) for target in targets])
        missed = np.abs(equalities.values(targets, u) - values[row])
        reached = (missed <= _REACHED * scales + _REACHED_RELATIVE * np.abs(values[row])).all(-1)
        heights = np.where(reached & ~np.isnan(heights), heights, -np.inf)
        self._require_no_better_maximum(problem, u, heights)
        best = heights.reshape(len(values), count).argmax(1) + count * np.arange(len(values))
        return u[best], np.where(heights[best] > -np.inf, heights[best], np.nan)


def _ends_of_ranges(values: Array, enumeration: Enumeration) -> Array:
    """Say of each combination whether it is the last that was tried, and so what lies beyond."""
    problem = enumeration.problem
    ends = np.full(len(values), End.found)
    for last, bounds in ((values.min(0), problem.lower), (values.max(0), problem.upper)):
        beyond = np.where(np.isinf(bounds[0, enumeration.columns]), End.infinite, End.bound)
        ends = np.maximum(ends, np.where(values == last, beyond, End.found).max(1))
    return ends
