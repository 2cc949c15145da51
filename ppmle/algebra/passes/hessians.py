"""The entries of a sparse Hessian as one expression, from a few directional derivatives.

Coordinates that never meet share a colour, and move together. Where each row of the density reads
few coordinates, each row is differentiated in each pair of colours: two crossed factors need three
derivatives, however many levels they have. Otherwise the gradient is differentiated in each colour.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement
from operator import add

import numpy as np
from scipy import sparse

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.views import broadcast, scatter, take
from ppmle.numerics.integration.elimination import TooDense
from ppmle.numerics.integration.joint import ranks

Array = np.ndarray

_FEW, _SEVERAL = 6, 24  # coordinates in one row
_CROWDED = 32  # entries in one column
_LARGEST_ARRAY = 10_000_000


def sparse_hessian(
    rows: Sequence[Node], slope: Node, group: Array, sparsity: Sparsity
) -> tuple[Array, Array, Node]:
    """Return the rows and columns of the entries below the diagonal, and all the entries.

    The function is the sum of ``rows``, and ``slope`` is its gradient.
    """
    pieces = [piece for node in rows for piece in _addends(node, sparsity)]
    most = max(sparsity(piece).counts.max(initial=0) for piece in pieces)
    if most > _FEW:
        try:
            return _by_columns(slope, sparsity)
        except TooDense:
            if most > _SEVERAL:
                raise
    return _by_rows(pieces, group, sparsity)


def _addends(x: Node, sparsity: Sparsity) -> list[Node]:
    """Split a long sum, such as the density of a series, into arrays with the same total."""
    if sparsity(x).counts.max(initial=0) <= 2:
        return [x]
    args = x.args

    def parts(arg: Node) -> list[Node]:
        return _addends(broadcast(arg, x.shape), sparsity)

    def scaled(pieces: list[Node], factor: Node | float) -> list[Node]:
        return [factor * piece for piece in pieces]

    found = [x]
    if x.op in ("reshape", "sum"):
        found = _addends(args[0], sparsity)
    elif x.op == "inner":
        found = _addends(args[0] * args[1], sparsity)
    elif x.op == "neg":
        found = scaled(parts(args[0]), -1.0)
    elif x.op in ("add", "sub"):
        found = parts(args[0]) + scaled(parts(args[1]), 1.0 if x.op == "add" else -1.0)
    elif x.op == "mul" and args[0].number is not None:
        found = scaled(parts(args[1]), args[0].number)
    finer = all(sparsity(p).counts.max(initial=0) < sparsity(x).counts.max() for p in found)
    return found if finer else [x]


def colours(conflicts: sparse.csr_array) -> Array:
    """Give each coordinate in turn the first colour that none of its conflicts has."""
    starts, others = conflicts.indptr.tolist(), conflicts.indices.tolist()
    found = [-1] * conflicts.shape[0]
    for j in range(len(found)):
        taken = {found[k] for k in others[starts[j] : starts[j + 1]]}
        found[j] = next(c for c in range(len(taken) + 1) if c not in taken)
    return np.array(found, np.intp)


def _by_rows(pieces: Sequence[Node], group: Array, sparsity: Sparsity) -> tuple[Array, Array, Node]:
    z = sparsity.z
    sets = sparse.vstack([sparsity(piece).used() for piece in pieces], "csr")
    colour = ranks(group)
    if colour.max() >= np.diff(sets.indptr).max():
        colour = colours((sets.T @ sets).tocsr())
    seeds = [{z: constant(1.0 * (colour == c))} for c in range(colour.max() + 1)]
    seconds, keys = [], []
    for piece in pieces:
        pattern = sparsity(piece)
        present = pattern.sets.tocoo()
        owners = np.full((len(seeds), pattern.sets.shape[0]), -1, np.int64)
        owners[colour[present.col], present.row] = present.col
        owners = owners[:, pattern.index]
        firsts = {c: forward([piece], s)[0] for c, s in enumerate(seeds) if (owners[c] >= 0).any()}
        for a, b in combinations_with_replacement(firsts, 2):
            low, high = np.minimum(owners[a], owners[b]), np.maximum(owners[a], owners[b])
            if (low >= 0).any() and (second := forward([firsts[a]], seeds[b])[0]).number != 0:
                seconds.append(second)
                # The diagonal sorts first, and what belongs to no entry last.
                key = np.where(low == high, low, z.size * (1 + high) + low)
                keys.append(np.where(low < 0, z.size * (z.size + 1), key))
    every = np.unique(np.concatenate([np.arange(z.size), *(key.ravel() for key in keys)]))
    parts = [scatter(x, np.searchsorted(every, key), every.shape) for x, key in zip(seconds, keys)]
    count = int((every < z.size * (z.size + 1)).sum())
    entries = take(reduce(add, parts, constant(0.0, every.shape)), np.arange(count))
    below, beside = np.divmod(every[z.size : count] - z.size, z.size)
    return below, beside, entries


def _by_columns(slope: Node, sparsity: Sparsity) -> tuple[Array, Array, Node]:
    """A crowded column has a colour to itself, and by symmetry supplies its row as well."""
    z, pattern = sparsity.z, sparsity(slope)
    crowded = pattern.counts > _CROWDED
    seed = symbol("seed", z.shape)
    moved = forward([slope], {z: seed})[0]
    width = max((n.size for n in walk([moved]) if seed.symbols <= n.symbols), default=z.size)
    if crowded.sum() * width > _LARGEST_ARRAY:
        raise TooDense(
            f"{crowded.sum():,} of them, times {width:,} values that each affects, is more than "
            f"the limit of {_LARGEST_ARRAY:,}"
        )
    full = pattern.matrix()
    full = full + full.T + sparse.eye_array(z.size, dtype=bool)
    rest = full[~crowded][:, ~crowded]
    colour = np.cumsum(crowded) - 1
    colour[~crowded] = crowded.sum() + colours((rest @ rest).tocsr())
    below = sparse.tril(full, -1)
    rows, columns = (np.r_[np.arange(z.size), x] for x in (below.row, below.col))
    read, along = np.where(crowded[rows], [columns, rows], [rows, columns])
    seeds = constant(1.0 * (colour == np.arange(colour.max() + 1)[:, None]))
    entries = take(stack([moved], {seed: seeds})[0], colour[along] * z.size + read)
    return rows[z.size :], columns[z.size :], entries
