"""Single elements of expressions, made as simple as they can be for a profile."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import gradient
from ppmle.algebra.evaluation import Expressions
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.bounds import never_negative
from ppmle.algebra.passes.switches import stepped_coordinates
from ppmle.algebra.program import evaluate
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import matmul
from ppmle.algebra.views import broadcast, positions, reshape, take
from ppmle.core.likelihood import Array, Quantities
from ppmle.numerics.optimise.equalities import Linear
from ppmle.reader.objective import Objective

_MONOTONE = frozenset(
    {
        "exp",
        "expm1",
        "sigmoid",
        "softplus",
        "erf",
        "erfc",
        "tanh",
        "arctan",
        "sinh",
        "arcsinh",
        "neg",
    }
)
_MONOTONE_WITH_A_CONSTANT = frozenset({"add", "sub", "mul"})
_MONOTONE_IF_POSITIVE = frozenset({"log", "log1p", "sqrt", "square", "pow", "div"})
_DEEPEST = 12


@dataclass(frozen=True)
class Target:
    """A scalar that is a monotone function, ``outer``, of the quantity ``inner``.

    An interval for the scalar is the image of one for ``inner``, whose profile is nearer to a
    parabola and whose infinite limits are the scalar's bounds.
    """

    inner: Quantities
    outer: Callable[[Array], Array] = np.asarray


def element(node: Node, k: int, depth: int = _DEEPEST) -> Node:
    """Return the element at flat position k, computing as few of the others as possible."""
    if depth and node.op in ELEMENTWISE:
        return apply(node.op, *(element(broadcast(x, node.shape), k, depth - 1) for x in node.args))
    if node.op == "matmul" and node.ndim == 2:
        (a, b), (i, j) = node.args, divmod(k, node.shape[1])
        row, column = positions(a.shape)[i : i + 1], positions(b.shape)[:, j : j + 1]
        return reshape(matmul(take(a, row), take(b, column)), ())
    source = node.args[0] if node.args else node
    if node.op in ("reshape", "broadcast", "transpose", "take") and source.op != "symbol":
        place = rebuild(node, [constant(positions(source.shape)), *node.args[1:]])
        if place.op == "constant":
            return element(source, int(place.value.flat[k]), depth)
    return take(node, k)


def _argument(node: Node, u: Node, lower: Array) -> Node | None:
    """Return the one argument that varies, if ``node`` is monotone in it."""
    moving = [x for x in node.args if x.symbols]
    if node.op == "reshape" and node.shape:
        return node.args[0]
    if len(moving) != 1 or node.op not in ELEMENTWISE or moving[0].shape != node.shape:
        return None
    (x,) = moving
    monotone = node.op in _MONOTONE or node.op in _MONOTONE_WITH_A_CONSTANT
    monotone |= node.op == "div" and x is node.args[0]
    monotone |= node.op in _MONOTONE_IF_POSITIVE and never_negative(x, u, lower)
    return x if monotone else None


def peel(node: Node, u: Node, lower: Array) -> tuple[Node, Callable[[Array], Array]]:
    """Split an expression into an inner one and the monotone function of it that it is."""
    inner = node
    while (argument := _argument(inner, u, lower)) is not None:
        inner = argument
    blank = symbol("inner", inner.shape)
    outer = substitute([node], {inner: blank})
    return inner, lambda x: evaluate(outer, {blank: x})[0]


def scalar(objective: Objective, node: Node) -> Quantities:
    """Return a scalar expression as a quantity, in the cheaper form if it is linear."""
    u = objective.u
    slope = gradient(node, u)
    if slope.symbols or node.symbols - u.symbols or stepped_coordinates(node, u).any():
        return Expressions([node], u, objective.data)
    return Linear(np.array(slope.value), float(evaluate([node], {u: np.zeros(u.size)})[0]))


def target(objective: Objective, node: Node) -> Target:
    inner, outer = peel(node, objective.u, objective.likelihood.lower[0])
    return Target(scalar(objective, inner), outer)
