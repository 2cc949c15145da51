"""Points around an optimum: where frameworks are compared, and where their optimisers start."""

from collections.abc import Callable, Sequence

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description, Parameter
from ppmle.engines.coordinates import Box, coordinates
from ppmle.engines.engine import SearchRegion
from ppmle.errors import InputError

# In standard errors.
_DISTANCES = (0.5, 1.0, 1.0, 2.0, 2.0, 3.0)
_START_DISTANCE = 2.0

# The search for a step that costs about a half in log-likelihood.
_FIRST_STEP = 0.01  # of the coordinate's size
_STEP_IF_FLAT = 0.1
_STEP_TRIES = 25
_GOOD_FALLS = (0.3, 0.8)
_FALL_OUTSIDE = 50.0  # assumed beyond the support, so that the next step is a tenth as long
_LEAST_FALL = 1e-9
_STEP_FACTORS = (0.03, 30)  # the most that one try may change the step by

# The axes of the search.
_FAR_FROM_BOUND = 4.0  # in standard errors: a search from two away is not expected to get there
_LINEAR_SHARE = 0.01  # of a standard error, over which the box is about linear in the parameters
_SINGULAR = 1e-12  # a share of an error left by the earlier coordinates: any less is rounding

# The drawing of a point.
_DRAW_TRIES = 80
_SHRINKAGE = 0.8  # at each try
_SHARE_OF_ROOM = 0.7  # of the way to a bound: engines lose digits close to one
_LEAST_SHARE = 0.3  # of that room, for a coordinate that has too little on both sides
_PLAUSIBLE_FALL = 10  # in log-likelihood, and times what a parabola would lose


class SharedPoints:
    """The neighbourhood of a fit. A parameter whose support no engine has is held at its estimate.

    Parameters
    ----------
    loglik
        ppmle's log-likelihood at a point on the declared scale.
    estimates, errors
        By parameter. A standard error may be NaN.
    deviations
        The columns of a root of the estimates' covariance, by parameter.

    Attributes
    ----------
    points
        Seeded points strictly within all bounds, at which the log-likelihood is finite.
    region
        The engines' box, with a start about two standard errors away in every coordinate.
    """

    def __init__(
        self,
        description: Description,
        loglik: Callable[[Point], float],
        estimates: Point,
        errors: Point,
        deviations: Sequence[Point],
        seed: int,
    ) -> None:
        movable = tuple(filter(_has_coordinates, description.estimated))
        box = Box(Description(movable, description.terms))
        self.estimates = estimates
        self._box = box
        self._loglik = loglik
        self._rng = np.random.default_rng(seed)
        self._centre = box.vector(estimates)
        self._height = self.loglik(self.point(self._centre))

        units = np.diag(np.where(self._centre == 0, 1.0, np.abs(self._centre)))
        steps = np.diag(self._rescaled(units, _FIRST_STEP, _STEP_IF_FLAT))
        known_errors = [np.zeros(0)]
        for part in box.parts:
            is_declared = part.free is part.symbol
            own = errors[part.symbol.name] if is_declared else np.full(part.free.shape, np.nan)
            known_errors.append(np.ravel(own))
        self._scales = np.fmax(steps, np.concatenate(known_errors))

        start = self._draw(_START_DISTANCE, at_a_corner=True)
        self.region = SearchRegion(box, start, self._axes(steps, deviations))
        self.points = [self._draw(distance) for distance in _DISTANCES]
        if np.all((box.lower < self._centre) & (self._centre < box.upper)):
            self.points.insert(0, estimates)

    def loglik(self, point: Point) -> float:
        """Return the log-likelihood, which is -inf outside the parameters' supports."""
        try:
            value = float(self._loglik(point))
        except InputError:
            return -np.inf
        return value if np.isfinite(value) else -np.inf

    def point(self, x: Array) -> Point:
        """Return all the parameters, at a vector in the box."""
        return {**self.estimates, **self._box.point(x)}

    def _fall(self, x: Array) -> float:
        inside = np.all((self._box.lower <= x) & (x <= self._box.upper))
        return self._height - self.loglik(self.point(x)) if inside else np.inf

    def _axes(self, steps: Array, deviations: Sequence[Point]) -> Array:
        """Return the region's axes, given each coordinate's step with the others held.

        They are a Cholesky factor of the covariance, except among the coordinates near a bound.
        """
        axes = np.diag(steps)
        root = np.array([self._in_box(each) for each in deviations]).reshape(-1, len(steps) or 1)
        errors = np.linalg.norm(root, axis=0)
        room = np.minimum(self._centre - self._box.lower, self._box.upper - self._centre)
        is_known = np.isfinite(errors) & (errors > 0) & (room > 0)
        near = np.flatnonzero(is_known & (room < _FAR_FROM_BOUND * errors))
        order = np.r_[near, np.flatnonzero(is_known & (room >= _FAR_FROM_BOUND * errors))]
        if not 1 < len(order) <= len(root):
            return axes
        factor = np.linalg.qr(root[:, order] / errors[order]).R
        if np.abs(np.diag(factor)).min() < _SINGULAR:
            return axes
        count = len(near)
        # Each of those moves alone, and takes the far coordinates along its profile.
        inverse = np.linalg.inv(factor[:count, :count])
        factor[:count] = inverse @ factor[:count]
        factor[:count, :count] = np.eye(count)
        factor[:count] /= np.linalg.norm(inverse, axis=1, keepdims=True)
        axes[np.ix_(order, order)] = factor * errors[order]
        axes[order] = self._rescaled(axes[order], 1.0, _STEP_IF_FLAT)
        return axes

    def _in_box(self, deviation: Point) -> Array:
        """Return a deviation of the parameters as one of the box, to first order."""
        ends = []
        for share in (_LINEAR_SHARE, -_LINEAR_SHARE):
            moved = {
                name: x + share * np.nan_to_num(deviation[name])
                for name, x in self.estimates.items()
            }
            with np.errstate(all="ignore"):
                ends.append(self._box.vector(moved))
        return (ends[0] - ends[1]) / (2 * _LINEAR_SHARE)

    def _rescaled(self, axes: Array, first: float, if_flat: float) -> Array:
        lengths = np.array([self._length(axis, first, if_flat) for axis in axes])
        return lengths.reshape(-1, 1) * axes

    def _length(self, axis: Array, step: float, if_flat: float) -> float:
        """Return the multiple of an axis over which the log-likelihood falls by about a half."""
        for _ in range(_STEP_TRIES):
            falls = np.array([self._fall(self._centre + sign * step * axis) for sign in (1, -1)])
            falls = falls[np.isfinite(falls)]
            fall = float(falls.mean()) if falls.size else _FALL_OUTSIDE
            if _GOOD_FALLS[0] < fall < _GOOD_FALLS[1]:
                return step
            step *= float(np.clip(np.sqrt(0.5 / max(fall, _LEAST_FALL)), *_STEP_FACTORS))
        return if_flat  # or the bounds are closer than that

    def _draw(self, distance: float, *, at_a_corner: bool = False) -> Point:
        """Draw a point that keeps clear of the bounds, nearer and nearer until it is plausible."""
        centre = self._centre
        size = len(centre)
        down = _SHARE_OF_ROOM * (self._box.lower - centre)
        up = _SHARE_OF_ROOM * (self._box.upper - centre)
        for attempt in range(_DRAW_TRIES):
            z = self._rng.normal(size=size)
            if at_a_corner:
                z = np.sign(z)
            shift = z * distance * self._scales * _SHRINKAGE**attempt
            shift = np.where((shift < down) | (shift > up), -shift, shift)
            roomier = np.where(up > -down, up, down) * self._rng.uniform(_LEAST_SHARE, 1, size)
            shift = np.where((shift < down) | (shift > up), roomier, shift)
            if self._fall(centre + shift) < _PLAUSIBLE_FALL * (1 + size * distance**2 / 2):
                return self.point(centre + shift)
        return self.estimates


def _has_coordinates(parameter: Parameter) -> bool:
    try:
        coordinates(Description((parameter,), ()))
    except Untranslatable:
        return False
    return True
