"""The NumPy function behind each operation.

A value has its node's shape, after any number of batch axes; so axes are counted from the end.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special as sp

from ppmle.algebra import special

if TYPE_CHECKING:
    from ppmle.algebra.node import Node

Array = np.ndarray
Kernel = Callable[..., Any]

_FROM_NUMPY = """square sqrt exp expm1 log log1p logaddexp abs sign floor ceil trunc rint mod
    maximum minimum sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh
    where isnan isinf"""
_FROM_SCIPY = "erf erfc erfcx erfinv erfcinv gamma gammaln digamma gammainc gammaincc betainc ive"
_OWN = "sigmoid softplus log1mexp times log_gammainc log_gammaincc log_erfc polygamma"

ELEMENTWISE: dict[str, Kernel] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **{name: getattr(sp, name) for name in _FROM_SCIPY.split()},
    **{name: getattr(special, name) for name in _OWN.split()},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "ge": np.greater_equal,
    "gt": np.greater,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "float": lambda x: np.asarray(x, float),
    "frozen": lambda x: x,  # the identity, with no derivative
}

# In a derivative, a factor of exactly zero means "no effect", whatever it multiplies.
_ABSORBING = {"mul": special.absorbing_product, "div": special.absorbing_quotient}

# NumPy reduces a short last axis row by row, which is many times slower than adding its slices.
_SHORT_AXIS = 8


def kernel(node: "Node", *, absorbing: bool = False) -> Kernel:
    """Return the function from the values of a node's arguments to its own."""
    if absorbing and node.op in _ABSORBING:
        return _ABSORBING[node.op]
    if absorbing and node.op == "inner":
        add = _reduction(np.add, node)
        return lambda a, b: add(special.absorbing_product(a, b))
    return ELEMENTWISE.get(node.op) or _BUILDERS[node.op](node)


def _batch(value: Array, ndim: int) -> tuple[int, ...]:
    return value.shape[: value.ndim - ndim]


def _flat(value: Array, node: "Node") -> Array:
    return value.reshape((*_batch(value, node.ndim), node.size))


def _reshape(node: "Node") -> Kernel:
    ndim, shape = node.args[0].ndim, node.shape
    return lambda x: x.reshape(x.shape[: x.ndim - ndim] + shape)


def _broadcast(node: "Node") -> Kernel:
    return lambda x: np.broadcast_to(x, _batch(x, node.ndim) + node.shape)


def _transpose(node: "Node") -> Kernel:
    axes = [axis - node.ndim for axis in node.attr]
    return lambda x: x.transpose([*range(x.ndim - node.ndim), *axes])


def _positions(index: Array, size: int) -> Array:
    """Turn floats into positions. One out of range belongs to a row whose guard rejects it."""
    return np.clip(np.nan_to_num(index), 0, size - 1).astype(np.intp)


def _take(node: "Node") -> Kernel:
    source, index = node.args
    if index.op != "constant":

        def gather(x: Array, where: Array) -> Array:
            x, where = _flat(x, source), _positions(_flat(where, index), source.size)
            batch = np.broadcast_shapes(x.shape[:-1], where.shape[:-1])
            x, where = (np.broadcast_to(v, (*batch, v.shape[-1])) for v in (x, where))
            return np.take_along_axis(x, where, -1).reshape(batch + node.shape)

        return gather
    fixed = index.value.astype(np.intp).ravel()
    contiguous = fixed.size > 0 and (np.diff(fixed) == 1).all()
    span = slice(fixed[0], fixed[-1] + 1) if contiguous else None

    def take(x: Array, _: Array) -> Array:
        x = _flat(x, source)
        return (x[..., span] if span else x.take(fixed, -1)).reshape(x.shape[:-1] + node.shape)

    return take


def _scatter(node: "Node") -> Kernel:
    source, index = node.args
    fixed = index.value.astype(np.intp).ravel() if index.op == "constant" else None
    distinct = fixed is not None and fixed.size <= node.size and len(np.unique(fixed)) == fixed.size

    def scatter(x: Array, where: Array) -> Array:
        x = _flat(x, source)
        if distinct:
            result = np.zeros((*x.shape[:-1], node.size))
            result[..., fixed] = x
            return result.reshape(x.shape[:-1] + node.shape)
        where = _positions(_flat(where, index), node.size) if fixed is None else fixed
        x, where = np.broadcast_arrays(x, where)
        batch = x.shape[:-1]
        if prod(batch) > 1:
            where = where + node.size * np.arange(prod(batch)).reshape((*batch, 1))
        sums = np.bincount(where.ravel(), x.ravel(), prod(batch) * node.size)
        return sums.reshape(batch + node.shape)

    return scatter


def _concat(node: "Node") -> Kernel:
    ends = np.cumsum([arg.size for arg in node.args]).tolist()

    def concat(*parts: Array) -> Array:
        batch = np.broadcast_shapes(*{part.shape[:-1] for part in parts})
        result = np.empty(batch + node.shape, bool if node.boolean else float)
        for part, end in zip(parts, ends):
            result[..., end - part.shape[-1] : end] = part
        return result

    return concat


def _reduction(ufunc: np.ufunc, node: "Node") -> Kernel:
    axes = tuple(axis - node.ndim for axis in node.attr)
    length = max(arg.shape[-1] for arg in node.args)
    if axes == (-1,) and 1 < length <= _SHORT_AXIS and node.size > _SHORT_AXIS:
        return lambda x: reduce(ufunc, (x[..., k : k + 1] for k in range(length)))
    return partial(ufunc.reduce, axis=axes, keepdims=True)


def _inner(node: "Node") -> Kernel:
    """Sum a product without storing it, where the sum runs along a long last axis."""
    a, b = node.args
    if node.attr == (node.ndim - 1,) and a.shape[-1] == b.shape[-1] > _SHORT_AXIS:
        return lambda a, b: np.vecdot(a, b)[..., None]
    add = _reduction(np.add, node)
    return lambda a, b: add(a * b)


def _logsumexp(node: "Node") -> Kernel:
    largest, add = _reduction(np.maximum, node), _reduction(np.add, node)

    def logsumexp(x: Array) -> Array:
        top = largest(x)
        top = np.where(np.isfinite(top), top, 0.0)
        return top + np.log(add(np.exp(x - top)))

    return logsumexp


def _cumsum(node: "Node") -> Kernel:
    axis, backwards = node.attr[0] - node.ndim, node.attr[1]
    if backwards:
        return lambda x: np.flip(np.cumsum(np.flip(x, axis), axis), axis)
    return lambda x: np.cumsum(x, axis)


def matmul(a: Array, b: Array) -> Array:
    """Multiply matrices, as one large product where a single matrix meets a batch of them."""
    if a.ndim == 2 and b.ndim > 2 and b.shape[-1] == 1:
        return (b.reshape(-1, b.shape[-2]) @ a.T).reshape((*b.shape[:-2], len(a), 1))
    if b.ndim == 2 and a.ndim > 2:
        return (a.reshape(-1, len(b)) @ b).reshape((*a.shape[:-1], b.shape[1]))
    return a @ b


_BUILDERS: dict[str, Callable[["Node"], Kernel]] = {
    "reshape": _reshape,
    "broadcast": _broadcast,
    "transpose": _transpose,
    "take": _take,
    "scatter": _scatter,
    "concat": _concat,
    "sum": partial(_reduction, np.add),
    "max": partial(_reduction, np.maximum),
    "all": partial(_reduction, np.logical_and),
    "inner": _inner,
    "logsumexp": _logsumexp,
    "cumsum": _cumsum,
    "matmul": lambda node: matmul,
    "opaque": lambda node: node.attr,
}
