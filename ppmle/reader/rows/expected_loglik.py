"""The expected log-likelihood of the commonest families, and the moments that follow from it.

Let C(u, v) be the mean of the log-likelihood at v, over data drawn at u. Differentiating under the
integral in u multiplies by a score, so each of the moments is a derivative of C. Each formula takes
a row's parameters at u and then at v, in PyTensor's form, and leaves out what is free of v.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import forward, gradient
from ppmle.algebra.evaluation import Data, Routine, direction
from ppmle.algebra.node import Node, symbol
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import scalar_total, total, total_to
from ppmle.algebra.triangles import cholesky, solve
from ppmle.algebra.views import broadcast, positions, reshape, take
from ppmle.core.likelihood import Array
from ppmle.reader.families.family import log
from ppmle.reader.rows.closed_forms import family, row_parameters
from ppmle.reader.spec import Observed
from ppmle.reader.terms import Known


def _square(x: Node) -> Node:
    return apply("square", x)


def _digamma(x: Node) -> Node:
    return apply("digamma", x)


def _gammaln(x: Node) -> Node:
    return apply("gammaln", x)


def _sum(x: Node, axes: int = 1) -> Node:
    """Sum over the last axes, which are those of one draw."""
    return reshape(total(x, range(x.ndim - axes, x.ndim)), x.shape[:-axes])


def _normal(mu: Node, sigma: Node, at_mu: Node, at_sigma: Node) -> Node:
    return -log(at_sigma) - 0.5 * (_square(sigma / at_sigma) + _square((mu - at_mu) / at_sigma))


def _exponential(scale: Node, at_scale: Node) -> Node:
    return -log(at_scale) - scale / at_scale


def _gamma(shape: Node, scale: Node, at_shape: Node, at_scale: Node) -> Node:
    ratio = scale / at_scale
    return at_shape * (_digamma(shape) + log(ratio)) - shape * ratio - _gammaln(at_shape)


def _beta(a: Node, b: Node, at_a: Node, at_b: Node) -> Node:
    both = _digamma(a + b)
    log_beta = _gammaln(at_a) + _gammaln(at_b) - _gammaln(at_a + at_b)
    return at_a * (_digamma(a) - both) + at_b * (_digamma(b) - both) - log_beta


def _weibull(shape: Node, scale: Node, at_shape: Node, at_scale: Node) -> Node:
    log_ratio = log(scale / at_scale)
    mean_power = apply("exp", at_shape * log_ratio + _gammaln(1.0 + at_shape / shape))
    return log(at_shape) + at_shape * (log_ratio - np.euler_gamma / shape) - mean_power


def _poisson(mu: Node, at_mu: Node) -> Node:
    return apply("times", mu, log(at_mu)) - at_mu


def _bernoulli(p: Node, at_p: Node) -> Node:
    return apply("times", p, log(at_p)) + apply("times", 1.0 - p, log(1.0 - at_p))


def _binomial(n: Node, p: Node, _: Node, at_p: Node) -> Node:
    return n * _bernoulli(p, at_p)


def _categorical(p: Node, at_p: Node) -> Node:
    return _sum(apply("times", p, log(at_p)))


def _multinomial(n: Node, p: Node, _: Node, at_p: Node) -> Node:
    return n * _categorical(p, at_p)


def _dirichlet(a: Node, at_a: Node) -> Node:
    by_share = _sum(at_a * _digamma(a) - _gammaln(at_a))
    return by_share - _sum(at_a) * _digamma(_sum(a)) + _gammaln(_sum(at_a))


def _multivariate_normal(mean: Node, cov: Node, at_mean: Node, at_cov: Node) -> Node:
    factor = cholesky(at_cov)
    diagonal = take(factor, np.einsum("...ii->...i", positions(factor.shape)))
    gap = mean - at_mean
    gap = broadcast(gap, (*gap.shape[:-1], factor.shape[-1]))
    spread = solve(factor, cholesky(cov), lower=True)
    shift = solve(factor, reshape(gap, (*gap.shape, 1)), lower=True)
    return -_sum(log(diagonal)) - 0.5 * (_sum(_square(spread), 2) + _sum(_square(shift), 2))


_FORMULAS: dict[str, Callable[..., Node]] = {
    "NormalRV": _normal,
    "LogNormalRV": _normal,
    "ExponentialRV": _exponential,
    "GammaRV": _gamma,
    "BetaRV": _beta,
    "WeibullBetaRV": _weibull,
    "PoissonRV": _poisson,
    "BernoulliRV": _bernoulli,
    "BinomialRV": _binomial,
    "CategoricalRV": _categorical,
    "MultinomialRV": _multinomial,
    "DirichletRV": _dirichlet,
    "MvNormalRV": _multivariate_normal,
}


def has_formula(observed: Observed) -> bool:
    """Whether the expected log-likelihood of a variable is known here."""
    return family(observed) in _FORMULAS


class ExpectedLoglik:
    """The ``ScoreMoments`` of one observed variable that ``has_formula``."""

    def __init__(self, observed: Observed, known: Known, u: Node) -> None:
        self._u = u
        self._v = symbol("other point", u.shape)
        self._weight = symbol("row weight", observed.row_shape)
        parameters = row_parameters(observed, known)
        rows = _FORMULAS[family(observed)](*parameters, *substitute(parameters, {u: self._v}))
        self._expected = scalar_total(total_to(self._weight, rows.shape) * rows)

    def _along(self, node: Node) -> Node:
        return forward([node], {self._u: direction(self._u)})[0]

    @cached_property
    def _mean_score(self) -> Node:
        return gradient(self._expected, self._v)

    @cached_property
    def _with_score(self) -> Routine:
        return Routine(self._u, directed=[self._along(self._mean_score)], absorbing=True)

    @cached_property
    def _with_loglik(self) -> Routine:
        return Routine(self._u, directed=[self._along(self._expected)], absorbing=True)

    @cached_property
    def _second_order(self) -> Routine:
        twice = self._along(self._along(self._mean_score))
        return Routine(self._u, directed=[twice], absorbing=True)

    def _run(self, routine: Routine, u: Array, v: Array, basis: Array, weights: Array) -> Array:
        by_row = weights.reshape(len(weights), *self._weight.shape)
        data = Data({self._v: v, self._weight: by_row if len(by_row) > 1 else by_row[0]})
        return routine(data, u, np.arange(len(u)), basis)[0]

    def information(self, u: Array, basis: Array, weights: Array) -> Array:
        return basis.mT @ _moved(self._run(self._with_score, u, u, basis, weights), basis)

    def adjustment(self, u: Array, root: Array, weights: Array) -> Array:
        by_column = _moved(self._run(self._second_order, u, u, root, weights), root)
        return np.vecmat(by_column.sum(-1), root) / 2

    def covariances(
        self, u: Array, other: Array, basis: Array, weights: Array
    ) -> tuple[Array, Array]:
        with_score = self._run(self._with_score, u, other, basis, weights).mT @ basis
        own = self._run(self._with_loglik, u, u, basis, weights)
        return with_score, own - self._run(self._with_loglik, u, other, basis, weights)


def _moved(products: Array, basis: Array) -> Array:
    """Put zero in the rows (B, p, k) of the coordinates that no column moves. They may be NaN."""
    return np.where(basis.any(-1, keepdims=True), products, 0.0)
