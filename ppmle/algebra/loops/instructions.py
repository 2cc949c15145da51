"""The instructions of a tape. Each reads up to three registers, a, b and c, and fills another."""

from enum import IntEnum, auto

LANES = 8  # the numbers in a register: a cache line, and the widest vector that processors have


class Instruction(IntEnum):
    """Most are named for the elementwise primitive that they compute."""

    add = 0
    sub = auto()
    mul = auto()
    div = auto()
    mul_add = auto()  # a b + c
    where = auto()
    # The same products and quotient, with zero times anything as zero.
    absorbing_mul = auto()
    absorbing_div = auto()
    absorbing_mul_add = auto()
    times = auto()
    sqrt = auto()
    exp = auto()
    log = auto()
    pow = auto()
    maximum = auto()
    minimum = auto()
    mod = auto()
    arctan2 = auto()
    ge = auto()
    gt = auto()
    eq = auto()
    abs = auto()
    floor = auto()
    rint = auto()
    expm1 = auto()
    log1p = auto()
    sin = auto()
    cos = auto()
    tan = auto()
    arcsin = auto()
    arccos = auto()
    arctan = auto()
    sinh = auto()
    cosh = auto()
    tanh = auto()
    arcsinh = auto()
    erf = auto()
    erfc = auto()
    gammaln = auto()


ABSORBING = {
    Instruction.mul: Instruction.absorbing_mul,
    Instruction.div: Instruction.absorbing_div,
    Instruction.mul_add: Instruction.absorbing_mul_add,
}
