"""Sums discrete latent variables out exactly, by enumeration within the expression.

The m discrete elements k fall into groups that no row of the density ties together, so

    log Σ_k exp f(k) = Σ_groups logsumexp over the group's combinations of f_group.

The groups run through their combinations side by side. The density is therefore evaluated K times,
where K is the number of combinations in the largest group, however many groups there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.passes.bounds import as_bound
from ppmle.algebra.passes.guards import Guard, extract_guards
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import logsumexp, scalar_total
from ppmle.algebra.views import flatten, reshape, scatter
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.numerics.integration.joint import occurrence_numbers
from ppmle.reader.families.densities import log_density
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known

MOST_COMBINATIONS = 100_000  # in one group; each costs an evaluation of the density
_LARGEST_ARRAY = 20_000_000  # elements in one intermediate array, over all combinations: 160 MB
_LOG_ROUNDING = 1e-9  # so that a count exactly at the limit passes, though compared in logarithms
_STRICT_MARGIN = 1e-9  # makes a strict inequality exclude the integer on its edge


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
        Marks where a group has run out of combinations (K, groups); the table holds -inf there.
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
        """The log-density of each group (groups,), with its discrete values summed out."""
        return flatten(logsumexp(self.table, [0]))


def group_totals(rows: Sequence[Node], units: Sequence[Array], count: int) -> Node:
    """Add up the elements of ``rows`` within each of ``count`` groups, which ``units`` assigns."""
    if count == 1:
        return reshape(reduce(add, map(scalar_total, rows)), (1,))
    totals = []
    for x, unit in zip(rows, units):
        is_one_per_group = np.array_equal(unit.ravel(), np.arange(count))
        totals.append(flatten(x) if is_one_per_group else scatter(x, unit, (count,)))
    return reduce(add, totals)


def finite_range(variable: Variable, known: Known) -> tuple[Array, Array]:
    """Return the least and the greatest value of each element of a discrete variable.

    They are the constant limits that its density sets, and infinite where it sets none.
    """
    value = symbol("own", (prod(variable.shape),))
    density = log_density(variable.name, variable.rv, reshape(value, variable.shape), known)[0]
    # A special case, such as a Poisson's at a mean of zero, only narrows the range.
    special = [x for x in walk([density]) if x.op == "eq" and not value.symbols <= x.symbols]
    density = substitute([density], {x: constant(False, x.shape) for x in special})[0]
    _, guards = extract_guards(variable.name, density, constant(True), density.symbols)

    lower = np.full(value.size, -np.inf)
    upper = np.full(value.size, np.inf)
    for guard in guards:
        limits = _constant_limits(guard, value)
        if limits is not None:
            lower = np.maximum(lower, limits[0])
            upper = np.minimum(upper, limits[1])
    return np.ceil(lower).reshape(variable.shape), np.floor(upper).reshape(variable.shape)


def _constant_limits(guard: Guard, value: Node) -> tuple[Array, Array] | None:
    """Return the lower and upper limits that a guard sets on a flat ``value``, if constant."""
    test = guard.condition
    always_applies = guard.mask.number == 1
    if test.symbols != value.symbols or test.op not in ("ge", "gt") or not always_applies:
        return None
    margin = _STRICT_MARGIN if test.op == "gt" else 0.0
    bound = as_bound(guard, test.args[0] - test.args[1] - margin, value)
    if bound is None:
        return None
    slope = bound.slope.value.reshape(1, -1)
    offset = bound.offset.value.reshape(1, -1)
    lower, upper = bound.limits(slope, offset, value.size)
    return lower[0], upper[0]


def sum_out(rows: Sequence[Node], k: Node, lower: Array, upper: Array, names: str) -> Summation:
    """Enumerate the discrete values, in the groups that the rows tie them into.

    Parameters
    ----------
    rows
        The arrays of log-densities that read ``k``.
    k
        The symbol for the discrete values (m,).
    lower, upper
        Their limits (m,), which are finite and can be attained.
    names
        The variables' names, for a message.

    Raises
    ------
    ModelError
        If a group has too many combinations.
    """
    sparsity = Sparsity(k)
    groups, group, units = independent_groups([sparsity(x) for x in rows])
    sizes = upper - lower + 1
    width = max(node.size for node in walk(rows) if k.symbols <= node.symbols)
    _check_combinations(sizes, group, groups, width, names)

    strides, combinations = _mixed_radix(sizes, group, groups)
    numbers = np.arange(combinations.max())[:, None]
    choices = lower + numbers // strides % sizes
    spare = numbers >= combinations
    table = stack([group_totals(rows, units, groups)], {k: constant(choices)})[0]
    # An impossible combination can leave inf - inf behind.
    table = where(apply("or", apply("isnan", table), spare), -np.inf, table)
    return Summation(choices, table, spare, group, units)


def _check_combinations(sizes: Array, group: Array, groups: int, width: int, names: str) -> None:
    """Refuse too many combinations, where one needs arrays of up to ``width`` elements."""
    digits = np.bincount(group, np.log10(sizes), groups)  # the counts themselves may overflow
    if digits.max() > np.log10(min(MOST_COMBINATIONS, _LARGEST_ARRAY / width)) + _LOG_ROUNDING:
        tied = int((group == digits.argmax()).sum())
        noun = "values" if tied > 1 else "value"
        raise ModelError(
            f"{names} cannot be summed out: one group has {tied:,} {noun} with "
            f"about 10^{digits.max():.1f} combinations, and the limit for a model of this size is "
            f"{min(MOST_COMBINATIONS, _LARGEST_ARRAY // width):,}. Narrow the range, or do the "
            "sum in the model: with pm.Mixture, or for a Markov chain a forward recursion."
        )


def _mixed_radix(sizes: Array, group: Array, groups: int) -> tuple[Array, Array]:
    """Number each group's combinations, with its elements as digits of these ``sizes``.

    Return the place value of each element (m,), and the number of combinations in each group.
    """
    strides = np.ones(len(sizes))
    combinations = np.ones(groups)
    slot = occurrence_numbers(group)
    for place in range(slot.max() + 1):
        members = slot == place
        strides[members] = combinations[group[members]]
        combinations[group[members]] *= sizes[members]
    return strides, combinations
