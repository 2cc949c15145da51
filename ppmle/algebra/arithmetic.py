"""The constructor of elementwise expressions, and the identities that simplify them as it goes.

``passes.stabilise`` adds further rewrites, which are tried after those here.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from ppmle.algebra.node import OPERATORS, Node, Operand, Shape, constant, make
from ppmle.algebra.primitives.primitive import ELEMENTWISE, Interval, Takes, is_view
from ppmle.algebra.views import broadcast, reshape, take, unbroadcast, with_rank

# From an operation's arguments to a simpler form of it, which need only broadcast; or to None.
Rewrite = Callable[..., Node | None]

_REWRITES: dict[str, list[Rewrite]] = defaultdict(list)


def rewrites(op: str) -> Callable[[Rewrite], Rewrite]:
    """Register a function as a rewrite of ``op``. The first one that returns a node is used."""

    def register(rewrite: Rewrite) -> Rewrite:
        _REWRITES[op].append(rewrite)
        return rewrite

    return register


def apply(op: str, *operands: Operand) -> Node:
    """Apply the elementwise primitive named ``op`` to nodes, arrays or numbers, which broadcast."""
    takes = ELEMENTWISE[op].takes
    args = [_converted(constant(x), kind) for x, kind in zip(operands, takes, strict=True)]
    shape = _common_shape(args)
    return broadcast(_compact(op, [unbroadcast(arg) for arg in args]), shape)


OPERATORS.update({op: partial(apply, op) for op in ("add", "sub", "mul", "div", "pow", "neg")})


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    """Return ``a`` where the condition holds, and ``b`` elsewhere."""
    return apply("where", condition, a, b)


def truth(x: Node) -> Node:
    """Return ``x`` as truth values: a number is true unless it is zero."""
    return x if x.boolean else apply("not", apply("eq", x, 0.0))


def number(x: Node) -> Node:
    """Return ``x`` as numbers: a truth value is 0 or 1."""
    return apply("float", x) if x.boolean else x


def open_range(x: Node) -> Interval:
    """Return limits that ``x`` lies strictly between, in exact arithmetic."""
    while is_view(x):
        x = x.args[0]
    if x.op in ELEMENTWISE:
        return ELEMENTWISE[x.op].open_range
    return -np.inf, np.inf


def _converted(x: Node, kind: Takes) -> Node:
    if x.boolean:
        return number(x) if kind is Takes.NUMBER else x
    return truth(x) if kind is Takes.TRUTH else x


def _common_shape(args: list[Node]) -> Shape:
    """Return the shape that the arguments broadcast to. NumPy is slow, and seldom needed."""
    shapes = {arg.shape for arg in args if arg.shape}
    if len(shapes) > 1:
        return np.broadcast_shapes(*shapes)
    return shapes.pop() if shapes else ()


def _compact(op: str, args: list[Node]) -> Node:
    """Apply ``op`` to as few elements as possible, and in its simplest form."""
    arrays = [arg for arg in args if arg.number is None]
    shape = _common_shape(arrays)
    if any(arg.symbols for arg in arrays):
        if shape and all(arg.size == 1 for arg in arrays):
            return reshape(apply(op, *(reshape(arg, ()) for arg in args)), shape)
        moved_inside = _inside_view(op, args, arrays)
        if moved_inside is not None:
            return moved_inside
        # Batch axes line up only between values of the same rank.
        args = [with_rank(arg, len(shape)) if arg.symbols else arg for arg in args]
    for rewrite in _REWRITES[op]:
        simpler = rewrite(*args)
        if simpler is not None:
            return simpler
    return make(op, args, shape, boolean=ELEMENTWISE[op].boolean)


def _inside_view(op: str, args: list[Node], arrays: list[Node]) -> Node | None:
    """Apply ``op`` before a reshape or a repetition that all its ``arrays`` share, not after."""
    first = arrays[0]
    repeats = first.op == "take" and first.args[0].size < first.size
    reshapes = first.op == "reshape" and first.size > 1
    if not (repeats or reshapes) or not all(_same_view(x, first) for x in arrays):
        return None
    inner = apply(op, *(arg.args[0] if arg.number is None else arg for arg in args))
    return take(inner, first.args[1]) if repeats else reshape(inner, first.shape)


def _same_view(a: Node, b: Node) -> bool:
    same = a.op == b.op and a.shape == b.shape and a.args[1:] == b.args[1:]
    return same and a.args[0].shape == b.args[0].shape


# Arithmetic. A number is brought to the left of a product, and a negation to the outside.


@rewrites("add")
def _add(a: Node, b: Node) -> Node | None:
    if a.number == 0:
        return b
    if b.number == 0:
        return a
    if b.op == "neg":
        return a - b.args[0]
    if a.op == "neg":
        return b - a.args[0]
    return None


@rewrites("sub")
def _sub(a: Node, b: Node) -> Node | None:
    if b.number == 0:
        return a
    if a.number == 0:
        return -b
    if b.op == "neg":
        return a + b.args[0]
    return None


@rewrites("neg")
def _neg(a: Node) -> Node | None:
    if a.op == "mul" and a.args[0].number is not None:
        return -a.args[0] * a.args[1]
    if a.op == "neg":
        return a.args[0]
    return None


@rewrites("mul")
def _mul(a: Node, b: Node) -> Node | None:
    if a.number is not None:
        return _scale(a, b)
    if b.number is not None:
        return b * a
    if a.op == "neg":
        return -(a.args[0] * b)
    if b.op == "neg":
        return -(a * b.args[0])
    return None


def _scale(factor: Node, x: Node) -> Node | None:
    """Simplify the product of a number and ``x``."""
    if factor.number == 0 and x.symbols:
        return factor
    if factor.number == 1:
        return x
    if factor.number == -1:
        return -x
    if x.op == "mul" and x.args[0].number is not None:
        return (factor * x.args[0]) * x.args[1]
    if x.op == "neg":
        return -factor * x.args[0]
    return None


@rewrites("times")
def _times(a: Node, b: Node) -> Node | None:
    if a.number == 0:
        return a
    if a.op == "constant" and a.attr.all():
        return a * b
    return None


@rewrites("div")
def _div(a: Node, b: Node) -> Node | None:
    if b.number == 1 or (a.number == 0 and b.symbols):
        return a
    if _is_reciprocal(b):
        return a * b.args[1]
    if b.op == "reshape" and _is_reciprocal(b.args[0]):
        return a * reshape(b.args[0].args[1], b.shape)
    if a.op == "neg":
        return -(a.args[0] / b)
    return None


def _is_reciprocal(x: Node) -> bool:
    return x.op == "div" and x.args[0].number == 1


@rewrites("pow")
def _pow(a: Node, b: Node) -> Node | None:
    if b.number == 0:
        return constant(1.0)
    if b.number == 1:
        return a
    if b.number == 2:
        return apply("square", a)
    if b.number == 0.5:
        return apply("sqrt", a)
    if b.number in (-1, -2, -0.5):
        return 1.0 / a**-b
    return None


@rewrites("abs")
def _abs(a: Node) -> Node | None:
    """A positive factor is taken out, so that the corner is seen not to move with it."""
    if a.op in ("mul", "div") and open_range(a.args[1])[0] >= 0:
        return apply(a.op, apply("abs", a.args[0]), a.args[1])
    return None


@rewrites("sign")
def _sign(a: Node) -> Node | None:
    low, _ = open_range(a)
    return constant(1.0) if low >= 0 else None


# Truth values


@rewrites("float")
def _float(a: Node) -> Node | None:
    return None if a.boolean else a


@rewrites("not")
def _not(a: Node) -> Node | None:
    return a.args[0] if a.op == "not" else None


@rewrites("and")
def _and(a: Node, b: Node) -> Node | None:
    if a.number is not None or a is b:
        return a if a.number == 0 else b
    return None if b.number is None else apply("and", b, a)


@rewrites("or")
def _or(a: Node, b: Node) -> Node | None:
    if a.number is not None or a is b:
        return b if a.number == 0 else a
    return None if b.number is None else apply("or", b, a)


@rewrites("ge")
@rewrites("gt")
def _greater(a: Node, b: Node) -> Node | None:
    """Settle a comparison with a number, where the other side's range decides it."""
    b_exceeds = _exceeds(b, a.number)
    if b_exceeds is not None:
        return constant(not b_exceeds)
    a_exceeds = _exceeds(a, b.number)
    if a_exceeds is not None:
        return constant(a_exceeds)
    return None


def _exceeds(x: Node, limit: float | None) -> bool | None:
    """Return True if ``x`` is always above ``limit``, False if it is always below, else None."""
    if limit is None:
        return None
    low, high = open_range(x)
    if not np.isfinite(low) or low < limit < high:
        return None
    return limit <= low


@rewrites("eq")
def _equal(a: Node, b: Node) -> Node | None:
    if a.op == "float" and b.number == 0:
        return apply("not", a.args[0])
    return None if _greater(a, b) is None else constant(False)


@rewrites("where")
def _where(condition: Node, a: Node, b: Node) -> Node | None:
    if condition.number is not None or a is b:
        return b if condition.number == 0 else a
    if condition.op == "not":
        return where(condition.args[0], b, a)
    if a.op == "where" and a.args[0] is condition:
        return where(condition, a.args[1], b)
    if b.op == "where" and b.args[0] is condition:
        return where(condition, a, b.args[2])
    # Choosing before a function, not after, halves the work of a Bernoulli likelihood.
    if a.op == b.op and a.op in ("neg", "softplus", "log", "log_erfc") and a.shape == b.shape:
        return apply(a.op, where(condition, a.args[0], b.args[0]))
    if a.op == "neg" and a.args[0] is b:
        return where(condition, -1.0, 1.0) * b
    if b.op == "neg" and b.args[0] is a:
        return where(condition, 1.0, -1.0) * a
    return None
