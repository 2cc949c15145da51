"""REML as an estimator: the highest point of its objective, with the covariance that lmer gives."""

from dataclasses import dataclass, replace

from ppmle.core.likelihood import Array, Point, Problem
from ppmle.fitting.estimators import MaximumLikelihood, Refits
from ppmle.numerics.satterthwaite import separated_root
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.refitting import MultistartPlan, Streams
from ppmle.numerics.verdict.judge import Solution


@dataclass(frozen=True)
class RestrictedMaximumLikelihood(MaximumLikelihood):
    """The maximum of a model that was read for REML."""

    def search(self, start: Point, seed: int) -> SearchResult:
        found = super().search(start, seed)
        return replace(found, best=self._with_covariance(found.best))

    def refit(
        self, problem: Problem, first: Array, plan: MultistartPlan, streams: Streams
    ) -> Refits:
        found = super().refit(problem, first, plan, streams)
        return replace(found, solution=self._with_covariance(found.solution))

    def settle(self, problem: Problem, u: Array) -> Refits:
        found = super().settle(problem, u)
        return replace(found, solution=self._with_covariance(found.solution))

    def _with_covariance(self, solution: Solution) -> Solution:
        """Give the coefficients of a linear Gaussian model the covariance (X'V⁻¹X)⁻¹.

        Their estimates are uncorrelated with the variance parameters', whatever the observed
        Hessian says. In any other model they are not, and its inverse stands, as in glmmTMB.
        """
        restricted = self.model.restricted
        if restricted is None or not restricted.is_gaussian:
            return solution
        return replace(solution, root=separated_root(solution.root, restricted.coefficients))
