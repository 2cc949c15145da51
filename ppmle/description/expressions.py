"""Expression trees with NumPy's meaning and fixed shapes.

The functions that build them simplify as they go, since people read the code printed from them.
Reductions and joins act on the last axis only, which keeps the printers small; ``on_axis`` moves
any other axis there.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppmle.description.operations import LOGICAL, REDUCTIONS, STRUCTURAL, compute
from ppmle.errors import ModelError

Shape = tuple[int, ...]

_INTEGER_LIMIT = 2**31  # R's and Stan's integers have 32 bits

# The operations whose result is an integer when all their operands are.
_PRESERVE_INTEGERS = {"add", "sub", "neg", "abs", "maximum", "minimum", "sum", "cumsum"}


class Untranslatable(ModelError):
    """A part of the model has no counterpart; the message is the name of that part."""


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """A node of an expression. Nodes are compared by identity.

    Attributes
    ----------
    op
        A leaf (``number``, ``constant``, ``arange``, ``data`` or ``symbol``), a ``density``, one
        of the operations in ``ppmle.description.operations``, or one of those in ``loops``.
    args
        The operands.
    shape
        The shape of the result.
    detail
        The operation's setting: the key of an ``index``, the order of a ``transpose``, or what
        identifies a ``density``.
    value
        The result, where it depends on no symbol, and otherwise None.
    name
        The name of a symbol, of data or of a ``named`` value.
    integer
        Whether the elements are integers by construction.
    """

    op: str
    args: tuple["Expr", ...] = ()
    shape: Shape = ()
    detail: Any = None
    value: Any = None
    name: str = ""
    integer: bool = False

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def equals(self, number: float) -> bool:
        """Return whether this is that literal number."""
        return self.op == "number" and self.value == number


# Leaves, and nodes as they stand


def node(op: str, args: Sequence[Expr], shape: Shape, detail: Any = None, name: str = "") -> Expr:
    """Make a node without simplifying it, and compute its value if its operands have theirs."""
    value = None
    if op != "density" and all(arg.value is not None for arg in args):
        value = _as_64_bits(compute(op, [arg.value for arg in args], shape, detail))
    return Expr(op, tuple(args), tuple(shape), detail, value, name, _gives_integers(op, args))


def _gives_integers(op: str, args: Sequence[Expr]) -> bool:
    if op in LOGICAL:
        return True
    if op == "where":
        return all(branch.integer for branch in args[1:])
    if op in _PRESERVE_INTEGERS or op in STRUCTURAL:
        return all(arg.integer for arg in args)
    return False


def _as_64_bits(value: ArrayLike) -> np.ndarray:
    """Return floats as float64, and integers and truth values as int64."""
    array = np.asarray(value)
    dtype = np.float64 if array.dtype.kind == "f" else np.int64
    return array.astype(dtype, copy=False)


def number(value: Any) -> Expr:
    """Return a literal number. It is an integer if its value is one that every engine can hold."""
    if abs(float(value)) < _INTEGER_LIMIT and value == int(value):
        return Expr("number", value=np.asarray(value, np.int64), integer=True)
    return Expr("number", value=np.asarray(value, float))


def symbol(name: str, shape: Shape = ()) -> Expr:
    """Return an input, whose value is given on evaluation."""
    return Expr("symbol", shape=shape, name=name)


def data(value: ArrayLike, name: str = "") -> Expr:
    """Return a known array, which a printed program reads from its data."""
    array = _as_64_bits(value)
    if array.dtype.kind == "i" and np.abs(array).max(initial=0) >= _INTEGER_LIMIT:
        array = array.astype(float)
    return Expr("data", shape=array.shape, value=array, name=name, integer=array.dtype.kind == "i")


def named(x: Expr, name: str) -> Expr:
    """Return ``x`` under a name, so that a printed program gives it a line of its own."""
    return node("named", [x], x.shape, name=name)


def bare(x: Expr) -> Expr:
    """Return ``x`` without the names that it has been given."""
    while x.op == "named":
        x = x.args[0]
    return x


# Elementwise operations


def unbroadcast(x: Expr) -> Expr:
    """Drop what broadcasting would put back: repeats, and leading axes of length one."""
    if x.op == "broadcast":
        return unbroadcast(x.args[0])
    if x.shape[:1] == (1,) and (x.op == "reshape" or x.ndim > 1):
        return unbroadcast(reshape(x, x.shape[1:]))
    return x


def apply(op: str, *operands: Expr | float) -> Expr:
    """Apply one of ``ELEMENTWISE``, with broadcasting.

    The operation is applied to the operands in their smallest form, and its result is broadcast.
    """
    given = [x if isinstance(x, Expr) else number(x) for x in operands]
    args = [unbroadcast(x) for x in given]
    result = _simplified(op, args)
    if result is None:
        result = node(op, args, common_shape(args))
    if all(x.op == "number" for x in args):
        result = number(result.value)
    return broadcast(result, common_shape(given))


def _simplified(op: str, args: Sequence[Expr]) -> Expr | None:
    """Return a shorter form of the operation, if an identity gives one."""
    a = args[0]
    b = args[-1]
    if op == "where" and a.op == "number":
        return args[1] if a.value else args[2]
    if a.op in LOGICAL or b.op in LOGICAL:
        return None  # even `1 * x` must stay, since it turns a truth value into a number
    match op:
        case "add" | "sub" if b.equals(0):
            return a
        case "mul" | "div" | "pow" if b.equals(1):
            return a
        case "add" if a.equals(0):
            return b
        case "mul" if a.equals(1):
            return b
        case "div" if b.op == "div" and b.args[0].equals(1):
            return apply("mul", a, b.args[1])
        case "add" if b.op == "neg":
            return apply("sub", a, b.args[0])
        case "neg" if a.op == "neg":
            return a.args[0]
        case "log" if a.op == "exp":
            return a.args[0]
    return None


# Shapes and axes


def common_shape(args: Sequence[Expr]) -> Shape:
    """Return the shape that the expressions broadcast to."""
    return np.broadcast_shapes(*(x.shape for x in args))


def broadcast(x: Expr, shape: Shape) -> Expr:
    """Return ``np.broadcast_to(x, shape)``."""
    if prod(x.shape) == prod(shape):
        return reshape(x, shape)
    return node("broadcast", [unbroadcast(x)], shape)


def _is_repeated_scalar(x: Expr) -> bool:
    return x.op == "broadcast" and not x.args[0].shape


def reshape(x: Expr, shape: Shape) -> Expr:
    """Return ``x.reshape(shape)``, in row-major order."""
    if x.shape == tuple(shape):
        return x
    if x.op == "reshape":
        return reshape(x.args[0], shape)
    if _is_repeated_scalar(x):
        return broadcast(x.args[0], shape)
    return node("reshape", [x], shape)


def flatten(x: Expr) -> Expr:
    """Return the elements of ``x`` as a vector, in row-major order."""
    return reshape(x, (prod(x.shape),))


def column(x: Expr) -> Expr:
    """Add a last axis of length one."""
    return reshape(x, (*x.shape, 1))


def transpose(x: Expr, order: Sequence[int] | None = None) -> Expr:
    """Put the axes of ``x`` in the given order, or by default reverse them."""
    if order is None:
        order = range(x.ndim)[::-1]
    if x.op == "transpose":
        return transpose(x.args[0], [x.detail[axis] for axis in order])
    shape = tuple(x.shape[axis] for axis in order)
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    if long_axes == sorted(long_axes):  # no element changes its place
        return reshape(x, shape)
    return node("transpose", [x], shape, tuple(order))


def on_axis(axis: int, function: Callable[..., Expr], *args: Expr) -> Expr:
    """Apply a function that acts on the last axis to another axis, which it may keep or remove."""
    ndim = args[0].ndim
    axis %= ndim
    order = [*range(axis), *range(axis + 1, ndim), axis]
    result = function(*(transpose(x, order) for x in args))
    if result.ndim != ndim:
        return result
    return transpose(result, np.argsort(order).tolist())


def over_last(op: str, x: Expr) -> Expr:
    """Apply one of ``REDUCTIONS`` or ``ALONG`` to the last axis."""
    if op not in REDUCTIONS:
        return node(op, [x], x.shape)
    if x.shape[-1] == 1:
        return reshape(x, x.shape[:-1])
    return node(op, [x], x.shape[:-1])


def concatenate(*parts: Expr) -> Expr:
    """Join along the last axis."""
    parts = tuple(x for x in parts if x.shape[-1] > 0)
    if len(parts) == 1:
        return parts[0]
    batch = parts[0].shape[:-1]
    length = sum(x.shape[-1] for x in parts)
    if length == len(parts):
        return node("stack", [reshape(x, batch) for x in parts], (*batch, length))
    return node("concatenate", parts, (*batch, length))


# Indexing


def index(x: Expr, key: Sequence[int | slice | Expr]) -> Expr:
    """Return ``x[key]``.

    Parameters
    ----------
    x
        The array to index.
    key
        For every axis, a position, a slice with a step of one, or a vector of positions counted
        from zero. Several vectors pick elements one by one, as in NumPy, and then the key must
        hold no slice.
    """
    vectors = [part for part in key if isinstance(part, Expr)]
    if vectors and any(isinstance(part, int) for part in key):
        # Given both kinds at once, NumPy could reorder the axes. So the positions go first.
        x = index(x, [part if isinstance(part, int) else slice(None) for part in key])
        key = [part for part in key if not isinstance(part, int)]
    stored_key, shape = _resolve_key(key, x.shape)
    if not vectors and prod(shape) == prod(x.shape):
        return reshape(x, shape)
    if x.op == "stack" and isinstance(stored_key[-1], int):
        return index(x.args[stored_key[-1]], key[:-1])
    if _is_repeated_scalar(x):
        return broadcast(x.args[0], shape)
    return node("index", [x, *vectors], shape, stored_key)


def _resolve_key(
    key: Sequence[int | slice | Expr], lengths: Shape
) -> tuple[tuple[int | slice | None, ...], Shape]:
    """Return the key as a node stores it, and the shape of the result.

    A stored key has no negative position and no open end, and has None in place of each vector.
    """
    stored: list[int | slice | None] = []
    shape: list[int] = []
    for part, length in zip(key, lengths, strict=True):
        if isinstance(part, slice):
            start, stop, _ = part.indices(length)
            stored.append(slice(start, stop))
            shape.append(max(stop - start, 0))
        elif isinstance(part, Expr):
            if None not in stored:  # all the vectors share one axis of the result
                shape.extend(part.shape)
            stored.append(None)
        else:
            stored.append(part % length)
    return tuple(stored), tuple(shape)


def last(x: Expr, part: int | slice) -> Expr:
    """Return ``x[..., part]``."""
    leading = [slice(None)] * (x.ndim - 1)
    return index(x, [*leading, part])


def gather(x: Expr, positions: np.ndarray) -> Expr:
    """Return ``x.ravel()[positions]``."""
    part = int(positions.item()) if positions.size == 1 else data(positions.ravel())
    return reshape(index(flatten(x), [part]), positions.shape)


# Products


def dot(a: Expr, b: Expr) -> Expr:
    """Return ``a @ b``. A ``dot`` node only ever multiplies vectors and single matrices."""
    if b.ndim > 2:
        return _batched_dot(a, b)
    shape = a.shape[:-1] + b.shape[1:]
    if a.ndim > 2:
        rows = reshape(a, (prod(a.shape[:-1]), a.shape[-1]))
        return reshape(dot(rows, b), shape)
    if b.shape[1:] == (1,):  # PyTensor multiplies by a vector as by a matrix of one column
        return reshape(dot(a, flatten(b)), shape)
    if a.shape[:-1] == (1,):
        return reshape(dot(flatten(a), b), shape)
    return node("dot", [a, b], shape)


def _batched_dot(a: Expr, b: Expr) -> Expr:
    """Multiply stacks of matrices, (..., m, k) by (..., k, n), as a sum over (..., m, n, k)."""
    swapped = transpose(b, [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2])
    rows = reshape(a, (*a.shape[:-1], 1, a.shape[-1]))
    columns = reshape(swapped, (*swapped.shape[:-2], 1, *swapped.shape[-2:]))
    return over_last("sum", apply("mul", rows, columns))


# Traversal


def walk(*roots: Expr) -> Iterator[Expr]:
    """Yield each node once, after its arguments."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        x, arguments_done = stack.pop()
        if arguments_done:
            yield x
        elif x not in seen:
            seen.add(x)
            stack.append((x, True))
            stack.extend((arg, False) for arg in reversed(x.args))


def evaluate(root: Expr, symbols: Mapping[Expr, Any]) -> np.ndarray:
    """Compute an expression that holds no density, given a value for each of its symbols."""
    values = dict(symbols)
    for x in walk(root):
        if x.value is not None:
            values[x] = x.value
        elif x not in values:
            operands = [values[arg] for arg in x.args]
            values[x] = _as_64_bits(compute(x.op, operands, x.shape, x.detail))
    return np.asarray(values[root])
