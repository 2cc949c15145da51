"""The elementwise primitives of arithmetic, comparison, logic and choice.

In a partial derivative, ``f`` is the result and the other parameters are the arguments.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import (
    between,
    hull,
    like_first,
    nonzero_factors,
    positive_if_all_are,
    positive_if_first_is,
    unbounded,
)
from ppmle.algebra.primitives.elementwise import (
    SLOW,
    elementwise,
    flat,
    increasing,
    predicate,
    smooth,
    step,
)
from ppmle.algebra.primitives.primitive import Interval, Monotone, Slopes, Switch, Takes
from ppmle.core.likelihood import Array

_ZERO = constant(0.0)


# Sums


def _difference_interval(node: Node, intervals: Sequence[Interval]) -> Interval:
    (a_low, a_high), (b_low, b_high) = intervals
    return a_low - b_high, a_high - b_low


smooth(
    "add",
    np.add,
    partials=[lambda f, a, b: 1.0, lambda f, a, b: 1.0],
    interval=increasing,
    monotone=Monotone.ALWAYS,
)
smooth(
    "sub",
    np.subtract,
    partials=[lambda f, a, b: 1.0, lambda f, a, b: -1.0],
    interval=_difference_interval,
    monotone=Monotone.ALWAYS,
)
smooth(
    "neg",
    np.negative,
    partials=[lambda f, x: -1.0],
    interval=lambda node, intervals: _difference_interval(node, [(0.0, 0.0), *intervals]),
    monotone=Monotone.ALWAYS,
    exact=True,
)


# Products and powers


def absorbing_product(a: Array, b: Array) -> Array:
    """Return a b, which is zero wherever either is, even if the other is infinite or NaN."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _absorbing_quotient(a: Array, b: Array) -> Array:
    return np.where(a == 0, 0.0, a / b)


def _times(a: Array, b: Array) -> Array:
    """Return a b, which is zero wherever a is, even if b is infinite: as 0 log 0 needs."""
    product = np.multiply(a, b)
    if np.size(a) < np.size(product) and np.all(a):
        return product
    return np.where(a == 0, 0.0, product) if np.isnan(product).any() else product


def _product_interval(node: Node, intervals: Sequence[Interval]) -> Interval:
    a, b = intervals
    # An infinite limit is never attained, so zero times it is zero.
    corners = [0.0 if x == 0 or y == 0 else x * y for x in a for y in b]
    return min(corners), max(corners)


def _power_in_base(f: Node, x: Node, k: Node) -> Node:
    if k.op == "constant":
        return k * x ** (k - 1.0)
    return k * (f / x)  # which saves a second power


smooth(
    "mul",
    np.multiply,
    partials=[lambda f, a, b: b, lambda f, a, b: a],
    interval=_product_interval,
    monotone=Monotone.ALWAYS,
    absorbing=absorbing_product,
    sparsity=nonzero_factors,
)
smooth(
    "times",
    _times,
    partials=[lambda f, a, b: b, lambda f, a, b: a],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    sparsity=nonzero_factors,
)
smooth(
    "div",
    np.divide,
    partials=[lambda f, a, b: 1.0 / b, lambda f, a, b: f * (-1.0 / b)],
    interval=positive_if_all_are,
    monotone=(Monotone.ALWAYS, Monotone.IF_POSITIVE),
    absorbing=_absorbing_quotient,
)
smooth(
    "pow",
    np.power,
    partials=[_power_in_base, lambda f, x, k: f * apply("log", x)],
    interval=positive_if_first_is,
    monotone=Monotone.IF_POSITIVE,
    cost=SLOW,
)
smooth(
    "square",
    np.square,
    partials=[lambda f, x: 2.0 * x],
    interval=between(0.0, np.inf),
    monotone=Monotone.IF_POSITIVE,
)
smooth(
    "sqrt",
    np.sqrt,
    partials=[lambda f, x: 0.5 / f],
    interval=between(0.0, np.inf),
    monotone=Monotone.IF_POSITIVE,
)


# Corners and steps


def _at_least(a: Node, b: Node) -> Node:
    """Return 1 where a ≥ b, and 0 elsewhere. So a tie gives its derivative to one argument."""
    return apply("float", apply("ge", a, b))


elementwise(
    "abs",
    np.abs,
    partials=[lambda f, x: where(apply("ge", x, 0.0), 1.0, -1.0)],
    interval=between(0.0, np.inf),
    monotone=Monotone.UNKNOWN,
    switch=Switch.CORNER,
    exact=True,
)
elementwise(
    "maximum",
    np.maximum,
    partials=[lambda f, a, b: _at_least(a, b), lambda f, a, b: 1.0 - _at_least(a, b)],
    interval=increasing,
    monotone=Monotone.UNKNOWN,
    switch=Switch.CORNER,
)
elementwise(
    "minimum",
    np.minimum,
    partials=[lambda f, a, b: _at_least(b, a), lambda f, a, b: 1.0 - _at_least(b, a)],
    interval=increasing,
    monotone=Monotone.UNKNOWN,
    switch=Switch.CORNER,
)
elementwise(
    "mod",
    np.mod,
    partials=[lambda f, a, b: 1.0, lambda f, a, b: -apply("floor", a / b)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    switch=Switch.CORNER,
)
step("sign", np.sign, interval=increasing)
step("floor", np.floor, interval=unbounded)
step("ceil", np.ceil, interval=unbounded)
step("trunc", np.trunc, interval=unbounded)
step("rint", np.rint, interval=unbounded)


# Truth values

predicate("ge", np.greater_equal, Takes.NUMBER, Takes.NUMBER, switch=Switch.STEP)
predicate("gt", np.greater, Takes.NUMBER, Takes.NUMBER, switch=Switch.STEP)
predicate("eq", np.equal, Takes.NUMBER, Takes.NUMBER, switch=Switch.POINT)
predicate("isnan", np.isnan, Takes.NUMBER, switch=Switch.NONE)
predicate("isinf", np.isinf, Takes.NUMBER, switch=Switch.NONE)
predicate("and", np.logical_and, Takes.TRUTH, Takes.TRUTH, switch=Switch.NONE)
predicate("or", np.logical_or, Takes.TRUTH, Takes.TRUTH, switch=Switch.NONE)
predicate("not", np.logical_not, Takes.TRUTH, switch=Switch.NONE)
elementwise(
    "float",  # a truth value as 0 or 1
    lambda x: np.asarray(x, float),
    partials=[flat],
    interval=between(0.0, 1.0),
    monotone=Monotone.UNKNOWN,
    switch=Switch.NONE,
    exact=True,
    takes=(Takes.EITHER,),
)


# Choice. Its rules select, and never multiply by 0 or 1, since the other branch may hold NaN.


def _where_chain(node: Node, slopes: Mapping[int, Slopes]) -> Slopes:
    condition = node.args[0]
    a = slopes.get(1, {})
    b = slopes.get(2, {})
    return {x: where(condition, a.get(x, _ZERO), b.get(x, _ZERO)) for x in a | b}


def _where_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Drop the elements of a branch that a constant condition never chooses."""
    condition = node.args[0]
    if position == 0 or condition.op != "constant":
        return pattern
    return pattern.masked(condition.value if position == 1 else ~condition.value)


elementwise(
    "where",
    np.where,
    partials=[flat, lambda f, c, a, b: where(c, 1.0, 0.0), lambda f, c, a, b: where(c, 0.0, 1.0)],
    interval=lambda node, intervals: hull(node, intervals[1:]),
    monotone=Monotone.UNKNOWN,
    switch=Switch.NONE,  # the break, if there is one, is in the condition
    exact=True,
    takes=(Takes.TRUTH, Takes.NUMBER, Takes.NUMBER),
    chain=_where_chain,
    rounding=lambda node, variances: where(node.args[0], *variances[1:]),
    sparsity=_where_sparsity,
)

# The identity with its derivative taken as zero, like JAX's stop_gradient.
smooth(
    "frozen",
    lambda x: x,
    partials=[flat],
    interval=like_first,
    monotone=Monotone.UNKNOWN,
    exact=True,
    rounding=lambda node, variances: variances[0],
)
