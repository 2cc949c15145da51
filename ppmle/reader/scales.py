"""Reads from a model's formula and data what its further starts should be made of."""

from collections.abc import Iterator, Sequence

import numpy as np

from ppmle.algebra.evaluation import Routine
from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.magnitudes import Magnitudes, magnitudes, thinned
from ppmle.algebra.passes.switches import coordinates_in
from ppmle.core.likelihood import Array, own_data
from ppmle.core.observations import Observations
from ppmle.core.starts import Grid, StartScales

# The extremes are for a threshold, and the rest for a location or the centres of a mixture.
_QUANTILES = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
# Each covariate adds a dozen scales, and too many would crowd out those of the response.
_MOST_COVARIATES = 3

_MOST_GRIDS = 6
_MOST_POSITIONS = 150
# A frequency is measured by the range of the angles that it gives the rows, in radians. The main
# lobe of a periodogram is 4π wide in that measure.
_FREQUENCY_STEP = np.pi / 2
_MOST_FREQUENCIES = 20_000
_BEYOND_NYQUIST = 2  # uneven times tell apart frequencies beyond their typical gap's limit
_EVEN = 1e-6  # relative: gaps that differ by less are equal
# Values of a coordinate at which that range is measured: for a frequency or a period in any unit,
# and for the logarithm of one.
_POSITIVE_LADDER = 10.0 ** np.arange(-20, 20, 0.125)
_LOGARITHM_LADDER = np.arange(-45, 45, 0.25)


@np.errstate(all="ignore")
def start_scales(observed: Sequence[Observations], likelihood: TermLikelihood) -> StartScales:
    """Return the scales for the model whose data and log-density these are."""
    compiled = likelihood.compiled
    bodies = [term.body for term in compiled.terms]
    columns = [each.values for each in observed] + _covariates(compiled.total)[:_MOST_COVARIATES]
    common = np.array([scale for column in columns for scale in _scales_of(column)], float)

    found = magnitudes(bodies, compiled.u, likelihood.data)
    locations: dict[int, Array] = {}
    for offset in found.offsets:
        quantiles = np.quantile(offset.values, _QUANTILES)
        locations |= dict.fromkeys(offset.coordinates.tolist(), quantiles)
    grids: dict[int, Grid] = {}
    for grid in [*_frequency_grids(bodies, likelihood, found.sizes), *_position_grids(found)]:
        grids.setdefault(grid.coordinate, grid)
    return StartScales(
        common=np.unique(common[np.isfinite(common)]),
        sizes=np.where(np.isfinite(np.log(found.sizes)), found.sizes, 1.0),
        locations=locations,
        grids=tuple(grids.values())[:_MOST_GRIDS],
    )


def _covariates(total: Node) -> list[Array]:
    """Return the arrays of numbers in an expression, other than those used for indexing."""
    covariates = []
    for parent in walk([total]):
        if parent.op in ("take", "scatter"):
            continue
        for node in parent.args:
            if node.op == "constant" and node.number is None and not node.boolean:
                covariates.append(node.value)
    return covariates


def _scales_of(column: Array) -> list[float]:
    """Return what a location, a scale, a rate and a log-mean might be, for these values."""
    values = thinned(column)
    if not values.size:
        return []
    largest = np.abs(values).max() or 1.0
    relative = values / largest  # so that the squares neither overflow nor vanish
    sizes = largest * np.array([np.abs(relative).mean(), np.std(relative)])
    return [*np.quantile(values, _QUANTILES), *sizes, *(1 / sizes), *np.log(sizes[:1])]


def _position_grids(found: Magnitudes) -> Iterator[Grid]:
    """Scan each coordinate that is subtracted from a covariate over that covariate's values."""
    for offset, powers in zip(found.offsets, found.powers.T):
        if offset.is_covariate and len(offset.coordinates) <= _MOST_GRIDS:
            distinct = np.unique(offset.values)
            # Between the data, since a formula may have a corner or a pole on each.
            middles = (distinct[1:] + distinct[:-1]) / 2
            values = middles[:: -(-len(middles) // _MOST_POSITIONS)]
            for j in offset.coordinates.tolist():
                yield Grid(j, values, width_powers=powers)


def _frequency_grids(
    bodies: Sequence[Node], likelihood: TermLikelihood, sizes: Array
) -> Iterator[Grid]:
    """Scan each coordinate that stretches the argument of a sine or a cosine across the rows."""
    u = likelihood.compiled.u
    periodic = [node for node in walk(bodies) if node.op in ("sin", "cos")]
    angles = [node.args[0] for node in periodic if node.size > 1 and u.symbols <= node.symbols]
    for angle in list(dict.fromkeys(angles))[:_MOST_GRIDS]:
        routine = Routine(u, [angle])
        for j in np.flatnonzero(coordinates_in([angle], u))[:_MOST_GRIDS].tolist():
            values = _frequencies(routine, likelihood, sizes, j)
            if values.size:
                yield Grid(j, values, has_aliases=True)


def _frequencies(angle: Routine, likelihood: TermLikelihood, sizes: Array, j: int) -> Array:
    """Return values of coordinate j at even steps of frequency, up to the highest that shows."""

    def angles_at(values: Array) -> Array:
        points = np.where(np.arange(len(sizes)) == j, values[:, None], sizes)
        return angle(likelihood.data, points, own_data(len(values)))[0]

    # Of an array of angles, only those that this coordinate moves.
    once, twice = angles_at(sizes[j] * np.array([1.0, 2.0]))
    change = np.unique((twice - once)[np.isfinite(twice - once) & (twice != once)])
    if len(change) < 2 or np.ptp(change) < _EVEN * np.abs(change).max():
        return np.zeros(0)
    gaps = np.diff(change)
    gaps = gaps[gaps > _EVEN * gaps.max()]
    is_even = np.ptp(gaps) < _EVEN * gaps.max()
    highest = np.pi * np.ptp(change) / np.median(gaps) * (1 if is_even else _BEYOND_NYQUIST)

    # Two rows are enough to follow the range: the ones that move least and most.
    ends = [np.argmax(twice - once == end) for end in change[[0, -1]]]
    for ladder in (_POSITIVE_LADDER, _LOGARITHM_LADDER):
        pairs = np.array([angles_at(ladder[[k]]).ravel()[ends] for k in range(len(ladder))])
        ranges = np.abs(pairs[:, 1] - pairs[:, 0])
        usable = np.isfinite(ranges) & (ranges > 0)
        if usable.any() and ranges[usable].min() < _FREQUENCY_STEP < ranges[usable].max():
            break
    else:
        return np.zeros(0)
    order = np.flatnonzero(usable)[np.argsort(ranges[usable])]

    def values_for(wanted: Array) -> Array:
        if ladder is _LOGARITHM_LADDER:
            return np.interp(np.log(wanted), np.log(ranges[order]), ladder[order])
        return np.exp(np.interp(np.log(wanted), np.log(ranges[order]), np.log(ladder[order])))

    # The prior's bounds may say that the frequency is far beyond Nyquist's, or in a narrow band.
    bounds = [likelihood.lower[0, j], likelihood.upper[0, j]]
    allowed = ranges[usable & (bounds[0] <= ladder) & (ladder <= bounds[1])]
    lowest = allowed.min() / 2 if allowed.size else 0.0
    count = min(int(highest / _FREQUENCY_STEP), _MOST_FREQUENCIES)
    values = values_for(lowest + _FREQUENCY_STEP * (np.arange(count) + 0.5))
    return np.unique(values[(bounds[0] < values) & (values < bounds[1])])
