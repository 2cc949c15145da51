"""The exponential, logarithmic, trigonometric and hyperbolic primitives.

In a partial derivative, ``f`` is the result and the other parameters are the arguments.
"""

from functools import partial

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.primitives.common import unbounded
from ppmle.algebra.primitives.elementwise import SLOW, increasing, smooth
from ppmle.algebra.primitives.primitive import Monotone
from ppmle.core.likelihood import Array

_exp = partial(apply, "exp")
_sigmoid = partial(apply, "sigmoid")
_sqrt = partial(apply, "sqrt")
_square = partial(apply, "square")


# Exponentials and logarithms


def softplus(x: Array) -> Array:
    """Return log(1 + exp(x)), without overflow."""
    small = np.exp(-np.abs(x))
    # A logarithm, corrected for the rounding of 1 + small, is as accurate as log1p and quicker.
    rounded = 1.0 + small
    return np.maximum(x, 0.0) + (np.log(rounded) - ((rounded - 1.0) - small) / rounded)


def _log1mexp(x: Array) -> Array:
    """Return log(1 - exp(x)), by whichever route is accurate (Mächler, 2012)."""
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


smooth(
    "exp",
    np.exp,
    partials=[lambda f, x: f],
    interval=increasing,
    monotone=Monotone.ALWAYS,
    open_range=(0.0, np.inf),
)
smooth(
    "expm1",
    np.expm1,
    partials=[lambda f, x: _exp(x)],
    interval=increasing,
    monotone=Monotone.ALWAYS,
)
smooth(
    "log",
    np.log,
    partials=[lambda f, x: 1.0 / x],
    interval=unbounded,
    monotone=Monotone.IF_POSITIVE,
)
smooth(
    "log1p",
    np.log1p,
    partials=[lambda f, x: 1.0 / (1.0 + x)],
    interval=unbounded,
    monotone=Monotone.IF_POSITIVE,
)
smooth(
    "log1mexp",
    _log1mexp,
    partials=[lambda f, x: -_exp(x - f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
    cost=SLOW,
)
smooth(
    "logaddexp",
    np.logaddexp,
    partials=[lambda f, a, b: _exp(a - f), lambda f, a, b: _exp(b - f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "sigmoid",
    lambda x: 1.0 / (1.0 + np.exp(-x)),
    partials=[lambda f, x: f * _sigmoid(-x)],  # f (1 - f) would lose the upper tail
    interval=increasing,
    monotone=Monotone.ALWAYS,
    open_range=(0.0, 1.0),
)
smooth(
    "softplus",
    softplus,
    partials=[lambda f, x: _sigmoid(x)],
    interval=increasing,
    monotone=Monotone.ALWAYS,
    open_range=(0.0, np.inf),
    cost=SLOW,
)


# Trigonometric functions

smooth(
    "sin",
    np.sin,
    partials=[lambda f, x: apply("cos", x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "cos",
    np.cos,
    partials=[lambda f, x: -apply("sin", x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "tan",
    np.tan,
    partials=[lambda f, x: 1.0 + _square(f)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "arcsin",
    np.arcsin,
    partials=[lambda f, x: 1.0 / _sqrt(1.0 - _square(x))],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "arccos",
    np.arccos,
    partials=[lambda f, x: -1.0 / _sqrt(1.0 - _square(x))],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "arctan",
    np.arctan,
    partials=[lambda f, x: 1.0 / (1.0 + _square(x))],
    interval=increasing,
    monotone=Monotone.ALWAYS,
)
smooth(
    "arctan2",
    np.arctan2,
    partials=[
        lambda f, y, x: x / (_square(x) + _square(y)),
        lambda f, y, x: -y / (_square(x) + _square(y)),
    ],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)


# Hyperbolic functions

smooth(
    "sinh",
    np.sinh,
    partials=[lambda f, x: apply("cosh", x)],
    interval=unbounded,
    monotone=Monotone.ALWAYS,
)
smooth(
    "cosh",
    np.cosh,
    partials=[lambda f, x: apply("sinh", x)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "tanh",
    np.tanh,
    # 1 - f² would lose both tails.
    partials=[lambda f, x: 4.0 * _sigmoid(2.0 * x) * _sigmoid(-2.0 * x)],
    interval=increasing,
    monotone=Monotone.ALWAYS,
)
smooth(
    "arcsinh",
    np.arcsinh,
    partials=[lambda f, x: 1.0 / _sqrt(_square(x) + 1.0)],
    interval=unbounded,
    monotone=Monotone.ALWAYS,
)
smooth(
    "arccosh",
    np.arccosh,
    partials=[lambda f, x: 1.0 / _sqrt(_square(x) - 1.0)],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
smooth(
    "arctanh",
    np.arctanh,
    partials=[lambda f, x: 1.0 / (1.0 - _square(x))],
    interval=unbounded,
    monotone=Monotone.UNKNOWN,
)
