"""Walks along a suspect coordinate, re-maximising the others, to see what the likelihood does."""

from dataclasses import dataclass

import numpy as np

from ppmle.numerics.batches import Rows
from ppmle.numerics.chart import Chart
from ppmle.numerics.likelihood import Array, Problem
from ppmle.numerics.maximise import maximise
from ppmle.numerics.newton import Ascent
from ppmle.numerics.status import NO_MAXIMUM, OK, UNIDENTIFIED

_RUNGS, _GROWTH = 9, 4.0
# Drops in the log-likelihood: one that is nothing at all, one that is too small to matter, and one
# that ends the walk.
_NOTHING, _NEGLIGIBLE, _FALL = 1e-11, 1e-6, 1e-2


@dataclass
class Walk(Rows):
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
class _Side(Rows):
    end: Array
    best: Array
    gain: Array
    fell: Array
    plateau: Array  # exactly level, over a distance that the pivot alone could not move
    quadratic: Array  # fell as its standard error says that it should


def _one_side(
    problem: Problem,
    top: Ascent,
    pivot: Array,
    line: Array,
    first: Array,
    last: Array,
    own: Array,
    se: Array,
) -> _Side:
    """Walk by steps that grow from ``first`` to ``last``; ``line`` predicts how the rest follow."""
    count = len(first)
    side = _Side(top.u.copy(), top.u.copy(), np.zeros(count), *np.zeros((3, count), bool))
    origin, here, line = Chart.at(top.u, problem.lower, problem.upper), top.u.copy(), line.copy()
    # Away from a bound a step is taken as it is; towards one, it closes in on it.
    origin.curved &= np.isfinite(np.where(first[:, None] > 0, problem.upper, problem.lower))
    active = np.arange(count)
    for rung in range(_RUNGS):
        step = first * _GROWTH**rung
        target = origin.move((pivot * step[:, None])[:, None])[:, 0][pivot]
        active = active[(target != here[pivot])[active]]
        if not active.size:
            break
        at, which = here[active], pivot[active]
        plain = np.where(which, target[active, None], at)
        ahead = (target - here[pivot])[active, None] * line[active]
        some = problem[active].hold(which, plain)
        guesses = Chart.at(plain, some.lower, some.upper).move(ahead[:, None] * [[0.0], [1.0]])
        guesses = np.concatenate([guesses, np.clip(at + ahead, some.lower, some.upper)[:, None]], 1)
        found = maximise(some, guesses[np.arange(len(at)), some.value(guesses).argmax(1)], 60)
        line[active] = np.nan_to_num((found.u - at) / (target - here[pivot])[active, None])
        here[active] = found.u

        drop, noise = top.value[active] - found.value, found.noise + top.noise[active]
        distance = np.abs(target - top.u[pivot])[active]
        # Where the density has turned to noise, or the others cannot follow, the walk ends.
        lost = (found.noise > 1e-3 + 100 * top.noise[active]) & ~(np.abs(drop) > 30 * noise)
        lost |= (
            ~found.converged
            & (drop > 0)
            & (rung > 1)
            & (np.abs(target) > np.abs(top.u[pivot]))[active]
        )
        level = drop < _NEGLIGIBLE + 10 * noise
        side.fell[active] |= ~level & ~lost
        kept = level & ~lost & ~side.fell[active] & (noise < 1e-4)
        side.end[active[kept]] = found.u[kept]
        higher = ~lost & (-drop - 10 * noise > side.gain[active])
        side.best[active[higher]], side.gain[active[higher]] = (
            found.u[higher],
            (-drop - 10 * noise)[higher],
        )
        exact = (np.abs(drop) < _NOTHING + 10 * noise) & (noise < 1e-9 + 100 * top.noise[active])
        side.plateau[active] |= exact & (distance > 0.3 * own[active])
        expected = (distance / se[active]) ** 2 / 2
        side.quadratic[active] |= (drop > 1e-3 + 10 * noise) & (np.abs(np.log(drop / expected)) < 1)
        active = active[~lost & (drop < _FALL + 30 * noise) & (np.abs(step) < last)[active]]
    return side


def walk(problem: Problem, top: Ascent, pivot: Array, covariance: Array, curvature: Array) -> Walk:
    """Walk each way along the one coordinate of each member that ``pivot`` (B, p) marks.

    ``covariance`` is the pivot's row of the covariance, however vast, and ``curvature`` its own
    second derivative.
    """
    count, at = len(pivot), top.u[pivot]
    room = np.stack([at - problem.lower[pivot], problem.upper[pivot] - at], 1)
    size = np.minimum(np.abs(at), np.where(room > 0, room, np.inf).min(1))
    size = np.where(size > 0, size, np.where(room.min(1) > 0, 0.0, np.abs(at)))
    own = 1 / np.sqrt(np.abs(curvature))  # the standard error, were the others known
    own = np.where((own > 0) & (own < np.inf), own, np.where(size > 0, size, 1.0))
    se = np.sqrt(covariance[pivot])
    se = np.where(se > 0, se, np.inf)
    first = np.where(size > 0, np.maximum(size / 2, np.minimum(1e-4 * own, 1e3 * size)), own)
    first = np.minimum(np.maximum(first, 1e-4 * own * (room.min(1) < 1e-4 * own)), se)
    first = np.where(top.converged, first, np.maximum(first, size / 2))
    last = np.maximum(30 * size, 30 * own * (size < own) * (own < 1e3 * size) + 3 * own)
    line = np.nan_to_num(covariance / covariance[pivot][:, None], posinf=0, neginf=0)

    twice = np.repeat(np.arange(count), 2)
    signs = np.tile([-1.0, 1.0], count)
    sides = _one_side(
        problem[twice],
        top[twice],
        pivot[twice],
        line[twice],
        signs * first[twice],
        last[twice],
        own[twice],
        se[twice],
    )
    fell, plateau, gain = (x.reshape(count, 2) for x in (sides.fell, sides.plateau, sides.gain))
    # A bound that is next door says nothing about the likelihood beyond it.
    open_ = ~fell & ((room > 0.05 * own[:, None]) | ~top.converged[:, None])
    rising = gain.max(1) > _NOTHING
    saturated = (open_ & np.isinf(room)).any(1) & fell.any(1) & (np.abs(curvature) * at**2 < 1e-2)
    flat = plateau.any(1) & ~rising & ~saturated & ~sides.quadratic.reshape(count, 2).any(1)
    flat |= open_.all(1) & ~rising
    status = np.where(flat, UNIDENTIFIED, np.where(open_.any(1), NO_MAXIMUM, OK))
    highest = 2 * np.arange(count) + gain.argmax(1)
    direction = np.where(open_.all(1), signs[highest], open_ @ [-1, 1]) * (status == NO_MAXIMUM)
    ends = sides.end.reshape(count, 2, -1)
    # The way back from a limit is level too at first, but only the way on shows what converges.
    ends = np.where((direction[:, None] * [-1, 1] < 0)[..., None], top.u[:, None], ends)
    return Walk(status, direction, ends, sides.best[highest], sides.gain[highest])
