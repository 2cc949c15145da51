"""The primitives that work along axes. ``ppmle.algebra.reductions`` has their constructors.

A reduction's attribute is its axes, which the result keeps with length one.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, number
from ppmle.algebra.node import Kernel, Node, Shape, constant
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import (
    between,
    each_argument,
    first_argument,
    like_first,
    linear_jvp,
    linear_rounding,
    no_error,
    nonzero_factors,
    one_pass,
    positive_if_all_are,
    unbounded,
    zero_jvp,
    zero_vjp,
)
from ppmle.algebra.primitives.operators import absorbing_product
from ppmle.algebra.primitives.primitive import ArrayPrimitive, Copies, Switch, Tangents, define
from ppmle.algebra.reductions import cumsum, every, largest, logsumexp, total, total_to
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import Array

# NumPy reduces a short last axis row by row, which is many times slower than adding its slices.
_SHORT_AXIS = 8


def _reduction_kernel(ufunc: np.ufunc, node: Node) -> Kernel:
    axes = tuple(axis - node.ndim for axis in node.attr)
    length = max(arg.shape[-1] for arg in node.args)
    if axes == (-1,) and 1 < length <= _SHORT_AXIS and node.size > _SHORT_AXIS:
        return lambda x: reduce(ufunc, (x[..., k : k + 1] for k in range(length)))
    rows = max(arg.shape[0] for arg in node.args)
    if ufunc is np.add and node.attr == (0,) and 1 < node.size <= _SHORT_AXIS**2 < rows:
        return partial(_sum_of_short_rows, node.shape, np.ones(rows))
    return partial(ufunc.reduce, axis=axes, keepdims=True)


def _sum_of_short_rows(shape: Shape, ones: Array, x: Array) -> Array:
    """NumPy would add the rows one at a time, which is several times as slow as BLAS."""
    batch = x.shape[: -len(shape)]
    return (ones @ x.reshape(*batch, len(ones), -1)).reshape(batch + shape)


def _stacked_axes(node: Node) -> list[int]:
    return [axis + 1 for axis in node.attr]


def _along_axes(node: Node, position: int, pattern: Pattern) -> Pattern:
    return pattern.reduced(node.attr)


# sum

define(
    ArrayPrimitive(
        name="sum",
        kernel=partial(_reduction_kernel, np.add),
        absorbing_kernel=partial(_reduction_kernel, np.add),
        cost=one_pass,
        rebuild=lambda node, x: total(x, node.attr),
        jvp=lambda node, tangents: tangents.of_sum(node.args[0], constant(1.0), node.attr),
        vjp=first_argument(lambda node, weight: broadcast(weight, node.args[0].shape)),
        stack=lambda node, copies: total(copies.full(0), _stacked_axes(node)),
        interval=positive_if_all_are,
        rounding=linear_rounding,
        exact=False,
        magnifies=False,
        sparsity=_along_axes,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# inner(a, b), the sum of a product that need not be stored


def _product_shape(node: Node) -> Shape:
    a, b = node.args
    return np.broadcast_shapes(a.shape, b.shape)


def _inner_kernel(node: Node) -> Kernel:
    a, b = node.args
    if node.attr == (node.ndim - 1,) and a.shape[-1] == b.shape[-1] > _SHORT_AXIS:
        return lambda a, b: np.vecdot(a, b)[..., None]
    add_up = _reduction_kernel(np.add, node)
    return lambda a, b: add_up(a * b)


def _absorbing_inner_kernel(node: Node) -> Kernel:
    add_up = _reduction_kernel(np.add, node)
    return lambda a, b: add_up(absorbing_product(a, b))


def _inner_jvp(node: Node, tangents: Tangents) -> Node:
    a, b = node.args
    terms = []
    for x, factor in ((a, b), (b, a)):
        if tangents.varies(x):
            terms.append(tangents.of_sum(x, factor, node.attr))
    return reduce(add, terms)


def _inner_vjp(node: Node, position: int, weight: Node) -> Node:
    other = node.args[1 - position]
    return total_to(broadcast(weight * other, _product_shape(node)), node.args[position].shape)


def _inner_stack(node: Node, copies: Copies) -> Node:
    return total(copies.aligned(0) * copies.aligned(1), _stacked_axes(node))


def _inner_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    product = nonzero_factors(node, position, pattern).broadcast(_product_shape(node))
    return product.reduced(node.attr)


def bilinear_rounding(
    multiply: Callable[[Node, Node], Node], node: Node, variances: Sequence[Node]
) -> Node:
    """Return the variance of Σ a b, which is Σ (a² b² + b² Var a + a² Var b).

    ``multiply`` forms such a sum of products. The first term is the rounding of each product.
    """
    a_squared, b_squared = (apply("square", arg) for arg in node.args)
    a_variance, b_variance = variances
    if a_variance.number == 0:
        return multiply(a_squared, b_squared + b_variance)
    return multiply(a_squared + a_variance, b_squared) + multiply(a_squared, b_variance)


def _inner_rounding(node: Node, variances: Sequence[Node]) -> Node:
    return bilinear_rounding(lambda a, b: total(a * b, node.attr), node, variances)


define(
    ArrayPrimitive(
        name="inner",
        kernel=_inner_kernel,
        absorbing_kernel=_absorbing_inner_kernel,
        cost=one_pass,
        rebuild=lambda node, a, b: total(a * b, node.attr),
        jvp=_inner_jvp,
        vjp=each_argument(_inner_vjp),
        stack=_inner_stack,
        interval=positive_if_all_are,
        rounding=_inner_rounding,
        exact=False,
        magnifies=False,
        sparsity=_inner_sparsity,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# max


def _max_shares(node: Node) -> Node:
    """Return the derivative of a maximum in each element, shared equally among any ties."""
    tied = number(apply("eq", node.args[0], node))
    return tied / total(tied, node.attr)


def _max_rounding(node: Node, variances: Sequence[Node]) -> Node:
    """The maximum is one of the elements, and has its error; ties do not average it away."""
    return total(apply("times", _max_shares(node), variances[0]), node.attr)


define(
    ArrayPrimitive(
        name="max",
        kernel=partial(_reduction_kernel, np.maximum),
        absorbing_kernel=partial(_reduction_kernel, np.maximum),
        cost=one_pass,
        rebuild=lambda node, x: largest(x, node.attr),
        jvp=lambda node, tangents: tangents.of_sum(node.args[0], _max_shares(node), node.attr),
        vjp=first_argument(lambda node, weight: weight * _max_shares(node)),
        stack=lambda node, copies: largest(copies.full(0), _stacked_axes(node)),
        interval=like_first,
        rounding=_max_rounding,
        exact=True,
        magnifies=False,
        sparsity=_along_axes,
        switch=Switch.CORNER,
        indices=(),
        view=False,
    )
)


# all

define(
    ArrayPrimitive(
        name="all",
        kernel=partial(_reduction_kernel, np.logical_and),
        absorbing_kernel=partial(_reduction_kernel, np.logical_and),
        cost=one_pass,
        rebuild=lambda node, x: every(x, node.attr),
        jvp=zero_jvp,
        vjp=zero_vjp,
        stack=lambda node, copies: every(copies.full(0), _stacked_axes(node)),
        interval=between(0.0, 1.0),
        rounding=no_error,
        exact=True,
        magnifies=False,
        sparsity=_along_axes,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# logsumexp


def _logsumexp_kernel(node: Node) -> Kernel:
    find_largest = _reduction_kernel(np.maximum, node)
    add_up = _reduction_kernel(np.add, node)

    def kernel(x: Array) -> Array:
        top = find_largest(x)
        top = np.where(np.isfinite(top), top, 0.0)
        return top + np.log(add_up(np.exp(x - top)))

    return kernel


def _softmax(node: Node) -> Node:
    """Return the derivative of a log-sum-exp in each element."""
    return apply("exp", node.args[0] - node)


def _logsumexp_rounding(node: Node, variances: Sequence[Node]) -> Node:
    return total(apply("times", apply("square", _softmax(node)), variances[0]), node.attr)


define(
    ArrayPrimitive(
        name="logsumexp",
        kernel=_logsumexp_kernel,
        absorbing_kernel=_logsumexp_kernel,
        cost=one_pass,
        rebuild=lambda node, x: logsumexp(x, node.attr),
        jvp=lambda node, tangents: tangents.of_sum(node.args[0], _softmax(node), node.attr),
        vjp=first_argument(lambda node, weight: weight * _softmax(node)),
        stack=lambda node, copies: logsumexp(copies.full(0), _stacked_axes(node)),
        interval=unbounded,
        rounding=_logsumexp_rounding,
        exact=False,
        magnifies=False,
        sparsity=_along_axes,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)


# cumsum, whose attribute is its axis and whether it runs backwards


def _cumsum_kernel(node: Node) -> Kernel:
    axis, backwards = node.attr
    axis -= node.ndim
    if backwards:
        return lambda x: np.flip(np.cumsum(np.flip(x, axis), axis), axis)
    return lambda x: np.cumsum(x, axis)


def _cumsum_rebuild(node: Node, x: Node) -> Node:
    axis, backwards = node.attr
    return cumsum(x, axis, backwards=backwards)


def _cumsum_vjp(node: Node, weight: Node) -> Node:
    axis, backwards = node.attr
    return cumsum(weight, axis, backwards=not backwards)


def _cumsum_stack(node: Node, copies: Copies) -> Node:
    axis, backwards = node.attr
    return cumsum(copies.full(0), axis + 1, backwards=backwards)


def _cumsum_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Let each element depend on its whole line, whose elements then share one set."""
    axis, _ = node.attr
    return pattern.reduced([axis])


define(
    ArrayPrimitive(
        name="cumsum",
        kernel=_cumsum_kernel,
        absorbing_kernel=_cumsum_kernel,
        cost=one_pass,
        rebuild=_cumsum_rebuild,
        jvp=linear_jvp,
        vjp=first_argument(_cumsum_vjp),
        stack=_cumsum_stack,
        interval=positive_if_all_are,
        rounding=linear_rounding,
        exact=False,
        magnifies=False,
        sparsity=_cumsum_sparsity,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)
