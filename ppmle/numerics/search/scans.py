"""Starts near the maxima that random starts seldom reach: narrow ones, limits, and exchanges.

All are found in one way. A coordinate is held at each of some values while the others climb a
little, and the points that turn out high are returned, to be climbed from freely. A function that
takes a batch of problems returns the starts (K, p) with the member (K,) that each is for.
"""

from collections.abc import Sequence

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.starts import Grid, StartScales
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.optimise.newton import newton
from ppmle.numerics.search.starts import natural_point, sizes_of
from ppmle.numerics.spectrum import diagonal, information
from ppmle.numerics.verdict.evidence import SIDES

# A grid is thinned by successive halving: all of it gets the first few iterations, and the best
# part gets the rest.
_GRID_ITERATIONS = (2, 6)
_KEPT_SHARE = 1 / 6
_FEWEST_KEPT = 12
_PEAKS = 4  # the starts that one grid gives
_WIDTHS = np.array([0.3, 0.06, 0.012])  # of a peak, relative to the spread of its covariate
_GRID_BUDGET = 4e9  # elementary operations, for one member
_FEWEST_IN_GRID = 40
_VALUES_PER_POINT = 60  # the work that a point of the grid takes
_MOST_POINTS = 20_000  # in one batch

# A coordinate whose standard error is less than this share of its size is held so firmly that no
# limit can compete: the nearest is at least seven errors away.
_FIRMLY_HELD = 0.14
_OUTWARD_FACTORS = (5.0, 20.0)  # one after the other
_LIMIT_ITERATIONS = 12
_CONTENDS = 5.0  # in log-likelihood: a held point that is further below the top is given up

_ALIKE_WITHIN = 3.0  # a factor between two coordinates' natural sizes
_MOST_EXCHANGED = 30  # only so many coordinates are looked at


def _nothing(problem: Problem) -> tuple[Array, Array]:
    return problem.lower[:0], np.zeros(0, int)


@np.errstate(all="ignore")
def grid_starts(problem: Problem, base: Array, scales: StartScales) -> tuple[Array, Array]:
    """Scan each of the grids, with the other coordinates starting from ``base`` (B, p)."""
    parts = [_nothing(problem)]
    for grid in scales.grids:
        if problem.fixed[:, grid.coordinate].any():
            continue
        held, widths = _grid_points(problem, grid, scales, base[0])
        each = max(_MOST_POINTS // len(held), 1)
        for first in range(0, len(problem), each):
            members = np.arange(len(problem))[first : first + each]
            points = np.where(np.isnan(widths), base[members, None], widths)
            points[:, :, grid.coordinate] = held
            peaks, owners = _peaks(problem[members], points, grid.coordinate)
            parts.append((peaks, members[owners]))
    points, owners = map(np.concatenate, zip(*parts))
    return points, owners


def _grid_points(
    problem: Problem, grid: Grid, scales: StartScales, u: Array
) -> tuple[Array, Array]:
    """Return the values (G,) to hold, and beside each the widths (G, p) to start from, or NaN."""
    affordable = _GRID_BUDGET / (_VALUES_PER_POINT * problem.likelihood.cost * len(scales.grids))
    most = max(int(affordable), _FEWEST_IN_GRID)
    if grid.width_powers is None:
        # Thinning would step over the peaks, so the frequencies that are nearest to 0 are kept.
        is_period = len(grid.values) > 2 and np.diff(grid.values, 2).mean() > 0
        values = grid.values[-most:] if is_period else grid.values[:most]
        return values, np.full((len(values), len(u)), np.nan)
    values = grid.values[:: -(-len(grid.values) * len(_WIDTHS) // most)]
    is_width = np.abs(grid.width_powers) > 1 / 4  # a square root's power is the least there is
    widths = natural_point(problem[[0]], u, scales) * _WIDTHS[:, None] ** grid.width_powers
    widths = np.where(is_width, widths, np.nan)
    return np.repeat(values, len(_WIDTHS)), np.tile(widths, (len(values), 1))


def _peaks(problem: Problem, points: Array, j: int) -> tuple[Array, Array]:
    """Climb from ``points`` (B, G, p) with coordinate j held; return the best that are apart."""
    count, length, size = points.shape
    members = np.arange(count)[:, None]
    places = np.tile(np.unique(points[0, :, j], return_inverse=True)[1], (count, 1))
    kept = max(int(_KEPT_SHARE * length), _FEWEST_KEPT)
    for iterations in _GRID_ITERATIONS:
        every = problem[np.repeat(members, points.shape[1])]
        flat = np.clip(points.reshape(-1, size), every.lower, every.upper)
        found = newton(every.fix(np.arange(size) == j, flat), flat, iterations)
        heights = found.height.reshape(count, -1)
        order = np.argsort(-heights, 1, kind="stable")[:, :kept]
        points = found.u.reshape(count, -1, size)[members, order]
        heights = heights[members, order]
        places = places[members, order]

    # A peak is higher than its neighbours, which all come before it in the order.
    are_neighbours = np.abs(places[:, :, None] - places[:, None]) <= 1
    is_peak = ~np.tril(are_neighbours, -1).any(-1) & np.isfinite(heights)
    is_peak &= is_peak.cumsum(1) <= _PEAKS
    return points[is_peak], np.nonzero(is_peak)[0]


@np.errstate(all="ignore")
def limit_starts(
    problem: Problem,
    u: Array,
    value: Array,
    scales: StartScales,
    most: int,
    factors: Sequence[float] = _OUTWARD_FACTORS,
) -> tuple[Array, Array]:
    """Hold far out, each way, up to ``most`` coordinates that the maxima ``u`` determine weakly.

    The likelihood may dip beyond a maximum and then rise again to a limit, as a skew-normal's does
    to the half-normal's, or to a rival near a bound, as an ARMA model's does.
    """
    looseness, step = _looseness(problem, u, scales)
    rank = np.argsort(np.argsort(-looseness, -1, kind="stable"), -1)
    owners, columns = np.nonzero((looseness > _FIRMLY_HELD) & (rank < most))
    sides = np.tile(SIDES, len(owners))
    owners = np.repeat(owners, 2)
    marks = np.arange(u.shape[1]) == np.repeat(columns, 2)[:, None]
    points = u[owners]
    step = step[owners]

    parts = [_nothing(problem)]
    for factor in factors:
        some = problem[owners]
        transform = LogTransform.at(points, some.lower, some.upper)
        # Towards a bound the gap shrinks by the factor, and elsewhere the step grows by it.
        transform.curved &= np.isfinite(some.bound(sides[:, None]))
        step = step * factor
        length = np.where(transform.curved, transform.slope * np.log(factor), step)
        moved = transform.move(np.where(marks, sides[:, None] * length, 0.0)[:, None])[:, 0]
        found = _held(some, marks, moved)
        contends = (found.height > value[owners] - _CONTENDS) & (moved != points).any(-1)
        points = found.u[contends]
        owners = owners[contends]
        marks = marks[contends]
        sides = sides[contends]
        step = step[contends]
        parts.append((points, owners))
    points, owners = map(np.concatenate, zip(*parts))
    return points, owners


@np.errstate(all="ignore")
def exchanged_starts(problem: Problem, u: Array, scales: StartScales, most: int) -> Array:
    """Exchange up to ``most`` pairs of like coordinates of ``u`` (p,), and refit the rest.

    Two rates can often change places if an amplitude follows, as those of uptake and loss can.
    """
    sizes = np.log(sizes_of(scales, len(u)))
    first, second = np.triu_indices(min(len(u), _MOST_EXCHANGED), 1)
    lower = problem.lower[0]
    upper = problem.upper[0]
    is_alike = (lower[first] == lower[second]) & (upper[first] == upper[second])
    is_alike &= np.isfinite(lower[first]) & ~problem.fixed[0, first]
    unlikeness = np.abs(sizes[first] - sizes[second])
    pairs = np.flatnonzero(is_alike & (unlikeness < np.log(_ALIKE_WITHIN)))
    pairs = pairs[np.argsort(unlikeness[pairs], kind="stable")][:most]
    rows = np.arange(len(pairs))
    points = np.tile(u, (len(pairs), 1))
    points[rows, first[pairs]] = u[second[pairs]]
    points[rows, second[pairs]] = u[first[pairs]]
    return _held(problem[np.zeros(len(pairs), int)], points != u, points).u.reshape(-1, len(u))


def _held(problem: Problem, marks: Array, u: Array) -> Ascent:
    if not len(u):
        return Ascent.starting(u, np.zeros(0))
    return maximise(problem.fix(marks, u), u, _LIMIT_ITERATIONS)


def _looseness(problem: Problem, u: Array, scales: StartScales) -> tuple[Array, Array]:
    """Return each coordinate's standard error (B, p) over its size, and a unit for steps."""
    _, hessian = problem.likelihood.derivatives(u, problem.data_index)
    spectrum = information(problem, u, hessian, ~problem.fixed)
    errors = np.sqrt(diagonal(spectrum.covariance_by_size()))
    _, gap = problem.nearest_bound(u)
    size = np.minimum(np.abs(u), gap)
    size = np.where(np.isfinite(problem.upper - problem.lower), gap, size)
    unit = np.maximum(np.abs(u), np.minimum(errors, sizes_of(scales, u.shape[1])))
    return np.nan_to_num(np.where(problem.fixed, 0.0, errors / size)), unit
