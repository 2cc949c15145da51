"""Follows profile likelihoods outwards from a maximum, to where each has fallen by a given drop.

A profile is traced with a quadratic penalty. With h(u) the quantities' position, in about standard
errors from their estimates, each step maximises

    log L(u) - |h(u) - c|² / 2s²,

for a centre c and a width s. Wherever that ends, the point is the highest of all that share its h,
so it lies exactly on the profile, and the profile's slope there is (h - c) / s².

The centre moves along a straight line. The likelihood root √(2 (top - log L)) is nearly linear in
its distance (Bates and Watts, 1988, chapter 6), so a secant method needs few steps. It falls back
on bisection once the limit is bracketed. Each step starts from the furthest point that is known to
be inside, meaning that the profile there is above the height sought. With many coordinates, the
first step goes straight to the limit where ``forecasts`` can foretell it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.equalities import PENALTY_WIDTH, Equalities, maximise_penalised
from ppmle.numerics.optimise.precision import at_end_of_range, slope_per_efold
from ppmle.numerics.profiles.forecasts import forecast_limits

# In log-likelihood.
HIGHER = 1e-4  # a gain that counts as a better maximum
NEGLIGIBLE_DROP = 1e-3  # a change that is lost within any interval
MOST_NOISE = 1e-2  # a height with more rounding noise than this says nothing about a limit

# In standard errors.
AT_THE_BOUND = 1e-4  # a density that has no value on a bound is followed to within this of it

# Finding a limit.
_ON_LIMIT = 1e-5  # in the likelihood root; a linear correction then gives the last digits
_SHORTEST_FIRST_STEP = 0.1  # in standard errors, from a start that is near the limit
_MOST_STEPS = 150  # for one limit, which is otherwise reported as failed
_MOST_ELEMENTS = 4_000_000  # in the Hessians of one batch, to bound the memory
_MANY_COORDINATES = 12  # with fewer, the Hessians that a forecast saves cost no more than it does
_SLOW_PROGRESS = 0.7  # a miss that shrinks by less than this factor discredits the secant
_GROWTH = 3.0  # the longest step, relative to the distance covered, or after a setback to the last
_LEVEL_GROWTH = 9.0  # the same on a level profile, which must be followed a long way
_BACKTRACK = 4  # a step that showed nothing is divided by this
_MOST_SETBACKS = 12  # by then such steps have shrunk ten million times

# Recognising a profile that never falls far enough.
_LEVEL = 1e-4  # a step is level if it uses less than this share of the drop that is left
_FAR = 1e4  # in standard errors: how far a level profile is followed
_FAR_IF_STUCK = 10  # the same, if the density can be followed no further
_LONG_STEP = 0.25  # of the distance covered; over a shorter step any profile looks level
_STALLED = 1e-3  # quantities that move by less than this share of a step are at a bound

# Recognising a profile that jumps. Lengths are relative to the distance covered, or to 1 if more.
_CLOSED_BRACKET = 1e-9  # between the centres that are inside and outside
_CLOSED_GAP = 1e-7  # between the positions that they led to
_JUMP_SETBACKS = 3  # a closed bracket counts as this many; a jump is believed only after as many
_LEAST_NARROWING = 3  # of the penalty's width, after a closed bracket
_MOST_NARROWING = 30  # since a very narrow penalty is hard to maximise
_SHORTEST_RESTART = 1e-6  # in standard errors: the first step after a closed bracket


class End(IntEnum):
    """How the search for a limit ended."""

    found = 0  # at the height sought
    bound = 1  # where the quantity can go no further
    infinite = 2  # never: the profile levels off above that height
    failed = 3  # with no answer
    higher = 4  # at a point above the supposed maximum


@dataclass
class ProfileLimits(Batched):
    """Where each search ended.

    Attributes
    ----------
    end
        An ``End`` for each (B,).
    values
        The quantities there (B, k).
    u, height
        The point (B, p) and its log-likelihood (B,).
    """

    end: Array
    values: Array
    u: Array
    height: Array

    @classmethod
    def single(cls, end: End, value: float, u: Array, height: float) -> "ProfileLimits":
        """Return one limit of one quantity, at the point ``u`` (p,)."""
        return cls(np.array([end]), np.array([[value]]), u[None], np.array([height]))


@dataclass
class _LimitSearch(Batched):
    """The state of the search for each limit.

    A distance is the penalty centre's, along ``direction``, from its place at the inner point.
    """

    # What is sought.
    direction: Array
    top: Array
    goal: Array  # the likelihood root at the limit
    ceiling: Array  # the height above which the search stops
    # The inner point: the furthest that is known to be inside, and the penalty that gives it.
    u: Array
    height: Array
    position: Array
    penalty_centre: Array
    penalty_width: Array
    height_change: Array  # absolute, over the step that led to it
    has_stalled: Array  # whether that step hardly moved the quantities
    # The nearest point known to be outside. Its distance is infinite while there is none.
    outer_distance: Array
    outer_position: Array
    # The last point tried, for the secant.
    last_distance: Array
    last_miss: Array
    # The next step.
    step: Array
    velocity: Array  # the change in u for each unit of distance, to predict a start
    setbacks: Array  # steps that showed nothing, and brackets that closed on no limit


@dataclass(frozen=True)
class _ProfilePoint:
    """The result of one step of each search, and what it shows."""

    step: Array
    penalty_centre: Array
    u: Array
    height: Array
    position: Array
    noise: Array
    miss: Array  # the likelihood root less its goal: negative inside
    surplus: Array  # the height less the height sought: positive inside
    height_change: Array  # absolute, from the inner point
    travel: Array  # the length of the change in position, from the inner point
    is_inside: Array
    is_outside: Array
    is_on_limit: Array
    is_higher: Array
    is_out_of_range: Array  # some coordinate would go on, but for the range of the arithmetic

    @property
    def is_uninformative(self) -> Array:
        return ~self.is_inside & ~self.is_outside & ~self.is_on_limit

    @property
    def reach(self) -> Array:
        """The distance covered: by the quantities or, if they lag further, by the centre."""
        return np.maximum(_length(self.position), _length(self.penalty_centre - self.position))


@np.errstate(all="ignore")
def find_limits(
    problem: Problem,
    start: Array,
    targets: Sequence[Quantities],
    equalities: Equalities,
    direction: Array,
    steps: Array,
    top: float | Array,
    drop: Array,
    *,
    past_higher: bool = False,
) -> ProfileLimits:
    """Follow a batch of profiles, each in one direction, until it is ``drop`` below ``top``.

    Parameters
    ----------
    problem
        The likelihood, with a data set and bounds for each of the B searches.
    start
        Points (B, p) that are inside, as maxima are, and at which the position h is zero.
    targets, equalities
        Scalar quantities, and the k of them that make up each search's position.
    direction
        Unit vectors (B, k) in the space of positions.
    steps
        Steps (B, p, k) in the coordinates of about a standard error, as from ``initial_steps``; or
        (1, p, k), if all the searches share them.
    top, drop
        The greatest log-likelihood, and the fall from it (B,) that defines each limit.
    past_higher
        Whether to go on from a point above ``top``, as from any other that is inside.

    Returns
    -------
    ProfileLimits
        Where each search ended. Unless it is ``found`` or ``higher``, that is the furthest point
        known to be inside.
    """
    count, size = start.shape
    height = problem.value(start)
    goal = np.sqrt(2 * drop)
    first_miss = _likelihood_root(top, height) - goal
    # If the likelihood is quadratic, u moves along the covariance times the position's gradient.
    slopes = np.vecmat(direction, equalities.slopes(targets, start) @ steps)
    velocity = np.nan_to_num(np.matvec(steps, slopes) / (slopes**2).sum(-1, keepdims=True))
    search = _LimitSearch(
        direction=direction,
        top=np.zeros(count) + top,
        goal=goal,
        ceiling=np.zeros(count) + top + (np.inf if past_higher else HIGHER),
        u=start.copy(),
        height=height,
        position=np.zeros(direction.shape),
        penalty_centre=np.zeros(direction.shape),
        penalty_width=np.full(count, PENALTY_WIDTH),
        height_change=np.full(count, np.inf),
        has_stalled=np.zeros(count, bool),
        outer_distance=np.full(count, np.inf),
        outer_position=np.zeros(direction.shape),
        last_distance=np.zeros(count),
        last_miss=first_miss,
        step=np.maximum(-first_miss / 2, _SHORTEST_FIRST_STEP),
        velocity=velocity,
        setbacks=np.zeros(count, int),
    )
    if size >= _MANY_COORDINATES and direction.shape[1] == 1:
        _aim_at_forecasts(problem, targets, equalities, search, steps)
    limits = ProfileLimits(
        np.full(count, End.failed), equalities.centre.copy(), start.copy(), height.copy()
    )
    chunk_size = max(2, _MOST_ELEMENTS // max(size, 1) ** 2)
    for first in range(0, count, chunk_size):
        active = np.arange(count)[first : first + chunk_size]
        for _ in range(_MOST_STEPS):
            if not active.size:
                break
            current = search[active]
            limits[active], done = _advance(problem[active], targets, equalities[active], current)
            search[active] = current
            active = active[~done]
    return limits


def _aim_at_forecasts(
    problem: Problem,
    targets: Sequence[Quantities],
    equalities: Equalities,
    search: _LimitSearch,
    steps: Array,
) -> None:
    """Make the first step of each search lead to its limit, where that can be foretold."""
    sign = search.direction[:, 0]
    sought = search.top - search.goal**2 / 2
    u, rates = forecast_limits(problem, search.u, targets, equalities, sign, steps, sought)
    # The penalty balances the profile's slope when its centre is this far along.
    distance = sign * equalities.position(targets, u)[:, 0] + rates * search.penalty_width**2
    known = distance > 0
    search.step[known] = distance[known]
    search.velocity[known] = (u - search.u)[known] / distance[known, None]


def _advance(
    problem: Problem, targets: Sequence[Quantities], equalities: Equalities, search: _LimitSearch
) -> tuple[ProfileLimits, Array]:
    """Take one step and update ``search``. Return the ends so far, and which are final."""
    point = _try_step(problem, targets, equalities, search)
    is_level, is_endless = _levels_off(search, point)
    _update(search, point, is_level)
    has_jumped = _reopen_closed_brackets(search, point.reach)

    is_stuck = search.setbacks > _MOST_SETBACKS
    # Far along a level profile the density may turn to rounding noise before the search is over.
    was_level = search.height_change < NEGLIGIBLE_DROP
    is_endless |= is_stuck & was_level & (_length(search.position) > _FAR_IF_STUCK)
    # A density that is singular on a bound turns to noise as the search is pressed against it.
    is_blocked = point.is_uninformative & was_level & np.isinf(search.outer_distance)
    at_bound = has_jumped | ((is_endless | is_blocked) & search.has_stalled)
    is_endless |= point.is_inside & point.is_out_of_range
    end = np.select(
        [point.is_higher, point.is_on_limit, at_bound, is_endless],
        [End.higher, End.found, End.bound, End.infinite],
        End.failed,
    )

    ends_here = point.is_on_limit | point.is_higher
    u = np.where(ends_here[:, None], point.u, search.u)
    height = np.where(ends_here, point.height, search.height)
    values = equalities.values(targets, u)
    correction = equalities.declared(_newton_correction(search, point)) - equalities.centre
    values[point.is_on_limit] += correction[point.is_on_limit]
    return ProfileLimits(end, values, u, height), (end != End.failed) | is_stuck


def _try_step(
    problem: Problem, targets: Sequence[Quantities], equalities: Equalities, search: _LimitSearch
) -> _ProfilePoint:
    """Move the penalty's centre by one step, and maximise."""
    centre = search.penalty_centre + search.step[:, None] * search.direction
    predicted = search.step[:, None] * search.velocity
    log_transform = LogTransform.at(search.u, problem.lower, problem.upper)
    on_log_scale = log_transform.move(predicted[:, None])[:, 0]
    straight = np.clip(search.u + predicted, problem.lower, problem.upper)
    starts = np.stack([search.u, on_log_scale, straight], 1)
    found = maximise_penalised(problem, targets, equalities, centre, search.penalty_width, starts)

    position = equalities.position(targets, found.u)
    miss = _likelihood_root(search.top, found.value) - search.goal
    has_height = np.isfinite(found.value) & (found.noise < MOST_NOISE)
    # A search that stops short has shown a point to be inside, but never to be outside.
    steepness = slope_per_efold(problem, found.u, found.gradient)
    at_end = at_end_of_range(problem, found.u, found.gradient) & (steepness > tolerances.STEEP)
    is_out_of_range = at_end.any(-1)
    on_profile = has_height & found.converged & ~is_out_of_range
    # Above the top it may instead be on its way up a spike.
    has_height &= on_profile | (found.value < search.top + HIGHER) | np.isfinite(search.ceiling)
    return _ProfilePoint(
        step=search.step,
        penalty_centre=centre,
        u=found.u,
        height=found.value,
        position=position,
        noise=found.noise,
        miss=miss,
        surplus=found.value - (search.top - search.goal**2 / 2),
        height_change=np.abs(found.value - search.height),
        travel=_length(position - search.position),
        is_inside=has_height & (miss < -_ON_LIMIT),
        is_outside=on_profile & (miss >= 0),
        is_on_limit=on_profile & (np.abs(miss) < _ON_LIMIT + tolerances.WITHIN_NOISE * found.noise),
        is_out_of_range=is_out_of_range,
        is_higher=has_height
        & (found.value > search.ceiling + tolerances.BEYOND_NOISE * found.noise),
    )


def _levels_off(search: _LimitSearch, point: _ProfilePoint) -> tuple[Array, Array]:
    """Mark the profiles that were level over this step, and those taken to stay so for ever."""
    rounding = tolerances.BEYOND_NOISE * point.noise
    hardly_fell = point.height_change < _LEVEL * point.surplus + rounding
    is_level = point.is_inside & np.isinf(search.outer_distance) & hardly_fell
    reach = point.reach
    has_gone_far = (reach > _FAR) & (point.step > _LONG_STEP * reach)
    is_flattening = point.height_change <= search.height_change + rounding
    return is_level, is_level & has_gone_far & is_flattening


def _update(search: _LimitSearch, point: _ProfilePoint, is_level: Array) -> None:
    """Move an end of each bracket to ``point``, and choose the next step and penalty."""
    step = point.step
    secant = step - point.miss * (step - search.last_distance) / (point.miss - search.last_miss)
    is_slow = np.abs(point.miss) > _SLOW_PROGRESS * np.abs(search.last_miss)

    uninformative = point.is_uninformative
    velocity = (point.u - search.u) / step[:, None]
    search.velocity = np.where(uninformative[:, None], search.velocity, velocity)
    search.last_distance = np.where(uninformative, search.last_distance, step)
    search.last_miss = np.where(uninformative, search.last_miss, point.miss)

    outside = point.is_outside
    search.outer_distance[outside] = step[outside]
    search.outer_position[outside] = point.position[outside]

    inside = point.is_inside
    search.u[inside] = point.u[inside]
    search.height[inside] = point.height[inside]
    search.position[inside] = point.position[inside]
    search.penalty_centre[inside] = point.penalty_centre[inside]
    search.height_change[inside] = point.height_change[inside]
    search.has_stalled[inside] = (point.travel < _STALLED * step)[inside]
    # Distances are measured from the inner point, which has just moved.
    for distance in (search.last_distance, search.outer_distance, secant):
        distance[inside] -= step[inside]

    search.step = _next_step(search, point, secant, is_slow, is_level)
    search.setbacks[uninformative] += 1

    # While all goes well the penalty widens with the distance, so as to be no harder to maximise.
    goes_well = inside & np.isinf(search.outer_distance) & (search.setbacks == 0)
    wider = np.maximum(search.penalty_width, PENALTY_WIDTH / 2 * _length(search.position))
    _set_penalty_width(search, goes_well, wider)


def _next_step(
    search: _LimitSearch, point: _ProfilePoint, secant: Array, is_slow: Array, is_level: Array
) -> Array:
    """Safeguard the ``secant`` step: by the bracket, or until there is one by a limit on growth."""
    longest = np.maximum(np.where(is_level, _LEVEL_GROWTH, _GROWTH) * point.reach, search.goal)
    longest = np.where(search.setbacks > 0, np.minimum(longest, _GROWTH * point.step), longest)
    extended = np.where(is_slow, 2.0 * secant, secant)
    extrapolated = np.where(secant > 0, np.minimum(extended, longest), longest)

    trust_secant = (secant > 0) & (secant < search.outer_distance) & ~is_slow
    interpolated = np.where(trust_secant, secant, search.outer_distance / 2)

    step = np.where(np.isinf(search.outer_distance), extrapolated, interpolated)
    return np.where(point.is_uninformative, point.step / _BACKTRACK, step)


def _reopen_closed_brackets(search: _LimitSearch, reach: Array) -> Array:
    """Deal with brackets that have closed on a jump; return those where the profile itself jumps.

    Otherwise the penalty was too wide to hold the point, or the search outside had found a lower
    maximum. Both are mended by going on from inside with a narrower penalty.
    """
    is_closed = search.outer_distance < _CLOSED_BRACKET * np.maximum(reach, 1.0)
    gap = _length(search.outer_position - search.position)
    has_no_gap = gap < _CLOSED_GAP * np.maximum(_length(search.position), 1.0)
    has_jumped = is_closed & has_no_gap & (search.setbacks >= _JUMP_SETBACKS)

    width = search.penalty_width
    narrower = np.clip(PENALTY_WIDTH * gap, width / _MOST_NARROWING, width / _LEAST_NARROWING)
    _set_penalty_width(search, is_closed, narrower)
    restart = np.maximum(gap / _BACKTRACK, _SHORTEST_RESTART)
    search.step = np.where(is_closed, restart, search.step)
    search.outer_distance[is_closed] = np.inf
    search.velocity[is_closed] = 0.0
    search.setbacks[is_closed] += _JUMP_SETBACKS
    return has_jumped


def _set_penalty_width(search: _LimitSearch, which: Array, width: Array) -> None:
    """Change some penalties' widths, and move their centres so that the inner points stay put."""
    factor = np.where(which, width / search.penalty_width, 1.0)
    lead = search.penalty_centre - search.position
    search.penalty_centre = search.position + lead * factor[:, None] ** 2
    search.penalty_width = search.penalty_width * factor


def _newton_correction(search: _LimitSearch, point: _ProfilePoint) -> Array:
    """Return the change in position (B, k) that reaches the height sought, to first order.

    The penalty gives the profile's slope, and so the last digits with no more search.
    """
    downhill = (point.penalty_centre - point.position) / search.penalty_width[:, None] ** 2
    return np.nan_to_num(downhill * (point.surplus / (downhill**2).sum(-1))[:, None])


def _likelihood_root(top: float | Array, height: Array) -> Array:
    return np.sqrt(2 * np.maximum(top - height, 0.0))


def _length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)
