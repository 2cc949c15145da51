"""The elements of some variables, as things to be estimated from a batch of maxima."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppmle.core.coordinates import NO_COORDINATE
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Problem, Quantities, own_data
from ppmle.core.model import Model
from ppmle.core.recipes import Recipe
from ppmle.core.status import OK
from ppmle.numerics.verdict.elements import element_status, reported_point
from ppmle.numerics.verdict.judge import Solution

__all__ = ["NO_COORDINATE", "Estimands"]


@dataclass(frozen=True, eq=False)
class Estimands(Recipe):
    """The m elements of the variables ``names``, end to end."""

    model: Model
    names: tuple[str, ...]

    @cached_property
    def layout(self) -> Layout:
        """The elements' labels."""
        return self.model.layout(self.names)

    @cached_property
    def quantities(self) -> Quantities:
        """The elements as functions of the coordinates."""
        return self.model.quantities(self.names)

    @cached_property
    def scalars(self) -> list[Quantities]:
        """Each element as a quantity of its own."""
        return [self.model.element(*self.layout.element_at(k)) for k in range(self.layout.size)]

    @cached_property
    def own_coordinate(self) -> Array:
        """For each element, the coordinate that belongs to it, or ``NO_COORDINATE``."""
        found = np.full(self.layout.size, NO_COORDINATE)
        for name, block in self.model.coordinates.blocks.items():
            if name in self.layout.spans:
                found[self.layout.spans[name]] = block.own_coordinates()
        return found

    @cached_property
    def same_coordinate(self) -> Array:
        """For each element, the coordinate that it simply is, or ``NO_COORDINATE``."""
        found = self.own_coordinate.copy()
        for name, block in self.model.coordinates.blocks.items():
            if name in self.layout.spans and not block.identity:
                found[self.layout.spans[name]] = NO_COORDINATE
        return found

    @cached_property
    def fixed(self) -> Array:
        """Marks the elements that the user fixed."""
        variables = self.model.variables
        marks = np.zeros(self.layout.size, bool)
        for name, span in self.layout.spans.items():
            if name in variables.fixed_elements:
                marks[span] = ~np.isnan(variables.fixed_elements[name]).ravel()
            else:
                marks[span] = name in variables.fixed
        return marks

    @property
    def roles(self) -> Array:
        """For each element: "parameter", "integer", "fixed" or "derived"."""
        roles = np.full(self.layout.size, "derived", object)
        for name, block in self.model.coordinates.blocks.items():
            if name in self.layout.spans:
                roles[self.layout.spans[name]] = "integer" if block.integer else "parameter"
        roles[self.fixed] = "fixed"
        return roles.astype(str)

    def values(self, u: Array) -> Array:
        """Return the elements (B, m) at some points (B, p)."""
        return self.quantities.value(u, own_data(len(u)))

    def estimate(
        self, problem: Problem, solution: Solution, codes: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the estimates (B, m) and their status codes, from the quantities' ``codes``."""
        values = self.values(reported_point(problem, solution))
        undefined = np.isnan(values)
        if undefined.any():  # exactly on an edge, as 0 / 0 is
            values = np.where(undefined, self.values(solution.u), values)
        if codes is None:
            codes = element_status(problem, solution, self.quantities)
        has_own = self.own_coordinate != NO_COORDINATE
        own_causes = solution.causes[:, self.own_coordinate[has_own]]
        codes[:, has_own] = np.maximum(codes[:, has_own], own_causes)
        codes[:, self.fixed] = OK
        return values, codes
