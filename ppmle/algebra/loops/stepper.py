"""Runs a loop's tape step after step, in compiled code.

Indices are unsigned, so that nothing checks for a negative one.
"""

import numpy as np

from ppmle.algebra.loops.compiling import compiled
from ppmle.algebra.loops.interpreter import execute
from ppmle.core.likelihood import Array


@compiled("(u4[:, ::1], u4[::1], f8[:, ::1], f8[::1], u8[:, ::1], u8[:, ::1], b1, f8[:, :, ::1])")
def run_loop(
    code: Array,
    outputs: Array,
    registers: Array,
    memory: Array,
    starts: Array,
    loads: Array,
    backwards: bool,
    history: Array,
) -> None:
    """Fill in the history (members, steps + 1, n) of each member of a batch, from its initial row.

    Parameters
    ----------
    code, outputs, registers
        Those of the tape, whose first n registers are the state.
    memory
        The values of all the other arguments, flat.
    starts
        Where in ``memory`` each of those begins, for each member (arguments, members).
    loads
        A row for each further input register: its argument, its place in that, and how far that
        place moves at each step.
    """
    members, rows, size = history.shape
    width = registers.shape[1]
    for first in range(0, members, width):
        lanes = min(width, members - first)
        for done in range(rows - 1):
            step = rows - 2 - done if backwards else done
            before = np.uint64(step + 1 if backwards else step)
            after = np.uint64(step if backwards else step + 1)
            for i in range(size):
                for k in range(lanes):
                    registers[i, k] = history[np.uint64(first + k), before, i]
            for i in range(len(loads)):
                if done == 0 or loads[i, 2]:
                    argument = loads[i, 0]
                    place = loads[i, 1] + np.uint64(step) * loads[i, 2]
                    register = np.uint64(size + i)
                    for k in range(lanes):
                        start = starts[argument, np.uint64(first + k)]
                        registers[register, k] = memory[start + place]
            execute(code, registers, lanes)
            for i in range(size):
                for k in range(lanes):
                    history[np.uint64(first + k), after, i] = registers[outputs[i], k]
