"""Copies of expressions with some nodes replaced, simplified afresh."""

from collections.abc import Callable, Mapping, Sequence

from ppmle.algebra import reductions, views
from ppmle.algebra.arithmetic import apply
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, make, walk

_CONSTRUCTORS: dict[str, Callable[..., Node]] = {
    "reshape": lambda node, x: views.reshape(x, node.shape),
    "broadcast": lambda node, x: views.broadcast(x, node.shape),
    "transpose": lambda node, x: views.transpose(x, node.attr),
    "take": lambda node, x, index: views.take(x, index),
    "scatter": lambda node, x, index: views.scatter(x, index, node.shape),
    "concat": lambda node, *parts: views.concat(parts),
    "sum": lambda node, x: reductions.total(x, node.attr),
    "inner": lambda node, a, b: reductions.total(a * b, node.attr),
    "max": lambda node, x: reductions.largest(x, node.attr),
    "all": lambda node, x: reductions.every(x, node.attr),
    "logsumexp": lambda node, x: reductions.logsumexp(x, node.attr),
    "cumsum": lambda node, x: reductions.cumsum(x, node.attr[0], backwards=node.attr[1]),
    "matmul": lambda node, a, b: reductions.matmul(a, b),
    "opaque": lambda node, *args: make("opaque", args, node.shape, node.attr, boolean=node.boolean),
}


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """Return the same operation on other arguments of the same shapes."""
    if node.op in ELEMENTWISE:
        return views.broadcast(apply(node.op, *args), node.shape)
    return _CONSTRUCTORS[node.op](node, *args)


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return the outputs with each key of ``replacements`` replaced by its value."""
    new = dict(replacements)
    for node in walk(outputs, replacements):
        if node not in new and any(arg in new for arg in node.args):
            new[node] = rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [new.get(output, output) for output in outputs]
