"""What every way of summing out discrete latents gives, and the limits that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.reductions import scalar_total
from ppmle.algebra.views import flatten, reshape, scatter
from ppmle.core.likelihood import Array

MOST_COMBINATIONS = 100_000  # each costs an evaluation of the density
_LARGEST_ARRAY = 20_000_000  # elements in one intermediate array, over all combinations: 160 MB


class Marginals(NamedTuple):
    """The most probable elements together (m,), and each one's ``probabilities`` of ``values``."""

    mode: Array
    values: Array
    probabilities: Array


@dataclass(frozen=True)
class Summation(ABC):
    """The density at some combinations of the m discrete elements, and the sum that follows.

    Attributes
    ----------
    choices
        The value of each element in each combination (K, m).
    table
        The log-densities (K, columns). Each row of the density is added into one column.
    spare
        Marks the entries that stand for no values; the table holds -inf there.
    columns
        The column of each row that was summed over.
    is_by_row
        Whether each row is wholly in its column, so that other values of the rows give a table.
    """

    choices: Array
    table: Node
    spare: Array
    columns: list[Array]
    is_by_row: bool

    @property
    @abstractmethod
    def rows(self) -> Node:
        """The log-densities with the elements summed out, as a vector."""

    def row_of(self, columns: Array) -> Array:
        """Return the element of ``rows`` that each of these columns is part of."""
        return columns

    @abstractmethod
    def sums(self, table: Array) -> Array:
        """Return the value of ``rows`` for a value of the table, by NumPy alone."""

    @abstractmethod
    def marginals(self, table: Array) -> Marginals:
        """Return the elements' distribution, for a value of the table."""

    @abstractmethod
    def draw(self, table: Array, wanted: Array, rng: np.random.Generator, count: int) -> Array:
        """Draw the elements at the positions ``wanted`` together, ``count`` times."""


def most_combinations(rows: Sequence[Node], k: Node) -> int:
    """Return the limit on the combinations of ``k`` at which these rows are evaluated."""
    width = max(node.size for node in walk(rows) if k.symbols <= node.symbols)
    return min(MOST_COMBINATIONS, _LARGEST_ARRAY // width)


def group_totals(rows: Sequence[Node], units: Sequence[Array], count: int) -> Node:
    """Add up the elements of ``rows`` within each of ``count`` groups, which ``units`` assigns."""
    if count == 1:
        return reshape(reduce(add, map(scalar_total, rows)), (1,))
    totals = []
    for x, unit in zip(rows, units):
        is_one_per_group = np.array_equal(unit.ravel(), np.arange(count))
        totals.append(flatten(x) if is_one_per_group else scatter(x, unit, (count,)))
    return reduce(add, totals)
