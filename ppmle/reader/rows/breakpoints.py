"""Finds the values at which a log-density may jump or peak, so that integrals can be split there.

Such a value is where a comparison changes its result, or where an absolute value or a square is
zero. It can be found exactly if the quantity that changes sign is linear in the density's argument,
as in ``y >= lower`` or ``abs((y - mu) / b)``. Others are not found.
"""

from collections.abc import Sequence

import numpy as np

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import reshape
from ppmle.core.likelihood import Array

# For each row, from one operation. Every breakpoint adds a piece to every integral.
_MOST_BREAKPOINTS = 40


def find_breakpoints(density: Node, y: Node, integer: bool) -> tuple[list[Node], list[Node]]:
    """Return expressions for the breakpoints of a log-density.

    Parameters
    ----------
    density
        The log-density of R rows.
    y
        The symbol for its argument, of the same shape.
    integer
        Whether the values are integers. A sum is not disturbed by a peak.

    Returns
    -------
    breakpoints
        Expressions of shape (R, c), each with its own c.
    equalities
        Those of them that ``y`` is tested for equality with. They may be atoms.
    """
    breakpoints = []
    equalities = []
    for node in walk([density]):
        if node.op in ("ge", "gt", "eq", "maximum", "minimum"):
            root = _linear_root(node.args[0] - node.args[1], y)
        elif node.op in ("abs", "sign", "square") and not integer:
            root = _linear_root(node.args[0], y)
        else:
            continue
        if root is not None:
            breakpoints.append(root)
            if node.op == "eq":
                equalities.append(root)
    return list(dict.fromkeys(breakpoints)), list(dict.fromkeys(equalities))


def _linear_root(function: Node, y: Node) -> Node | None:
    """Return the values (R, c) of ``y`` at which ``function`` is zero, if it is linear in ``y``."""
    if not y.symbols <= function.symbols:
        return None
    starts_with_rows = y.size == 1 or function.shape[: y.ndim] == y.shape
    if not starts_with_rows or function.size > _MOST_BREAKPOINTS * y.size:
        return None
    slope = forward([function], {y: constant(1.0, y.shape)})[0]
    if y.symbols <= slope.symbols:
        return None
    intercept = substitute([function], {y: constant(0.0, y.shape)})[0]
    return reshape(-intercept / slope, (y.size, function.size // y.size))


def distinct_values(breakpoints: Sequence[Node], u: Node, points: Array, rows: int) -> Array:
    """Evaluate breakpoints at ``points`` (B, p) of the symbol ``u``, and return (C, B, 1, R).

    One that repeats another, or that is nowhere finite, is left out.
    """
    found: list[Array] = []
    for node, values in zip(breakpoints, evaluate(breakpoints, {u: points})):
        values = np.broadcast_to(values, (len(points), *node.shape))
        for value in np.moveaxis(values, -1, 0):
            is_repeat = any((value == other).all() for other in found)
            if np.isfinite(value).any() and not is_repeat:
                found.append(value + 0.0)  # which turns -0.0 into 0.0
    return np.reshape(found, (len(found), len(points), 1, rows))
