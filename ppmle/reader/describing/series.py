"""A series that is drawn by a scan, as the distributions of its steps given the data before them.

This follows the graph that draws the series, as ``ppmle.reader.series.conditioning`` does for the
fit. The two share no code that computes, so that each checks the other.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable

from ppmle.algebra.node import constant
from ppmle.description import expressions as ex
from ppmle.description import records
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Distribution
from ppmle.reader import compat
from ppmle.reader.describing.distributions import distribution
from ppmle.reader.describing.loops import DescribedScan
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.pytensor_ops import dimshuffle_steps
from ppmle.reader.series import structure
from ppmle.reader.series.structure import Given
from ppmle.reader.tracing import Tracer

Part = tuple[Expr, Distribution]  # some values, and their distribution


def series_parts(rv: Variable, translate: Translator, shapes: Tracer) -> list[Part]:
    """Return the parts whose log-densities add up to that of a series.

    ``shapes`` knows the model's variables, and is asked for nothing but shapes.
    """
    return _parts(rv, translate(rv), translate, set(shapes.known), shapes)


def _parts(x: Variable, y: Expr, translate: Any, given: Given, shapes: Tracer) -> list[Part]:
    x = structure.unwrapped(x, given)
    translate.done[x] = y
    drawn = structure.drawn_inputs(x, given)

    def within(inner: Variable, value: Expr) -> list[Part]:
        return _parts(inner, value, translate, given, shapes)

    output = structure.scan_output(x)
    if output is not None:
        return _steps(output, y, translate, shapes)
    if structure.is_reshaping(x, shapes):
        return within(drawn[0], ex.reshape(y, shapes.shape(drawn[0])))
    match structure.kind(x):
        case "DimShuffle":
            shape = shapes.shape(drawn[0])
            order, _ = dimshuffle_steps(x.owner.op, shape)
            permuted = ex.reshape(y, tuple(shape[axis] for axis in order))
            return within(drawn[0], ex.transpose(permuted, np.argsort(order).tolist()))
        case "Join":
            axis, tensors = compat.join_axis(x.owner)
            axis = shapes.integer(axis)
            ends = np.cumsum([0] + [shapes.shape(tensor)[axis] for tensor in tensors]).tolist()
            pieces = [_along(y, axis, slice(*pair)) for pair in pairwise(ends)]
            return [part for pair in zip(tensors, pieces) for part in within(*pair)]
        case "CumOp":
            axis = structure.running_axis(x)
            steps = ex.apply("sub", _along(y, axis, slice(1, None)), _along(y, axis, slice(-1)))
            return within(
                drawn[0], ex.on_axis(axis, ex.concatenate, _along(y, axis, slice(1)), steps)
            )
        case "Add" | "Mul" as name if len(drawn) == 1:
            others = [translate(z) for z in x.owner.inputs if z is not drawn[0]]
            inverse = "sub" if name == "Add" else "div"
            inner = y
            for other in others:
                inner = ex.apply(inverse, inner, other)
            parts = within(drawn[0], inner)
            if name == "Add":
                return parts
            if len(parts) == len(others) == 1 and parts[0][0] is inner:
                return [(y, records.Mapped(parts[0][1], "mul", others[0]))]
    if not hasattr(x.owner.op, "ndim_supp"):
        raise Untranslatable(f"a series that applies {structure.kind(x)} to a draw")
    return [(y, distribution(x, translate))]


def _along(x: Expr, axis: int, part: slice) -> Expr:
    return ex.on_axis(axis, lambda moved: ex.last(moved, part), x)


def _steps(output: Variable, y: Expr, translate: Translator, shapes: Tracer) -> list[Part]:
    """Record, at each step of a scan, the value of its draw and the arguments that vary."""
    op = output.owner.op
    scan = DescribedScan(output.owner, translate)
    row = scan.row(y, "y")
    stand_ins = {x: constant(0.0, value.shape) for x, value in scan.inner.done.items()}
    given = set(op.inner_inputs)
    parts = _parts(op.inner_outputs[output.index], row, scan.inner, given, Tracer(stand_ins))
    if len(parts) > 1:
        raise Untranslatable("a series with several draws in a step")
    ((value, step),) = parts
    varying = [x for x in dict.fromkeys(records.arguments(step)) if x.value is None]
    # An axis of time in front must line up with that of the values.
    padded = [ex.reshape(x, (1,) * (value.ndim - x.ndim) + x.shape) for x in varying]
    values, *histories = scan.over_time([value, *padded])
    return [(y if value is row else values, _with_arguments(step, dict(zip(varying, histories))))]


def _with_arguments(part: Any, new: Mapping[Expr, Expr]) -> Any:
    if isinstance(part, Expr):
        return new.get(part, part)
    if isinstance(part, tuple):
        return tuple(_with_arguments(each, new) for each in part)
    if isinstance(part, Distribution):
        changed = {f.name: _with_arguments(getattr(part, f.name), new) for f in fields(part)}
        return replace(part, **changed)
    return part
