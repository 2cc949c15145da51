"""Reads a log-density's support off its graph.

PyMC writes a support as ``switch(condition, density, -inf)``. On the way down from the sum over
rows, each such condition is a constraint on the parameters, and the density under it is smooth.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ppmle.algebra.arithmetic import apply, number, open_range, truth, where
from ppmle.algebra.derivatives import pull
from ppmle.algebra.node import Node, constant
from ppmle.algebra.rebuilding import rebuild
from ppmle.algebra.reductions import every, largest, smallest, total_to
from ppmle.algebra.views import broadcast, reshape

_TRUE = constant(True)
_PASSING = ("reshape", "broadcast", "transpose", "take", "concat", "sum", "all")
_DEEPEST = 60


@dataclass(frozen=True)
class Guard:
    """A condition that must hold wherever ``mask`` does. Both have the same shape."""

    name: str
    condition: Node
    mask: Node

    @property
    def sides(self) -> tuple[Node, Node] | None:
        """The larger and the smaller side of an inequality, over the fewest elements."""
        if self.condition.op not in ("ge", "gt"):
            return None
        high, low = self.condition.args
        if low.size == 1 < self.mask.size:
            high = smallest(where(self.mask, high, np.inf))
        elif high.size == 1 < self.mask.size:
            low = largest(where(self.mask, low, -np.inf))
        elif self.mask.number != 1:
            return where(self.mask, high, 1.0), where(self.mask, low, 0.0)
        return high, low

    @property
    def holds(self) -> Node:
        if self.sides is None:
            return reshape(every(apply("or", self.condition, apply("not", self.mask))), ())
        return reshape(every(apply(self.condition.op, *self.sides)), ())


def _mask_of(node: Node, position: int, mask: Node) -> Node:
    """Mark the elements of one argument that reach the marked elements of ``node``."""
    arg = node.args[position]
    if node.op in _PASSING:
        if mask.number == 1 and node.op != "take":
            return constant(True, arg.shape)
        return truth(pull(node, position, number(mask)))
    return truth(total_to(number(mask), arg.shape))


def conditions(name: str, condition: Node, mask: Node = _TRUE) -> list[Guard]:
    """Split a condition into the simplest ones that must all hold."""
    shape = np.broadcast_shapes(condition.shape, mask.shape)
    node, mask = broadcast(truth(condition), shape), broadcast(mask, shape)
    if node.number == 1 or mask.number == 0:
        return []
    if node.op == "not":
        inner = node.args[0]
        if inner.op in ("ge", "gt"):
            return conditions(
                name, apply("gt" if inner.op == "ge" else "ge", *inner.args[::-1]), mask
            )
        if inner.op == "or":
            return conditions(name, apply("and", *(apply("not", x) for x in inner.args)), mask)
        if inner.op in _PASSING[:4]:
            return conditions(name, apply("not", inner.args[0]), _mask_of(inner, 0, mask))
    if node.op == "and" or node.op in _PASSING:
        parts = enumerate(node.args[:1] if node.op == "take" else node.args)
        return [g for i, x in parts for g in conditions(name, x, _mask_of(node, i, mask))]
    if node.op in ("ge", "gt") and node.args[1].number == 0 and node.args[0].op == "sub":
        return conditions(name, apply(node.op, *node.args[0].args), mask)
    return [Guard(name, node, mask)]


def lift(
    name: str, node: Node, mask: Node, moving: frozenset[str], depth: int = _DEEPEST
) -> tuple[Node, list[Guard]]:
    """Return a log-density with its guards taken out, and the guards.

    A branch that the symbols in ``moving`` choose between keeps its own guards, and so does a
    mixture's component: neither is a constraint.
    """
    mask, args, guards = broadcast(mask, node.shape), list(node.args), []

    def descend(position: int, within: Node = _TRUE) -> None:
        inner = _mask_of(node, position, apply("and", mask, within))
        args[position], found = lift(name, args[position], inner, moving, depth - 1)
        guards.extend(found)

    if depth == 0:
        return node, []
    if node.op == "where":
        for position, chosen in ((1, args[0]), (2, apply("not", args[0]))):
            if args[3 - position].number == -np.inf:
                descend(position)
                return broadcast(args[position], node.shape), conditions(
                    name, chosen, mask
                ) + guards
        if not args[0].symbols & moving:
            descend(1, args[0])
            descend(2, apply("not", args[0]))
    elif node.op in ("add", "sub", *_PASSING[:6]):
        for position in range(len(args) if node.op in ("add", "concat") else 1):
            descend(position)
    elif node.op in ("mul", "inner"):
        for position, factor in enumerate(args[::-1]):
            positive = (factor.op == "constant" and (factor.attr > 0).all()) or open_range(factor)[
                0
            ] >= 0
            if positive:
                shape = np.broadcast_shapes(*(x.shape for x in args))
                inner = truth(total_to(number(broadcast(mask, shape)), args[position].shape))
                args[position], guards = lift(name, args[position], inner, moving, depth - 1)
                break
    return (rebuild(node, args) if guards else node), guards


def all_hold(guards: list[Guard]) -> Node:
    return reduce(lambda a, b: apply("and", a, b), [guard.holds for guard in guards], _TRUE)
