"""Constructors of sums, maxima and matrix products.

Reductions keep their axes, with length one. ``axes=None`` means all of them.
"""

from collections.abc import Iterable
from math import prod

import numpy as np

from ppmle.algebra.arithmetic import apply, number, truth
from ppmle.algebra.node import Node, Shape, constant, make
from ppmle.algebra.views import broadcast, reshape, unbroadcast, with_rank

Axes = Iterable[int] | None


def _reduced(x: Node, axes: Axes) -> tuple[tuple[int, ...], Shape]:
    """Return those of the axes whose length is not one already, and the shape of the result."""
    chosen = range(x.ndim) if axes is None else sorted(axis % x.ndim for axis in axes)
    long_axes = tuple(axis for axis in chosen if x.shape[axis] != 1)
    return long_axes, tuple(1 if axis in long_axes else n for axis, n in enumerate(x.shape))


def _constant_along(x: Node, axes: Iterable[int]) -> bool:
    return all(x.shape[axis] == 1 for axis in axes)


def total(x: Node, axes: Axes = None) -> Node:
    """Sum over axes, taking outside the sum whatever does not vary along them."""
    x = number(x)
    axes, shape = _reduced(x, axes)
    if not axes:
        return x
    if x.size == 0:
        return constant(0.0, shape)
    core = unbroadcast(x)
    if core.shape != x.shape:
        core = with_rank(core, x.ndim)
        repeats = prod(x.shape[axis] for axis in axes if core.shape[axis] == 1)
        return broadcast(float(repeats) * total(core, axes), shape)
    if x.op == "reshape" and prod(shape) == 1:
        return reshape(total(x.args[0]), shape)
    if x.op == "neg":
        return -total(x.args[0], axes)
    if x.op in ("mul", "div", "times"):
        a, b = (with_rank(arg, x.ndim) for arg in x.args)
        if _constant_along(b, axes):
            return apply(x.op, total(a, axes), b)
        if x.op != "div" and _constant_along(a, axes):
            return apply(x.op, a, total(b, axes))
        if x.op == "mul":
            return _inner(a, b, axes, shape)
    return make("sum", [x], shape, axes)


def _inner(a: Node, b: Node, axes: tuple[int, ...], shape: Shape) -> Node:
    """Sum a × b, first looking one level further for a factor to take outside."""
    for first, second in ((a, b), (b, a)):
        if first.op in ("mul", "div"):
            left, right = (with_rank(arg, first.ndim) for arg in first.args)
            if _constant_along(right, axes):
                return apply(first.op, total(left * second, axes), right)
            if first.op == "mul" and _constant_along(left, axes):
                return left * total(right * second, axes)
    return make("inner", [a, b], shape, axes)


def total_to(x: Node, shape: Shape) -> Node:
    """Sum ``x`` down to a shape that broadcasts to it."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(total(x, [axis for axis, n in enumerate(padded) if n == 1]), shape)


def scalar_total(x: Node) -> Node:
    """Return the sum of all the elements, with no axes."""
    return reshape(total(x), ())


def _extreme(op: str, x: Node, axes: Axes, empty: float | bool) -> Node:
    """Build a reduction that repeated elements do not change; ``empty`` is that of nothing."""
    axes, shape = _reduced(x, axes)
    if x.size == 0:
        return constant(empty, shape)
    core = with_rank(unbroadcast(x), x.ndim)
    axes, core_shape = _reduced(core, axes)
    if axes:
        core = make(op, [core], core_shape, axes, boolean=core.boolean)
    return broadcast(core, shape)


def largest(x: Node, axes: Axes = None) -> Node:
    """Return the maximum over axes."""
    return _extreme("max", number(x), axes, -np.inf)


def smallest(x: Node, axes: Axes = None) -> Node:
    """Return the minimum over axes."""
    return -largest(-x, axes)


def every(x: Node, axes: Axes = None) -> Node:
    """Return whether all the elements along the axes are true."""
    return _extreme("all", truth(x), axes, True)


def logsumexp(x: Node, axes: Axes = None) -> Node:
    """Return log Σ exp(x) over axes, without overflow."""
    axes, shape = _reduced(x, axes)
    return make("logsumexp", [number(x)], shape, axes) if axes else x


def cumsum(x: Node, axis: int, *, backwards: bool = False) -> Node:
    """Return the running sums along an axis, from its start or, ``backwards``, from its end."""
    if x.shape[axis] == 1 or x.number == 0:
        return x
    return make("cumsum", [number(x)], x.shape, (axis % x.ndim, backwards))


def matmul(a: Node, b: Node) -> Node:
    """Multiply the matrices in the last two axes. The other axes broadcast."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.number == 0 or b.number == 0 or a.shape[-1] == 0:
        return constant(0.0, shape)
    if a.shape[-1] == 1:
        return a * b
    return make("matmul", [with_rank(number(x), len(shape)) for x in (a, b)], shape)
