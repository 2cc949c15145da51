"""Reads a log-density's support off its graph.

PyMC writes a support as ``switch(condition, density, -inf)``. On the way down from the sum over
rows, each such condition is a constraint on the parameters, and the density under it is smooth.
A mask is carried down too, which marks the elements that reach the sum.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ppmle.algebra.arithmetic import apply, number, open_range, truth, where
from ppmle.algebra.derivatives import vjp
from ppmle.algebra.node import Node, constant
from ppmle.algebra.primitives.primitive import ELEMENTWISE, is_view
from ppmle.algebra.rebuilding import rebuild
from ppmle.algebra.reductions import every, largest, smallest, total_to
from ppmle.algebra.views import broadcast, reshape

# Guards lie near the top of a density, and a long sum is too deep to search by recursion.
_DEEPEST = 60

_TRUE = constant(True)


@dataclass(frozen=True)
class Guard:
    """A condition that must hold wherever ``mask`` does.

    The two have the same shape. ``name`` is the variable whose support it describes.
    """

    name: str
    condition: Node
    mask: Node

    @property
    def sides(self) -> tuple[Node, Node] | None:
        """The larger and the smaller side of an inequality, over the fewest elements; or None."""
        if self.condition.op not in ("ge", "gt"):
            return None
        high, low = self.condition.args
        if low.size == 1 < self.mask.size:
            return smallest(where(self.mask, high, np.inf)), low
        if high.size == 1 < self.mask.size:
            return high, largest(where(self.mask, low, -np.inf))
        if self.mask.number != 1:
            return where(self.mask, high, 1.0), where(self.mask, low, 0.0)
        return high, low

    @property
    def holds(self) -> Node:
        """One truth value, for whether the guard is met."""
        sides = self.sides
        if sides is None:
            met = apply("or", self.condition, apply("not", self.mask))
        else:
            met = apply(self.condition.op, *sides)
        return reshape(every(met), ())


def all_hold(guards: list[Guard]) -> Node:
    """Return one truth value, for whether all the guards are met."""
    return reduce(partial(apply, "and"), [guard.holds for guard in guards], _TRUE)


def conditions(name: str, condition: Node, mask: Node = _TRUE) -> list[Guard]:
    """Split a condition that must hold under ``mask`` into the simplest ones that must all hold."""
    shape = np.broadcast_shapes(condition.shape, mask.shape)
    node = broadcast(truth(condition), shape)
    mask = broadcast(mask, shape)
    if node.number == 1 or mask.number == 0:
        return []
    if node.op == "not":
        negated = node.args[0]
        if negated.op in ("ge", "gt"):
            a, b = negated.args
            return conditions(name, apply("gt" if negated.op == "ge" else "ge", b, a), mask)
        if negated.op == "or":
            return conditions(name, apply("and", *(apply("not", x) for x in negated.args)), mask)
        if is_view(negated):
            return conditions(name, apply("not", negated.args[0]), _mask_of(negated, 0, mask))
    if is_view(node) or node.op in ("and", "all", "concat"):
        parts = node.args[:1] if is_view(node) else node.args
        guards = []
        for position, part in enumerate(parts):
            guards += conditions(name, part, _mask_of(node, position, mask))
        return guards
    if node.op in ("ge", "gt") and node.args[1].number == 0 and node.args[0].op == "sub":
        return conditions(name, apply(node.op, *node.args[0].args), mask)
    return [Guard(name, node, mask)]


def extract_guards(
    name: str, node: Node, mask: Node, moving: frozenset[str], depth: int = _DEEPEST
) -> tuple[Node, list[Guard]]:
    """Return a log-density with its guards taken out, and the guards.

    Parameters
    ----------
    name
        The variable whose density it is.
    node, mask
        The log-density, and which of its elements count.
    moving
        The names of the symbols that a search varies. A branch that they choose keeps its own
        guards, and so does a mixture's component: neither is a constraint.
    depth
        How many levels further to look.
    """
    mask = broadcast(mask, node.shape)
    if depth == 0:
        return node, []
    if node.op == "where" and -np.inf in (node.args[1].number, node.args[2].number):
        position = 1 if node.args[2].number == -np.inf else 2
        own = conditions(name, _chooses(node, position), mask)
        inner_mask = _mask_of(node, position, mask)
        density, inner = extract_guards(name, node.args[position], inner_mask, moving, depth - 1)
        return broadcast(density, node.shape), own + inner
    args = list(node.args)
    guards = []
    for position, inner_mask in _addends(node, mask, moving).items():
        args[position], inner = extract_guards(name, args[position], inner_mask, moving, depth - 1)
        guards += inner
    if not guards:
        return node, []
    return rebuild(node, args), guards


def _chooses(choice: Node, position: int) -> Node:
    """Return the condition under which a ``where`` takes its argument at ``position``."""
    condition = choice.args[0]
    return condition if position == 1 else apply("not", condition)


def _addends(node: Node, mask: Node, moving: frozenset[str]) -> dict[int, Node]:
    """Find the arguments in which -inf makes ``node`` -inf, and return their masks, by position."""
    if node.op == "where" and not node.args[0].symbols & moving:
        return {k: _mask_of(node, k, apply("and", mask, _chooses(node, k))) for k in (1, 2)}
    if node.op in ("add", "concat"):
        return {k: _mask_of(node, k, mask) for k in range(len(node.args))}
    if node.op in ("sub", "sum") or is_view(node):
        return {0: _mask_of(node, 0, mask)}
    if node.op in ("mul", "inner"):
        a, b = node.args
        for position, factor in ((0, b), (1, a)):
            if _is_positive(factor):
                products = broadcast(mask, np.broadcast_shapes(a.shape, b.shape))
                return {position: truth(total_to(number(products), node.args[position].shape))}
    return {}


def _is_positive(x: Node) -> bool:
    if x.op == "constant":
        return bool((x.attr > 0).all())
    low, _ = open_range(x)
    return low >= 0


def _mask_of(node: Node, position: int, mask: Node) -> Node:
    """Mark the elements of one argument that reach the marked elements of ``node``.

    The node is elementwise or ``all``, or else only moves or adds elements.
    """
    arg = node.args[position]
    if node.op in ELEMENTWISE:
        return truth(total_to(number(mask), arg.shape))
    if mask.number == 1 and node.op != "take":
        return constant(True, arg.shape)
    if node.op == "all":
        return broadcast(mask, arg.shape)
    # The transpose of a linear operation counts the marked elements that each one reaches.
    (counts,) = vjp(node, [position], number(mask))
    return truth(counts)
