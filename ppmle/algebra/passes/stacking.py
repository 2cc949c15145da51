"""Many copies of an expression as one, with a new first axis that runs over them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppmle.algebra import reductions, views
from ppmle.algebra.arithmetic import apply
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, walk
from ppmle.algebra.rebuilding import rebuild

_REDUCTIONS = {
    "sum": reductions.total,
    "max": reductions.largest,
    "all": reductions.every,
    "logsumexp": reductions.logsumexp,
}


def stack(outputs: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Return the outputs with each key replaced, in turn, by each slice of its value."""
    count = next(iter(replacements.values())).shape[0]
    new = dict(replacements)
    for node in walk(outputs, replacements):
        if node not in new and any(arg in new for arg in node.args):
            made = _stacked(node, [new.get(arg) for arg in node.args], count)
            new[node] = views.broadcast(made, (count, *node.shape))
    return [new.get(x) or views.broadcast(x, (count, *x.shape)) for x in outputs]


def _stacked(node: Node, moved: list[Node | None], count: int) -> Node:
    shape, op = (count, *node.shape), node.op

    def aligned(k: int) -> Node:
        """Return an argument with the rank of the result."""
        x, own = moved[k], node.args[k].shape
        if x is None:
            return views.with_rank(node.args[k], len(shape))
        return views.reshape(x, (count, *(1,) * (node.ndim - len(own)), *own))

    def full(k: int) -> Node:
        return moved[k] or views.broadcast(node.args[k], (count, *node.args[k].shape))

    def apart(size: int) -> Node:
        """Return the index, with each copy's positions moved to its own slice."""
        index = apply("minimum", apply("maximum", full(1), 0.0), size - 1.0)
        return index + size * np.arange(count).reshape((-1,) + (1,) * node.args[1].ndim)

    if op in ELEMENTWISE:
        return apply(op, *map(aligned, range(len(moved))))
    if op in _REDUCTIONS:
        return _REDUCTIONS[op](full(0), [axis + 1 for axis in node.attr])
    match op:
        case "reshape":
            return views.reshape(full(0), shape)
        case "broadcast":
            return aligned(0)
        case "transpose":
            return views.transpose(full(0), [0, *(axis + 1 for axis in node.attr)])
        case "take" if moved[0] is None:
            return views.take(node.args[0], full(1))
        case "take":
            return views.take(full(0), apart(node.args[0].size))
        case "scatter":
            return views.scatter(full(0), apart(node.size), shape)
        case "concat":
            return views.join([full(k) for k in range(len(moved))], 1)
        case "inner":
            return reductions.total(aligned(0) * aligned(1), [axis + 1 for axis in node.attr])
        case "cumsum":
            return reductions.cumsum(full(0), node.attr[0] + 1, backwards=node.attr[1])
        case "matmul":
            made = _product(node, moved, count) or reductions.matmul(aligned(0), aligned(1))
            return views.reshape(made, shape)
    copies = [
        rebuild(node, [arg if x is None else _slice(x, k) for arg, x in zip(node.args, moved)])
        for k in range(count)
    ]
    return views.reshape(views.concat(copies), shape)


def _slice(x: Node, k: int) -> Node:
    width = x.size // x.shape[0]
    return views.take(x, k * width + views.positions(x.shape[1:]))


def _product(node: Node, moved: list[Node | None], count: int) -> Node | None:
    """Make one large product, where a single matrix meets every copy of another."""
    (a, b), (left, right) = node.args, moved
    rows, inner, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    if left is not None and right is None and b.size == inner * columns:
        flat = views.reshape(left, (left.size // inner, inner))
        return reductions.matmul(flat, views.reshape(b, (inner, columns)))
    if right is not None and left is None and a.size == rows * inner:
        flat = views.reshape(views.swap(right), (right.size // inner, inner))
        turned = reductions.matmul(flat, views.swap(views.reshape(a, (rows, inner))))
        return views.swap(views.reshape(turned, (count, *node.shape[:-2], columns, rows)))
    return None
