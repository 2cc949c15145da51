"""Sums a very long regression's rows a block at a time, for many points in one pass of its design.

Operation by operation, each array of rows would go to memory and back, and so only a few points
could be taken at once. The result is for evaluation only.
"""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from ppmle.algebra.node import Node, make, walk
from ppmle.algebra.passes.fusing import softplus_totals
from ppmle.algebra.primitives.primitive import ELEMENTWISE
from ppmle.algebra.rebuilding import substitute
from ppmle.core.likelihood import Array

MANY_ROWS = 100_000  # with fewer, whole arrays stay in the cache
_BLOCK_SIZE = 40_000  # elements, over all the points
_FEWEST_BLOCK_ROWS = 512


def in_blocks(outputs: Sequence[Node], inputs: Container[Node]) -> list[Node]:
    """Return outputs with the same values, going no deeper than ``inputs``."""
    order = [node for node in walk(outputs, inputs) if node.args and node not in inputs]
    uses = Counter([*outputs, *(arg for node in order for arg in node.args)])
    sums = {}
    for node in order:
        if node.op == "sum" and node.size == 1:
            rows = node.args[0].size
            by_row = {x for x in order if uses[x] == 1 and _is_by_row(x, rows)}
            kernel = _BlockedSum(node, by_row)
            if kernel.applies:
                sums[node] = make("opaque", kernel.leaves, node.shape, kernel)
    return substitute(outputs, sums)


def _is_column(node: Node, rows: int) -> bool:
    return node.size == rows == max(node.shape, default=1)


def _is_by_row(node: Node, rows: int) -> bool:
    """Whether each element of a column needs only the same row of its arguments."""
    if not _is_column(node, rows):
        return False
    if node.op == "matmul":
        design, vector = node.args
        return node.shape == (rows, 1) and design.op == "constant" and vector.size < rows
    is_rowwise = node.op == "reshape" or node.op in ELEMENTWISE
    return is_rowwise and all(x.size == 1 or _is_column(x, rows) for x in node.args)


class _BlockedSum:
    """The kernel of a sum and of the nodes beneath it that are ``by_row``, given ``leaves``."""

    def __init__(self, total: Node, by_row: set[Node]) -> None:
        self._shape = total.shape
        self._terms = total.args[0]
        self._rows = self._terms.size
        self._steps: list[Node] = []
        leaves = []
        pending = [self._terms]
        while pending:
            node = pending.pop()
            if node not in by_row:
                leaves.append(node)
                continue
            self._steps.insert(0, node)
            pending += node.args[1:] if node.op == "matmul" else node.args
        self.leaves = list(dict.fromkeys(leaves))
        has_design = any(node.op == "matmul" for node in self._steps)
        self.applies = has_design and self._rows >= MANY_ROWS

    def __call__(self, *values: Array) -> Array:
        flat = {
            leaf: np.reshape(x, (*np.shape(x)[: np.ndim(x) - leaf.ndim], leaf.size))
            for leaf, x in zip(self.leaves, values)
        }
        batch = np.broadcast_shapes(*(x.shape[:-1] for x in flat.values()))
        length = max(_BLOCK_SIZE // int(np.prod(batch)), _FEWEST_BLOCK_ROWS)
        blocks = [slice(first, first + length) for first in range(0, self._rows, length)]
        totals = np.stack([self._total(flat, rows) for rows in blocks], -1)
        return totals.sum(-1).reshape(batch + self._shape)

    def _total(self, flat: dict[Node, Array], rows: slice) -> Array:
        block = {leaf: x[..., rows] if leaf.size == self._rows else x for leaf, x in flat.items()}
        for node in self._steps:
            if node.op == "matmul":
                block[node] = flat[node.args[1]] @ node.args[0].value[rows].T
            elif node.op == "reshape":
                block[node] = block[node.args[0]]
            elif node.op == "softplus" and node is self._terms:
                x = block[node.args[0]]
                return softplus_totals(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1])
            else:
                block[node] = ELEMENTWISE[node.op].kernel(node)(*(block[x] for x in node.args))
        return block[self._terms].sum(-1)
