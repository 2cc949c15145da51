"""Expression trees with NumPy's meaning and fixed shapes.

The functions that build them tidy as they go, since people read the code printed from them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ppmle.description.operations import LOGICAL, REDUCTIONS, STRUCTURAL, compute
from ppmle.errors import ModelError

Shape = tuple[int, ...]
_KEEP_WHOLE = {"add", "sub", "neg", "abs", "maximum", "minimum", "sum", "cumsum", *STRUCTURAL}


class Untranslatable(ModelError):
    """A part of the model has no counterpart; the message is the name of that part."""


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """A node of an expression.

    Attributes
    ----------
    op
        A leaf (``number``, ``data``, ``symbol``), a ``density``, or one of ``operations``.
    value
        The result, where it depends on no symbol.
    name
        Of a symbol, data or a ``named`` value.
    whole
        Whether the elements are integers by construction.
    """

    op: str
    args: tuple["Expr", ...] = ()
    shape: Shape = ()
    detail: Any = None
    value: Any = None
    name: str = ""
    whole: bool = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def equals(self, number: float) -> bool:
        """Whether this is that literal number."""
        return self.op == "number" and self.value == number


def node(op: str, args: Sequence[Expr], shape: Shape, detail: Any = None, name: str = "") -> Expr:
    """Make a node as it stands, with its value if that is known."""
    value = None
    if op != "density" and all(arg.value is not None for arg in args):
        value = _widen(compute(op, [arg.value for arg in args], shape, detail))
    operands = args[1:] if op == "where" else args
    whole = op in LOGICAL or (op in {"where", *_KEEP_WHOLE} and all(x.whole for x in operands))
    return Expr(op, tuple(args), tuple(shape), detail, value, name, whole)


def _widen(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)


def number(value: Any) -> Expr:
    whole = bool(abs(float(value)) < 2**31 and value == int(value))
    return Expr("number", value=np.asarray(value, np.int64 if whole else float), whole=whole)


def symbol(name: str, shape: Shape = ()) -> Expr:
    return Expr("symbol", shape=shape, name=name)


def data(value: Any, name: str = "") -> Expr:
    array = _widen(value)
    # R's and Stan's integers have 32 bits.
    if array.dtype.kind == "i" and np.abs(array).max(initial=0) >= 2**31:
        array = array.astype(float)
    return Expr("data", shape=array.shape, value=array, name=name, whole=array.dtype.kind == "i")


def named(x: Expr, name: str) -> Expr:
    return node("named", [x], x.shape, name=name)


def bare(x: Expr) -> Expr:
    """Look through any names."""
    return bare(x.args[0]) if x.op == "named" else x


def loosen(x: Expr) -> Expr:
    """Drop what broadcasting would put back: repeats, and leading axes of length one."""
    if x.op == "broadcast":
        return loosen(x.args[0])
    if x.shape[:1] == (1,) and (x.op == "reshape" or x.ndim > 1):
        return loosen(reshape(x, x.shape[1:]))
    return x


def apply(op: str, *operands: Expr | float) -> Expr:
    """Apply an elementwise operation, with broadcasting."""
    given = [x if isinstance(x, Expr) else number(x) for x in operands]
    args = [loosen(x) for x in given]
    result = _shortcut(op, args[0], args[-1]) or node(op, args, common_shape(args))
    if op == "where" and args[0].op == "number":
        result = args[1] if args[0].value else args[2]
    if all(x.op == "number" for x in args):
        result = number(result.value)
    return broadcast(result, common_shape(given))


def _shortcut(op: str, a: Expr, b: Expr) -> Expr | None:
    if a.op in LOGICAL or b.op in LOGICAL:  # arithmetic is what turns a truth into a number
        return None
    match op:
        case "add" | "sub" if b.equals(0):
            return a
        case "mul" | "div" | "pow" if b.equals(1):
            return a
        case "add" | "mul" if a.equals(op == "mul"):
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


def common_shape(args: Sequence[Expr]) -> Shape:
    return np.broadcast_shapes(*(x.shape for x in args))


def broadcast(x: Expr, shape: Shape) -> Expr:
    if prod(x.shape) == prod(shape):
        return reshape(x, shape)
    return node("broadcast", [loosen(x)], shape)


def reshape(x: Expr, shape: Shape) -> Expr:
    if x.shape == tuple(shape):
        return x
    if x.op == "reshape":
        return reshape(x.args[0], shape)
    if x.op == "broadcast" and not x.args[0].shape:
        return broadcast(x.args[0], shape)
    return node("reshape", [x], shape)


def column(x: Expr) -> Expr:
    """Add a last axis of length one."""
    return reshape(x, (*x.shape, 1))


def transpose(x: Expr, order: Sequence[int] | None = None) -> Expr:
    order = tuple(range(x.ndim))[::-1] if order is None else tuple(order)
    if x.op == "transpose":
        return transpose(x.args[0], [x.detail[axis] for axis in order])
    shape = tuple(x.shape[axis] for axis in order)
    moved = [axis for axis in order if x.shape[axis] != 1]
    return reshape(x, shape) if moved == sorted(moved) else node("transpose", [x], shape, order)


def on_axis(axis: int, function: Callable[..., Expr], *args: Expr) -> Expr:
    """Apply a function of the last axis to another axis."""
    ndim = args[0].ndim
    order = [*(i for i in range(ndim) if i != axis % ndim), axis % ndim]
    result = function(*(transpose(x, order) for x in args))
    return transpose(result, np.argsort(order).tolist()) if result.ndim == ndim else result


def over_last(op: str, x: Expr) -> Expr:
    """Apply one of ``REDUCTIONS`` or ``ALONG``."""
    if op in REDUCTIONS and x.shape[-1] == 1:
        return reshape(x, x.shape[:-1])
    return node(op, [x], x.shape[:-1] if op in REDUCTIONS else x.shape)


def concatenate(*parts: Expr) -> Expr:
    """Join along the last axis."""
    parts = tuple(x for x in parts if x.shape[-1])
    if len(parts) == 1:
        return parts[0]
    shape = (*parts[0].shape[:-1], sum(x.shape[-1] for x in parts))
    if shape[-1] == len(parts):
        return node("stack", [reshape(x, shape[:-1]) for x in parts], shape)
    return node("concatenate", parts, shape)


def index(x: Expr, key: Sequence[int | slice | Expr]) -> Expr:
    """Index every axis by a position, a range, or a vector of positions counted from zero.

    Several vectors pick elements one by one, as in NumPy; then the other axes are not indexed.
    """
    positions = [part for part in key if isinstance(part, Expr)]
    if positions and any(isinstance(part, int) for part in key):  # NumPy could reorder the axes
        x = index(x, [part if isinstance(part, int) else slice(None) for part in key])
        key = [part for part in key if not isinstance(part, int)]
    detail: list[int | slice | None] = []
    shape = []
    for part, length in zip(key, x.shape, strict=True):
        if isinstance(part, slice):
            start, stop, _ = part.indices(length)
            detail.append(slice(start, stop))
            shape.append(max(stop - start, 0))
        elif isinstance(part, Expr):
            shape += [] if None in detail else part.shape
            detail.append(None)
        else:
            detail.append(part % length)
    if not positions and prod(shape) == prod(x.shape):
        return reshape(x, tuple(shape))
    if x.op == "stack" and isinstance(detail[-1], int):
        return index(x.args[detail[-1]], key[:-1])
    if x.op == "broadcast" and not x.args[0].shape:
        return broadcast(x.args[0], tuple(shape))
    return node("index", [x, *positions], tuple(shape), tuple(detail))


def last(x: Expr, part: int | slice) -> Expr:
    """Return ``x[..., part]``."""
    return index(x, [*[slice(None)] * (x.ndim - 1), part])


def flatten(x: Expr) -> Expr:
    return reshape(x, (prod(x.shape),))


def gather(x: Expr, positions: np.ndarray) -> Expr:
    """Take elements by their positions in row-major order."""
    if positions.size == 1:
        return reshape(index(flatten(x), [int(positions.item())]), positions.shape)
    return reshape(index(flatten(x), [data(positions.ravel())]), positions.shape)


def dot(a: Expr, b: Expr) -> Expr:
    """Return ``a @ b``."""
    if b.ndim > 2:
        return over_last("sum", apply("mul", *_aligned(a, b)))
    shape = a.shape[:-1] + b.shape[1:]
    if a.ndim > 2:
        return reshape(dot(reshape(a, (prod(a.shape[:-1]), a.shape[-1])), b), shape)
    if b.shape[1:] == (1,):  # PyTensor multiplies by a vector as by a matrix of one column
        return reshape(dot(a, flatten(b)), shape)
    if a.shape[:-1] == (1,):
        return reshape(dot(flatten(a), b), shape)
    return node("dot", [a, b], shape)


def _aligned(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Arrange stacks of matrices so that their product is a sum over the last axis."""
    b = transpose(b, [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2])
    a = reshape(a, (*a.shape[:-1], 1, a.shape[-1]))
    return a, reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))


def walk(*roots: Expr) -> Iterator[Expr]:
    """Yield each node once, after its arguments."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        x, ready = stack.pop()
        if ready:
            yield x
        elif x not in seen:
            seen.add(x)
            stack += [(x, True), *((arg, False) for arg in reversed(x.args))]


def evaluate(root: Expr, symbols: Mapping[Expr, Any]) -> np.ndarray:
    """Compute an expression that holds no density."""
    values = dict(symbols)
    for x in walk(root):
        if x.value is not None:
            values[x] = x.value
        elif x not in values:
            values[x] = _widen(compute(x.op, [values[arg] for arg in x.args], x.shape, x.detail))
    return np.asarray(values[root])
