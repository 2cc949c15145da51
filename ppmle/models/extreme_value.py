"""The generalised extreme value and generalised Pareto distributions, which PyMC lacks.

With z = (x - mu) / sigma, both are simple in t = log(1 + xi z) / xi: t is standard Gumbel for the
first and standard exponential for the second. At xi = 0 the formula for t is 0 / 0, and near it
its derivatives cancel badly, so a series takes over there.
"""

from collections.abc import Callable, Sequence
from math import factorial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from scipy.special import exprel

# Nine terms below 0.01 and the closed form above it both give second derivatives to 1e-11.
_SERIES_BELOW = 0.01
_LOG1P_OVER_U = [(-1) ** k / (k + 1) for k in range(9)]
_EXPM1_OVER_U = [1 / factorial(k + 1) for k in range(9)]


def _over_u(function: Callable, series: Sequence[float], u: TensorVariable) -> TensorVariable:
    """Return function(u) / u, whose power series has the coefficients ``series``."""
    small = pt.abs(u) < _SERIES_BELOW
    # Each branch gets a harmless argument where it is not taken, or its NaN would reach gradients.
    near, far = pt.switch(small, u, 0.0), pt.switch(small, 1.0, u)
    total: Any = np.float64(series[-1])
    for coefficient in series[-2::-1]:
        total = np.float64(coefficient) + near * total
    return pt.switch(small, total, function(far) / far)


def _reduce(value: Any, mu: Any, sigma: Any, xi: Any) -> tuple[TensorVariable, TensorVariable]:
    """Return t, and whether 1 + xi z > 0. Where it is not, t is a finite stand-in."""
    z = (value - mu) / sigma
    inside = 1 + xi * z > 0
    return z * _over_u(pt.log1p, _LOG1P_OVER_U, pt.switch(inside, xi * z, 0.0)), inside


def _reduce_limit(value: Any, mu: Any, sigma: Any, xi: Any) -> tuple[TensorVariable, ...]:
    """Return t, and whether ``value``, which may be infinite, is below or above the support."""
    infinite = pt.isinf(value)
    t, inside = _reduce(pt.switch(infinite, mu, value), mu, sigma, xi)
    outside = infinite | ~inside
    return pt.switch(outside, 1.0, t), outside & (value < mu), outside & (value > mu)


def _checked(result: TensorVariable, sigma: Any) -> TensorVariable:
    return check_parameters(result, sigma > 0, msg="sigma > 0")


def _quantile(p: Any, t: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
    x = mu + sigma * t * _over_u(pt.expm1, _EXPM1_OVER_U, xi * t)
    return check_icdf_parameters(check_icdf_value(x, p), sigma > 0, msg="sigma > 0")


class GenExtremeRV(RandomVariable):
    name = "genextreme"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("GenExtreme", "\\operatorname{GenExtreme}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Any, sigma: Any, xi: Any, size: Any) -> Any:
        t = rng.gumbel(size=np.broadcast(mu, sigma, xi).shape if size is None else size)
        return mu + sigma * t * exprel(xi * t)


class GenParetoRV(RandomVariable):
    name = "genpareto"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("GenPareto", "\\operatorname{GenPareto}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Any, sigma: Any, xi: Any, size: Any) -> Any:
        t = rng.exponential(size=np.broadcast(mu, sigma, xi).shape if size is None else size)
        return mu + sigma * t * exprel(xi * t)


class _LocationScaleShape(Continuous):
    @classmethod
    def dist(cls, mu: Any = 0.0, sigma: Any = 1.0, xi: Any = 0.0, **kwargs: Any) -> TensorVariable:
        return super().dist([pt.cast(value, "float64") for value in (mu, sigma, xi)], **kwargs)


def _filled(size: Any, *terms: Any) -> TensorVariable:
    """Return the first of ``terms``, shaped like a draw."""
    return pt.broadcast_arrays(*terms)[0] if rv_size_is_none(size) else pt.full(size, terms[0])


class GenExtreme(_LocationScaleShape):
    """Generalised extreme value distribution: F(x) = exp(-(1 + xi z)^(-1 / xi))."""

    rv_op = GenExtremeRV()

    def support_point(rv: Any, size: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        return _filled(size, mu, sigma, xi)

    def logp(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, inside = _reduce(value, mu, sigma, xi)
        density = -pt.log(sigma) - (1 + xi) * t - pt.exp(-t)
        return _checked(pt.switch(inside, density, -np.inf), sigma)

    def logcdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, below, above = _reduce_limit(value, mu, sigma, xi)
        return _checked(pt.switch(below, -np.inf, pt.switch(above, 0.0, -pt.exp(-t))), sigma)

    def logccdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, below, above = _reduce_limit(value, mu, sigma, xi)
        tail = pt.log1mexp(-pt.exp(-t))
        return _checked(pt.switch(above, -np.inf, pt.switch(below, 0.0, tail)), sigma)

    def icdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        return _quantile(value, -pt.log(-pt.log(value)), mu, sigma, xi)


class GenPareto(_LocationScaleShape):
    """Generalised Pareto distribution: 1 - F(x) = (1 + xi z)^(-1 / xi) for z >= 0."""

    rv_op = GenParetoRV()

    def support_point(rv: Any, size: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        return _filled(size, mu + sigma / (2 + pt.abs(xi)))

    def logp(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, inside = _reduce(value, mu, sigma, xi)
        density = pt.switch(inside, -pt.log(sigma) - (1 + xi) * t, -np.inf)
        return _checked(pt.switch(value >= mu, density, -np.inf), sigma)

    def logcdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, _, above = _reduce_limit(value, mu, sigma, xi)
        head = pt.switch(above, 0.0, pt.log1mexp(-pt.switch(value > mu, t, 1.0)))
        return _checked(pt.switch(value > mu, head, -np.inf), sigma)

    def logccdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        t, _, above = _reduce_limit(value, mu, sigma, xi)
        return _checked(pt.switch(above, -np.inf, pt.switch(value > mu, -t, 0.0)), sigma)

    def icdf(value: Any, mu: Any, sigma: Any, xi: Any) -> TensorVariable:
        return _quantile(value, -pt.log1p(-value), mu, sigma, xi)
