"""The verdict on the effects, given the common coordinates.

Thousands of effects may be irregular, so none is probed by itself. Each pivot of the information
is judged, all of them at once:

- It has *faded*, on its way to a bound or a limit, if its values say so: see ``retreats``.
- It is on a *bound* if Newton's step still takes a good share of the gap.
- It is on its way to a *limit* if that step still changes its curvature. At a regular maximum the
  step is by now nothing. A pivot that has already lost all its curvature is on its way to a limit
  if the likelihood falls along it in one direction only.
- It is on a *ridge* if it is flat otherwise, and the likelihood is as high with it held elsewhere.

Whatever fits none of these and is no regular maximum leaves the whole point undecided.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, own_data
from ppmle.core.reasons import Reason
from ppmle.core.status import NO_MAXIMUM, UNIDENTIFIED
from ppmle.numerics import tolerances
from ppmle.numerics.sparse.climbing import Climb, Climber, Slope
from ppmle.numerics.sparse.factors import FLAT, Factors
from ppmle.numerics.sparse.retreats import NEARBY, Retreat
from ppmle.numerics.sparse.structure import EffectStructure

_CLOSING = 0.1  # e-folds of the gap from a bound, in one Newton step
# The change in a pivot's logarithm over one Newton step. It is about 1 on the way to a limit.
_FADING = 0.1
_STEPS_ON = 3  # Newton steps: how far a limit is followed, to show what moves with it
_REVIVED = 1e-4  # the weight of the information at the origin, where no row has faded yet
# Steps along a flat pivot, in sizes of its effect. They double, so that none overshoots by much.
_LADDER = 2.0 ** np.arange(-5, 2)
# The curvature along a straight ridge, for a step of unit length on a unit diagonal: the square of
# the rounding error in its direction.
_NO_CURVATURE = 1e-20
# In errors of one coordinate whose fellows are known. What moves with it may be far less well
# known, and must move enough to show. Each step mixes all the ridges at random, and so may cancel
# in some quantity: two are taken.
FAR_ALONG_RIDGE = 1e4
_SHARE_OF_GAP = 0.3  # the longest step along a ridge, on the log scale of a bounded effect

_UNSETTLED = "did not settle at a maximum"
_EXACT_FIT = (
    "fit some rows to the last digit, as when a group with one value has a scale of its own. Drop "
    "such groups"
)
_ILL_CONDITIONED = (
    "are too nearly collinear to tell a maximum from a ridge. Centre the covariates that they "
    "multiply"
)


class Undecided(Exception):
    """Says what the effects do that keeps them from having a verdict."""


@dataclass(frozen=True)
class EffectFindings:
    """What each effect gave rise to.

    Attributes
    ----------
    u
        The point (p,), after a last Newton step in the regular effects.
    reasons, direction
        As in ``Verdict``, with shape (e,).
    equivalent_points
        Pairs of a status code and a point (p,) that fits as well.
    factors
        Those of the information in the regular effects.
    """

    u: Array
    reasons: Array
    direction: Array
    equivalent_points: list[tuple[int, Array]]
    factors: Factors


@np.errstate(all="ignore")
def judge_effects(structure: EffectStructure, top: Climb, origin: Array) -> EffectFindings:
    """Judge the end of a climb. ``origin`` (p,) is a point that owes nothing to the data.

    Raises
    ------
    Undecided
        If the effects are at no maximum, or none that can be told from a ridge.
    """
    return _EffectsExamination(structure, top, origin).run()


class _EffectsExamination:
    """The findings on one point, as they are gathered. Each irregular pivot is then held."""

    def __init__(self, structure: EffectStructure, top: Climb, origin: Array) -> None:
        size = len(structure.effects)
        self.structure = structure
        self.top = top
        self.origin = origin
        self.slope = Slope.at(structure, top.u, np.ones(size, bool))
        self.reasons = np.full(size, Reason.regular)
        self.direction = np.zeros(size, int)
        self.equivalent_points: list[tuple[int, Array]] = []
        self.noise = float(structure.likelihood.noise(top.u[None], own_data())[0])
        self.noise += self.slope.spacing.sum()
        self.margin = tolerances.NEGLIGIBLE + tolerances.BEYOND_NOISE * self.noise
        self.rng = np.random.default_rng(0)
        self.further = top.u  # with each effect that has faded gone on a little

    @property
    def regular(self) -> Array:
        return self.reasons == Reason.regular

    def _factors(self) -> Factors:
        factors = self.structure.factorise(self.slope.entries, self.regular)
        if not factors.definite:
            raise Undecided(_UNSETTLED)
        return factors

    def _point(self, step: Array) -> Array:
        return self.structure.with_effects(self.top.u, self.slope.moved(step))

    def run(self) -> EffectFindings:
        if self.slope.spacing.max() > tolerances.FALL:
            raise Undecided(_EXACT_FIT)
        self._find_bounds(np.zeros(len(self.reasons)))
        self._find_straight_ridges()
        self._find_faded()
        factors = self._factors()
        decrement = self.slope.gradient @ factors.solve(self.slope.gradient)
        if not (np.isfinite(self.top.decrement) and decrement < self.margin):
            raise Undecided(_UNSETTLED)
        flat = factors.flat
        if flat.any():
            self._probe_flat(factors)
            factors = self._factors()
        self._find_limits(factors)
        # Beside a limit, a pivot that is flat here but not at the origin reads only faded rows.
        self.reasons[flat & self._is_beside_limit()] = Reason.finite_limit

        u = self._point(self._factors_of_regular(factors).solve(self.slope.gradient))
        factors = self.structure.factorise(-self.structure.form.derivatives(u)[1], self.regular)
        if factors.flat.any() or not factors.definite:
            raise Undecided(_UNSETTLED)
        return EffectFindings(u, self.reasons, self.direction, self.equivalent_points, factors)

    def _is_beside_limit(self) -> Array:
        """Mark the effects (e,) that are connected to one which is on its way to a limit."""
        groups = self.structure.groups
        return (groups.over_effects(self.reasons == Reason.finite_limit) > 0)[groups.of_effect]

    def _factors_of_regular(self, last: Factors) -> Factors:
        return last if np.array_equal(last.free, self.regular) else self._factors()

    def _find_bounds(self, step: Array) -> None:
        """Mark the effects that are on a bound, or that ``step`` closes in on one."""
        x = self.slope.x
        on_bound = self.regular & (~self.slope.free | (self.slope.closing_in(step) > _CLOSING))
        side = np.where(self.structure.upper - x < x - self.structure.lower, 1, -1)
        self.reasons[on_bound] = Reason.on_bound
        self.direction[on_bound] = side[on_bound]

    def _find_faded(self) -> None:
        """Mark the single effects that have gone so far that they no longer matter."""
        structure = self.structure
        retreat = Retreat(structure, self.top.u, self.origin)
        has_faded = retreat.has_faded(self.regular)
        is_endless = np.isinf(np.where(retreat.outward > 0, structure.upper, structure.lower))
        at_limit = has_faded & is_endless
        self.reasons[has_faded] = Reason.on_bound
        self.reasons[at_limit] = Reason.finite_limit
        self.direction[has_faded] = retreat.outward[has_faded]
        self.further = retreat.point(-NEARBY * has_faded)
        if at_limit.any():
            self.equivalent_points.append((NO_MAXIMUM, retreat.point(-NEARBY * at_limit)))

    @cached_property
    def _tame(self) -> Array:
        """The information (e + m,) at the origin, where no row has faded, scaled to that here."""
        tame = np.nan_to_num(-self.structure.form.derivatives(self.origin)[1], posinf=0, neginf=0)
        here = np.abs(self.slope.diagonal[self.regular]).sum()
        weight = here / np.abs(tame[: len(self.reasons)]).sum()
        return tame * (weight if 0 < weight < np.inf else 1.0)

    def _find_straight_ridges(self) -> None:
        """Mark the pivots that stay flat when the rows that have faded are given some weight."""
        factors = self.structure.factorise(self.slope.entries + _REVIVED * self._tame, self.regular)
        if not (factors.definite and factors.flat.any()):
            return
        step = factors.along(self._random_lengths(factors.flat))
        direction = self.structure.with_effects(np.zeros(self.structure.size), step)
        curvature = self.structure.likelihood.curvature(
            self.top.u[None], own_data(), direction[None, :, None]
        )
        length = np.sum((step / factors.scale)[factors.free] ** 2)
        if not abs(curvature.item()) <= _NO_CURVATURE * length:
            raise Undecided(_ILL_CONDITIONED)
        self._confirm_ridges(factors, factors.flat)

    def _random_lengths(self, marks: Array) -> Array:
        """Return lengths of either sign for some pivots, none of them near zero."""
        return marks * self.rng.choice([-1, 1], len(marks)) * self.rng.uniform(1, 2, len(marks))

    def _confirm_ridges(self, factors: Factors, flat: Array) -> None:
        """Hold some flat pivots elsewhere, and require the other effects to make up for it."""
        for length in (1.0, FAR_ALONG_RIDGE, FAR_ALONG_RIDGE):
            point = self._level_point(factors.along(length * self._random_lengths(flat)), flat)
            if point is not None:
                self.equivalent_points.append((UNIDENTIFIED, point))
            elif length == 1:  # further off, a ridge may have ended or curved out of reach
                raise Undecided(_ILL_CONDITIONED)
        self.reasons[flat] = Reason.ridge

    def _level_point(self, step: Array, held: Array) -> Array | None:
        """Take a step, climb in the effects not ``held``, and return the point if it is level."""
        climber = Climber(self.structure, ~held)
        groups = self.structure.groups
        excess = np.ones(groups.count + 1)
        reach = np.abs(step) / (_SHARE_OF_GAP * self.slope.transform.slope[0])
        np.fmax.at(excess, groups.of_effect, reach)
        start = self._point(step / excess[groups.of_effect])
        if not np.isfinite(climber.value(start)):
            return None
        found = climber.climb(start)
        return found.u if abs(found.value - self.top.value) < self.margin else None

    def _probe_flat(self, factors: Factors) -> None:
        """Tell the flat pivots that have gone far towards a limit from those on a curved ridge."""
        # Towards its origin and away from it, so that pivots which ran off together return so.
        offset = self.slope.x - self.origin[self.structure.effects]
        outward = np.copysign(1 + np.abs(offset) / factors.scale, offset)
        lengths = np.where(factors.flat, outward, 0.0)
        falls_within = self._falls(factors, -lengths)
        falls_beyond = self._falls(factors, lengths)
        at_limit = falls_within != falls_beyond
        onward = np.where(at_limit, np.where(falls_beyond, -lengths, lengths), 0.0)
        if at_limit.any():
            self._confirm_limits(at_limit, factors, _LADDER[0] * onward)
        if (factors.flat & ~at_limit).any():
            self._confirm_ridges(factors, factors.flat & ~at_limit)

    def _falls(self, factors: Factors, lengths: Array) -> Array:
        """Mark the pivots (e,) along which the likelihood comes to fall, as all go on together."""
        has_fallen = np.zeros(len(lengths), bool)
        for share in _LADDER:
            going = np.where(has_fallen, 0.0, share * lengths)
            gradient, _ = self.structure.form.derivatives(self._point(factors.along(going)))
            has_fallen |= factors.slopes(np.nan_to_num(gradient)) * going < -self.margin
        return has_fallen

    def _find_limits(self, factors: Factors) -> None:
        """Take one more Newton step, and mark the pivots that it changes."""
        lengths = factors.slopes(self.slope.gradient) * factors.weights
        step = factors.along(lengths)
        point = np.where(self.further == self.top.u, self._point(step), self.further)
        there = Slope.at(self.structure, point, self.regular)
        after = self.structure.factorise(there.entries, self.regular, factors.order)
        change = np.log(after.pivots / factors.pivots * (factors.scale / after.scale) ** 2)
        self._find_bounds(step)
        curvature = factors.pivots / factors.scale**2
        has_no_effect = curvature * (1 + self.slope.x**2) < tolerances.NEGLIGIBLE
        has_faded = has_no_effect & (curvature < FLAT * np.abs(self._tame[: len(step)]))
        is_changing = ~(np.abs(change) < _FADING)
        is_fading = self.regular & (is_changing | (has_faded & self._is_beside_limit()))
        if is_fading.any():
            # One whose rows another has taken to a limit may have no step left, yet is not known.
            usual = 1 / np.sqrt(np.abs(self._tame[: len(step)]))
            usual = np.minimum(
                usual, np.minimum(1 + np.abs(self.slope.x), self.slope.transform.slope[0])
            )
            onward = np.maximum(_STEPS_ON * np.abs(lengths), usual / factors.scale)
            self._confirm_limits(
                is_fading, factors, np.where(is_fading, np.copysign(onward, lengths), 0.0)
            )

    def _confirm_limits(self, at_limit: Array, factors: Factors, lengths: Array) -> None:
        """Go on along some pivots, and require the likelihood to have levelled off."""
        step = factors.along(lengths)
        further = self._point(step)
        gain = self.structure.likelihood.value(further[None], own_data())[0] - self.top.value
        if not -self.margin - tolerances.SHALLOW < gain < tolerances.FALL:
            raise Undecided(_UNSETTLED)
        self.equivalent_points.append((NO_MAXIMUM, further))
        self.reasons[at_limit] = Reason.finite_limit
        self.direction[at_limit] = np.sign(step[at_limit])
