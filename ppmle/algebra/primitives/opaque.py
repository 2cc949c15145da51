"""The primitive that calls a function from outside the algebra, which is its node's attribute.

The function maps batches of its arguments' values to a batch of results, and must be hashable. If
it is a ``ForeignFunction`` it also supplies what the rules need. Of any other, such as a random
draw, nothing is known: it cannot be differentiated, and its other rules assume the worst.
"""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import jvp_from_vjp, transposed_vjp
from ppmle.algebra.node import Node, Shape, constant
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import each_argument, library_call, unbounded
from ppmle.algebra.primitives.mapping import as_batch, same_operation
from ppmle.algebra.primitives.primitive import ArrayPrimitive, Switch, define
from ppmle.algebra.views import positions
from ppmle.core.likelihood import Array

_ELEMENTWISE = (0, 0)  # the core ranks of a function that loops over every axis


@runtime_checkable
class ForeignFunction(Protocol):
    """A function from outside the algebra that knows its own derivatives."""

    def __call__(self, *values: Array) -> Array:
        """Return the result. The values may have leading batch axes, which broadcast."""

    def vjp(self, node: Node, position: int, weight: Node) -> Node:
        """Return the gradient, in one argument, of the sum of ``weight`` × ``node``."""

    def core_ranks(self, position: int) -> tuple[int, int] | None:
        """Return how many last axes of one argument, and of the result, the function works on.

        It loops over the others, as a generalised ufunc does. None means that this is not known.
        """


def _vjp(node: Node, position: int, weight: Node) -> Node:
    if not isinstance(node.attr, ForeignFunction):
        raise TypeError(f"{node.attr!r} can be evaluated, but not differentiated")
    return node.attr.vjp(node, position, weight)


def _core_ranks(node: Node, position: int) -> tuple[int, int] | None:
    return node.attr.core_ranks(position) if isinstance(node.attr, ForeignFunction) else None


def _rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Estimate Σⱼ Jᵢⱼ² σⱼ² without the Jacobian J, as the mean of (J σ s)² over signs s."""
    if not isinstance(node.attr, ForeignFunction):
        return constant(np.inf)
    result = constant(0.0)
    for position, variance in enumerate(variances):
        if variance.number == 0:
            continue
        deviation = apply("sqrt", variance)
        if variance.size == 1 or _core_ranks(node, position) == _ELEMENTWISE:
            probes = [deviation]  # each result reads one element, so signs do not matter
        else:
            probes = [deviation * signs for signs in _signs(variance.shape)]
        for probe in probes:
            change = transposed_vjp(node, {position: probe})
            result = result + apply("square", change) / len(probes)
    return result


def _signs(shape: Shape) -> list[Array]:
    """Return two fixed arrays of random signs. Neighbours that cancel in one add in the other."""
    first = np.random.default_rng(0).choice([-1.0, 1.0], shape)
    return [first, np.where(positions(shape) % 2 == 0, first, -first)]


def _sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Keep apart the axes that the function loops over."""
    ranks = _core_ranks(node, position)
    if ranks is None:
        return pattern.merged()
    if ranks == _ELEMENTWISE:
        return pattern
    argument_rank, result_rank = ranks
    merged = pattern.reduced(range(-argument_rank, 0))
    looped = merged.index.shape[: merged.index.ndim - argument_rank]
    return merged.reindexed(merged.index.reshape(looped + (1,) * result_rank))


define(
    ArrayPrimitive(
        name="opaque",
        kernel=lambda node: node.attr,
        absorbing_kernel=lambda node: node.attr,
        cost=library_call,
        rebuild=same_operation,
        jvp=jvp_from_vjp,
        vjp=each_argument(_vjp),
        stack=as_batch,
        interval=unbounded,
        rounding=_rounding,
        exact=False,
        magnifies=True,
        sparsity=_sparsity,
        switch=Switch.NONE,  # a function that is given derivatives is taken to be smooth
        indices=(),
        view=False,
    )
)
