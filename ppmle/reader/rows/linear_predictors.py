"""Finds the linear predictors: the largest expressions that are affine in the effects.

An effect and its scale are far from jointly normal, since the data fix only their product. A linear
predictor is nearly normal, so that is what a prediction's uncertainty is put on.
"""

from collections.abc import Mapping, Sequence

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES
from ppmle.algebra.rebuilding import substitute
from ppmle.core.likelihood import Array

_STEPS = ("floor", "ceil", "rint", "trunc", "sign")


def reads(node: Node, symbols: Sequence[Node]) -> bool:
    """Whether an expression depends on any of the symbols."""
    return any(x.symbols <= node.symbols for x in symbols)


def _jumps(node: Node, effects: Sequence[Node]) -> bool:
    """Whether an operation moves with the effects in steps, which no derivative shows."""
    indices = getattr(PRIMITIVES[node.op], "indices", ())
    return node.boolean or node.op in _STEPS or any(reads(node.args[k], effects) for k in indices)


def is_affine(node: Node, effects: Sequence[Node]) -> bool:
    """Whether an expression is a + Bz in the symbols ``effects``, for some a and B free of them."""
    if not reads(node, effects):
        return True
    if any(_jumps(x, effects) for x in walk([node]) if reads(x, effects)):
        return False
    steps = {x: symbol(f"step in {x.attr}", x.shape) for x in effects}
    tangent = forward([node], steps)[0]
    return reads(tangent, list(steps.values())) and not reads(tangent, effects)


def _predictors(outputs: Sequence[Node], effects: Sequence[Node]) -> list[Node]:
    found = []
    seen = set()
    waiting = list(outputs)
    while waiting:
        node = waiting.pop()
        if node in seen or not reads(node, effects):
            continue
        seen.add(node)
        if is_affine(node, effects):
            found.append(node)
        else:
            waiting += node.args
    return found


def linearised(
    outputs: Sequence[Node],
    effects: Sequence[Node],
    at: Mapping[Node, Array],
    steps: Mapping[Node, Node],
) -> list[Node]:
    """Expand each linear predictor to first order, about the values ``at``, in these ``steps``."""
    predictors = _predictors(outputs, effects)
    directions = {x: symbol(f"step in {x.attr}", x.shape) for x in steps}
    expansions = [x + dx for x, dx in zip(predictors, forward(predictors, directions))]
    expansions = substitute(expansions, {x: constant(value) for x, value in at.items()})
    expansions = substitute(expansions, {directions[x]: step for x, step in steps.items()})
    return substitute(outputs, dict(zip(predictors, expansions)))
