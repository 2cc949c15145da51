"""Single elements of expressions, made as simple as they can be for a profile."""

from collections.abc import Callable

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.bounds import never_negative
from ppmle.algebra.primitives.primitive import ELEMENTWISE, Monotone, is_view
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import matmul
from ppmle.algebra.views import broadcast, positions, reshape, take
from ppmle.core.likelihood import Array

# Shared subexpressions are visited once for each path to them, so the descent has a limit.
_DEEPEST = 12


def element(node: Node, k: int, depth: int = _DEEPEST) -> Node:
    """Return the element at flat position ``k``, computing as few of the others as possible."""
    if depth and node.op in ELEMENTWISE:
        args = [element(broadcast(x, node.shape), k, depth - 1) for x in node.args]
        return apply(node.op, *args)
    if node.op == "matmul" and node.ndim == 2:
        a, b = node.args
        i, j = divmod(k, node.shape[1])
        row = take(a, positions(a.shape)[i : i + 1])
        column = take(b, positions(b.shape)[:, j : j + 1])
        return reshape(matmul(row, column), ())
    if is_view(node) and node.args[0].op != "symbol":
        source = node.args[0]
        origins = rebuild(node, [constant(positions(source.shape)), *node.args[1:]])
        if origins.op == "constant":
            return element(source, int(origins.value.flat[k]), depth)
    return take(node, k)


def peel(node: Node, u: Node, lower: Array) -> tuple[Node, Callable[[Array], Array]]:
    """Write an expression as a monotone function of an inner one.

    Parameters
    ----------
    node
        The expression.
    u, lower
        The coordinates and their lower bounds (p,), which may show an argument to be positive.

    Returns
    -------
    inner : Node
        The innermost expression of which ``node`` is a monotone function.
    outer : callable
        That function, from values of ``inner`` to values of ``node``.
    """
    inner = node
    while (argument := _monotone_argument(inner, u, lower)) is not None:
        inner = argument
    placeholder = symbol("inner", inner.shape)
    outer = substitute([node], {inner: placeholder})
    return inner, lambda x: evaluate(outer, {placeholder: x})[0]


def _monotone_argument(node: Node, u: Node, lower: Array) -> Node | None:
    """Return the one argument that varies, if ``node`` is monotone in it."""
    if node.op == "reshape" and node.shape:
        return node.args[0]
    varying = [x for x in node.args if x.symbols]
    if len(varying) != 1 or node.op not in ELEMENTWISE or varying[0].shape != node.shape:
        return None
    (x,) = varying
    monotone = ELEMENTWISE[node.op].monotone[node.args.index(x)]
    if monotone is Monotone.ALWAYS:
        return x
    if monotone is Monotone.IF_POSITIVE and never_negative(x, u, lower):
        return x
    return None
