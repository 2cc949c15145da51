"""Estimators: from data to judged estimates, for a model's own data or a batch of replicates."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from ppmle.core.likelihood import Array, Point, Problem
from ppmle.core.model import Model
from ppmle.core.status import FAILED
from ppmle.errors import InputError
from ppmle.fitting.declared import on_declared_scale
from ppmle.fitting.enumeration import Enumeration, enumerated_coordinates
from ppmle.fitting.sparse.search import search_concentrated, sparse_structure
from ppmle.fitting.warm_start import search_with_warm_start
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.multistart import search
from ppmle.numerics.search.refitting import MultistartPlan, Streams, refit
from ppmle.numerics.search.starts import feasible, inside
from ppmle.numerics.verdict.judge import Solution, solve


@dataclass(frozen=True)
class Refits:
    """A batch of fitted data sets.

    Attributes
    ----------
    problem
        With any enumerated coordinates fixed at their estimates.
    moved
        Marks the data sets whose maximum only a further start found.
    """

    problem: Problem
    solution: Solution
    moved: Array


class Estimator(Protocol):
    """A rule that gives estimates of a model's parameters."""

    @property
    def model(self) -> Model:
        """The model that is fitted."""

    @property
    def maximises(self) -> bool:
        """Whether the estimate maximises its problem's likelihood, and so has a profile."""

    @property
    def checked(self) -> "Estimator":
        """The estimator that this one starts from, whose answer scipy can check."""

    def finish(self, found: SearchResult, start: Point) -> SearchResult:
        """Go on from what the search of ``checked`` found."""

    def settle(self, problem: Problem, u: Array) -> Refits:
        """Judge points (B, p) that are already at their estimates, or very near."""

    def search(self, start: Point, seed: int) -> SearchResult:
        """Fit the model's own data, of which nothing is known but perhaps part of a start."""

    def refit(
        self, problem: Problem, first: Array, plan: MultistartPlan, streams: Streams
    ) -> Refits:
        """Fit a batch of data sets from good starts (B, p), and from more as ``plan`` says."""


@dataclass(frozen=True)
class MaximumLikelihood:
    """The highest point of the model's likelihood: the MAP, if that includes the priors."""

    model: Model
    maximises: ClassVar[bool] = True

    @property
    def checked(self) -> Estimator:
        return self

    def finish(self, found: SearchResult, start: Point) -> SearchResult:
        return found

    def settle(self, problem: Problem, u: Array) -> Refits:
        solution = on_declared_scale(self.model, problem, solve(problem, u))
        return Refits(problem, solution, np.zeros(len(u), bool))

    def search(self, start: Point, seed: int) -> SearchResult:
        model = self.model
        problem = Problem.of(model.likelihood)
        _check_bounds(model, problem)
        structure = sparse_structure(model)
        guess = inside(problem, model.first_guess(start))
        if structure is not None:
            rng = np.random.default_rng(seed)
            first = self._feasible_start(problem, guess, rng)
            concentrated = search_concentrated(model, structure, first, rng)
            if concentrated is not None:
                return concentrated
        found = self._search(problem, guess, np.random.default_rng(seed))
        return replace(found, best=on_declared_scale(model, found.problem, found.best))

    def _search(self, problem: Problem, guess: Array, rng: np.random.Generator) -> SearchResult:
        model = self.model

        def thorough(problem: Problem, u: Array) -> SearchResult:
            return search(problem, u, model.start_scales, rng, model.head_start)

        def local(problem: Problem, u: Array) -> SearchResult:
            return search_with_warm_start(model, problem, u, thorough)

        if not enumerated_coordinates(model).any():
            return local(problem, self._feasible_start(problem, guess, rng))
        enumeration = Enumeration(model, problem)
        first = self._feasible_start(*enumeration.best_start(guess), rng)
        return enumeration.search(first, local)

    def _feasible_start(self, problem: Problem, guess: Array, rng: np.random.Generator) -> Array:
        start = feasible(problem, guess, self.model.start_scales, rng)
        if start is None:
            self.model.refuse_infeasible(guess)
        self.model.check_start(start, ~problem.fixed[0])
        return start

    def refit(
        self, problem: Problem, first: Array, plan: MultistartPlan, streams: Streams
    ) -> Refits:
        model = self.model
        enumerated = enumerated_coordinates(model)
        if enumerated.any():
            solution = self._refit_enumerating(problem, first, plan, streams)
            problem = problem.fix(enumerated, solution.u)
            moved = np.zeros(len(first), bool)
        else:
            solution, moved = refit(problem, first, plan, model.start_scales, streams)
        return Refits(problem, on_declared_scale(model, problem, solution), moved)

    def _refit_enumerating(
        self, problem: Problem, first: Array, plan: MultistartPlan, streams: Streams
    ) -> Solution:
        model = self.model
        enumerated = enumerated_coordinates(model)
        solution = solve(problem.fix(enumerated, first), first, 0)
        members = np.flatnonzero(np.isfinite(solution.value))
        bounds = np.hstack([problem.lower[:, enumerated], problem.upper[:, enumerated]])
        share_values = np.isfinite(bounds).all() and (bounds == bounds[0]).all()
        if members.size and share_values and not plan.starts:
            enumeration = Enumeration(model, problem[[0]])
            solution[members] = enumeration.solve_each(problem[members], first[members])
            members = np.flatnonzero(np.isfinite(solution.value) & (solution.status == FAILED))
        for k in members:
            solution[[k]] = self._enumerate(problem[[k]], first[k], plan, streams(k)).best
        return solution

    def _enumerate(
        self, problem: Problem, first: Array, plan: MultistartPlan, rng: np.random.Generator
    ) -> SearchResult:
        def local(member: Problem, u: Array) -> SearchResult:
            solution, _ = refit(member, u[None], plan, self.model.start_scales, lambda _: rng)
            return SearchResult(member, solution)

        return Enumeration(self.model, problem).search(first, local)


def _check_bounds(model: Model, problem: Problem) -> None:
    """Raise if the data and the prior leave some coordinate no value at all."""
    lower = problem.lower[0]
    upper = problem.upper[0]
    possible = lower <= upper
    if not possible.all():
        j = int(possible.argmin())
        raise InputError(
            f"The data are outside the support whatever {model.coordinates.block_at(j).name} is: "
            f"it would have to be at least {lower[j]:g} and at most {upper[j]:g}. Check the data "
            "and the range of its prior."
        )
