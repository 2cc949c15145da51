"""Which elements of a vector each element of an expression can depend on, whatever the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppmle.algebra import triangles
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, Shape, walk
from ppmle.algebra.program import Program
from ppmle.algebra.views import positions
from ppmle.numerics.integration.elimination import TooDense
from ppmle.reader.tracing.opaque import Opaque

Array = np.ndarray

MOST_PAIRS = 40_000_000
_MOST_CLASSES = 1000  # of a variable that is used as an index


@dataclass(frozen=True)
class Pattern:
    """Element e depends on the members of row ``index[e]`` of ``sets``, whose row 0 is empty.

    Elements that share a set share a row, so repeating an array costs no more than its index.
    """

    index: Array
    sets: sparse.csr_array

    @property
    def counts(self) -> Array:
        """The size of each element's set."""
        return np.diff(self.sets.indptr)[self.index]

    def moved(self, index: Array) -> "Pattern":
        return Pattern(np.asarray(index), self.sets)

    def spread(self, shape: Shape) -> "Pattern":
        return self.moved(np.broadcast_to(self.index, shape))

    def matrix(self) -> sparse.csr_array:
        """Return one row for each element."""
        _check(self.counts.sum())
        return self.sets[self.index.ravel()]

    def used(self) -> sparse.csr_array:
        """Return each set that some element has, once."""
        return self.sets[np.flatnonzero(np.bincount(self.index.ravel()))]


def _check(pairs: float) -> None:
    if pairs > MOST_PAIRS:
        raise TooDense(f"it ties {pairs:.2g} pairs of values, and the limit is {MOST_PAIRS:.0g}")


def _with_empty(sets: sparse.csr_array) -> sparse.csr_array:
    shape = sets.shape[0] + 1, sets.shape[1]
    return sparse.csr_array((sets.data, sets.indices, np.r_[0, sets.indptr]), shape)


def _union(a: Pattern, b: Pattern) -> Pattern:
    if a.sets is b.sets and ((a.index == b.index) | (a.index == 0) | (b.index == 0)).all():
        return a.moved(np.maximum(a.index, b.index))
    both = a.index.astype(np.int64) * b.sets.shape[0] + b.index
    keys, index = np.unique(np.r_[0, both.ravel()], return_inverse=True)
    left, right = np.divmod(keys, b.sets.shape[0])
    sets = a.moved(left).matrix() + b.moved(right).matrix()
    return Pattern(index[1:].reshape(both.shape), sets)


def _gather(x: Pattern, sources: Array, targets: Array, shape: Shape) -> Pattern:
    """Give each target element the union of the sets that ``sources`` names for it."""
    sources, targets = (v.ravel() for v in np.broadcast_arrays(sources, targets))
    size, kept = prod(shape), sources > 0
    links = sparse.csr_array(
        (np.ones(kept.sum(), bool), (targets[kept], sources[kept])), (size, x.sets.shape[0])
    )
    counts = np.diff(links.indptr)
    if counts.max(initial=0) <= 1:
        index = np.zeros(size, np.intp)
        index[counts > 0] = links.indices
        return x.moved(index.reshape(shape))
    _check(np.minimum(links @ np.diff(x.sets.indptr).astype(float), x.sets.shape[1]).sum())
    return Pattern(1 + positions(shape), _with_empty(links @ x.sets))


def _reduced(x: Pattern, axes: Iterable[int]) -> Pattern:
    chosen = {axis % x.index.ndim for axis in axes}
    shape = tuple(1 if axis in chosen else n for axis, n in enumerate(x.index.shape))
    return _gather(x, x.index, positions(shape), shape)


def _possible(index: Node, size: int) -> Array | None:
    """Return the positions (values, ...) that an index can hold, or None if any might be.

    It is a function of whole numbers, each of which only chooses within its own row.
    """
    if index.op == "constant":
        return index.value[None].astype(np.intp)
    symbols = [node for node in walk([index]) if node.op == "symbol"]
    program, found = Program([index], symbols), list[Array]()
    for value in range(_MOST_CLASSES):
        places = program(*(np.full(x.shape, float(value)) for x in symbols))[0]
        found.append(np.clip(np.nan_to_num(places), 0, size - 1).astype(np.intp))
        if value > 2 and all((x == found[-1]).all() for x in found[-3:]):
            return np.stack(found) if (found[0] != found[-1]).any() else None
    return None


class Sparsity:
    """Finds the patterns of expressions in the symbol ``z``."""

    def __init__(self, z: Node) -> None:
        self.z = z
        sets = _with_empty(sparse.eye_array(z.size, dtype=bool, format="csr"))
        self._found = {z: Pattern(1 + positions(z.shape), sets)}

    def __call__(self, output: Node) -> Pattern:
        for node in walk([output], self._found):
            if node not in self._found and self.z.symbols <= node.symbols:
                parts = [self._part(node, k) for k, x in enumerate(node.args) if x in self._found]
                self._found[node] = reduce(_union, parts).spread(node.shape)
        return self._found.get(output) or self._found[self.z].moved(np.zeros(output.shape, np.intp))

    def _part(self, node: Node, position: int) -> Pattern:
        """Return what reaches ``node`` through one argument."""
        op, arg = node.op, node.args[position]
        x = self._found[arg]
        if op in ELEMENTWISE or op == "inner":
            x = _masked(x, node, position)
            if op == "inner":
                return _reduced(
                    x.spread(np.broadcast_shapes(*(a.shape for a in node.args))), node.attr
                )
            return x
        match op:
            case "reshape":
                return x.moved(x.index.reshape(node.shape))
            case "broadcast":
                return x
            case "transpose":
                return x.moved(x.index.transpose(node.attr))
            case "concat":
                start = sum(part.size for part in node.args[:position])
                return x.moved(np.pad(x.index, (start, node.size - start - arg.size)))
            case "sum" | "max" | "all" | "logsumexp":
                return _reduced(x, node.attr)
            case "cumsum":
                return _reduced(x, node.attr[:1])
            case "take" if position == 1:
                return x
            case "take" if (places := _possible(node.args[1], arg.size)) is not None:
                return _gather(x, x.index.ravel()[places], positions(node.shape), node.shape)
            case "scatter" if (places := _possible(node.args[1], node.size)) is not None:
                return _gather(x, x.index, places, node.shape)
            case "matmul":
                return _product(x, node, position)
            case "opaque":
                return _opaque(x, node, position)
        return _everything(x)


def _everything(x: Pattern) -> Pattern:
    return _gather(x, x.index, np.zeros((), np.intp), ())


def _masked(x: Pattern, node: Node, position: int) -> Pattern:
    """Drop what a constant zero multiplies, and the branch that a constant never chooses."""
    if node.op == "where" and position and node.args[0].op == "constant":
        return x.moved(x.index * (node.args[0].value == (position == 1)))
    if node.op in ("mul", "times", "inner") and node.args[1 - position].op == "constant":
        return x.moved(x.index * (node.args[1 - position].value != 0))
    return x


def _product(x: Pattern, node: Node, position: int) -> Pattern:
    other = node.args[1 - position]
    if other.op != "constant" or other.attr.all() or other.size != prod(other.shape[-2:]):
        return _reduced(x, [-2 if position else -1])
    # A constant matrix with zeros, such as the indicators of a factor.
    rows, columns = np.nonzero(other.value.reshape(other.shape[-2:]))
    targets = positions(node.shape)
    if position:
        return _gather(x, x.index[..., columns, :], targets[..., rows, :], node.shape)
    return _gather(x, x.index[..., rows], targets[..., columns], node.shape)


def _opaque(x: Pattern, node: Node, position: int) -> Pattern:
    """An Op that loops over leading axes keeps them apart; of any other, nothing is known."""
    if type(node.attr).__module__ == triangles.__name__:
        return _reduced(x, [-2] if position else [-2, -1])
    op: Any = node.attr.node.op if isinstance(node.attr, Opaque) else None
    if hasattr(op, "scalar_op"):
        return x
    if not hasattr(op, "inputs_sig"):
        return _everything(x)
    inner = len(op.inputs_sig[node.attr.numeric[position]])
    outer = len(op.outputs_sig[node.attr.output])
    x = _reduced(x, range(-inner, 0))
    return x.moved(x.index.reshape(x.index.shape[: x.index.ndim - inner] + (1,) * outer))


def independent_groups(patterns: Sequence[Pattern]) -> tuple[int, Array, list[Array]]:
    """Return the number of groups, the group of each element of z, and that of each row.

    A row that depends on no element is a group of its own.
    """
    size, used = patterns[0].sets.shape[1], sparse.vstack([p.used() for p in patterns], "csr")
    firsts = used.indices[np.repeat(used.indptr[:-1], np.diff(used.indptr))]
    links = sparse.coo_array((used.data, (firsts, used.indices)), (size, size))
    count, group = connected_components(links, directed=False)
    rows = []
    for pattern in patterns:
        alone, sets = pattern.counts == 0, pattern.sets
        found = np.array(group[np.r_[sets.indices, 0][sets.indptr[pattern.index]]], np.intp)
        found[alone] = count + np.arange(alone.sum())
        count += int(alone.sum())
        rows.append(found)
    return count, group.astype(np.intp), rows
