"""Climbs that went on until the arithmetic gave out.

Such a climb is on a spike, or on the way to a finite limit, or has merely strayed. Its last point
cannot say which, being lost in rounding. So the coordinate that ran away is pulled back until the
likelihood can be trusted again, and the *steepness* of its profile is measured there: the rise for
each e-fold of the coordinate's size, or of its gap from a bound.
"""

from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.precision import (
    at_end_of_range,
    has_height,
    jitter,
    rounding_noise,
    slope_per_efold,
)

# A coordinate is pulled back by this factor at a time. One that acts through an exponential, and so
# quiets the noise a hundredfold when it is halved, is only halved.
_FACTOR = 16.0
_FACTOR_IF_EXPONENTIAL = 2.0
_TRIAL_FACTORS = np.array([1 / 2, 2, 1 / 256, 256])
_EXPONENTIAL = 1e-2
_QUIETER = 0.9  # the share of the noise that is left, at most, if a trial has found its source
_OVER_JITTER = 3  # the analysis of the noise counts this much more than a trial, which is erratic
_HALF_A_SPIKE = 0.5  # the rise for each e-fold is 1 where a density shrinks onto one row
_LEAP = 0.3  # of a coordinate's size
_MOST_STEPS = 8
_SHARES_OF_STEP = (1 / 2, 1 / 4, 1 / 8)
_ITERATIONS = 50


@dataclass
class Runaways(Batched):
    """For each climb, the one coordinate that ``column`` gives, and the way back along it.

    It is pulled back by multiplying its distance from ``origin`` by ``factor``.
    """

    column: Array
    origin: Array
    factor: Array

    @classmethod
    def towards(cls, problem: Problem, column: Array, side: Array) -> "Runaways":
        """Describe coordinates that run towards the bound, or the infinity, on their ``side``."""
        chosen = (np.arange(len(column)), column)
        ahead = problem.bound(side[:, None])[chosen]
        behind = problem.bound(-side[:, None])[chosen]
        origin = np.select([np.isfinite(ahead), np.isfinite(behind)], [ahead, behind], 0.0)
        return cls(column, origin, np.where(np.isfinite(ahead), _FACTOR, 1 / _FACTOR))

    def marks(self, size: int) -> Array:
        """Mark the coordinates (B, p)."""
        return np.arange(size) == self.column[:, None]

    def outward(self, u: Array) -> Array:
        """Return the change in each coordinate (B,) for one more e-fold."""
        distance = u[np.arange(len(u)), self.column] - self.origin
        return np.where(self.factor < 1, distance, -distance)

    def steepness(self, ascent: Ascent) -> Array:
        """Return the rise (B,) for one more e-fold, with the other coordinates at their best."""
        slope = ascent.gradient[np.arange(len(ascent.u)), self.column]
        return np.where(ascent.converged, slope * self.outward(ascent.u), np.nan)

    def steepness_and_before(self, problem: Problem, held: Ascent) -> tuple[Array, Array]:
        """Return that rise (B,) at the ``held`` points, and a step back from them.

        The others may be too ill-conditioned to maximise, as a nearly singular covariance's are.
        They are then left where they are, and a steep rise over the next step and the last counts.
        """
        steepness = self.steepness(held)
        before = self.steepness(self.held(problem, held.u, back=True))
        members = np.flatnonzero(~held.converged & np.isfinite(held.value))
        if not members.size:
            return steepness, before
        some = self[members]
        problem = problem[members]
        here = held[members]
        ahead = some._stepped_back(problem, here.u, -1)
        value = problem.value(ahead)
        height = value - tolerances.WITHIN_NOISE * rounding_noise(problem, ahead, value)
        efolds = np.abs(np.log(some.factor))
        next_rise = (height - here.value) / efolds
        last_rise = (here.value - problem.value(some._stepped_back(problem, here.u, 1))) / efolds
        is_steep = np.isfinite(height) & (np.minimum(next_rise, last_rise) > _HALF_A_SPIKE)
        steepness[members[is_steep]] = next_rise[is_steep]
        before[members[is_steep]] = last_rise[is_steep]
        return steepness, before

    def held(self, problem: Problem, u: Array, *, back: bool) -> Ascent:
        """Maximise the other coordinates, with these held where they are or one step back."""
        if back:
            u = self._stepped_back(problem, u, 1)
        return maximise(problem.fix(self.marks(u.shape[1]), u), u, _ITERATIONS)

    def _stepped_back(self, problem: Problem, u: Array, count: int) -> Array:
        origin = self.origin[:, None]
        moved = origin + (u - origin) * self.factor[:, None] ** count
        return np.clip(np.where(self.marks(u.shape[1]), moved, u), problem.lower, problem.upper)


@np.errstate(all="ignore")
def is_exhausted(problem: Problem, ascent: Ascent) -> Array:
    """Mark the climbs (B,) that the arithmetic stopped."""
    is_out_of_range = _out_of_range(problem, ascent).any(-1)
    stopped = _is_drowned(problem, ascent) | is_out_of_range | broke_barrier(ascent).any(-1)
    return np.isfinite(ascent.value) & stopped


def _is_drowned(problem: Problem, ascent: Ascent) -> Array:
    """Mark the climbs (B,) that have no height, or that noise stopped on a steep slope."""
    is_steep = slope_per_efold(problem, ascent.u, ascent.gradient) > _HALF_A_SPIKE
    would_leap = np.abs(ascent.step) > _LEAP * np.abs(ascent.u)
    was_climbing = (is_steep & would_leap).any(-1) & ascent.converged
    is_cut_short = was_climbing & (ascent.noise > tolerances.FALL)
    return is_cut_short | ~has_height(problem, ascent.value, ascent.noise)


def broke_barrier(ascent: Ascent) -> Array:
    """Mark the coordinates (B, p) on a constraint at which the likelihood is infinite."""
    return ascent.constrained & ~ascent.converged[:, None]


def _out_of_range(problem: Problem, ascent: Ascent) -> Array:
    """Mark the coordinates (B, p) that would go on, but have no digits left to do so."""
    side, gap = problem.nearest_bound(ascent.u)
    steepness = slope_per_efold(problem, ascent.u, ascent.gradient)
    is_touching = (gap > 0) & (gap < tolerances.BEYOND_NOISE * EPS * np.abs(ascent.u))
    is_touching &= ~(side * ascent.gradient <= 0) & ~(steepness < tolerances.STEEP)
    # On a bound that is merely being closed in on, the slope for each e-fold is down to nothing.
    at_end = at_end_of_range(problem, ascent.u, ascent.gradient) & ~(steepness < tolerances.LEVEL)
    return is_touching | at_end


def pull_back(problem: Problem, exhausted: Ascent, runaways: Runaways) -> Ascent:
    """Return the furthest sound point of each climb, with its runaway coordinate held there."""
    ascent = runaways.held(problem, exhausted.u, back=True)
    for _ in range(_MOST_STEPS - 1):
        members = np.flatnonzero(~_is_sound(problem, ascent) & np.isfinite(ascent.value))
        if not members.size:
            break
        ascent[members] = runaways[members].held(problem[members], ascent.u[members], back=True)
    # Where a coordinate acts through an exponential, one step may leap back over a maximum.
    has_leapt = (ascent.noise < tolerances.LEVEL) & (exhausted.noise > tolerances.SHALLOW)
    members = np.flatnonzero(has_leapt & np.isfinite(ascent.value))
    if members.size:
        ascent[members] = _edge_forward(problem[members], ascent[members], runaways[members])
    is_lost = ~np.isfinite(ascent.value)
    ascent[is_lost] = exhausted[is_lost]
    return ascent


def _is_sound(problem: Problem, ascent: Ascent) -> Array:
    is_quiet = np.isfinite(ascent.value) & (ascent.noise < tolerances.SHALLOW)
    return is_quiet & ~_out_of_range(problem, ascent).any(-1)


def _edge_forward(problem: Problem, sound: Ascent, runaways: Runaways) -> Ascent:
    """Bisect the last step back, for the furthest point that is still sound."""
    for share in _SHARES_OF_STEP:
        forward = replace(runaways, factor=runaways.factor**-share)
        tried = forward.held(problem, sound.u, back=True)
        is_sound = _is_sound(problem, tried)
        sound[is_sound] = tried[is_sound]
    return sound


def find_runaways(problem: Problem, ascent: Ascent) -> Runaways:
    """Blame a coordinate that is out of range, or else the one that the noise comes from."""
    u = ascent.u
    members = np.arange(len(u))
    near_side, gap = problem.nearest_bound(u)
    slope = np.nan_to_num(slope_per_efold(problem, u, ascent.gradient)) * ~problem.fixed
    at_end = _out_of_range(problem, ascent)
    column = np.where(at_end.any(-1), at_end.argmax(-1), slope.argmax(-1))
    side = np.where(gap < np.abs(u) / 2, near_side, np.sign(u))
    side = np.where(gap < 1 / tolerances.VAST, near_side, side)
    runaways = Runaways.towards(problem, column, side[members, column])

    noisy = np.flatnonzero(~at_end.any(-1) & _is_drowned(problem, ascent))
    if noisy.size:
        sources, is_found = _sources_of_noise(problem[noisy], ascent[noisy])
        runaways[noisy[is_found]] = sources[is_found]
    return runaways


def _sources_of_noise(problem: Problem, ascent: Ascent) -> tuple[Runaways, Array]:
    """Shrink and stretch each coordinate, and choose what quiets the noise at the least cost."""
    u = ascent.u
    count, size = u.shape
    side, gap = problem.nearest_bound(u)
    columns = np.tile(np.arange(size), len(_TRIAL_FACTORS))
    factors = np.repeat(_TRIAL_FACTORS, size)
    origins = np.where(np.isfinite(gap), problem.bound(side), 0.0)[:, columns]
    moved = origins + (u[:, columns] - origins) * factors
    trials = np.where(np.arange(size) == columns[:, None], moved[..., None], u[:, None])
    trials = np.concatenate([u[:, None], trials], 1)

    every = problem[np.repeat(np.arange(count), trials.shape[1])]
    points = np.clip(trials.reshape(-1, size), every.lower, every.upper)
    values = every.value(points)
    analysed = _OVER_JITTER * rounding_noise(every, points, values)
    noise = np.maximum(analysed, jitter(every, points, values)).reshape(count, -1)
    left = noise[:, 1:] / noise[:, :1]
    values = np.where(left < _QUIETER, values.reshape(count, -1)[:, 1:], -np.inf)

    best = values.argmax(1)
    chosen = (np.arange(count), best)
    is_small_trial = np.abs(np.log(factors[best])) <= np.log(_FACTOR_IF_EXPONENTIAL)
    is_exponential = (
        is_small_trial & (left[chosen] < _EXPONENTIAL) & np.isinf(gap[:, columns][chosen])
    )
    size_of_step = np.where(is_exponential, _FACTOR_IF_EXPONENTIAL, _FACTOR)
    factor = np.where(factors[best] > 1, size_of_step, 1 / size_of_step)
    return Runaways(columns[best], origins[chosen], factor), np.isfinite(values[chosen])
