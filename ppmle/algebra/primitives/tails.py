"""Functions that keep their digits far out in a tail, or at a vast shape.

In a partial derivative, ``f`` is the result and the other parameters are the arguments.
"""

from math import factorial

import numpy as np
import scipy.special as sp

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, Operand, constant
from ppmle.algebra.primitives.common import unbounded
from ppmle.algebra.primitives.elementwise import SLOW, flat, increasing, predicate, smooth
from ppmle.algebra.primitives.primitive import Monotone, Switch, Takes
from ppmle.algebra.primitives.special import BETAINC_COST, FAR_TAIL, by_differences
from ppmle.core.likelihood import Array

HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)

# From here on, these terms of Stirling's series (DLMF 5.11.1) leave an error below 1e-16.
_STIRLING_FROM = 12.0
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
# So far out, the continued fraction has converged well within this many pairs of terms.
_FRACTION_TERMS = 60

# Whether x < 0, for choosing between two formulas for one smooth function. Unlike a comparison, it
# makes no corner and no step.
predicate("seam", lambda x: x < 0, Takes.NUMBER, switch=Switch.NONE)


# The normal distribution function Φ

smooth(
    "log_ndtr",
    sp.log_ndtr,
    partials=[lambda f, x: apply("inverse_mills", x)],
    interval=increasing,
    monotone=Monotone.ALWAYS,
    cost=SLOW,
)
smooth(
    "inverse_mills",  # φ / Φ
    lambda x: np.sqrt(2 / np.pi) / sp.erfcx(-x / np.sqrt(2)),
    partials=[lambda f, x: -f * (x + f)],
    interval=unbounded,
    monotone=Monotone.ALWAYS,
    cost=SLOW,
)


# The gamma function at large arguments


def _stirling_error(order: Array, x: Array) -> Array:
    """Return a derivative, of one ``order``, of log Γ(x) - (x - ½) log x + x - ½ log 2π."""
    k = int(np.max(order))
    _, x = np.broadcast_arrays(order, x)
    inverse = 1 / x
    series = np.zeros(np.shape(x))
    for n in reversed(range(len(_STIRLING_SERIES))):
        falling = (-1) ** k * factorial(2 * n + k) / factorial(2 * n)
        series = series * inverse**2 + _STIRLING_SERIES[n] * falling
    result = np.array(series * inverse ** (1 + k))
    is_small = ~(x >= _STIRLING_FROM)
    if is_small.any():
        result[is_small] = _stirling_error_directly(k, np.asarray(x)[is_small])
    return result


def _stirling_error_directly(k: int, x: Array) -> Array:
    if k == 0:
        return sp.gammaln(x) - (x - 0.5) * np.log(x) + x - HALF_LOG_TWO_PI
    if k == 1:
        return sp.digamma(x) - np.log(x) + 0.5 / x
    leading = factorial(k - 2) / x ** (k - 1) + factorial(k - 1) / (2 * x**k)
    return (-1) ** k * (factorial(k - 1) * sp.zeta(k, x) - leading)


smooth(
    "stirling_error",
    _stirling_error,
    partials=[flat, lambda f, order, x: apply("stirling_error", order + 1.0, x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=SLOW,
)


def log_rising_excess(a: Operand, n: Operand) -> Node:
    """Return log(Γ(a + n) / (Γ(a) aⁿ)), which tends to 0 as a grows, with no large terms."""
    a = constant(a)
    errors = apply("stirling_error", 0.0, a + n) - apply("stirling_error", 0.0, a)
    return (a + n - 0.5) * apply("log1p", n / a) - n + errors


def log_beta(a: Node, b: Node) -> Node:
    """Return log B(a, b), with no large terms that cancel where one shape is vast."""
    both = a + b
    shares = (a - 0.5) * apply("log1p", b / a) + (b - 0.5) * apply("log1p", a / b)
    errors = [apply("stirling_error", 0.0, x) for x in (a, b, both)]
    return HALF_LOG_TWO_PI - 0.5 * apply("log", both) - shares + errors[0] + errors[1] - errors[2]


# The regularised incomplete beta function


def _log_betainc(a: Array, b: Array, logit: Array) -> Array:
    """Return log I(a, b) at the x with this logit, which keeps the digits of both x and 1 - x."""
    a, b, logit = np.broadcast_arrays(a, b, logit)
    # Work from the nearer end, by I(x; a, b) = 1 - I(1 - x; b, a).
    is_upper = logit > 0
    near = np.where(is_upper, b, a)
    far = np.where(is_upper, a, b)
    x = sp.expit(-np.abs(logit))
    below = np.array(sp.betainc(near, far, x))
    above = np.array(1 - below)
    is_most = below > 0.5
    above[is_most] = sp.betaincc(near[is_most], far[is_most], x[is_most])
    tail = np.where(is_upper, above, below)
    rest = np.where(is_upper, below, above)
    result = np.where(tail < 0.5, np.log(tail), np.log1p(-rest))
    underflows = ((tail < FAR_TAIL) | (x < FAR_TAIL) & ~is_upper) & np.isfinite(logit)
    if underflows.any():
        result[underflows] = _log_betainc_far(a[underflows], b[underflows], logit[underflows])
    return result


def _log_betainc_far(a: Array, b: Array, logit: Array) -> Array:
    """Do the same far below the mean, by the continued fraction DLMF 8.17.22."""
    x = sp.expit(logit)
    fraction = np.ones(len(x))
    for m in range(_FRACTION_TERMS, 0, -1):
        fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction
        k = m - 1
        fraction = 1 - (a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)) / fraction
    powers = a * sp.log_expit(logit) + b * sp.log_expit(-logit)
    return powers - np.log(a * fraction) - log_beta(constant(a), constant(b)).value


def _log_betainc_in_logit(f: Node, a: Node, b: Node, logit: Node) -> Node:
    powers = a * apply("softplus", -logit) + b * apply("softplus", logit)
    return apply("exp", -powers - log_beta(a, b) - f)


smooth(
    "log_betainc",
    _log_betainc,
    partials=[
        lambda f, a, b, logit: by_differences(f, 0, a),
        lambda f, a, b, logit: by_differences(f, 1, b),
        _log_betainc_in_logit,
    ],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=BETAINC_COST,
)
