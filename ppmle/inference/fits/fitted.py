"""A maximum together with the likelihood that it maximises: what further inference starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import EPS, Array, Problem, Quantities
from ppmle.core.status import NO_MAXIMUM, OK
from ppmle.numerics.verdict.elements import (
    element_status,
    free_coordinates,
    reported_point,
    standard_errors,
)
from ppmle.numerics.verdict.judge import Solution
from ppmle.reader.objective import Objective
from ppmle.reader.spec import Variable


@dataclass(frozen=True)
class Elements:
    """Estimates of some variables' elements, with their status codes.

    ``known`` marks those that have no standard error because they are fixed or enumerated.
    """

    quantities: Quantities
    values: Array
    codes: Array
    known: Array


@dataclass(frozen=True)
class Fitted:
    """``problem`` and ``solution`` are batches of one."""

    objective: Objective
    problem: Problem
    solution: Solution

    @property
    def free(self) -> Array:
        """Marks the coordinates that covariances are taken over (p,)."""
        return free_coordinates(self.problem, self.solution)[0]

    def elements(
        self, variables: Sequence[Variable], quantities: Quantities | None = None
    ) -> Elements:
        """Estimate the elements of parameters or Deterministics."""
        objective, solution, data_index = self.objective, self.solution, self.problem.data_index
        quantities = quantities or objective.quantities(variables)
        values = quantities.value(reported_point(self.problem, solution), data_index)[0]
        values = np.where(np.isnan(values), quantities.value(solution.u, data_index)[0], values)
        codes = element_status(self.problem, solution, quantities)[0]
        fixed, known, offset = [v for v, _ in objective.spec.fixed], [], 0
        for variable in variables:
            size = int(np.prod(variable.shape))
            known.append(np.full(size, variable in fixed))
            if variable in fixed:
                codes[offset : offset + size] = OK
            elif (
                variable in objective.spec.parameters
                and objective.coordinates.maps[variable.name].direct
            ):
                span = objective.coordinates.spans[variable.name]
                own = codes[offset : offset + size]
                own[:] = np.maximum(own, solution.causes[0, span])
                known[-1] = self.problem.fixed[0, span]
            offset += size
        return Elements(quantities, values, codes, np.concatenate([*known, np.zeros(0, bool)]))

    def carry(self, elements: Elements, root: Array) -> Array:
        """Turn a root of the coordinates' covariance (p, k) into one of the elements' (m, k).

        This is the delta method. A row is NaN where a standard error has no meaning.
        """
        used = root[:, (root != 0).any(0)] if root.size and root.any() else np.zeros((len(root), 1))
        carried = elements.quantities.slopes(self.solution.u, self.problem.data_index, used[None])[
            0
        ]
        # What is constant but for rounding, as a correlation matrix's diagonal is, has no error.
        carried[standard_errors(carried) < 2 * EPS * np.abs(elements.values)] = 0.0
        carried[(elements.codes != OK) | elements.known] = np.nan
        if self.solution.unbounded[0] or self.solution.status[0] > NO_MAXIMUM:
            carried[:] = np.nan
        return carried
