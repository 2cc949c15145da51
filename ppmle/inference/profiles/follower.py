"""Follows the profiles of one fit from given points, with a watch for better maxima."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.status import NO_MAXIMUM
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.profiles.branches import Branches, enumerated_branches
from ppmle.inference.profiles.labelling import Labelling
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.equalities import Equalities, Linear
from ppmle.numerics.profiles import (
    HIGHER,
    End,
    ProfileLimits,
    find_limits,
    initial_steps,
    retreat_along_ridge,
)
from ppmle.numerics.profiles.ellipsoids import Ellipsoids
from ppmle.numerics.profiles.holding import follow_by_holding
from ppmle.numerics.profiles.limits import AT_THE_BOUND
from ppmle.numerics.profiles.starts import local_steps
from ppmle.numerics.profiles.surveys import Survey, survey
from ppmle.numerics.verdict.judge import solve

SIDES = np.array([-1.0, 1.0])
USUAL_DROP = 1.92  # in log-likelihood: that of a 95% interval, for what has no level of its own

# In standard errors.
_RUNS_OFF = 4  # a quantity that moved this far on the way to a limit has no finite one
_OFF_THE_EDGE = 1e-3  # how far inside an edge a quantity is taken that is infinite on it
# Relative.
_ROUNDING = 1e-14  # a correlation matrix's diagonal, say, moves by this much
_SETTLES = 0.1  # a quantity that moved less on the way to a limit has not run off
_SLOPE_MISLEADS = 10  # a slope that suggests changes this many times too large, or too small


@dataclass(frozen=True)
class Span:
    """The values that a quantity takes along one branch, from the point ``start`` (p,).

    Attributes
    ----------
    limits
        The lower and the upper. One that was not found is the furthest value known to be inside.
    scale
        About a standard error at the start; zero if no continuous parameter moves the quantity.
    """

    start: Array
    limits: ProfileLimits
    scale: float

    @property
    def values(self) -> Array:
        """The least and the greatest (2,)."""
        return self.limits.values[:, 0]


class Follower:
    """Follows profiles of a fit that has a maximum, or a finite limit for one.

    Attributes
    ----------
    u
        Where profiles start (1, p): the estimate, brought back from far along the way to a limit.
    steps
        Steps (p, 2p) that each change the log-likelihood by about a half.
    ellipsoid
        The quadratic approximation that they make.
    """

    def __init__(self, maximum: Maximum) -> None:
        if not maximum.has_profile:
            raise InferenceError(
                "Firth's estimate has a profile likelihood only in the canonical parameters of an "
                'exponential family, as with a logit or a log link. Use method="wald" or '
                'method="bootstrap" for an interval, and wald_test for a test.'
            )
        self.maximum = maximum
        self.problem = maximum.problem
        self.u = retreat_along_ridge(maximum.problem, maximum.solution)
        self.steps = initial_steps(maximum.problem, replace(maximum.solution, u=self.u))
        axes = self.steps[None, :, self.steps.any(0)]
        self.ellipsoid = Ellipsoids(self.u, axes, self.problem.lower, self.problem.upper)
        self.labelling = Labelling(maximum, self.ellipsoid)
        # A search stops short of a limit, and a profile may get a little further.
        self._shortfall = tolerances.FALL if maximum.solution.status[0] == NO_MAXIMUM else HIGHER
        self._surveys: dict[tuple[int, float], Survey] = {}
        self._enumerated: dict[float, Branches] = {}

    @property
    def coordinate_scales(self) -> Array:
        """About a standard error for each coordinate (p,)."""
        return np.linalg.norm(self.steps, axis=1)

    def problem_at(self, u: Array) -> Problem:
        """Return a member for each point (B, p), with any enumerated coordinates held there."""
        return self.problem[np.zeros(len(u), int)].fix(self.maximum.enumerated, u)

    @cached_property
    def other_maxima(self) -> Branches:
        """The fit's other maxima, each in the labelling that is nearest to the estimate's."""
        u = self.labelling.aligned(self.maximum.others)
        return Branches.remote(u, self.problem_at(u).value(u) if len(u) else np.zeros(0))

    def branches(self, drop: float) -> Branches:
        """Return all the known maxima. Those within ``drop`` of the top are sure to be included."""
        if not self.maximum.enumerated.any():
            top = np.array([self.maximum.height])
            own = Branches(self.u, top, np.array([End.bound]), np.array([False]))
        else:
            if drop not in self._enumerated:
                self._enumerated[drop] = enumerated_branches(self.maximum, self.u[0], drop)
            own = self._enumerated[drop]
        return Branches.joined([own, self.other_maxima])

    def is_inside(self, heights: Array, drop: float) -> Array:
        """Mark the heights that are within ``drop`` of the top."""
        return heights >= self.maximum.height - drop - tolerances.LEVEL

    def survey(self, target: Quantities, drop: float = USUAL_DROP) -> Survey:
        """Return how a quantity behaves over the region's quadratic approximation."""
        radius = round(float(np.sqrt(2 * drop)), 2)
        key = (id(target), radius)  # the survey holds the target, so that its id is not reused
        if key not in self._surveys:
            self._surveys[key] = survey(self.ellipsoid, target, radius)
        return self._surveys[key]

    def _finite_at(self, target: Quantities, u: Array) -> Array:
        """Return the points, each moved off its edges if the quantity is infinite there."""
        inward = -_OFF_THE_EDGE * self.maximum.solution.direction * self.coordinate_scales
        return np.where(np.isinf(target.value(u, own_data(len(u)))), u + inward, u)

    def scale(self, target: Quantities) -> float:
        """Return about a standard error; zero if no continuous parameter moves the quantity."""
        return float(self._scales(target, self.u, self.steps[None], USUAL_DROP)[0])

    @np.errstate(all="ignore")
    def _scales(self, target: Quantities, u: Array, steps: Array, drop: float) -> Array:
        """Do the same at each of some points (B, p), given the steps (B or 1, p, k) there."""
        steps = np.broadcast_to(steps, (len(u), *steps.shape[1:]))
        if isinstance(target, Linear):
            return np.linalg.norm(target.vector @ steps, axis=-1)
        data_index = own_data(len(u))
        scales = np.linalg.norm(target.slopes(u, data_index, steps)[:, 0], axis=-1)
        rounding = _ROUNDING * np.abs(target.value(self._finite_at(target, u), data_index)[:, 0])
        surveyed = self.survey(target, drop)
        if not surveyed.is_regular:
            # The slope is zero at a turning point or on a plateau, and vast beside a pole.
            typical = surveyed.typical_change
            bounded = np.clip(scales, typical / _SLOPE_MISLEADS, typical * _SLOPE_MISLEADS)
            is_usable = (scales > rounding) & (scales < np.inf)
            scales = np.where(is_usable, bounded if typical else scales, typical)
        return np.where(scales > rounding, scales, 0.0)

    def _side_without_limit(self, target: Quantities, scale: float) -> float:
        """Return the side on which a quantity is known to have no limit, or else zero."""
        if not isinstance(target, Linear):
            return 0.0
        change = float(target.vector @ (self.maximum.u - self.u)[0])
        # A location that becomes an edge moves by many of its vanishing errors, yet settles.
        size = abs(float(target.vector @ self.u[0]))
        return np.sign(change) if abs(change) > max(_RUNS_OFF * scale, _SETTLES * size) else 0.0

    def spans(
        self, targets: Sequence[Quantities], starts: Sequence[Branches], drops: Array
    ) -> list[list[Span]]:
        """Follow each quantity both ways from each of its own ``starts``, until it has dropped."""
        owner = np.repeat(np.arange(len(targets)), [len(each.u) for each in starts])
        start = Branches.joined(starts)
        u = start.u.copy()
        steps = self.steps[None]
        if start.is_remote.any():
            steps = np.repeat(steps, len(u), 0)
            remote = u[start.is_remote]
            steps[start.is_remote] = local_steps(self.problem_at(remote), remote, self.steps)

        scales = np.zeros(len(u))
        centres = np.zeros(len(u))
        is_endless = np.zeros((len(u), 2), bool)
        for k in np.unique(owner):
            target = targets[k]
            own = owner == k
            scales[own] = self._scales(target, u[own], _of_members(steps, own), drops[k])
            values = target.value(u[own], own_data(own.sum()))
            runs_off = self._side_without_limit(target, scales[own][0]) == SIDES
            is_endless[own] = (values == SIDES * np.inf) | (runs_off & ~start.is_remote[own, None])
            if np.isinf(values).any():
                u[own] = self._finite_at(target, u[own])
                values = target.value(u[own], own_data(own.sum()))
            centres[own] = values[:, 0]

        # One search on each side of each start.
        rows = np.repeat(np.arange(len(u)), 2)
        signs = np.tile(SIDES, len(u))
        limits = ProfileLimits(start.end[rows], centres[rows, None], u[rows], start.height[rows])
        limits.end[is_endless.ravel()] = End.infinite
        moving = np.flatnonzero((scales[rows] > 0) & ~is_endless.ravel())
        if moving.size:
            at = rows[moving]
            equalities = Equalities.single(owner[at], centres[at], scales[at])
            own_steps = _of_members(steps, at)
            limits[moving] = self.follow(
                u[at], targets, equalities, signs[moving, None], drops[owner[at]], own_steps
            )
        # Far out towards a limit, the way back is level too for very many standard errors.
        is_way_back = start.is_remote[rows] & (signs * limits.values[:, 0] < 0)
        has_stalled = np.isin(limits.end, (End.bound, End.failed))
        may_be_short = has_stalled | (is_way_back & (limits.end == End.infinite))
        for row in moving[may_be_short[moving]]:
            k = owner[rows[row]]
            limits[[row]] = self._followed_further(
                targets[k], u[rows[row]], limits[[row]], signs[row], drops[k]
            )
        infinite = limits.end == End.infinite
        limits.values[infinite, 0] = signs[infinite] * np.inf

        spans: list[list[Span]] = [[] for _ in targets]
        for row, k in enumerate(owner):
            spans[k].append(Span(u[row], limits[2 * row : 2 * row + 2], float(scales[row])))
        return spans

    def _followed_further(
        self,
        target: Quantities,
        start: Array,
        limit: ProfileLimits,
        sign: float,
        drop: float,
    ) -> ProfileLimits:
        """Go on with a coordinate's profile that stopped short of its bound and its drop."""
        if not isinstance(target, Linear) or np.count_nonzero(target.vector) != 1:
            return limit
        j = int(np.flatnonzero(target.vector)[0])
        slope = target.vector[j]
        further = follow_by_holding(
            self.problem_at(limit.u),
            j,
            sign * np.sign(slope),
            np.vstack([limit.u, start]),
            self.coordinate_scales[j],
            self.maximum.height - drop,
        )
        if further is None or self.is_higher(further.height)[0]:
            return limit
        return replace(further, values=slope * further.values + target.offset)

    def spans_from_maxima(self, targets: Sequence[Quantities], drops: Array) -> list[list[Span]]:
        """Follow each quantity from every maximum that is within its drop of the top."""
        branches = self.branches(drops.max())
        starts = [branches[self.is_inside(branches.height, drop)] for drop in drops]
        return self.spans(targets, starts, drops)

    def limits(self, targets: Sequence[Quantities], drops: Array) -> ProfileLimits:
        """Return the outermost lower and then upper limit of those spans, as 2T rows."""
        return ProfileLimits.joined([outermost(x) for x in self.spans_from_maxima(targets, drops)])

    def follow(
        self,
        u: Array,
        targets: Sequence[Quantities],
        equalities: Equalities,
        direction: Array,
        drops: Array,
        steps: Array,
    ) -> ProfileLimits:
        """Follow profiles outwards until each has dropped; raise if one finds a better maximum."""
        top = self.maximum.height
        problem = self.problem_at(u)
        limits = find_limits(problem, u, targets, equalities, direction, steps, top, drops)
        self.require_no_better_maximum(limits.u, limits.height)
        higher = np.flatnonzero(limits.end == End.higher)
        if higher.size:
            # What is higher there is a spike or a limit, and the profile may still fall beside it.
            steps = _of_members(steps, higher)
            arguments = (equalities[higher], direction[higher], steps, top, drops[higher])
            again = find_limits(problem[higher], u[higher], targets, *arguments, past_higher=True)
            again.end[again.end == End.failed] = End.higher
            limits[higher] = again

        margin = AT_THE_BOUND * self.coordinate_scales
        on_bounds = np.where(limits.u - problem.lower < margin, problem.lower, limits.u)
        on_bounds = np.where(problem.upper - limits.u < margin, problem.upper, on_bounds)
        exact = equalities.values(targets, on_bounds)
        snapped = (limits.end == End.bound) & np.isfinite(exact).all(-1)
        limits.values[snapped] = exact[snapped]
        return limits

    def is_higher(self, heights: Array) -> Array:
        """Mark the heights that are above the top by more than its rounding could explain."""
        noise = float(np.nan_to_num(self.maximum.solution.noise[0]))
        return heights > self.maximum.height + self._shortfall + tolerances.BEYOND_NOISE * noise

    def require_no_better_maximum(self, u: Array, heights: Array) -> None:
        """Raise if one of the points (B, p) leads to a higher maximum than the fit's."""
        higher = u[self.is_higher(heights)]
        if not len(higher):
            return
        found = solve(self.problem_at(higher), higher)
        gains = found.value - tolerances.BEYOND_NOISE * found.noise - self.maximum.height
        # A spike of infinite height, as in a mixture, is no better maximum.
        gains[~found.is_answer] = -np.inf
        if gains.max() > self._shortfall:
            point = self.maximum.model.coordinates.to_point(found.u[gains.argmax()])
            start = {name: value.tolist() for name, value in point.items()}
            raise InferenceError(
                f"Profiling found a better maximum: its log-likelihood is higher by "
                f"{gains.max():.4g}. Refit with start={start}."
            )


def _of_members(steps: Array, members: Array) -> Array:
    """Pick some members' steps (B, p, k). Those that all share (1, p, k) are not copied."""
    return steps if len(steps) == 1 else steps[members]


def outermost(spans: Sequence[Span]) -> ProfileLimits:
    """Return the least lower limit of some spans, and the greatest upper one."""
    ends = []
    for side, sign in enumerate(SIDES):
        limits = ProfileLimits.joined([span.limits[[side]] for span in spans])
        # Of two equal limits, the one that says more of what lies beyond it.
        telling = np.where(limits.end <= End.infinite, limits.end, -1)
        ends.append(limits[np.lexsort((telling, sign * limits.values[:, 0]))[-1:]])
    return ProfileLimits.joined(ends)
