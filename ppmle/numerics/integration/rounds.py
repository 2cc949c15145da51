"""One round of sparse Gaussian elimination: many pivots, no two of them neighbours.

With D the pivots' diagonal entries and E their links to the variables that remain, a round has the
multipliers L = ED⁻¹ and subtracts EL' from what remains. No pivot touches another, so a round is a
few array operations however many pivots it has.

Arrays here have the batch axis last, so that one index picks an entry of every matrix.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ppmle.core.likelihood import Array


def summing_matrix(targets: Array, size: int) -> sparse.csr_array:
    """Return the matrix (size, len(targets)) that adds row i of its operand to row targets[i]."""
    count = len(targets)
    return sparse.csc_array((np.ones(count), targets, np.arange(count + 1)), (size, count)).tocsr()


@dataclass(frozen=True)
class Round(ABC):
    """The indices for one round. A link is an entry in a pivot's column, off the diagonal.

    Attributes
    ----------
    pivots
        The variables that are eliminated.
    owner, neighbour, links
        For each link: its pivot's position in ``pivots``, the variable at its other end, and where
        it is stored.
    targets
        Where the entries that the round updates are stored.
    size
        The number of variables in the whole matrix.
    stored
        The number of entries that are stored, with the fill-in up to and including this round.
    """

    pivots: Array
    owner: Array
    neighbour: Array
    links: Array
    targets: Array
    size: int
    stored: int

    @cached_property
    def onto_pivots(self) -> sparse.csr_array:
        """The matrix that adds up a value for each link, by pivot."""
        return summing_matrix(self.owner, len(self.pivots))

    @cached_property
    def onto_neighbours(self) -> sparse.csr_array:
        """The matrix that adds up a value for each link, by the variable at its other end."""
        return summing_matrix(self.neighbour, self.size)

    @abstractmethod
    def schur_update(self, links: Array, multipliers: Array) -> Array:
        """Return EL' (stored, B), given the values of E and L (links, B)."""

    @abstractmethod
    def inverse_times(self, inverse: Array, multipliers: Array) -> Array:
        """Return SL (links, B), where S (stored, B) is the inverse among the pivots' neighbours."""


@dataclass(frozen=True)
class IndexedRound(Round):
    """A round that lists each product of two links.

    Attributes
    ----------
    left, right
        Links ``left[t]`` and ``right[t]`` share a pivot, and their product updates ``targets[t]``.
    """

    left: Array
    right: Array

    @cached_property
    def _onto_targets(self) -> sparse.csr_array:
        return summing_matrix(self.targets, self.stored)

    @cached_property
    def _onto_left(self) -> sparse.csr_array:
        return summing_matrix(self.left, len(self.links))

    @cached_property
    def _onto_right(self) -> sparse.csr_array:
        matrix = summing_matrix(self.right, len(self.links))
        # A link's product with itself has been counted on the left.
        is_square = self.left == self.right
        matrix.data[is_square[matrix.indices]] = 0.0
        return matrix

    def schur_update(self, links: Array, multipliers: Array) -> Array:
        return self._onto_targets @ (links.take(self.left, 0) * multipliers.take(self.right, 0))

    def inverse_times(self, inverse: Array, multipliers: Array) -> Array:
        entries = inverse.take(self.targets, 0)
        from_below = self._onto_left @ (entries * multipliers.take(self.right, 0))
        from_above = self._onto_right @ (entries * multipliers.take(self.left, 0))
        return from_below + from_above


@dataclass(frozen=True)
class DenseRound(Round):
    """A round whose pivots share most of their neighbours, so that dense products are quicker.

    Attributes
    ----------
    width
        The number of distinct neighbours.
    column
        For each link, its neighbour's position among those.
    triangle
        The row and the column (2, targets) of each target, in the square array of neighbours.
    """

    width: int
    column: Array
    triangle: Array

    def _dense(self, values: Array) -> Array:
        """Lay out a value for each link (links, B) as (B, pivots, width)."""
        dense = np.zeros((values.shape[1], len(self.pivots), self.width), values.dtype)
        dense[:, self.owner, self.column] = values.T
        return dense

    def schur_update(self, links: Array, multipliers: Array) -> Array:
        rows, columns = self.triangle
        products = self._dense(links).mT @ self._dense(multipliers)
        update = np.zeros((self.stored, links.shape[1]), links.dtype)
        update[self.targets] = products[:, rows, columns].T
        return update

    def inverse_times(self, inverse: Array, multipliers: Array) -> Array:
        rows, columns = self.triangle
        entries = inverse[self.targets].T
        square = np.zeros((inverse.shape[1], self.width, self.width), inverse.dtype)
        square[:, rows, columns] = entries
        square[:, columns, rows] = entries
        return (self._dense(multipliers) @ square)[:, self.owner, self.column].T
