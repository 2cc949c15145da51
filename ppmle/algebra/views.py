"""Constructors of the operations that only move elements about.

Each gives its result in a canonical form, so that equal arrangements are usually one node and the
rewrites have few patterns to look for.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ppmle.algebra.node import Node, Operand, Shape, constant, make
from ppmle.core.likelihood import Array


def reshape(x: Node, shape: Shape) -> Node:
    """Return the same elements, in row-major order, in another shape."""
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
        # The broadcast is kept outermost, where ``unbroadcast`` can see it.
        source = x.args[0]
        if source.size == 1:
            return broadcast(reshape(source, ()), shape)
        if _squeezed(shape) == _squeezed(x.shape):
            lengths = iter(own for own, full in zip(source.shape, x.shape) if full != 1)
            compact = tuple(1 if n == 1 else next(lengths) for n in shape)
            return broadcast(reshape(source, compact), shape)
    return make("reshape", [x], shape, boolean=x.boolean)


def _squeezed(shape: Shape) -> list[int]:
    return [n for n in shape if n != 1]


def flatten(x: Node) -> Node:
    """Return the elements as a vector."""
    return reshape(x, (x.size,))


def with_rank(x: Node, ndim: int) -> Node:
    """Add leading axes of length one, until there are ``ndim``."""
    return reshape(x, (1,) * (ndim - x.ndim) + x.shape)


def broadcast(x: Node, shape: Shape) -> Node:
    """Repeat ``x`` to fill ``shape``, by NumPy's rules."""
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
        # NumPy repeats an axis by giving it a stride of zero.
        once = tuple(slice(None) if stride else slice(1) for stride in x.attr.strides)
        return constant(x.attr[once])
    return x


def transpose(x: Node, axes: Sequence[int]) -> Node:
    """Permute the axes, so that axis k of the result is axis ``axes[k]`` of ``x``."""
    shape = tuple(x.shape[axis] for axis in axes)
    long_axes = [axis for axis in axes if x.shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return reshape(x, shape)
    if x.op == "transpose":
        return transpose(x.args[0], [x.attr[axis] for axis in axes])
    if x.op == "broadcast":
        return broadcast(transpose(x.args[0], axes), shape)
    return make("transpose", [x], shape, tuple(axes), boolean=x.boolean)


def swap(x: Node) -> Node:
    """Exchange the last two axes."""
    return transpose(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])


def positions(shape: Shape) -> Array:
    """Number the elements of an array of this shape, in row-major order."""
    return np.arange(prod(shape)).reshape(shape)


def take(x: Node, index: Operand) -> Node:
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
        simpler = _take_known(x, index.value.astype(np.intp))
        if simpler is not None:
            return simpler
    return make("take", [x, index], index.shape, boolean=x.boolean)


def _take_known(x: Node, index: Array) -> Node | None:
    """Simplify a ``take`` whose positions are known, or return None."""
    if index.size == x.size and (index.ravel() == np.arange(x.size)).all():
        return reshape(x, index.shape)
    if x.op == "broadcast":
        origins = np.broadcast_to(positions(x.args[0].shape), x.shape)
    elif x.op == "take" and x.args[1].op == "constant" and index.size <= x.size:
        origins = x.args[1].value
    elif x.op == "concat":
        return _take_from_parts(x.args, index)
    else:
        return None
    return take(x.args[0], origins.flat[index.ravel()].reshape(index.shape))


def _take_from_parts(parts: Sequence[Node], index: Array) -> Node | None:
    """Take from a concatenation without the parts that are not read; None if all are."""
    sizes = np.array([part.size for part in parts])
    starts = np.cumsum(sizes) - sizes
    owner = np.searchsorted(starts, index, side="right") - 1
    is_read = np.bincount(owner.ravel(), minlength=len(sizes)) > 0
    if is_read.all():
        return None
    kept = concat([part for part, read in zip(parts, is_read) if read])
    kept_starts = np.cumsum(np.where(is_read, sizes, 0)) - sizes
    return take(kept, index - starts[owner] + kept_starts[owner])


def subscript(x: Node, key: Any) -> Node:
    """Return ``x[key]``, for any constant key that NumPy accepts."""
    return take(x, positions(x.shape)[key])


def scatter(x: Node, index: Operand, shape: Shape) -> Node:
    """Add each element of ``x`` into an array of zeros, at the flat positions ``index``."""
    index = constant(index)
    if x.number == 0 or x.size == 0:
        return constant(0.0, shape)
    return make("scatter", [broadcast(x, index.shape), index], shape)


def concat(parts: Sequence[Node]) -> Node:
    """Flatten the parts and join them."""
    flat = [flatten(part) for part in parts if part.size]
    if not flat:
        return constant(np.zeros(0))
    if len(flat) == 1:
        return flat[0]
    size = sum(part.size for part in flat)
    return make("concat", flat, (size,), boolean=all(part.boolean for part in flat))


def join(parts: Sequence[Node], axis: int) -> Node:
    """Concatenate along an axis."""
    starts = np.cumsum([0] + [part.size for part in parts])
    numbered = [start + positions(part.shape) for start, part in zip(starts, parts)]
    return take(concat(parts), np.concatenate(numbered, axis))
