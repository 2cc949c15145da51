"""Runs expressions for a batch of points and data sets, in pieces that fit the cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.passes.fusing import fused
from ppmle.algebra.program import Program, evaluate, hoisted
from ppmle.algebra.views import concat

Array = np.ndarray

# The elements in one intermediate array: the aim for a batch of points, and the cap for directions.
_PIECE, _LARGEST = 120_000, 24_000_000
_MANY, _REMEMBERED = 32, 4_000_000
DIRECTION = "direction"
_DEARER = {
    **dict.fromkeys(["gammaln", "erfc", "erfcx", "log_erfc", "pow", "softplus", "log1mexp"], 10),
    **dict.fromkeys(["gammainc", "gammaincc", "log_gammainc", "log_gammaincc", "ive"], 300),
    "betainc": 1000,
}


class Data:
    """The values of the data symbols, and of whatever is computed from them alone.

    An array with one more axis than its symbol holds a value for each of ``count`` data sets.
    """

    def __init__(self, values: dict[Node, Array]) -> None:
        self._values = {node: np.asarray(value, float) for node, value in values.items()}
        self.symbols = tuple(values)
        self.remembered: dict[Routine, tuple[list[Array], list[Array]]] = {}
        self.count = max((len(v) for n, v in self._values.items() if v.ndim > n.ndim), default=1)

    def __getitem__(self, nodes: Sequence[Node]) -> list[Array]:
        if absent := [node for node in dict.fromkeys(nodes) if node not in self._values]:
            self._values.update(zip(absent, evaluate(absent, self._values)))
        return [self._values[node] for node in nodes]

    def each(self, node: Node) -> Array:
        """Return a data-only expression, flat, with one row for each data set."""
        value = self[[node]][0]
        return np.broadcast_to(value, (self.count, *node.shape)).reshape(self.count, node.size)


def _cost(node: Node) -> float:
    """Return a rough count of the elementary operations in one node."""
    if node.op == "matmul":
        return node.size * max(node.args[0].shape[-1] / 4, 1)
    if node.op == "opaque":
        return 3000 + 10 * max(x.size for x in (node, *node.args))
    return (
        node.size if node.op == "take" else max(x.size for x in (node, *node.args))
    ) * _DEARER.get(node.op, 1) + 10


def direction(u: Node) -> Node:
    return symbol(DIRECTION, u.shape)


class Routine:
    """Outputs as functions of the coordinates, the data and perhaps a direction.

    With ``absorbing``, a result that holds NaN is computed again with zero times anything as zero.
    """

    def __init__(
        self,
        u: Node,
        plain: Sequence[Node] = (),
        directed: Sequence[Node] = (),
        *,
        absorbing: bool = False,
    ) -> None:
        self.outputs = outputs = [*plain, *directed]
        self.absorbing = absorbing
        self.fixed = hoisted(outputs, u.symbols | {DIRECTION})
        self.program = Program(outputs, [u, direction(u), *self.fixed])
        stored = [node for node in self.program.nodes if node.op != "broadcast"]
        self.cost = sum(_cost(node) for node in stored)
        self.width = max((node.size for node in stored), default=1) or 1
        self._directed_width = (
            max((n.size for n in stored if DIRECTION in n.symbols), default=1) or 1
        )
        inputs = self.program.inputs
        quicker = fused(outputs, set(inputs))
        self._quick = self.program if quicker == outputs else Program(quicker, inputs)
        # What depends on a direction alone is shared by the points, if they share their basis.
        crossed = [n.size for n in self._quick.nodes if u.symbols | {DIRECTION} <= n.symbols]
        self._crossed_width = max(crossed, default=1) or 1
        self.directed = [False] * len(plain) + [True] * len(directed)

    def __call__(
        self, data: Data, u: Array, data_index: Array, basis: Array | None = None
    ) -> list[Array]:
        """Return the outputs (B, ...); the directed ones, for each column (B, ..., k).

        ``basis`` has shape (B, p, k), or (p, k) if the whole batch shares it.
        """
        if len(u) < _MANY or (u[0] != u[-1]).any() or (u != u[0]).any():
            return self._in_pieces(data, u, data_index, basis)
        # Every data set of a study starts at one point, and is evaluated there more than once.
        asked = [np.array(x) for x in (u[0], data_index, 0 if basis is None else basis)]
        known, results = data.remembered.get(self, ([], []))
        if not (known and all(map(np.array_equal, known, asked))):
            results = self._in_pieces(data, u[:1], data_index, basis)
            if sum(result.size for result in results) > _REMEMBERED:
                return results
            data.remembered[self] = asked, results
        return [result.copy() for result in results]

    def _in_pieces(
        self, data: Data, u: Array, data_index: Array, basis: Array | None
    ) -> list[Array]:
        """Evaluate at a point for each of ``data_index``, or at one for all."""
        count, width, wide = len(data_index), self.width, self._directed_width
        columns = 1 if basis is None else basis.shape[-1]
        across = max(1, min(columns, _LARGEST // wide))
        wide = self._crossed_width if basis is not None and basis.ndim == 2 else wide
        down = max(1, _PIECE // max(width, wide * across))
        results = [
            np.empty((count, *node.shape, columns) if directed else (count, *node.shape))
            for node, directed in zip(self.outputs, self.directed)
        ]
        fixed = data[self.fixed]
        for first in range(0, count, down):
            rows = slice(first, first + down)
            chosen: Any = data_index[rows]
            if chosen[-1] - chosen[0] == len(chosen) - 1 and (np.diff(chosen) == 1).all():
                chosen = slice(chosen[0], chosen[-1] + 1)
            values = [x[chosen] if x.ndim > node.ndim else x for x, node in zip(fixed, self.fixed)]
            for left in range(0, max(columns, 1), across):
                span, along = slice(left, left + across), None
                if basis is not None:
                    along = (
                        basis.T[span, None]
                        if basis.ndim == 2
                        else basis[rows, :, span].transpose(2, 0, 1)
                    )
                for result, value, node in zip(
                    results, self._run(u[rows] if len(u) > 1 else u, along, values), self.outputs
                ):
                    if result.ndim > node.ndim + 1:
                        np.moveaxis(result[rows, ..., span], -1, 0)[...] = value
                    else:
                        result[rows] = value
        return results

    def _run(self, u: Array, along: Array | None, values: list[Array]) -> list[Array]:
        results = self._quick(u, along, *values)
        if self.absorbing and any(np.isnan(result).any() for result in results):
            return self.program(u, along, *values, absorbing=True)
        return results


class Expressions:
    """Quantities for ``ppmle.numerics``: the elements of some expressions, in one flat vector."""

    def __init__(self, nodes: Sequence[Node], u: Node, data: Data) -> None:
        self.node, self.u, self.data = concat([node + 0.0 for node in nodes]), u, data
        self._value = Routine(u, [self.node])
        self._slopes = Routine(u, directed=forward([self.node], {u: direction(u)}), absorbing=True)

    def value(self, u: Array, data_index: Array) -> Array:
        return self._value(self.data, u, data_index)[0]

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        return self._slopes(self.data, u, data_index, basis)[0]
