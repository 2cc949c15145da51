"""Runs tapes, in compiled code. One interpreter serves every model, so it is compiled only once.

Each register is a vector of ``LANES`` numbers, one for each member of a batch. An instruction is
decoded once for them all, and the arithmetic ones are single vector operations of the processor.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppmle.algebra.loops.compiling import inner
from ppmle.algebra.loops.instructions import LANES, Instruction
from ppmle.core.likelihood import Array

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)


def _on_all_lanes(formula: Callable[..., ir.Value]) -> Callable[..., None]:
    """Return ``f(r, out, a, b, c)``, which sets the register ``out`` from the other three.

    ``formula`` writes it in LLVM's vector operations. Numba would leave a loop over the lanes as a
    loop, since it cannot tell that the registers do not overlap, and that is four times as slow.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Any]) -> Any:
        memory = context.make_array(signature.args[0])(context, builder, args[0]).data
        vectors = builder.bitcast(memory, _VECTOR.as_pointer())
        out, *read = (builder.gep(vectors, [register]) for register in args[1:])
        builder.store(formula(builder, *(builder.load(x, align=8) for x in read)), out, align=8)
        return context.get_dummy_value()

    def typed(_: Any, r: Any, out: Any, a: Any, b: Any, c: Any) -> Any:
        return types.void(r, *[types.uint64] * 4), generate

    return intrinsic(typed)


def _if_zero(w: ir.IRBuilder, x: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    return w.select(w.fcmp_ordered("==", x, _ZEROS), then, otherwise)


def _absorbing_product(w: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return _if_zero(w, a, c, _if_zero(w, b, c, w.fadd(w.fmul(a, b), c)))


_add = _on_all_lanes(lambda w, a, b, c: w.fadd(a, b))
_sub = _on_all_lanes(lambda w, a, b, c: w.fsub(a, b))
_mul = _on_all_lanes(lambda w, a, b, c: w.fmul(a, b))
_div = _on_all_lanes(lambda w, a, b, c: w.fdiv(a, b))
_mul_add = _on_all_lanes(lambda w, a, b, c: w.fadd(w.fmul(a, b), c))
_where = _on_all_lanes(lambda w, a, b, c: _if_zero(w, a, c, b))
_absorbing_div = _on_all_lanes(lambda w, a, b, c: _if_zero(w, a, _ZEROS, w.fdiv(a, b)))
_absorbing_mul_add = _on_all_lanes(_absorbing_product)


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
    """Run a tape's ``code`` on the registers ``r``, of which the first ``lanes`` lanes count."""
    first = len(r) - len(code)
    for line in range(len(code)):
        instruction = code[line, 0]
        a = code[line, 1]
        b = code[line, 2]
        c = code[line, 3]
        out = np.uint64(first + line)  # unsigned, so that nothing checks for a negative index
        if instruction == Instruction.add:
            _add(r, out, a, b, c)
        elif instruction == Instruction.mul:
            _mul(r, out, a, b, c)
        elif instruction == Instruction.sub:
            _sub(r, out, a, b, c)
        elif instruction == Instruction.mul_add:
            _mul_add(r, out, a, b, c)
        elif instruction == Instruction.div:
            _div(r, out, a, b, c)
        elif instruction == Instruction.where:
            _where(r, out, a, b, c)
        elif instruction == Instruction.absorbing_div:
            _absorbing_div(r, out, a, b, c)
        elif instruction <= Instruction.absorbing_mul_add:  # a plain product has c = 0
            _absorbing_mul_add(r, out, a, b, c)
        else:
            for k in range(lanes):
                r[out, k] = _function(instruction, r[a, k], r[b, k])
