"""Runs the tape of a loop or a map over its rows, in compiled code.

Both functions fill in a ``result`` (members, rows, n) for each member of a batch, and take:

- ``code``, ``outputs`` and ``registers``, which are the tape's;
- ``starts`` (arguments, members), the address of each member's value of each argument. The values
  are read where they lie, since copying them would take as long as the steps;
- ``loads``, with a row for each input register but the state's: its argument, its place in that,
  and how far that place moves from row to row, in bytes.

Indices are unsigned, so that nothing checks for a negative one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppmle.algebra.loops.compiling import compiled
from ppmle.algebra.loops.instructions import LANES
from ppmle.algebra.loops.interpreter import execute
from ppmle.core.likelihood import Array

_TYPES = "u4[:, ::1], u4[::1], f8[:, ::1], u8[:, ::1], u8[:, ::1], f8[:, :, ::1]"


@intrinsic
def _read(_: Any, address: Any) -> Any:
    """Return the number at an address."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Any]) -> ir.Value:
        return builder.load(builder.inttoptr(args[0], ir.DoubleType().as_pointer()))

    return types.float64(types.uint64), generate


@compiled(f"({_TYPES}, b1)")
def run_loop(
    code: Array,
    outputs: Array,
    registers: Array,
    starts: Array,
    loads: Array,
    result: Array,
    backwards: bool,
) -> None:
    """Go on from the initial row, with a member in each lane. The state's registers are first."""
    members, rows, size = result.shape
    for first in range(0, members, LANES):
        lanes = min(LANES, members - first)
        for done in range(rows - 1):
            step = rows - 2 - done if backwards else done
            before = np.uint64(step + 1 if backwards else step)
            after = np.uint64(step if backwards else step + 1)
            for i in range(len(loads)):
                if done == 0 or loads[i, 2]:
                    argument = loads[i, 0]
                    place = loads[i, 1] + np.uint64(step) * loads[i, 2]
                    register = np.uint64(size + i)
                    for k in range(lanes):
                        start = starts[argument, np.uint64(first + k)]
                        registers[register, k] = _read(start + place)
            for i in range(size):
                for k in range(lanes):
                    registers[i, k] = result[np.uint64(first + k), before, i]
            execute(code, registers, lanes)
            for i in range(size):
                for k in range(lanes):
                    result[np.uint64(first + k), after, i] = registers[outputs[i], k]


@compiled(f"({_TYPES})")
def run_map(
    code: Array,
    outputs: Array,
    registers: Array,
    starts: Array,
    loads: Array,
    result: Array,
) -> None:
    """Compute the rows, with a row in each lane."""
    members, rows, size = result.shape
    for member in range(members):
        for first in range(0, rows, LANES):
            lanes = min(LANES, rows - first)
            for i in range(len(loads)):
                stride = loads[i, 2]
                if first == 0 or stride:
                    place = starts[loads[i, 0], member] + loads[i, 1] + np.uint64(first) * stride
                    for k in range(lanes):
                        registers[i, k] = _read(place + np.uint64(k) * stride)
            execute(code, registers, lanes)
            for i in range(size):
                for k in range(lanes):
                    result[member, np.uint64(first + k), i] = registers[outputs[i], k]
