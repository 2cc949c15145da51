"""The kernels of loops and maps: a tape in compiled code, or where there is none, NumPy."""

from functools import partial
from math import prod

import numpy as np

from ppmle.algebra.loops.tape import Tape
from ppmle.algebra.node import Kernel, Node
from ppmle.algebra.primitives.primitive import PRIMITIVES
from ppmle.core.likelihood import Array

_BYTES = np.dtype(float).itemsize
# In additions of one element by NumPy: an instruction, and a call of NumPy in a batch of a few.
_INSTRUCTION_COST = 1
_PYTHON_CALL_COST = 200


def body_cost(node: Node) -> float:
    """Return the cost of a loop or a map."""
    body = node.attr
    if body.tape is not None:
        return node.shape[0] * _INSTRUCTION_COST * (len(body.tape.code) + body.tape.inputs)
    calls = _PYTHON_CALL_COST if node.op == "loop" else 0
    return node.shape[0] * sum(PRIMITIVES[x.op].cost(x) + calls for x in body.program.nodes)


def loop_kernel(node: Node, *, absorbing: bool) -> Kernel:
    """Return the function from a loop's arguments to the history of its state."""
    if node.attr.tape is None:
        return partial(_step_by_step, node, absorbing)
    return tape_kernel(node, absorbing=absorbing)


def tape_kernel(node: Node, *, absorbing: bool) -> Kernel:
    """Return the kernel of a loop or a map whose body has a tape."""
    body = node.attr
    tape = body.tape
    states = 1 if node.op == "loop" else 0
    loads = []
    for argument, (x, by_row) in enumerate(zip(body.inputs[states:], body.by_row[states:])):
        stride = _BYTES * x.size if by_row else 0
        loads += [(argument, _BYTES * place, stride) for place in range(x.size)]
    table = np.array(loads, np.uint64).reshape(-1, 3)
    return partial(_compiled, node, tape, tape.instructions(absorbing=absorbing), table, states)


def _compiled(
    node: Node, tape: Tape, code: Array, loads: Array, states: int, *values: Array
) -> Array:
    from ppmle.algebra.loops.stepper import run_loop, run_map

    backwards = node.attr.backwards
    batches = [x.shape[: x.ndim - arg.ndim] for x, arg in zip(values, node.args)]
    if any(x.shape[len(own) :] != arg.shape for x, own, arg in zip(values, batches, node.args)):
        raise ValueError("an argument does not have its node's shape")  # nothing checks after this
    batch = np.broadcast_shapes(*batches)
    result = np.empty(batch + node.shape)
    if states:
        result[..., -1 if backwards else 0, :] = values[0]

    # These stay alive for as long as their addresses are in use.
    arrays = [np.require(x, float, ["C", "A"]) for x in values[states:]]
    starts = np.empty((len(arrays), *batch), np.uint64)
    for k, (x, own, arg) in enumerate(zip(arrays, batches[states:], node.args[states:])):
        starts[k] = x.ctypes.data + _BYTES * arg.size * np.arange(prod(own)).reshape(own)

    members = prod(batch)
    registers = tape.registers()
    starts = starts.reshape(len(starts), members)
    flat = result.reshape(members, node.shape[0], len(tape.outputs))
    if states:
        run_loop(code, tape.outputs, registers, starts, loads, flat, backwards)
    else:
        run_map(code, tape.outputs, registers, starts, loads, flat)
    return result


def _step_by_step(node: Node, absorbing: bool, *values: Array) -> Array:
    body = node.attr
    # Time goes first, ahead of any batch axes.
    inputs = [
        np.moveaxis(x, -arg.ndim, 0) if by_row else x
        for x, arg, by_row in zip(values, node.args, body.by_row)
    ]
    order = slice(None, None, -1 if body.backwards else 1)
    states = [values[0]]
    for step in range(node.shape[0] - 1)[order]:
        current = [x[step] if by_row else x for x, by_row in zip(inputs, body.by_row)]
        states += body.program(states[-1], *current[1:], absorbing=absorbing)
    batch = np.broadcast_shapes(*{x.shape[:-1] for x in states})
    history = np.empty(batch + node.shape)
    for row, state in enumerate(states[order]):
        history[..., row, :] = state
    return history
