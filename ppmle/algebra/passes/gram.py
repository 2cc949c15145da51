"""Regroups a Hessian's products with design matrices, so that no row meets a direction.

The Hessian of a regression times a direction d is X'(w × X d). For all p directions that is two
large products and several arrays of rows × p. Regrouped as (X'WX) d it is one symmetric product, a
quarter of the work, in blocks that fit the cache. The same is done for whatever is linear in such
terms and in scalars, as with an intercept, a dispersion or a second predictor.

This suits the coordinates' own directions only. Along one in which large effects nearly cancel,
X d must be formed first. The result is for evaluation only, and zero does not absorb in it.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, constant, make, walk
from ppmle.algebra.reductions import matmul, scalar_total
from ppmle.algebra.views import broadcast, reshape, swap, unbroadcast
from ppmle.core.likelihood import Array

# Each term of a sum meets each other one, so with many the calls cost more than they save.
_MOST_TERMS = 8
_BLOCK_SIZE = 40_000  # elements of a design that are weighted at a time, within the cache
_FEWEST_BLOCK_ROWS = 1024  # with fewer, adding up the blocks' products is a large part of the work

# A column as Σ weight × source. Each weight (rows, 1) is the same for all directions, and each
# source is a design times a vector, or a scalar.
Terms = dict[Node, Node]


def regrouped(outputs: Sequence[Node], direction: Node) -> list[Node]:
    """Return the same outputs, which are linear in ``direction`` where they depend on it."""
    regrouper = _Regrouper(direction)
    for node in walk(outputs):
        if node.args and direction.symbols <= node.symbols:
            regrouper.visit(node)
    return [regrouper.current(output) for output in outputs]


def _is_column(node: Node) -> bool:
    return node.size > 1 and max(node.shape) == node.size


def _is_design_product(node: Node) -> bool:
    is_matrix_times_column = node.op == "matmul" and node.shape[1:] == (1,)
    return is_matrix_times_column and node.args[0].op == "constant"


def _column(node: Node, rows: int) -> Node:
    core = unbroadcast(node)
    return broadcast(reshape(core, (core.size, 1)), (rows, 1))


class _Regrouper:
    """Replaces the nodes that depend on the direction, each after its arguments."""

    def __init__(self, direction: Node) -> None:
        self._direction = direction.symbols
        self._terms: dict[Node, Terms] = {}
        self._new: dict[Node, Node] = {}

    def current(self, node: Node) -> Node:
        """Return what stands for a node that has been visited."""
        return self._new.get(node, node)

    def visit(self, node: Node) -> None:
        """Regroup a sum over rows, or else note the terms of a column."""
        result = self._summed(node)
        if result is not None:
            self._new[node] = reshape(result, node.shape)
            return
        if any(arg in self._new for arg in node.args):
            args = map(self.current, node.args)
            self._new[node] = make(node.op, args, node.shape, node.attr, boolean=node.boolean)
        terms = self._expanded(node) if _is_column(node) else None
        if terms and len(terms) <= _MOST_TERMS:
            self._terms[node] = terms

    def _is_directed(self, node: Node) -> bool:
        return self._direction <= node.symbols

    def _terms_of(self, node: Node, rows: int) -> Terms | None:
        if node.number == 0:
            return {}
        if node.size == 1 and self._is_directed(node):
            return {reshape(self.current(node), ()): constant(1.0, (rows, 1))}
        return self._terms.get(node)

    def _expanded(self, node: Node) -> Terms | None:
        rows = node.size
        if _is_design_product(node):
            is_tall = rows > node.args[1].size
            return {self.current(node): constant(1.0, (rows, 1))} if is_tall else None
        if node.op in ("reshape", "broadcast"):
            return self._terms_of(node.args[0], rows)
        if node.op in ("add", "sub", "neg"):
            return self._termwise(node, range(len(node.args)))
        if node.op == "where" and not self._is_directed(node.args[0]):
            return self._termwise(node, (1, 2))
        directed = [k for k, arg in enumerate(node.args) if self._is_directed(arg)]
        is_product = node.op in ("mul", "times") and len(directed) == 1
        if is_product or (node.op == "div" and directed == [0]):
            return self._termwise(node, directed)
        return None

    def _termwise(self, node: Node, linear: Sequence[int]) -> Terms | None:
        """Apply an elementwise operation, linear in some of its arguments, to their weights."""
        rows = node.size
        parts = {}
        for k in linear:
            terms = self._terms_of(node.args[k], rows)
            if terms is None:
                return None
            parts[k] = terms
        zero = constant(0.0, (rows, 1))
        result = {}
        for source in dict.fromkeys(source for terms in parts.values() for source in terms):
            weights = [
                parts[k].get(source, zero) if k in parts else _column(arg, rows)
                for k, arg in enumerate(node.args)
            ]
            result[source] = apply(node.op, *weights)
        return result

    def _summed(self, node: Node) -> Node | None:
        """Return a sum over the rows of a column that holds a design, or None for anything else."""
        design = None
        if _is_design_product(node):
            design = node.args[0]
            terms = self._terms.get(node.args[1])
        elif node.op == "sum" and node.size == 1:
            terms = self._terms.get(node.args[0])
        elif node.op == "inner" and node.size == 1:
            factor, column = sorted(node.args, key=self._is_directed)
            is_linear = not self._is_directed(factor) and column in self._terms
            terms = self._terms[column] if is_linear else {}
            terms = {source: _column(factor, column.size) * w for source, w in terms.items()}
        else:
            return None
        if not terms or all(source.size == 1 for source in terms):
            return None
        return reduce(add, [_summed_term(design, *term) for term in terms.items()])


def _summed_term(left: Node | None, source: Node, weight: Node) -> Node:
    """Return ``left`` (m, rows) times weight × source; with no ``left``, the sum of that."""
    if source.size == 1:
        return source * (scalar_total(weight) if left is None else matmul(left, weight))
    right, vector = source.args
    if left is None:
        return scalar_total(matmul(swap(right), weight) * vector)
    common = unbroadcast(weight)
    if common.size == 1:  # as in least squares, whose X'X is the same at every point
        return reshape(common, ()) * matmul(matmul(left, right), vector)
    kernel = _symmetric_gram if _are_transposes(left.value, right.value) else _gram
    gram = make("opaque", [left, weight, right], (left.shape[0], right.shape[1]), kernel)
    return make("opaque", [gram, vector], (left.shape[0], 1), _times_directions)


def _are_transposes(a: Array, b: Array) -> bool:
    is_view = a.T.__array_interface__ == b.__array_interface__
    return is_view or np.array_equal(a.T, b)


def _blocks(design: Array) -> list[slice]:
    rows, columns = design.shape
    length = max(_BLOCK_SIZE // columns, _FEWEST_BLOCK_ROWS)
    return [slice(first, first + length) for first in range(0, rows, length)]


def _gram(left: Array, weights: Array, right: Array) -> Array:
    """Return left W right, for each of a batch of ``weights`` (..., rows, 1)."""
    result = np.zeros((*weights.shape[:-2], len(left), right.shape[1]))
    for rows in _blocks(right):
        result += left[:, rows] @ (weights[..., rows, :] * right[rows])
    return result


def _symmetric_gram(left: Array, weights: Array, design: Array) -> Array:
    """Do the same for a design and its transpose: as ±Z'Z, if the weights share a sign."""
    sign = 1.0 if weights.min() >= 0 else -1.0
    if sign < 0 and not weights.max() <= 0:
        return _gram(left, weights, design)
    roots = np.sqrt(np.abs(weights))
    result = np.zeros((*weights.shape[:-2], len(left), len(left)))
    for rows in _blocks(design):
        scaled = roots[..., rows, :] * design[rows]
        result += scaled.mT @ scaled  # NumPy sees the transpose, and computes one triangle
    return sign * result


def _times_directions(matrices: Array, vectors: Array) -> Array:
    """Multiply matrices (B, m, q) by columns (k, B or 1, q, 1), all the directions at once."""
    columns = np.moveaxis(vectors[..., 0], 0, -1)
    return np.moveaxis(matrices @ columns, -1, 0)[..., None]
