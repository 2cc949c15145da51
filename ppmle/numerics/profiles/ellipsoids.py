"""The quadratic approximation to a confidence region, and how a quantity behaves over it.

A profile that is followed from a maximum finds the nearest extreme of a quantity. A quantity with a
turning point, a corner, a plateau, a jump or a pole has others. They are looked for here, where it
takes no evaluation of the likelihood.

A point of an ellipsoid is given by its offset z from the centre, in standard errors.
"""

from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.numerics.batches import Batched
from ppmle.numerics.log_transform import LogTransform

_RANDOM_DIRECTIONS = 16  # and their opposites: in a plane, one is within about 10° of any other
_SEED = 0  # the directions are part of the method, and the same in every call
_CLIMBS = 4  # each shrinks the distance to a regular extreme several times over
_SAME_EXTREME = 0.25  # relative to the radius: climbs that end this near have met
_MOST_EXTREMES = 3  # on each side; a lower one could hardly be the highest in the true region
_ALIGNED = 0.8  # a cosine: within about 37° of a direction, a smooth quantity follows its slope
_SHELLS = np.array([0.25, 0.5, 0.75, 0.9, 1.0])  # relative to the radius
_CLEARLY_NEARER = 0.9  # than a known point, as a share of its distance
_REFINEMENTS = 10  # of the nearest point beyond a value, which is then known to about 0.1%
_REFINING = 0.55  # each looks this far around the best point, relative to the one before


@dataclass
class Ellipsoids(Batched):
    """For each member, the points ``centre + axes @ z``, bent to stay within the bounds.

    ``axes`` (B, p, k) is a root of the covariance.
    """

    centre: Array
    axes: Array
    lower: Array
    upper: Array

    @np.errstate(all="ignore")
    def points(self, z: Array) -> Array:
        """Return the points (B, K, p) at the offsets ``z`` (B, K, k)."""
        return LogTransform.at(self.centre, self.lower, self.upper).move(z @ self.axes.mT)

    @np.errstate(all="ignore")
    def values(self, target: Quantities, z: Array) -> Array:
        """Return a scalar quantity (B, K) at those points."""
        points = self.points(z)
        flat = points.reshape(-1, points.shape[-1])
        return target.value(flat, own_data(len(flat))).reshape(points.shape[:2])

    def axis_directions(self) -> Array:
        """Return the unit offsets (B, p, k) that raise each coordinate the most."""
        return _unit(self.axes)

    def directions(self, coordinates: Array) -> Array:
        """Return unit offsets (B, K, k) all round, with those that move some coordinates most."""
        count, _, size = self.axes.shape
        spread = _unit(np.random.default_rng(_SEED).standard_normal((_RANDOM_DIRECTIONS, size)))
        spread = np.broadcast_to(spread, (count, *spread.shape))
        half = np.concatenate([self.axis_directions()[:, coordinates], spread], 1)
        if size == 1:
            half = np.ones((count, 1, 1))
        return np.concatenate([half, -half], 1)

    def moving(self, coordinates: Array) -> "Ellipsoids":
        """Return the sections in which some coordinates move freely, and the others only follow."""
        basis, _ = np.linalg.qr(self.axes[:, coordinates].mT)
        return replace(self, axes=self.axes @ basis)


@np.errstate(all="ignore")
def coordinates_read(ellipsoid: Ellipsoids, target: Quantities, radius: float) -> Array:
    """Mark the coordinates (p,) that move a quantity somewhere on one ellipsoid."""
    scales = np.linalg.norm(ellipsoid.axes[0], axis=-1)
    alone = replace(ellipsoid, axes=np.diag(scales)[None])
    size = len(scales)
    shifts = radius * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    values = alone.values(target, shifts[None])[0]
    is_changed = (values[1:] != values[0]).reshape(2, size).any(0)
    # A factor of a product has no effect while the other is zero, so look away from the axes too.
    points = alone.points(radius * alone.directions(np.zeros(size, bool)))[0]
    slopes = target.slopes(points, own_data(len(points)), np.eye(size))
    return (is_changed | slopes.any((0, 1))) & (scales > 0)


@np.errstate(all="ignore")
def local_extremes(
    ellipsoid: Ellipsoids, target: Quantities, directions: Array, radius: float
) -> tuple[Array, bool]:
    """Climb a quantity, and descend it, from each of ``directions`` (K, k) on one ellipsoid.

    Each step goes to where the quantity's tangent plane is highest (the Frank-Wolfe method).

    Returns
    -------
    offsets : Array
        The best few of the distinct extremes (E, k).
    is_regular : bool
        Whether there is one extreme on each side, and the quantity runs between them with no jump.
    """
    signs = np.array([-1.0, 1.0])[:, None, None]
    z = radius * np.stack([directions, directions])
    path = [z]
    for _ in range(_CLIMBS):
        points = ellipsoid.points(z.reshape(1, -1, z.shape[-1]))[0]
        slopes = target.slopes(points, own_data(len(points)), ellipsoid.axes[0])
        z = radius * signs * _unit(slopes.reshape(z.shape))
        path.append(z)
    visited = np.stack(path, 2)
    values = ellipsoid.values(target, visited.reshape(1, -1, z.shape[-1]))
    heights = np.nan_to_num(signs * values.reshape(visited.shape[:3]), nan=-np.inf)

    best = np.take_along_axis(visited, heights.argmax(2)[..., None, None], 2)[:, :, 0]
    extremes = [_distinct(best[side], heights[side].max(1), radius) for side in range(2)]
    has_met = np.linalg.norm(z - z[:, :1], axis=-1).max() < _SAME_EXTREME * radius
    line = np.r_[
        _SHELLS[::-1, None] * z[0, 0], np.zeros((1, z.shape[-1])), _SHELLS[:, None] * z[1, 0]
    ]
    is_monotone = (np.diff(ellipsoid.values(target, line[None])[0]) > 0).all()
    is_highest = (np.linalg.norm(best - z, axis=-1) < 2 * _SAME_EXTREME * radius).all()
    return np.vstack(extremes), bool(has_met and is_monotone and is_highest)


def _distinct(z: Array, heights: Array, radius: float) -> Array:
    """Return the highest of the offsets, then the highest that is far from it, and so on."""
    left = z[np.argsort(-heights, kind="stable")]
    chosen: list[Array] = []
    while len(left) and len(chosen) < _MOST_EXTREMES:
        chosen.append(left[0])
        left = left[np.linalg.norm(left - left[0], axis=-1) > 2 * _SAME_EXTREME * radius]
    return np.array(chosen)


def shells(directions: Array, radius: Array | float) -> Array:
    """Return offsets (B, S K, k) along ``directions`` (B, K, k), out to ``radius`` (B,)."""
    radii = np.reshape(radius, (-1, 1, 1, 1)) * _SHELLS[:, None, None]
    return (radii * directions[:, None]).reshape(len(directions), -1, directions.shape[-1])


@np.errstate(all="ignore")
def nearest_beyond(
    ellipsoids: Ellipsoids,
    target: Quantities,
    read: Array,
    value: float,
    known: Array,
    radius: Array,
) -> tuple[Array, Array]:
    """Look for points at which a quantity is on the other side of ``value`` than at the centre.

    Parameters
    ----------
    read
        Marks the coordinates (p,) that the quantity depends on.
    known
        A point (B, p) at which it has that value. The way beyond it is not searched again.
    radius
        How far to look (B,), in standard errors.

    Returns
    -------
    members, points : Array
        The members that have such points, and the nearest for each.
    """
    ellipsoids = ellipsoids.moving(read)
    side = np.sign(value - target.value(ellipsoids.centre, own_data(len(known))))
    to_known = (known - ellipsoids.centre)[:, read]
    z_known = np.matvec(np.linalg.pinv(ellipsoids.axes[:, read]), np.nan_to_num(to_known))
    directions = ellipsoids.directions(read)
    z = shells(directions, radius)
    is_aside = np.matvec(_unit(z), _unit(z_known)) < _ALIGNED
    is_nearer = np.vecdot(z, z) < _CLEARLY_NEARER**2 * np.vecdot(z_known, z_known)[:, None]
    is_new = is_aside | is_nearer
    is_beyond = is_new & (side * (ellipsoids.values(target, z) - value) > 0)
    members = np.flatnonzero(is_beyond.any(1))
    if not members.size:
        return members, known[members]

    some = ellipsoids[members]
    best = _shortest(z[members], is_beyond[members])
    for k in range(1, _REFINEMENTS + 1):
        reach = _REFINING**k * np.linalg.norm(best, axis=-1)
        z = best[:, None] + shells(directions[members], reach)
        z[:, 0] = best
        best = _shortest(z, side[members] * (some.values(target, z) - value) > 0)
    return members, some.points(best[:, None])[:, 0]


def _shortest(z: Array, among: Array) -> Array:
    lengths = np.where(among, np.linalg.norm(z, axis=-1), np.inf)
    return z[np.arange(len(z)), lengths.argmin(1)]


@np.errstate(all="ignore")
def _unit(vectors: Array) -> Array:
    """Scale vectors to length one; to zero, if they have no direction."""
    scaled = vectors / np.abs(vectors).max(-1, keepdims=True, initial=0.0)
    return np.nan_to_num(scaled / np.linalg.norm(scaled, axis=-1, keepdims=True))
