"""Translations of the Ops that give shapes, or that move elements without changing them.

Indexing is not interpreted: the Op is run on an array of positions, which shows where each element
goes (see ``ppmle.reader.pytensor_ops``). An index that depends on a symbol, as a latent class or
the data of a categorical variable does, takes a few such runs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import subtensor

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, Shape, constant
from ppmle.algebra.reductions import every
from ppmle.reader import compat
from ppmle.reader.pytensor_ops import (
    READ_OPS,
    REARRANGING_OPS,
    WRITE_OPS,
    dimshuffle_steps,
    op_name,
    perform,
    positions,
    source_positions,
)
from ppmle.reader.tracing.checks import Check
from ppmle.reader.tracing.tracer import Tracer, concrete, translates

# Indices that depend on a symbol are compared in pairs, for repeats. More than this may not repeat.
_MOST_COMPARED = 300


@translates("Shape")
def _shape(tracer: Tracer, node: Apply) -> Node:
    return constant(np.array(tracer.shape(node.inputs[0]), float))


@translates("Shape_i")
def _length(tracer: Tracer, node: Apply) -> Node:
    return constant(tracer.shape(node.inputs[0])[node.op.i])


@translates("DimShuffle")
def _dimshuffle(tracer: Tracer, node: Apply, x: Node) -> Node:
    order, shape = dimshuffle_steps(node.op, x.shape)
    return views.reshape(views.transpose(x, order), shape)


@translates("Reshape")
def _reshape(tracer: Tracer, node: Apply, x: Node, shape: Node) -> Node:
    # NumPy works out any length of -1, on an array whose elements take no memory.
    empty = np.empty(x.shape, dtype=[])
    return views.reshape(x, empty.reshape(concrete(shape, node.inputs[1])).shape)


@translates("Alloc")
def _fill(tracer: Tracer, node: Apply, value: Node, *lengths: Node) -> Node:
    return views.broadcast(value, tuple(map(tracer.integer, node.inputs[1:])))


@translates("AllocEmpty")
def _empty(tracer: Tracer, node: Apply, *lengths: Node) -> Node:
    return views.broadcast(constant(0.0), tuple(map(tracer.integer, node.inputs)))


@translates("MakeVector")
def _make_vector(tracer: Tracer, node: Apply, *elements: Node) -> Node:
    return views.concat(elements)


@translates("Join")
def _join(tracer: Tracer, node: Apply, *args: Node) -> Node:
    axis, tensors = compat.join_axis(node)
    return views.join([tracer(x) for x in tensors], tracer.integer(axis))


@translates(*REARRANGING_OPS)
def _rearrange(tracer: Tracer, node: Apply, x: Node, *rest: Any) -> list[Node]:
    """Translate an Op that moves the elements of ``x``, in a way that depends on no symbol."""
    settings = [concrete(value, variable) for value, variable in zip(rest, node.inputs[1:])]
    if x.op == "constant":
        return [constant(output) for output in perform(node, [x.value, *settings])]
    return [views.take(x, sources) for sources in source_positions(node, x.shape, settings)]


@translates(*READ_OPS)
def _read(tracer: Tracer, node: Apply, x: Node, *indices: Any) -> Node | list[Node]:
    if any(_is_symbolic(index) for index in indices):
        return views.take(x, _positions_read(tracer, node, x.shape, indices))
    return _rearrange(tracer, node, x, *indices)


def _is_symbolic(index: Any) -> bool:
    """Return whether this is an integer index that depends on a symbol."""
    return isinstance(index, Node) and index.op != "constant" and not index.boolean


def _positions_read(tracer: Tracer, node: Apply, shape: Shape, indices: Sequence[Any]) -> Node:
    """Return the flat positions that ``node`` reads from an array of this shape.

    They are linear in the indices: the positions with every symbolic index at zero, plus each
    such index times the stride of its axis.
    """
    settings = []
    for index, variable in zip(indices, node.inputs[1:]):
        trial = constant(0.0, index.shape) if _is_symbolic(index) else index
        settings.append(concrete(trial, variable))

    def read_with(array: np.ndarray, slot: int, index: Any) -> np.ndarray:
        return perform(node, [array, *settings[:slot], index, *settings[slot + 1 :]])[0]

    at_zero = source_positions(node, shape, settings)[0]
    result = constant(at_zero)
    for slot, index in enumerate(indices):
        if not _is_symbolic(index):
            continue
        # Moving the index from the first element to the last shows which axis it is for.
        at_last = read_with(positions(shape), slot, settings[slot] - 1)
        if at_last.shape != at_zero.shape:
            concrete(index, node.inputs[1 + slot])  # raises, since this is the end of a slice
        offsets = np.unravel_index(at_last.flat[0] - at_zero.flat[0], shape)
        if not any(offsets):  # the axis has one element
            continue
        axis = int(np.argmax(offsets))
        # Which element of the index decides each element of the result.
        deciding = read_with(_counting(shape, axis, index.size), slot, positions(index.shape)[()])
        for in_range in (apply("ge", index, -shape[axis]), apply("gt", shape[axis], index)):
            tracer.checks.append(Check(in_range))
        from_start = where(apply("gt", 0.0, index), index + shape[axis], index)
        stride = np.prod(shape[axis + 1 :])
        result = result + stride * views.take(from_start, deciding)
    return result


def _counting(shape: Shape, axis: int, length: int) -> np.ndarray:
    """Return an array that counts to ``length`` along ``axis``, and is otherwise of ``shape``."""
    before = shape[:axis]
    after = shape[axis + 1 :]
    counts = np.arange(length).reshape((length,) + (1,) * len(after))
    return np.broadcast_to(counts, (*before, length, *after))


@translates(*WRITE_OPS)
def _write(tracer: Tracer, node: Apply, x: Node, y: Node, *indices: Any) -> Node:
    """Translate ``x[indices] = y`` or ``x[indices] += y``."""
    reading = _reading_op(node.op).make_node(node.inputs[0], *node.inputs[2:])
    targets = _positions_read(tracer, reading, x.shape, indices)
    spare_axes = max(y.ndim - targets.ndim, 0)
    y = views.broadcast(views.reshape(y, y.shape[spare_axes:]), targets.shape)
    if not node.op.set_instead_of_inc:
        if not getattr(node.op, "ignore_duplicates", False):
            return x + views.scatter(y, targets, x.shape)
        y = views.take(x, targets) + y  # and then, as in NumPy, the last write stands
    if targets.op == "constant":
        sources = np.arange(x.size)
        sources[targets.value.astype(int).ravel()] = x.size + np.arange(y.size)
        return views.take(views.concat([x, y]), sources.reshape(x.shape))
    hits = views.scatter(constant(1.0), targets, x.shape)
    if targets.size <= _MOST_COMPARED:
        y = where(_is_last_write(targets), y, 0.0)
    else:
        tracer.checks.append(Check(apply("ge", 1.0, hits)))
    return where(hits, views.scatter(y, targets, x.shape), x)


def _is_last_write(targets: Node) -> Node:
    """Mark the targets that no later one repeats."""
    same = apply("eq", views.reshape(targets, (targets.size, 1)), views.flatten(targets))
    is_later = constant(~np.tri(targets.size, dtype=bool))
    return views.reshape(every(apply("not", apply("and", same, is_later)), [1]), targets.shape)


def _reading_op(writer: Op) -> Op:
    """Return the Op that reads the elements that ``writer`` writes."""
    match op_name(writer):
        case "IncSubtensor":
            return subtensor.Subtensor(writer.idx_list)
        case "AdvancedIncSubtensor":
            return compat.advanced_subtensor(writer)
    return subtensor.AdvancedSubtensor1()
