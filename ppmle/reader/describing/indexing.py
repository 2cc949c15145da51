"""PyTensor's operations that only move elements: indexing, joining, reshaping and setting.

Indexing is not interpreted: the Op is run on an array of positions, which shows where each element
comes from (see ``ppmle.reader.pytensor_ops``). The selection is then written as a person would
write it, if that can be done, and otherwise as a list of positions.

Throughout, ``done`` holds the translation of each of an Op's numeric inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply, Variable

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.parsing import parse
from ppmle.reader import compat
from ppmle.reader.pytensor_ops import (
    READ_OPS,
    REARRANGING_OPS,
    WRITE_OPS,
    as_input,
    core_op,
    dimshuffle_steps,
    is_numeric,
    op_name,
    perform,
    positions,
    source_positions,
)

_RESHAPING_OPS = ("Reshape", "JoinDims", "SplitDims")
STRUCTURAL_OPS = {
    "Alloc",
    "DimShuffle",
    "Join",
    "MakeVector",
    *READ_OPS,
    *REARRANGING_OPS,
    *WRITE_OPS,
    *_RESHAPING_OPS,
}


def translate_structural(variable: Variable, done: Mapping[Variable, Expr]) -> Expr:
    """Translate an output of one of ``STRUCTURAL_OPS``."""
    node = variable.owner
    name = op_name(core_op(node.op))
    args = [done[x] for x in node.inputs if x in done]
    match name:
        case "MakeVector" if not args:
            return ex.data(np.zeros(0, int))
        case "MakeVector":
            return ex.concatenate(*map(ex.column, args))
        case "DimShuffle":
            order, shape = dimshuffle_steps(node.op, args[0].shape)
            return ex.reshape(ex.transpose(args[0], order), shape)
        case "Alloc":
            return ex.broadcast(args[0], tuple(int(_value(n, done)) for n in node.inputs[1:]))
        case "Join":
            axis, tensors = compat.join_axis(node)
            if not isinstance(axis, int):
                axis = int(done[axis].value)
            return ex.on_axis(axis, ex.concatenate, *(done[x] for x in tensors))
    if name in WRITE_OPS and any(index.value is None for index in args[2:]):
        return _write_at_step(variable, done, args[0], args[1])
    if name in WRITE_OPS:
        return _write(variable, done, args[0], args[1])
    x, *indices = args
    if name in READ_OPS and any(index.value is None for index in indices):
        return _read_at_step(variable, done, x)
    settings = [_value(setting, done) for setting in node.inputs[1:]]
    sources = source_positions(_unbatched(node), x.shape, settings)[variable.index]
    if name in _RESHAPING_OPS:
        return ex.reshape(x, sources.shape)
    return _read(x, sources, indices)


def run_op(variable: Variable, done: Mapping[Variable, Expr], *first: Array) -> Array:
    """Compute a variable by running its Op, with the arrays ``first`` for its first inputs.

    Raises
    ------
    Untranslatable
        If another input depends on a parameter, or the Op could not run without compiling.
    """
    node = variable.owner
    rest = [_value(x, done) for x in node.inputs[len(first) :]]
    return np.asarray(perform(_unbatched(node), [*first, *rest])[variable.index])


def _unbatched(node: Apply) -> Apply:
    """Return a node for the same computation whose Op runs without compiling anything."""
    if hasattr(node.op, "core_op"):  # a Blockwise compiles its core
        core = node.op.core_op
        if any(x.type.ndim != len(axes) for x, axes in zip(node.inputs, node.op.inputs_sig)):
            raise Untranslatable(f"the batched operation {type(core).__name__}")
        node = core.make_node(*node.inputs)
    if hasattr(node.op, "inner_outputs"):  # and any Op compiles its inner graph
        raise Untranslatable(f"the operation {type(node.op).__name__}")
    return node


def _value(x: Variable, done: Mapping[Variable, Expr]) -> Any:
    """Return the value of an input as its Op expects it: an array, a scalar, a slice or None."""
    if not is_numeric(x):
        if x.owner is None:
            return x.data
        return slice(*(_value(part, done) for part in x.owner.inputs))
    if done[x].value is None:
        raise Untranslatable("an index or a size that depends on a parameter")
    return as_input(np.array(done[x].value, dtype=x.type.dtype), x)


def _read(x: Expr, sources: Array, indices: Sequence[Expr]) -> Expr:
    """Write ``x.ravel()[sources]`` as ordinary indexing, by the user's ``indices`` if possible."""
    if not sources.size:
        return ex.data(np.zeros(sources.shape))
    if not x.shape:
        return ex.broadcast(x, sources.shape)
    key = [_guess_index(along, indices) for along in np.unravel_index(sources, x.shape)]
    if _selects(key, x, sources):
        return ex.reshape(ex.index(x, key), sources.shape)
    return ex.gather(x, sources)


def _positions_at_step(
    indices: Sequence[Variable],
    done: Mapping[Variable, Expr],
    chosen: Callable[[Mapping[Variable, Expr]], Array],
) -> Expr:
    """Return the flat positions that single integers from a loop choose, by their strides.

    ``chosen`` gives those positions where the integers are known.
    """
    unknown = [i for i in indices if i in done and done[i].value is None]
    if any(done[i].shape or not done[i].integer for i in unknown):
        raise Untranslatable("an index or a size that depends on a parameter")

    def places(values: Mapping[Variable, int]) -> Array:
        return chosen({**done, **{i: ex.number(values.get(i, 0)) for i in unknown}})

    first = places({})
    flat = ex.data(first.ravel())
    for i in unknown:
        last = places({i: -1})
        if last.shape != first.shape:
            raise Untranslatable("a slice that moves from step to step")
        if (last != first).any():
            stride = (places({i: 1}) - first).flat[0]
            length = (last - first).flat[0] // stride + 1
            index = parse("where(i < 0, i + n, i)", {"i": done[i], "n": ex.number(length)})
            # A position cannot overflow, as another product of integers might.
            offset = replace(ex.apply("mul", stride, index), integer=True)
            flat = ex.apply("add", flat, offset)
    return ex.reshape(flat, first.shape)


def _read_at_step(variable: Variable, done: Mapping[Variable, Expr], x: Expr) -> Expr:
    def sources(known: Mapping[Variable, Expr]) -> Array:
        return run_op(variable, known, positions(x.shape))

    flat = _positions_at_step(variable.owner.inputs[1:], done, sources)
    return ex.reshape(ex.index(ex.flatten(x), [ex.flatten(flat)]), flat.shape)


def _write_at_step(variable: Variable, done: Mapping[Variable, Expr], x: Expr, y: Expr) -> Expr:
    def targets(known: Mapping[Variable, Expr]) -> Array:
        written = run_op(variable, known, np.zeros(x.shape), 1.0 + positions(y.shape)).ravel()
        if np.count_nonzero(written) != prod(y.shape):
            raise Untranslatable("a value that is repeated at an index from a loop")
        return np.argsort(written)[-prod(y.shape) :]

    flat = _positions_at_step(variable.owner.inputs[2:], done, targets)
    lands = ex.apply("eq", ex.data(positions((prod(x.shape), 1))), flat)
    values = ex.reshape(ex.over_last("sum", ex.apply("where", lands, ex.flatten(y), 0)), x.shape)
    if not variable.owner.op.set_instead_of_inc:
        return ex.apply("add", x, values)
    return ex.apply("where", ex.reshape(ex.over_last("max", lands), x.shape), values, x)


def _guess_index(along: Array, indices: Sequence[Expr]) -> int | slice | Expr:
    """Return the simplest index that might give these positions along one axis."""
    for index in indices:
        if index.ndim == 1 and index.integer and _runs_along(along, index.value):
            return index
    low = int(along.min())
    high = int(along.max())
    return low if low == high else slice(low, high + 1)


def _runs_along(array: Array, vector: Array) -> bool:
    """Return whether ``array`` is ``vector`` along one axis, and constant along the others."""
    return any(
        length == len(vector) and (np.moveaxis(array, axis, -1) == vector).all()
        for axis, length in enumerate(array.shape)
    )


def _selects(key: Sequence[int | slice | Expr], x: Expr, sources: Array) -> bool:
    """Return whether ``ex.index`` takes this key, and picks just ``sources`` from ``x`` with it."""
    vectors = [part for part in key if isinstance(part, Expr)]
    if len(vectors) > 1 and any(isinstance(part, slice) for part in key):
        return False
    selected = ex.index(ex.data(positions(x.shape)), key).value
    return np.array_equal(selected.ravel(), sources.ravel())


def _write(variable: Variable, done: Mapping[Variable, Expr], x: Expr, y: Expr) -> Expr:
    """Translate ``x[indices] = y`` or ``x[indices] += y``.

    The writing Op itself is run, where ``tracing`` runs the Op that reads the same elements. So the
    cross-check can tell if the two differ, as they may where an index is repeated.
    """

    def written(values: Array) -> Array:
        return run_op(variable, done, np.zeros(x.shape), values)

    y_size = prod(y.shape)
    if written(np.ones(y.shape)).max(initial=0) > 1:
        # Some element is incremented more than once. The Op is linear in y, so find its matrix.
        units = np.eye(y_size).reshape(-1, *y.shape)
        matrix = np.transpose([written(unit).ravel() for unit in units])
        increments = ex.dot(ex.data(matrix), ex.flatten(y))
        return ex.apply("add", x, ex.reshape(increments, x.shape))

    # The element of y that lands in each place, counted from one, and zero where none does.
    sources = written(1.0 + positions(y.shape)).astype(int)
    if ex.unbroadcast(x).equals(0) or not variable.owner.op.set_instead_of_inc:
        zero_then_y = ex.concatenate(ex.column(ex.number(0)), ex.flatten(y))
        return ex.apply("add", ex.unbroadcast(x), ex.gather(zero_then_y, sources))
    y_then_x = ex.concatenate(ex.flatten(y), ex.flatten(x))
    return ex.gather(y_then_x, np.where(sources > 0, sources - 1, y_size + positions(x.shape)))
