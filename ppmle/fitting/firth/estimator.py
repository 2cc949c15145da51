"""The root of Firth's adjusted score, as an ``Estimator``.

The root is sought from the maximum of the likelihood where there is one, so that it belongs to the
best of several. Where the data are separated it is sought from plain points instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array, Point, Problem
from ppmle.core.model import Model
from ppmle.core.reasons import Reason
from ppmle.core.recipes import Recipe
from ppmle.core.sizes import require_dense
from ppmle.core.status import BOUNDARY, UNIDENTIFIED
from ppmle.errors import InferenceError
from ppmle.fitting.estimators import Estimator, MaximumLikelihood, Refits
from ppmle.fitting.firth.adjusting import Adjuster
from ppmle.fitting.firth.simulated import SimulatedMoments
from ppmle.fitting.regularity import require_regular
from ppmle.numerics import tolerances
from ppmle.numerics.jeffreys import Jeffreys, unpenalised
from ppmle.numerics.optimise.adjusted_scoring import find_roots
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.refitting import MultistartPlan, Streams
from ppmle.numerics.search.starts import inside, natural_point
from ppmle.numerics.verdict.judge import Solution

_WHAT = "Firth's correction"

# Squared distances from the root, in standard errors, at which a search ends.
_EXACT_FLOOR = 1e-18
_SIMULATED_FLOOR = 1e-6  # well within the Monte Carlo error

_FEW_ITERATIONS = 3  # of Newton's method: they find the data's scale, and do not run off far


@dataclass(frozen=True, eq=False)
class Firth(Recipe):
    """Firth's estimator. In a canonical model its problems carry Jeffreys's penalty."""

    model: Model

    def __post_init__(self) -> None:
        model = self.model
        require_regular(model, _WHAT, 'use estimator="ml"')
        require_dense(model.coordinates.size, _WHAT, 'Use estimator="ml".')
        _require_independent_rows(model)

    @property
    def checked(self) -> Estimator:
        return MaximumLikelihood(self.model)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return Adjuster(self.model, self.model.score_moments or SimulatedMoments(self.model))

    @cached_property
    def maximises(self) -> bool:
        if self.model.score_moments is None or not self.model.coordinates.size:
            return False
        return self._adjuster.is_canonical(np.vstack(self._plain_points({})))

    @np.errstate(all="ignore")
    def _plain_points(self, start: Point) -> list[Array]:
        """Return points (1, p) that owe nothing to where the likelihood's climb ended."""
        model = self.model
        problem = Problem.of(model.likelihood)
        guess = inside(problem, model.first_guess(start))
        natural = natural_point(problem, guess, model.start_scales)
        return [guess[None], natural[None], maximise(problem, natural[None], _FEW_ITERATIONS).u]

    def search(self, start: Point, seed: int) -> SearchResult:
        return self.finish(self.checked.search(start, seed), start)

    def finish(self, found: SearchResult, start: Point) -> SearchResult:
        problem = Problem.of(self.model.likelihood)
        best = self._from_maxima(problem, found.best, self._plain_points(start))
        return SearchResult(self._objective(problem), best)

    def refit(
        self, problem: Problem, first: Array, plan: MultistartPlan, streams: Streams
    ) -> Refits:
        problem = replace(problem, likelihood=unpenalised(problem.likelihood))
        solution = self._roots(problem, first)
        moved = np.zeros(len(first), bool)
        members = np.flatnonzero(~solution.is_answer | (plan.starts > 0))
        if members.size:
            some = problem[members]
            plain = self.checked.refit(some, first[members], plan, lambda k: streams(members[k]))
            solution[members] = self._from_maxima(some, plain.solution, [first[members]])
            moved[members] = plain.moved
        return Refits(self._objective(problem), solution, moved)

    def settle(self, problem: Problem, u: Array) -> Refits:
        problem = replace(problem, likelihood=unpenalised(problem.likelihood))
        solution = self._roots(problem, u)
        members = np.flatnonzero(~solution.is_answer)
        if members.size:
            plain = self.checked.settle(problem[members], u[members]).solution
            solution[members] = self._from_maxima(problem[members], plain, [u[members]])
        return Refits(self._objective(problem), solution, np.zeros(len(u), bool))

    def _objective(self, problem: Problem) -> Problem:
        if not self.maximises:
            return problem
        return replace(problem, likelihood=Jeffreys(problem.likelihood, self._adjuster.moments))

    def _from_maxima(self, problem: Problem, plain: Solution, others: Sequence[Array]) -> Solution:
        """Seek each root from the likelihood's maximum, and failing that from the ``others``.

        Where there is none, a coordinate that the maximum has on an edge, or leaves undetermined,
        stays where it is, with its verdict.
        """
        has_maximum = (plain.status <= UNIDENTIFIED)[:, None]
        starts = [np.where(has_maximum, plain.u, others[0]), *others]
        solution = self._best_roots(problem, starts)
        held = np.isin(plain.causes, (BOUNDARY, UNIDENTIFIED)) & plain.is_answer[:, None]
        members = np.flatnonzero(~solution.is_answer & held.any(-1))
        if members.size:
            held = held[members]
            at = plain.u[members]
            starts = [np.where(held, at, u[members]) for u in starts]
            rest = self._best_roots(problem[members].fix(held, at), starts)
            solution[members] = _with_held(rest, plain[members], held)
        return solution

    def _best_roots(self, problem: Problem, starts: Sequence[Array]) -> Solution:
        """Return each member's root from the first of the starts (B, p) that leads to one.

        Where roots are the maxima of a penalised likelihood, every start is tried, for the highest.
        """
        solution = self._roots(problem, starts[0])
        for start in starts[1:]:
            is_open = ~solution.is_answer | self.maximises
            members = np.flatnonzero(is_open & (start != starts[0]).any(-1))
            if members.size:
                found = self._roots(problem[members], start[members])
                is_higher = found.value > solution.value[members] + tolerances.NEGLIGIBLE
                is_better = found.is_answer & (is_higher | ~solution.is_answer[members])
                solution[members[is_better]] = found[is_better]
        return solution

    def _roots(self, problem: Problem, start: Array) -> Solution:
        floor = _SIMULATED_FLOOR if self.model.score_moments is None else _EXACT_FLOOR
        found, is_root = find_roots(problem, start, self._adjuster, floor)
        count, size = start.shape
        return Solution(
            reason=np.where(is_root, Reason.regular, Reason.no_root),
            reasons=np.full((count, size), Reason.regular),
            direction=np.zeros((count, size), int),
            u=found.u,
            value=self._objective(problem).value(found.u),
            noise=problem.likelihood.noise(found.u, problem.data_index),
            nonsmooth=np.zeros(count, bool),
            constrained=np.zeros((count, size), bool),
            root=np.where(is_root[:, None, None], found.root, np.nan),
            equivalent_points=np.full(count, None, object),
        )


def _with_held(rest: Solution, plain: Solution, held: Array) -> Solution:
    """Give the roots in the other coordinates the maximum's verdict on those ``held`` (B, p)."""
    reasons = np.where(held, plain.reasons, Reason.regular)
    equivalent = np.full(len(held), None, object)
    for k, points in enumerate(plain.equivalent_points):
        shift = rest.u[k] - plain.u[k]
        equivalent[k] = [(code, u + shift) for code, u in points or () if code == UNIDENTIFIED]
    return replace(
        rest,
        reason=np.maximum(rest.reason, reasons.max(-1)),
        reasons=reasons,
        direction=np.where(held, plain.direction, 0),
        equivalent_points=equivalent,
    )


def _require_independent_rows(model: Model) -> None:
    for observed in model.observations:
        if observed.time_axis is not None:
            reason = f"{observed.name} is a series"
        elif observed.conditional:
            reason = f"{observed.name} depends on another observed variable"
        elif model.latent is not None and model.latent.approximations() is not None:
            reason = "they share latent variables"
        else:
            continue
        raise InferenceError(
            f'{_WHAT} needs independent rows, but {reason}. Use estimator="ml" with bootstrap(), '
            'or for a mixed model estimator="reml".'
        )
