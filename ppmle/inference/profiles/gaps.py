"""Finds the rejected values that a profile's steps have leapt over.

Beside a pole a standard error is vast, and one step can pass from one ray of a ratio to the other.
That shows when a span covers the place where another found its limit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.inference.profiles.follower import SIDES, Follower, Span
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.numerics.profiles import End, ProfileLimits

_JUST_OUTSIDE = 0.05  # in standard errors
_RESOLUTION = 1e-7  # in standard errors
_MOST_BISECTIONS = 70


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
        self.outside = other.values[side] + SIDES[side] * _JUST_OUTSIDE * other.scale

    def cut(self, span: Span) -> list[Span]:
        origin = self.target.value(span.start[None], own_data())[0, 0]
        comes_from_beyond = SIDES[self.side] * (origin - self.outside) > 0
        if not (comes_from_beyond and span.values[0] < self.outside < span.values[1]):
            return [span]
        starts = np.vstack([span.start, span.limits.u, self.other.limits.u[self.side]])
        _, heights = self._profile(self.outside, starts)
        if np.isnan(heights).all() or self.follower.is_inside(heights, self.drop).any():
            return [span]
        near = span.limits[[0, 1]]
        near[[1 - self.side]] = self._edge(span.start, origin)
        far = span.limits[[0, 1]]
        far[[self.side]] = self.other.limits[[self.side]]
        return [replace(span, limits=near), Span(self.other.start, far, self.other.scale)]

    def _profile(self, value: float, starts: Array) -> tuple[Array, Array]:
        count = len(starts)
        values = np.full(count, value)
        equalities = Equalities.single(
            np.zeros(count, int), values, np.full(count, self.other.scale)
        )
        problem = self.follower.problem_at(starts)
        return maximise_constrained(problem, [self.target], equalities, values[:, None], starts)

    def _edge(self, u: Array, inside: float) -> ProfileLimits:
        """Bisect between an accepted value, which ``u`` (p,) has, and the rejected one."""
        outside = self.outside
        for _ in range(_MOST_BISECTIONS):
            if abs(inside - outside) < _RESOLUTION * self.other.scale:
                break
            middle = (inside + outside) / 2
            points, heights = self._profile(middle, u[None])
            if self.follower.is_inside(heights, self.drop)[0]:
                inside = middle
                u = points[0]
            else:
                outside = middle
        height = self.follower.maximum.height - self.drop
        return ProfileLimits(
            np.array([End.found]), np.array([[inside]]), u[None], np.array([height])
        )
