"""Finds, by values alone, the single effects that have gone so far that they no longer matter.

Far out the derivatives may be all rounding error, and look like those at a maximum. So each effect
is moved along the line to its *origin*, a value that owes nothing to the data, on its log scale if
it has a bound. The effects of one colour share no row, and so are all tried at once.
"""

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics import tolerances
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.sparse.structure import EffectStructure

# Shares of the way to the origin. A parabola that loses ``FALL`` over all of it loses more than is
# negligible over the first.
NEARBY = 0.03
_WAY_BACK = np.linspace(0, 1, 25)[1:]


class Retreat:
    """The lines from the effects of a point ``u`` (p,) to those of the ``origin`` (p,).

    Attributes
    ----------
    outward
        The side (e,), -1 or 1, that leads away from the origin.
    """

    def __init__(self, structure: EffectStructure, u: Array, origin: Array) -> None:
        self._structure = structure
        self._u = u
        self._before = structure.form.addends(u)
        x = u[structure.effects]
        start = origin[structure.effects]
        lower = structure.lower
        upper = structure.upper
        self._transform = LogTransform.at(x[None], lower[None], upper[None])
        from_below = np.where(np.isfinite(lower), np.log((start - lower) / (x - lower)), 0.0)
        from_above = np.where(np.isfinite(upper), np.log((upper - x) / (upper - start)), 0.0)
        on_log_scale = (from_below + from_above) * self._transform.slope[0]
        self._step = np.where(self._transform.curved[0], on_log_scale, start - x)
        self.outward = np.sign(x - start).astype(int)

    def point(self, shares: Array) -> Array:
        """Return the point (p,) with each effect its share (e,) of the way back."""
        moved = self._transform.move((shares * self._step)[None, None])[0, 0]
        return self._structure.with_effects(
            self._u, np.where(shares == 0, self._transform.u[0], moved)
        )

    def gains(self, share: float, among: Array) -> Array:
        """Return what each of some effects (e,) gains by going so far back, by itself."""
        gains = np.zeros(len(among))
        for blocks in self._structure.singles:
            own = among & (blocks.of_effect < blocks.count)
            if own.any():
                addends = self._structure.form.addends(self.point(share * own))
                gains[own] = blocks.over_addends(addends - self._before)[blocks.of_effect[own]]
        return gains

    def is_level(self, among: Array) -> Array:
        """Mark those of some effects (e,) that change nothing by a short move either way."""
        for share in (NEARBY, -NEARBY):
            among = among & (np.abs(self.gains(share, among)) < tolerances.NEGLIGIBLE)
        return among

    def has_faded(self, among: Array) -> Array:
        """Mark those of some effects (e,) that are level here, and clearly lower at the origin."""
        is_level = self.is_level(among)
        return is_level & (self.gains(1.0, is_level) < -tolerances.FALL)


@np.errstate(all="ignore")
def back_from_plateaus(structure: EffectStructure, u: Array, origin: Array) -> Array | None:
    """Return a higher point (p,), if some effects have overshot their maxima onto level ground.

    One that ran off while the other coordinates were elsewhere has no slope left to come back by.
    """
    retreat = Retreat(structure, u, origin)
    is_level = retreat.is_level(np.ones(len(structure.effects), bool))
    gains = np.array([retreat.gains(share, is_level) for share in _WAY_BACK])
    gains[~np.isfinite(gains)] = -np.inf
    has_overshot = gains.max(0) > tolerances.NEGLIGIBLE
    if not has_overshot.any():
        return None
    # Effects that share a row are left to a later round.
    colours = structure.form.colours
    has_overshot &= colours == colours[gains.max(0).argmax()]
    return retreat.point(np.where(has_overshot, _WAY_BACK[gains.argmax(0)], 0.0))
