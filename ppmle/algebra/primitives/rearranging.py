"""The primitives that move elements about. ``ppmle.algebra.views`` has their constructors."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Kernel, Node, Shape, walk
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import (
    CALL_COST,
    first_argument,
    hull,
    like_first,
    linear_jvp,
    linear_rounding,
    one_pass,
    positive_if_first_is,
    same_element,
)
from ppmle.algebra.primitives.primitive import ArrayPrimitive, Copies, Switch, define
from ppmle.algebra.program import Program
from ppmle.algebra.reductions import total_to
from ppmle.algebra.views import (
    broadcast,
    concat,
    join,
    positions,
    reshape,
    scatter,
    take,
    transpose,
)
from ppmle.core.likelihood import Array

# The values of a class variable that are tried, to find the positions that it can index.
_MOST_CLASSES = 1000
# An index that is the same for this many classes in a row has reached its last class.
_SETTLED = 3


def _batch_shape(value: Array, node: Node) -> Shape:
    return value.shape[: value.ndim - node.ndim]


def _flat(value: Array, node: Node) -> Array:
    """Flatten a node's own axes in its value, and keep the batch axes."""
    return value.reshape((*_batch_shape(value, node), node.size))


# reshape


def _reshape_kernel(node: Node) -> Kernel:
    ndim = node.args[0].ndim
    shape = node.shape
    return lambda x: x.reshape(x.shape[: x.ndim - ndim] + shape)


define(
    ArrayPrimitive(
        name="reshape",
        kernel=_reshape_kernel,
        absorbing_kernel=_reshape_kernel,
        cost=one_pass,
        rebuild=lambda node, x: reshape(x, node.shape),
        jvp=linear_jvp,
        vjp=first_argument(lambda node, weight: reshape(weight, node.args[0].shape)),
        stack=lambda node, copies: reshape(copies.full(0), (copies.count, *node.shape)),
        interval=like_first,
        rounding=linear_rounding,
        exact=True,
        magnifies=False,
        sparsity=lambda node, _, pattern: pattern.reindexed(pattern.index.reshape(node.shape)),
        switch=Switch.NONE,
        indices=(),
        view=True,
    )
)


# broadcast, whose argument already has the rank of the result


def _broadcast_kernel(node: Node) -> Kernel:
    return lambda x: np.broadcast_to(x, _batch_shape(x, node) + node.shape)


define(
    ArrayPrimitive(
        name="broadcast",
        kernel=_broadcast_kernel,
        absorbing_kernel=_broadcast_kernel,
        cost=lambda node: 0.0,  # it only sets strides
        rebuild=lambda node, x: broadcast(x, node.shape),
        jvp=linear_jvp,
        vjp=first_argument(lambda node, weight: total_to(weight, node.args[0].shape)),
        stack=lambda node, copies: copies.aligned(0),
        interval=like_first,
        rounding=linear_rounding,
        exact=True,
        magnifies=False,
        sparsity=same_element,
        switch=Switch.NONE,
        indices=(),
        view=True,
    )
)


# transpose, whose attribute is the permutation


def _transpose_kernel(node: Node) -> Kernel:
    axes = [axis - node.ndim for axis in node.attr]
    return lambda x: x.transpose([*range(x.ndim - node.ndim), *axes])


def _transpose_stack(node: Node, copies: Copies) -> Node:
    return transpose(copies.full(0), [0, *(axis + 1 for axis in node.attr)])


define(
    ArrayPrimitive(
        name="transpose",
        kernel=_transpose_kernel,
        absorbing_kernel=_transpose_kernel,
        cost=one_pass,
        rebuild=lambda node, x: transpose(x, node.attr),
        jvp=linear_jvp,
        vjp=first_argument(lambda node, weight: transpose(weight, np.argsort(node.attr).tolist())),
        stack=_transpose_stack,
        interval=like_first,
        rounding=linear_rounding,
        exact=True,
        magnifies=False,
        sparsity=lambda node, _, pattern: pattern.reindexed(pattern.index.transpose(node.attr)),
        switch=Switch.NONE,
        indices=(),
        view=True,
    )
)


# Indices, which take and scatter share


def _as_positions(index: Array, size: int) -> Array:
    """Turn floats into positions. One out of range belongs to a row whose guard rejects it."""
    return np.clip(np.nan_to_num(index), 0, size - 1).astype(np.intp)


def _stacked_index(copies: Copies, size: int) -> Node:
    """Return the index into stacked arrays of ``size``, with each copy kept to its own array."""
    index = apply("minimum", apply("maximum", copies.full(1), 0.0), size - 1.0)
    starts = size * np.arange(copies.count)
    return index + starts.reshape((-1,) + (1,) * copies.node.args[1].ndim)


def _possible_positions(index: Node, size: int) -> Array | None:
    """Return the positions (classes, ...) that an index can hold, or None if any might be.

    An index that varies is taken to be a function of class numbers, each of which only chooses
    within its own row. So it is enough to give every row each class in turn.
    """
    if index.op == "constant":
        return index.value[None].astype(np.intp)
    symbols = [node for node in walk([index]) if node.op == "symbol"]
    program = Program([index], symbols)
    found: list[Array] = []
    for number in range(_MOST_CLASSES):
        (value,) = program(*(np.full(x.shape, float(number)) for x in symbols))
        last = _as_positions(value, size)
        found.append(last)
        if len(found) > _SETTLED and all((x == last).all() for x in found[-_SETTLED:]):
            has_moved = (found[0] != last).any()
            return np.stack(found) if has_moved else None
    return None


# take(x, index)


def _take_kernel(node: Node) -> Kernel:
    source, index = node.args

    def take_varying(x: Array, where: Array) -> Array:
        x = _flat(x, source)
        where = _as_positions(_flat(where, index), source.size)
        batch = np.broadcast_shapes(x.shape[:-1], where.shape[:-1])
        x = np.broadcast_to(x, (*batch, source.size))
        where = np.broadcast_to(where, (*batch, index.size))
        return np.take_along_axis(x, where, -1).reshape(batch + node.shape)

    if index.op != "constant":
        return take_varying
    known = index.value.astype(np.intp).ravel()
    contiguous = known.size > 0 and (np.diff(known) == 1).all()
    span = slice(known[0], known[-1] + 1) if contiguous else None

    def take_known(x: Array, _: Array) -> Array:
        x = _flat(x, source)
        taken = x[..., span] if span else x.take(known, -1)
        return taken.reshape(x.shape[:-1] + node.shape)

    return take_known


def _take_vjp(node: Node, weight: Node) -> Node:
    source, index = node.args
    return scatter(weight, index, source.shape)


def _take_stack(node: Node, copies: Copies) -> Node:
    source = node.args[0]
    if copies.stacked[0] is None:
        return take(source, copies.full(1))
    return take(copies.full(0), _stacked_index(copies, source.size))


def _take_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    if position == 1:
        return pattern
    source, index = node.args
    places = _possible_positions(index, source.size)
    if places is None:
        return pattern.merged()
    return pattern.gathered(pattern.index.ravel()[places], positions(node.shape), node.shape)


define(
    ArrayPrimitive(
        name="take",
        kernel=_take_kernel,
        absorbing_kernel=_take_kernel,
        cost=lambda node: node.size + CALL_COST,
        rebuild=lambda node, x, index: take(x, index),
        jvp=linear_jvp,
        vjp=first_argument(_take_vjp),
        stack=_take_stack,
        interval=like_first,
        rounding=linear_rounding,
        exact=True,
        magnifies=False,
        sparsity=_take_sparsity,
        switch=Switch.NONE,
        indices=(1,),
        view=True,
    )
)


# scatter(x, index), the transpose of take


def _scatter_kernel(node: Node) -> Kernel:
    source, index = node.args
    known = index.value.astype(np.intp).ravel() if index.op == "constant" else None

    def assign(x: Array, _: Array) -> Array:
        x = _flat(x, source)
        result = np.zeros((*x.shape[:-1], node.size))
        result[..., known] = x
        return result.reshape(x.shape[:-1] + node.shape)

    def add_up(x: Array, where: Array) -> Array:
        where = _as_positions(_flat(where, index), node.size) if known is None else known
        x, where = np.broadcast_arrays(_flat(x, source), where)
        batch = x.shape[:-1]
        members = prod(batch)
        if members > 1:  # one count serves the whole batch, if each member has bins of its own
            where = where + node.size * np.arange(members).reshape((*batch, 1))
        sums = np.bincount(where.ravel(), x.ravel(), members * node.size)
        return sums.reshape(batch + node.shape)

    distinct = known is not None and known.size <= node.size and len(np.unique(known)) == known.size
    return assign if distinct else add_up


def _scatter_stack(node: Node, copies: Copies) -> Node:
    return scatter(copies.full(0), _stacked_index(copies, node.size), (copies.count, *node.shape))


def _scatter_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    places = _possible_positions(node.args[1], node.size)
    if places is None:
        return pattern.merged()
    return pattern.gathered(pattern.index, places, node.shape)


define(
    ArrayPrimitive(
        name="scatter",
        kernel=_scatter_kernel,
        absorbing_kernel=_scatter_kernel,
        cost=one_pass,
        rebuild=lambda node, x, index: scatter(x, index, node.shape),
        jvp=linear_jvp,
        vjp=first_argument(lambda node, weight: take(weight, node.args[1])),
        stack=_scatter_stack,
        interval=positive_if_first_is,
        rounding=linear_rounding,
        exact=False,
        magnifies=False,
        sparsity=_scatter_sparsity,
        switch=Switch.NONE,
        indices=(1,),
        view=False,
    )
)


# concat, of vectors


def _ends(node: Node) -> list[int]:
    return list(accumulate(part.size for part in node.args))


def _concat_kernel(node: Node) -> Kernel:
    ends = _ends(node)

    def concatenate(*parts: Array) -> Array:
        batch = np.broadcast_shapes(*{part.shape[:-1] for part in parts})
        result = np.empty(batch + node.shape, bool if node.boolean else float)
        for part, end in zip(parts, ends):
            result[..., end - part.shape[-1] : end] = part
        return result

    return concatenate


def _concat_vjp(node: Node, wanted: Sequence[int], weight: Node) -> list[Node]:
    ends = _ends(node)  # found once, since a time series may have thousands of parts
    return [take(weight, np.arange(ends[k] - node.args[k].size, ends[k])) for k in wanted]


def _concat_sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    before = sum(part.size for part in node.args[:position])
    after = node.size - before - node.args[position].size
    return pattern.reindexed(np.pad(pattern.index, (before, after)))


define(
    ArrayPrimitive(
        name="concat",
        kernel=_concat_kernel,
        absorbing_kernel=_concat_kernel,
        cost=one_pass,
        rebuild=lambda node, *parts: concat(parts),
        jvp=lambda node, tangents: concat([tangents.of(part) for part in node.args]),
        vjp=_concat_vjp,
        stack=lambda node, copies: join([copies.full(k) for k in range(len(node.args))], 1),
        interval=hull,
        rounding=lambda node, variances: concat(variances),
        exact=True,
        magnifies=False,
        sparsity=_concat_sparsity,
        switch=Switch.NONE,
        indices=(),
        view=False,
    )
)
