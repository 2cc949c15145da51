"""Sums, maxima and matrix products. Reductions keep their axes, with length one."""

from collections.abc import Iterable
from math import prod

import numpy as np

from ppmle.algebra.arithmetic import apply, number, truth
from ppmle.algebra.node import Node, Shape, constant, make
from ppmle.algebra.views import broadcast, reshape, unbroadcast, with_rank

Axes = Iterable[int] | None


def _long_axes(x: Node, axes: Axes) -> tuple[tuple[int, ...], Shape]:
    chosen = range(x.ndim) if axes is None else sorted(axis % x.ndim for axis in axes)
    long = tuple(axis for axis in chosen if x.shape[axis] != 1)
    return long, tuple(1 if axis in long else n for axis, n in enumerate(x.shape))


def constant_along(x: Node, axes: Iterable[int], ndim: int) -> bool:
    """Whether ``x``, as an operand of rank ``ndim``, has length one on these axes."""
    return all(axis < ndim - x.ndim or x.shape[axis - ndim] == 1 for axis in axes)


def total(x: Node, axes: Axes = None) -> Node:
    """Sum over axes, taking outside the sum whatever does not vary along them."""
    x = number(x)
    long, shape = _long_axes(x, axes)
    if not long:
        return x
    if x.size == 0:
        return constant(0.0, shape)
    if (core := unbroadcast(x)).shape != x.shape:
        core = with_rank(core, x.ndim)
        repeats = prod(x.shape[axis] for axis in long if core.shape[axis] == 1)
        return broadcast(float(repeats) * total(core, long), shape)
    if x.op == "reshape" and prod(shape) == 1:
        return reshape(total(x.args[0]), shape)
    if x.op == "neg":
        return -total(x.args[0], long)
    if x.op in ("mul", "div", "times"):
        a, b = (with_rank(arg, x.ndim) for arg in x.args)
        if constant_along(b, long, x.ndim):
            return apply(x.op, total(a, long), b)
        if x.op != "div" and constant_along(a, long, x.ndim):
            return apply(x.op, a, total(b, long))
        if x.op == "mul":
            return _inner(a, b, long, shape)
    return make("sum", [x], shape, long)


def _inner(a: Node, b: Node, axes: tuple[int, ...], shape: Shape) -> Node:
    for first, second in ((a, b), (b, a)):
        if first.op in ("mul", "div"):
            left, right = (with_rank(arg, first.ndim) for arg in first.args)
            if constant_along(right, axes, first.ndim):
                return apply(first.op, total(left * second, axes), right)
            if first.op == "mul" and constant_along(left, axes, first.ndim):
                return left * total(right * second, axes)
    return make("inner", [a, b], shape, axes)


def total_to(x: Node, shape: Shape) -> Node:
    """Sum ``x`` down to a shape that broadcasts to it."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(total(x, [axis for axis, n in enumerate(padded) if n == 1]), shape)


def scalar_total(x: Node) -> Node:
    return reshape(total(x), ())


def _extreme(op: str, x: Node, axes: Axes, empty: float | bool) -> Node:
    long, shape = _long_axes(x, axes)
    if x.size == 0:
        return constant(empty, shape)
    x = with_rank(unbroadcast(x), x.ndim)
    long, compact = _long_axes(x, long)
    return broadcast(make(op, [x], compact, long, boolean=x.boolean) if long else x, shape)


def largest(x: Node, axes: Axes = None) -> Node:
    return _extreme("max", number(x), axes, -np.inf)


def smallest(x: Node, axes: Axes = None) -> Node:
    return -largest(-x, axes)


def every(x: Node, axes: Axes = None) -> Node:
    return _extreme("all", truth(x), axes, True)


def logsumexp(x: Node, axes: Axes = None) -> Node:
    long, shape = _long_axes(x, axes)
    return make("logsumexp", [number(x)], shape, long) if long else x


def cumsum(x: Node, axis: int, *, backwards: bool = False) -> Node:
    if x.shape[axis] == 1 or x.number == 0:
        return x
    return make("cumsum", [number(x)], x.shape, (axis % x.ndim, backwards))


def matmul(a: Node, b: Node) -> Node:
    """Multiply the matrices in the last two axes."""
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if a.number == 0 or b.number == 0 or a.shape[-1] == 0:
        return constant(0.0, shape)
    if a.shape[-1] == 1:
        return a * b
    return make("matmul", [with_rank(number(x), len(shape)) for x in (a, b)], shape)
