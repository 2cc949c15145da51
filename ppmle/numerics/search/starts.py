"""Starting points, at whatever scale the data have.

``start_scales`` are numbers that a parameter might be near: the data's quantiles, spreads and their
reciprocals. Every function here works on a problem with one member.
"""

from itertools import product

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform

_POWERS = 10.0 ** np.arange(-12, 13)
_MOST_KINDS = 4
_SHARES = np.array([1e-6, 1e-3, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1 - 1e-3, 1 - 1e-6])


def inside(problem: Problem, u: Array) -> Array:
    """Move each coordinate that is on or beyond a bound a fair way inside."""
    lower = problem.lower[0]
    upper = problem.upper[0]
    with np.errstate(invalid="ignore"):
        bound = np.where(u <= lower, lower, upper)
        margin = np.minimum((upper - lower) / 2, np.where(bound == 0, 1.0, np.abs(bound) / 10))
        moved = np.where(u <= lower, lower + margin, upper - margin)
    return np.where((lower < u) & (u < upper), u, moved)


def candidates(problem: Problem, j: int, start_scales: Array) -> Array:
    """Return values worth trying for coordinate j, within its bounds."""
    lower = problem.lower[0, j]
    upper = problem.upper[0, j]
    sizes = np.concatenate([np.abs(start_scales), [0.1, 0.3, 1, 3, 10]])
    values = [start_scales, sizes, -sizes, lower + sizes, upper - sizes]
    if np.isfinite(upper - lower):
        values.append(lower + (upper - lower) * _SHARES)
    pool = np.unique(np.concatenate(values))
    pool = pool[(lower < pool) & (pool < upper)]
    return pool if pool.size else np.array([lower])


def _finite_values(problem: Problem, points: Array) -> Array:
    values = problem.likelihood.value(points, np.repeat(problem.data_index, len(points)))
    return np.where(np.isfinite(values), values, -np.inf)


def scan(problem: Problem, u: Array, start_scales: Array, order: Array) -> Array:
    """Give each coordinate in turn its best candidate, for each of the points ``u`` (K, p)."""
    u, members = u.copy(), np.arange(len(u))
    for j in order[~problem.fixed[0, order]]:
        pool = candidates(problem, j, start_scales)
        points = np.repeat(u[:, None], len(pool) + 1, 1)
        points[:, 1:, j] = pool
        values = _finite_values(problem, points.reshape(-1, u.shape[1])).reshape(len(u), -1)
        u = points[members, values.argmax(1)]
    return u


@np.errstate(all="ignore")
def even(problem: Problem, u: Array, start_scales: Array) -> Array:
    """Return a point at the data's scale at which coordinates with the same bounds are equal.

    It favours none of a mixture's components, so starts around it let each take its share.
    """
    bounds = np.stack([problem.lower[0], problem.upper[0]], 1)
    kinds = [kind for kind in np.unique(bounds, axis=0) if np.isinf(kind).any()][:_MOST_KINDS]
    for sweep, kind in product(range(2), kinds):
        group = (bounds == kind).all(1)
        pool = candidates(problem, int(group.argmax()), start_scales)
        points = np.vstack([np.where(group, pool[:, None], u), u])
        values = _finite_values(problem, points)
        values[-1] -= 0 if sweep else problem.likelihood.rows  # an uneven start must earn its keep
        u = points[values.argmax()]
    return u


def _draws(problem: Problem, start_scales: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw each coordinate from its candidates, more often from the hints themselves."""
    columns = []
    for j in range(problem.lower.shape[1]):
        pool = candidates(problem, j, start_scales)
        odds = 1.0 + 5.0 * np.isin(pool, start_scales)
        columns.append(rng.choice(pool, count, p=odds / odds.sum()))
    return np.stack(columns, 1)


@np.errstate(all="ignore")
def feasible(
    problem: Problem, u: Array, start_scales: Array, rng: np.random.Generator
) -> Array | None:
    """Return ``u`` if the likelihood is finite there, else a point where it is, or None."""
    if np.isfinite(problem.value(u[None])[0]):
        return u
    start_scales = np.concatenate([start_scales, _POWERS])
    size = len(u)
    most = int(np.clip(3e9 / problem.likelihood.cost, 200, 20_000))
    # Coordinates with a bound come first: a wide enough scale makes most densities finite.
    order = np.argsort(np.isinf(problem.lower[0]), kind="stable")[: max(most // 200, 1)]
    for j in order:
        u = scan(problem, u[None], start_scales, np.array([j]))[0]
        if np.isfinite(problem.value(u[None])[0]):
            return scan(problem, u[None], start_scales, order[:8])[0]
    for _ in range(most // 200 if size else 0):
        changed = rng.random((200, size)) < rng.random((200, 1))
        points = np.where(changed, _draws(problem, start_scales, 200, rng), u)
        values = _finite_values(problem, points)
        if values.max() > -np.inf:
            return scan(problem, points[None, values.argmax()], start_scales, order[:8])[0]
    return None


@np.errstate(all="ignore")
def dispersed(
    problem: Problem,
    first: Array,
    best: Array,
    curvature: Array,
    start_scales: Array,
    count: int,
    rng: np.random.Generator,
    kinds: tuple[int, ...] = (0, 1, 2),
) -> Array:
    """Return up to ``count`` feasible starts, of each of the ``kinds`` in turn.

    They are: 0, the best point so far, moved by as much as one row of data leaves uncertain; 1,
    the first start or the best point, with each coordinate rescaled; 2, draws from the hints.
    """
    size = len(first)
    tries = 4 * count
    kind = np.resize(kinds, tries)
    noise = rng.standard_normal((tries, size))
    centre = np.where(((kind == 0) | (rng.random(tries) < 0.3))[:, None], best, first)
    log_transform = LogTransform.at(
        centre, *(np.broadcast_to(x, centre.shape) for x in (problem.lower, problem.upper))
    )

    unit = np.sqrt(problem.likelihood.rows / np.abs(curvature))
    unit = np.minimum(
        np.where(np.isfinite(unit), unit, np.abs(best) + 1), log_transform.slope / 1.5
    )
    factor = np.exp(noise * rng.choice([0.2, 0.7, 2.0], (tries, 1)))
    rescaled = centre * (np.where(rng.random(noise.shape) < 0.1, -factor, factor) - 1)
    rescaled = np.where(
        log_transform.curved & (log_transform.slope < 3 * np.abs(centre)),
        log_transform.slope * np.log(factor),
        rescaled,
    )
    rescaled = np.where(centre == 0, noise * np.minimum(factor, log_transform.slope), rescaled)
    step = np.where(
        kind[:, None] == 0, noise * unit * rng.choice([0.25, 0.5, 1.0], (tries, 1)), rescaled
    )
    points = log_transform.move(step[:, None])[:, 0]
    drawn = (kind[:, None] == 2) & (rng.random(noise.shape) < rng.uniform(0.3, 1, (tries, 1)))
    points = inside(problem, np.where(drawn, _draws(problem, start_scales, tries, rng), points))

    chosen = np.zeros(0, int)
    for group in np.split(np.arange(tries), 4):
        if len(chosen) < count:
            chosen = np.r_[chosen, group[np.isfinite(_finite_values(problem, points[group]))]]
    points = points[chosen[:count]]
    blind = ((kind == 2) & (np.arange(tries) % 2 == 0))[chosen[:count]]
    if blind.any() and problem.likelihood.cost * size * len(start_scales) * blind.sum() < 1e8:
        points[blind] = scan(problem, points[blind], start_scales, rng.permutation(size))
    return points
