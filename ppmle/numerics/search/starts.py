"""Starting points, in whatever units the data have.

Every function here works on a problem with one member.
"""

from collections.abc import Hashable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.starts import StartScales
from ppmle.numerics.log_transform import LogTransform

# Candidates for one coordinate.
_MULTIPLES = np.array([0.03, 0.1, 0.3, 1, 3, 10])  # of its size
_SHARES = np.array([1e-6, 1e-3, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1 - 1e-3, 1 - 1e-6])
_POWERS_OF_TEN = 10.0 ** np.arange(-12, 13)  # added when nothing feasible is known
_OWN_SHARE = 0.7  # of the draws, for the candidates that were made for this very coordinate

# The search for a feasible point.
_FEASIBLE_BUDGET = 3e9  # elementary operations
_FEASIBLE_BATCH = 200
_MOST_FEASIBLE_BATCHES = 100
_RESCANNED = 8  # coordinates

# Dispersed starts.
_TRIES_PER_START = 4
_STEP_LENGTHS = [0.25, 0.5, 1.0]
_MOST_EFOLDS = 1 / 1.5  # the typical length of such a step, on a log scale
_LOG_FACTOR_SPREADS = [0.2, 0.7, 2.0]
_FLIPPED = 0.1  # the chance that a rescaled coordinate changes sign
_NEAR_BOUND = 3  # with a gap of less than this many sizes, it is the gap that is rescaled
_FEWEST_DRAWN = 0.3  # share of the coordinates
_SCAN_BUDGET = 1e8


class Dispersal(IntEnum):
    """The ways to make a start."""

    nearby = 0  # the best point, moved by as much as one row of data leaves uncertain
    rescaled = 1  # a known point, with each coordinate multiplied by a random factor
    drawn = 2  # the same, with many coordinates drawn from their candidates


def inside(problem: Problem, u: Array) -> Array:
    """Move each coordinate that is on or beyond a bound a fair way inside."""
    lower = problem.lower[0]
    upper = problem.upper[0]
    with np.errstate(invalid="ignore"):
        bound = np.where(u <= lower, lower, upper)
        margin = np.minimum((upper - lower) / 2, np.where(bound == 0, 1.0, np.abs(bound) / 10))
        moved = np.where(u <= lower, lower + margin, upper - margin)
    return np.where((lower < u) & (u < upper), u, moved)


def sizes_of(scales: StartScales, size: int) -> Array:
    """Return each coordinate's order of magnitude (p,): one, if nothing better is known."""
    return np.ones(size) if scales.sizes is None else scales.sizes


def _within(problem: Problem, j: int, values: list[Array]) -> Array:
    pool = np.unique(np.concatenate(values))
    return pool[(problem.lower[0, j] < pool) & (pool < problem.upper[0, j])]


def _from_sizes(problem: Problem, j: int, sizes: Array) -> list[Array]:
    return [sizes, -sizes, problem.lower[0, j] + sizes, problem.upper[0, j] - sizes]


def _own_candidates(problem: Problem, j: int, scales: StartScales) -> Array:
    """Return the values that suit coordinate j in particular."""
    lower = problem.lower[0, j]
    upper = problem.upper[0, j]
    if j in scales.locations:
        quantiles = scales.locations[j]
        gaps = np.ptp(quantiles) * _MULTIPLES
        values = [quantiles, lower + gaps, upper - gaps]
    else:
        size = sizes_of(scales, problem.lower.shape[1])[j]
        values = _from_sizes(problem, j, size * _MULTIPLES)
    if np.isfinite(upper - lower):
        values.append(lower + (upper - lower) * _SHARES)
    return _within(problem, j, values)


def _candidates(problem: Problem, j: int, scales: StartScales) -> tuple[Array, Array]:
    """Return values worth trying for coordinate j, and the chance with which to draw each."""
    own = _own_candidates(problem, j, scales)
    common = _within(problem, j, [scales.common, *_from_sizes(problem, j, np.abs(scales.common))])
    if not own.size + common.size:
        return problem.lower[0, [j]], np.ones(1)
    common_odds = np.where(np.isin(common, scales.common), 1.0, 0.2)
    odds = np.r_[
        np.full(own.size, _OWN_SHARE) / own.size, (1 - _OWN_SHARE) * common_odds / common_odds.sum()
    ]
    return np.r_[own, common], odds / odds.sum()


def _finite_values(problem: Problem, points: Array) -> Array:
    values = problem.value(points[None])[0]
    return np.where(np.isfinite(values), values, -np.inf)


def _scan(problem: Problem, u: Array, scales: StartScales, order: Array) -> Array:
    """Give each coordinate in turn its best candidate, for each of the points ``u`` (K, p)."""
    members = np.arange(len(u))
    for j in order[~problem.fixed[0, order]].tolist():
        pool, _ = _candidates(problem, j, scales)
        points = np.repeat(u[:, None], len(pool) + 1, 1)
        points[:, 1:, j] = pool
        values = _finite_values(problem, points.reshape(-1, u.shape[1])).reshape(len(u), -1)
        u = points[members, values.argmax(1)]
    return u


@np.errstate(all="ignore")
def natural_point(problem: Problem, u: Array, scales: StartScales) -> Array:
    """Return a point (p,) in the data's own units, with the signs of the feasible point ``u``.

    It favours none of a mixture's components, so starts around it let each take its share.
    """
    if scales.sizes is None:
        return _scan(problem, u[None], scales, np.arange(min(len(u), _RESCANNED)))[0]
    lower = problem.lower[0]
    upper = problem.upper[0]
    wanted = np.where((u < 0) | (upper <= 0), -scales.sizes, scales.sizes)
    gaps = scales.sizes.copy()
    for j, quantiles in scales.locations.items():
        wanted[j] = np.median(quantiles)
        gaps[j] = np.ptp(quantiles) * _MULTIPLES[1]
    # A size tells little of a share of a finite range, unless it is far smaller.
    is_share = np.abs(wanted) > _MULTIPLES[1] * (upper - lower)
    is_share[list(scales.locations)] = False
    wanted = np.where(wanted <= lower, lower + gaps, wanted)
    wanted = np.where(wanted >= upper, upper - gaps, wanted)
    point = np.where((lower < wanted) & (wanted < upper) & ~is_share, wanted, u)
    return point if np.isfinite(problem.value(point[None])[0]) else u


def across_data(u: Array, scales: StartScales) -> Array:
    """Return copies (K, p) of ``u`` with its first location at each quantile of that one's data.

    A heavy-tailed likelihood has a maximum at each cluster, and a mixture's component may fit one.
    """
    if not scales.locations:
        return np.zeros((0, len(u)))
    j = min(scales.locations)
    return np.where(np.arange(len(u)) == j, scales.locations[j][:, None], u)


def _draws(problem: Problem, scales: StartScales, count: int, rng: np.random.Generator) -> Array:
    """Draw each coordinate from its candidates."""
    size = problem.lower.shape[1]
    columns = []
    known: dict[Hashable, tuple[Array, Array]] = {}  # the elements of a vector mostly share theirs
    for j, alike in enumerate(zip(problem.lower[0], problem.upper[0], sizes_of(scales, size))):
        key = j if j in scales.locations else alike
        if key not in known:
            known[key] = _candidates(problem, j, scales)
        pool, chances = known[key]
        columns.append(rng.choice(pool, count, p=chances))
    return np.stack(columns, 1)


@np.errstate(all="ignore")
def feasible(
    problem: Problem, u: Array, scales: StartScales, rng: np.random.Generator
) -> Array | None:
    """Return ``u`` if the likelihood is finite there, else a point where it is, or None."""

    def is_feasible(point: Array) -> bool:
        return bool(np.isfinite(problem.value(point[None])[0]))

    if is_feasible(u):
        return u
    natural = natural_point(problem, u, scales)
    if is_feasible(natural):
        return natural
    scales = replace(scales, common=np.r_[scales.common, _POWERS_OF_TEN])
    affordable = _FEASIBLE_BUDGET / (problem.likelihood.cost * _FEASIBLE_BATCH)
    batches = int(np.clip(affordable, 1, _MOST_FEASIBLE_BATCHES))
    # Coordinates with a bound come first: a wide enough scale makes most densities finite.
    order = np.argsort(np.isinf(problem.lower[0]), kind="stable")[:batches]
    for j in order:
        u = _scan(problem, u[None], scales, np.array([j]))[0]
        if is_feasible(u):
            return _scan(problem, u[None], scales, order[:_RESCANNED])[0]
    for _ in range(batches if len(u) else 0):
        changed = rng.random((_FEASIBLE_BATCH, len(u))) < rng.random((_FEASIBLE_BATCH, 1))
        points = np.where(changed, _draws(problem, scales, _FEASIBLE_BATCH, rng), u)
        values = _finite_values(problem, points)
        if values.max() > -np.inf:
            return _scan(problem, points[None, values.argmax()], scales, order[:_RESCANNED])[0]
    return None


@np.errstate(all="ignore")
def dispersed(
    problem: Problem,
    known: Array,
    best: Array,
    curvature: Array,
    scales: StartScales,
    count: int,
    rng: np.random.Generator,
    ways: tuple[Dispersal, ...] = tuple(Dispersal),
) -> Array:
    """Return up to ``count`` feasible starts, made in each of the ``ways`` in turn.

    ``known`` (K, p) are points to rescale, and ``curvature`` is the Hessian's diagonal at ``best``.
    """
    size = len(best)
    tries = _TRIES_PER_START * count
    way = np.resize(ways, tries)[:, None]
    centres = np.where(way == Dispersal.nearby, best, rng.choice(np.vstack([known, best]), tries))
    lower, upper = np.broadcast_arrays(problem.lower, problem.upper, centres)[:2]
    transform = LogTransform.at(centres, lower, upper)
    sizes = sizes_of(scales, size)

    nearby = _nearby_steps(
        transform, np.sqrt(problem.likelihood.rows / np.abs(curvature)), sizes, rng
    )
    steps = np.where(way == Dispersal.nearby, nearby, _rescaling_steps(transform, sizes, rng))
    points = transform.move(steps[:, None])[:, 0]
    is_drawn = rng.random((tries, size)) < rng.uniform(_FEWEST_DRAWN, 1, (tries, 1))
    is_drawn &= way == Dispersal.drawn
    points = inside(problem, np.where(is_drawn, _draws(problem, scales, tries, rng), points))

    chosen = np.zeros(0, int)
    for group in np.split(np.arange(tries), _TRIES_PER_START):
        if len(chosen) < count:
            chosen = np.r_[chosen, group[np.isfinite(_finite_values(problem, points[group]))]]
    chosen = chosen[:count]
    points = points[chosen]
    # A blind draw is often absurd, so every other one is improved a coordinate at a time.
    scanned = (way[chosen, 0] == Dispersal.drawn) & (chosen % 2 == 0)
    work = problem.likelihood.cost * size * len(scales.common) * scanned.sum()
    if scanned.any() and work < _SCAN_BUDGET:
        points[scanned] = _scan(problem, points[scanned], scales, rng.permutation(size))
    return points


def _nearby_steps(
    transform: LogTransform, row_error: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    unit = np.where(np.isfinite(row_error), row_error, np.abs(transform.u) + sizes)
    unit = np.minimum(unit, _MOST_EFOLDS * transform.slope)
    lengths = rng.choice(_STEP_LENGTHS, (len(unit), 1))
    return rng.standard_normal(unit.shape) * unit * lengths


def _rescaling_steps(transform: LogTransform, sizes: Array, rng: np.random.Generator) -> Array:
    u = transform.u
    normal = rng.standard_normal(u.shape)
    log_factor = normal * rng.choice(_LOG_FACTOR_SPREADS, (len(u), 1))
    factor = np.exp(log_factor)
    sign = np.where(rng.random(u.shape) < _FLIPPED, -1, 1)
    is_near_bound = transform.slope < _NEAR_BOUND * np.abs(u)
    steps = np.where(is_near_bound, transform.slope * log_factor, u * (sign * factor - 1))
    return np.where(u == 0, normal * np.minimum(factor * sizes, transform.slope), steps)
