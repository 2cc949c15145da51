"""The entries of a sparse Hessian as one expression, from a few directional derivatives.

Coordinates that never meet share a colour, and move together (Curtis, Powell and Reid, 1974). Where
each row of the density reads few coordinates, each row is differentiated in each pair of colours:
two crossed factors need three derivatives, however many levels they have. Otherwise the gradient is
differentiated in each colour.

In ``a[home] - a[away]`` every level may meet every other, and need a colour of its own. So each
index is given its own copy of the coordinates, which makes them two crossed factors.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ppmle.algebra.derivatives import forward
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.passes.separating import separate_indices
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast, scatter, take
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import TooDense
from ppmle.numerics.integration.joint import occurrence_numbers

# Going by rows takes a derivative for each pair of the coordinates that one row reads. It is the
# first choice up to this many,
_FEW_PER_ROW = 6
# and the last resort up to this many.
_MOST_PER_ROW = 24
# Rows that read few may still need many colours. Beyond this, going by columns is tried first.
_MANY_COLOURS = 12
# A row that reads no more coordinates than this is not worth splitting.
_UNSPLIT = 2
# A column with more entries than this would conflict with too many others to share a colour.
_CROWDED = 32
# The most elements in one array of the derivatives along all the crowded columns.
_LARGEST_ARRAY = 10_000_000


class _Coloured(NamedTuple):
    """An array in the symbol ``copies``, which is z repeated one or more times.

    ``colour`` has a colour for each element of ``copies``, and ``owners`` (colours, ...) the
    element of each colour that each element of the array reads, or -1.
    """

    addend: Node
    copies: Node
    colour: Array
    owners: Array

    @property
    def used(self) -> list[int]:
        """The colours that some element reads."""
        return [colour for colour, owner in enumerate(self.owners) if (owner >= 0).any()]


def sparse_hessian(
    rows: Sequence[Node], slope: Node, group: Array, sparsity: Sparsity
) -> tuple[Array, Array, Node]:
    """Return the Hessian, in the n elements of ``sparsity.z``, of the sum of ``rows``.

    Parameters
    ----------
    rows, slope
        The arrays whose elements add up to the function, and its gradient (n,).
    group
        For each element of z, its group (n,), as ``independent_groups`` gives it.
    sparsity
        The finder of patterns in z.

    Returns
    -------
    rows, columns : ndarray
        The places of the m entries below the diagonal.
    entries : Node
        The diagonal, and then those entries (n + m,).

    Raises
    ------
    TooDense
        If the Hessian is not sparse enough.
    """
    addends = [addend for node in rows for addend in split_sum(node, sparsity)]
    most = max(_most_read(addend, sparsity) for addend in addends)
    if most > _FEW_PER_ROW:
        try:
            return _by_columns(slope, sparsity)
        except TooDense:
            if most > _MOST_PER_ROW:
                raise
    coloured = _colour_rows(addends, group, sparsity)
    if most <= _FEW_PER_ROW and max(len(x.used) for x in coloured) > _MANY_COLOURS:
        with suppress(TooDense):
            return _by_columns(slope, sparsity)
    return _by_rows(coloured, sparsity.z)


def colours(conflicts: sparse.csr_array) -> Array:
    """Colour a graph greedily: each vertex in turn gets the first colour that no neighbour has.

    ``conflicts`` is the adjacency matrix (n, n), and the colours (n,) are numbered from zero.
    """
    starts = conflicts.indptr.tolist()
    neighbours = conflicts.indices.tolist()
    found = [-1] * conflicts.shape[0]
    for j in range(len(found)):
        taken = {found[k] for k in neighbours[starts[j] : starts[j + 1]]}
        found[j] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    return np.array(found, np.intp)


def _most_read(x: Node, sparsity: Sparsity) -> int:
    """Return the most coordinates that any one element of ``x`` reads."""
    return sparsity(x).counts.max(initial=0)


def split_sum(x: Node, sparsity: Sparsity) -> list[Node]:
    """Split a long sum, such as the density of a series, into arrays with the same total."""
    most = _most_read(x, sparsity)
    if most <= _UNSPLIT:
        return [x]

    def split(arg: Node, factor: float = 1.0) -> list[Node]:
        addends = split_sum(broadcast(arg, x.shape), sparsity)
        return addends if factor == 1 else [factor * addend for addend in addends]

    if x.op in ("reshape", "sum"):
        found = split_sum(x.args[0], sparsity)
    elif x.op == "inner":
        found = split_sum(x.args[0] * x.args[1], sparsity)
    elif x.op == "neg":
        found = split(x.args[0], -1.0)
    elif x.op == "add":
        found = split(x.args[0]) + split(x.args[1])
    elif x.op == "sub":
        found = split(x.args[0]) + split(x.args[1], -1.0)
    elif x.op == "mul" and x.args[0].number is not None:
        found = split(x.args[1], x.args[0].number)
    else:
        return [x]
    is_finer = all(_most_read(addend, sparsity) < most for addend in found)
    return found if is_finer else [x]


def _colour_rows(addends: Sequence[Node], group: Array, sparsity: Sparsity) -> list[_Coloured]:
    """Colour the coordinates so that no row reads two of one colour."""
    sets = sparse.vstack([sparsity(addend).used() for addend in addends], "csr")
    # Numbering within each group is a colouring, and the best one if some row reads that many.
    colour = occurrence_numbers(group)
    if colour.max() >= np.diff(sets.indptr).max():
        colour = colours((sets.T @ sets).tocsr())
    shared = [_Coloured(x, sparsity.z, colour, _owners(sparsity(x), colour)) for x in addends]
    return [_with_fewer_colours(x) if len(x.used) > _FEW_PER_ROW else x for x in shared]


def _with_fewer_colours(shared: _Coloured) -> _Coloured:
    """Give each index its own copy of the coordinates, if that saves colours."""
    separated = separate_indices(shared.addend, shared.copies, _MOST_PER_ROW)
    if separated is None:
        return shared
    addend, copies = separated
    pattern = Sparsity(copies)(addend)
    sets = pattern.used()
    colour = colours((sets.T @ sets).tocsr())
    if colour.max() + 1 >= len(shared.used):
        return shared
    return _Coloured(addend, copies, colour, _owners(pattern, colour))


def _by_rows(coloured: Sequence[_Coloured], z: Node) -> tuple[Array, Array, Node]:
    """Differentiate each row twice, and add the results into the entries that they belong to."""
    # Each entry has a key, which sorts the diagonal first and what belongs to no entry last.
    no_entry = z.size * (z.size + 1)
    seconds = []
    keys = []
    for addend in coloured:
        for second, row, column in _in_coordinates(addend, z):
            key = np.where(row == column, column, z.size * (1 + row) + column)
            seconds.append(second)
            keys.append(np.where(column < 0, no_entry, key))

    distinct = np.unique(np.concatenate([np.arange(z.size), *(key.ravel() for key in keys)]))
    parts = [
        scatter(second, np.searchsorted(distinct, key), distinct.shape)
        for second, key in zip(seconds, keys)
    ]
    count = int((distinct < no_entry).sum())
    entries = take(reduce(add, parts, constant(0.0, distinct.shape)), np.arange(count))
    rows, columns = np.divmod(distinct[z.size : count] - z.size, z.size)
    return rows, columns, entries


def _owners(pattern: Pattern, colour: Array) -> Array:
    """Return the coordinate of each colour that each element reads (colours, ...), or -1."""
    members = pattern.sets.tocoo()
    owners = np.full((colour.max() + 1, pattern.sets.shape[0]), -1, np.int64)
    owners[colour[members.col], members.row] = members.col
    return owners[:, pattern.index]


def _second_derivatives(coloured: _Coloured) -> Iterator[tuple[Node, Array, Array]]:
    """Yield the derivative in each pair of colours, with each element's row and column.

    The column is -1 where an element does not read both colours.
    """
    addend, copies, colour, owners = coloured
    seeds = {c: constant((colour == c).astype(float)) for c in coloured.used}
    firsts = {c: forward([addend], {copies: seed})[0] for c, seed in seeds.items()}
    for a, b in combinations_with_replacement(firsts, 2):
        column = np.minimum(owners[a], owners[b])
        if not (column >= 0).any():
            continue
        (second,) = forward([firsts[a]], {copies: seeds[b]})
        if second.number != 0:
            yield second, np.maximum(owners[a], owners[b]), column


def _in_coordinates(coloured: _Coloured, z: Node) -> Iterator[tuple[Node, Array, Array]]:
    """Yield the same with z in place of each copy of it."""
    if coloured.copies is z:
        yield from _second_derivatives(coloured)
        return
    repeated = take(z, np.arange(coloured.copies.size) % z.size)
    for second, row, column in _second_derivatives(coloured):
        pair = np.stack([row, column]) % z.size
        # Between two copies of one coordinate, both triangles fall on the diagonal.
        is_twice = (row != column) & (column >= 0) & (pair[0] == pair[1])
        if is_twice.any():
            second = second * constant(np.where(is_twice, 2.0, 1.0))
        (in_z,) = substitute([second], {coloured.copies: repeated})
        yield in_z, pair.max(0), np.where(column < 0, -1, pair.min(0))


def _by_columns(slope: Node, sparsity: Sparsity) -> tuple[Array, Array, Node]:
    """Differentiate the gradient along each colour, and read the entries off the results.

    A crowded column has a colour to itself, and by symmetry supplies its row as well.
    """
    z = sparsity.z
    pattern = sparsity(slope)
    crowded = pattern.counts > _CROWDED
    seed = symbol("seed", z.shape)
    (product,) = forward([slope], {z: seed})
    width = max((x.size for x in walk([product]) if seed.symbols <= x.symbols), default=z.size)
    if crowded.sum() * width > _LARGEST_ARRAY:
        raise TooDense(
            f"{crowded.sum():,} of them, times {width:,} values that each affects, is more than "
            f"the limit of {_LARGEST_ARRAY:,}"
        )

    structure = pattern.matrix()
    structure = structure + structure.T + sparse.eye_array(z.size, dtype=bool)
    uncrowded = structure[~crowded][:, ~crowded]
    colour = np.cumsum(crowded) - 1
    colour[~crowded] = crowded.sum() + colours((uncrowded @ uncrowded).tocsr())
    seeds = constant((colour == np.arange(colour.max() + 1)[:, None]).astype(float))
    (products,) = stack([product], {seed: seeds})

    below = sparse.tril(structure, -1)
    rows = np.r_[np.arange(z.size), below.row]
    columns = np.r_[np.arange(z.size), below.col]
    seeded = np.where(crowded[rows], rows, columns)
    read = np.where(crowded[rows], columns, rows)
    entries = take(products, colour[seeded] * z.size + read)
    return rows[z.size :], columns[z.size :], entries
