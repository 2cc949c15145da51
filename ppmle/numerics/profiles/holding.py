"""Follows one coordinate's profile the plain way: by holding it at one value after another.

This is slow, and takes over where the penalty method has stopped short. That method moves all the
coordinates at once, which fails along a corner, as where a location has become an edge.
"""

import numpy as np
from scipy.optimize import brentq

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.precision import at_end_of_range
from ppmle.numerics.profiles.limits import (
    AT_THE_BOUND,
    MOST_NOISE,
    NEGLIGIBLE_DROP,
    End,
    ProfileLimits,
)

_FIRST_STEP = 0.02  # of a standard error, or of the way covered so far if that is more
_GROWTH = 3.0
_MOST_STEPS = 20  # by then the way is 10⁸ times as long
_SHARE_OF_GAP = 0.9  # the longest step towards a bound
_RESOLUTION = 1e-7  # in standard errors
_ITERATIONS = 50
_FAR_BELOW = -10.0  # in log-likelihood: what stands for a value that has no height


class _HeldProfile:
    """The profile of coordinate j less ``goal``. ``u`` is the last point found above the goal."""

    def __init__(self, problem: Problem, j: int, goal: float, known: Array) -> None:
        self.problem = problem
        self.j = j
        self.goal = goal
        self.known = known
        self.u = known[0]
        self.height = float(problem.value(known[:1])[0])

    def surplus(self, value: float) -> float:
        starts = np.vstack([self.u, self.known])
        starts[:, self.j] = value
        is_held = np.arange(starts.shape[1]) == self.j
        held = self.problem[np.zeros(len(starts), int)].fix(is_held, starts)
        found = maximise(held, starts, _ITERATIONS)
        heights = np.where(found.noise < MOST_NOISE, found.value, -np.inf)
        best = heights.argmax()
        if heights[best] >= self.goal:
            self.u = found.u[best]
            self.height = heights[best]
        elif at_end_of_range(held, found.u, found.gradient)[best].any():
            return _FAR_BELOW  # the others cannot follow, so the fall is no evidence
        return float(max(heights[best] - self.goal, _FAR_BELOW))

    def ended(self, end: End, value: float) -> ProfileLimits:
        return ProfileLimits.single(end, value, self.u, self.height)


@np.errstate(all="ignore")
def follow_by_holding(
    problem: Problem, j: int, sign: float, known: Array, scale: float, goal: float
) -> ProfileLimits | None:
    """Find where the profile falls to ``goal``, or return None if this gets no further.

    ``known`` (K, p) are points above the goal, of which the first is the furthest towards ``sign``.
    ``scale`` is about a standard error. The limit is given as a value of the coordinate.
    """
    profile = _HeldProfile(problem, j, goal, known)
    bound = problem.bound(np.array([[sign]]))[0, j]
    inside = known[0, j]
    step = _FIRST_STEP * max(scale, np.ptp(known[:, j]))
    for _ in range(_MOST_STEPS):
        gap = abs(bound - inside)
        if gap < AT_THE_BOUND * scale:
            return profile.ended(End.bound, bound)
        value = inside + sign * min(step, _SHARE_OF_GAP * gap)
        surplus = profile.surplus(value)
        if surplus == _FAR_BELOW:
            return None
        if surplus < 0:
            if profile.surplus(inside) < 0:
                return None
            limit = brentq(profile.surplus, inside, value, xtol=_RESOLUTION * scale, disp=False)
            is_crossing = profile.height - goal < NEGLIGIBLE_DROP
            return profile.ended(End.found, limit) if is_crossing else None
        inside = value
        step *= _GROWTH
    return profile.ended(End.infinite, inside)
