"""Sums out discrete latents that form a Markov chain, by the forward algorithm.

The chain is found in the density, however it was written: in some order of the m elements, no row
reads two that are more than w apart. Elements w + 1 apart then never meet, and can take the same
value. So K^(w + 1) evaluations of the density give every potential, for elements of K values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.loops.recursion import Recursion
from ppmle.algebra.node import Node, constant
from ppmle.algebra.passes.hessians import split_sum
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.reductions import logsumexp
from ppmle.algebra.views import flatten, reshape, take
from ppmle.core.likelihood import Array
from ppmle.numerics.chains import MarkovChain
from ppmle.reader.latent.summation import Marginals, Summation, group_totals, most_combinations


@dataclass(frozen=True)
class ChainSummation(Summation):
    """A summation whose table has a column for each step of a chain.

    Attributes
    ----------
    step
        The step at which each element stands (m,).
    lower
        Each element's least value (m,).
    index
        The flat position in the table of each potential, in the layout of ``MarkovChain``.
    is_in_time
        Whether the steps are in the order declared, so that each row is a density given the past.
    """

    step: Array
    lower: Array
    index: Array
    is_in_time: bool

    @cached_property
    def rows(self) -> Node:
        steps, values, states = self.index.shape
        recursion = Recursion(steps)
        potential = recursion.row(take(self.table, self.index))
        filtered = recursion.state(constant(np.r_[0.0, np.full(states - 1, -np.inf)]))
        before = np.arange(values * states).reshape(values, states) // values
        joint = flatten(logsumexp(take(filtered, before) + potential, [0]))
        increment = logsumexp(joint)
        recursion.solve({filtered: joint - increment})
        increments = flatten(recursion.over_time([increment])[0])
        if self.is_in_time:
            return increments
        return group_totals([increments], [np.zeros(steps, int)], 1)

    def row_of(self, columns: Array) -> Array:
        return columns if self.is_in_time else np.zeros_like(columns)

    def _chain(self, table: Array) -> MarkovChain:
        return MarkovChain(table.ravel()[self.index])

    def sums(self, table: Array) -> Array:
        increments = self._chain(table).log_increments
        return increments if self.is_in_time else increments.sum(keepdims=True)

    def marginals(self, table: Array) -> Marginals:
        chain = self._chain(table)
        probabilities = chain.marginals()[self.step].T
        values = self.lower + np.arange(len(probabilities))[:, None]
        return Marginals(self.lower + chain.mode()[self.step], values, probabilities)

    def draw(self, table: Array, wanted: Array, rng: np.random.Generator, count: int) -> Array:
        first = int(self.step[wanted].min())
        paths = self._chain(table).draw(rng, count, first)
        return self.lower[wanted] + paths[:, self.step[wanted] - first]


def sum_along_chain(
    rows: Sequence[Node], k: Node, lower: Array, upper: Array, fewer_than: float
) -> ChainSummation | None:
    """Return the sum over ``k``, or None if it needs ``fewer_than`` combinations or more.

    The other arguments are those of ``sum_out``.
    """
    sparsity = Sparsity(k)
    pieces = [split_sum(x, sparsity) for x in rows]
    addends = [x for own in pieces for x in own]
    patterns = [sparsity(x) for x in addends]
    sets = sparse.vstack([pattern.used() for pattern in patterns], "csr")
    values = max(int((upper - lower).max()) + 1, 2)
    longest = np.log(min(fewer_than - 1, most_combinations(rows, k))) / np.log(values)
    if np.diff(sets.indptr).max() > longest:
        return None

    group = independent_groups(patterns)[1]
    declared = np.argsort(np.argsort(group, kind="stable"))
    step = min(declared, _narrow_order(sets), key=lambda order: _memory(sets, order))
    memory = max(_memory(sets, step), 1)
    if memory + 1 > longest:
        return None

    digits = np.indices((values,) * (memory + 1)).reshape(memory + 1, -1).T
    wanted = lower + digits[:, step % (memory + 1)]
    columns = [_last_step(pattern.sets, step)[pattern.index] for pattern in patterns]
    choices = np.minimum(wanted, upper)
    spare = (wanted > upper)[:, np.argsort(step)]
    table = stack([group_totals(addends, columns, k.size)], {k: constant(choices)})[0]
    table = where(apply("or", apply("isnan", table), spare), -np.inf, table)
    return ChainSummation(
        choices,
        reshape(table, spare.shape),
        spare,
        columns=[_last_step(sparsity(x).sets, step)[sparsity(x).index] for x in rows],
        is_by_row=all(own == [x] for own, x in zip(pieces, rows)),
        step=step,
        lower=lower,
        index=_potential_positions(digits, values, k.size),
        is_in_time=step is declared,
    )


def _narrow_order(sets: sparse.csr_array) -> Array:
    """Order the elements so that those which meet are near, by Cuthill and McKee's method."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to load

    return np.argsort(reverse_cuthill_mckee(sparse.csr_matrix(sets.T @ sets), symmetric_mode=True))


def _last_step(sets: sparse.csr_array, step: Array) -> Array:
    """Return the latest step in each set, or 0 for an empty one."""
    last = np.zeros(sets.shape[0], int)
    np.maximum.at(last, sets.tocoo().row, step[sets.tocoo().col])
    return last


def _memory(sets: sparse.csr_array, step: Array) -> int:
    """Return the greatest distance between two steps of one set."""
    members = sets.tocoo()
    return int((_last_step(sets, step)[members.row] - step[members.col]).max(initial=0))


def _potential_positions(digits: Array, values: int, steps: int) -> Array:
    """Find, for each step, the combination in which the last w + 1 elements have given digits."""
    period = digits.shape[1]
    colours = (np.arange(steps)[:, None] + 1 + np.arange(period)) % period
    combination = values ** (period - 1 - colours) @ digits.T
    return (combination * steps + np.arange(steps)[:, None]).reshape(steps, values, -1)
