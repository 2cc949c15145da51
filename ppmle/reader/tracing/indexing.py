"""Translations of the Ops that rearrange elements.

Running such an Op on an array of positions shows where each element goes, whatever the kind of
index and whatever the version of PyTensor.
"""

from typing import Any

import numpy as np
from pytensor.tensor import subtensor

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.reader import compat
from ppmle.reader.tracing.tracer import Tracer, concrete, perform, translates


@translates("Shape")
def _shape(tracer: Tracer, node: Any) -> Node:
    return constant(np.array(tracer.shape(node.inputs[0]), float))


@translates("Shape_i")
def _length(tracer: Tracer, node: Any) -> Node:
    return constant(tracer.shape(node.inputs[0])[node.op.i])


@translates("DimShuffle")
def _dimshuffle(tracer: Tracer, node: Any, x: Node) -> Node:
    kept = [axis for axis in node.op.new_order if axis != "x"]
    moved = views.transpose(x, kept + [axis for axis in range(x.ndim) if axis not in kept])
    return views.reshape(moved, tuple(1 if a == "x" else x.shape[a] for a in node.op.new_order))


@translates("Reshape")
def _reshape(tracer: Tracer, node: Any, x: Node, shape: Node) -> Node:
    wanted = concrete(shape, node.inputs[1])
    return views.reshape(x, np.empty(x.shape, dtype=[]).reshape(wanted).shape)


@translates("Alloc", "AllocEmpty")
def _alloc(tracer: Tracer, node: Any, *args: Node) -> Node:
    first = int(type(node.op).__name__ == "Alloc")
    shape = tuple(int(concrete(n, v)) for n, v in zip(args[first:], node.inputs[first:]))
    return views.broadcast(args[0] if first else constant(0.0), shape)


@translates("MakeVector")
def _make_vector(tracer: Tracer, node: Any, *args: Node) -> Node:
    return views.concat(args)


@translates("Join")
def _join(tracer: Tracer, node: Any, *args: Node) -> Node:
    axis, tensors = compat.join_axis(node)
    axis = axis if isinstance(axis, int) else int(concrete(tracer(axis), axis))
    return views.join([tracer(x) for x in tensors], axis)


@translates("ExtractDiag", "Split", "Repeat")
def _rearrange(tracer: Tracer, node: Any, x: Node, *rest: Any) -> list[Node]:
    settings = [concrete(value, v) for value, v in zip(rest, node.inputs[1:])]
    if x.op == "constant":
        return [constant(part) for part in perform(node, [x.value, *settings])]
    return [views.take(x, part) for part in perform(node, [views.positions(x.shape), *settings])]


@translates("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
def _read(tracer: Tracer, node: Any, x: Node, *indices: Any) -> Any:
    if any(_varies(index) for index in indices):
        return views.take(x, _targets(node, x, indices))
    return _rearrange(tracer, node, x, *indices)


def _varies(index: Any) -> bool:
    return isinstance(index, Node) and index.op != "constant" and not index.boolean


def _targets(node: Any, x: Node, indices: tuple[Any, ...]) -> Node:
    """Return the flat positions that ``node`` reads from ``x``; the indices may vary."""
    moving = [k for k, index in enumerate(indices) if _varies(index)]
    settings = [
        concrete(constant(0.0, index.shape) if k in moving else index, v)
        for k, (index, v) in enumerate(zip(indices, node.inputs[1:]))
    ]

    def read(array: np.ndarray, k: int = -1, index: Any = None) -> np.ndarray:
        return perform(node, [array, *(index if j == k else s for j, s in enumerate(settings))])[0]

    numbered = views.positions(x.shape)
    base = read(numbered)
    targets = constant(base)
    for k in moving:
        last = read(numbered, k, settings[k] - 1)
        if last.shape != base.shape:  # the end of a slice, not an index
            concrete(indices[k], node.inputs[1 + k])
        offsets = np.unravel_index(last.flat[0] - base.flat[0], x.shape)
        if not any(offsets):
            continue
        axis, index = int(np.argmax(offsets)), indices[k]
        # Lengthen that axis so that each element of the index can be told apart in the result.
        ruler = np.arange(index.size).reshape([-1 if a == axis else 1 for a in range(x.ndim)])
        ruler = np.broadcast_to(ruler, (*x.shape[:axis], index.size, *x.shape[axis + 1 :]))
        placed = read(ruler, k, views.positions(index.shape)[()])
        wrapped = where(apply("gt", 0.0, index), index + x.shape[axis], index)
        targets = targets + np.prod(x.shape[axis + 1 :]) * views.take(wrapped, placed)
    return targets


@translates("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
def _write(tracer: Tracer, node: Any, x: Node, y: Node, *indices: Any) -> Node:
    name = type(node.op).__name__
    if name == "IncSubtensor":
        reader = subtensor.Subtensor(node.op.idx_list)
    elif name == "AdvancedIncSubtensor":
        reader = compat.advanced_subtensor(node.op)
    else:
        reader = subtensor.AdvancedSubtensor1()
    targets = _targets(reader.make_node(node.inputs[0], *node.inputs[2:]), x, indices)
    y = views.broadcast(views.reshape(y, y.shape[max(y.ndim - targets.ndim, 0) :]), targets.shape)
    if not node.op.set_instead_of_inc:
        return x + views.scatter(y, targets, x.shape)
    if targets.op == "constant":
        sources = np.arange(x.size)
        sources[targets.value.astype(int).ravel()] = x.size + np.arange(y.size)
        return views.take(views.concat([x, y]), sources.reshape(x.shape))
    hits = views.scatter(constant(1.0), targets, x.shape)
    return where(hits, views.scatter(y, targets, x.shape) / hits, x)
