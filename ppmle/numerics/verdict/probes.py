"""Walks along a suspect coordinate, re-maximising the others, to see what the likelihood does."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK, UNIDENTIFIED
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import Ascent

_RUNGS = 9
_GROWTH = 4.0
# Drops in the log-likelihood: one that is nothing at all, one that is too small to matter, and one
# that ends the walk.
_NOTHING = 1e-11
_NEGLIGIBLE = 1e-6
_FALL = 1e-2


@dataclass
class Probe(Batched):
    """What a walk each way found.

    ``ends`` (B, 2, p) are the furthest points as high as the start, and ``direction`` is the side
    on which the likelihood never fell. ``best`` is the highest point met, ``gain`` above the start.
    """

    status: Array
    direction: Array
    ends: Array
    best: Array
    gain: Array


@dataclass
class _Plan(Batched):
    """Steps that grow from ``first`` to ``last``, for the coordinate that ``pivot`` marks."""

    pivot: Array
    line: Array  # how the other coordinates are expected to follow
    first: Array
    growth: Array
    last: Array
    own: Array  # the pivot's standard error, were the others known
    se: Array


@dataclass
class _Side(Batched):
    end: Array
    best: Array
    gain: Array
    fell_at: Array  # the distance of the first drop that mattered
    deep: Array
    plateau: Array  # exactly level, over a distance that the pivot alone could not move
    quadratic: Array  # fell as its standard error says that it should


def _plan(top: Ascent, pivot: Array, room: Array, covariance: Array, curvature: Array) -> _Plan:
    """Size the steps by the pivot's value, since at a limit its standard errors are vast."""
    magnitude = np.abs(top.u[pivot])
    gap = room.min(1)
    size = np.where(gap > 0, np.where(magnitude > 0, np.minimum(magnitude, gap), 0.0), magnitude)
    own = 1 / np.sqrt(np.abs(curvature))
    blind = ~((own > 0) & (own < np.inf))  # no curvature gives a scale, so the steps grow fast
    own = np.where(blind, np.where(size > 0, size, 1.0), own)
    se = np.where(covariance[pivot] > 0, np.sqrt(covariance[pivot]), np.inf)
    least = np.where(gap < 1e-4 * own, 1e-4 * own, np.minimum(1e-4 * own, 1e3 * size))
    first = np.minimum(np.where(size > 0, np.maximum(size / 3, least), own), se)
    first = np.where(top.converged, first, np.maximum(first, size / 2))
    last = np.where(blind, 1e13 * own, np.maximum(30 * size, np.clip(se, 10 * own, 1e3 * own)))
    growth = np.maximum((last / first) ** (1 / (_RUNGS - 1)), _GROWTH)
    line = np.nan_to_num(covariance / covariance[pivot][:, None], posinf=0, neginf=0)
    return _Plan(pivot, line, first, growth, last, own, se)


def _rung(problem: Problem, here: Array, pivot: Array, target: Array, line: Array) -> Ascent:
    """Move the pivot to ``target``, and re-maximise the rest from the best of three guesses."""
    plain = np.where(pivot, target[:, None], here)
    ahead = (target - here[pivot])[:, None] * line
    held = problem.fix(pivot, plain)
    curved = LogTransform.at(plain, held.lower, held.upper).move(ahead[:, None])[:, 0]
    guesses = np.stack([plain, curved, np.clip(here + ahead, held.lower, held.upper)], 1)
    return maximise(held, guesses[np.arange(len(here)), held.value(guesses).argmax(1)], 100)


def _one_side(problem: Problem, top: Ascent, plan: _Plan) -> _Side:
    count = len(plan.first)
    pivot = plan.pivot
    fresh = np.zeros(count), np.full(count, np.inf), *np.zeros((3, count), bool)
    side = _Side(top.u.copy(), top.u.copy(), *fresh)
    here = top.u.copy()
    line = plan.line.copy()
    # Away from a bound a step is taken as it is; towards one, it closes in on it.
    origin = LogTransform.at(top.u, problem.lower, problem.upper)
    origin.curved &= np.isfinite(np.where(plan.first[:, None] > 0, problem.upper, problem.lower))
    active = np.arange(count)
    nearest = 20 * origin.slope[pivot]
    for rung in range(_RUNGS):
        step = np.clip(plan.first * plan.growth**rung, -nearest, nearest)
        target = origin.move((pivot * step[:, None])[:, None])[:, 0][pivot]
        if not (active := active[(target != here[pivot])[active]]).size:
            break
        before = here[active]
        start = top[active]
        part = side[active]
        found = _rung(problem[active], before, pivot[active], target[active], line[active])
        line[active] = np.nan_to_num((found.u - before) / (target - here[pivot])[active, None])
        here[active] = found.u

        drop = start.value - found.value
        noise = found.noise + start.noise
        distance = np.abs(target - top.u[pivot])[active]
        # A rung says nothing where the density is all noise, or far out where the rest lag behind.
        noisy = (found.noise > 1e-3 + 100 * start.noise) & ~(np.abs(drop) > 30 * noise)
        outward = (np.abs(target) > np.abs(top.u[pivot]))[active]
        lagging = ~found.converged & (drop > 0) & outward
        lagging &= (rung > 1) | (np.isfinite(drop) & (drop < 100 * found.decrement))
        trusted = ~noisy & ~lagging
        fell = trusted & ~(drop < _NEGLIGIBLE + 10 * noise)
        part.fell_at[fell] = np.minimum(part.fell_at, distance)[fell]
        part.deep |= fell & ~(drop < 1e-4 + 30 * noise)
        kept = trusted & np.isinf(part.fell_at) & (found.noise < _NEGLIGIBLE + 10 * start.noise)
        part.end[kept] = found.u[kept]
        higher = trusted & (-drop - 10 * noise > part.gain)
        part.best[higher], part.gain[higher] = found.u[higher], (-drop - 10 * noise)[higher]
        exact = (np.abs(drop) < _NOTHING + 10 * noise) & (noise < 1e-9)
        part.plateau |= exact & (distance > 0.3 * plan.own[active])
        expected = (distance / plan.se[active]) ** 2 / 2
        part.quadratic |= (drop > 1e-3 + 10 * noise) & (np.abs(np.log(drop / expected)) < 1)
        side[active] = part
        active = active[~lagging & (drop < _FALL + 30 * noise) & (np.abs(step) < plan.last)[active]]
    return side


def probe_profile(
    problem: Problem, top: Ascent, pivot: Array, covariance: Array, curvature: Array
) -> Probe:
    """Walk each way along the one coordinate of each member that ``pivot`` (B, p) marks.

    ``covariance`` is the pivot's row of the covariance, however vast, and ``curvature`` its own
    second derivative.
    """
    count = len(pivot)
    at = top.u[pivot]
    room = np.stack([at - problem.lower[pivot], problem.upper[pivot] - at], 1)
    plan = _plan(top, pivot, room, covariance, curvature)
    twice = np.repeat(np.arange(count), 2)
    signs = np.tile([-1.0, 1.0], count)
    both = plan[twice]
    both.first *= signs
    sides = _one_side(problem[twice], top[twice], both)
    fell_at, plateau, quadratic, gain = (
        x.reshape(count, 2) for x in (sides.fell_at, sides.plateau, sides.quadratic, sides.gain)
    )
    # On the way to infinity, a drop that never grows is the inner search's error.
    fell = np.isfinite(fell_at) & (sides.deep.reshape(count, 2) | np.isfinite(room))
    rising = gain.max(1) > _NOTHING
    # A bound that is next door to a parabola says nothing about the likelihood beyond it.
    regular = quadratic.any(1) & top.converged & ~rising
    open_ = ~fell & (room > 0) & ((room > 0.05 * plan.own[:, None]) | ~regular[:, None])
    open_ &= (room > 1e-6 * plan.own[:, None]) | rising[:, None] | ~top.converged[:, None]
    # So far towards a limit that the pivot has no effect left, all is level but the way back.
    spent = open_.any(1) & fell.any(1) & ~(np.abs(curvature) * at**2 > 1e-2)
    left = np.where(open_, room, np.inf).min(1)
    reached = spent & np.isfinite(left) & (rising | (left < 1e-3 * fell_at.min(1)))
    spent &= (open_ & np.isinf(room)).any(1)
    flat = (plateau.any(1) & ~spent & ~quadratic.any(1) | open_.all(1)) & ~rising
    status = np.select([reached, flat, open_.any(1)], [BOUNDARY, UNIDENTIFIED, NO_MAXIMUM], OK)
    highest = 2 * np.arange(count) + gain.argmax(1)
    direction = np.where(open_.all(1), signs[highest], open_ @ [-1, 1]) * (status != UNIDENTIFIED)
    ends = sides.end.reshape(count, 2, -1)
    # The way back from a limit is level too at first, but only the way on shows what converges.
    ends = np.where((direction[:, None] * [-1, 1] < 0)[..., None], top.u[:, None], ends)
    return Probe(status, direction, ends, sides.best[highest], sides.gain[highest])
