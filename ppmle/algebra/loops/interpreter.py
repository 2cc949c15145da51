"""Runs tapes, in compiled code. One interpreter serves every model, so it is compiled only once.

Each register has several lanes, one for each member of a batch. An instruction is decoded once for
them all, so a batch costs far less than its members would alone.
"""

import math

import numpy as np

from ppmle.algebra.loops.compiling import inner
from ppmle.algebra.loops.instructions import Instruction
from ppmle.core.likelihood import Array


@inner
def _function(instruction: int, a: float, b: float) -> float:
    """Compute an instruction that is rare, or slow beside the cost of decoding it."""
    if instruction == Instruction.exp:
        return math.exp(a)
    if instruction == Instruction.log:
        return math.log(a)
    if instruction == Instruction.sqrt:
        return math.sqrt(a)
    if instruction == Instruction.times:
        return 0.0 if a == 0 else a * b
    if instruction == Instruction.pow:
        return a**b
    if instruction == Instruction.maximum:
        return a if a > b or a != a else b
    if instruction == Instruction.minimum:
        return a if a < b or a != a else b
    if instruction == Instruction.mod:
        return a - b * np.floor(a / b)
    if instruction == Instruction.arctan2:
        return math.atan2(a, b)
    if instruction == Instruction.ge:
        return 1.0 if a >= b else 0.0
    if instruction == Instruction.gt:
        return 1.0 if a > b else 0.0
    if instruction == Instruction.eq:
        return 1.0 if a == b else 0.0
    if instruction == Instruction.abs:
        return math.fabs(a)
    if instruction == Instruction.floor:
        return np.floor(a)
    if instruction == Instruction.rint:
        return np.rint(a)
    if instruction == Instruction.expm1:
        return math.expm1(a)
    if instruction == Instruction.log1p:
        return math.log1p(a)
    if instruction == Instruction.sin:
        return math.sin(a)
    if instruction == Instruction.cos:
        return math.cos(a)
    if instruction == Instruction.tan:
        return math.tan(a)
    if instruction == Instruction.arcsin:
        return math.asin(a)
    if instruction == Instruction.arccos:
        return math.acos(a)
    if instruction == Instruction.arctan:
        return math.atan(a)
    if instruction == Instruction.sinh:
        return math.sinh(a)
    if instruction == Instruction.cosh:
        return math.cosh(a)
    if instruction == Instruction.tanh:
        return math.tanh(a)
    if instruction == Instruction.arcsinh:
        return math.asinh(a)
    if instruction == Instruction.erf:
        return math.erf(a)
    if instruction == Instruction.erfc:
        return math.erfc(a)
    return math.lgamma(a)


@inner
def execute(code: Array, r: Array, lanes: int) -> None:
    """Run a tape's ``code`` on the first ``lanes`` lanes of the registers ``r``."""
    first = len(r) - len(code)
    for line in range(len(code)):
        instruction = code[line, 0]
        a = code[line, 1]
        b = code[line, 2]
        c = code[line, 3]
        out = np.uint64(first + line)  # unsigned, so that nothing checks for a negative index
        if instruction == Instruction.add:
            for k in range(lanes):
                r[out, k] = r[a, k] + r[b, k]
        elif instruction == Instruction.mul:
            for k in range(lanes):
                r[out, k] = r[a, k] * r[b, k]
        elif instruction == Instruction.sub:
            for k in range(lanes):
                r[out, k] = r[a, k] - r[b, k]
        elif instruction == Instruction.mul_add:
            for k in range(lanes):
                r[out, k] = r[a, k] * r[b, k] + r[c, k]
        elif instruction == Instruction.div:
            for k in range(lanes):
                r[out, k] = r[a, k] / r[b, k]
        elif instruction == Instruction.where:
            for k in range(lanes):
                r[out, k] = r[b, k] if r[a, k] != 0 else r[c, k]
        elif instruction == Instruction.absorbing_div:
            for k in range(lanes):
                r[out, k] = 0.0 if r[a, k] == 0 else r[a, k] / r[b, k]
        elif instruction <= Instruction.absorbing_mul_add:  # a plain product has c = 0
            for k in range(lanes):
                is_zero = (r[a, k] == 0) | (r[b, k] == 0)
                r[out, k] = (0.0 if is_zero else r[a, k] * r[b, k]) + r[c, k]
        else:
            for k in range(lanes):
                r[out, k] = _function(instruction, r[a, k], r[b, k])
