"""Rewrites of a log-density that move its logarithms off the path that every step repeats."""

from collections.abc import Callable

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, walk
from ppmle.algebra.primitives.primitive import ELEMENTWISE
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import largest
from ppmle.algebra.views import broadcast, reshape

SignTest = Callable[[Node], bool]  # whether a function of the parameters is never negative


def is_data(node: Node) -> bool:
    """Whether an expression needs no symbols but those that hold observed values and weights.

    The reader names those "data y" and "weight y", for a variable y.
    """
    return all(name.startswith(("data ", "weight ")) for name in node.symbols)


def cheapened(x: Node, positive: SignTest) -> Node:
    """Return ``x`` in a form that costs less for each row, and is as accurate."""
    new: dict[Node, Node] = {}
    for node in walk([x]):
        result = node
        if any(arg in new for arg in node.args):
            result = rebuild(node, [new.get(arg, arg) for arg in node.args])
        if result.size > 1 and not is_data(result):
            result = broadcast(_rewritten(result, positive), node.shape)
        if result is not node:
            new[node] = result
    return new.get(x, x)


def _rewritten(node: Node, positive: SignTest) -> Node:
    if node.op == "log":
        return _log_ratio(node.args[0], positive) or node
    if node.op == "pow" and not is_data(node.args[1]):
        base, exponent = node.args
        logarithm = _log_ratio(base, positive)
        if logarithm is not None and positive(exponent):
            return apply("exp", apply("times", exponent, logarithm))
    if node.op == "where" and is_data(node.args[0]):
        return _chosen_by_data(*node.args)
    return node


def _chosen_by_data(condition: Node, a: Node, b: Node) -> Node:
    """Simplify ``where(condition, a, b)``, whose condition depends on the data alone."""
    if condition.op == "eq" and condition.args[1].number is not None and condition.symbols:
        # Where a value is censored it is known, so its tail is computed once, not row by row.
        value, limit = condition.args
        # Only a row's own value is known: a lag or a mean of the data reads other rows.
        others = {x: x for x in walk([a]) if x.op not in ELEMENTWISE}
        (a,) = substitute([a], others | {value: broadcast(limit, value.shape)})
    same_reshape = a.op == b.op == "reshape" and a.args[0].shape == b.args[0].shape
    if same_reshape and a.shape == b.shape == condition.shape:
        # Seen through their reshapes, the branches may prove to share one function.
        inner = where(reshape(condition, a.args[0].shape), a.args[0], b.args[0])
        return reshape(inner, a.shape)
    return where(condition, a, b)


def _log_ratio(ratio: Node, positive: SignTest) -> Node | None:
    """Write log(data / scale) as a difference, of which the data's part is computed once.

    Both parts are measured from the largest value, so that they do not cancel for data far from 1.
    """
    if ratio.op != "div":
        return None
    data, scale = ratio.args
    if not is_data(data) or data.size == 1:
        return None
    if scale.op == "exp":
        return apply("log", data) - scale.args[0]
    if scale.size > 1 or not positive(scale):
        return None
    top = reshape(largest(where(apply("gt", np.inf, data), data, 0.0)), ())
    unit = where(apply("gt", top, 0.0), top, 1.0)
    return apply("log", data / unit) - apply("log", scale / unit)
