"""Runs expressions for a batch of points and data sets, in pieces that fit the cache.

Shapes are as in ``ppmle.core.likelihood``: B points in p coordinates, and k directions.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.passes.blocks import MANY_ROWS, in_blocks
from ppmle.algebra.passes.fusing import fused
from ppmle.algebra.passes.gram import regrouped
from ppmle.algebra.primitives.primitive import PRIMITIVES
from ppmle.algebra.program import Program, evaluate, hoisted
from ppmle.algebra.views import concat
from ppmle.core.likelihood import Array

_DIRECTION = "direction"

# Points are taken so many at a time that an intermediate array has about this many elements, and
# so stays in the cache.
_PIECE_SIZE = 120_000
# A design matrix is read once for each piece. So a piece's arrays may hold this share of its
# elements, by when the reading is a small part of the work.
_SHARE_OF_DESIGN = 0.25
# Where rows are summed in blocks, more points than this would leave a block too few rows.
_MOST_BLOCKED_POINTS = 64
# With fewer elements than this in an array for all the directions, regrouping does not pay.
_WORTH_REGROUPING = 20_000
# Nor does it for more points than coordinates, unless those are this many: one product for the
# whole batch is quicker than a narrow one for each point.
_WIDE_DESIGN = 32
# Directions are split only if one point's array would have more elements than this, since each
# piece repeats the work that they share.
_LARGEST_ARRAY = 24_000_000
# A batch of at least this many points is worth checking, in case they are all the same.
_MANY_POINTS = 32
# Results with more elements than this take too much memory to keep.
_LARGEST_MEMO = 4_000_000


class _Memo(NamedTuple):
    """The results of a routine's last call at a single point, and what that call was given."""

    arguments: list[Array]
    results: list[Array]


class Data:
    """The values of the data symbols, and of whatever is computed from them alone.

    An array with one more axis than its symbol holds a value for each data set.

    Attributes
    ----------
    symbols
        The nodes whose values were given.
    count
        The number of data sets.
    """

    def __init__(self, values: dict[Node, Array]) -> None:
        self._values = {node: np.asarray(value, float) for node, value in values.items()}
        self.symbols = tuple(values)
        batched = [value for node, value in self._values.items() if value.ndim > node.ndim]
        self.count = max(map(len, batched), default=1)
        # Kept here and not in the routines, so that they are freed with the data.
        self.memos: dict[Routine, _Memo] = {}

    def __getitem__(self, nodes: Sequence[Node]) -> list[Array]:
        """Return the values of expressions in the data, computing each only once."""
        absent = [node for node in dict.fromkeys(nodes) if node not in self._values]
        if absent:
            self._values.update(zip(absent, evaluate(absent, self._values)))
        return [self._values[node] for node in nodes]

    def each(self, node: Node) -> Array:
        """Return an expression in the data, flat, with shape (data sets, size)."""
        (value,) = self[[node]]
        return np.broadcast_to(value, (self.count, *node.shape)).reshape(self.count, node.size)


def direction(u: Node) -> Node:
    """Return the symbol for a direction in the coordinates ``u``."""
    return symbol(_DIRECTION, u.shape)


class Routine:
    """Outputs as functions of the coordinates, the data and perhaps a direction.

    Parameters
    ----------
    u
        The coordinates.
    plain, directed
        The outputs that need no direction, and those that are evaluated along each of several.
    absorbing
        Whether a result that holds NaN is computed again, with zero times anything as zero.

    Attributes
    ----------
    cost
        Roughly, the number of elementary operations for one point and one direction.
    width
        The number of elements in the largest array that they need.
    """

    def __init__(
        self,
        u: Node,
        plain: Sequence[Node] = (),
        directed: Sequence[Node] = (),
        *,
        absorbing: bool = False,
    ) -> None:
        self.outputs = [*plain, *directed]
        self._is_directed = [False] * len(plain) + [True] * len(directed)
        self._absorbing = absorbing
        self._u = u

        varying = u.symbols | {_DIRECTION}
        self._data_nodes = hoisted(self.outputs, varying)
        inputs = [u, direction(u), *self._data_nodes]
        self._program = Program(self.outputs, inputs)
        is_long = not directed and not absorbing and _widest(self._program.nodes) >= MANY_ROWS
        blocked = in_blocks(self.outputs, set(inputs)) if is_long else self.outputs
        self._is_blocked = blocked != self.outputs
        quicker = fused(blocked, set(inputs))
        self._quick = self._program if quicker == self.outputs else Program(quicker, inputs)

        stored = [node for node in self._program.nodes if node.op != "broadcast"]
        self.cost = sum(PRIMITIVES[node.op].cost(node) for node in stored)
        self.width = _widest(stored)
        self._directed_width = _widest([node for node in stored if _DIRECTION in node.symbols])
        # What depends on a direction alone is shared by the points, if they share their basis.
        self._crossed_width = _widest([x for x in self._quick.nodes if varying <= x.symbols])
        designs = [x for node in stored if node.op == "matmul" for x in node.args if not x.symbols]
        self._piece_size = max(_PIECE_SIZE, int(_SHARE_OF_DESIGN * _widest(designs)))
        self._may_regroup = bool(designs) and self._directed_width * u.size > _WORTH_REGROUPING

    @cached_property
    def _regrouped(self) -> "Routine | None":
        """The same outputs in a form that is quicker along the coordinates, if there is one."""
        outputs = regrouped(self.outputs, direction(self._u))
        if outputs == self.outputs:
            return None
        count = self._is_directed.count(False)
        routine = Routine(self._u, outputs[:count], outputs[count:])
        routine._may_regroup = False
        return routine

    def __call__(
        self, data: Data, u: Array, data_index: Array, basis: Array | None = None
    ) -> list[Array]:
        """Return the plain outputs (B, ...), then the directed ones (B, ..., k).

        The directions are the columns of ``basis``, which has shape (B, p, k), or (p, k) if the
        whole batch shares it.
        """
        pays = self._may_regroup and (len(u) < self._u.size or self._u.size >= _WIDE_DESIGN)
        if pays and _is_identity(basis) and self._regrouped is not None:
            results = self._regrouped(data, u, data_index, basis)
            if not any(np.isnan(result).any() for result in results):
                return results
        if len(u) < _MANY_POINTS or (u[0] != u[-1]).any() or (u != u[0]).any():
            return self._in_pieces(data, u, data_index, basis)
        # Every data set of a study starts at one point, and is evaluated there more than once.
        arguments = [np.array(x) for x in (u[0], data_index, 0 if basis is None else basis)]
        memo = data.memos.get(self)
        if memo is None or not all(map(np.array_equal, memo.arguments, arguments)):
            results = self._in_pieces(data, u[:1], data_index, basis)
            if sum(result.size for result in results) > _LARGEST_MEMO:
                return results
            memo = _Memo(arguments, results)
            data.memos[self] = memo
        return [result.copy() for result in memo.results]

    def _in_pieces(
        self, data: Data, u: Array, data_index: Array, basis: Array | None
    ) -> list[Array]:
        """Evaluate at a point for each of ``data_index``, or at one for all."""
        count = len(data_index)
        columns = 1 if basis is None else basis.shape[-1]
        results = [
            np.empty((count, *node.shape, columns) if is_directed else (count, *node.shape))
            for node, is_directed in zip(self.outputs, self._is_directed)
        ]
        piece_points, piece_columns = self._piece_shape(basis, columns)
        if self._is_blocked and data.count == 1:  # no data are then copied for each point
            piece_points = max(piece_points, self._piece_size // _widest(self._quick.nodes))
            piece_points = min(piece_points, _MOST_BLOCKED_POINTS)
        data_values = data[self._data_nodes]
        for first_point in range(0, count, piece_points):
            members = slice(first_point, first_point + piece_points)
            points = u[members] if len(u) > 1 else u
            values = self._select(data_values, data_index[members])
            for first_column in range(0, max(columns, 1), piece_columns):
                span = slice(first_column, first_column + piece_columns)
                piece = self._run(points, _directions(basis, members, span), values)
                for result, value, is_directed in zip(results, piece, self._is_directed):
                    if is_directed:
                        np.moveaxis(result[members, ..., span], -1, 0)[...] = value
                    else:
                        result[members] = value
        return results

    def _piece_shape(self, basis: Array | None, columns: int) -> tuple[int, int]:
        """Return how many points, and how many directions, to evaluate at a time."""
        piece_columns = max(1, min(columns, _LARGEST_ARRAY // self._directed_width))
        is_shared = basis is not None and basis.ndim == 2
        per_direction = self._crossed_width if is_shared else self._directed_width
        per_point = max(self.width, per_direction * piece_columns)
        return max(1, self._piece_size // per_point), piece_columns

    def _select(self, values: list[Array], data_index: Array) -> list[Array]:
        """Pick some data sets from the values, without a copy if they are consecutive."""
        first = data_index[0]
        last = data_index[-1]
        consecutive = last - first == len(data_index) - 1 and (np.diff(data_index) == 1).all()
        chosen = slice(first, last + 1) if consecutive else data_index
        return [x[chosen] if x.ndim > node.ndim else x for x, node in zip(values, self._data_nodes)]

    def _run(self, u: Array, directions: Array | None, values: list[Array]) -> list[Array]:
        results = self._quick(u, directions, *values)
        if self._absorbing and any(np.isnan(result).any() for result in results):
            return self._program(u, directions, *values, absorbing=True)
        return results


def _widest(nodes: Sequence[Node]) -> int:
    """Return the size of the largest node, and at least one."""
    return max((node.size for node in nodes), default=1) or 1


def _is_identity(basis: Array | None) -> bool:
    if basis is None or basis.ndim != 2 or basis.shape[0] != basis.shape[1]:
        return False
    return bool((basis.diagonal() == 1).all() and np.count_nonzero(basis) == len(basis))


def _directions(basis: Array | None, members: slice, span: slice) -> Array | None:
    """Return some columns of a basis, as a batch of shape (columns, points or 1, p)."""
    if basis is None:
        return None
    if basis.ndim == 2:
        return basis.T[span, None]
    return basis[members, :, span].transpose(2, 0, 1)


class Expressions:
    """The m elements of some expressions in one flat vector, as ``Quantities``."""

    def __init__(self, nodes: Sequence[Node], u: Node, data: Data) -> None:
        self.node = concat([node + 0.0 for node in nodes])  # adding turns truth values to numbers
        self.u = u
        self.data = data
        self._value = Routine(u, [self.node])
        self._slopes = Routine(u, directed=forward([self.node], {u: direction(u)}), absorbing=True)

    def value(self, u: Array, data_index: Array) -> Array:
        """Return the values at each point (B, m)."""
        return self._value(self.data, u, data_index)[0]

    def slopes(self, u: Array, data_index: Array, basis: Array) -> Array:
        """Return the derivatives (B, m, k) along the columns of ``basis`` (B, p, k)."""
        return self._slopes(self.data, u, data_index, basis)[0]
