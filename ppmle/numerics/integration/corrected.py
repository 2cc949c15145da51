"""The Laplace approximation with a measured correction, as a ``Likelihood``."""

import numpy as np

from ppmle.core.correction import Correction
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.modes import Modes
from ppmle.numerics.integration.refinement import Integral


class CorrectedLikelihood(MarginalLikelihood):
    """``laplace`` plus a ``Correction``. Each group has an equal share of that in the scores."""

    def __init__(self, laplace: MarginalLikelihood, correction: Correction) -> None:
        super().__init__(laplace.joint, laplace.rest, laplace.orders, laplace.copies)
        self._uncorrected = laplace
        self._correction = correction

    def integrate(self, u: Array, data_index: Array) -> tuple[Modes, Integral]:
        """The modes are those of the plain approximation, which may have them already."""
        return self._uncorrected.integrate(u, data_index)

    @np.errstate(all="ignore")
    def _added(self, u: Array) -> list[Array]:
        """Far enough out to overflow, the correction is level, and any value of it will do."""
        return [np.nan_to_num(x, posinf=0.0, neginf=0.0) for x in self._correction.derivatives(u)]

    def value(self, u: Array, data_index: Array) -> Array:
        return super().value(u, data_index) + self._added(u)[0]

    def gradient(self, u: Array, data_index: Array) -> Array:
        return super().gradient(u, data_index) + self._added(u)[1]

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = super().derivatives(u, data_index)
        _, added_gradient, added_hessian = self._added(u)
        return gradient + added_gradient, hessian + added_hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        return super().curvature(u, data_index, basis) + basis.mT @ self._added(u)[2] @ basis

    def scores(self, u: Array, data_index: Array) -> Array:
        scores = super().scores(u, data_index)
        groups = self.joint.structure.groups
        scores[:, -groups:] += self._added(u)[1][:, None] / groups
        return scores
