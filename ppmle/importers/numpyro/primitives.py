"""JAX's primitives as PyTensor graphs. Each rule takes the equation and its inputs as tensors."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.importers.arrays import TENSORS

Rule = Callable[..., Any]


class UnknownPrimitive(Exception):
    """An operation has no translation. It is an error only if the model needs its result."""


_SAME = "add sub mul neg abs sign exp exp2 log log1p expm1 sqrt square sin cos tan sinh cosh tanh"
_SAME += " floor ceil erf erfc digamma eq lt le gt ge pow"
_RENAMED = {
    **{name: name for name in _SAME.split()},
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "add_any": "add",
    "ne": "neq",
    "lt_to": "lt",
    "le_to": "le",
    "max": "maximum",
    "min": "minimum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "not": "invert",
    "logistic": "expit",
    "lgamma": "gammaln",
    "erf_inv": "erfinv",
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "regularized_incomplete_beta": "betainc",
    "cholesky": "cholesky",
}
_REDUCTIONS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}

# Functions that JAX builds from kinked or guarded pieces, and that are smooth as a whole.
WHOLE_FUNCTIONS: dict[str, Rule] = {
    "logaddexp": pt.logaddexp,
    "softplus": pt.softplus,
    "log_sigmoid": lambda x: -pt.softplus(-x),
}


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(variable.aval.shape)


def _numbers(x: TensorVariable) -> np.ndarray:
    if not hasattr(x, "data"):
        raise UnknownPrimitive("writing at an index that is not a constant")
    return x.data


def _divide(eqn: Any, a: Any, b: Any) -> Any:
    return a / b if a.dtype.startswith("float") else pt.sign(a * b) * (abs(a) // abs(b))


def _select(eqn: Any, which: Any, *cases: Any) -> Any:
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = pt.where(which if which.dtype == "bool" else pt.eq(which, number), case, result)
    return result


def _broadcast(eqn: Any, x: Any) -> Any:
    shape, kept = eqn.params["shape"], list(eqn.params["broadcast_dimensions"])
    x = x.dimshuffle([kept.index(axis) if axis in kept else "x" for axis in range(len(shape))])
    return x if prod(shape) == prod(_shape(eqn.invars[0])) else pt.broadcast_to(x, shape)


def _reshape(eqn: Any, x: Any) -> Any:
    order = eqn.params["dimensions"]
    return (x if order is None else x.transpose(order)).reshape(eqn.params["new_sizes"])


def _slice(eqn: Any, x: Any) -> Any:
    starts, limits = eqn.params["start_indices"], eqn.params["limit_indices"]
    strides = eqn.params["strides"] or [1] * len(starts)
    keys = [slice(*map(int, each)) for each in zip(starts, limits, strides)]
    whole = [slice(0, length, 1) for length in _shape(eqn.invars[0])]
    return x[tuple(slice(None) if key == every else key for key, every in zip(keys, whole))]


def _dot(eqn: Any, a: Any, b: Any) -> Any:
    (left, right), (left_batch, right_batch) = eqn.params["dimension_numbers"]
    if not left_batch and (list(left), list(right)) == ([a.ndim - 1], [0]) and b.ndim <= 2:
        return pt.dot(a, b)

    def as_matrices(x: Any, shape: Any, batch: Any, summed: Any) -> Any:
        free = [axis for axis in range(x.ndim) if axis not in (*batch, *summed)]
        sizes = [prod(shape[axis] for axis in axes) for axes in (batch, free, summed)]
        return x.transpose([*batch, *free, *summed]).reshape(sizes)

    a = as_matrices(a, _shape(eqn.invars[0]), left_batch, left)
    b = as_matrices(b, _shape(eqn.invars[1]), right_batch, right)
    return (a @ b.mT).reshape(_shape(eqn.outvars[0]))


def _accumulate(function: Rule, eqn: Any, x: Any) -> Any:
    axis = eqn.params["axis"]
    if eqn.params["reverse"]:
        return pt.flip(function(pt.flip(x, axis), axis), axis)
    return function(x, axis)


def _solve_triangular(eqn: Any, a: Any, b: Any) -> Any:
    options = eqn.params
    is_lower = options["lower"]
    if options["transpose_a"] == options["left_side"]:
        a, is_lower = a.mT, not is_lower
    b = b if options["left_side"] else b.mT
    x = pt.linalg.solve_triangular(a, b, lower=is_lower, unit_diagonal=options["unit_diagonal"])
    return x if options["left_side"] else x.mT


def _moved(count: int, eqn: Any, *inputs: Any) -> Any:
    """Run a primitive that only moves its first inputs' elements on their positions instead."""
    shapes = [_shape(variable) for variable in eqn.invars[:count]]
    starts = np.cumsum([0, *map(prod, shapes)])
    positions = [start + np.arange(prod(s)).reshape(s) for start, s in zip(starts, shapes)]
    found = eqn.primitive.bind(*positions, *map(_numbers, inputs[count:]), **eqn.params)
    flat = pt.concatenate([x.ravel() for x in inputs[:count]])
    if eqn.primitive.multiple_results:
        return [flat[np.asarray(each)] for each in found]
    return flat[np.asarray(found)]


def _gather(eqn: Any, x: Any, indices: Any) -> Any:
    """Read what indices of zero would, moved along each indexed axis."""
    shape = _shape(eqn.invars[0])
    numbers = eqn.params["dimension_numbers"]
    axes = numbers.start_index_map
    if axes == (0,) == numbers.collapsed_slice_dims and eqn.params["slice_sizes"][1:] == shape[1:]:
        batch = indices.ndim - 1
        if numbers.offset_dims == tuple(range(batch, batch + x.ndim - 1)):
            return x[indices[..., 0]]
    every = np.arange(prod(shape)).reshape(shape)
    zeros = np.zeros(_shape(eqn.invars[1]), int)
    positions: Any = np.asarray(eqn.primitive.bind(every, zeros, **eqn.params))
    key = tuple(None if i in numbers.offset_dims else slice(None) for i in range(positions.ndim))
    for column, axis in enumerate(axes):
        steps = np.arange(shape[axis]) * prod(shape[axis + 1 :])
        if hasattr(indices, "data"):
            positions = positions + steps[indices.data[..., column]][key]
        else:
            positions = positions + pt.as_tensor(steps)[indices[..., column]][key]
    return x.ravel()[positions]


def _dynamic_slice(eqn: Any, x: Any, *starts: Any) -> Any:
    for axis, (start, size) in enumerate(zip(starts, eqn.params["slice_sizes"])):
        if size != _shape(eqn.invars[0])[axis]:
            x = pt.take(x, start + np.arange(size), axis=axis)
    return x


def _scatter(is_set: bool, eqn: Any, x: Any, indices: Any, updates: Any) -> Any:
    """Find where each update goes from the transpose of the scatter, which is a gather."""
    shape = _shape(eqn.invars[0])

    def scattered(values: Any) -> Any:
        numbers = eqn.params["dimension_numbers"]
        return jax.lax.scatter_add(np.zeros(shape), _numbers(indices), values, numbers)

    _, transpose = jax.vjp(scattered, np.zeros(_shape(eqn.invars[2])))
    (places,) = transpose(np.arange(1.0, prod(shape) + 1).reshape(shape))
    targets = np.asarray(places, int).ravel() - 1
    kept = np.flatnonzero(targets >= 0)
    flat = pt.inc_subtensor(
        x.ravel()[targets[kept]], updates.ravel()[kept], set_instead_of_inc=is_set
    )
    return flat.reshape(shape)


def _elementwise(name: str, eqn: Any, *inputs: Any) -> Any:
    return getattr(TENSORS, name)(*inputs)


def _reduce(name: str, eqn: Any, x: Any) -> Any:
    return getattr(pt, name)(x, axis=tuple(eqn.params["axes"])) if eqn.params["axes"] else x


RULES: dict[str, Rule] = {
    **{name: partial(_elementwise, own) for name, own in _RENAMED.items()},
    **{f"reduce_{name}": partial(_reduce, own) for name, own in _REDUCTIONS.items()},
    **dict.fromkeys(["convert_element_type", "copy", "stop_gradient"], lambda eqn, x: x),
    "div": _divide,
    "rem": lambda eqn, a, b: a - b * pt.trunc(a / b),
    "rsqrt": lambda eqn, x: 1 / pt.sqrt(x),
    "integer_pow": lambda eqn, x: x ** eqn.params["y"],
    "is_finite": lambda eqn, x: ~(pt.isnan(x) | pt.isinf(x)),
    "clamp": lambda eqn, low, x, high: pt.clip(x, low, high),
    "bessel_i0e": lambda eqn, x: pt.ive(0, x),
    "select_n": _select,
    "argmax": lambda eqn, x: pt.argmax(x, axis=eqn.params["axes"]),
    "cumsum": partial(_accumulate, pt.cumsum),
    "cumprod": partial(_accumulate, pt.cumprod),
    "dot_general": _dot,
    "triangular_solve": _solve_triangular,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda eqn, x: pt.squeeze(x, tuple(eqn.params["dimensions"])),
    "transpose": lambda eqn, x: x.transpose(eqn.params["permutation"]),
    "rev": lambda eqn, x: pt.flip(x, tuple(eqn.params["dimensions"])),
    "slice": _slice,
    "concatenate": lambda eqn, *x: pt.concatenate(x, eqn.params["dimension"]),
    "stack": lambda eqn, *x: pt.stack(x, eqn.params["axis"]),
    **dict.fromkeys(["split", "unstack", "tile"], partial(_moved, 1)),
    **dict.fromkeys(["pad", "dynamic_update_slice"], partial(_moved, 2)),
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "scatter": partial(_scatter, True),
    "scatter-add": partial(_scatter, False),
}
