"""Coordinates for the search: one flat vector within bounds, in which every edge is attainable.

PyMC's own transforms put the edges at infinity, where a maximum cannot be reached or reported.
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
from ppmle.errors import InputError
from ppmle.reader.densities import trace
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known

_FORMS = {"simplex": "sum to one", "zero_sum": "sum to zero"}


@dataclass(frozen=True)
class Map:
    """How one variable is made from its coordinates, which have this shape and these bounds.

    ``direct`` says that each coordinate belongs to the element in the same position.
    """

    shape: Shape
    forward: Callable[[Node], Node]
    inverse: Callable[[Node], Node]
    lower: Any = -np.inf
    upper: Any = np.inf
    direct: bool = True


def _same(x: Node) -> Node:
    return x


def _limits(variable: Variable, known: Known) -> tuple[Node, Node]:
    given = (variable.support.lower, -np.inf), (variable.support.upper, np.inf)
    low, high = (
        constant(none) if g is None else trace(variable.name, g, known)[0] for g, none in given
    )
    return low, high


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
    low, high = (views.broadcast(limit, shape) for limit in _limits(variable, known))
    low, high = views.subscript(low, np.s_[..., :1]), views.subscript(high, np.s_[..., -1:])
    first = np.arange(shape[-1]) == 0
    if high.number == np.inf:
        base, least = (low, 0.0) if low.symbols else (constant(0.0), low.value)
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

    return Map((*batch, size - 1), forward, inverse, 0.0, 1.0, direct=False)


def _zero_sum(variable: Variable, known: Known) -> Map:
    axes = range(len(variable.shape) - variable.support.axes, len(variable.shape))
    key = tuple(slice(-1 if axis in axes else None) for axis in range(len(variable.shape)))

    def forward(u: Node) -> Node:
        for axis in axes:
            u = views.join([u, -total(u, [axis])], axis)
        return u

    shape = tuple(n - (axis in axes) for axis, n in enumerate(variable.shape))
    return Map(shape, forward, lambda x: views.subscript(x, key), direct=False)


def _cholesky(variable: Variable, known: Known) -> Map:
    places = np.arange(variable.shape[-1])
    on_diagonal = np.isin(places, np.cumsum(places + 1) - 1)
    return Map(variable.shape, _same, _same, np.where(on_diagonal, 0.0, -np.inf))


def _transformed(variable: Variable, known: Known) -> Map:
    transform, inputs = variable.support.transform, variable.rv.owner.inputs
    declared = variable.rv.type()
    unconstrained = transform.forward(declared, *inputs)
    blank = unconstrained.type()

    def forward(u: Node) -> Node:
        return trace(variable.name, transform.backward(blank, *inputs), {**known, blank: u})[0]

    def inverse(x: Node) -> Node:
        return trace(variable.name, unconstrained, {**known, declared: x})[0]

    return Map(inverse(symbol("any", variable.shape)).shape, forward, inverse, direct=False)


MAPS: dict[str, Callable[[Variable, Known], Map]] = {
    "interval": _interval,
    "integer": _interval,
    "ordered": _ordered,
    "simplex": _simplex,
    "zero_sum": _zero_sum,
    "cholesky": _cholesky,
    "transform": _transformed,
}


class Coordinates:
    """The coordinates of some variables, given expressions for the others (``known``).

    Attributes
    ----------
    symbol
        The vector of coordinates.
    values
        Each variable's declared value, as an expression in it.
    spans, maps
        Each variable's place in the vector, and how it is made.
    """

    def __init__(self, variables: Sequence[Variable], known: Known, name: str = "u") -> None:
        self.variables = tuple(variables)
        self._declared = {v.name: symbol(f"declared {v.name}", v.shape) for v in variables}
        plain = {**known, **{v.rv: self._declared[v.name] for v in variables}}
        self.maps = {v.name: MAPS[v.support.kind](v, plain) for v in variables}
        self._inverse = views.concat([m.inverse(self._declared[n]) for n, m in self.maps.items()])
        ends = np.cumsum([0] + [prod(m.shape) for m in self.maps.values()]).tolist()
        self.spans = {n: slice(a, b) for n, a, b in zip(self.maps, ends, ends[1:])}
        self.size = ends[-1]
        self.symbol = symbol(name, (self.size,))
        self.lower, self.upper = np.empty((2, self.size))
        self.values: dict[str, Node] = {}
        known = dict(known)
        for variable in variables:  # in order of declaration, as a bound may use an earlier one
            span, made = self.spans[variable.name], MAPS[variable.support.kind](variable, known)
            u = views.take(self.symbol, np.arange(self.size)[span].reshape(made.shape))
            known[variable.rv] = self.values[variable.name] = views.broadcast(
                made.forward(u), variable.shape
            )
            self.lower[span] = np.broadcast_to(made.lower, made.shape).ravel()
            self.upper[span] = np.broadcast_to(made.upper, made.shape).ravel()

    def to_point(self, u: np.ndarray) -> dict[str, np.ndarray]:
        """Return the declared values at ``u``, which may have leading batch axes."""
        arrays = evaluate(list(self.values.values()), {self.symbol: u})
        shapes = [np.shape(u)[:-1] + variable.shape for variable in self.variables]
        return {n: np.array(np.broadcast_to(a, s)) for n, a, s in zip(self.values, arrays, shapes)}

    def locate(self, point: dict[str, np.ndarray]) -> np.ndarray:
        """Return the coordinates of a value for every variable, with no check."""
        values = {node: np.asarray(point[name], float) for name, node in self._declared.items()}
        return np.array(evaluate([self._inverse], values)[0])

    def from_point(self, point: dict[str, np.ndarray], what: str = "point") -> np.ndarray:
        """Return the coordinates of a value for every variable, which must have its form."""
        if absent := [name for name in self.values if name not in point]:
            raise InputError(f"{what} needs a value for {', '.join(absent)}.")
        u = self.locate(point)
        for variable, back in zip(self.variables, self.to_point(u).values()):
            self.check_form(variable, point[variable.name], back, what)
        return u

    @staticmethod
    def check_form(variable: Variable, given: np.ndarray, back: np.ndarray, what: str) -> None:
        """Refuse a value that did not survive the trip to its coordinates and back."""
        wrapped = getattr(variable.support.transform, "name", None) == "circular"
        if not wrapped and not np.allclose(back, given, 1e-6, 1e-6 * np.abs(given).max(initial=0)):
            form = _FORMS.get(variable.support.kind, "lie within its support")
            raise InputError(f"{what}[{variable.name!r}] must {form}.")
