"""How much of an expression's value is rounding error: a first-order running error analysis."""

from functools import reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.derivatives import LINEAR
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.partials import partial_derivative
from ppmle.algebra.rebuilding import rebuild
from ppmle.algebra.reductions import matmul, total
from ppmle.algebra.views import broadcast, concat

_EXACT = frozenset(
    {"reshape", "broadcast", "transpose", "take", "concat", "neg", "abs", "where", "max", "float"}
)
# Their derivatives are costly, and they do not magnify an error much.
_TAME = frozenset({"gammainc", "gammaincc", "log_gammainc", "log_gammaincc", "betainc", "ive"})
_UNIT = np.finfo(float).eps / 4  # about the standard deviation of one relative rounding error


def rounding_error(output: Node, varying: Node) -> Node:
    """Return the standard deviation of the part of the error that changes with ``varying``.

    Each operation adds an independent relative error, and passes on those of its arguments.
    """
    variance: dict[Node, Node] = {}
    for node in walk([output]):
        if node.args and not node.boolean and varying.symbols <= node.symbols:
            inherited = _inherited(
                node, [variance.get(x, constant(0.0, x.shape)) for x in node.args]
            )
            own = 0.0 if node.op in _EXACT else _square(node)
            variance[node] = broadcast(inherited + own, node.shape)
    return _UNIT * apply("sqrt", variance.get(output, constant(0.0, output.shape)))


def _square(x: Node) -> Node:
    return apply("square", x)


def _inherited(node: Node, variances: list[Node]) -> Node:
    args = node.args
    if node.op == "where":
        return where(args[0], *variances[1:])
    if node.op in ELEMENTWISE and node.op not in _TAME:
        moving = [i for i, variance in enumerate(variances) if variance.number != 0]
        terms = [_square(partial_derivative(node, i)) * variances[i] for i in moving]
        return reduce(add, terms, constant(0.0))
    if node.op in LINEAR:
        return rebuild(node, [variances[0], *args[1:]])
    if node.op == "concat":
        return concat(variances)
    if node.op == "logsumexp":
        return total(apply("times", _square(apply("exp", args[0] - node)), variances[0]), node.attr)
    if node.op in ("inner", "matmul"):
        times = matmul if node.op == "matmul" else lambda a, b: total(a * b, node.attr)
        a, b = map(_square, args)
        if variances[0].number == 0:
            return times(a, b + variances[1])
        return times(a + variances[0], b) + times(a, variances[1])
    return constant(0.0)
