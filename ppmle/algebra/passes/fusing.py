"""Last rewrites before an expression is run on many rows: one kernel in place of several.

The result is for evaluation only. It cannot be differentiated, and zero does not absorb in it.
"""

from collections import Counter
from collections.abc import Container, Sequence
from math import prod

import numpy as np

from ppmle.algebra import special
from ppmle.algebra.kernels import matmul
from ppmle.algebra.node import Node, make, walk

Array = np.ndarray

_LONG = 64  # rows, below which the passes over them cost less than the calls
_FACTORS = 128  # in one product, which then seldom overflows


def fused(outputs: Sequence[Node], inputs: Container[Node]) -> list[Node]:
    """Return outputs with the same values, going no deeper than ``inputs``."""
    order = walk(outputs, inputs)
    uses = Counter([*outputs, *(arg for node in order for arg in node.args)])
    logistic = {node.args[0] for node in order if node.op == "sigmoid" and node not in inputs}
    new: dict[Node, Node] = {}

    def call(kernel: object, node: Node, *args: Node) -> Node:
        return make("opaque", [new.get(arg, arg) for arg in args], node.shape, kernel)

    def own(node: Node, op: str) -> bool:
        return node.op == op and uses[node] == 1 and node not in inputs and node.size >= _LONG

    for node in order:
        args = node.args
        if node in inputs or not args:
            continue
        if node.op == "sum" and node.size == 1 and own(args[0], "softplus"):
            new[node] = call(_SoftplusTotal(node.ndim), node, args[0].args[0])
        elif node.op == "sigmoid" and (pair := _mirror(args[0], logistic, inputs)) is not None:
            odds = call(np.exp, node, pair)
            new[node] = call(_from_odds if pair is args[0] else _against_odds, node, odds)
        elif node.op == "matmul" and args[0].op == "constant" and node.shape[1:] == (1,):
            negative = own(args[1], "neg")
            column = args[1].args[0] if negative else args[1]
            if own(column, "mul") and all(x.shape == column.shape for x in column.args):
                product = call(_weighted_product, node, args[0], *column.args)
                new[node] = -product if negative else product
        if node not in new and any(arg in new for arg in args):
            moved = [new.get(arg, arg) for arg in args]
            new[node] = make(node.op, moved, node.shape, node.attr, boolean=node.boolean)
    return [new.get(output, output) for output in outputs]


def _mirror(x: Node, logistic: set[Node], inputs: Container[Node]) -> Node | None:
    """Return y if the sigmoids of both y and -y are needed, and ``x`` is one of them."""
    if x.op == "neg" and x not in inputs and x.args[0] in logistic:
        return x.args[0]
    return x if x.symbols and make("neg", [x], x.shape) in logistic else None


def _against_odds(odds: Array) -> Array:
    return 1.0 / (1.0 + odds)


def _from_odds(odds: Array) -> Array:
    return 1.0 / (1.0 + 1.0 / odds)


class _SoftplusTotal:
    """Sums log(1 + exp(x)) as the logarithm of a product, which saves a logarithm for each row."""

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim

    def __call__(self, x: Array) -> Array:
        batch = x.shape[: x.ndim - self.ndim]
        x = x.reshape(-1, prod(x.shape[len(batch) :]))
        factors = np.exp(x)
        factors += 1.0
        total = np.log(np.multiply.reduceat(factors, range(0, x.shape[1], _FACTORS), 1)).sum(1)
        # The product may overflow; and one near 1 has lost the digits of its small terms.
        plain = ~((total > x.shape[1] / 32) & (total < np.inf))
        if plain.any():
            total[plain] = special.softplus(x[plain]).sum(1)
        return total.reshape(batch + (1,) * self.ndim)


def _weighted_product(matrix: Array, a: Array, b: Array) -> Array:
    """Return matrix @ (a b). With a by point and b by direction, that is X'WX: one product."""
    points, directions = sorted((a, b), key=np.ndim)
    crossed = (points.ndim, directions.ndim) == (3, 4) and directions.shape[1] == 1
    if not crossed or len(points) < len(matrix):
        return matmul(matrix, a * b)
    table = (directions[:, :, :, 0] * matrix).reshape(-1, matrix.shape[1])
    product = (points[:, :, 0] @ table.T).reshape(len(points), len(directions), len(matrix), 1)
    return product.swapaxes(0, 1)
