"""Sums discrete latent variables out, within the expression, over each group's combinations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.reductions import logsumexp, scalar_total
from ppmle.algebra.views import flatten, reshape, scatter
from ppmle.errors import ModelError
from ppmle.graph.bounds import as_bound
from ppmle.graph.guards import Guard
from ppmle.graph.latent.sparsity import Sparsity, independent_groups
from ppmle.graph.latent.stacking import stack
from ppmle.numerics.integration.joint import ranks

Array = np.ndarray

MOST_COMBINATIONS = 100_000
_LARGEST_ARRAY = 20_000_000


@dataclass(frozen=True)
class Summation:
    """The joint log-density of each group, for each combination of its discrete values.

    Attributes
    ----------
    choices
        The value of each discrete element in each combination (K, m).
    table
        The log-densities (K, groups); -inf where a group has run out of combinations.
    group, units
        The group of each discrete element, and of each row that was summed over.
    """

    choices: Array
    table: Node
    group: Array
    units: list[Array]

    @property
    def rows(self) -> Node:
        return flatten(logsumexp(self.table, [0]))


def group_totals(rows: Sequence[Node], units: Sequence[Array], count: int) -> Node:
    """Add up the rows within each of ``count`` groups."""
    if count == 1:
        return reshape(reduce(add, map(scalar_total, rows)), (1,))
    in_order = np.arange(count)
    return reduce(
        add,
        [
            flatten(x) if np.array_equal(unit.ravel(), in_order) else scatter(x, unit, (count,))
            for x, unit in zip(rows, units)
        ],
    )


def ranges(guards: Sequence[Guard], k: Node) -> tuple[Array, Array, list[Guard]]:
    """Return the limits that the guards set on the whole numbers ``k``, and the other guards."""
    lower, upper, others = np.full(k.size, -np.inf), np.full(k.size, np.inf), []
    for guard in guards:
        plain = guard.condition.symbols == k.symbols and guard.mask.number == 1
        bound = None
        if plain and guard.condition.op in ("ge", "gt"):
            high, low = guard.condition.args
            bound = as_bound(guard, high - low - 1e-9 * (guard.condition.op == "gt"), k)
        if bound is None:
            others.append(guard)
            continue
        slope, offset = (x.value.reshape(1, -1) for x in (bound.slope, bound.offset))
        least, most = bound.limits(slope, offset, k.size)
        lower, upper = np.maximum(lower, np.ceil(least[0])), np.minimum(upper, np.floor(most[0]))
    return lower, upper, others


def sum_out(rows: Sequence[Node], k: Node, lower: Array, upper: Array, names: str) -> Summation:
    """Enumerate ``k``, whose limits are finite, in the groups that the rows tie it into."""
    sparsity = Sparsity(k)
    count, group, units = independent_groups([sparsity(x) for x in rows])
    sizes = upper - lower + 1
    digits = np.bincount(group, np.log10(sizes), count)
    width = max(node.size for node in walk(rows) if k.symbols <= node.symbols)
    if digits.max() > np.log10(min(MOST_COMBINATIONS, _LARGEST_ARRAY / width)) + 1e-9:
        tied = int((group == digits.argmax()).sum())
        raise ModelError(
            f"{names} cannot be summed out: one group has {tied:,} value{'s' * (tied > 1)} with "
            f"about 10^{digits.max():.1f} combinations, and the limit for a model of this size is "
            f"{min(MOST_COMBINATIONS, _LARGEST_ARRAY // width):,}. Narrow the range, or do the "
            "sum in the model: with pm.Mixture, or for a Markov chain a forward recursion."
        )
    # Each group counts through its combinations as an odometer does.
    strides, totals, slot = np.ones(k.size), np.ones(count), ranks(group)
    for place in range(slot.max() + 1):
        members = slot == place
        strides[members] = totals[group[members]]
        totals[group[members]] *= sizes[members]
    numbers = np.arange(totals.max())[:, None]
    choices = lower + numbers // strides % sizes
    table = stack([group_totals(rows, units, count)], {k: constant(choices)})[0]
    # An impossible combination can leave inf - inf behind.
    table = where(apply("or", apply("isnan", table), numbers >= totals), -np.inf, table)
    return Summation(choices, table, group, units)
