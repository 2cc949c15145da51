"""Follows the profile of a suspect coordinate each way, to see what the likelihood does.

The steps grow geometrically, and the other coordinates are maximised again after each. A probe ends
once the likelihood has clearly fallen, or has gone far beyond where it should have.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.precision import has_height
from ppmle.numerics.verdict.evidence import SIDES, ProbeEvidence
from ppmle.numerics.verdict.screening import QUADRATIC_WITHIN

_STEPS = 9  # from the first to the last
_MOST_STEPS = 20
_LEAST_GROWTH = 4.0
_ITERATIONS = 100
_MOST_EFOLDS = 20  # towards a bound

# The first step and the last. At a limit the standard errors are vast, so the coordinate's own size
# counts as well.
_FIRST_IN_SIZES = 1 / 3
_FIRST_IN_SIZES_IF_UNCONVERGED = 1 / 2
_SHORTEST_FIRST_IN_ERRORS = 1e-4
_NEAR_IN_SIZES = 2  # up to here the steps grow slowly, so as not to leap over a maximum
_LAST_IN_SIZES = 30
_LAST_IN_ERRORS = (10, 1e3)  # the least and the most
# Where the curvature gives no scale, a probe that has not fallen by then goes on in long strides.
_STRIDES = 4
_STRIDE = 1e3

# When a step says nothing.
_NOISY = 1e-3  # in log-likelihood
_NOISIER = 100  # times the noise at the start
_LAGGING = 100  # a fall of less than so many decrements might yet be climbed
_OVERFLOW = 10  # times the coordinate's size: a value of -inf further out is the formula's fault
_FAR = 2  # steps, after which no climb that fails to converge is believed

_CLEAR_FALL = 1e-3  # in log-likelihood: enough to compare with a parabola


@dataclass
class Probe(Batched):
    """What a probe found, on the way down and on the way up (B, 2).

    Attributes
    ----------
    furthest
        The furthest points (B, 2, p) that were as high as the start.
    highest
        The highest points (B, 2, p).
    """

    evidence: ProbeEvidence
    furthest: Array
    highest: Array


@dataclass
class _Plan(Batched):
    """Steps that grow from ``first`` to ``last``, and then stride to ``end``.

    Attributes
    ----------
    probed
        Marks the coordinate (B, p).
    following
        How far the other coordinates (B, p) are expected to move for each unit of it.
    size
        Its own size, or its gap from a bound if that is less.
    error, conditional_error
        Its standard error, and the one that it would have were the others known.
    """

    probed: Array
    following: Array
    size: Array
    first: Array
    growth: Array
    last: Array
    end: Array
    error: Array
    conditional_error: Array


def probe_profile(
    problem: Problem, top: Ascent, probed: Array, covariance: Array, curvature: Array
) -> Probe:
    """Probe the one coordinate of each member that ``probed`` (B, p) marks.

    ``covariance`` (B, p) is that coordinate's row of the covariance, however vast, and
    ``curvature`` (B,) its own second derivative.
    """
    count = len(probed)
    at = top.u[probed]
    room = np.stack([at - problem.lower[probed], problem.upper[probed] - at], 1)
    plan = _plan(top, probed, room.min(1), covariance, curvature)

    pairs = np.arange(2 * count).reshape(count, 2)
    twice = pairs.ravel() // 2
    both_ways = plan[twice]
    both_ways.first *= np.tile(SIDES, count)
    probe = _one_way(problem[twice], top[twice], both_ways)[pairs]
    probe.evidence.room = room / plan.conditional_error[:, None]
    return probe


def _plan(top: Ascent, probed: Array, gap: Array, covariance: Array, curvature: Array) -> _Plan:
    size = np.minimum(np.abs(top.u[probed]), np.where(gap > 0, gap, np.inf))
    conditional = 1 / np.sqrt(np.abs(curvature))
    has_curvature = (conditional > 0) & (conditional < np.inf)
    conditional = np.where(has_curvature, conditional, np.where(size > 0, size, 1.0))
    error = np.where(covariance[probed] > 0, np.sqrt(covariance[probed]), np.inf)

    shortest = _SHORTEST_FIRST_IN_ERRORS * conditional
    first = np.maximum(_FIRST_IN_SIZES * size, np.where(gap < shortest, shortest, 0.0))
    first = np.where(size > 0, first, conditional)
    first = np.minimum(first, error)
    first = np.where(top.converged, first, np.maximum(first, _FIRST_IN_SIZES_IF_UNCONVERGED * size))

    least, most = np.outer(_LAST_IN_ERRORS, conditional)
    last = np.maximum(_LAST_IN_SIZES * size, np.clip(error, least, most))
    # Right beside a bound at which a formula is 0 / 0, the curvature is rounding error.
    has_scale = has_curvature & ~((gap > 0) & (gap < tolerances.BESIDE_BOUND * conditional))
    end = np.where(has_scale, last, last * _STRIDE**_STRIDES)
    growth = np.maximum((last / first) ** (1 / (_STEPS - 1)), _LEAST_GROWTH)
    following = np.nan_to_num(covariance / covariance[probed][:, None], posinf=0, neginf=0)
    return _Plan(probed, following, size, first, growth, last, end, error, conditional)


def _one_way(problem: Problem, top: Ascent, plan: _Plan) -> Probe:
    count = len(plan.first)
    probed = plan.probed
    probe = Probe(ProbeEvidence.blank((count,)), top.u.copy(), top.u.copy())
    here = top.u.copy()
    following = plan.following.copy()
    # Away from a bound a step is taken as it is; towards one, it closes in on it.
    transform = LogTransform.at(top.u, problem.lower, problem.upper)
    transform.curved &= np.isfinite(problem.bound(plan.first[:, None]))
    longest = _MOST_EFOLDS * transform.slope[probed]

    active = np.arange(count)
    step = plan.first
    for number in range(_MOST_STEPS):
        velocity = probed * np.clip(step, -longest, longest)[:, None]
        target = transform.move(velocity[:, None])[:, 0][probed]
        change = target - here[probed]
        active = active[change[active] != 0]
        if not active.size:
            break
        start = top[active]
        found = _step(
            problem[active], here[active], probed[active], target[active], following[active]
        )
        following[active] = np.nan_to_num((found.u - here[active]) / change[active, None])
        here[active] = found.u

        fall = start.value - found.value
        # Far out the other coordinates may lag behind, and that is no fall of the profile.
        is_outward = (plan.first * top.u[probed] >= 0)[active]
        has_overflowed = (target / top.u[probed] > _OVERFLOW)[active] & (number > 0)
        could_catch_up = np.where(
            np.isfinite(fall), fall < _LAGGING * found.decrement, has_overflowed
        )
        is_lagging = (
            ~found.converged & (fall > 0) & is_outward & (could_catch_up | (number >= _FAR))
        )

        part = probe[active]
        is_false_gain = (fall < 0) & ~has_height(problem[active], found.value, found.noise)
        _record(part, plan[active], start, found, ~is_lagging & ~is_false_gain)
        probe[active] = part
        has_fallen = ~(
            fall < tolerances.FALL + tolerances.BEYOND_NOISE * (found.noise + start.noise)
        )
        active = active[~is_lagging & ~has_fallen & (np.abs(step) < plan.end)[active]]
        is_near = np.abs(step) < _NEAR_IN_SIZES * plan.size
        step = step * np.select(
            [is_near, np.abs(step) < plan.last], [_LEAST_GROWTH, plan.growth], _STRIDE
        )
    return probe


def _step(problem: Problem, here: Array, probed: Array, target: Array, following: Array) -> Ascent:
    """Move to ``target``, and maximise the other coordinates from the best of three guesses."""
    plain = np.where(probed, target[:, None], here)
    held = problem.fix(probed, plain)
    ahead = (target - here[probed])[:, None] * following
    curved = LogTransform.at(plain, held.lower, held.upper).move(ahead[:, None])[:, 0]
    straight = np.clip(here + ahead, held.lower, held.upper)
    guesses = np.stack([plain, curved, straight], 1)
    best = guesses[np.arange(len(here)), held.value(guesses).argmax(1)]
    return maximise(held, best, _ITERATIONS)


def _record(probe: Probe, plan: _Plan, start: Ascent, found: Ascent, on_profile: Array) -> None:
    """Add one step to ``probe``."""
    evidence = probe.evidence
    distance = np.abs(found.u - start.u)[plan.probed]
    in_errors = distance / plan.conditional_error
    fall = start.value - found.value
    noise = found.noise + start.noise
    margin = tolerances.WITHIN_NOISE * noise
    wide_margin = tolerances.BEYOND_NOISE * noise
    is_noisy = (found.noise > _NOISY + _NOISIER * start.noise) & ~(np.abs(fall) > wide_margin)
    trusted = on_profile & ~is_noisy

    fell = trusted & ~(fall < tolerances.NEGLIGIBLE + margin)
    evidence.fell_at[fell] = np.minimum(evidence.fell_at, in_errors)[fell]
    depth = np.nan_to_num(fall - wide_margin, nan=np.inf)
    evidence.deepest[fell] = np.maximum(evidence.deepest, depth)[fell]

    is_quiet = found.noise < tolerances.NEGLIGIBLE + tolerances.WITHIN_NOISE * start.noise
    is_as_high = trusted & is_quiet & np.isinf(evidence.fell_at)
    probe.furthest[is_as_high] = found.u[is_as_high]

    gain = -fall - margin
    is_higher = trusted & (gain > evidence.gain)
    probe.highest[is_higher] = found.u[is_higher]
    evidence.gain[is_higher] = gain[is_higher]

    is_level = (np.abs(fall) < tolerances.NOTHING + margin) & (noise < tolerances.LEVEL)
    evidence.level_for[is_level] = in_errors[is_level]
    expected = (distance / plan.error) ** 2 / 2
    is_as_expected = np.abs(np.log(fall / expected)) < np.log(QUADRATIC_WITHIN)
    evidence.is_quadratic |= is_as_expected & (fall > _CLEAR_FALL + margin)
