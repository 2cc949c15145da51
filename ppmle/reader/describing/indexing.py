"""PyTensor's operations that only move elements: indexing, joining, reshaping and setting.

Their many forms differ between versions, so none is interpreted. Each is run on an array of
positions, and the result says where every element comes from.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable

_TAKE = {"Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "ExtractDiag", "Repeat", "Split"}
_PUT = {"IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1"}
_RESHAPE = {"Reshape", "JoinDims", "SplitDims"}
MOVES = {"DimShuffle", "Alloc", "MakeVector", "Join", *_TAKE, *_PUT, *_RESHAPE}


def perform(variable: Variable, done: Mapping[Variable, Expr], *first: np.ndarray) -> np.ndarray:
    """Run the Python implementation of a variable's operation, replacing its first inputs."""
    node = variable.owner
    values = [*first, *(_value(x, done) for x in node.inputs[len(first) :])]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    op = node.op
    if hasattr(op, "core_op"):  # its own implementation would compile the core
        if any(x.type.ndim != len(core) for x, core in zip(node.inputs, op.inputs_sig)):
            raise Untranslatable(f"the batched operation {type(op.core_op).__name__}")
        op = op.core_op
        node = op.make_node(*node.inputs)
    if hasattr(op, "inner_outputs"):
        raise Untranslatable(f"the operation {type(op).__name__}")
    op.perform(node, values, storage)
    return np.asarray(storage[variable.index][0])


def _value(x: Variable, done: Mapping[Variable, Expr]) -> Any:
    if not hasattr(x.type, "dtype"):  # a slice or None
        return x.data if x.owner is None else slice(*(_value(i, done) for i in x.owner.inputs))
    if done[x].value is None:
        raise Untranslatable("an index or a size that depends on a parameter")
    array = np.array(done[x].value, dtype=x.type.dtype)
    return array if hasattr(x.type, "ndim") and hasattr(x, "dimshuffle") else array[()]


def _positions(x: Expr) -> np.ndarray:
    return np.arange(prod(x.shape), dtype=float).reshape(x.shape)


def move(variable: Variable, done: Mapping[Variable, Expr]) -> Expr:
    """Translate one of ``MOVES``, whose inputs are in ``done``."""
    node = variable.owner
    kind = type(getattr(node.op, "core_op", node.op)).__name__
    args = [done[x] for x in node.inputs if x in done]
    if kind == "MakeVector":
        return ex.concatenate(*map(ex.column, args)) if args else ex.data(np.zeros(0, int))
    x = args[0]
    if kind == "DimShuffle":
        order = [axis for axis in node.op.new_order if axis != "x"]
        shape = tuple(1 if axis == "x" else x.shape[axis] for axis in node.op.new_order)
        return ex.reshape(ex.transpose(x, [*order, *node.op.drop]), shape)
    if kind == "Alloc":
        return ex.broadcast(x, tuple(int(_value(size, done)) for size in node.inputs[1:]))
    if kind == "Join":
        if hasattr(node.op, "axis"):
            return ex.on_axis(node.op.axis, ex.concatenate, *args)
        return ex.on_axis(int(x.value), ex.concatenate, *args[1:])
    if kind in _PUT:
        return _put(variable, done, x, args[1])
    sources = perform(variable, done, _positions(x)).astype(int)
    return ex.reshape(x, sources.shape) if kind in _RESHAPE else _take(x, sources, args[1:])


def _take(x: Expr, sources: np.ndarray, given: list[Expr]) -> Expr:
    """Write a selection as ordinary indexing, with the user's own index arrays, if possible."""
    if not sources.size or not x.shape:
        return ex.broadcast(x, sources.shape) if sources.size else ex.data(np.zeros(sources.shape))
    key: list[int | slice | Expr] = []
    for along in np.unravel_index(sources, x.shape):
        low, high = int(along.min()), int(along.max())
        matches = (i for i in given if i.ndim == 1 and i.whole and _runs_along(along, i.value))
        key.append(next(matches, low if low == high else slice(low, high + 1)))
    vectors = sum(isinstance(part, Expr) for part in key)
    if vectors < 2 or not any(isinstance(part, slice) for part in key):
        trial = ex.index(ex.data(_positions(x)), key).value
        if np.array_equal(trial.ravel(), sources.ravel()):
            return ex.reshape(ex.index(x, key), sources.shape)
    return ex.gather(x, sources)


def _runs_along(array: np.ndarray, vector: np.ndarray) -> bool:
    """Whether ``array`` is ``vector`` along one axis, and constant along the others."""
    return any(
        length == len(vector) and (np.moveaxis(array, axis, -1) == vector).all()
        for axis, length in enumerate(array.shape)
    )


def _put(variable: Variable, done: Mapping[Variable, Expr], x: Expr, y: Expr) -> Expr:
    """Translate setting or incrementing the selected elements of ``x`` by ``y``."""
    blank = np.zeros(x.shape)
    if perform(variable, done, blank.copy(), np.ones(y.shape)).max(initial=0) > 1:
        units = np.eye(prod(y.shape)).reshape(-1, *y.shape)  # an element is incremented twice
        counts = [perform(variable, done, blank.copy(), unit).ravel() for unit in units]
        added = ex.dot(ex.data(np.transpose(counts)), ex.flatten(y))
        return ex.apply("add", x, ex.reshape(added, x.shape))
    sources = perform(variable, done, blank, 1 + _positions(y)).astype(int)
    padded = ex.concatenate(ex.column(ex.number(0)), ex.flatten(y))
    if ex.loosen(x).equals(0) or not variable.owner.op.set_instead_of_inc:
        return ex.apply("add", ex.loosen(x), ex.gather(padded, sources))
    kept = _positions(x).astype(int) + prod(y.shape)
    both = ex.concatenate(ex.flatten(y), ex.flatten(x))
    return ex.gather(both, np.where(sources > 0, sources - 1, kept))
