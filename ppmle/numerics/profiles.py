"""Follows profile likelihoods outwards from a maximum, to where each falls to a given height.

The anchor of a tether moves along a ray. The root of twice the drop is nearly linear in its
distance, so a secant method needs few steps, and each starts from the last point inside.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, OK
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.equalities import SLACK, Equalities, maximise_penalised
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.spectrum import diagonal
from ppmle.numerics.verdict.judge import Solution

HIGHER = 1e-4  # a gain in log-likelihood that counts as a better maximum
_LEVEL = 1e-3  # a drop that is lost within any interval
_CLOSE, _ROUNDS = 1e-5, 150
_FAR = 1e4  # in standard errors: how far a level profile is followed
_MOST_ELEMENTS = 4_000_000  # in the Hessians of one batch


class End(IntEnum):
    """How a ray ended: at the height, where the quantity can go no further, never, or badly."""

    found = 0
    bound = 1
    infinite = 2
    failed = 3
    higher = 4


@dataclass
class ProfileLimits(Batched):
    """The end of each ray: its kind, the quantities (B, k), the point and its log-likelihood."""

    end: Array
    values: Array
    u: Array
    height: Array


@np.errstate(all="ignore")
def spread(problem: Problem, solution: Solution) -> Array:
    """Return steps (p, 2p) that each change the log-likelihood of one fit by about a half.

    They are the covariance's root, and a step of its own for each coordinate that has no
    standard error. They only set the size of a search's first steps.
    """
    u, causes = solution.u[0], solution.causes[0]
    own = np.zeros(len(u))
    if (causes != OK).any():
        gradient, hessian = problem.likelihood.derivatives(solution.u, problem.data_index)
        own = 1 / np.fmax(np.sqrt(np.abs(diagonal(hessian)[0])), 2 * np.abs(gradient[0]))
        size = np.where(u == 0, 1.0, np.abs(u) / 2)
        own = np.where((own > 0) & np.isfinite(own), own, size)
        own = np.where(causes == BOUNDARY, own, np.minimum(own, size))
    return np.hstack([solution.root[0], np.diag(own * ((causes != OK) & ~problem.fixed[0]))])


@np.errstate(all="ignore")
def retreat(problem: Problem, solution: Solution) -> Array:
    """Return one fit's point, brought back from far out on a level ridge to where it is as high.

    A search that runs off may stop at 1e20, from where no step of any one size finds the limit.
    """
    u, side = solution.u, solution.direction
    running = (solution.causes == NO_MAXIMUM) & (side != 0) & ~problem.fixed
    ahead, behind = (np.where(way > 0, problem.upper, problem.lower) for way in (side, -side))
    base = np.where(np.isfinite(ahead), ahead, np.where(np.isfinite(behind), behind, 0.0))
    level = u
    for _ in range(300 * running.any()):
        back = np.where(running, base + (u - base) * np.where(np.isfinite(ahead), 10, 0.1), u)
        if not ((problem.lower <= back) & (back <= problem.upper)).all() or (back == u).all():
            break
        found = maximise(problem.fix(running, back), back, 30)
        u, drop = found.u, solution.value[0] - found.value[0]
        if not drop < 0.1 + 10 * found.noise[0]:  # the way back may lead through rounding noise
            break
        level = u if drop < _LEVEL else level
    return level


@dataclass
class _Ray(Batched):
    """The furthest point known to be inside, and what guides the next step from it.

    Distances (``step``, ``other``, ``outer``) are the anchor's, from its place at that point.
    """

    u: Array
    height: Array
    position: Array
    anchor: Array
    direction: Array
    slack: Array
    top: Array
    goal: Array  # the root of twice the drop that is sought
    velocity: Array
    step: Array
    last: Array  # the distance of the last point tried, and how far it missed the goal
    miss: Array
    outer: Array  # the nearest distance known to be outside, and the position there
    beyond: Array
    change: Array  # in the height, at the last step outwards
    setbacks: Array


@np.errstate(all="ignore")
def follow(
    problem: Problem,
    start: Array,
    targets: Sequence[Quantities],
    equalities: Equalities,
    direction: Array,
    steps: Array,
    top: float | Array,
    drop: Array,
) -> ProfileLimits:
    """Follow each ray until the profile is ``drop`` below ``top``.

    Parameters
    ----------
    start
        Maxima (B, p), at which the gauge reads zero.
    direction
        Unit vectors (B, k), in the gauge's units.
    steps
        As from ``spread``.
    """
    count, size = start.shape
    height, zeros = problem.value(start), np.zeros(count)
    along = np.vecmat(direction, equalities.slopes(targets, start) @ steps)
    goal = np.sqrt(2 * drop)
    ray = _Ray(
        u=start.copy(),
        height=height,
        position=np.zeros(direction.shape),
        anchor=np.zeros(direction.shape),
        direction=direction,
        slack=zeros + SLACK,
        top=zeros + top,
        goal=goal,
        velocity=np.nan_to_num(along @ steps.T / (along**2).sum(-1, keepdims=True)),
        step=goal / 2,
        last=zeros.copy(),
        miss=np.sqrt(2 * np.maximum(top - height, 0.0)) - goal,
        outer=zeros + np.inf,
        beyond=np.zeros(direction.shape),
        change=zeros + np.inf,
        setbacks=zeros.copy(),
    )
    limits = ProfileLimits(
        np.full(count, End.failed), equalities.centre.copy(), start.copy(), height.copy()
    )
    batch = max(2, _MOST_ELEMENTS // max(size, 1) ** 2)
    for first in range(0, count, batch):
        active = np.arange(count)[first : first + batch]
        for _ in range(_ROUNDS):
            if not active.size:
                break
            some = ray[active]
            limits[active], done = _advance(problem[active], targets, equalities[active], some)
            ray[active], active = some, active[~done]
    return limits


def _advance(
    problem: Problem, targets: Sequence[Quantities], equalities: Equalities, ray: _Ray
) -> tuple[ProfileLimits, Array]:
    """Try each ray's next step and update it; return its end so far, and whether that is final."""
    step, ahead = ray.step, ray.step[:, None] * ray.velocity
    anchor = ray.anchor + step[:, None] * ray.direction
    curved = LogTransform.at(ray.u, problem.lower, problem.upper).move(ahead[:, None])[:, 0]
    starts = np.stack([ray.u, curved, np.clip(ray.u + ahead, problem.lower, problem.upper)], 1)
    found = maximise_penalised(problem, targets, equalities, anchor, ray.slack, starts)
    position, noise = equalities.position(targets, found.u), found.noise
    miss = np.sqrt(2 * np.maximum(ray.top - found.value, 0.0)) - ray.goal
    spare = found.value - (ray.top - ray.goal**2 / 2)
    # A search that stops short has shown a point to be inside, but never to be outside.
    sound = np.isfinite(found.value) & (noise < 1e-2)
    inside, outside = sound & (miss < -_CLOSE), sound & found.converged & (miss >= 0)
    hit = sound & found.converged & (np.abs(miss) < _CLOSE + 10 * noise)
    higher = sound & (found.value > ray.top + HIGHER + 30 * noise)
    lost = ~inside & ~outside & ~hit

    change, moved = np.abs(found.value - ray.height), _length(position - ray.position)
    reach = np.maximum(_length(position), _length(anchor - position))
    level = inside & np.isinf(ray.outer) & (change < 1e-4 * spare + 30 * noise)
    endless = level & (reach > _FAR) & (step > reach / 4) & (change <= ray.change + 30 * noise)
    secant = step - miss * (step - ray.last) / (miss - ray.miss)
    slow = np.abs(miss) > 0.7 * np.abs(ray.miss)

    ray.velocity = np.where(lost[:, None], ray.velocity, (found.u - ray.u) / step[:, None])
    ray.last, ray.miss = np.where(lost, ray.last, step), np.where(lost, ray.miss, miss)
    ray.outer[outside], ray.beyond[outside] = step[outside], position[outside]
    ray.u[inside], ray.height[inside] = found.u[inside], found.value[inside]
    ray.position[inside], ray.anchor[inside] = position[inside], anchor[inside]
    ray.change[inside] = change[inside]
    shift = np.where(inside, step, 0.0)
    ray.last, ray.outer, secant = ray.last - shift, ray.outer - shift, secant - shift

    most = np.maximum(np.where(level, 9.0, 3.0) * reach, ray.goal)
    most = np.where(ray.setbacks > 0, np.minimum(most, 3 * step), most)
    open_ = np.where(secant > 0, np.minimum(np.where(slow, 2.0, 1.0) * secant, most), most)
    closed = np.where((secant > 0) & (secant < ray.outer) & ~slow, secant, ray.outer / 2)
    ray.step = np.where(lost, step / 4, np.where(np.isinf(ray.outer), open_, closed))
    ray.setbacks += lost
    soft = np.maximum(ray.slack, SLACK / 2 * _length(ray.position))
    _retune(ray, inside & np.isinf(ray.outer) & (ray.setbacks == 0), soft)
    cliff = _jumps(ray, reach)

    stuck = ray.setbacks > 12
    # Far along a level profile the density may turn to rounding noise before the walk is over.
    endless |= stuck & (ray.change < 1e-3) & (_length(ray.position) > 10)
    stalled = inside & (moved < 1e-3 * step)
    end = np.select(
        [higher, hit, cliff | (endless & stalled), endless],
        [End.higher, End.found, End.bound, End.infinite],
        End.failed,
    )
    # The spring's force is the profile's slope, which gives the last digits with no more search.
    force = (anchor - position) / ray.slack[:, None] ** 2
    nudge = np.nan_to_num(force * (spare / (force**2).sum(-1))[:, None])
    here = hit | higher
    u = np.where(here[:, None], found.u, ray.u)
    values = equalities.values(targets, u)
    values[hit] += (equalities.declared(nudge) - equalities.centre)[hit]
    return ProfileLimits(end, values, u, np.where(here, found.value, ray.height)), (
        (end != End.failed) | stuck
    )


def _length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)


def _retune(ray: _Ray, which: Array, slack: Array) -> None:
    """Change some rays' slack, and move their anchors so that the force stays as it was."""
    factor = np.where(which, slack / ray.slack, 1.0)
    ray.anchor = ray.position + (ray.anchor - ray.position) * factor[:, None] ** 2
    ray.slack = ray.slack * factor


def _jumps(ray: _Ray, reach: Array) -> Array:
    """Deal with brackets that have closed on a jump; return those where the profile itself jumps.

    Otherwise the spring was too soft to hold the point, or the search outside had found a lower
    maximum. Both are mended by going on from inside with a stiffer spring.
    """
    closed = ray.outer < 1e-9 * np.maximum(reach, 1.0)
    gap = _length(ray.beyond - ray.position)
    cliff = closed & (gap < 1e-7 * np.maximum(_length(ray.position), 1.0)) & (ray.setbacks >= 3)
    _retune(ray, closed, np.clip(SLACK * gap, ray.slack / 30, ray.slack / 3))
    ray.step = np.where(closed, np.maximum(gap / 4, 1e-6), ray.step)
    ray.outer[closed], ray.velocity[closed] = np.inf, 0.0
    ray.setbacks += 3 * closed
    return cliff
