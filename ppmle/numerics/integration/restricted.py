"""The restricted (REML) likelihood, as an objective in which the coefficients are still parameters.

REML integrates the coefficients β out of the likelihood, with a flat prior, along with the q random
effects z (Harville, Biometrika 61, 1974). With f the joint log-density, θ the other parameters, and
A minus the Hessian of f in (z, β) at its joint mode, the objective is

    max over z of f(z, β, θ)   +   ((q + p) log 2π - log det A(θ)) / 2,

a *peak* plus a *spread*. Its maximum over β is the Laplace approximation to that integral, which is
what glmmTMB maximises. In a linear Gaussian model that is exact, the best β is the generalised
least-squares estimate, and the objective is the log-likelihood less log det(X'V⁻¹X / 2π) / 2.
"""

from collections.abc import Iterator

import numpy as np

from ppmle.core.likelihood import EPS, Array, Likelihood, Modified
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.expansion import Expansion
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.modes import Modes

_LAPLACE = (1,)


class _PeakExpansion(Expansion):
    """The derivatives of f at its mode. It is stationary there, so A's do not enter."""

    def gradient(self) -> Array:
        return self.density.gradients(self.modes.z[None], self._copies)[0][0]

    def hessian_times(self, basis: Array) -> Array:
        """Return HW (B, p, k) for a basis W (B, p, k), as the mode follows."""
        du = basis.transpose(2, 0, 1)[:, None]
        mode = self.modes.z[None]
        still = np.zeros_like(mode[None])
        d_gradient = self.density.gradients_along(mode, self._copies, du, still)[2]
        d_mode = self.factor.solve(d_gradient)
        products = self.density.gradients_along(mode, self._copies, du, d_mode)[1]
        return products[:, 0].transpose(1, 2, 0)

    def curvature(self, basis: Array) -> Array:
        products = self.hessian_times(basis)
        # A coordinate with no second derivative spoils only the directions that move it.
        undefined = ~np.isfinite(products)
        hessian = basis.mT @ np.where(undefined, 0.0, products)
        hessian[(basis != 0).mT @ undefined] = np.nan
        return (hessian + hessian.mT) / 2


class Peak(MarginalLikelihood):
    """The joint log-density at the mode of the latent coordinates, plus the terms in ``rest``."""

    expansion = _PeakExpansion

    def __init__(self, joint: Joint, rest: Likelihood) -> None:
        super().__init__(joint, rest, _LAPLACE)

    def _at_mode(self, modes: Modes) -> Array:
        return modes.values

    def hessian_times(self, u: Array, data_index: Array, basis: Array) -> tuple[Array, Array]:
        bases = np.broadcast_to(basis, (len(u), *basis.shape[-2:]))

        def compute(expansion: Expansion, members: Array) -> list[Array]:
            assert isinstance(expansion, _PeakExpansion)
            return [expansion.gradient(), expansion.hessian_times(bases[members])]

        shapes = [u.shape[1:], bases.shape[1:]]
        gradient, products = self._differentiate(u, data_index, bases.shape[-1], shapes, compute)
        rest_gradient, rest_products = self.rest.hessian_times(u, data_index, basis)
        return gradient + rest_gradient, products + rest_products


class _SpreadExpansion(Expansion):
    """The derivatives of -log det A / 2: those of the Laplace approximation, less f at its node."""

    def _weighted_nodes(self, directions: int = 1) -> Iterator[tuple[Array, Array, Array]]:
        return iter(())


class Spread(MarginalLikelihood):
    """The Laplace approximation less its peak. Only the coordinates marked by ``reads`` move it.

    ``nothing`` is a likelihood of no terms, with the bounds.
    """

    expansion = _SpreadExpansion

    def __init__(self, joint: Joint, nothing: Likelihood, reads: Array) -> None:
        super().__init__(joint, nothing, _LAPLACE)
        self._reads = reads

    def _at_mode(self, modes: Modes) -> Array:
        return modes.laplace - modes.values

    def _curvature(self, expansion: Expansion, basis: Array) -> Array:
        """Leave out the directions that move only coefficients, which are as a rule the most."""
        moving = np.flatnonzero(basis[:, self._reads].any((0, 1)))
        size = basis.shape[-1]
        curvature = np.zeros((len(expansion.modes.z), size, size))
        if moving.size:
            curvature[:, moving[:, None], moving] = expansion.curvature(basis[..., moving])
        return curvature

    @np.errstate(all="ignore")
    def noise(self, u: Array, data_index: Array) -> Array:
        structure = self.joint.structure
        total = np.zeros(len(u))
        for chunk in self._chunks(np.arange(len(u))):
            modes, _ = self.integrate(u[chunk], data_index[chunk])
            # A pivot far below its diagonal entry is what a cancellation left.
            pivots = Factor(structure.plan, modes.matrix).pivots
            share_kept = pivots / modes.matrix[:, : structure.size]
            total[chunk] = EPS * (np.abs(modes.laplace).sum(-1) + (1 / share_kept).sum(-1))
        return total


class RestrictedLikelihood(Modified):
    """A peak, plus a spread, plus a constant. Its public attributes are those of ``Restricted``.

    The independent terms are those of the ``unrestricted`` likelihood, and each has an equal share
    of what the objective adds to that.
    """

    def __init__(
        self, unrestricted: Likelihood, spread: Spread, coefficients: Array, constant: float
    ) -> None:
        super().__init__(unrestricted)
        self.unrestricted = unrestricted
        self.peak = unrestricted
        if isinstance(unrestricted, MarginalLikelihood):
            self.peak = Peak(unrestricted.joint, unrestricted.rest)
        self.coefficients = coefficients
        self.is_gaussian = spread.joint.quadratic
        self._spread = spread
        self._constant = constant
        self.barrier = unrestricted.barrier
        self.cost = unrestricted.cost + spread.cost

    def value(self, u: Array, data_index: Array) -> Array:
        total = self.peak.value(u, data_index) + self._constant
        members = np.flatnonzero(np.isfinite(total))
        if members.size:
            total[members] += self._spread.value(u[members], data_index[members])
        return total

    def gradient(self, u: Array, data_index: Array) -> Array:
        return self.peak.gradient(u, data_index) + self._spread.gradient(u, data_index)

    def derivatives(self, u: Array, data_index: Array) -> tuple[Array, Array]:
        gradient, hessian = self.peak.derivatives(u, data_index)
        added_gradient, added_hessian = self._spread.derivatives(u, data_index)
        return gradient + added_gradient, hessian + added_hessian

    def curvature(self, u: Array, data_index: Array, basis: Array) -> Array:
        added = self._spread.curvature(u, data_index, basis)
        return self.peak.curvature(u, data_index, basis) + added

    def scores(self, u: Array, data_index: Array) -> Array:
        added = self.gradient(u, data_index) - self.unrestricted.gradient(u, data_index)
        count = np.broadcast_to(self.weights(data_index), (len(u), self.rows)).sum(-1)
        return self.unrestricted.scores(u, data_index) + (added / count[:, None])[:, None]

    def metric(self, u: Array, data_index: Array) -> Array | None:
        return self.unrestricted.metric(u, data_index)

    def noise(self, u: Array, data_index: Array) -> Array:
        return self.peak.noise(u, data_index) + self._spread.noise(u, data_index)
