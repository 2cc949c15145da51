"""Points around an optimum: where frameworks are compared, and where their optimisers start."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description, Parameter
from ppmle.engines.coordinates import Box, coordinates
from ppmle.engines.engine import SearchRegion
from ppmle.errors import InputError

Point = dict[str, np.ndarray]

_DISTANCES = (0.5, 1.0, 1.0, 2.0, 2.0, 3.0)  # in standard errors


class Surroundings:
    """The neighbourhood of a fit. A parameter whose support no engine has is held at its estimate.

    Parameters
    ----------
    loglik
        ppmle's log-likelihood at a point on the declared scale.
    estimates, se
        By parameter. A standard error may be NaN.

    Attributes
    ----------
    points
        Seeded points strictly within all bounds, at which the log-likelihood is finite.
    search
        A start about two standard errors from the estimate in every coordinate.
    """

    def __init__(
        self,
        description: Description,
        loglik: Callable[[Point], float],
        estimates: Point,
        se: Mapping[str, np.ndarray],
        seed: int,
    ) -> None:
        movable = tuple(p for p in description.parameters if _has_coordinates(p))
        self.box = box = Box(replace(description, parameters=movable))
        self.estimates, self._loglik = estimates, loglik
        self._rng = np.random.default_rng(seed)
        self._centre = box.vector(estimates)
        self._height = self.loglik(self._point(self._centre))
        step = np.array([self._step(axis) for axis in np.eye(len(self._centre))])
        errors = [
            se[c.symbol.name] if c.free is c.symbol else np.full(c.free.shape, np.nan)
            for c in box.parts
        ]
        self._spread = np.fmax(step, np.concatenate([[], *map(np.ravel, errors)]))
        self.search = SearchRegion(box, self._away(2.0, signs=True), step)
        self.points = [self._away(distance) for distance in _DISTANCES]
        if np.all((box.lower < self._centre) & (self._centre < box.upper)):
            self.points.insert(0, estimates)

    def loglik(self, point: Point) -> float:
        """Return the log-likelihood, which is -inf outside the parameters' supports."""
        try:
            value = float(self._loglik(point))
        except InputError:
            return -np.inf
        return value if np.isfinite(value) else -np.inf

    def _point(self, x: np.ndarray) -> Point:
        return {**self.estimates, **self.box.point(x)}

    def _fall(self, x: np.ndarray) -> float:
        inside = np.all((self.box.lower <= x) & (x <= self.box.upper))
        return self._height - self.loglik(self._point(x)) if inside else np.inf

    def _step(self, axis: np.ndarray) -> float:
        """Return the step along one axis over which the log-likelihood falls by about a half."""
        size = abs(self._centre @ axis) or 1.0
        step = size / 100
        for _ in range(25):
            falls = [self._fall(self._centre + sign * step * axis) for sign in (1, -1)]
            falls = [fall for fall in falls if np.isfinite(fall)]
            fall = float(np.mean(falls)) if falls else 50.0
            if 0.3 < fall < 0.8:
                return step
            step *= float(np.clip(np.sqrt(0.5 / max(fall, 1e-9)), 0.03, 30))
        return size / 10  # the likelihood is flat, or the bounds are closer than that

    def _away(self, distance: float, signs: bool = False) -> Point:
        """Draw a point that keeps clear of the bounds, nearer and nearer until it is plausible."""
        x, size = self._centre, len(self._centre)
        down, up = 0.7 * (self.box.lower - x), 0.7 * (self.box.upper - x)
        for attempt in range(80):
            z = self._rng.normal(size=size)
            shift = (np.sign(z) if signs else z) * distance * self._spread * 0.8**attempt
            shift = np.where((shift < down) | (shift > up), -shift, shift)
            roomier = np.where(up > -down, up, down) * self._rng.uniform(0.3, 1, size)
            shift = np.where((shift < down) | (shift > up), roomier, shift)
            if self._fall(x + shift) < 10 + 5 * size * distance**2:
                return self._point(x + shift)
        return self.estimates


def _has_coordinates(parameter: Parameter) -> bool:
    try:
        coordinates(Description((parameter,), ()))
    except Untranslatable:
        return False
    return True
