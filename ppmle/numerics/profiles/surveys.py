"""A quick look at a quantity, or at a likelihood, that says whether one profile will be enough."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.profiles.ellipsoids import Ellipsoids, coordinates_read, local_extremes, shells

_MARGIN = 1.5  # a confidence region may reach this much further than its quadratic approximation
_ROUNDING = 1e-14  # relative: a smaller change in a quantity is no change
_NEARLY_QUADRATIC = 2.0  # a drop in log-likelihood is within this factor of the quadratic's


@dataclass(frozen=True)
class Survey:
    """How one quantity behaves around a maximum.

    Attributes
    ----------
    is_regular
        Whether it is enough like a linear function to have just one extreme on each side. If so,
        the other fields are empty.
    read
        The positions of the coordinates that move it.
    points, extremes
        Points (K, p) all over the region's quadratic approximation, and some way beyond it; and
        those at which the quantity has its local extremes.
    typical_change
        The median size of its changes among the points, of those that change it.
    """

    target: Quantities
    is_regular: bool
    read: Array
    points: Array
    extremes: Array
    typical_change: float = 0.0


@np.errstate(all="ignore")
def survey(ellipsoid: Ellipsoids, target: Quantities, radius: float) -> Survey:
    """Examine a quantity over one ellipsoid, whose ``radius`` is in standard errors."""
    no_points = ellipsoid.centre[:0]
    regular = Survey(target, True, np.zeros(0, int), no_points, no_points)
    if isinstance(target, Linear) or not ellipsoid.axes.size:
        return regular
    read = coordinates_read(ellipsoid, target, _MARGIN * radius)
    if not read.any():
        return regular
    section = ellipsoid.moving(read)
    directions = section.directions(read)
    if local_extremes(section, target, directions[0], _MARGIN * radius)[1]:
        return regular

    z = shells(directions, _MARGIN * radius)
    extremes, _ = local_extremes(section, target, directions[0], radius)
    values = section.values(target, z)[0]
    centre = target.value(ellipsoid.centre, own_data())[0, 0]
    values = values[np.isfinite(values)]
    if values.size and not np.isfinite(centre):
        centre = values.mean()
    changes = np.abs(values - centre)
    changes = changes[changes > _ROUNDING * abs(centre)]
    return Survey(
        target,
        is_regular=False,
        read=np.flatnonzero(read),
        points=section.points(z)[0],
        extremes=section.points(extremes[None])[0],
        typical_change=float(np.median(changes)) if changes.size else 0.0,
    )


@np.errstate(all="ignore")
def departures_from_quadratic(
    problem: Problem, ellipsoid: Ellipsoids, top: float, drop: float
) -> Array:
    """Say how far one likelihood is from its quadratic approximation, for each coordinate (p,).

    It is measured where the coordinate is least and greatest on the ellipsoid, which should be
    ``drop`` below ``top``. Up to 1, the likelihood is nearly quadratic.
    """
    directions = ellipsoid.axis_directions()
    z = np.sqrt(2 * drop) * np.concatenate([directions, -directions], 1)
    ratios = (top - problem.value(ellipsoid.points(z))[0]) / drop
    departures = np.abs(np.log(np.maximum(ratios, 0.0))).reshape(2, -1).max(0)
    return np.where(directions[0].any(-1), departures / np.log(_NEARLY_QUADRATIC), 0.0)
