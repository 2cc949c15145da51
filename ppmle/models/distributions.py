"""The generalised extreme value and generalised Pareto distributions, which PyMC lacks.

With z = (x - mu) / sigma, both are simple in t = log(1 + xi z) / xi: t is standard Gumbel for the
first and standard exponential for the second. At xi = 0 the formula for t is 0 / 0, and near it
its derivatives cancel badly, so a series takes over there.

The parameterisation is that of Coles (2001), An Introduction to Statistical Modeling of Extreme
Values. PyMC calls each class's ``logp`` and its siblings as plain functions, without ``self``.
"""

from collections.abc import Callable, Sequence
from math import factorial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

_Size = tuple[int, ...] | None

# Nine terms below 0.01 and the closed form above it both give second derivatives to 1e-11.
_SERIES_BELOW = 0.01
_SERIES_TERMS = 9
_LOG1P_OVER_U = [(-1) ** k / (k + 1) for k in range(_SERIES_TERMS)]
_EXPM1_OVER_U = [1 / factorial(k + 1) for k in range(_SERIES_TERMS)]


def _over_u(function: Callable[[Tensor], Tensor], series: Sequence[float], u: Tensor) -> Tensor:
    """Return function(u) / u, whose power series has the coefficients ``series``."""
    is_small = pt.abs(u) < _SERIES_BELOW
    # Each branch gets a harmless argument where it is not taken, or its NaN would reach gradients.
    small_u = pt.switch(is_small, u, 0.0)
    large_u = pt.switch(is_small, 1.0, u)
    total = np.float64(series[-1])
    for coefficient in reversed(series[:-1]):  # Horner's rule
        total = np.float64(coefficient) + small_u * total
    return pt.switch(is_small, total, function(large_u) / large_u)


def _reduced_variate(x: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> tuple[Tensor, Tensor]:
    """Return t, and whether 1 + xi z > 0. Where it is not, t is a finite stand-in."""
    z = (x - mu) / sigma
    inside = 1 + xi * z > 0
    u = pt.switch(inside, xi * z, 0.0)
    t = z * _over_u(pt.log1p, _LOG1P_OVER_U, u)
    return t, inside


def _reduced_limit(
    x: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return t, and whether ``x`` is below and above the support. A limit may be infinite."""
    infinite = pt.isinf(x)
    t, inside = _reduced_variate(pt.switch(infinite, mu, x), mu, sigma, xi)
    outside = infinite | ~inside
    below = outside & (x < mu)
    above = outside & (x > mu)
    return pt.switch(outside, 1.0, t), below, above


def _check_scale(result: Tensor, sigma: Tensor) -> Tensor:
    return check_parameters(result, sigma > 0, msg="sigma > 0")


def _quantile(p: Tensor, t: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    """Return the quantile at probability ``p``, given that of t."""
    x = mu + sigma * t * _over_u(pt.expm1, _EXPM1_OVER_U, xi * t)
    return check_icdf_parameters(check_icdf_value(x, p), sigma > 0, msg="sigma > 0")


def _draws_from(t: np.ndarray, mu: np.ndarray, sigma: np.ndarray, xi: np.ndarray) -> np.ndarray:
    """Return draws of x, given those of t."""
    from scipy.special import exprel

    return mu + sigma * t * exprel(xi * t)


def _shaped_like_a_draw(point: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
    """Broadcast ``point`` to ``size``, or to the parameters if no size was given."""
    if rv_size_is_none(size):
        return pt.broadcast_arrays(point, *parameters)[0]
    return pt.full(size, point)


class GenExtremeRV(RandomVariable):
    """Draws from `GenExtreme`."""

    name = "genextreme"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("GenExtreme", "\\operatorname{GenExtreme}")

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        mu: np.ndarray,
        sigma: np.ndarray,
        xi: np.ndarray,
        size: _Size,
    ) -> np.ndarray:
        shape = np.broadcast(mu, sigma, xi).shape if size is None else size
        return _draws_from(rng.gumbel(size=shape), mu, sigma, xi)


class GenParetoRV(RandomVariable):
    """Draws from `GenPareto`."""

    name = "genpareto"
    signature = "(),(),()->()"
    dtype = "floatX"
    _print_name = ("GenPareto", "\\operatorname{GenPareto}")

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        mu: np.ndarray,
        sigma: np.ndarray,
        xi: np.ndarray,
        size: _Size,
    ) -> np.ndarray:
        shape = np.broadcast(mu, sigma, xi).shape if size is None else size
        return _draws_from(rng.exponential(size=shape), mu, sigma, xi)


class _LocationScaleShape(Continuous):
    """A distribution with location ``mu``, scale ``sigma`` and shape ``xi``."""

    @classmethod
    def dist(
        cls,
        mu: Tensor | ArrayLike = 0.0,
        sigma: Tensor | ArrayLike = 1.0,
        xi: Tensor | ArrayLike = 0.0,
        **kwargs: Any,
    ) -> Tensor:
        parameters = [pt.cast(value, "float64") for value in (mu, sigma, xi)]
        return super().dist(parameters, **kwargs)


class GenExtreme(_LocationScaleShape):
    """Generalised extreme value distribution: F(x) = exp(-(1 + xi z)^(-1 / xi))."""

    rv_op = GenExtremeRV()

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return _shaped_like_a_draw(mu, size, sigma, xi)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, inside = _reduced_variate(value, mu, sigma, xi)
        log_density = -pt.log(sigma) - (1 + xi) * t - pt.exp(-t)
        return _check_scale(pt.switch(inside, log_density, -np.inf), sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, below, above = _reduced_limit(value, mu, sigma, xi)
        log_cdf = pt.switch(above, 0.0, -pt.exp(-t))
        return _check_scale(pt.switch(below, -np.inf, log_cdf), sigma)

    def logccdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, below, above = _reduced_limit(value, mu, sigma, xi)
        log_survival = pt.switch(below, 0.0, pt.log1mexp(-pt.exp(-t)))
        return _check_scale(pt.switch(above, -np.inf, log_survival), sigma)

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t = -pt.log(-pt.log(value))
        return _quantile(value, t, mu, sigma, xi)


class GenPareto(_LocationScaleShape):
    """Generalised Pareto distribution: 1 - F(x) = (1 + xi z)^(-1 / xi) for z >= 0."""

    rv_op = GenParetoRV()

    def support_point(rv: Tensor, size: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        # For xi < 0 the support ends at mu + sigma / |xi|, which this stays short of.
        return _shaped_like_a_draw(mu + sigma / (2 + pt.abs(xi)), size)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, inside = _reduced_variate(value, mu, sigma, xi)
        log_density = pt.switch(inside, -pt.log(sigma) - (1 + xi) * t, -np.inf)
        return _check_scale(pt.switch(value >= mu, log_density, -np.inf), sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, _, above = _reduced_limit(value, mu, sigma, xi)
        positive_t = pt.switch(value > mu, t, 1.0)  # keeps NaN out of the branch not taken
        log_cdf = pt.switch(above, 0.0, pt.log1mexp(-positive_t))
        return _check_scale(pt.switch(value > mu, log_cdf, -np.inf), sigma)

    def logccdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t, _, above = _reduced_limit(value, mu, sigma, xi)
        log_survival = pt.switch(value > mu, -t, 0.0)
        return _check_scale(pt.switch(above, -np.inf, log_survival), sigma)

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        t = -pt.log1p(-value)
        return _quantile(value, t, mu, sigma, xi)
