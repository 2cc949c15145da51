"""Where to look for points of a confidence region that the profiles so far have missed."""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array, Quantities
from ppmle.core.status import OK
from ppmle.inference.profiles.branches import Branches
from ppmle.inference.profiles.follower import SIDES, USUAL_DROP, Follower, Span
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.equalities import PENALTY_WIDTH, Equalities, Linear, maximise_penalised
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles import End, ProfileLimits
from ppmle.numerics.profiles.ellipsoids import Ellipsoids
from ppmle.numerics.profiles.limits import MOST_NOISE
from ppmle.numerics.profiles.surveys import departures_from_quadratic
from ppmle.numerics.search.scans import limit_starts

# The work that exploring may add, for each limit, in elementary operations. A search is counted as
# so many values of the likelihood, and so many more for each coordinate.
_BUDGET = 2e8
_VALUES_PER_SEARCH = 200
_VALUES_PER_COORDINATE = 30

_RESTART_DISTANCES = np.array([2.0, 2, 4, 4, 4, 8, 8, 16])  # in standard errors of each coordinate
_LOOSE = 0.25  # a standard error, as a share of the gap from a bound
_MOST_HELD_FAR_OUT = 4  # coordinates, beside each limit
_TO_THE_LIMIT = (5.0, 20.0, 100.0)  # factors, one after the other
_RESTART_SEED = 0  # the restarts are part of the method, and the same in every call
_JUST_OUTSIDE = 0.05  # in standard errors: how far beyond a limit the restarts aim
_PULLED_IN = np.array([0.9, 0.75, 0.5, 0.25])  # of the way to an extreme of the approximation
_PAST_THE_END = 10.0 ** np.arange(-6, 1)  # relative to the way there, and in standard errors


class Witnesses:
    """Proposes points of one fit's confidence regions, and checks them.

    Attributes
    ----------
    landmarks
        Points (K, p) on the region's rim, which may be on other branches than the estimate's.
    """

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.landmarks = follower.u[:0]
        self._irregular: dict[float, Array] = {}
        values = _VALUES_PER_SEARCH + _VALUES_PER_COORDINATE * follower.u.size
        self._searches = int(_BUDGET / (follower.problem.likelihood.cost * values))

    def irregular_coordinates(self, drop: float = USUAL_DROP) -> Array:
        """Return the coordinates in which the region is far from an ellipsoid, the worst first."""
        if drop not in self._irregular:
            follower = self.follower
            maximum = follower.maximum
            departures = np.zeros(follower.u.size)
            if self._searches and follower.ellipsoid.axes.size:
                departures = departures_from_quadratic(
                    follower.problem, follower.ellipsoid, maximum.height, drop
                )
                # Where the search has found a second maximum, there may be a third.
                is_suspect = (maximum.solution.causes[0] != OK) | (len(maximum.others) > 0)
                # A loosely held scale may have a branch of its own near its bound.
                _, gap = follower.problem.nearest_bound(follower.u)
                is_suspect |= follower.coordinate_scales > _LOOSE * gap[0]
                departures[is_suspect & ~maximum.enumerated] += 2
            order = np.argsort(-departures, kind="stable")
            self._irregular[drop] = order[departures[order] > 1]
        return self._irregular[drop]

    def guides(self, target: Quantities, drop: float) -> list[int]:
        """Return the coordinates whose own limits may be witnesses for a quantity."""
        read = self.follower.survey(target, drop).read[: max(self._searches, 2)]
        irregular = self.irregular_coordinates(drop)[: self._searches]
        return np.union1d(read, irregular).tolist()

    def near_extremes(self, target: Quantities, drop: float) -> Branches:
        """Return a point of the region on the way to each extreme that its approximation has."""
        follower = self.follower
        extremes = follower.survey(target, drop).extremes
        if not len(extremes):
            return Branches.remote(extremes, np.zeros(0))
        points = follower.u + _PULLED_IN[:, None] * (extremes - follower.u)[:, None]
        heights = follower.problem[np.zeros(len(points), int)].value(points)
        is_inside = follower.is_inside(heights, drop) & ~follower.is_higher(heights)
        members = np.flatnonzero(is_inside.any(1))
        furthest = members, is_inside[members].argmax(1)
        return Branches.remote(points[furthest], heights[furthest])

    def inside(self, points: Array, drop: float) -> Branches:
        """Return those of the points (K, p) that are in the region, in the estimate's labelling."""
        follower = self.follower
        if not len(points):
            return Branches.remote(points, np.zeros(0))
        heights = follower.problem_at(points).value(points)
        found = Branches.remote(points, heights)[follower.is_inside(heights, drop)]
        if len(found.u):
            found = found[
                follower.problem.likelihood.noise(found.u, np.zeros(len(found.u), int)) < MOST_NOISE
            ]
        if len(found.u) and self.irregular_coordinates(drop).size:
            found = found[self.is_below_a_maximum(found.u)]
            found.u = follower.labelling.aligned(found.u)
        return found

    def is_below_a_maximum(self, u: Array) -> Array:
        """Mark the points (K, p) that are not on the side of a spike, which the fit passed over."""
        follower = self.follower
        climbed = maximise(follower.problem_at(u), u)
        follower.require_no_better_maximum(climbed.u, climbed.value)
        return ~follower.is_higher(climbed.value) & (climbed.noise < MOST_NOISE)

    def around_limits(
        self,
        targets: Sequence[Quantities],
        drops: Array,
        spans: Sequence[Sequence[Span]],
        outermost: Sequence[ProfileLimits],
    ) -> list[Array]:
        """Return points (K, p) for each quantity that may lie beyond its ``spans``."""
        found = []
        restarted = []
        for k, target in enumerate(targets):
            parts = [self.follower.u[:0]]
            if not self.follower.survey(target, drops[k]).is_regular:
                parts += [self._past_the_ends(span) for span in spans[k]]
            found.append(parts)
            if self.irregular_coordinates(drops[k]).size:
                restarted += [(k, *end) for end in _open_ends(spans[k], outermost[k])]
        if restarted:
            owner, u, values, scales = map(np.array, zip(*restarted))
            equalities = Equalities.single(owner, values, scales)
            points, _ = self.restarts(targets, equalities, u)
            for k, own in zip(owner, points):
                found[k].append(own)
            points, ends = self._from_far_out(targets, equalities, u)
            for k, point in zip(owner[ends], points):
                found[k].append(point[None])
        return [np.vstack(parts) for parts in found]

    @np.errstate(all="ignore")
    def _from_far_out(
        self, targets: Sequence[Quantities], equalities: Equalities, u: Array
    ) -> tuple[Array, Array]:
        """Look for a branch that runs along a limit, such as a scale of zero, beside each of ``u``.

        Return the points (K, p), and the row of ``u`` that each came from.
        """
        follower = self.follower
        held = np.zeros(u.shape, bool)
        for row, k in enumerate(equalities.which[:, 0]):
            target = targets[k]
            held[row] = isinstance(target, Linear) and target.vector != 0
        problem = follower.problem_at(u)
        heights = problem.value(u)
        scales = follower.maximum.model.start_scales
        most = min(self._searches, _MOST_HELD_FAR_OUT)
        points, rows = limit_starts(problem.fix(held, u), u, heights, scales, most)
        if rows.size:
            points = self._near_centre(targets, equalities[rows], points).u
        # The quantity's own profile may rise again to a limit, after it has passed the cut-off.
        own, own_rows = limit_starts(problem, u, heights, scales, most, _TO_THE_LIMIT)
        return np.vstack([points, own]), np.r_[rows, own_rows]

    def _near_centre(
        self, targets: Sequence[Quantities], equalities: Equalities, starts: Array
    ) -> Ascent:
        count = len(starts)
        return maximise_penalised(
            self.follower.problem_at(starts),
            targets,
            equalities,
            np.zeros((count, equalities.metric.shape[1])),
            np.full(count, PENALTY_WIDTH),
            starts[:, None],
        )

    def _past_the_ends(self, span: Span) -> Array:
        """Return points around where a span stopped short of the cut-off: at a pole, perhaps."""
        follower = self.follower
        ends = span.limits.u[span.limits.end != End.found]
        if not len(ends) or span.scale == 0:
            return ends[:0]
        axes = follower.ellipsoid.axes[0].T
        around = np.broadcast_to(
            np.vstack([axes, -axes]), (len(ends), 2 * len(axes), axes.shape[1])
        )
        directions = np.concatenate([(ends - span.start)[:, None], around], 1)
        points = ends[:, None, None] + _PAST_THE_END[:, None] * directions[:, :, None]
        problem = follower.problem_at(span.start[None])
        return np.clip(points.reshape(-1, len(span.start)), problem.lower, problem.upper)

    @np.errstate(all="ignore")
    def restarts(
        self, targets: Sequence[Quantities], equalities: Equalities, u: Array
    ) -> tuple[Array, Array]:
        """Maximise near the quantities' ``centre``, from other maxima and from all around ``u``.

        Return the points (B, S, p) and their heights. They may be on branches that are not known.
        """
        follower = self.follower
        count, size = u.shape
        distances = _RESTART_DISTANCES[: self._searches, None]
        z = distances * np.random.default_rng(_RESTART_SEED).standard_normal((len(distances), size))
        problem = follower.problem_at(u)
        axes = np.broadcast_to(np.diag(follower.coordinate_scales), (count, size, size))
        around = Ellipsoids(u, axes, problem.lower, problem.upper).points(z[None])
        known = np.vstack([follower.other_maxima.u, self.landmarks[: len(distances)]])
        others = np.broadcast_to(known, (count, *known.shape))
        starts = np.concatenate([around, others], 1)

        points = starts.reshape(-1, size).copy()
        owner = np.repeat(np.arange(count), starts.shape[1])
        heights = follower.problem_at(points).value(points)
        members = np.flatnonzero(np.isfinite(heights))
        if members.size:
            found = self._near_centre(targets, equalities[owner[members]], points[members])
            points[members] = found.u
            heights[members] = found.value
        return points.reshape(starts.shape), heights.reshape(starts.shape[:2])


def _open_ends(spans: Sequence[Span], outermost: ProfileLimits) -> list[tuple[Array, float, float]]:
    """List the outermost limits that a higher branch could pass: each point, aim and scale."""
    ends = []
    for side, sign in enumerate(SIDES):
        value = outermost.values[side, 0]
        scale = max((span.scale for span in spans if span.values[side] == value), default=0.0)
        if scale > 0 and outermost.end[side] not in (End.bound, End.infinite):
            ends.append((outermost.u[side], value + sign * _JUST_OUTSIDE * scale, scale))
    return ends
