"""Sums discrete latent variables out, within the expression, over each group's combinations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.passes.bounds import as_bound
from ppmle.algebra.passes.guards import lift
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import logsumexp, scalar_total
from ppmle.algebra.views import flatten, reshape, scatter
from ppmle.errors import ModelError
from ppmle.numerics.integration.joint import ranks
from ppmle.reader.densities import log_density
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known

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
        The log-densities (K, groups).
    spare
        Marks where a group has run out of combinations; the table holds -inf there.
    group, units
        The group of each discrete element, and of each row that was summed over.
    """

    choices: Array
    table: Node
    spare: Array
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


def finite_range(variable: Variable, known: Known) -> tuple[Array, Array]:
    """Return the fixed limits that a discrete variable's density sets; infinite if it has none."""
    own = symbol("own", (prod(variable.shape),))
    density = log_density(variable.name, variable.rv, reshape(own, variable.shape), known)[0]
    # A special case, such as a Poisson's at a mean of zero, only narrows the range.
    special = [x for x in walk([density]) if x.op == "eq" and not own.symbols <= x.symbols]
    density = substitute([density], {x: constant(False, x.shape) for x in special})[0]
    lower, upper = np.full(own.size, -np.inf), np.full(own.size, np.inf)
    for guard in lift(variable.name, density, constant(True), density.symbols)[1]:
        test = guard.condition
        if test.symbols == own.symbols and test.op in ("ge", "gt") and guard.mask.number == 1:
            room = test.args[0] - test.args[1] - 1e-9 * (test.op == "gt")
            if (bound := as_bound(guard, room, own)) is not None:
                slope, offset = (x.value.reshape(1, -1) for x in (bound.slope, bound.offset))
                least, most = bound.limits(slope, offset, own.size)
                lower, upper = np.maximum(lower, least[0]), np.minimum(upper, most[0])
    return np.ceil(lower).reshape(variable.shape), np.floor(upper).reshape(variable.shape)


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
    return Summation(choices, table, numbers >= totals, group, units)
