"""The primitive that applies a ``Body`` to each row of its arguments, as one batch.

It stacks the operations that have no rule of their own for that. And beside a loop it does the work
on small arrays at each step, which a tape does many times as quickly as NumPy.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ppmle.algebra.arithmetic import number, truth
from ppmle.algebra.derivatives import forward, reverse
from ppmle.algebra.intervals import limits
from ppmle.algebra.loops.body import Body, placeholder
from ppmle.algebra.loops.recursion import Recursion, fresh_symbol
from ppmle.algebra.loops.running import body_cost, tape_kernel
from ppmle.algebra.node import Kernel, Node, constant, make
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.primitive import (
    ArrayPrimitive,
    Copies,
    Interval,
    Switch,
    Tangents,
    define,
)
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import total
from ppmle.algebra.rounding import inherited_variance
from ppmle.algebra.views import positions, reshape
from ppmle.core.likelihood import Array


def as_batch(node: Node, copies: Copies) -> Node:
    """Stack any operation, by making the copies one more batch axis of its kernel."""
    inputs = tuple(placeholder(k, x.shape) for k, x in enumerate(node.args))
    typed = [truth(x) if arg.boolean else x for x, arg in zip(inputs, node.args)]
    output = make(node.op, typed, node.shape, node.attr, boolean=node.boolean)
    body = Body(output, inputs, tuple(x is not None for x in copies.stacked))
    args = [number(x or shared) for x, shared in zip(copies.stacked, node.args)]
    return make("map", args, (copies.count, *node.shape), body, boolean=node.boolean)


def same_operation(node: Node, *args: Node) -> Node:
    """Rebuild an operation that has nothing to simplify."""
    return make(node.op, args, node.shape, node.attr, boolean=node.boolean)


def output_tangent(body: Body, values: Sequence[Node], moves: dict[int, Node]) -> Node:
    """Return the derivative of a body at ``values``, as the inputs at some positions move."""
    directions = {k: fresh_symbol(body.inputs[k].shape) for k in moves}
    tangent = forward([body.output], {body.inputs[k]: x for k, x in directions.items()})
    replacements = dict(zip(body.inputs, values)) | {directions[k]: moves[k] for k in moves}
    return substitute(tangent, replacements)[0]


def input_gradients(
    body: Body, values: Sequence[Node], wanted: Sequence[int], weight: Node
) -> list[Node]:
    """Return the gradients at ``values``, in some inputs, of the sum of ``weight`` × a body."""
    held = fresh_symbol(weight.shape)
    gradients = reverse([(body.output, held)], [body.inputs[k] for k in wanted])
    return substitute(gradients, dict(zip(body.inputs, values)) | {held: weight})


def argument_gradients(
    recursion: Recursion, body: Body, values: Sequence[Node], wanted: Sequence[int], weight: Node
) -> list[Node]:
    """Do the same at every step, and add up the steps for an argument that they all share."""
    each_step = _each_row(recursion, body, input_gradients(body, values, wanted, weight))
    return [
        x if body.by_row[k] else reshape(total(x, [0]), x.shape[1:])
        for k, x in zip(wanted, each_step)
    ]


def _each_row(recursion: Recursion, body: Body, expressions: Sequence[Node]) -> list[Node]:
    """Nothing is compiled for the derivatives of a body that is not compiled itself."""
    return (recursion.over_time if body.tape is None else recursion.in_one_pass)(expressions)


def _kernel(node: Node, *, absorbing: bool) -> Kernel:
    body = node.attr
    if body.tape is not None:
        return tape_kernel(node, absorbing=absorbing)

    def kernel(*values: Array) -> Array:
        aligned = [
            x if by_row else np.expand_dims(x, -1 - arg.ndim)
            for x, arg, by_row in zip(values, node.args, body.by_row)
        ]
        return body.program(*aligned, absorbing=absorbing)[0]

    return kernel


def _jvp(node: Node, tangents: Tangents) -> Node:
    rows = Recursion(node.shape[0])
    values = rows.inputs(node.attr, node.args)
    moves = rows.inputs(node.attr, [tangents.of(x) for x in node.args])
    varying = {k: moves[k] for k, x in enumerate(node.args) if tangents.varies(x)}
    return _each_row(rows, node.attr, [output_tangent(node.attr, values, varying)])[0]


def _vjp(node: Node, wanted: Sequence[int], weight: Node) -> list[Node]:
    rows = Recursion(node.shape[0])
    values = rows.inputs(node.attr, node.args)
    return argument_gradients(rows, node.attr, values, wanted, rows.row(weight))


def _interval(node: Node, intervals: Sequence[Interval]) -> Interval:
    return limits(node.attr.output, dict(zip(node.attr.inputs, intervals)))


def _rounding(node: Node, variances: Sequence[Node]) -> Node:
    body = node.attr
    rows = Recursion(node.shape[0])
    given = {x: fresh_symbol(x.shape) for x, own in zip(body.inputs, variances) if own.number != 0}
    variance = inherited_variance(body.output, dict.fromkeys(body.inputs, constant(0.0)) | given)
    values = dict(zip(body.inputs, rows.inputs(body, node.args)))
    values |= {
        given[x]: own for x, own in zip(body.inputs, rows.inputs(body, variances)) if x in given
    }
    return _each_row(rows, body, substitute([variance], values))[0]


def _sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    reads = node.attr.reads(position).tocoo()
    sources = pattern.index.reshape(-1, reads.shape[1])[:, reads.col]
    targets = positions((node.shape[0], reads.shape[0]))[:, reads.row]
    return pattern.gathered(sources, targets, node.shape)


define(
    ArrayPrimitive(
        name="map",
        kernel=partial(_kernel, absorbing=False),
        absorbing_kernel=partial(_kernel, absorbing=True),
        cost=body_cost,
        rebuild=same_operation,
        jvp=_jvp,
        vjp=_vjp,
        stack=as_batch,
        interval=_interval,
        rounding=_rounding,
        exact=False,
        magnifies=True,
        sparsity=_sparsity,
        switch=Switch.NONE,  # ``passes.opening`` shows those inside
        indices=(),
        view=False,
    )
)
