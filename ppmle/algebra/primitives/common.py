"""Rules that several primitives share, among them the conservative ones that assume nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from ppmle.algebra.node import Node, constant
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.primitive import (
    Interval,
    IntervalRule,
    Tangents,
    VjpRule,
)
from ppmle.algebra.rebuilding import rebuild

REAL_LINE = (-np.inf, np.inf)

# Costs are counted in additions of one element.
CALL_COST = 10  # of calling any kernel
_LIBRARY_CALL_COST = 3000  # of a kernel that may loop over the batch in Python
_LIBRARY_ELEMENT_COST = 10  # and of each element that such a kernel reads or writes


# Cost


def largest_size(node: Node) -> int:
    """Return the number of elements in the largest array that a node reads or writes."""
    return max(x.size for x in (node, *node.args))


def one_pass(node: Node) -> float:
    """Cost a kernel that makes one cheap pass over its largest array."""
    return largest_size(node) + CALL_COST


def library_call(node: Node) -> float:
    """Cost a kernel that calls another library, perhaps once for each member of the batch."""
    return _LIBRARY_CALL_COST + _LIBRARY_ELEMENT_COST * largest_size(node)


# Derivatives


def linear_jvp(node: Node, tangents: Tangents) -> Node:
    """Differentiate an operation that is linear in its first argument; any others are indices."""
    return rebuild(node, [tangents.of(node.args[0]), *node.args[1:]])


def each_argument(rule: Callable[[Node, int, Node], Node]) -> VjpRule:
    """Make a ``vjp`` rule from ``rule(node, position, weight)``, which serves one argument."""
    return lambda node, wanted, weight: [rule(node, position, weight) for position in wanted]


def first_argument(rule: Callable[[Node, Node], Node]) -> VjpRule:
    """Make a ``vjp`` rule from ``rule(node, weight)``, where only one argument has a derivative."""
    return lambda node, wanted, weight: [rule(node, weight) for _ in wanted]


def zero_jvp(node: Node, tangents: Tangents) -> Node:
    """Differentiate an operation that is locally constant."""
    return constant(0.0, node.shape)


def zero_vjp(node: Node, wanted: Sequence[int], weight: Node) -> list[Node]:
    """Differentiate an operation that is locally constant."""
    return [constant(0.0, node.args[position].shape) for position in wanted]


# Intervals


def unbounded(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Claim nothing about the result."""
    return REAL_LINE


def between(low: float, high: float) -> IntervalRule:
    """Make the rule of an operation whose result has these limits, whatever its arguments."""
    return lambda node, intervals: (low, high)


def like_first(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Bound an operation that returns elements of its first argument."""
    return intervals[0]


def hull(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Bound an operation that returns elements of any of its arguments."""
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def positive_if_all_are(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Bound an operation that is not negative if none of its arguments is."""
    if all(low >= 0 for low, _ in intervals):
        return 0.0, np.inf
    return REAL_LINE


def positive_if_first_is(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Bound an operation that is not negative if its first argument is not."""
    return positive_if_all_are(node, intervals[:1])


# Rounding


def linear_rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Pass errors through an operation that moves or adds the elements of its first argument.

    Every coefficient is 0 or 1, so the variances are moved and added as the values are.
    """
    return rebuild(node, [variances[0], *node.args[1:]])


def no_error(node: Node, variances: Sequence[Node]) -> Node:
    """Pass on no error, as an operation that is locally constant does."""
    return constant(0.0)


# Sparsity


def same_element(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Let each element depend on the element of the argument that broadcasts to it."""
    return pattern


def nonzero_factors(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Do as ``same_element`` for a product of two, less whatever a constant zero multiplies."""
    other = node.args[1 - position]
    return pattern.masked(other.value != 0) if other.op == "constant" else pattern


def every_element(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Assume that each element depends on the whole argument."""
    return pattern.merged()
