"""The special functions: error, gamma, beta and Bessel, with the logarithms of their tails.

In a partial derivative, ``f`` is the result and the other parameters are the arguments.
"""

from functools import partial

import numpy as np
import scipy.special as sp

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import central_difference
from ppmle.algebra.node import Node
from ppmle.algebra.primitives.common import between, unbounded
from ppmle.algebra.primitives.elementwise import SLOW, flat, increasing, smooth
from ppmle.algebra.primitives.primitive import Monotone
from ppmle.core.likelihood import Array

_TWO_OVER_ROOT_PI = 2 / np.sqrt(np.pi)

# Below this a tail probability is about to underflow, so its logarithm is summed directly.
FAR_TAIL = 1e-280
# Above this, the logarithm of a probability would have lost three digits.
_NEAR_ONE = 0.999
# So far out, the continued fraction has converged well within this many terms.
_FRACTION_TERMS = 30
# The step in a shape parameter, relative to its scale. It leaves about 11 digits of a derivative.
_SHAPE_STEP = 2e-3
# The costs, in additions, of functions that sum a series or a continued fraction for each element.
_SERIES_COST = 300
BETAINC_COST = 1000

_exp = partial(apply, "exp")
_gammaln = partial(apply, "gammaln")
_log = partial(apply, "log")
_square = partial(apply, "square")


def by_differences(f: Node, position: int, size: Node) -> Node:
    """Differentiate in a shape parameter of about ``size``, for which no closed form exists.

    These functions change on the scale of a small shape, and of the square root of a large one.
    """
    step = apply("frozen", _SHAPE_STEP * apply("minimum", size, apply("sqrt", size)))

    def shifted(steps: int) -> Node:
        args = list(f.args)
        args[position] = args[position] + steps * step
        return apply(f.op, *args)

    return central_difference(shifted) / (12.0 * step)


# Error functions

smooth(
    "erf",
    sp.erf,
    partials=[lambda f, x: _TWO_OVER_ROOT_PI * _exp(-_square(x))],
    interval=increasing,
    monotone=Monotone.ALWAYS,
)
smooth(
    "erfc",
    sp.erfc,
    partials=[lambda f, x: -_TWO_OVER_ROOT_PI * _exp(-_square(x))],
    interval=between(0.0, 2.0),
    monotone=Monotone.ALWAYS,
    open_range=(0.0, 2.0),
    cost=SLOW,
)
smooth(
    "erfcx",
    sp.erfcx,
    partials=[lambda f, x: 2.0 * x * f - _TWO_OVER_ROOT_PI],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=SLOW,
)
smooth(
    "log_erfc",
    lambda x: np.log(2.0) + sp.log_ndtr(-np.sqrt(2.0) * x),
    partials=[lambda f, x: -_TWO_OVER_ROOT_PI * _exp(-_square(x) - f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=SLOW,
)
smooth(
    "erfinv",
    sp.erfinv,
    partials=[lambda f, x: _exp(_square(f)) / _TWO_OVER_ROOT_PI],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "erfcinv",
    sp.erfcinv,
    partials=[lambda f, x: -_exp(_square(f)) / _TWO_OVER_ROOT_PI],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)


# The gamma function and its derivatives


def _polygamma(order: Array, x: Array) -> Array:
    """Return a derivative of the digamma function, of integer order one or more."""
    return (-1.0) ** (order + 1) * sp.gamma(order + 1) * sp.zeta(order + 1, x)


smooth(
    "gamma",
    sp.gamma,
    partials=[lambda f, x: f * apply("digamma", x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "gammaln",
    sp.gammaln,
    partials=[lambda f, x: apply("digamma", x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=SLOW,
)
smooth(
    "digamma",
    sp.digamma,
    partials=[lambda f, x: apply("polygamma", 1.0, x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "polygamma",
    _polygamma,
    partials=[flat, lambda f, order, x: apply("polygamma", order + 1.0, x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)


# The regularised incomplete gamma functions, P(a, x) and Q(a, x) = 1 - P(a, x)


def _log_of_tail(tail: Array, other_tail: np.ufunc, a: Array, x: Array) -> Array:
    """Return the logarithm of a tail, by way of the other where that is very small."""
    result = np.array(np.log(tail))
    near_one = tail > _NEAR_ONE
    if near_one.any():
        a, x = np.broadcast_arrays(a, x)
        result[near_one] = np.log1p(-other_tail(a[near_one], x[near_one]))
    return result


def _log_gammainc(a: Array, x: Array) -> Array:
    """Return log P(a, x); far out, from Kummer's function (DLMF 8.5.1)."""
    p = sp.gammainc(a, x)
    result = _log_of_tail(p, sp.gammaincc, a, x)
    far = (p < FAR_TAIL) & (x > 0)
    if far.any():
        a = np.broadcast_to(a, far.shape)[far]
        x = np.broadcast_to(x, far.shape)[far]
        series = sp.hyp1f1(1, a + 1, x)
        result[far] = a * np.log(x) - x - sp.gammaln(a + 1) + np.log(series)
    return result


def _log_gammaincc(a: Array, x: Array) -> Array:
    """Return log Q(a, x); far out, by Legendre's continued fraction (DLMF 8.9.2)."""
    q = sp.gammaincc(a, x)
    result = _log_of_tail(q, sp.gammainc, a, x)
    far = (q < FAR_TAIL) & np.isfinite(x) & (x > a + 1)
    if far.any():
        a = np.broadcast_to(a, far.shape)[far]
        x = np.broadcast_to(x, far.shape)[far]
        tail = np.zeros_like(x)
        for k in range(_FRACTION_TERMS, 0, -1):
            tail = k * (a - k) / (x + 2 * k + 1 - a + tail)
        result[far] = a * np.log(x) - x - sp.gammaln(a) - np.log(x + 1 - a + tail)
    return result


def _in_gamma_shape(f: Node, a: Node, x: Node) -> Node:
    return by_differences(f, 0, a)


def _gamma_log_density(a: Node, x: Node) -> Node:
    return apply("times", a - 1.0, _log(x)) - x - _gammaln(a)


smooth(
    "gammainc",
    sp.gammainc,
    partials=[_in_gamma_shape, lambda f, a, x: _exp(_gamma_log_density(a, x))],
    interval=between(0.0, 1.0),
    monotone=Monotone.UNKNOWN,
    cost=_SERIES_COST,
)
smooth(
    "gammaincc",
    sp.gammaincc,
    partials=[_in_gamma_shape, lambda f, a, x: -_exp(_gamma_log_density(a, x))],
    interval=between(0.0, 1.0),
    monotone=Monotone.UNKNOWN,
    cost=_SERIES_COST,
)
smooth(
    "log_gammainc",
    _log_gammainc,
    partials=[_in_gamma_shape, lambda f, a, x: _exp(_gamma_log_density(a, x) - f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=_SERIES_COST,
)
smooth(
    "log_gammaincc",
    _log_gammaincc,
    partials=[_in_gamma_shape, lambda f, a, x: -_exp(_gamma_log_density(a, x) - f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=_SERIES_COST,
)


# The regularised incomplete beta function


def _beta_log_density(a: Node, b: Node, x: Node) -> Node:
    powers = apply("times", a - 1.0, _log(x)) + apply("times", b - 1.0, apply("log1p", -x))
    return powers + _gammaln(a + b) - _gammaln(a) - _gammaln(b)


smooth(
    "betainc",
    sp.betainc,
    partials=[
        lambda f, a, b, x: by_differences(f, 0, a),
        lambda f, a, b, x: by_differences(f, 1, b),
        lambda f, a, b, x: _exp(_beta_log_density(a, b, x)),
    ],
    interval=between(0.0, 1.0),
    monotone=Monotone.UNKNOWN,
    cost=BETAINC_COST,
)


# The modified Bessel function of the first kind, times exp(-|x|)


def _ive_in_x(f: Node, order: Node, x: Node) -> Node:
    neighbours = apply("ive", order - 1.0, x) + apply("ive", order + 1.0, x)
    return 0.5 * neighbours - apply("sign", x) * f


smooth(
    "ive",
    sp.ive,
    partials=[lambda f, order, x: by_differences(f, 0, apply("abs", order) + 1.0), _ive_in_x],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=_SERIES_COST,
)
