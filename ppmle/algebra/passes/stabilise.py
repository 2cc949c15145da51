"""Rewrites that keep a log-density accurate where the plain formula would round to 0 or 1.

Most keep a probability on the log scale, or replace 1 - p by the other tail. They are registered
with ``arithmetic``, and so are applied whenever an expression is built.
"""

import numpy as np

from ppmle.algebra.arithmetic import apply, rewrites, where
from ppmle.algebra.node import Node
from ppmle.algebra.reductions import logsumexp
from ppmle.algebra.views import reshape, take

# The functions f for which there is a primitive log_f.
_OWN_LOGARITHM = ("gammainc", "gammaincc", "erfc")
_LOG_TINY = -100.0  # below its exponential, the first term of a power series has every digit


def _other_operand(x: Node, op: str, known: float) -> Node | None:
    """Return y if x is ``op(known, y)`` or ``op(y, known)``."""
    if x.op != op:
        return None
    a, b = x.args
    if a.number == known:
        return b
    if b.number == known:
        return a
    return None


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
        a, b, limit = x.args
        return apply("betainc", b, a, 1.0 - limit)
    if x.op == "erf":
        return apply("erfc", x.args[0])
    halved = _other_operand(x, "mul", 0.5)
    if halved is not None and halved.op == "erfc":
        return 0.5 * apply("erfc", -halved.args[0])
    if x.op == "div":  # 1 - a / (a + b) is b / (a + b)
        share, both = x.args
        if both.op == "add" and share in both.args:
            a, b = both.args
            return (b if a is share else a) / both
    return None


@rewrites("sub")
def _one_minus(a: Node, b: Node) -> Node | None:
    return _complement(b) if a.number == 1 else None


@rewrites("add")
def _normal_cdf(a: Node, b: Node) -> Node | None:
    """Write c + c erf(x) as c erfc(-x)."""
    for level, x in ((a.number, b), (b.number, a)):
        if not level:
            continue
        erf = x if level == 1 else _other_operand(x, "mul", level)
        if erf is not None and erf.op == "erf":
            return level * apply("erfc", -erf.args[0])
    return None


@rewrites("div")
def _logistic(a: Node, b: Node) -> Node | None:
    """Write a / (1 + exp(x)) with a sigmoid."""
    odds = _other_operand(b, "add", 1.0)
    if odds is None or odds.op != "exp":
        return None
    if a is odds:
        return apply("sigmoid", odds.args[0])
    return a * apply("sigmoid", -odds.args[0])


@rewrites("log")
def _log(x: Node) -> Node | None:
    if x.op == "exp":
        return x.args[0]
    if x.op == "sigmoid":
        return -apply("softplus", -x.args[0])
    if x.op in ("gammainc", "gammaincc") and x.args[1].op in ("exp", "pow"):
        return _log_gamma_tail_of_power(x)
    if x.op in _OWN_LOGARITHM:
        return apply(f"log_{x.op}", *x.args)
    if x.op == "reshape" and x.args[0].op == "sum":
        inner = _log(x.args[0])
        return None if inner is None else reshape(inner, x.shape)
    if x.op == "neg" and x.args[0].op == "expm1":
        return apply("log1mexp", x.args[0].args[0])
    if x.op == "sub" and x.args[0].number == 1:
        return apply("log1p", -x.args[1])
    rest = _other_operand(x, "add", 1.0)
    if rest is not None:
        return apply("log1p", rest)
    if x.op == "add" and all(arg.op == "exp" for arg in x.args):
        return apply("logaddexp", *(arg.args[0] for arg in x.args))
    if x.op == "sum" and x.args[0].op == "exp":
        return logsumexp(x.args[0].args[0], x.attr)
    if x.op in ("mul", "div") and any(map(_has_simple_log, x.args)):
        return apply("add" if x.op == "mul" else "sub", *(apply("log", arg) for arg in x.args))
    if x.op == "take" and _has_simple_log(x.args[0]):
        return take(apply("log", x.args[0]), x.args[1])
    return None


def _log_gamma_tail_of_power(tail: Node) -> Node:
    """Allow for an x that underflows: with a small shape a, x^a / Γ(a + 1) is still far from 0."""
    a, x = tail.args
    log_x = x.args[0] if x.op == "exp" else x.args[1] * apply("log", x.args[0])
    lower = a * log_x - apply("gammaln", a + 1.0)
    if_tiny = lower if tail.op == "gammainc" else apply("log1mexp", lower)
    return where(apply("seam", log_x - _LOG_TINY), if_tiny, apply(f"log_{tail.op}", a, x))


def _has_simple_log(x: Node) -> bool:
    """Whether ``x`` is positive, with a logarithm that is better had without computing ``x``."""
    return x.op in ("exp", "sigmoid", *_OWN_LOGARITHM)


@rewrites("log1p")
def _log1p(x: Node) -> Node | None:
    if x.op == "exp":
        return apply("softplus", x.args[0])
    one_plus_x = _complement(-x)
    # A ratio near 1 has lost the digits that log1p keeps.
    if one_plus_x is None or one_plus_x.op == "div":
        return None
    return apply("log", one_plus_x)


@rewrites("log1mexp")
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


@rewrites("where")
def _log_power(condition: Node, special: Node, usual: Node) -> Node | None:
    """Recognise m log(x) with its exception for 0 log(0), as PyMC spells it.

    That is ``where(x == 0, where(m == 0, 0, -inf), m * log(x))``.
    """
    inner = special.args[0] if special.op == "reshape" else special
    if inner.op != "where":
        return None
    test, if_zero, otherwise = inner.args
    if if_zero.number != 0 or otherwise.number != -np.inf:
        return None
    if test.op != "eq" or test.args[1].number != 0:
        return None
    power = reshape(test.args[0], special.shape)
    is_negated = usual.op == "neg"
    product = usual.args[0] if is_negated else usual
    if product.op != "mul" or power not in product.args:
        return None
    left, right = product.args
    logarithm = right if left is power else left
    if not _tests_for_zero(condition, logarithm):
        return None
    result = apply("times", power, logarithm)
    return -result if is_negated else result


def _tests_for_zero(condition: Node, logarithm: Node) -> bool:
    """Whether ``condition`` can hold only where some value is exactly 0 or -inf."""
    while condition.op in ("and", "reshape"):
        condition = condition.args[0]
    exact = condition.op == "eq" and condition.args[1].number in (0, -np.inf)
    return exact and condition.symbols <= logarithm.symbols
