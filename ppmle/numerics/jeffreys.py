"""A canonical exponential family's likelihood, penalised by Jeffreys's prior.

There the information I is minus the Hessian, whatever the data, and the gradient of log |I| / 2 is
Firth's adjustment of the score (Biometrika 80, 1993).
"""

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood, Modified, Problem
from ppmle.core.score_moments import FirthMoments
from ppmle.numerics.spectrum import Spectrum, information

# The penalty's curvature only steers a search, so it comes from differences over this many standard
# errors. It is left out where it would take more operations than this: so large a model's own
# curvature is far greater.
_STEP = 1e-6
_DEAREST_CURVATURE = 1e8
_RECOMPUTED = 1e-8  # an eigenvalue below this is found again, with about this relative error


class Jeffreys(Modified):
    """log L + log |I| / 2. The penalty is the whole model's, whichever coordinates are held."""

    def __init__(self, base: Likelihood, moments: FirthMoments) -> None:
        super().__init__(base)
        self.moments = moments
        self.barrier = base.barrier
        self.cost = base.cost * (1 + len(base.nonsmooth))

    def _spectrum(self, u: Array, data_index: Array) -> tuple[Spectrum, Array]:
        """Return that of the information, and mark the points (B,) where it is of any use."""
        _, hessian = self.base.derivatives(u, data_index)
        problem = Problem.of(self.base, data_index)
        spectrum = information(problem, u, hessian, np.ones(u.shape, bool))
        return spectrum, spectrum.definite & np.isfinite(hessian).all((1, 2))

    @np.errstate(all="ignore")
    def value(self, u: Array, data_index: Array) -> Array:
        spectrum, is_sound = self._spectrum(u, data_index)
        total = self.base.value(u, data_index) - np.linalg.slogdet(spectrum.root())[1]
        return np.where(is_sound & np.isfinite(total), total, -np.inf)

    def _adjustment(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        """Return the penalty's gradient (B, p), and a root of the information's inverse."""
        spectrum, is_sound = self._spectrum(u, data_index)
        root = np.where(is_sound[:, None, None], spectrum.root(), np.eye(u.shape[1]))
        along_root = self.moments.adjustment(u, root, self.base.weights(data_index))
        gradient = np.linalg.solve(root.mT, along_root[..., None])[..., 0]
        return np.where(is_sound[:, None], gradient, np.nan), root

    @np.errstate(all="ignore")
    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.base.gradient(u, data_index) + self._adjustment(u, data_index)[0]

    @np.errstate(all="ignore")
    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = self.base.derivatives(u, data_index)
        added, root = self._adjustment(u, data_index)
        size = u.shape[1]
        if self.base.cost * size**2 > _DEAREST_CURVATURE:
            return gradient + added, hessian
        points = (u[:, None] + _STEP * root.mT).reshape(-1, size)
        moved, _ = self._adjustment(points, np.repeat(data_index, size))
        changes = (moved.reshape(root.shape) - added[:, None]) / _STEP
        curvature = np.nan_to_num(np.linalg.solve(root.mT, changes))
        return gradient + added, hessian + (curvature + curvature.mT) / 2

    def metric(self, u: Array, data_index: Array) -> Array | None:
        return self.base.metric(u, data_index)

    @np.errstate(all="ignore")
    def noise(self, u: Array, data_index: Array) -> Array:
        values = self._spectrum(u, data_index)[0].values
        return self.base.noise(u, data_index) + (EPS / np.maximum(values, _RECOMPUTED)).sum(-1)


def unpenalised(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood without Jeffreys's penalty, if it has one."""
    return likelihood.base if isinstance(likelihood, Jeffreys) else likelihood
