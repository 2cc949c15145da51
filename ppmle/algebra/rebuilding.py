"""Copies of expressions with some nodes replaced, simplified afresh."""

from collections.abc import Mapping, Sequence

from ppmle.algebra.node import Node, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """Return the same operation on other arguments of the same shapes."""
    return PRIMITIVES[node.op].rebuild(node, *args)


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return the outputs with each key of ``replacements`` replaced by its value."""
    new = dict(replacements)
    for node in walk(outputs, replacements):
        if node not in new and any(arg in new for arg in node.args):
            new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [new.get(output, output) for output in outputs]
