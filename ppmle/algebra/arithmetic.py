"""Elementwise expressions, simplified as they are built."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ppmle.algebra.node import Node, Shape, constant, make
from ppmle.algebra.views import broadcast, reshape, take, unbroadcast, with_rank

Rule = Callable[..., Node | None]

RULES: dict[str, list[Rule]] = defaultdict(list)
LOGICAL = frozenset({"and", "or", "not"})
_BOOLEAN = LOGICAL | {"ge", "gt", "eq", "isnan", "isinf"}
_RANGES = {
    "exp": (0.0, np.inf),
    "softplus": (0.0, np.inf),
    "sigmoid": (0.0, 1.0),
    "erfc": (0.0, 2.0),
}


def rule(op: str) -> Callable[[Rule], Rule]:
    """Register a function that rewrites ``op`` of its arguments, or returns None."""

    def register(function: Rule) -> Rule:
        RULES[op].append(function)
        return function

    return register


def apply(op: str, *operands: Any) -> Node:
    """Apply an elementwise operation to nodes, arrays or numbers, which broadcast."""
    args = _typed(op, [constant(x) for x in operands])
    shape = args[0].shape
    if any(arg.shape != shape for arg in args):
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
    return broadcast(_compact(op, [unbroadcast(arg) for arg in args]), shape)


def where(condition: Any, a: Any, b: Any) -> Node:
    return apply("where", condition, a, b)


def truth(x: Node) -> Node:
    return x if x.boolean else apply("not", apply("eq", x, 0.0))


def number(x: Node) -> Node:
    return apply("float", x) if x.boolean else x


def _typed(op: str, args: list[Node]) -> list[Node]:
    if op == "float":
        return args
    if op in LOGICAL:
        return [truth(arg) for arg in args]
    if op == "where":
        return [truth(args[0]), *map(number, args[1:])]
    return [number(arg) for arg in args]


def _compact(op: str, args: list[Node]) -> Node:
    """Apply ``op`` to as few elements as possible: before a reshape or a repetition, not after."""
    varying = [arg for arg in args if arg.number is None]
    shape: Shape = np.broadcast_shapes(*{arg.shape for arg in varying})
    if any(arg.symbols for arg in varying):
        first = varying[0]
        if shape and all(arg.size == 1 for arg in varying):
            return reshape(apply(op, *(reshape(arg, ()) for arg in args)), shape)
        repeats = first.op == "take" and first.args[0].size < first.size
        viewed = repeats or (first.op == "reshape" and first.size > 1)
        if viewed and all(_same_view(arg, first) for arg in varying):
            inner = apply(op, *(arg.args[0] if arg.number is None else arg for arg in args))
            return take(inner, first.args[1]) if repeats else reshape(inner, shape)
        args = [with_rank(arg, len(shape)) if arg.symbols else arg for arg in args]
    for rewrite in RULES[op]:
        if (simpler := rewrite(*args)) is not None:
            return simpler
    return make(op, args, shape, boolean=op in _BOOLEAN)


def _same_view(a: Node, b: Node) -> bool:
    same = a.op == b.op and a.shape == b.shape and a.args[1:] == b.args[1:]
    return same and a.args[0].shape == b.args[0].shape


def open_range(x: Node) -> tuple[float, float]:
    """Return limits that ``x`` lies strictly between, in exact arithmetic."""
    while x.op in ("reshape", "broadcast", "transpose", "take"):
        x = x.args[0]
    return _RANGES.get(x.op, (-np.inf, np.inf))


@rule("add")
def _add(a: Node, b: Node) -> Node | None:
    if a.number == 0 or b.number == 0:
        return b if a.number == 0 else a
    if b.op == "neg":
        return a - b.args[0]
    return b - a.args[0] if a.op == "neg" else None


@rule("sub")
def _sub(a: Node, b: Node) -> Node | None:
    if a.number == 0 or b.number == 0:
        return a if b.number == 0 else -b
    return a + b.args[0] if b.op == "neg" else None


@rule("neg")
def _neg(a: Node) -> Node | None:
    if a.op == "mul" and a.args[0].number is not None:
        return -a.args[0] * a.args[1]
    return a.args[0] if a.op == "neg" else None


@rule("mul")
def _mul(a: Node, b: Node) -> Node | None:
    if b.number is not None and a.number is None:
        return b * a
    if a.number == 0 and b.symbols:
        return a
    if a.number in (1, -1):
        return b if a.number == 1 else -b
    if a.number is not None and b.op == "mul" and b.args[0].number is not None:
        return (a * b.args[0]) * b.args[1]
    if a.number is not None and b.op == "neg":
        return -a * b.args[0]
    if a.op == "neg" or b.op == "neg":
        return -(a.args[0] * b) if a.op == "neg" else -(a * b.args[0])
    return None


@rule("times")
def _times(a: Node, b: Node) -> Node | None:
    if a.number == 0:
        return a
    return a * b if a.op == "constant" and a.attr.all() else None


@rule("div")
def _div(a: Node, b: Node) -> Node | None:
    if b.number == 1 or (a.number == 0 and b.symbols):
        return a
    if b.op == "div" and b.args[0].number == 1:
        return a * b.args[1]
    if b.op == "reshape" and b.args[0].op == "div" and b.args[0].args[0].number == 1:
        return a * reshape(b.args[0].args[1], b.shape)
    return -(a.args[0] / b) if a.op == "neg" else None


@rule("pow")
def _pow(a: Node, b: Node) -> Node | None:
    if b.number in (0, 1):
        return a if b.number else constant(1.0)
    if b.number in (2, 0.5):
        return apply("square" if b.number == 2 else "sqrt", a)
    return 1.0 / a**-b if b.number in (-1, -2, -0.5) else None


@rule("float")
def _float(a: Node) -> Node | None:
    return None if a.boolean else a


@rule("not")
def _not(a: Node) -> Node | None:
    return a.args[0] if a.op == "not" else None


@rule("and")
def _and(a: Node, b: Node) -> Node | None:
    if a.number is not None or a is b:
        return a if a.number == 0 else b
    return None if b.number is None else apply("and", b, a)


@rule("or")
def _or(a: Node, b: Node) -> Node | None:
    if a.number is not None or a is b:
        return b if a.number == 0 else a
    return None if b.number is None else apply("or", b, a)


@rule("ge")
@rule("gt")
def _compare(a: Node, b: Node) -> Node | None:
    """Settle a comparison with a number where the other side's range decides it."""
    for limit, other, sign in ((a.number, b, False), (b.number, a, True)):
        low, high = open_range(other)
        if limit is not None and np.isfinite(low) and not low < limit < high:
            return constant((limit <= low) == sign)
    return None


@rule("eq")
def _equal(a: Node, b: Node) -> Node | None:
    if a.op == "float" and b.number == 0:
        return apply("not", a.args[0])
    return None if _compare(a, b) is None else constant(False)


@rule("sign")
def _sign(a: Node) -> Node | None:
    return constant(1.0) if open_range(a)[0] >= 0 else None


@rule("where")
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
