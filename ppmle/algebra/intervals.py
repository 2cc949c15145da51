"""Limits on the elements of an expression, by interval arithmetic."""

from collections.abc import Mapping

import numpy as np

from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, walk

Interval = tuple[float, float]

_ANY = (-np.inf, np.inf)
_SELECTING = frozenset({"reshape", "broadcast", "transpose", "take", "max", "frozen"})
_INCREASING = frozenset({"exp", "expm1", "sigmoid", "softplus", "tanh", "erf", "arctan", "sign"})
_PROBABILITIES = frozenset({"gammainc", "gammaincc", "betainc"})


def _product(a: Interval, b: Interval) -> Interval:
    corners = [0.0 if x == 0 or y == 0 else x * y for x in a for y in b]
    return min(corners), max(corners)


def _interval(node: Node, args: list[Interval]) -> Interval:
    op = node.op
    if node.boolean or op == "float":
        return 0.0, 1.0
    if op == "constant":
        return (float(node.attr.min()), float(node.attr.max())) if node.attr.size else (0.0, 0.0)
    if op in _SELECTING:
        return args[0]
    if op in _INCREASING or op in ("add", "maximum", "minimum"):
        low, high = (float(ELEMENTWISE[op](*ends)) for ends in zip(*args))
        return low, high
    if op in ("neg", "sub"):
        (low, high), (least, most) = ((0.0, 0.0), *args)[-2:]
        return low - most, high - least
    if op in ("concat", "where"):
        parts = args[op == "where" :]
        return min(low for low, _ in parts), max(high for _, high in parts)
    if op == "mul":
        return _product(*args)
    if op in _PROBABILITIES:
        return 0.0, 1.0
    if op == "erfc":
        return 0.0, 2.0
    positive = all(low >= 0 for low, _ in args[: 1 if op in ("pow", "scatter") else None])
    if op in ("square", "sqrt", "abs") or (
        positive and op in ("div", "pow", "sum", "cumsum", "inner", "matmul", "scatter")
    ):
        return 0.0, np.inf
    return _ANY


def limits(node: Node, known: Mapping[Node, Interval]) -> Interval:
    """Return numbers that every element of ``node`` lies between, given those for some nodes."""
    found = dict(known)
    with np.errstate(all="ignore"):
        for part in walk([node], known):
            if part not in found:
                ends = _interval(part, [found[arg] for arg in part.args])
                found[part] = _ANY if np.isnan(ends).any() else ends
    return found[node]
