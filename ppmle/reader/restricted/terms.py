"""A model's joint density with its coefficients among the latent coordinates."""

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.evaluation import Data
from ppmle.algebra.likelihood import Formula, Term, TermLikelihood
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import matmul
from ppmle.core.likelihood import Array, Likelihood
from ppmle.core.sizes import require_dense
from ppmle.errors import InputError, ModelError
from ppmle.numerics.integration.elimination import TooDense
from ppmle.numerics.integration.restricted import RestrictedLikelihood, Spread
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.latent.density import JointDensity, JointFormula
from ppmle.reader.latent.hierarchy import list_names
from ppmle.reader.latent.joint_terms import JointTerms
from ppmle.reader.restricted.design import coefficient_names, integration_basis, with_coefficients
from ppmle.reader.restricted.predictors import Predictors, not_gaussian, with_own_mean
from ppmle.reader.spec import Spec
from ppmle.reader.terms import Known


class RestrictedTerms:
    """What REML integrates.

    Parameters
    ----------
    spec, coordinates, known
        The model, the coordinates of its parameters, and an expression for each of its variables.
    outside, joint
        The terms that read no continuous latent; and the joint density, if there is a latent.
    nobs
        The number of observations.

    Attributes
    ----------
    coefficients
        Marks the coordinates (p,) that are integrated out.
    names
        Lists them, for a message.
    """

    def __init__(
        self,
        spec: Spec,
        coordinates: TracedCoordinates,
        known: Known,
        outside: Formula,
        joint: JointTerms | None,
        nobs: float,
    ) -> None:
        _check_latents(spec, joint)
        require_dense(coordinates.size, "REML", 'Use estimator="ml".', ModelError)
        self._u = coordinates.symbol
        self._outside = outside
        self._joint = joint
        predictors = self._predictors(spec, known)
        inside = _inside(coordinates.lower, coordinates.upper)
        self.coefficients = predictors.coefficients(coordinates, inside)
        self.names = coefficient_names(spec, coordinates, self.coefficients)
        count = int(self.coefficients.sum())
        if nobs <= count and not self.coefficients.all():
            raise ModelError(
                f"REML needs more observations than coefficients, but has {nobs:g} for {count}."
            )
        basis = integration_basis(spec, coordinates, predictors.found, self.coefficients)
        self._log_jacobian = 0.0 if basis is None else np.log(np.abs(basis.diagonal())).sum()
        try:
            self._integrand = self._joined(basis)
        except TooDense as error:
            raise ModelError(f"REML cannot integrate out {self.names}. {error}") from None
        if joint is None and not self._integrand.quadratic:
            raise ModelError(not_gaussian())

    def _predictors(self, spec: Spec, known: Known) -> Predictors:
        variables = [(each.name, each.rv) for each in spec.observed]
        if self._joint is None:
            return Predictors(variables, known, None)
        hierarchy = self._joint.hierarchy
        densities = [hierarchy.forms[each.name].density for each in hierarchy.continuous]
        centred = with_own_mean(hierarchy.continuous, densities, self._u)
        variables += [(each.name, each.rv) for each in centred]
        return Predictors(variables, hierarchy.known, hierarchy.z)

    def _joined(self, basis: Array | None) -> JointFormula:
        """Return the density in one vector: the effects, then the coefficients in the ``basis``."""
        u = self._u
        marks = self.coefficients
        hierarchy = None if self._joint is None else self._joint.hierarchy
        effects = 0 if hierarchy is None else hierarchy.z.size
        both = symbol("z and coefficients", (effects + int(marks.sum()),))
        values = views.take(both, np.arange(effects, both.size))
        start = views.take(u, np.flatnonzero(marks))
        if basis is not None:
            values = _times(basis, values)
            start = _times(np.linalg.inv(basis), start)
        rows = [_weighted(term) for term in self._outside.terms]
        if self._joint is not None and hierarchy is not None:
            rows += [term.body for term in self._joint.inside]
            rows = substitute(rows, {hierarchy.z: views.take(both, np.arange(effects))})
            start = views.concat([hierarchy.start, start])
        rows = with_coefficients(rows, u, marks, values)
        rows = [each for each in rows if both.symbols <= each.symbols]
        return JointFormula(u, rows, start, Sparsity(both))

    def likelihood(self, unrestricted: Likelihood, data: Data) -> RestrictedLikelihood:
        """Return REML's objective for some data, given their ordinary likelihood."""
        outside = self._outside
        nothing = TermLikelihood(Formula(self._u, [], outside.lower, outside.upper), data)
        # The data may narrow the bounds, and the slope on a bound is taken from inside.
        nothing.lower = unrestricted.lower
        nothing.upper = unrestricted.upper
        spread = Spread(JointDensity(self._integrand, data), nothing, ~self.coefficients)
        return RestrictedLikelihood(unrestricted, spread, self.coefficients, self._log_jacobian)

    @property
    def note(self) -> str:
        """What the printed fit says of the integral."""
        if self._integrand.quadratic:
            return f"REML allows for the estimation of {self.names}."
        return (
            f"REML allows for the estimation of {self.names}, by the Laplace approximation. Its "
            'error is not measured, as it is with estimator="ml", and grows as groups get smaller.'
        )


def _check_latents(spec: Spec, joint: JointTerms | None) -> None:
    if joint is None:
        return
    if joint.hierarchy.discrete:
        raise ModelError(
            f"REML needs continuous random effects, and {list_names(joint.hierarchy.discrete)} is "
            'discrete. Use estimator="ml".'
        )
    is_exact = joint.integrand is not None and joint.integrand.quadratic
    if spec.quadrature not in (None, 1) and not is_exact:
        raise InputError(
            "REML's coefficients tie every group together, so it can use only the Laplace "
            'approximation. Leave quadrature= out, or use estimator="ml".'
        )


def _weighted(term: Term) -> Node:
    if term.weight is None:
        return term.body
    # A row of no weight may have a density of zero, and 0 × -inf is NaN.
    return term.weight * where(apply("gt", term.weight, 0.0), term.body, 0.0)


def _times(matrix: Array, x: Node) -> Node:
    return views.flatten(matmul(constant(matrix), views.reshape(x, (x.size, 1))))


def _inside(lower: Array, upper: Array) -> Array:
    """Return a point within the bounds that has nothing special about it."""
    shares = np.random.default_rng(0).uniform(0.55, 0.65, len(lower))
    low = np.where(np.isfinite(lower), lower, np.minimum(upper, 1.0) - 1.0)
    high = np.where(np.isfinite(upper), upper, low + 1.0)
    return low + shares * (high - low)
