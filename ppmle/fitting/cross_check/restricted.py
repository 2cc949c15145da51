"""REML's objective by another route: the ordinary likelihood, and a dense determinant.

At the best coefficients, the objective exceeds the ordinary likelihood by -log det(S / 2π) / 2,
where S is the peak's curvature in the coefficients. The fit never forms S. Its own determinant is
that of a sparse matrix over the effects and the coefficients together.
"""

from collections.abc import Callable

import numpy as np

from ppmle.core.likelihood import Array, Point, Problem, own_data
from ppmle.core.model import Model
from ppmle.core.restricted import Restricted
from ppmle.numerics.optimise.maximise import maximise

REMARK = " (scipy's likelihood, with REML's term from ppmle's curvature)"


class RestrictedCheck:
    """Turns a translation of the ordinary likelihood into one of REML's objective.

    With random effects, that translation gives the model's own objective plus its error, and so
    has REML's term already.
    """

    def __init__(self, model: Model, restricted: Restricted, ordinary: Callable[[Point], float]):
        self.quick = False
        self.remark = REMARK
        self._model = model
        self._restricted = restricted
        self._ordinary = ordinary

    def __call__(self, point: Point) -> float:
        u = self._model.coordinates.locate(point)[None]
        value = self._ordinary(point)
        if self._model.latent is None:
            value += self._added(u)
        best = self._with_best_coefficients(u)
        return value + self._log_volume(best) - self._added(best)

    def _added(self, u: Array) -> float:
        objective = self._model.likelihood.value(u, own_data())[0]
        return float(objective - self._restricted.unrestricted.value(u, own_data())[0])

    def _with_best_coefficients(self, u: Array) -> Array:
        restricted = self._restricted
        if restricted.is_gaussian:
            return u  # the curvature is the same everywhere
        held = Problem.of(restricted.peak).fix(~restricted.coefficients, u)
        return maximise(held, u).u

    def _log_volume(self, u: Array) -> float:
        """Return -log det(S / 2π) / 2. A second pass, in the basis that whitens S, adds digits."""
        marks = self._restricted.coefficients
        basis = np.eye(len(marks))[:, marks]
        total = marks.sum() * np.log(2 * np.pi) / 2
        for _ in range(2):
            curvature = -self._restricted.peak.curvature(u, own_data(), basis[None])[0]
            scales = np.sqrt(curvature.diagonal())
            values, vectors = np.linalg.eigh(curvature / scales / scales[:, None])
            sizes = np.sqrt(np.abs(values))
            total -= np.log(sizes).sum() + np.log(scales).sum()
            basis = (basis / scales) @ (vectors / sizes)
        return float(total)
