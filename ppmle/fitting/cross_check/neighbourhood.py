"""scipy's own search near an optimum: sequential quadratic programming, on differences."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from ppmle.core.likelihood import Array

Objective = Callable[[Array], float]  # of the coordinates (p,); -inf where it has no value

_REACH = 10.0  # in standard errors: farther off lie other maxima, such as a mixture's spikes
_ABSURD_DROP = 10  # times the squared distance: twenty times what a parabola would lose
_HALVINGS = 12
FINITE_LOSS = 1e12  # the line search cannot interpolate infinity
# The step of the differences, in standard errors, and SLSQP's options. A large problem takes
# one-sided differences, which need half the evaluations, and stops sooner.
_STEP = 1e-3
_STEP_IF_LARGE = 1e-4
_OPTIONS = {"ftol": 1e-11, "maxiter": 30}
_OPTIONS_IF_LARGE = {"ftol": 1e-6, "maxiter": 12}


class Neighbourhood:
    """The points ``centre + basis @ z`` within the bounds, where z is in standard errors."""

    def __init__(self, centre: Array, basis: Array, lower: Array, upper: Array) -> None:
        self.centre = centre
        self.lower = lower
        self.upper = upper
        self.basis = basis[:, np.isfinite(basis).all(axis=0) & basis.any(axis=0)]
        self.size = self.basis.shape[1]

    def at(self, z: Array) -> Array:
        """Return the coordinates at z."""
        return np.clip(self.centre + self.basis @ z, self.lower, self.upper)

    def away(self, distance: float, objective: Objective, rng: np.random.Generator) -> Array:
        """Return a random z at up to ``distance`` where the objective is not absurdly low."""
        floor = objective(self.centre) - _ABSURD_DROP * distance**2
        z = rng.normal(size=(self.size,))
        z *= distance / np.linalg.norm(z)
        for _ in range(_HALVINGS):
            for trial in (z, -z):
                if objective(self.at(trial)) > floor:
                    return trial
            z = z / 2
        return np.zeros(self.size)

    def maximise(self, objective: Objective, start: Array, *, large: bool) -> Array:
        """Return the coordinates of the highest point that a search from z = ``start`` meets."""
        if not self.size:
            return self.at(start)
        height = objective(self.centre)
        step = _STEP_IF_LARGE if large else _STEP
        visited: dict[bytes, tuple[float, Array]] = {}

        def loss(z: Array) -> float:
            return height - objective(self.at(z))

        def remembered_loss(z: Array) -> float:
            key = z.tobytes()
            if key not in visited:
                visited[key] = (loss(z), z.copy())
            return min(visited[key][0], FINITE_LOSS)

        def gradient(z: Array) -> Array:
            here = remembered_loss(z)
            slopes = np.zeros(len(z))
            for i, shift in enumerate(step * np.eye(len(z))):
                differences = [loss(z + shift) - here]
                if not large or np.isinf(differences[0]):
                    differences.append(here - loss(z - shift))
                finite = [each for each in differences if np.isfinite(each)]
                slopes[i] = np.mean(finite) / step if finite else 0.0
            return slopes

        optimize.minimize(
            remembered_loss,
            start,
            jac=gradient,
            method="SLSQP",
            bounds=[(-_REACH, _REACH)] * self.size,
            constraints=self._constraints(),
            options=_OPTIONS_IF_LARGE if large else _OPTIONS,
        )
        _, best = min(visited.values(), key=lambda entry: entry[0])
        return self.at(best)

    def _constraints(self) -> list[optimize.LinearConstraint]:
        """Return those bounds on the coordinates that the search could reach."""
        length = np.linalg.norm(self.basis, axis=1)
        low = (self.lower - self.centre) / length
        high = (self.upper - self.centre) / length
        near = (length > 0) & (np.minimum(-low, high) < _REACH * np.sqrt(self.size))
        if not near.any():
            return []
        rows = self.basis[near] / length[near, None]
        return [optimize.LinearConstraint(rows, low[near], high[near])]
