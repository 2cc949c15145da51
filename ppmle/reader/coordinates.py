"""The search's coordinates for each kind of support, in place of PyMC's transforms.

An ordered vector is made from its gaps, a simplex by stick-breaking, and a bound that depends on
another parameter by a shift or a fraction. So each constraint becomes a plain bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import cumsum, total
from ppmle.core.coordinates import Coordinates, ParameterBlock
from ppmle.core.layout import consecutive_spans
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace

_FORMS = {"simplex": "sum to one", "zero_sum": "sum to zero"}
_ROUND_TRIP = 1e-6  # relative: a simplex typed to seven digits is taken as meant


@dataclass(frozen=True)
class Map:
    """How one variable is made from its coordinates, which have this shape and these bounds.

    ``elementwise`` says that each coordinate belongs to the element in the same position.
    """

    shape: Shape
    forward: Callable[[Node], Node]
    inverse: Callable[[Node], Node]
    lower: Any = -np.inf
    upper: Any = np.inf
    elementwise: bool = True


def _same(x: Node) -> Node:
    return x


def _limits(variable: Variable, known: Known) -> tuple[Node, Node]:
    def limit(graph: Any, absent: float) -> Node:
        return constant(absent) if graph is None else trace(variable.name, graph, known)[0]

    return limit(variable.support.lower, -np.inf), limit(variable.support.upper, np.inf)


def _interval(variable: Variable, known: Known) -> Map:
    low, high = _limits(variable, known)
    if not low.symbols and not high.symbols:
        return Map(variable.shape, _same, _same, low.value, high.value)
    if high.number == np.inf:
        return Map(variable.shape, lambda u: low + u, lambda x: x - low, 0.0)
    if low.number == -np.inf:
        return Map(variable.shape, lambda u: high + u, lambda x: x - high, upper=0.0)
    width = where(apply("ge", high, low), high - low, np.nan)
    return Map(variable.shape, lambda u: low + width * u, lambda x: (x - low) / width, 0.0, 1.0)


def _shifted(x: Node, first: Node) -> Node:
    """Move each element one place along the last axis, and put ``first`` in the gap."""
    head = views.broadcast(first, (*x.shape[:-1], 1))
    return views.join([head, views.subscript(x, np.s_[..., :-1])], -1)


def _remainders(u: Node) -> Node:
    """Return what is left of a stick after each of the fractions ``u`` is broken off in turn."""
    left = [constant(1.0)]
    for k in range(u.shape[-1]):
        left.append(left[-1] * (1.0 - views.subscript(u, np.s_[..., k : k + 1])))
    return views.join(left[1:], -1) if len(left) > 1 else u


def _ordered(variable: Variable, known: Known) -> Map:
    shape = variable.shape
    low, high = _limits(variable, known)
    low = views.subscript(views.broadcast(low, shape), np.s_[..., :1])
    high = views.subscript(views.broadcast(high, shape), np.s_[..., -1:])
    first = np.arange(shape[-1]) == 0
    if high.number == np.inf:
        base = low if low.symbols else constant(0.0)
        least = 0.0 if low.symbols else low.value
        return Map(
            shape,
            lambda u: base + cumsum(u, -1),
            lambda x: x - _shifted(x, base),
            np.where(first, least, 0.0),
        )
    if low.number == -np.inf:

        def gaps(x: Node) -> Node:
            return x - views.join([views.subscript(x, np.s_[..., 1:]), high], -1)

        return Map(shape, lambda u: high + cumsum(u, -1, backwards=True), gaps, upper=0.0)

    def fractions(x: Node) -> Node:
        before = _shifted(x, low)
        return where(apply("eq", before, high), 0.0, (x - before) / (high - before))

    return Map(shape, lambda u: high - (high - low) * _remainders(u), fractions, 0.0, 1.0)


def _simplex(variable: Variable, known: Known) -> Map:
    *batch, size = variable.shape

    def forward(u: Node) -> Node:
        one = constant(1.0, (*batch, 1))
        return views.join([u, one], -1) * views.join([one, _remainders(u)], -1)

    def inverse(x: Node) -> Node:
        left = cumsum(x, -1, backwards=True)
        return views.subscript(where(apply("eq", left, 0.0), 0.5, x / left), np.s_[..., :-1])

    return Map((*batch, size - 1), forward, inverse, 0.0, 1.0, elementwise=False)


def _zero_sum(variable: Variable, known: Known) -> Map:
    axes = range(len(variable.shape) - variable.support.axes, len(variable.shape))
    key = tuple(slice(-1 if axis in axes else None) for axis in range(len(variable.shape)))

    def forward(u: Node) -> Node:
        for axis in axes:
            u = views.join([u, -total(u, [axis])], axis)
        return u

    shape = tuple(n - 1 if axis in axes else n for axis, n in enumerate(variable.shape))
    return Map(shape, forward, lambda x: views.subscript(x, key), elementwise=False)


def _cholesky(variable: Variable, known: Known) -> Map:
    places = np.arange(variable.shape[-1])
    on_diagonal = np.isin(places, np.cumsum(places + 1) - 1)
    return Map(variable.shape, _same, _same, np.where(on_diagonal, 0.0, -np.inf))


def _transformed(variable: Variable, known: Known) -> Map:
    transform = variable.support.transform
    inputs = variable.rv.owner.inputs
    declared = variable.rv.type()
    unconstrained = transform.forward(declared, *inputs)
    blank = unconstrained.type()

    def forward(u: Node) -> Node:
        return trace(variable.name, transform.backward(blank, *inputs), {**known, blank: u})[0]

    def inverse(x: Node) -> Node:
        return trace(variable.name, unconstrained, {**known, declared: x})[0]

    return Map(inverse(symbol("any", variable.shape)).shape, forward, inverse, elementwise=False)


MAPS: dict[str, Callable[[Variable, Known], Map]] = {
    "interval": _interval,
    "integer": _interval,
    "ordered": _ordered,
    "simplex": _simplex,
    "zero_sum": _zero_sum,
    "cholesky": _cholesky,
    "transform": _transformed,
}


class TracedCoordinates(Coordinates):
    """The coordinates of some variables, given expressions for the others (``known``).

    Attributes
    ----------
    symbol
        The vector of coordinates.
    values
        Each variable's declared value, as an expression in it.
    spans
        Each variable's place in the vector.
    """

    def __init__(self, variables: Sequence[Variable], known: Known) -> None:
        self.variables = tuple(variables)
        self._declared = {v.name: symbol(f"declared {v.name}", v.shape) for v in variables}
        declared = {**known, **{v.rv: self._declared[v.name] for v in variables}}
        maps = {v.name: MAPS[v.support.kind](v, declared) for v in variables}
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

    def _add(self, variable: Variable, known: Known) -> ParameterBlock:
        """Fill in one variable's expression and its bounds."""
        kind = variable.support.kind
        span = self.spans[variable.name]
        support_map = MAPS[kind](variable, known)
        own = views.take(self.symbol, np.arange(self.size)[span].reshape(support_map.shape))
        self.values[variable.name] = views.broadcast(support_map.forward(own), variable.shape)
        self.lower[span] = np.broadcast_to(support_map.lower, support_map.shape).ravel()
        self.upper[span] = np.broadcast_to(support_map.upper, support_map.shape).ravel()
        return ParameterBlock(
            variable.name,
            variable.shape,
            span,
            integer=kind == "integer",
            elementwise=support_map.elementwise,
            identity=support_map.forward is _same,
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
            self.check_form(variable, point[variable.name], back, what)
        return u

    @staticmethod
    def check_form(variable: Variable, given: Array, back: Array, what: str) -> None:
        """Refuse a value that did not survive the trip to its coordinates and back."""
        if getattr(variable.support.transform, "name", None) == "circular":
            return  # an angle comes back wrapped
        largest = np.abs(given).max(initial=0)
        if not np.allclose(back, given, _ROUND_TRIP, _ROUND_TRIP * largest):
            form = _FORMS.get(variable.support.kind, "lie within its support")
            raise InputError(f"{what}[{variable.name!r}] must {form}.")
