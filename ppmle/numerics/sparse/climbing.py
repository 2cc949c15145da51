"""Maximises the effects with the common coordinates held, by a sparse Newton's method.

Among thousands of groups some are always far from their parabolas, and one length of step would not
do for all. So each connected set of effects has a line search of its own. Crossed factors form one
such set. Where its step has to be cut or stretched, each effect is then moved singly as well.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array, own_data
from ppmle.numerics import tolerances
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.sparse.factors import Factors
from ppmle.numerics.sparse.structure import Blocks, EffectStructure

_ITERATIONS = 100

# Twice the gain, in log-likelihood, that is expected of one pivot's step.
_AT_REST = 1e-14  # it is not moved for less; so one that runs off stops well short of underflow
_STALLED = 0.9  # the share of the sum of those that is left by a step which got nowhere
_LEAST_PIVOT = 1e-13  # for the step of a flat pivot, which may be on its way to a limit
_OFF_SADDLE = 0.5  # the step along an upward curve, in its own standard errors
_SAME_FACTORS = 0.05  # relative: entries that have changed by less steer as well as new ones would

# Gains, as shares of what the slope alone would give. A parabola gives a half.
_ENOUGH = 0.1
_RICH = 0.57
_CUT = 0.25
_MOST_CUTS = 12
_DOUBLINGS = 4
_LEAST_FURTHER_GAIN = 1e-13  # in log-likelihood: no step is doubled for less
_REACH = 5.0  # of a step on a log scale

# In log-likelihood: what rounding one effect may cost before its neighbours count as spiking.
_LAST_DIGITS = 1e-6


@dataclass(frozen=True)
class Slope:
    """The likelihood around one point, in the effects and on their log scales.

    Attributes
    ----------
    gradient
        It is zero (e,) where an effect is not ``free``.
    entries
        Those of the information (e + m,).
    is_finite
        Whether every free effect has a slope and a curvature.
    """

    transform: LogTransform
    gradient: Array
    entries: Array
    free: Array
    is_finite: bool

    @classmethod
    def at(cls, structure: EffectStructure, u: Array, movable: Array) -> "Slope":
        """Take the derivatives at ``u`` (p,), of which the effects marked ``movable`` may move."""
        x = u[structure.effects]
        gradient, hessian = structure.form.derivatives(u)
        on_lower = (x <= structure.lower) & ~(gradient > 0)
        on_upper = (x >= structure.upper) & ~(gradient < 0)
        free = movable & ~on_lower & ~on_upper
        is_finite = np.isfinite(gradient) & np.isfinite(hessian[: len(x)])
        gradient = np.where(free & is_finite, gradient, 0.0)
        own = np.where(is_finite, -hessian[: len(x)], 0.0)

        transform = LogTransform.at(x[None], structure.lower[None], structure.upper[None])
        if transform.curved.any():
            # Just off a bound and pushed away from it, the log scale would creep.
            transform.curved &= ~((own > 0) & (gradient * transform.relative_curvature > own))
            own = own - gradient * transform.relative_curvature[0]
            # Where the likelihood is straight on that scale, its slope sets the step.
            least = np.abs(gradient) / (_REACH * transform.slope[0])
            own = np.where(np.abs(own) < least, least, own)
        entries = np.r_[own, -hessian[len(x) :]]
        return cls(transform, gradient, entries, free, bool((is_finite | ~free).all()))

    @property
    def x(self) -> Array:
        """The effects (e,)."""
        return self.transform.u[0]

    @property
    def diagonal(self) -> Array:
        """That of the information (e,)."""
        return self.entries[: len(self.gradient)]

    @property
    def spacing(self) -> Array:
        """What the rounding of each effect (e,) may cost, in log-likelihood."""
        return np.where(self.free, (EPS * self.x) ** 2 * np.abs(self.diagonal), 0.0)

    def moved(self, step: Array) -> Array:
        """Return the effects (e,) after a step."""
        return self.transform.move(step[None, None])[0, 0]

    def closing_in(self, step: Array) -> Array:
        """Return how many e-folds (e,) a step takes off each gap from the nearer bound."""
        below = self.x - self.transform.lower[0]
        above = self.transform.upper[0] - self.x
        return np.where(above < below, step / above, -step / below)


@dataclass(frozen=True)
class Climb:
    """Where the effects came to rest.

    Attributes
    ----------
    u
        All the coordinates (p,).
    decrement
        Twice the gain that one more Newton step predicts.
    spiking
        Marks the effects (e,) that were closing in on a bound when the arithmetic gave out, with
        the likelihood still rising steeply.
    """

    u: Array
    value: float
    decrement: float
    spiking: Array


class Climber:
    """Climbs in the effects marked ``movable`` (e,). It keeps its last factors, to use again."""

    def __init__(self, structure: EffectStructure, movable: Array) -> None:
        self.structure = structure
        self.movable = movable
        self._last: Factors | None = None

    def factors(self, slope: Slope, within: float) -> Factors:
        """Return the factors at a point: the last ones, if no entry has changed by this share."""
        last = self._last
        if last is not None and np.array_equal(last.free, slope.free):
            same = last.rescaled(self.structure.places, slope.entries, within)
            if same is not None:
                return same
        self._last = self.structure.factorise(slope.entries, slope.free)
        return self._last

    def value(self, u: Array) -> float:
        """Return the log-likelihood at one point (p,)."""
        return float(self.structure.likelihood.value(u[None], own_data())[0])

    @np.errstate(all="ignore")
    def climb(self, u: Array) -> Climb:
        """Climb from ``u`` (p,), at which the likelihood must be finite."""
        structure = self.structure
        addends = None
        previous = np.inf
        for remaining in range(_ITERATIONS, -1, -1):
            slope = Slope.at(structure, u, self.movable)
            factors = self.factors(slope, _SAME_FACTORS if remaining % 4 != 1 else 0.0)
            step, decrement = _newton_step(slope, factors)
            spiking = _spiking(slope)
            size = 0.0 if addends is None else np.abs(addends).sum()
            has_stalled = _STALLED * previous < decrement < _least_seen(size)
            is_stuck = has_stalled and factors.definite
            if not step.any() or is_stuck or spiking.any() or not remaining:
                break
            previous = decrement
            addends = structure.form.addends(u) if addends is None else addends
            moved, addends, was_plain = self._search(u, addends, slope, step, structure.groups)
            if not (was_plain and factors.definite) and len(structure.singles) > 1:
                for blocks in structure.singles:
                    moved, addends = self.step_singly(moved, addends, blocks)
            if np.array_equal(moved, u):
                break
            u = moved
        return Climb(u, self.value(u), decrement if slope.is_finite else np.inf, spiking)

    def step_singly(self, u: Array, addends: Array, blocks: Blocks) -> tuple[Array, Array]:
        """Take a Newton step in each effect of one colour. Return the point and its addends."""
        slope = Slope.at(self.structure, u, self.movable)
        step = slope.gradient / np.abs(slope.diagonal)
        is_worthwhile = np.isfinite(step) & (step * slope.gradient > _AT_REST)
        step = np.where(is_worthwhile & (blocks.of_effect < blocks.count), step, 0.0)
        return self._search(u, addends, slope, step, blocks)[:2]

    def _search(
        self, u: Array, addends: Array, slope: Slope, step: Array, blocks: Blocks
    ) -> tuple[Array, Array, bool]:
        """Choose a length for each block's step.

        Return the point, its addends, and whether every block took its step as it stood.
        """
        line = _LineSearch(self.structure, u, addends, slope, step, blocks)
        line.run()
        moved = line.point(line.taken)
        if self.structure.likelihood.barrier is not None:
            # A constraint on several coordinates does not show in the addends.
            for _ in range(_MOST_CUTS):
                if np.isfinite(self.value(moved)):
                    break
                line.taken *= _CUT
                moved = line.point(line.taken)
            else:
                return u, addends, False
            line.addends = self.structure.form.addends(moved)
        return moved, line.addends, bool((line.taken == line.is_moving).all())


def _least_seen(size: Array | float) -> Array:
    """Return the least gain that can be measured in a sum of addends of this total size."""
    return np.asarray(tolerances.NEGLIGIBLE + tolerances.WITHIN_NOISE * EPS * size)


def _newton_step(slope: Slope, factors: Factors) -> tuple[Array, float]:
    """Return the step (e,) of the pivots that are not at rest, and the decrement of them all."""
    slopes = factors.slopes(slope.gradient)
    pivots = np.maximum(factors.pivots, _LEAST_PIVOT)
    lengths = slopes / pivots
    gains = slopes * lengths
    lengths[gains < _AT_REST + slope.spacing] = 0.0
    off_saddle = np.copysign(_OFF_SADDLE / np.sqrt(pivots), slopes)
    lengths = np.where(factors.upward & (gains < _OFF_SADDLE**2), off_saddle, lengths)
    return np.nan_to_num(factors.along(lengths)), float(gains.sum())


def _spiking(slope: Slope) -> Array:
    """Mark the effects (e,) that still rise steeply towards a bound, with no digits left."""
    scale = slope.transform.slope[0]
    efolds = slope.closing_in(slope.gradient / np.abs(slope.diagonal))
    is_steep = np.abs(slope.gradient) * scale > tolerances.STEEP
    is_exhausted = (slope.spacing.max() > _LAST_DIGITS) | (scale < 1 / tolerances.VAST)
    return slope.transform.curved[0] & is_steep & (efolds > 1) & is_exhausted


class _LineSearch:
    """The search along one step, with a length for each block.

    Attributes
    ----------
    taken, addends
        The best length so far for each block, and the addends there.
    """

    def __init__(
        self,
        structure: EffectStructure,
        u: Array,
        addends: Array,
        slope: Slope,
        step: Array,
        blocks: Blocks,
    ) -> None:
        self._structure = structure
        self._u = u
        self._before = addends
        self._slope = slope
        self._step = step
        self._blocks = blocks
        self._rise = blocks.over_effects(slope.gradient * step)
        self._gain = np.zeros(blocks.count + 1)
        self.is_moving = blocks.over_effects(step != 0) > 0
        self.taken = np.zeros(blocks.count + 1)
        self.addends = addends

    def point(self, lengths: Array) -> Array:
        """Return the coordinates (p,) after steps of these lengths."""
        step = self._step * lengths[self._blocks.of_effect]
        effects = np.where(step == 0, self._slope.x, self._slope.moved(step))
        return self._structure.with_effects(self._u, effects)

    def _longest(self, limits: Array) -> Array:
        """Return the length for each block at which no effect moves by more than its limit."""
        excess = np.zeros(len(self.taken))
        np.fmax.at(excess, self._blocks.of_effect, np.abs(self._step) / limits)
        return 1 / excess

    def _try(self, wanted: Array, lengths: Array, least_gain: Array) -> Array:
        """Try lengths for the ``wanted`` blocks; keep and mark those that gain so much."""
        addends = self._structure.form.addends(self.point(np.where(wanted, lengths, 0.0)))
        gain = self._blocks.over_addends(addends - self._before)
        is_kept = wanted & np.isfinite(gain) & (gain >= least_gain)
        self.taken[is_kept] = lengths[is_kept]
        self._gain[is_kept] = gain[is_kept]
        self.addends = np.where(is_kept[self._blocks.of_addend], addends, self.addends)
        return is_kept

    def run(self) -> None:
        """Cut each step until it gains enough, and double it while it gains more."""
        within_reach = self._longest(_REACH * self._slope.transform.slope[0])
        lengths = np.minimum(1.0, within_reach)
        # A gain too small to measure is taken on the gradient's word.
        least_seen = _least_seen(self._blocks.over_addends(np.abs(self._before)))
        slack = np.where(self._rise < least_seen, least_seen, 0.0)
        waiting = self.is_moving.copy()
        for number in range(_MOST_CUTS):
            if not waiting.any():
                break
            if (
                number == 1
            ):  # from a level stretch, Newton's step can be any number of times too long
                lengths = np.minimum(lengths, self._longest(1 + np.abs(self._slope.x)))
            waiting &= ~self._try(waiting, lengths, _ENOUGH * lengths * self._rise - slack)
            lengths = lengths * _CUT

        growing = (self.taken == 1) & (self._gain > _RICH * self._rise)
        for _ in range(_DOUBLINGS):
            growing &= (self._gain > _LEAST_FURTHER_GAIN) & (2 * self.taken <= within_reach)
            if not growing.any():
                break
            growing = self._try(growing, 2 * self.taken, self._gain + _LEAST_FURTHER_GAIN)
