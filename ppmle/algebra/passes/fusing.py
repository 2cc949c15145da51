"""Last rewrites before an expression is run on many rows: one kernel in place of several.

They serve logistic regression, multivariate normal rows, and models like them. The result is for
evaluation only: it cannot be differentiated, and zero does not absorb in it.
"""

from collections import Counter
from collections.abc import Container, Sequence
from functools import partial
from math import prod

import numpy as np

from ppmle.algebra.node import Kernel, Node, make, walk
from ppmle.algebra.primitives.elementary import softplus
from ppmle.algebra.primitives.matrices import batched_matmul
from ppmle.core.likelihood import Array

# With fewer rows than this, the passes over them cost less than the calls.
_FEWEST_ROWS = 64
# A product of this many factors 1 + exp(x) seldom overflows.
_FACTORS = 128
# So many rows are summed at a time, within the cache.
_BLOCK_ROWS = 64 * _FACTORS
# If the terms log(1 + exp(x)) average less than this, the factors have lost too many digits.
_SMALLEST_MEAN_TERM = 1 / 32
# A sum of products is a matrix product's work if they are this many, and this many times as many as
# the elements that are read or written.
_MANY_PRODUCTS = 2000
_REUSE = 4


def fused(outputs: Sequence[Node], inputs: Container[Node]) -> list[Node]:
    """Return outputs with the same values, going no deeper than ``inputs``."""
    order = walk(outputs, inputs)
    fuser = _Fuser(order, outputs, inputs)
    for node in order:
        if node.args and node not in inputs:
            fuser.visit(node)
    return [fuser.current(output) for output in outputs]


class _Fuser:
    """Replaces nodes, each after its arguments. A rule returns None where it does not apply."""

    def __init__(
        self, order: Sequence[Node], outputs: Sequence[Node], inputs: Container[Node]
    ) -> None:
        self._inputs = inputs
        self._uses = Counter([*outputs, *(arg for node in order for arg in node.args)])
        self._logits = {x.args[0] for x in order if x.op == "sigmoid" and x not in inputs}
        self._new: dict[Node, Node] = {}

    def current(self, node: Node) -> Node:
        """Return what stands for a node that has been visited."""
        return self._new.get(node, node)

    def visit(self, node: Node) -> None:
        """Fuse a node with its arguments, or else carry their replacements into it."""
        result = None
        if node.op == "sum":
            result = self._softplus_total(node)
        elif node.op == "sigmoid":
            result = self._paired_sigmoid(node)
        elif node.op == "matmul":
            result = self._weighted_product(node)
        elif node.op == "inner":
            result = self._contraction(node)
        if result is not None:
            self._new[node] = result
        elif any(arg in self._new for arg in node.args):
            args = map(self.current, node.args)
            self._new[node] = make(node.op, args, node.shape, node.attr, boolean=node.boolean)

    def _call(self, kernel: Kernel, node: Node, *args: Node) -> Node:
        return make("opaque", map(self.current, args), node.shape, kernel)

    def _can_absorb(self, node: Node, op: str) -> bool:
        """Whether ``node`` is a long ``op`` that is computed for one reader alone."""
        if node.op != op or node in self._inputs:
            return False
        return self._uses[node] == 1 and node.size >= _FEWEST_ROWS

    def _softplus_total(self, node: Node) -> Node | None:
        (terms,) = node.args
        if node.size != 1 or not self._can_absorb(terms, "softplus"):
            return None
        return self._call(partial(_sum_softplus, node.ndim), node, terms.args[0])

    def _paired_sigmoid(self, node: Node) -> Node | None:
        """Share one exponential between the sigmoids of x and of -x."""
        (x,) = node.args
        if x.op == "neg" and x not in self._inputs and x.args[0] in self._logits:
            odds = self._call(np.exp, node, x.args[0])
            return self._call(_chance_against, node, odds)
        if x.symbols and make("neg", [x], x.shape) in self._logits:
            odds = self._call(np.exp, node, x)
            return self._call(_chance_for, node, odds)
        return None

    def _weighted_product(self, node: Node) -> Node | None:
        """Fuse a constant matrix times a column that is ± a product."""
        matrix, column = node.args
        if matrix.op != "constant" or node.shape[1:] != (1,):
            return None
        is_negated = self._can_absorb(column, "neg")
        if is_negated:
            column = column.args[0]
        if not self._can_absorb(column, "mul") or any(x.shape != column.shape for x in column.args):
            return None
        product = self._call(_matrix_times_product, node, matrix, *column.args)
        return -product if is_negated else product

    def _contraction(self, node: Node) -> Node | None:
        """Take a sum of outer products as a product of matrices, so that none is stored."""
        a, b = node.args
        count = prod(np.broadcast_shapes(a.shape, b.shape))
        if count < max(_MANY_PRODUCTS, _REUSE * max(a.size, b.size, node.size)):
            return None
        axes = [axis - node.ndim for axis in node.attr]
        if a.ndim != b.ndim or any(a.shape[axis] != b.shape[axis] for axis in axes):
            return None
        return self._call(partial(_contract, axes), node, a, b)


def _contract(summed: list[int], a: Array, b: Array) -> Array:
    """Sum a × b over some axes, counted from the end, by one stack of matrix products."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    a = a.reshape((1,) * (len(shape) - a.ndim) + a.shape)
    b = b.reshape((1,) * (len(shape) - b.ndim) + b.shape)
    kept = [axis for axis in range(-len(shape), 0) if axis not in summed]
    shared = [axis for axis in kept if a.shape[axis] == b.shape[axis]]
    rows = [axis for axis in kept if axis not in shared and b.shape[axis] == 1]
    columns = [axis for axis in kept if axis not in shared + rows]
    inner = prod(shape[axis] for axis in summed)
    stack = prod(shape[axis] for axis in shared)
    left = a.transpose(shared + rows + columns + summed).reshape(stack, -1, inner)
    right = b.transpose(shared + summed + rows + columns).reshape(stack, inner, -1)
    order = shared + rows + columns
    product = (left @ right).reshape([shape[axis] for axis in order])
    return np.expand_dims(product.transpose(np.argsort(order)), tuple(summed))


def _chance_against(odds: Array) -> Array:
    return 1.0 / (1.0 + odds)


def _chance_for(odds: Array) -> Array:
    return 1.0 / (1.0 + 1.0 / odds)


def _sum_softplus(ndim: int, x: Array) -> Array:
    """Sum log(1 + exp(x)) over the last ``ndim`` axes, as the logarithm of a product.

    That saves a logarithm for each row.
    """
    batch = x.shape[: x.ndim - ndim]
    rows = prod(x.shape[len(batch) :])
    x = x.reshape(-1, rows)
    blocks = [x[:, first : first + _BLOCK_ROWS] for first in range(0, rows, _BLOCK_ROWS)]
    totals = [softplus_totals(block) for block in blocks]
    total = totals[0] if len(totals) == 1 else np.stack(totals, -1).sum(-1)
    return total.reshape(batch + (1,) * ndim)


def softplus_totals(x: Array) -> Array:
    """Return the sum of log(1 + exp(x)) along each row of a matrix."""
    rows = x.shape[1]
    factors = np.exp(x)
    factors += 1.0
    total = np.log(np.multiply.reduceat(factors, range(0, rows, _FACTORS), 1)).sum(1)
    is_accurate = (total > rows * _SMALLEST_MEAN_TERM) & (total < np.inf)
    if not is_accurate.all():
        total[~is_accurate] = softplus(x[~is_accurate]).sum(1)
    return total


def _matrix_times_product(matrix: Array, a: Array, b: Array) -> Array:
    """Return matrix @ (a b), for a matrix (m, n) and columns (..., n, 1).

    If one column varies by point (B, n, 1) and the other by direction (k, 1, n, 1), this is X'WX
    for many W, which is one large product.
    """
    by_point, by_direction = sorted((a, b), key=np.ndim)
    is_crossed = by_point.ndim == 3 and by_direction.ndim == 4 and by_direction.shape[1] == 1
    if not is_crossed or len(by_point) < len(matrix):
        return batched_matmul(matrix, a * b)
    table = (by_direction[:, :, :, 0] * matrix).reshape(-1, matrix.shape[1])
    product = by_point[:, :, 0] @ table.T
    return product.reshape(len(by_point), len(by_direction), len(matrix), 1).swapaxes(0, 1)
