"""Coordinates with no gradient, such as integers: try every value, and maximise over the rest."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.reasons import Reason
from ppmle.errors import ModelError
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.precision import has_height
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.verdict.evidence import SIDES
from ppmle.numerics.verdict.judge import Solution, solve

MOST_COMBINATIONS = 100_000
_MOST_WORK = 2e10  # elementary operations
_VALUES_PER_CLIMB = 20
_ENDLESS = 10**7  # how far an integer with no upper bound is followed
_NEAR = 300
_ITERATIONS = 60
_BATCH = 20_000  # climbs at a time, to bound the memory
_ROUNDS = 3  # each from the best point so far, in case that lifts another combination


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
    has_others = len(grids) < problem.lower.shape[1]
    work = count * problem.likelihood.cost * (_VALUES_PER_CLIMB if has_others else 1)
    if count > MOST_COMBINATIONS or work > _MOST_WORK:
        raise ModelError(
            f"There are too many combinations of {names} to try them all. "
            "Narrow the prior's range, hold some with fixed=, or sum them out with latent=."
        )
    return np.stack(np.meshgrid(*grids.values(), indexing="ij"), -1).reshape(count, -1)


def placed(problem: Problem, columns: list[int], values: Array, u: Array) -> tuple[Problem, Array]:
    """Return a batch that holds ``columns`` at each row of ``values``, and its starts.

    The rows of ``values`` come in turn for each member of ``problem``, whose start is in ``u``.
    """
    owners = np.repeat(np.arange(len(problem)), len(values))
    points = np.atleast_2d(u)[owners]
    points[:, columns] = np.tile(values, (len(problem), 1))
    return problem[owners].fix(np.isin(np.arange(points.shape[1]), columns), points), points


def climb_each(
    problem: Problem, columns: list[int], values: Array, u: Array
) -> tuple[Array, Array]:
    """Maximise the other coordinates from ``u`` at each row of ``values``.

    Return the points and their heights. A value that is lost in noise is marked down, not out: it
    may be the side of a spike, which is the answer if there is no other.
    """
    batch, starts = placed(problem, columns, values, u)
    found = maximise(batch, starts, _ITERATIONS)
    noise = np.where(has_height(batch, found.value, found.noise), found.noise, 1.0)
    return found.u, found.value - tolerances.WITHIN_NOISE * noise


def enumerate_maximum(
    problem: Problem,
    columns: list[int],
    values: Array,
    integer: Array,
    start: Array,
    local: Callable[[Problem, Array], SearchResult],
) -> SearchResult:
    """Find the best row of ``values``; ``local`` searches the other coordinates thoroughly.

    ``integer`` marks the columns that are integers. The others stand for intervals of equal height.
    """
    found = None
    for _ in range(_ROUNDS):
        points, heights = climb_each(problem, columns, values, start)
        while len(columns) == 1 and integer[0] and (gap := _gap(values[:, 0], heights)).size:
            best = points[heights.argmax()]
            more_points, more_heights = climb_each(problem, columns, gap[:, None], best)
            values = np.vstack([values, gap[:, None]])
            points = np.vstack([points, more_points])
            heights = np.r_[heights, more_heights]
        if found is not None and heights.max() < found.best.value[0] + tolerances.NEGLIGIBLE:
            break
        top = int(np.argmax(heights >= heights.max() - tolerances.LEVEL))
        found = local(placed(problem, columns, values[[top]], points[top])[0], points[top])
        start = found.best.u[0]
        if problem.fixed[0].sum() + len(columns) == len(start):
            break
    assert found is not None
    return replace(
        found, best=_verdict(problem, found.best[[0]], columns, values, integer, heights)
    )


def enumerate_batch(
    problem: Problem, columns: list[int], values: Array, integer: Array, first: Array
) -> Solution:
    """Find the best row of ``values`` for each member, climbing from ``first`` (B, p) alone."""
    parts = []
    for members in np.array_split(np.arange(len(first)), -(-len(first) * len(values) // _BATCH)):
        if not members.size:
            continue
        some = problem[members]
        points, heights = climb_each(some, columns, values, first[members])
        heights = heights.reshape(len(members), -1)
        top = np.argmax(heights >= heights.max(1, keepdims=True) - tolerances.LEVEL, 1)
        best = points[np.arange(len(members)) * len(values) + top]
        solution = solve(some.fix(np.isin(np.arange(best.shape[1]), columns), best), best)
        for k, own in enumerate(heights):
            parts.append(_verdict(some[[k]], solution[[k]], columns, values, integer, own))
    return Solution.joined(parts)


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
    solution: Solution,
    columns: list[int],
    values: Array,
    integer: Array,
    heights: Array,
) -> Solution:
    """Add to ``solution`` the reason of each enumerated coordinate."""
    for j, tried, is_integer in zip(columns, values.T, integer):
        if is_integer:
            bounds = np.array([problem.lower[0, j], problem.upper[0, j]])
            verdict = _integer_verdict(solution.u[0, j], bounds, tried, heights)
        else:
            verdict = (Reason.step, 0)
        solution.reasons[0, j], solution.direction[0, j] = verdict
    solution.reason = np.maximum(solution.reason, solution.reasons.max(-1))
    return solution


def _integer_verdict(at: float, bounds: Array, tried: Array, heights: Array) -> tuple[Reason, int]:
    """Return the reason and the direction of an integer whose best value is ``at``."""
    ends = np.array([tried.min(), tried.max()])
    for side, end, bound in zip(SIDES, ends, bounds):
        if np.isinf(bound) and heights[tried == end].max() > heights.max() - tolerances.SHALLOW:
            return Reason.finite_limit, side
    # Two neighbours may tie, as they do for the mode of a binomial.
    if len(np.unique(tried[heights > heights.max() - tolerances.LEVEL])) > 2:
        return Reason.ridge, 0
    if at in ends and np.ptp(tried) > 1:
        return Reason.on_bound, int((at == bounds) @ SIDES)
    return Reason.regular, 0
