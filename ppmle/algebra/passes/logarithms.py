"""Rewrites of a log-density that move its logarithms off the path that every step repeats."""

from collections.abc import Callable

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import largest
from ppmle.algebra.views import broadcast, reshape

Positive = Callable[[Node], bool]  # whether a function of the parameters is never negative


def is_data(node: Node) -> bool:
    """Whether an expression needs no symbol but those of ``graph.terms``: values and weights."""
    return all(name.startswith(("data ", "weight ")) for name in node.symbols)


def cheapened(x: Node, positive: Positive) -> Node:
    """Return ``x`` in a form that costs less for each row, and is as accurate."""
    new: dict[Node, Node] = {}
    for node in walk([x]):
        made = node
        if any(arg in new for arg in node.args):
            made = rebuild(node, [new.get(arg, arg) for arg in node.args])
        if made.size > 1 and not is_data(made):
            made = broadcast(_rewritten(made, positive), node.shape)
        if made is not node:
            new[node] = made
    return new.get(x, x)


def _rewritten(node: Node, positive: Positive) -> Node:
    args = node.args
    if node.op == "log" or (node.op == "pow" and not is_data(args[1])):
        logarithm = _log_ratio(args[0], positive)
        if logarithm is not None and node.op == "log":
            return logarithm
        if logarithm is not None and positive(args[1]):
            return apply("exp", apply("times", args[1], logarithm))
    if node.op == "where" and is_data(args[0]):
        condition, a, b = args
        if condition.op == "eq" and condition.args[1].number is not None and condition.symbols:
            # Where a value is censored it is known, so its tail is computed once, not row by row.
            value, limit = condition.args
            a = substitute([a], {value: broadcast(limit, value.shape)})[0]
        same = a.op == b.op == "reshape" and a.args[0].shape == b.args[0].shape
        if same and a.shape == b.shape == condition.shape:
            # Seen through their reshapes, the branches may prove to share one function.
            return reshape(where(reshape(condition, a.args[0].shape), *a.args, *b.args), a.shape)
        return where(condition, a, b)
    return node


def _log_ratio(ratio: Node, positive: Positive) -> Node | None:
    """Write log(data / scale) as a difference, of which the data's part is computed once.

    Both parts are measured from the largest value, so that they do not cancel for data far from 1.
    """
    if ratio.op != "div" or not is_data(ratio.args[0]) or ratio.args[0].size == 1:
        return None
    data, scale = ratio.args
    if scale.op == "exp":
        return apply("log", data) - scale.args[0]
    if scale.size > 1 or not positive(scale):
        return None
    top = reshape(largest(where(apply("gt", np.inf, data), data, 0.0)), ())
    unit = where(apply("gt", top, 0.0), top, constant(1.0))
    return apply("log", data / unit) - apply("log", scale / unit)
