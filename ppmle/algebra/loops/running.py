"""The kernel of a loop: its tape in compiled code, or where it has none, NumPy step by step."""

from functools import partial
from math import prod

import numpy as np

from ppmle.algebra.loops.body import Body
from ppmle.algebra.loops.tape import Tape
from ppmle.algebra.node import Kernel, Node
from ppmle.core.likelihood import Array

_MOST_LANES = 32  # with more, decoding gets no cheaper, and the lanes' data crowd the cache
_REGISTERS_IN_CACHE = 32_000


def loop_kernel(node: Node, *, absorbing: bool) -> Kernel:
    """Return the function from a loop's arguments to the history of its state."""
    tape = node.attr.tape
    if tape is None:
        return partial(_step_by_step, node, absorbing)
    return partial(_compiled, node, tape, tape.instructions(absorbing=absorbing), _loads(node.attr))


def _loads(body: Body) -> Array:
    """Say where each element of each input but the state comes from, as ``run_loop`` asks."""
    loads = []
    for argument, (x, by_row) in enumerate(zip(body.inputs[1:], body.by_row[1:])):
        loads += [(argument, place, x.size if by_row else 0) for place in range(x.size)]
    return np.array(loads, np.uint64).reshape(-1, 3)


def _compiled(node: Node, tape: Tape, code: Array, loads: Array, *values: Array) -> Array:
    from ppmle.algebra.loops.stepper import run_loop

    backwards = node.attr.backwards
    batches = [np.shape(x)[: np.ndim(x) - arg.ndim] for x, arg in zip(values, node.args)]
    batch = np.broadcast_shapes(*batches)
    history = np.empty(batch + node.shape)
    history[..., -1 if backwards else 0, :] = values[0]

    # An argument that members share is stored once.
    memory = np.empty(sum(map(np.size, values[1:])))
    starts = np.empty((len(values) - 1, *batch), np.uint64)
    used = 0
    for k, (x, own, arg) in enumerate(zip(values[1:], batches[1:], node.args[1:])):
        memory[used : used + np.size(x)].reshape(np.shape(x))[...] = x
        starts[k] = used + arg.size * np.arange(prod(own)).reshape(own)
        used += np.size(x)

    members = prod(batch)
    fitting = _REGISTERS_IN_CACHE // (tape.inputs + len(code))
    registers = tape.registers(max(1, min(members, fitting, _MOST_LANES)))
    starts = starts.reshape(len(starts), members)
    flat = history.reshape(members, *node.shape)
    run_loop(code, tape.outputs, registers, memory, starts, loads, backwards, flat)
    return history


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
