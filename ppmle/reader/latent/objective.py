"""The objective of a model with latent variables: its marginal likelihood."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ppmle.algebra.evaluation import Data
from ppmle.algebra.likelihood import Formula, Term, TermLikelihood
from ppmle.algebra.node import Node
from ppmle.algebra.rebuilding import substitute
from ppmle.core.likelihood import Array, Likelihood
from ppmle.errors import InputError, ModelError
from ppmle.numerics.integration.elimination import TooDense
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.peaks import missed_mass
from ppmle.reader.latent.density import JointDensity, JointFormula
from ppmle.reader.latent.hierarchy import Hierarchy, names
from ppmle.reader.objective import Objective
from ppmle.reader.terms import Known

# The points for each dimension that are tried in turn, by the dimensions of the largest group; and
# how many of them are allowed whatever they cost.
_LADDERS = {
    1: ((7, 11, 17, 27, 43, 69, 111, 177), 5),
    2: ((5, 9, 15, 25, 41, 67), 3),
    3: ((5, 7, 11, 17, 25), 0),
}
_BUDGET = 20_000_000  # nodes times rows
# In log-likelihood: an error that would matter, and a second peak half as heavy as the first.
_INACCURATE, _SECOND_PEAK = 0.02, 0.4
MOST_POINTS, MOST_NODES = 300, 100_000


class MarginalObjective(Objective):
    """An objective whose latent variables are summed or integrated out.

    ``formula`` holds only what does not read a continuous latent, and ``joint`` the rest.
    """

    def _terms(self, known: Known) -> list[Term]:
        try:
            self.hierarchy = hierarchy = Hierarchy(self.spec, self.coordinates, known)
            inner = [t for t in hierarchy.rows if hierarchy.z.symbols <= t.body.symbols]
            self._inner, self.joint = inner, None
            if hierarchy.continuous:
                bodies = [term.body for term in inner]
                self.joint = JointFormula(self.u, bodies, hierarchy.start, hierarchy.sparsity)
        except TooDense as error:
            raise ModelError(
                f"{names(self.spec.latents)} cannot be integrated out. {error}"
            ) from None
        return [term for term in hierarchy.rows if term not in inner]

    def _likelihood(self, formula: Formula, data: Data) -> Likelihood:
        rest = TermLikelihood(formula, data)
        if self.joint is None:
            return rest
        return MarginalLikelihood(JointDensity(self.joint, data), rest, self.ladder)

    def _held(self, rows: list[Term], z: Node) -> TermLikelihood:
        formula = self.formula
        bodies = substitute([term.body for term in rows], {self.hierarchy.z: z})
        held = [replace(term, body=body) for term, body in zip(rows, bodies)]
        bounds = formula.lower, formula.upper
        whole = Formula(self.u, held, *bounds, formula.extras, formula.guards)
        return TermLikelihood(whole, self.data)

    @cached_property
    def direct(self) -> TermLikelihood:
        """The density with each continuous latent held off its centre, so that scales matter."""
        return self._held([*self._inner, *self.formula.terms], self.hierarchy.start + 0.1)

    @cached_property
    def pooled(self) -> TermLikelihood:
        """The likelihood with no random effects: each continuous latent is at its centre."""
        own = self.hierarchy.standards
        return self._held(
            [t for t in self.hierarchy.rows if t.name not in own], self.hierarchy.start
        )

    @cached_property
    def ladder(self) -> tuple[int, ...]:
        """The numbers of points for each dimension that may be tried."""
        assert self.joint is not None
        asked, dimensions = self.spec.quadrature, int(self.joint.structure.dimensions.max())
        if self.joint.quadratic or asked == 1:
            return (1,)
        if asked is None:
            ladder, fewest = _LADDERS.get(dimensions, ((), 0))
            affordable = sum(n**dimensions * self.joint.width <= _BUDGET for n in ladder)
            return ladder[: max(affordable, fewest)] if max(affordable, fewest) > 1 else (1,)
        if dimensions * np.log(asked) > np.log(MOST_NODES):
            raise InputError(
                f"quadrature={asked} is too many for {names(self.hierarchy.continuous)}: one group "
                f"has {dimensions:,} values that are tied together, and its grid may have at most "
                f"{MOST_NODES:,} nodes. Pass quadrature=1 for the Laplace approximation."
            )
        return (asked,)

    @cached_property
    def units(self) -> dict[str, Array]:
        own = [o.name for o in self.spec.observed] + [p.name for p in self.spec.potentials]
        return {name: self.all_units[name] for name in own}

    @cached_property
    def all_units(self) -> dict[str, Array]:
        """The ``units`` of every term, the latent variables' own included."""
        found = self._own_units()
        if self.joint is not None:
            first = sum(term.body.size for term in self.formula.terms)
            found |= {t.name: first + unit for t, unit in zip(self._inner, self.joint.units)}
        hierarchy = self.hierarchy
        if hierarchy.summation is not None:
            groups = found[hierarchy.rows[-1].name]
            found |= {
                t.name: groups[x] for t, x in zip(hierarchy.summed, hierarchy.summation.units)
            }
        return found

    @property
    def notes(self) -> tuple[str, ...]:
        return self._described("adaptive Gauss-Hermite quadrature")

    def remarks(self, u: Array) -> tuple[str, ...]:
        likelihood = self.likelihood
        if not isinstance(likelihood, MarginalLikelihood) or len(self.ladder) == 1:
            return self.notes
        integral = likelihood.integrate(u, np.zeros(1, int))[1]
        said = self._described(f"adaptive Gauss-Hermite quadrature ({integral.points[0]} points)")
        if not integral.gap[0] > 100 * likelihood.tolerance:
            return said
        return (
            *said,
            f"The last two quadrature rules differ by {integral.gap[0]:.2g} in log-likelihood. "
            "Set quadrature= higher, and see whether the estimates move.",
        )

    def doubt(self, u: Array) -> str | None:
        """Say why the integral at ``u`` (1, p) cannot be trusted, if ppmle chose its rule."""
        likelihood, first = self.likelihood, np.zeros(1, int)
        if not isinstance(likelihood, MarginalLikelihood) or self.spec.quadrature is not None:
            return None
        missed, gap = missed_mass(likelihood, u, first), likelihood.integrate(u, first)[1].gap[0]
        if missed.max() > _SECOND_PEAK or (len(self.ladder) > 1 and missed.sum() > _INACCURATE):
            return (
                "given the data it has several peaks far apart, and an integral about one would "
                "miss the others. Where classes shift it, make it the class's whole effect with a "
                "pm.Mixture distribution; where its sign is lost, make it positive"
            )
        if gap > max(_INACCURATE, 1000 * likelihood.tolerance):
            return (
                f"at the estimate, the two finest quadrature rules differ by {gap:.2g} in "
                "log-likelihood. Its scale may have no finite estimate, as when each group is all "
                "zeros or all ones. Otherwise pass quadrature= to accept an approximation"
            )
        return None

    def _described(self, adaptive: str) -> tuple[str, ...]:
        hierarchy, said = self.hierarchy, []
        if hierarchy.discrete:
            said.append(f"Summed out exactly: {names(hierarchy.discrete)}.")
        if self.joint is not None:
            if self.joint.quadratic:
                method = "exactly, being Gaussian"
            elif self.ladder == (1,):
                method = "by the Laplace approximation"
            elif len(self.ladder) == 1:
                method = f"by adaptive Gauss-Hermite quadrature ({self.ladder[0]} points)"
            else:
                method = f"by {adaptive}"
            said.append(f"Integrated out {method}: {names(hierarchy.continuous)}.")
        return tuple(said)
