"""Writes expressions as a tape: a list of instructions on single numbers, as in CppAD.

Each node becomes an array of register numbers, in the node's shape. So moving elements about costs
no instruction, and neither does a constant's zero or one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ppmle.algebra.loops.instructions import ABSORBING, LANES, Instruction
from ppmle.algebra.node import KERNELS, Node, walk
from ppmle.core.likelihood import Array

# With more numbers in a step than this, NumPy's loops over whole arrays are as quick.
_MOST_REGISTERS = 200_000
_ZERO = np.array(0)  # the registers that hold these two numbers
_ONE = np.array(1)


@dataclass(frozen=True)
class Tape:
    """A straight-line program. Its registers are the inputs, the constants and then the results.

    Attributes
    ----------
    inputs
        The number of registers for the inputs' elements, which come flat and in order.
    constants
        The values of the next registers.
    code
        A row (instruction, a, b, c) for each further register.
    outputs
        The register of each of the outputs' elements.
    """

    inputs: int
    constants: Array
    code: Array
    outputs: Array

    def instructions(self, *, absorbing: bool) -> Array:
        """Return the code, if ``absorbing`` with zero times anything as zero."""
        if not absorbing:
            return self.code
        code = self.code.copy()
        for plain, absorbs in ABSORBING.items():
            code[self.code[:, 0] == plain, 0] = absorbs
        return code

    def registers(self) -> Array:
        """Return the registers (registers, lanes), each in a cache line of its own."""
        size = LANES * (self.inputs + len(self.constants) + len(self.code))
        memory = np.zeros(size + LANES)
        first = -(memory.ctypes.data // memory.itemsize) % LANES
        registers = memory[first : first + size].reshape(-1, LANES)
        registers[self.inputs : self.inputs + len(self.constants)] = self.constants[:, None]
        return registers


class _Unwritable(Exception):
    """An operation has no instructions, or there are too many."""


def write_tape(outputs: Sequence[Node], inputs: Sequence[Node]) -> Tape | None:
    """Return the tape from ``inputs`` to ``outputs``, or None if they must be left to NumPy."""
    writer = _Writer()
    found = {x: writer.new_registers(x.shape) for x in inputs}
    try:
        for node in walk(outputs, found):
            if node not in found:
                result = _write(writer, node, [found[x] for x in node.args])
                found[node] = np.broadcast_to(result, node.shape)
    except _Unwritable:
        return None
    results = np.concatenate([found[x].ravel() for x in outputs])
    return writer.finished(sum(x.size for x in inputs), results)


class _Writer:
    """The instructions so far. Its methods take and return arrays of registers, which broadcast."""

    def __init__(self) -> None:
        self._count = 2
        self._constants = {0.0: 0, 1.0: 1}
        self._blocks: list[tuple[Array, Array]] = []  # registers, and the code that fills them

    def new_registers(self, shape: tuple[int, ...]) -> Array:
        registers = self._count + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        self._count += registers.size
        return registers

    def constant(self, value: Array | float) -> Array:
        distinct, index = np.unique(np.asarray(value, float), return_inverse=True)
        registers = []
        for number in distinct.tolist():
            if number not in self._constants:
                self._constants[number] = int(self.new_registers(()))
            registers.append(self._constants[number])
        return np.array(registers, int)[index]

    def __call__(self, name: str, a: Array, b: Array = _ZERO, c: Array = _ZERO) -> Array:
        a, b, c = np.broadcast_arrays(a, b, c)
        if self._count + a.size > _MOST_REGISTERS:
            raise _Unwritable
        result = _shortcuts(name, a, b, c)
        needed = result < 0
        registers = self.new_registers((int(needed.sum()),))
        if registers.size:
            instruction = np.full(registers.size, Instruction[name])
            code = np.column_stack([instruction, a[needed], b[needed], c[needed]])
            self._blocks.append((registers, code))
            result[needed] = registers
        return result

    def finished(self, inputs: int, outputs: Array) -> Tape:
        """Drop the instructions that no output needs, and number the registers in order."""
        is_live = np.zeros(self._count, bool)
        is_live[outputs] = True
        kept = []
        for registers, code in reversed(self._blocks):
            live = is_live[registers]
            is_live[code[live, 1:]] = True
            kept.append((registers[live], code[live]))
        kept.reverse()
        constants = np.array(list(self._constants.values()))
        order = np.concatenate([2 + np.arange(inputs), constants, *(x for x, _ in kept)])
        renumbered = np.zeros(self._count, int)
        renumbered[order] = np.arange(len(order))
        code = np.concatenate([np.zeros((0, 4), int), *(code for _, code in kept)])
        code[:, 1:] = renumbered[code[:, 1:]]
        values = np.array(list(self._constants))
        return Tape(inputs, values, code.astype(np.uint32), renumbered[outputs].astype(np.uint32))


def _shortcuts(name: str, a: Array, b: Array, c: Array) -> Array:
    """Return the register that already holds each result, or -1."""
    match name:
        case "add":
            cases = [(a == _ZERO, b), (b == _ZERO, a)]
        case "sub":
            cases = [(b == _ZERO, a)]
        case "mul":
            cases = [((a == _ZERO) | (b == _ZERO), _ZERO), (a == _ONE, b), (b == _ONE, a)]
        case "div":
            cases = [((a == _ZERO) | (b == _ONE), a)]
        case "mul_add":
            is_first = c == _ZERO
            cases = [
                ((a == _ZERO) | (b == _ZERO), c),
                (is_first & (a == _ONE), b),
                (is_first & (b == _ONE), a),
            ]
        case "where":
            cases = [((a == _ONE) | (b == c), b), (a == _ZERO, c)]
        case _:
            cases = []
    result = np.full(a.shape, -1)
    for applies, register in cases:
        result = np.where(applies, register, result)
    return result


def _write(w: _Writer, node: Node, args: list[Array]) -> Array:
    if node.op == "constant":
        return w.constant(node.attr)
    if node.op in Instruction.__members__:
        return w(node.op, *args)
    if node.op in _FORMULAS:
        return _FORMULAS[node.op](w, *args)
    if node.op in _ARRAY_RULES:
        return _ARRAY_RULES[node.op](w, node, *args)
    raise _Unwritable


# The elementwise primitives that have no instruction of their own


def _negative(w: _Writer, x: Array) -> Array:
    return w("sub", _ZERO, x)


def _softplus(w: _Writer, x: Array) -> Array:
    small = w("exp", _negative(w, w("abs", x)))
    return w("add", w("maximum", x, _ZERO), w("log1p", small))


def _logaddexp(w: _Writer, a: Array, b: Array) -> Array:
    gap = w("where", w("eq", a, b), _ZERO, w("abs", w("sub", a, b)))  # both may be infinite
    return w("add", w("maximum", a, b), w("log1p", w("exp", _negative(w, gap))))


def _log1mexp(w: _Writer, x: Array) -> Array:
    far = w("log1p", _negative(w, w("exp", x)))
    near = w("log", _negative(w, w("expm1", x)))
    return w("where", w("gt", w.constant(-np.log(2)), x), far, near)


def _sign(w: _Writer, x: Array) -> Array:
    return w("sub", w("gt", x, _ZERO), w("gt", _ZERO, x))


_FORMULAS: dict[str, Callable[..., Array]] = {
    "neg": _negative,
    "square": lambda w, x: w("mul", x, x),
    "sigmoid": lambda w, x: w("div", _ONE, w("add", _ONE, w("exp", _negative(w, x)))),
    "softplus": _softplus,
    "logaddexp": _logaddexp,
    "log1mexp": _log1mexp,
    "sign": _sign,
    "ceil": lambda w, x: _negative(w, w("floor", _negative(w, x))),
    "trunc": lambda w, x: w("mul", _sign(w, x), w("floor", w("abs", x))),
    "float": lambda w, x: x,
    "frozen": lambda w, x: x,
    "and": lambda w, a, b: w("mul", a, b),
    "or": lambda w, a, b: w("maximum", a, b),
    "not": lambda w, x: w("sub", _ONE, x),
    "isnan": lambda w, x: w("sub", _ONE, w("eq", x, x)),
    "isinf": lambda w, x: w("eq", w("abs", x), w.constant(np.inf)),
    "seam": lambda w, x: w("gt", _ZERO, x),
}


# The other primitives


def _moved(w: _Writer, node: Node, *args: Array) -> Array:
    """Move the registers' numbers as the kernel would move values."""
    return KERNELS[node.op](node)(*args)


def _is_at(w: _Writer, index: Array, size: int) -> Array:
    """Mark (size, ...) the position that each element of an index names, once it is clipped."""
    clipped = w("minimum", w("maximum", index, _ZERO), w.constant(size - 1.0))
    places = w.constant(np.arange(size)).reshape((size,) + (1,) * index.ndim)
    return w("eq", w("floor", clipped), places)


def _take(w: _Writer, node: Node, x: Array, index: Array) -> Array:
    if node.args[1].op == "constant":
        return _moved(w, node, x, index)
    result = _ZERO
    for is_here, element in zip(_is_at(w, index, x.size), x.ravel()):
        result = w("where", is_here, element, result)
    return result


def _scatter(w: _Writer, node: Node, x: Array, index: Array) -> Array:
    if node.args[1].op != "constant":
        parts = w("where", _is_at(w, index.ravel(), node.size), x.ravel(), _ZERO)
        return reduce(partial(w, "add"), parts.T).reshape(node.shape)
    result = np.zeros(node.size, int)
    places = node.args[1].value.astype(int).ravel()
    x = x.ravel()
    while places.size:  # each round adds one element to each place that still has one
        distinct, first = np.unique(places, return_index=True)
        result[distinct] = w("add", result[distinct], x[first])
        places = np.delete(places, first)
        x = np.delete(x, first)
    return result.reshape(node.shape)


def _slices(node: Node, x: Array) -> Array:
    """Return the elements that a reduction combines, along a first axis."""
    return np.moveaxis(x, node.attr, range(len(node.attr))).reshape(-1, *node.shape)


def _reduction(name: str, w: _Writer, node: Node, x: Array) -> Array:
    return reduce(partial(w, name), _slices(node, x))


def _sum_of_products(w: _Writer, left: Array, right: Array) -> Array:
    result = _ZERO
    for a, b in zip(left, right):
        result = w("mul_add", a, b, result)
    return result


def _inner(w: _Writer, node: Node, a: Array, b: Array) -> Array:
    return _sum_of_products(w, *(_slices(node, x) for x in np.broadcast_arrays(a, b)))


def _matmul(w: _Writer, node: Node, a: Array, b: Array) -> Array:
    columns = np.moveaxis(a, -1, 0)[..., None]
    rows = np.moveaxis(b, -2, 0)[..., None, :]
    return _sum_of_products(w, columns, rows)


def _logsumexp(w: _Writer, node: Node, x: Array) -> Array:
    top = _reduction("maximum", w, node, x)
    top = w("where", w("gt", w.constant(np.inf), w("abs", top)), top, _ZERO)
    return w("add", top, w("log", _reduction("add", w, node, w("exp", w("sub", x, top)))))


def _cumsum(w: _Writer, node: Node, x: Array) -> Array:
    axis, backwards = node.attr
    result = x.copy()
    lines = np.moveaxis(result, axis, 0)[:: -1 if backwards else 1]
    for k in range(1, len(lines)):
        lines[k] = w("add", lines[k - 1], lines[k])
    return result


def _solve(w: _Writer, node: Node, a: Array, b: Array) -> Array:
    x = np.array(np.broadcast_to(b, node.shape))
    size = a.shape[-1]
    for i in range(size) if node.attr else reversed(range(size)):
        row = slice(i, i + 1)
        later = slice(i + 1, size) if node.attr else slice(0, i)
        x[..., row, :] = w("div", x[..., row, :], a[..., row, row])
        known = w("mul", a[..., later, row], x[..., row, :])
        x[..., later, :] = w("sub", x[..., later, :], known)
    return x


def _cholesky(w: _Writer, node: Node, a: Array) -> Array:
    rest = a.copy()
    factor = np.zeros(a.shape, int)
    for j in range(a.shape[-1]):
        own = slice(j, j + 1)
        below = slice(j + 1, None)
        factor[..., own, own] = w("sqrt", rest[..., own, own])
        column = w("div", rest[..., below, own], factor[..., own, own])
        factor[..., below, own] = column
        rest[..., below, below] = w("sub", rest[..., below, below], w("mul", column, column.mT))
    return factor


_ARRAY_RULES: dict[str, Callable[..., Array]] = {
    "reshape": _moved,
    "broadcast": _moved,
    "transpose": _moved,
    "concat": lambda w, node, *parts: np.concatenate(parts),
    "take": _take,
    "scatter": _scatter,
    "sum": partial(_reduction, "add"),
    "max": partial(_reduction, "maximum"),
    "all": partial(_reduction, "mul"),
    "inner": _inner,
    "matmul": _matmul,
    "logsumexp": _logsumexp,
    "cumsum": _cumsum,
    "solve": _solve,
    "cholesky": _cholesky,
}
