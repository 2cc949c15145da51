"""Sums discrete latent variables out exactly, by enumeration within the expression.

The m discrete elements k fall into groups that no row of the density ties together, so

    log Σ_k exp f(k) = Σ_groups logsumexp over the group's combinations of f_group.

The groups run through their combinations side by side. The density is therefore evaluated K times,
where K is the number of combinations in the largest group, however many groups there are.
A group that is too large for that may be a Markov chain, which ``chains`` sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import special

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.passes.bounds import as_bound
from ppmle.algebra.passes.guards import Guard, extract_guards
from ppmle.algebra.passes.sparsity import Sparsity, independent_groups
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import logsumexp
from ppmle.algebra.views import flatten, reshape
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.numerics.integration.joint import occurrence_numbers
from ppmle.reader.families.densities import log_density
from ppmle.reader.latent.chains import sum_along_chain
from ppmle.reader.latent.summation import Marginals, Summation, group_totals, most_combinations
from ppmle.reader.spec import Variable
from ppmle.reader.terms import Known

_FEW_COMBINATIONS = 64  # so few are enumerated, without a look for a chain
_LOG_ROUNDING = 1e-9  # so that a count exactly at the limit passes, though compared in logarithms
_STRICT_MARGIN = 1e-9  # makes a strict inequality exclude the integer on its edge


@dataclass(frozen=True)
class GroupSummation(Summation):
    """A summation whose table has a column for each group. ``group`` is that of each element."""

    group: Array

    @property
    def rows(self) -> Node:
        return flatten(logsumexp(self.table, [0]))

    def sums(self, table: Array) -> Array:
        return special.logsumexp(table, 0)

    def marginals(self, table: Array) -> Marginals:
        probabilities = special.softmax(table, 0)[:, self.group]
        mode = np.take_along_axis(self.choices, probabilities.argmax(0)[None], 0)[0]
        return Marginals(mode, self.choices, probabilities)

    def draw(self, table: Array, wanted: Array, rng: np.random.Generator, count: int) -> Array:
        groups, own = np.unique(self.group[wanted], return_inverse=True)
        chances = special.softmax(table[:, groups], 0).T
        drawn = np.array([rng.choice(len(table), count, p=p) for p in chances])
        return self.choices[drawn[own].T, wanted]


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
    digits = np.bincount(group, np.log10(sizes), groups)  # the counts themselves may overflow
    most = most_combinations(rows, k)
    if digits.max() > np.log10(min(_FEW_COMBINATIONS, most)) + _LOG_ROUNDING:
        needed = 10 ** min(digits.max(), np.log10(most + 1))
        chain = sum_along_chain(rows, k, lower, upper, needed)
        if chain is not None:
            return chain
    _check_combinations(digits, group, most, names)

    strides, combinations = _mixed_radix(sizes, group, groups)
    numbers = np.arange(combinations.max())[:, None]
    choices = lower + numbers // strides % sizes
    spare = numbers >= combinations
    table = stack([group_totals(rows, units, groups)], {k: constant(choices)})[0]
    # An impossible combination can leave inf - inf behind.
    table = where(apply("or", apply("isnan", table), spare), -np.inf, table)
    return GroupSummation(choices, table, spare, units, is_by_row=True, group=group)


def _check_combinations(digits: Array, group: Array, most: int, names: str) -> None:
    """Refuse too many combinations, given the decimal logarithm of each group's number."""
    if digits.max() > np.log10(most) + _LOG_ROUNDING:
        tied = int((group == digits.argmax()).sum())
        noun = "values" if tied > 1 else "value"
        raise ModelError(
            f"{names} cannot be summed out: one group has {tied:,} {noun} with "
            f"about 10^{digits.max():.1f} combinations, and the limit for a model of this size is "
            f"{most:,}. They do not form a chain with a short memory either. Narrow the range, or "
            "do the sum in the model, as with pm.Mixture."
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
