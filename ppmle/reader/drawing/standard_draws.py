"""Draws as functions of standard ones, which need no parameter that a loop's state could move."""

from collections.abc import Callable

import numpy as np

from ppmle.algebra.arithmetic import apply, number, where
from ppmle.algebra.node import Node
from ppmle.algebra.reductions import cumsum, matmul, total
from ppmle.algebra.triangles import cholesky
from ppmle.algebra.views import reshape, subscript

# Gives standard draws by a method of NumPy's generator and its parameters, or None if it cannot.
Standard = Callable[..., Node | None]


def _located(z: Node, location: Node, scale: Node) -> Node:
    return location + where(apply("ge", scale, 0.0), scale, np.nan) * z


def _multivariate_normal(z: Node, mean: Node, covariance: Node) -> Node:
    return mean + reshape(matmul(cholesky(covariance), reshape(z, (*z.shape, 1))), z.shape)


def _category(uniform: Node, p: Node) -> Node:
    """Count the cumulative probabilities that a uniform draw reaches."""
    cumulative = cumsum(p, -1)
    level = reshape(uniform, (*uniform.shape, 1)) * subscript(cumulative, np.s_[..., -1:])
    reached = apply("ge", level, subscript(cumulative, np.s_[..., :-1]))
    return reshape(total(reached, [-1]), uniform.shape)


# For each family, the method, how many of the parameters are the method's, and the function.
_FORMS: dict[str, tuple[str, int, Callable[..., Node]]] = {
    "NormalRV": ("standard_normal", 0, _located),
    "LogNormalRV": ("standard_normal", 0, lambda *args: apply("exp", _located(*args))),
    "MvNormalRV": ("standard_normal", 0, _multivariate_normal),
    "StudentTRV": ("standard_t", 1, _located),
    "LaplaceRV": ("laplace", 0, _located),
    "LogisticRV": ("logistic", 0, _located),
    "ExponentialRV": ("standard_exponential", 0, lambda z, scale: _located(z, 0.0 * z, scale)),
    "GammaRV": ("standard_gamma", 1, lambda z, scale: _located(z, 0.0 * z, scale)),
    "BernoulliRV": ("random", 0, lambda uniform, p: number(apply("gt", p, uniform))),
    "CategoricalRV": ("random", 0, _category),
}


def from_standard_draws(family: str, standard: Standard, *parameters: Node) -> Node | None:
    """Return a draw from a family, by the name of its Op; or None if it has no such form."""
    if family not in _FORMS:
        return None
    method, own, function = _FORMS[family]
    z = standard(method, *parameters[:own])
    return None if z is None else function(z, *parameters[own:])
