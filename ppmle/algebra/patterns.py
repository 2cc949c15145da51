"""Sparsity patterns: for each element of an array, the elements of a vector that it depends on.

The primitives' sparsity rules are written in these operations. ``passes.sparsity`` applies them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from ppmle.algebra.node import Shape
from ppmle.algebra.views import positions
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import TooDense

# A pattern with more dependences than this takes gigabytes to build.
MOST_PAIRS = 40_000_000


@dataclass(frozen=True)
class Pattern:
    """Element e depends on the members of row ``index[e]`` of ``sets``, whose row 0 is empty.

    Elements that share a set share a row, so repeating an array costs no more than its index.

    Attributes
    ----------
    index
        Integers, in the shape of the array or one that broadcasts to it.
    sets
        A boolean matrix, with a column for each element of the vector.
    """

    index: Array
    sets: sparse.csr_array

    @classmethod
    def identity(cls, shape: Shape) -> "Pattern":
        """Return the pattern of the vector itself."""
        sets = sparse.eye_array(prod(shape), dtype=bool, format="csr")
        return cls(1 + positions(shape), _with_empty_row(sets))

    @property
    def counts(self) -> Array:
        """The size of each element's set."""
        return np.diff(self.sets.indptr)[self.index]

    def matrix(self) -> sparse.csr_array:
        """Return the sets with one row for each element."""
        _check_size(self.counts.sum())
        return self.sets[self.index.ravel()]

    def used(self) -> sparse.csr_array:
        """Return each set that some element has, once."""
        return self.sets[np.flatnonzero(np.bincount(self.index.ravel()))]

    def reindexed(self, index: Array) -> "Pattern":
        """Return the pattern of an array whose elements have the sets that ``index`` names."""
        return Pattern(np.asarray(index), self.sets)

    def broadcast(self, shape: Shape) -> "Pattern":
        """Return the pattern of the array, repeated to fill ``shape``."""
        return self.reindexed(np.broadcast_to(self.index, shape))

    def masked(self, keep: Array) -> "Pattern":
        """Empty the set of each element where ``keep`` is false. The two broadcast."""
        return self.reindexed(np.where(keep, self.index, 0))

    def union(self, other: "Pattern") -> "Pattern":
        """Return the pattern of an elementwise function of two arrays."""
        if self.sets is other.sets:
            agree = (self.index == other.index) | (self.index == 0) | (other.index == 0)
            if agree.all():
                return self.reindexed(np.maximum(self.index, other.index))
        # Each distinct pair of rows makes one new row. The pair (0, 0) is put first, as row 0.
        base = other.sets.shape[0]
        pairs = self.index.astype(np.int64) * base + other.index
        distinct, index = np.unique(np.r_[0, pairs.ravel()], return_inverse=True)
        left, right = np.divmod(distinct, base)
        sets = self.reindexed(left).matrix() + other.reindexed(right).matrix()
        return Pattern(index[1:].reshape(pairs.shape), sets)

    def gathered(self, sources: Array, targets: Array, shape: Shape) -> "Pattern":
        """Return the pattern of an array of ``shape`` whose elements each collect several sets.

        Row ``sources[k]`` of the sets goes to flat position ``targets[k]``. The two broadcast.
        """
        sources, targets = (x.ravel() for x in np.broadcast_arrays(sources, targets))
        size = prod(shape)
        nonempty = sources > 0
        links = sparse.csr_array(
            (np.ones(nonempty.sum(), bool), (targets[nonempty], sources[nonempty])),
            (size, self.sets.shape[0]),
        )
        counts = np.diff(links.indptr)
        if counts.max(initial=0) <= 1:  # no sets are merged, so the rows can be shared
            index = np.zeros(size, np.intp)
            index[counts > 0] = links.indices
            return self.reindexed(index.reshape(shape))
        most_members = links @ np.diff(self.sets.indptr).astype(float)
        _check_size(np.minimum(most_members, self.sets.shape[1]).sum())
        return Pattern(1 + positions(shape), _with_empty_row(links @ self.sets))

    def reduced(self, axes: Iterable[int]) -> "Pattern":
        """Merge the sets along some axes, which are kept with length one."""
        chosen = {axis % self.index.ndim for axis in axes}
        shape = tuple(1 if axis in chosen else n for axis, n in enumerate(self.index.shape))
        return self.gathered(self.index, positions(shape), shape)

    def merged(self) -> "Pattern":
        """Return the pattern of a scalar that depends on every element."""
        return self.gathered(self.index, np.zeros((), np.intp), ())


def _check_size(pairs: float) -> None:
    if pairs > MOST_PAIRS:
        raise TooDense(f"it ties {pairs:.2g} pairs of values, and the limit is {MOST_PAIRS:.0g}")


def _with_empty_row(sets: sparse.csr_array) -> sparse.csr_array:
    shape = (sets.shape[0] + 1, sets.shape[1])
    return sparse.csr_array((sets.data, sets.indices, np.r_[0, sets.indptr]), shape)
