"""Closed forms against quadrature, and quadrature against scipy: two routes to each figure."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model
from ppmle.reader.rows import moments
from ppmle.reader.rows.expected_loglik import ExpectedLoglik

U = np.array([[1.7, 2.6]])
X = np.array([0.6, 1.0, 1.9])
BASIS = np.array([[[1.0, 0.3], [-2, 1]]])

# Each family in two positive parameters, as PyMC and as scipy write it.
CLOSED = {
    "normal": (lambda a, b: pm.Normal.dist(a, b), stats.norm),
    "lognormal": (
        lambda a, b: pm.LogNormal.dist(a, 1 / b),
        lambda a, b: stats.lognorm(1 / b, 0, np.exp(a)),
    ),
    "exponential": (
        lambda a, b: pm.Exponential.dist(a * b),
        lambda a, b: stats.expon(0, 1 / (a * b)),
    ),
    "gamma": (lambda a, b: pm.Gamma.dist(a, b), lambda a, b: stats.gamma(a, 0, 1 / b)),
    "beta": (lambda a, b: pm.Beta.dist(a, b), stats.beta),
    "weibull": (lambda a, b: pm.Weibull.dist(a, b), lambda a, b: stats.weibull_min(a, 0, b)),
    "poisson": (lambda a, b: pm.Poisson.dist(a * b), lambda a, b: stats.poisson(a * b)),
}
OTHERS = {
    "negative binomial": (
        lambda a, b: pm.NegativeBinomial.dist(a, b),
        lambda a, b: stats.nbinom(b, b / (a + b)),
    ),
    "student": (lambda a, b: pm.StudentT.dist(b, mu=a), lambda a, b: stats.t(b, a)),
    "laplace": (lambda a, b: pm.Laplace.dist(a, b), stats.laplace),
    "skew normal": (
        lambda a, b: pm.SkewNormal.dist(alpha=b, mu=a),
        lambda a, b: stats.skewnorm(b, a),
    ),
    "truncated": (
        lambda a, b: pm.Truncated.dist(pm.Normal.dist(a, b), 0.0, 3.0),
        lambda a, b: stats.truncnorm(-a / b, (3 - a) / b, a, b),
    ),
    "beta binomial": (
        lambda a, b: pm.BetaBinomial.dist(n=9, alpha=a, beta=b),
        lambda a, b: stats.betabinom(9, a, b),
    ),
}


def marginal_of(family):
    with pm.Model() as model:
        rv = family(pm.HalfFlat("a") * pt.as_tensor(X), pm.HalfFlat("b"))
        data = np.array([0, 1, 3]) if "int" in rv.dtype else np.array([0.2, 0.5, 0.7])
        model.register_rv(rv, "y", observed=data)
    return read_model(model, LikelihoodOptions(weights=[1, 2, 3])).row_model().distribution("y")


@pytest.mark.parametrize("name", CLOSED)
def test_a_closed_form_is_the_integral(name):
    marginal = marginal_of(CLOSED[name][0])
    closed = ExpectedLoglik(marginal.observed, marginal.known, marginal.u).information(
        U, BASIS, marginal.observed.frequencies.reshape(1, -1)
    )
    assert_allclose(closed, moments.information(marginal, U, BASIS), 1e-7)


@pytest.mark.parametrize("name", CLOSED | OTHERS)
def test_means_and_quantiles_agree_with_scipy(name):
    family, peer = (CLOSED | OTHERS)[name]
    marginal = marginal_of(family)
    (a, b) = U[0]
    p = np.array([[0.001], [0.4], [0.99]])
    mean, slopes, ends = moments.mean(marginal, U[0], np.eye(2))
    assert_allclose(mean, peer(a * X, b).mean(), 1e-8)
    steps = [peer(a * X, b + h).mean() for h in (-1e-5, 1e-5)]
    assert_allclose(slopes[:, 1], (steps[1] - steps[0]) / 2e-5, 1e-6, 1e-8)
    assert_allclose(ends, np.broadcast_arrays(*peer(a * X, b).support(), X)[:2], atol=1e-12)
    assert_allclose(marginal.quantile(U, p)[0], peer(a * X, b).ppf(p), 1e-6)
