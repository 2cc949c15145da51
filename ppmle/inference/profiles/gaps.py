"""Finds the rejected values that a profile's steps have leapt over.

Beside a pole a standard error is vast, and one step can pass from one ray of a ratio to the other.
That shows when a span covers the place where another found its limit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.inference.profiles.follower import SIDES, Follower, Span
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.numerics.profiles import End, ProfileLimits

_JUST_OUTSIDE = 0.05  # in standard errors
_VAST_SCALE = 10  # times the size of the limit
_RESOLUTION = 1e-7  # in standard errors


def split_at_gaps(
    follower: Follower, target: Quantities, spans: Sequence[Span], drop: float
) -> list[Span]:
    """Return the spans, each cut in two wherever it has leapt over rejected values."""
    result = list(spans)
    for other in spans:
        for side in np.flatnonzero((other.limits.end == End.found) & (other.scale > 0)).tolist():
            cutter = _Cutter(follower, target, drop, other, side)
            result = [part for span in result for part in cutter.cut(span)]
    return result


class _Cutter:
    """Tests spans against the values just beyond the limit on one ``side`` of ``other``."""

    def __init__(
        self, follower: Follower, target: Quantities, drop: float, other: Span, side: int
    ) -> None:
        self.follower = follower
        self.target = target
        self.drop = drop
        self.other = other
        self.side = side
        limit = other.values[side]
        # A span that comes from far out towards a limit has a scale that is vast beside its end.
        is_vast = other.scale > _VAST_SCALE * abs(limit) > 0
        self.scale = abs(limit) if is_vast else other.scale
        self.outside = limit + SIDES[side] * _JUST_OUTSIDE * self.scale
        self.edge: ProfileLimits | None = None  # the far side of the gap, once it is known

    def cut(self, span: Span) -> list[Span]:
        # With other values of the integers, a span may well accept what this one rejects.
        has_same_integers = (span.start == self.other.start)[self.follower.maximum.enumerated].all()
        if not (has_same_integers and span.values[0] < self.outside < span.values[1]):
            return [span]
        if self.edge is None:
            starts = np.vstack([span.start, span.limits.u, self.other.limits.u[self.side]])
            _, heights = self._profile(self.outside, starts)
            if np.isnan(heights).all() or self.follower.is_inside(heights, self.drop).any():
                return [span]
            values = self.target.value(starts, own_data(len(starts)))[:, 0]
            distances = SIDES[self.side] * (values - self.outside)
            nearest = np.where(distances > 0, distances, np.inf).argmin()
            if not 0 < distances[nearest] < np.inf:
                return [span]
            self.edge = self._find_edge(starts[nearest], values[nearest])
        hither = span.limits[[0, 1]]
        hither[[self.side]] = self.other.limits[[self.side]]
        beyond = span.limits[[0, 1]]
        beyond[[1 - self.side]] = self.edge
        return [
            Span(self.other.start, hither, self.scale),
            Span(self.edge.u[0], beyond, self.scale),
        ]

    def _profile(self, value: float, starts: Array) -> tuple[Array, Array]:
        count = len(starts)
        values = np.full(count, value)
        equalities = Equalities.single(np.zeros(count, int), values, np.full(count, self.scale))
        problem = self.follower.problem_at(starts)
        return maximise_constrained(problem, [self.target], equalities, values[:, None], starts)

    def _find_edge(self, u: Array, inside: float) -> ProfileLimits:
        """Find the limit between an accepted value, which ``u`` (p,) has, and the rejected one."""
        goal = self.follower.maximum.height - self.drop
        accepted = [u]

        def surplus(value: float) -> float:
            if value in (inside, self.outside):
                return self.drop if value == inside else -self.drop
            points, heights = self._profile(value, accepted[-1][None])
            if heights[0] >= goal:
                accepted.append(points[0])
            return float(np.fmax(heights[0] - goal, -self.drop))

        tolerance = _RESOLUTION * self.scale
        limit = brentq(surplus, inside, self.outside, xtol=tolerance, disp=False)
        return ProfileLimits.single(End.found, limit, accepted[-1], goal)
