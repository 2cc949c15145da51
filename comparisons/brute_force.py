"""Maxima and profiles by scipy and many random starts. It shares no code with ppmle.

The search is over a box, on a log scale for a positive parameter and a logit for a bounded one. It
is given the data in units near one, where scipy is at its best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

EDGE = 11.5  # of the box: a positive parameter lies between 1e-5 and 1e5
_WELL_INSIDE = 8.0
_DRAWN = 2000  # random points, of which the best and some others become starts
_STARTS = 24
_PROFILE_STARTS = 6
_PATH = 5  # steps by which a profile is approached from a maximum
_STEP = 1e-6  # of the differences for the gradient
_HESSIAN_STEP = 1e-4
_CURVED = 1e-2  # the least eigenvalue of a clear maximum: a standard error of 10 on these scales
_AT_REST = 1e-4  # the most that a Newton step may gain there
_INFEASIBLE = 1e10


@dataclass(frozen=True)
class Range:
    """A parameter's bounds, and the unit in which the PyMC model has it."""

    lower: float
    upper: float
    unit: float = 1.0

    def from_box(self, z: np.ndarray) -> np.ndarray:
        if np.isinf(self.lower):
            return np.sinh(z)
        if np.isinf(self.upper):
            return self.lower + np.exp(z)
        return self.lower + (self.upper - self.lower) * special.expit(z)

    def to_box(self, value: float) -> float:
        if np.isinf(self.lower):
            return np.arcsinh(value)
        if np.isinf(self.upper):
            return np.log(value - self.lower)
        return special.logit((value - self.lower) / (self.upper - self.lower))


@dataclass(frozen=True)
class Top:
    """The end of one climb, in the box. ``is_regular`` marks a clear interior maximum."""

    z: np.ndarray
    height: float
    is_regular: bool


class BruteForce:
    """``rows`` takes a column (K, 1) for each parameter, and gives the rows' log-densities."""

    def __init__(self, rows: Callable, ranges: Sequence[Range], rng: np.random.Generator) -> None:
        self.rows = rows
        self.ranges = ranges
        self.rng = rng

    def loglik(self, z: np.ndarray) -> np.ndarray:
        """Return the log-likelihood at each row of ``z``."""
        columns = [each.from_box(column[:, None]) for each, column in zip(self.ranges, z.T)]
        total = self.rows(*columns).sum(-1)
        return np.where(np.isfinite(total), total, -np.inf)

    def maxima(self) -> list[Top]:
        """Return the ends of all the climbs, the highest first."""
        free = np.ones(len(self.ranges), bool)
        ends = [self._climb(z, free) for z in self._starts(_STARTS)]
        ends.sort(key=lambda end: -end[1])
        ends[0] = self._polish(ends[0][0], free)
        return [Top(z, height, self._is_regular(z)) for z, height in ends]

    def profile(self, value: float, known: Sequence[np.ndarray]) -> tuple[float, bool]:
        """Return the greatest height with the first parameter at ``value``.

        Also say whether the box allowed it in full. If not, the true profile may be higher.
        """
        held = self.ranges[0].to_box(value)
        free = np.arange(len(self.ranges)) > 0
        ends = [self._climb(z, free) for z in self._starts(_PROFILE_STARTS, held)]
        for z in known:
            for step in np.linspace(z[0], held, _PATH + 1)[1:]:
                z, height = self._climb(np.r_[step, z[1:]], free)
            ends.append((z, height))
        z, height = self._polish(max(ends, key=lambda end: end[1])[0], free)
        further = np.where(free & (np.abs(z) > EDGE - 1), z + np.sign(z), z)
        has_room = (further == z).all() or abs(self.loglik(further[None])[0] - height) < _AT_REST
        # A parameter that has no effect within the box may have one beyond it.
        at_edges = np.where(np.eye(len(z), dtype=bool)[free], EDGE, z)
        all_matter = (np.abs(self.loglik(at_edges) - height) > _AT_REST).all()
        return height, bool(has_room and all_matter)

    def _starts(self, count: int, first: float | None = None) -> np.ndarray:
        """Return the best of many random points, and as many again that are merely feasible."""
        spread = self.rng.choice([1.0, 2.0], (_DRAWN, 1))
        z = spread * self.rng.normal(size=(_DRAWN, len(self.ranges)))
        if first is not None:
            z[:, 0] = first
        heights = self.loglik(z)
        best = np.argsort(-heights)[: count // 2]
        return z[np.r_[best, np.flatnonzero(heights > -np.inf)[: count // 2]]]

    def _climb(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        shifts = _STEP * np.eye(len(start))[free]
        z = np.clip(start, -EDGE, EDGE) * free + start * ~free

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            z[free] = x
            values = self.loglik(np.vstack([z, z + shifts, z - shifts]))
            if not np.isfinite(values).all():
                return _INFEASIBLE, np.zeros(len(x))
            ahead, behind = values[1:].reshape(2, -1)
            return -values[0], (behind - ahead) / (2 * _STEP)

        bounds = [(-EDGE, EDGE)] * free.sum()
        options = {"ftol": 1e-13, "gtol": 1e-8, "maxfun": 200}
        z[free] = optimize.minimize(loss, z[free], jac=True, bounds=bounds, options=options).x
        return z, self.loglik(z[None])[0]

    def _polish(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        """Go on by Nelder and Mead's method, which kinks and edges do not stop."""
        z = start.copy()

        def loss(x: np.ndarray) -> float:
            z[free] = x
            return min(-self.loglik(z[None])[0], _INFEASIBLE)

        bounds = [(-EDGE, EDGE)] * free.sum()
        options = {"xatol": 1e-4, "fatol": 1e-6, "maxfev": 400}
        found = optimize.minimize(
            loss, z[free], method="Nelder-Mead", bounds=bounds, options=options
        )
        z[free] = found.x
        return z, self.loglik(z[None])[0]

    def _is_regular(self, z: np.ndarray) -> bool:
        shifts = _HESSIAN_STEP * np.eye(len(z))

        def gradient(at: np.ndarray) -> np.ndarray:
            return (self.loglik(at + shifts) - self.loglik(at - shifts)) / (2 * _HESSIAN_STEP)

        turns = [gradient(z - shift) - gradient(z + shift) for shift in shifts]
        information = np.array(turns) / (2 * _HESSIAN_STEP)
        if np.abs(z).max() > _WELL_INSIDE or not np.isfinite(information).all():
            return False
        if np.linalg.eigvalsh(information)[0] < _CURVED:
            return False
        return bool(gradient(z) @ np.linalg.solve(information, gradient(z)) < 2 * _AT_REST)
