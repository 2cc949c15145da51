"""Steps by the gradient's signs alone, for a far start in very many coordinates.

Where the coordinates are wrong by many different orders of magnitude, no quadratic model holds
for long, and each of Newton's dear iterations mends little. Here each coordinate has a step of its
own, which grows while its slope keeps its sign and shrinks when that changes, so all find their
sizes at once. This is Rprop (Riedmiller and Braun, 1993). It only proposes a higher point.
"""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.precision import has_height, rounding_noise

# The coordinates with a log scale go first, since wide enough scales tame most densities.
_STEPS_OF_SCALES = 25
_STEPS_OF_ALL = 100
_TRIED_EVERY = 5  # steps: the value is needed only to choose among the points
_GROWTH = 1.5
_SHRINKAGE = 0.5
_FIRST_SHARE = 0.1  # of a coordinate's size, or of Newton's step for it
_FIRST_EFOLDS = 0.5
_MOST_EFOLDS = 1.0


def climb_by_signs(problem: Problem, state: Ascent, curved: Array, members: Array) -> Array:
    """Move some members to higher points, updating ``state``; return those that moved.

    ``curved`` (B, p) marks the coordinates that move on a log scale.
    """
    problem = problem[members]
    u = state.u[members]
    before = state.value[members]
    curved = curved[members] & (problem.lower < u) & (u < problem.upper)
    sizes = np.abs(np.where(u == 0, state.step[members], u))
    lengths = np.where(curved, _FIRST_EFOLDS, _FIRST_SHARE * sizes)
    value = before
    if curved.any():
        u, value = _highest_on_walk(problem, u, value, curved, lengths * curved, _STEPS_OF_SCALES)
    u, value = _highest_on_walk(problem, u, value, curved, lengths, _STEPS_OF_ALL)

    noise = rounding_noise(problem, u, value)
    has_gained = value - tolerances.WITHIN_NOISE * noise > before
    has_gained &= has_height(problem, value, noise)
    moved = members[has_gained]
    state.u[moved] = u[has_gained]
    state.value[moved] = value[has_gained]
    state.decrement[moved] = np.inf
    state.noise[moved] = np.nan
    return moved


def _highest_on_walk(
    problem: Problem, u: Array, value: Array, curved: Array, lengths: Array, count: int
) -> tuple[Array, Array]:
    """Take ``count`` steps, at first of these ``lengths``; return the best points and values."""
    best = u
    last_signs = np.zeros_like(u)
    for number in range(1, count + 1):
        is_inside = (problem.lower < u) & (u < problem.upper)
        transform = LogTransform(u, problem.lower, problem.upper, curved & is_inside)
        gradient = problem.likelihood.gradient(u, problem.data_index)
        # A sign never fades, and would lead so far towards a limit that it looked like a ridge.
        sizes = np.where(transform.curved, transform.slope, np.abs(u) + lengths)
        signs = np.where(np.abs(gradient) * sizes > tolerances.FALL, np.sign(gradient), 0.0)
        has_turned = signs * last_signs < 0
        growth = np.where(signs * last_signs > 0, _GROWTH, 1.0)
        lengths = lengths * np.where(has_turned, _SHRINKAGE, growth)
        lengths = np.where(curved, np.minimum(lengths, _MOST_EFOLDS), lengths)
        last_signs = np.where(has_turned, 0.0, signs)
        step = last_signs * lengths * np.where(transform.curved, transform.slope, 1.0)
        u = transform.move(step[:, None])[:, 0]
        if number % _TRIED_EVERY == 0:
            tried = problem.value(u)
            is_higher = (tried > value) & (tried < np.inf)
            best = np.where(is_higher[:, None], u, best)
            value = np.where(is_higher, tried, value)
    return best, value
