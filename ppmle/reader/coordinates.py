"""One flat vector, within plain bounds, that stands for all of a model's parameters."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.program import evaluate
from ppmle.core.coordinates import Coordinates, ParameterBlock
from ppmle.core.layout import consecutive_spans
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError
from ppmle.reader.partial_maps import partial_map
from ppmle.reader.spec import Variable
from ppmle.reader.support_maps import Map, support_map
from ppmle.reader.terms import Known

_FORMS = {"simplex": "sum to one", "zero_sum": "sum to zero"}
_ROUND_TRIP = 1e-6  # relative: a simplex typed to seven digits is taken as meant


class TracedCoordinates(Coordinates):
    """The coordinates of some variables, given expressions for the others (``known``).

    An element that has a value in ``fixed_elements`` has no coordinate, and keeps that value
    whatever a point says.

    Attributes
    ----------
    symbol
        The vector of coordinates.
    values
        Each variable's declared value, as an expression in it.
    spans
        Each variable's place in the vector.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        known: Known,
        fixed_elements: Mapping[str, Array] | None = None,
    ) -> None:
        self.variables = tuple(variables)
        self._fixed_elements = fixed_elements or {}
        self._declared = {v.name: symbol(f"declared {v.name}", v.shape) for v in variables}
        declared = {**known, **{v.rv: self._declared[v.name] for v in variables}}
        maps = {v.name: self._map(v, declared) for v in variables}
        self._inverse = views.concat([maps[name].inverse(x) for name, x in self._declared.items()])
        sizes = {name: prod(each.shape) for name, each in maps.items()}
        self.spans = consecutive_spans(sizes)
        self.lower = np.empty(sum(sizes.values()))
        self.upper = np.empty(self.size)
        self.symbol = symbol("u", (self.size,))
        self.values: dict[str, Node] = {}
        known = dict(known)
        blocks = {}
        for variable in variables:  # in order of declaration, as a bound may use an earlier one
            blocks[variable.name] = self._add(variable, known)
            known[variable.rv] = self.values[variable.name]
        self.blocks = blocks

    def _map(self, variable: Variable, known: Known) -> Map:
        if variable.name in self._fixed_elements:
            return partial_map(variable, known, self._fixed_elements[variable.name])
        return support_map(variable, known)

    def _add(self, variable: Variable, known: Known) -> ParameterBlock:
        """Fill in one variable's expression and its bounds."""
        span = self.spans[variable.name]
        made = self._map(variable, known)
        own = views.take(self.symbol, np.arange(self.size)[span].reshape(made.shape))
        self.values[variable.name] = views.broadcast(made.forward(own), variable.shape)
        self.lower[span] = np.broadcast_to(made.lower, made.shape).ravel()
        self.upper[span] = np.broadcast_to(made.upper, made.shape).ravel()
        return ParameterBlock(
            variable.name,
            variable.shape,
            span,
            integer=variable.support.kind == "integer",
            elementwise=made.elementwise and made.elements is None,
            identity=made.identity,
            free_elements=made.elements,
        )

    def to_point(self, u: Array) -> Point:
        arrays = evaluate(list(self.values.values()), {self.symbol: u})
        batch = np.shape(u)[:-1]
        return {
            variable.name: np.array(np.broadcast_to(array, batch + variable.shape))
            for variable, array in zip(self.variables, arrays)
        }

    def locate(self, point: Point) -> Array:
        values = {node: np.asarray(point[name], float) for name, node in self._declared.items()}
        return np.array(evaluate([self._inverse], values)[0])

    def from_point(self, point: Point, what: str = "point") -> Array:
        u = super().from_point(point, what)
        for variable, back in zip(self.variables, self.to_point(u).values()):
            if self.keeps_fixed_elements(variable.name, point[variable.name]):
                self.check_form(variable, point[variable.name], back, what)
        return u

    def keeps_fixed_elements(self, name: str, given: Array) -> bool:
        """Whether a parameter's value agrees with those of its elements that are fixed."""
        held = self._fixed_elements.get(name)
        return held is None or bool((np.isnan(held) | (held == given)).all())

    @staticmethod
    def check_form(variable: Variable, given: Array, back: Array, what: str) -> None:
        """Refuse a value that did not survive the trip to its coordinates and back."""
        if getattr(variable.support.transform, "name", None) == "circular":
            return  # an angle comes back wrapped
        largest = np.abs(given).max(initial=0)
        if not np.allclose(back, given, _ROUND_TRIP, _ROUND_TRIP * largest):
            form = _FORMS.get(variable.support.kind, "lie within its support")
            raise InputError(f"{what}[{variable.name!r}] must {form}.")
