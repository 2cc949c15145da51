"""Coordinates with no gradient, such as integers: try every value, and maximise over the rest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, NO_MAXIMUM, UNIDENTIFIED
from ppmle.errors import ModelError
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.multistart import SearchResult
from ppmle.numerics.verdict.judge import Solution

MOST_COMBINATIONS = 100_000
_MOST_WORK = 2e10
_ENDLESS = 10**7  # how far an integer with no upper bound is followed
_NEAR = 300


def whole_numbers(lower: float, upper: float) -> Array:
    """Return the integers in a range; past the first few hundred of an endless one, a sample."""
    lower = np.ceil(lower)
    upper = np.floor(upper)
    if np.isfinite(upper - lower):
        return lower + np.arange(min(upper - lower, MOST_COMBINATIONS) + 1)
    offsets = np.unique(np.r_[np.arange(_NEAR), np.geomspace(_NEAR, _ENDLESS, _NEAR).round()])
    if np.isfinite(lower) or np.isfinite(upper):
        return lower + offsets if np.isfinite(lower) else upper - offsets[::-1]
    return np.union1d(-offsets, offsets)


def combinations(problem: Problem, grids: Mapping[int, Array], names: str) -> Array:
    """Return every combination of the grids' values (C, k), or refuse if there are too many."""
    count = prod(len(grid) for grid in grids.values())
    work = count * problem.likelihood.cost * (1 if len(grids) == problem.lower.shape[1] else 20)
    if count > MOST_COMBINATIONS or work > _MOST_WORK:
        raise ModelError(
            f"There are too many combinations of {names} to try them all. "
            "Narrow the prior's range, hold some with fixed=, or sum them out with latent=."
        )
    return np.stack(np.meshgrid(*grids.values(), indexing="ij"), -1).reshape(count, -1)


def placed(problem: Problem, columns: list[int], values: Array, u: Array) -> tuple[Problem, Array]:
    """Return a batch that holds ``columns`` at each row of ``values``, and its starts."""
    points = np.tile(u, (len(values), 1))
    points[:, columns] = values
    batch = problem[np.zeros(len(values), int)].fix(np.isin(np.arange(len(u)), columns), points)
    return batch, points


def enumerate_maximum(
    problem: Problem,
    columns: list[int],
    values: Array,
    whole: Array,
    start: Array,
    local: Callable[[Problem, Array], SearchResult],
) -> SearchResult:
    """Find the best row of ``values``; ``local`` searches the other coordinates thoroughly.

    ``whole`` marks the columns that are integers. The others stand for intervals of equal height.
    """

    def heights(rows: Array, u: Array) -> tuple[Array, Array]:
        ascent = maximise(*placed(problem, columns, rows, u), 60)
        return ascent.value - 10 * np.minimum(ascent.noise, 1.0), ascent.u

    found = None
    best = -np.inf
    for _ in range(3):  # again from the best point, in case it lifts another combination
        height, points = heights(values, start)
        while len(columns) == 1 and whole[0] and (gap := _gap(values[:, 0], height)).size:
            more = heights(gap[:, None], points[height.argmax()])
            values = np.vstack([values, gap[:, None]])
            height = np.r_[height, more[0]]
            points = np.vstack([points, more[1]])
        if found is not None and height.max() < best + 1e-6:
            break
        top = int(np.flatnonzero(height >= height.max() - 1e-10)[0])
        found = local(placed(problem, columns, values[[top]], points[top])[0], points[top])
        start = found.best.u[0]
        best = found.best.value[0]
        if problem.fixed[0].sum() + len(columns) == len(start):
            break
    assert found is not None
    return replace(found, best=_verdict(problem, found, columns, values, whole, height))


def _gap(values: Array, height: Array) -> Array:
    """Return untried integers between the best one and its neighbours."""
    best = values[height.argmax()]
    below = values[values < best]
    above = values[values > best]
    if not below.size or not above.size:
        return np.zeros(0)
    return np.setdiff1d(np.linspace(below.max(), above.min(), _NEAR).round(), values)


def _verdict(
    problem: Problem,
    found: SearchResult,
    columns: list[int],
    values: Array,
    whole: Array,
    height: Array,
) -> Solution:
    solution = found.best[[0]]
    tied = values[height > height.max() - 1e-9]
    for k, j in enumerate(columns):
        at = solution.u[0, j]
        tried = values[:, k]
        for side, end, bound in (
            (-1, tried.min(), problem.lower[0, j]),
            (1, tried.max(), problem.upper[0, j]),
        ):
            level = height[tried == end].max() > height.max() - 1e-5
            if np.isinf(bound) and whole[k] and level:
                solution.causes[0, j] = NO_MAXIMUM
                solution.direction[0, j] = side
            elif whole[k] and at == end and np.ptp(tried) > 1:
                solution.causes[0, j] = BOUNDARY
                solution.direction[0, j] = side * (at == bound)
        if not whole[k] or (len(np.unique(tied[:, k])) > 2 and solution.causes[0, j] != NO_MAXIMUM):
            solution.causes[0, j] = UNIDENTIFIED
            solution.direction[0, j] = 0
    solution.status = np.maximum(solution.status, solution.causes.max(-1))
    return solution
