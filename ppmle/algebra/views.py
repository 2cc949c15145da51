"""Operations that only move elements about."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ppmle.algebra.node import Node, Shape, constant, make


def reshape(x: Node, shape: Shape) -> Node:
    shape = tuple(shape)
    if prod(shape) != x.size:
        raise ValueError(f"cannot reshape {x.shape} into {shape}")
    if x.shape == shape:
        return x
    if x.number is not None:
        return constant(x.attr, shape)
    if x.op == "reshape":
        return reshape(x.args[0], shape)
    if x.op == "broadcast":
        source = x.args[0]
        if source.size == 1:
            return broadcast(reshape(source, ()), shape)
        if [n for n in shape if n != 1] == [n for n in x.shape if n != 1]:
            kept = iter(m for m, n in zip(source.shape, x.shape) if n != 1)
            return broadcast(
                reshape(source, tuple(1 if n == 1 else next(kept) for n in shape)), shape
            )
    return make("reshape", [x], shape, boolean=x.boolean)


def flatten(x: Node) -> Node:
    return reshape(x, (x.size,))


def with_rank(x: Node, ndim: int) -> Node:
    """Add leading axes of length one."""
    return reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def broadcast(x: Node, shape: Shape) -> Node:
    shape = tuple(shape)
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"cannot broadcast {x.shape} to {shape}")
    if x.number is not None:
        return constant(x.attr, shape)
    x = with_rank(unbroadcast(x), len(shape))
    if x.shape == shape:
        return x
    if x.op == "constant":
        return constant(x.attr, shape)
    return make("broadcast", [x], shape, boolean=x.boolean)


def unbroadcast(x: Node) -> Node:
    """Return the smallest known node that broadcasts to ``x``."""
    if x.op == "broadcast":
        return x.args[0]
    if x.number is not None:
        return constant(x.attr) if x.shape else x
    if x.op == "constant" and 0 in x.attr.strides and x.size:
        return constant(x.attr[tuple(slice(None if s else 1) for s in x.attr.strides)])
    return x


def transpose(x: Node, axes: Sequence[int]) -> Node:
    shape = tuple(x.shape[axis] for axis in axes)
    long = [axis for axis in axes if x.shape[axis] != 1]
    if long == sorted(long):
        return reshape(x, shape)
    if x.op == "transpose":
        return transpose(x.args[0], [x.attr[axis] for axis in axes])
    if x.op == "broadcast":
        return broadcast(transpose(x.args[0], axes), shape)
    return make("transpose", [x], shape, tuple(axes), boolean=x.boolean)


def swap(x: Node) -> Node:
    """Exchange the last two axes."""
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def positions(shape: Shape) -> np.ndarray:
    """Number the elements of an array of this shape."""
    return np.arange(prod(shape)).reshape(shape)


def take(x: Node, index: Any) -> Node:
    """Return the elements at the flat positions ``index``, in the shape of ``index``."""
    index = constant(index)
    if index.size == 0:
        return constant(np.zeros(index.shape, bool if x.boolean else float))
    if x.number is not None:
        return constant(x.attr, index.shape)
    if x.op == "reshape":
        return take(x.args[0], index)
    if x.size == 1:
        return broadcast(reshape(x, ()), index.shape)
    if index.op == "constant":
        if index.number is not None and index.shape:  # so that a single element has one form
            return broadcast(take(x, index.number), index.shape)
        if (simpler := _take_fixed(x, index.value.astype(np.intp))) is not None:
            return simpler
    return make("take", [x, index], index.shape, boolean=x.boolean)


def _take_fixed(x: Node, index: np.ndarray) -> Node | None:
    if index.size == x.size and (index.ravel() == np.arange(x.size)).all():
        return reshape(x, index.shape)
    if x.op == "broadcast":
        inner = np.broadcast_to(positions(x.args[0].shape), x.shape)
        return take(x.args[0], inner.flat[index.ravel()].reshape(index.shape))
    if x.op == "take" and x.args[1].op == "constant" and index.size <= x.size:
        return take(x.args[0], x.args[1].value.flat[index.ravel()].reshape(index.shape))
    if x.op == "concat":
        sizes = np.array([part.size for part in x.args])
        starts = np.cumsum(sizes) - sizes
        owner = np.searchsorted(starts, index, side="right") - 1
        used = np.bincount(owner.ravel(), minlength=len(sizes)) > 0
        if not used.all():
            moved = np.cumsum(sizes * used) - sizes
            kept = concat([part for part, use in zip(x.args, used) if use])
            return take(kept, index - starts[owner] + moved[owner])
    return None


def subscript(x: Node, key: Any) -> Node:
    """Return ``x[key]``."""
    return take(x, positions(x.shape)[key])


def scatter(x: Node, index: Any, shape: Shape) -> Node:
    """Add each element of ``x`` into an array of zeros, at the flat positions ``index``."""
    index = constant(index)
    if x.number == 0 or x.size == 0:
        return constant(0.0, shape)
    return make("scatter", [broadcast(x, index.shape), index], shape)


def concat(parts: Sequence[Node]) -> Node:
    """Flatten the parts and join them."""
    flat = [flatten(part) for part in parts if part.size]
    if len(flat) <= 1:
        return flat[0] if flat else constant(np.zeros(0))
    size = sum(part.size for part in flat)
    return make("concat", flat, (size,), boolean=all(part.boolean for part in flat))


def join(parts: Sequence[Node], axis: int) -> Node:
    """Concatenate along an axis."""
    starts = np.cumsum([0] + [part.size for part in parts])
    numbered = [start + positions(part.shape) for start, part in zip(starts, parts)]
    return take(concat(parts), np.concatenate(numbered, axis))
