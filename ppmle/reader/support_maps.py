"""The search's coordinates for each kind of support, in place of PyMC's transforms.

An ordered vector is made from its gaps, a simplex by stick-breaking, and a bound that depends on
another parameter by a shift or a fraction. So each constraint becomes a plain bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.algebra.reductions import cumsum, total
from ppmle.core.likelihood import Array
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


@dataclass(frozen=True)
class Map:
    """How one variable is made from its coordinates, which have this shape and these bounds.

    ``elementwise`` says that each coordinate belongs to one element: that in the same position, or
    else that at the flat index in ``elements``. ``identity`` says that it simply is that element.
    """

    shape: Shape
    forward: Callable[[Node], Node]
    inverse: Callable[[Node], Node]
    lower: Any = -np.inf
    upper: Any = np.inf
    elementwise: bool = True
    identity: bool = False
    elements: Array | None = None


def _same(x: Node) -> Node:
    return x


def traced_limits(variable: Variable, known: Known) -> tuple[Node, Node]:
    """Return a variable's lower and upper bound, which are infinite where it has none."""

    def limit(graph: Any, absent: float) -> Node:
        return constant(absent) if graph is None else trace(variable.name, graph, known)[0]

    return limit(variable.support.lower, -np.inf), limit(variable.support.upper, np.inf)


def interval_map(shape: Shape, low: Node, high: Node) -> Map:
    """Return the map of elements that each lie between two bounds."""
    if not low.symbols and not high.symbols:
        return Map(shape, _same, _same, low.value, high.value, identity=True)
    if high.number == np.inf:
        return Map(shape, lambda u: low + u, lambda x: x - low, 0.0)
    if low.number == -np.inf:
        return Map(shape, lambda u: high + u, lambda x: x - high, upper=0.0)
    width = where(apply("ge", high, low), high - low, np.nan)
    return Map(shape, lambda u: low + width * u, lambda x: (x - low) / width, 0.0, 1.0)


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


def ordered_map(shape: Shape, low: Node, high: Node) -> Map:
    """Return the map of elements that increase along the last axis, between two bounds."""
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


def simplex_map(shape: Shape) -> Map:
    """Return the map of shares that sum to one along the last axis."""
    *batch, size = shape

    def forward(u: Node) -> Node:
        one = constant(1.0, (*batch, 1))
        return views.join([u, one], -1) * views.join([one, _remainders(u)], -1)

    def inverse(x: Node) -> Node:
        left = cumsum(x, -1, backwards=True)
        return views.subscript(where(apply("eq", left, 0.0), 0.5, x / left), np.s_[..., :-1])

    return Map((*batch, size - 1), forward, inverse, 0.0, 1.0, elementwise=False)


def zero_sum_map(shape: Shape, count: int) -> Map:
    """Return the map of elements that sum to zero along each of the last ``count`` axes."""
    axes = range(len(shape) - count, len(shape))
    key = tuple(slice(-1 if axis in axes else None) for axis in range(len(shape)))

    def forward(u: Node) -> Node:
        for axis in axes:
            u = views.join([u, -total(u, [axis])], axis)
        return u

    shorter = tuple(n - 1 if axis in axes else n for axis, n in enumerate(shape))
    return Map(shorter, forward, lambda x: views.subscript(x, key), elementwise=False)


def cholesky_floor(shape: Shape) -> Node:
    """Return the lower bounds of a Cholesky factor that is packed by rows."""
    places = np.arange(shape[-1])
    on_diagonal = np.isin(places, np.cumsum(places + 1) - 1)
    return constant(np.where(on_diagonal, 0.0, -np.inf))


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


def support_map(variable: Variable, known: Known) -> Map:
    """Return the map of a whole variable, given expressions for those that its bounds read."""
    shape = variable.shape
    match variable.support.kind:
        case "interval" | "integer":
            return interval_map(shape, *traced_limits(variable, known))
        case "ordered":
            return ordered_map(shape, *traced_limits(variable, known))
        case "simplex":
            return simplex_map(shape)
        case "zero_sum":
            return zero_sum_map(shape, variable.support.axes)
        case "cholesky":
            return interval_map(shape, cholesky_floor(shape), constant(np.inf))
        case "transform":
            return _transformed(variable, known)
