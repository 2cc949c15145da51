"""Hessians of large regressions, against closed forms and differences of scipy's densities."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from ppmle.algebra.passes import gram
from ppmle.core.likelihood import own_data
from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model

RNG = np.random.default_rng(0)
ROWS = 9000  # several blocks
X = RNG.normal(size=(ROWS, 5))
Z = RNG.normal(size=(ROWS, 2))
COUNTS = RNG.poisson(2, ROWS)
Y = RNG.standard_t(3, ROWS)


def likelihood_of(model):
    return read_model(model, LikelihoodOptions()).likelihood


def flat(name, size=()):
    return pm.Flat(name, shape=size)


def poisson_with_intercept():
    pm.Poisson("y", pm.math.exp(flat("a") + X @ flat("b", 5)), observed=COUNTS)
    return lambda u: stats.poisson.logpmf(COUNTS, np.exp(u[0] + X @ u[1:]))


def least_squares():
    pm.Normal("y", X @ flat("b", 5), pm.HalfFlat("s"), observed=Y)
    return lambda u: stats.norm.logpdf(Y, X @ u[:5], u[5])


def weights_of_both_signs():
    pm.Cauchy("y", X @ flat("b", 5), pm.HalfFlat("s"), observed=Y)
    return lambda u: stats.cauchy.logpdf(Y, X @ u[:5], u[5])


def two_designs():
    pm.Normal("y", X @ flat("b", 5), pm.math.exp(Z @ flat("c", 2)), observed=Y)
    return lambda u: stats.norm.logpdf(Y, X @ u[:5], np.exp(Z @ u[5:]))


def dispersion():
    mean = pm.math.exp(X @ flat("b", 5))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.HalfFlat("a"), observed=COUNTS)
    return lambda u: stats.nbinom.logpmf(COUNTS, u[5], u[5] / (u[5] + np.exp(X @ u[:5])))


def chosen_by_row():
    eta = pm.math.switch(Z[:, 0] > 0, X @ flat("b", 5), flat("a"))
    pm.Bernoulli("y", logit_p=eta, observed=Y > 0)
    return lambda u: special.log_expit(np.sign(Y) * np.where(Z[:, 0] > 0, X @ u[:5], u[5]))


def hessian_by_differences(loglik, u, step=1e-3):
    steps = step * np.eye(len(u))
    return np.array(
        [
            [
                loglik(u + a + b) - loglik(u + a - b) - loglik(u - a + b) + loglik(u - a - b)
                for b in steps
            ]
            for a in steps
        ]
    ).sum(-1) / (4 * step**2)


@pytest.mark.parametrize(
    "declare",
    [
        poisson_with_intercept,
        least_squares,
        weights_of_both_signs,
        two_designs,
        dispersion,
        chosen_by_row,
    ],
)
def test_the_hessian_is_scipys(declare):
    with pm.Model() as model:
        loglik = declare()
    likelihood = likelihood_of(model)
    size = likelihood.lower.shape[1]
    points = np.random.default_rng(1).uniform(0.2, 0.5, (2, size))
    _, hessians = likelihood.derivatives(points, own_data(2))
    for u, hessian in zip(points, hessians):
        expected = hessian_by_differences(loglik, u)
        assert_allclose(hessian, expected, atol=1e-4 * np.abs(expected).max())
        assert likelihood.value(u[None], own_data())[0] == pytest.approx(loglik(u).sum(), 1e-7)


def test_a_glms_information_is_one_symmetric_product(monkeypatch):
    calls = []
    original = gram._symmetric_gram
    monkeypatch.setattr(gram, "_symmetric_gram", lambda *x: calls.append(1) or original(*x))
    with pm.Model() as model:
        poisson_with_intercept()
    u = np.linspace(-0.3, 0.3, 6)
    design = np.c_[np.ones(ROWS), X]
    _, hessian = likelihood_of(model).derivatives(u[None], own_data())
    assert_allclose(-hessian[0], design.T * np.exp(design @ u) @ design, 1e-10)
    assert len(calls) == 1


def test_a_branch_that_is_not_taken_cannot_spoil_the_hessian():
    is_used = X.sum(1) > 0
    with pm.Model() as model:
        eta = X @ flat("b", 5)
        pm.Potential("y", pm.math.switch(is_used, pm.math.sqrt(eta), 0.0).sum())
    _, hessian = likelihood_of(model).derivatives(np.ones((1, 5)), own_data())
    used = X[is_used]
    assert_allclose(-hessian[0], used.T * used.sum(1) ** -1.5 @ used / 4, 1e-6)
