"""The partial derivatives of the elementwise operations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant

_TWO_OVER_ROOT_PI = 2 / np.sqrt(np.pi)

exp, log, sqrt, square = (partial(apply, op) for op in ("exp", "log", "sqrt", "square"))
sigmoid, gammaln = partial(apply, "sigmoid"), partial(apply, "gammaln")


def _by_differences(f: Node, position: int) -> Node:
    """Differentiate in a shape parameter, for which no closed form exists, to about 11 digits."""
    at = f.args[position]
    size = apply("abs", at) + 1.0 if f.op == "ive" else at
    step = apply("frozen", 2e-3 * apply("minimum", size, sqrt(size)))

    def moved(k: int) -> Node:
        return apply(f.op, *f.args[:position], at + k * step, *f.args[position + 1 :])

    return (8.0 * (moved(1) - moved(-1)) - (moved(2) - moved(-2))) / (12.0 * step)


def _gamma_density(a: Node, x: Node) -> Node:
    return apply("times", a - 1.0, log(x)) - x - gammaln(a)


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    powers = apply("times", a - 1.0, log(x)) + apply("times", b - 1.0, apply("log1p", -x))
    return powers + gammaln(a + b) - gammaln(a) - gammaln(b)


def _power(f: Node, x: Node, k: Node) -> Node:
    return k * x ** (k - 1.0) if k.op == "constant" else k * (f / x)


def _larger(a: Node, b: Node) -> Node:
    return apply("float", apply("ge", a, b))


# For each operation, a function of (result, *arguments) for each argument that has a derivative.
_PARTIALS: dict[str, tuple[Callable[..., Any] | None, ...]] = {
    "add": (lambda f, a, b: 1.0, lambda f, a, b: 1.0),
    "sub": (lambda f, a, b: 1.0, lambda f, a, b: -1.0),
    "mul": (lambda f, a, b: b, lambda f, a, b: a),
    "times": (lambda f, a, b: b, lambda f, a, b: a),
    "div": (lambda f, a, b: 1.0 / b, lambda f, a, b: f * (-1.0 / b)),
    "neg": (lambda f, x: -1.0,),
    "pow": (_power, lambda f, x, k: f * log(x)),
    "square": (lambda f, x: 2.0 * x,),
    "sqrt": (lambda f, x: 0.5 / f,),
    "exp": (lambda f, x: f,),
    "expm1": (lambda f, x: exp(x),),
    "log": (lambda f, x: 1.0 / x,),
    "log1p": (lambda f, x: 1.0 / (1.0 + x),),
    "log1mexp": (lambda f, x: -exp(x - f),),
    "logaddexp": (lambda f, a, b: exp(a - f), lambda f, a, b: exp(b - f)),
    "sigmoid": (lambda f, x: f * sigmoid(-x),),
    "softplus": (lambda f, x: sigmoid(x),),
    "abs": (lambda f, x: where(apply("ge", x, 0.0), 1.0, -1.0),),
    "mod": (lambda f, a, b: 1.0, lambda f, a, b: -apply("floor", a / b)),
    "maximum": (lambda f, a, b: _larger(a, b), lambda f, a, b: 1.0 - _larger(a, b)),
    "minimum": (lambda f, a, b: _larger(b, a), lambda f, a, b: 1.0 - _larger(b, a)),
    "where": (None, lambda f, c, a, b: where(c, 1.0, 0.0), lambda f, c, a, b: where(c, 0.0, 1.0)),
    "sin": (lambda f, x: apply("cos", x),),
    "cos": (lambda f, x: -apply("sin", x),),
    "tan": (lambda f, x: 1.0 + square(f),),
    "arcsin": (lambda f, x: 1.0 / sqrt(1.0 - square(x)),),
    "arccos": (lambda f, x: -1.0 / sqrt(1.0 - square(x)),),
    "arctan": (lambda f, x: 1.0 / (1.0 + square(x)),),
    "arctan2": (
        lambda f, y, x: x / (square(x) + square(y)),
        lambda f, y, x: -y / (square(x) + square(y)),
    ),
    "sinh": (lambda f, x: apply("cosh", x),),
    "cosh": (lambda f, x: apply("sinh", x),),
    "tanh": (lambda f, x: 4.0 * sigmoid(2.0 * x) * sigmoid(-2.0 * x),),
    "arcsinh": (lambda f, x: 1.0 / sqrt(square(x) + 1.0),),
    "arccosh": (lambda f, x: 1.0 / sqrt(square(x) - 1.0),),
    "arctanh": (lambda f, x: 1.0 / (1.0 - square(x)),),
    "erf": (lambda f, x: _TWO_OVER_ROOT_PI * exp(-square(x)),),
    "erfc": (lambda f, x: -_TWO_OVER_ROOT_PI * exp(-square(x)),),
    "erfcx": (lambda f, x: 2.0 * x * f - _TWO_OVER_ROOT_PI,),
    "log_erfc": (lambda f, x: -_TWO_OVER_ROOT_PI * exp(-square(x) - f),),
    "erfinv": (lambda f, x: exp(square(f)) / _TWO_OVER_ROOT_PI,),
    "erfcinv": (lambda f, x: -exp(square(f)) / _TWO_OVER_ROOT_PI,),
    "gamma": (lambda f, x: f * apply("digamma", x),),
    "gammaln": (lambda f, x: apply("digamma", x),),
    "digamma": (lambda f, x: apply("polygamma", 1.0, x),),
    "polygamma": (None, lambda f, k, x: apply("polygamma", k + 1.0, x)),
    "gammainc": (lambda f, a, x: _by_differences(f, 0), lambda f, a, x: exp(_gamma_density(a, x))),
    "gammaincc": (
        lambda f, a, x: _by_differences(f, 0),
        lambda f, a, x: -exp(_gamma_density(a, x)),
    ),
    "log_gammainc": (
        lambda f, a, x: _by_differences(f, 0),
        lambda f, a, x: exp(_gamma_density(a, x) - f),
    ),
    "log_gammaincc": (
        lambda f, a, x: _by_differences(f, 0),
        lambda f, a, x: -exp(_gamma_density(a, x) - f),
    ),
    "betainc": (
        lambda f, a, b, x: _by_differences(f, 0),
        lambda f, a, b, x: _by_differences(f, 1),
        lambda f, a, b, x: exp(_beta_density(a, b, x)),
    ),
    "ive": (
        lambda f, v, x: _by_differences(f, 0),
        lambda f, v, x: (
            0.5 * (apply("ive", v - 1.0, x) + apply("ive", v + 1.0, x)) - apply("sign", x) * f
        ),
    ),
}


def partial_derivative(node: Node, position: int) -> Node:
    """Return the derivative of an elementwise node in one argument; zero for a step function."""
    rules = _PARTIALS.get(node.op, ())
    formula = rules[position] if position < len(rules) else None
    return constant(0.0 if formula is None else formula(node, *node.args))
