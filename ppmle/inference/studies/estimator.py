"""A model seen as an estimator: from a batch of data sets to their estimates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppmle.algebra.evaluation import Expressions
from ppmle.algebra.node import Node
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Likelihood, Problem, Quantities
from ppmle.inference.studies.sources import Recipe
from ppmle.numerics.search.enumeration import combinations, enumerate_maximum
from ppmle.numerics.search.multistart import SearchResult
from ppmle.numerics.search.refitting import MultistartPlan, Streams, refit
from ppmle.numerics.verdict.judge import Solution, solve
from ppmle.reader.building import build_objective
from ppmle.reader.objective import Objective
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.targets import element
from ppmle.reader.terms import data_symbol, weight_symbol


@dataclass(frozen=True, eq=False)
class Estimator(Recipe):
    """``spec`` is the model that is fitted."""

    spec: Spec

    @cached_property
    def objective(self) -> Objective:
        return build_objective(self.spec)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The parameters, and then the Deterministics that are functions of them alone."""
        objective, own = self.objective, self.objective.u.symbols
        derived = [v for v in objective.reported if v in self.spec.deterministics]
        return (
            *self.spec.parameters,
            *(v for v in derived if objective.expression(v).symbols == own),
        )

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.variables, self.spec.coords)

    @cached_property
    def parameters(self) -> Layout:
        return Layout.of(self.spec.parameters, self.spec.coords)

    @cached_property
    def quantities(self) -> Quantities:
        return self.objective.quantities(self.variables)

    @cached_property
    def start_scales(self) -> Array:
        return self.objective.start_scales()

    @cached_property
    def enumerated(self) -> Array:
        """Marks the coordinates that have no gradient."""
        return np.isin(np.arange(self.objective.u.size), list(self.objective.grids()))

    @cached_property
    def direct(self) -> Array:
        """For each element, the coordinate that it is, or -1."""
        found, coordinates = np.full(self.layout.size, -1), self.objective.coordinates
        for variable in self.spec.parameters:
            span = coordinates.spans[variable.name]
            if coordinates.values[variable.name].op in ("take", "symbol", "reshape") and (
                variable.support.kind in ("interval", "integer", "cholesky")
            ):
                found[self.layout.spans[variable.name]] = np.arange(span.start, span.stop)
        return found

    @cached_property
    def element_nodes(self) -> list[Node]:
        nodes = map(self.objective.expression, self.variables)
        return [element(node, k) for node in nodes for k in range(node.size)]

    @cached_property
    def targets(self) -> list[Quantities]:
        """Each element as a quantity of its own."""
        return [Expressions([x], self.objective.u, self.objective.data) for x in self.element_nodes]

    def values(self, u: Array) -> Array:
        return self.quantities.value(u, np.zeros(len(u), int))

    def locate(self, x: Array) -> Array:
        """Return the coordinates of the parameters' elements ``x`` (B, k)."""
        layout = self.parameters
        point = {n: x[:, s].reshape(len(x), *layout.shapes[n]) for n, s in layout.spans.items()}
        return self.objective.coordinates.locate(point)

    def with_data(self, field: str, data: Mapping[str, Array]) -> Spec:
        """Return the spec with the ``values`` or the ``weights`` of one other data set."""
        observed = [replace(o, **{field: data[o.name]}) for o in self.spec.observed]  # type: ignore[arg-type]
        return replace(self.spec, observed=tuple(observed))

    def likelihood(self, field: str, data: Mapping[str, Array]) -> Likelihood:
        """Return the likelihood of a batch: of one data set only, if the data decide a shape."""
        if not self.objective.replaceable:
            return build_objective(
                self.with_data(field, {k: x[0] for k, x in data.items()})
            ).likelihood
        symbol = data_symbol if field == "values" else weight_symbol
        return self.objective.bind({symbol(o): data[o.name] for o in self.spec.observed})

    def solve(
        self, problem: Problem, first: Array, multistart: MultistartPlan, streams: Streams
    ) -> tuple[Problem, Solution, Array]:
        """Return the problem with any enumerated coordinates held, and what ``refit`` does."""
        if not self.enumerated.any():
            return problem, *refit(problem, first, multistart, self.start_scales, streams)
        solution = solve(problem.fix(self.enumerated, first), first, 0)
        for k in np.flatnonzero(np.isfinite(solution.value)):
            solution[[k]] = self._enumerate(problem[[k]], first[k], multistart, streams(k)).best
        return problem.fix(self.enumerated, solution.u), solution, np.zeros(len(first), bool)

    def _enumerate(
        self, problem: Problem, first: Array, multistart: MultistartPlan, rng: np.random.Generator
    ) -> SearchResult:
        objective = self.objective
        grids = objective.grids(problem.likelihood, problem.data_index[0])
        grids = {j: problem.lower[0, [j]] if problem.fixed[0, j] else x for j, x in grids.items()}
        columns = list(grids)
        values = combinations(problem, grids, ", ".join(objective.name_of(j).name for j in grids))

        def local(held: Problem, u: Array) -> SearchResult:
            return SearchResult(
                held, refit(held, u[None], multistart, self.start_scales, lambda _: rng)[0]
            )

        return enumerate_maximum(problem, columns, values, objective.integer[columns], first, local)
