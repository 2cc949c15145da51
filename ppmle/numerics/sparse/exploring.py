"""Looks for a higher maximum in each effect by itself, as a heavy-tailed likelihood may have.

Starts that are dispersed in all the effects at once would never find the best of thousands of
choices. But effects of one colour share no row, so each can try many starts and keep its own best.
"""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics import tolerances
from ppmle.numerics.sparse.climbing import Climber, Slope
from ppmle.numerics.sparse.structure import Blocks, EffectStructure

_DISTANCES = 1.6 ** np.arange(1, 13)  # of the starts, in standard errors given the other effects
_CONCAVE_WITHIN = 1e-6  # relative: slopes are differences of values, and so have few digits
_ITERATIONS = 12  # enough to show which maximum is the higher
_FURTHEST = 10.0  # e-folds, on the log scale of a bounded effect


@np.errstate(all="ignore")
def higher_effects(structure: EffectStructure, u: Array) -> Array | None:
    """Return a point (p,) with some effects at higher maxima than at ``u``, if any is found."""
    climber = Climber(structure, np.ones(len(structure.effects), bool))
    best = u
    for blocks in structure.singles:
        best = _explore(climber, blocks, best)
    is_higher = best is not u and climber.value(best) > climber.value(u) + tolerances.SHALLOW
    return best if is_higher else None


def _explore(climber: Climber, blocks: Blocks, u: Array) -> Array:
    """Climb from the starts at which the likelihood has shown itself not to be concave."""
    structure = climber.structure
    slope = Slope.at(structure, u, climber.movable)
    errors = 1 / np.sqrt(slope.diagonal)
    errors = np.minimum(errors, _FURTHEST / _DISTANCES[-1] * slope.transform.slope[0])
    errors = np.where(np.isfinite(errors) & (blocks.of_effect < blocks.count), errors, 0.0)
    before = structure.form.addends(u)
    best = u
    best_gain = np.full(blocks.count + 1, tolerances.SHALLOW)
    for side in (-1, 1):
        last_distance = 0.0
        last_gain = np.zeros(len(best_gain))
        steepest = np.zeros(len(best_gain))
        for distance in _DISTANCES:
            start = structure.with_effects(u, slope.moved(side * distance * errors))
            addends = structure.form.addends(start)
            gain = blocks.over_addends(addends - before)
            rate = (gain - last_gain) / (distance - last_distance)
            has_eased = np.isfinite(rate) & (rate > steepest + _CONCAVE_WITHIN * (1 - gain))
            last_distance = distance
            last_gain = gain
            steepest = np.fmin(steepest, rate)
            if not has_eased.any():
                continue
            found, addends = _climb_singly(climber, blocks, start, addends)
            gain = blocks.over_addends(addends - before)
            is_better = has_eased & np.isfinite(gain) & (gain > best_gain)
            if is_better.any():
                best_gain[is_better] = gain[is_better]
                improved = structure.effects[is_better[blocks.of_effect]]
                best = best.copy()
                best[improved] = found[improved]
    return best


def _climb_singly(
    climber: Climber, blocks: Blocks, u: Array, addends: Array
) -> tuple[Array, Array]:
    for _ in range(_ITERATIONS):
        moved, addends = climber.step_singly(u, addends, blocks)
        if np.array_equal(moved, u):
            break
        u = moved
    return u, addends
