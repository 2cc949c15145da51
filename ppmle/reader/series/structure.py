"""Recognises a series in the graph that draws it, and finds which of its axes is time."""

from collections.abc import Container

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from ppmle.algebra.node import constant
from ppmle.core.likelihood import Array
from ppmle.reader.pytensor_ops import (
    IDENTITY_OPS,
    SHAPE_OPS,
    initial_values,
    inline,
    is_numeric,
    op_name,
    op_names,
    positions,
)
from ppmle.reader.tracing.tracer import Tracer, is_random

# The distributions that are looked into.
_COMPOSITE = {
    "AutoRegressiveRV",
    "CustomSymbolicDistRV",
    "DiscreteMarkovChainRV",  # of pymc-extras
    "EulerMaruyamaRV",
    "GARCH11RV",
    "RandomWalkRV",
}

Given = Container[Variable]  # the model's own variables, which are no draws of the series


def kind(x: Variable) -> str:
    """Name the Op that computes ``x``, or for an elementwise one, its function."""
    op = x.owner and x.owner.op
    return op_name(op.scalar_op) if op_name(op) == "Elemwise" else op_name(op)


def unwrapped(x: Variable, given: Given) -> Variable:
    """Look through whatever leaves the values as they are, and into a series' own graph."""
    while True:
        if kind(x) in (*IDENTITY_OPS, "Cast", "CheckAndRaise", "Assert", "CheckParameterValue"):
            x = x.owner.inputs[0]
        elif x.owner is not None and is_series(x, given):
            x = inline(x)
        else:
            return _initial_and_later(x) if kind(x) == "Scan" else x


def _initial_and_later(output: Variable) -> Variable:
    """Split the whole buffer of a scan's state into its initial values and its steps."""
    op = output.owner.op
    buffers = [*op.outer_mitsot(output.owner.inputs), *op.outer_sitsot(output.owner.inputs)]
    if output.index >= len(buffers):
        return output
    lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices][output.index]
    return pt.concatenate([initial_values(buffers[output.index]), output[-min(lags) :]])


def scan_output(x: Variable) -> Variable | None:
    """Return the output of a scan that ``x`` is, or is a part of."""
    whole = x.owner.inputs[0] if kind(x) == "Subtensor" else x
    return whole if kind(whole) == "Scan" else None


def picks(part: Variable, shapes: Tracer) -> Array:
    """Return the flat position, in what a ``Subtensor`` reads, of each of its elements."""
    whole, *settings = part.owner.inputs
    known = {x: shapes(x) for x in settings} | {whole: constant(positions(shapes.shape(whole)))}
    return Tracer(known)(part).value.ravel()


def is_reshaping(x: Variable, shapes: Tracer) -> bool:
    """Whether ``x`` is a ``Subtensor`` that keeps every element in its order."""
    if kind(x) != "Subtensor":
        return False
    return np.array_equal(picks(x, shapes), positions(shapes.shape(x.owner.inputs[0])).ravel())


def _draws(x: Variable, given: Given) -> list[Variable]:
    """List ``x`` and all that its value is computed from, down to the model's variables."""
    found = {x: None}
    waiting = [x]
    while waiting:
        node = waiting.pop().owner
        if node is None or op_name(node.op) in SHAPE_OPS:
            continue
        new = [y for y in node.inputs if y not in found and y not in given and is_numeric(y)]
        found.update(dict.fromkeys(new))
        waiting += new
    return [y for y in found if y.owner is not None]


def _is_draw(x: Variable) -> bool:
    return is_random(x.owner) or hasattr(x.owner.op, "ndim_supp")


def is_drawn(x: Variable, given: Given) -> bool:
    """Whether the value of ``x`` depends on a draw."""
    return x not in given and is_numeric(x) and any(map(_is_draw, _draws(x, given)))


def is_series(rv: Variable, given: Given) -> bool:
    """Whether the elements of a random variable are drawn one after another."""
    if _COMPOSITE.isdisjoint([*op_names(rv.owner.op), type(rv.owner.op).__name__]):
        return False
    if "CustomSymbolicDistRV" not in op_names(rv.owner.op):
        return True
    for x in _draws(inline(rv), given):
        is_recursion = kind(x) == "Scan" and is_random(x.owner)
        is_running_sum = kind(x) == "CumOp" and is_drawn(x, given)
        if is_recursion or is_running_sum or is_series(x, given):
            return True
    return False


def drawn_inputs(x: Variable, given: Given) -> list[Variable]:
    """List those inputs of the Op that computes ``x`` which depend on a draw."""
    return [y for y in x.owner.inputs if is_drawn(y, given)]


def running_axis(x: Variable) -> int:
    """Return the axis of a cumulative sum, or raise ``NotImplementedError`` for any other."""
    op = x.owner.op
    if op.mode != "add" or (op.axis is None and x.owner.inputs[0].ndim > 1):
        raise NotImplementedError("a running product, or a sum over several axes")
    return (op.axis or 0) % x.ndim


def time_axis(x: Variable, given: Given) -> int | None:
    """Return the axis of a series along which its steps lie, or None if that is not clear."""
    x = unwrapped(x, given)
    name = kind(x)
    if scan_output(x) is not None:
        return 0
    if name == "CumOp":
        return (x.owner.op.axis or 0) % x.ndim
    parts = drawn_inputs(x, given)
    if _is_draw(x) or not parts:
        return None
    axis = time_axis(parts[-1], given)
    if name == "DimShuffle" and axis in x.owner.op.new_order:
        return x.owner.op.new_order.index(axis)
    return axis if parts[-1].ndim == x.ndim and name != "Reshape" else None


def every_graph(rv: Variable, given: Given) -> list[Variable]:
    """List the graph that draws a series, and the outputs of the bodies of its scans."""
    graph = unwrapped(rv, given)
    scans = {x.owner for x in _draws(graph, given) if kind(x) == "Scan"}
    return [graph, *(output for scan in scans for output in scan.op.inner_outputs)]
