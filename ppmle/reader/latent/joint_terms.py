"""The terms of a model with latent variables, sorted by whether they are integrated over."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ppmle.algebra.evaluation import Data
from ppmle.algebra.likelihood import Formula, Term, TermLikelihood
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import positions, take
from ppmle.core.likelihood import Array, Likelihood
from ppmle.core.options import REML
from ppmle.errors import InputError, ModelError
from ppmle.numerics.integration.corrected import CorrectedLikelihood
from ppmle.numerics.integration.elimination import TooDense
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.latent.density import JointDensity, JointFormula
from ppmle.reader.latent.hierarchy import Hierarchy, list_names
from ppmle.reader.spec import Spec
from ppmle.reader.terms import Known

# By the dimension of the largest group: the Gauss-Hermite orders that are tried in turn, and how
# many of them are allowed whatever they cost.
_ORDERS = {
    1: ((7, 11, 17, 27, 43, 69, 111, 177), 5),
    2: ((5, 9, 15, 25, 41, 67), 3),
    3: ((5, 7, 11, 17, 25), 0),
}
_AFFORDABLE = 20_000_000  # nodes times rows, in one value of the likelihood
_MOST_NODES = 100_000  # in one group's grid, when the user sets the order
_OFF_CENTRE = 0.1  # in z: far enough from zero that a latent's scale has an effect
_LAPLACE = (1,)


def row_units(formula: Formula) -> dict[str, Array]:
    """Number the rows of a formula's terms, in the order of its scores."""
    units = {}
    first = 0
    for term in formula.terms:
        units[term.name] = first + positions(term.body.shape)
        first += term.body.size
    return units


class JointTerms:
    """The joint density, split at the integral sign.

    Attributes
    ----------
    inside, outside
        The terms that read a continuous latent, and those that do not.
    integrand
        The sum of the former, or None if every latent is discrete.
    """

    def __init__(self, spec: Spec, coordinates: TracedCoordinates, known: Known) -> None:
        self.spec = spec
        self.u = coordinates.symbol
        self.integrand: JointFormula | None = None
        try:
            self.hierarchy = hierarchy = Hierarchy(spec, coordinates, known)
            self.inside = [t for t in hierarchy.rows if hierarchy.z.symbols <= t.body.symbols]
            if hierarchy.continuous:
                bodies = [term.body for term in self.inside]
                self.integrand = JointFormula(self.u, bodies, hierarchy.start, hierarchy.sparsity)
        except TooDense as error:
            raise ModelError(
                f"{list_names(spec.latents)} cannot be integrated out. {error}"
            ) from None
        self.outside = [term for term in hierarchy.rows if term not in self.inside]

    def integrated(
        self, outside: Likelihood, data: Data, copies: Array | None = None
    ) -> Likelihood:
        """Return the marginal likelihood, given the likelihood of the terms ``outside``.

        ``copies`` says how often each group of the integrand occurs in each data set.
        """
        if self.integrand is None:
            return outside
        marginal = MarginalLikelihood(
            JointDensity(self.integrand, data), outside, self.orders, copies
        )
        correction = self.spec.correction
        return marginal if correction is None else CorrectedLikelihood(marginal, correction)

    @cached_property
    def orders(self) -> tuple[int, ...]:
        """The numbers of quadrature points for each dimension that may be tried."""
        asked = self.spec.quadrature
        is_laplace = asked == 1 or self.spec.estimator == REML
        if self.integrand is None or self.integrand.quadratic or is_laplace:
            return _LAPLACE
        dimensions = int(self.integrand.structure.dimensions.max())
        if asked is None:
            orders, fewest = _ORDERS.get(dimensions, ((), 0))
            width = self.integrand.width
            affordable = [n for n in orders if n**dimensions * width <= _AFFORDABLE]
            count = max(len(affordable), fewest)
            return orders[:count] if count > 1 else _LAPLACE
        if dimensions * np.log(asked) > np.log(_MOST_NODES):
            raise InputError(
                f"quadrature={asked} is too many for {list_names(self.hierarchy.continuous)}: one "
                f"group has {dimensions:,} values that are tied together, and its grid may have at "
                f"most {_MOST_NODES:,} nodes. Pass quadrature=1 for the Laplace approximation."
            )
        return (asked,)

    def resampled(self, outside: Formula, values: dict[Node, Array], copies: Array) -> Likelihood:
        """Return the likelihood of data sets with so many ``copies`` (B, units) of each unit."""
        counts = symbol("copies", copies.shape[1:])
        units = row_units(outside)
        terms = []
        for term in outside.terms:
            own = take(counts, units[term.name])
            terms.append(replace(term, weight=own if term.weight is None else own * term.weight))
        formula = Formula(
            self.u, terms, outside.lower, outside.upper, outside.extras, outside.guards
        )
        data = Data(values | {counts: copies})
        first_group = sum(term.body.size for term in terms)
        return self.integrated(TermLikelihood(formula, data), data, copies[:, first_group:])

    def off_centre(self, outside: Formula) -> Formula:
        """Return the whole density with each continuous latent held just off its centre."""
        terms = [*self.inside, *outside.terms]
        return self._held(outside, terms, self.hierarchy.start + _OFF_CENTRE)

    def without_effects(self, outside: Formula) -> Formula:
        """Return the density of the data with each continuous latent at its centre."""
        hierarchy = self.hierarchy
        terms = [term for term in hierarchy.rows if term.name not in hierarchy.forms]
        return self._held(outside, terms, hierarchy.start)

    def _held(self, outside: Formula, terms: list[Term], z: Node) -> Formula:
        bodies = substitute([term.body for term in terms], {self.hierarchy.z: z})
        held = [replace(term, body=body) for term, body in zip(terms, bodies)]
        return Formula(self.u, held, outside.lower, outside.upper, outside.extras, outside.guards)

    def units(self, outside: Formula) -> dict[str, Array]:
        """Return the independent unit of each row of every term, the latents' own included."""
        units = row_units(outside)
        if self.integrand is not None:
            first = sum(term.body.size for term in outside.terms)
            for term, groups in zip(self.inside, self.integrand.units):
                units[term.name] = first + groups
        hierarchy = self.hierarchy
        if hierarchy.summation is not None:
            sums = units[hierarchy.rows[-1].name]
            for term, columns in zip(hierarchy.summed, hierarchy.summation.columns):
                units[term.name] = sums[hierarchy.summation.row_of(columns)]
        return units
