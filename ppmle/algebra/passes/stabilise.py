"""Rewrites that keep a log-density accurate where the plain formula would round to 0 or 1."""

import numpy as np

from ppmle.algebra.arithmetic import apply, rule, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import logsumexp
from ppmle.algebra.views import reshape, take

_OWN_LOGARITHM = ("gammainc", "gammaincc", "erfc")


def _other(x: Node, op: str, known: float) -> Node | None:
    """Return y if x is ``op(known, y)`` or ``op(y, known)``."""
    if x.op != op:
        return None
    a, b = x.args
    return b if a.number == known else a if b.number == known else None


def _complement(x: Node) -> Node | None:
    """Return 1 - x in a form with no cancellation, if there is one."""
    if x.op == "sigmoid":
        return apply("sigmoid", -x.args[0])
    if x.op == "exp":
        return -apply("expm1", x.args[0])
    if x.op == "neg" and x.args[0].op == "expm1":
        return apply("exp", x.args[0].args[0])
    if x.op == "sub" and x.args[0].number == 1:
        return x.args[1]
    if x.op in ("gammainc", "gammaincc"):
        return apply("gammaincc" if x.op == "gammainc" else "gammainc", *x.args)
    if x.op == "betainc":
        return apply("betainc", x.args[1], x.args[0], 1.0 - x.args[2])
    if x.op == "erf":
        return apply("erfc", x.args[0])
    if (half := _other(x, "mul", 0.5)) is not None and half.op == "erfc":
        return 0.5 * apply("erfc", -half.args[0])
    if x.op == "div" and x.args[1].op == "add" and x.args[0] in x.args[1].args:
        a, b = x.args[1].args
        return (b if a is x.args[0] else a) / x.args[1]
    return None


@rule("sub")
def _one_minus(a: Node, b: Node) -> Node | None:
    return _complement(b) if a.number == 1 else None


@rule("add")
def _normal_cdf(a: Node, b: Node) -> Node | None:
    for level, x in ((a.number, b), (b.number, a)):
        erf = x if level == 1 else _other(x, "mul", level) if level else None
        if erf is not None and erf.op == "erf":
            return level * apply("erfc", -erf.args[0])
    return None


@rule("div")
def _logistic(a: Node, b: Node) -> Node | None:
    power = _other(b, "add", 1.0)
    if power is not None and power.op == "exp":
        if a is power:
            return apply("sigmoid", power.args[0])
        return a * apply("sigmoid", -power.args[0])
    return None


@rule("log")
def _log(x: Node) -> Node | None:
    if x.op == "exp":
        return x.args[0]
    if x.op == "sigmoid":
        return -apply("softplus", -x.args[0])
    if x.op in _OWN_LOGARITHM:
        return apply(f"log_{x.op}", *x.args)
    if x.op == "neg" and x.args[0].op == "expm1":
        return apply("log1mexp", x.args[0].args[0])
    if x.op == "sub" and x.args[0].number == 1:
        return apply("log1p", -x.args[1])
    if (rest := _other(x, "add", 1.0)) is not None:
        return apply("log1p", rest)
    if x.op == "add" and all(arg.op == "exp" for arg in x.args):
        return apply("logaddexp", *(arg.args[0] for arg in x.args))
    if x.op == "sum" and x.args[0].op == "exp":
        return logsumexp(x.args[0].args[0], x.attr)
    if x.op in ("mul", "div") and any(map(_simplifies, x.args)):
        return apply("add" if x.op == "mul" else "sub", *(apply("log", arg) for arg in x.args))
    if x.op == "take" and _simplifies(x.args[0]):
        return take(apply("log", x.args[0]), x.args[1])
    return None


def _simplifies(x: Node) -> bool:
    """Whether ``x`` is positive, with a logarithm that is better had without computing ``x``."""
    return x.op in ("exp", "sigmoid", *_OWN_LOGARITHM)


@rule("log1p")
def _log1p(x: Node) -> Node | None:
    if x.op == "exp":
        return apply("softplus", x.args[0])
    rest = _complement(-x)
    return None if rest is None or rest.op == "div" else apply("log", rest)


@rule("log1mexp")
def _log1mexp(x: Node) -> Node | None:
    """Turn the logarithm of one tail into that of the other."""
    if x.op == "log1mexp":
        return x.args[0]
    if x.op == "log":
        return apply("log", 1.0 - x.args[0])
    if x.op == "log1p":
        return apply("log", -x.args[0])
    if x.op in ("log_gammainc", "log_gammaincc"):
        return apply("log_gammaincc" if x.op == "log_gammainc" else "log_gammainc", *x.args)
    if x.op == "neg" and x.args[0].op == "softplus":
        return -apply("softplus", -x.args[0].args[0])
    if x.op == "where":
        return where(x.args[0], *(apply("log1mexp", arg) for arg in x.args[1:]))
    return None


@rule("where")
def _log_power(condition: Node, special: Node, usual: Node) -> Node | None:
    """Recognise m log(x) with its exception for 0 log(0), as PyMC spells it."""
    inner = special.args[0] if special.op == "reshape" else special
    if inner.op != "where" or (inner.args[1].number, inner.args[2].number) != (0, -np.inf):
        return None
    test = inner.args[0]
    if test.op != "eq" or test.args[1].number != 0:
        return None
    power = reshape(test.args[0], special.shape)
    sign, product = (-1.0, usual.args[0]) if usual.op == "neg" else (1.0, usual)
    if product.op != "mul" or power not in product.args:
        return None
    logarithm = product.args[1 if product.args[0] is power else 0]
    return (
        constant(sign) * apply("times", power, logarithm) if _tests(condition, logarithm) else None
    )


def _tests(condition: Node, logarithm: Node) -> bool:
    """Whether ``condition`` can hold only where some value is exactly 0 or -inf."""
    while condition.op in ("and", "reshape"):
        condition = condition.args[0]
    exact = condition.op == "eq" and condition.args[1].number in (0, -np.inf)
    return exact and condition.symbols <= logarithm.symbols
