"""Fits that need a formula which PyMC gets wrong, approximates or lets cancel."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


def test_quantiles_of_an_inverse_gaussian():
    x = np.array([0.9, 1.1, 1.3, 1.4, 1.6, 1.8, 1.9, 2.2, 2.5, 2.9, 3.4, 4.3])
    fit = ppmle.fit(ppmle.models.inverse_gaussian(x))
    # The estimates in closed form, and scipy's distribution at them.
    mu = x.mean()
    lam = 1 / np.mean(1 / x - 1 / mu)
    exact, p = stats.invgauss(mu / lam, scale=lam), [0.05, 0.5, 0.95]
    assert_allclose(fit.quantile(p, method="wald")["estimate"], exact.ppf(p), rtol=1e-4)
    assert_allclose(np.ravel(fit.residuals()), stats.norm.ppf(exact.cdf(x)), atol=1e-4)


def test_censored_wald():
    x = [0.9, 1.1, 1.3, 1.4, 1.6, 1.8, 1.9, 2.2, 2.5, 2.5, 2.5, 2.5]
    with pm.Model() as model:
        wald = pm.Wald.dist(mu=pm.HalfFlat("mu"), lam=pm.HalfFlat("lam"))
        pm.Censored("x", wald, lower=None, upper=2.5, observed=x)
    fit = ppmle.fit(model)
    # Nelder-Mead on scipy.stats.invgauss's logpdf and logsf.
    assert_allclose([fit.estimates["mu"], fit.estimates["lam"]], [2.181884, 8.706815], rtol=1e-4)
    assert_allclose(fit.loglik, -11.9962648, atol=1e-5)
    assert fit.status == "ok"


def test_prediction_interval_of_a_die():
    with pm.Model() as model:
        pm.DiscreteUniform("y", 1, pm.DiscreteUniform("top", 1, 20), observed=np.arange(60) % 6 + 1)
    row = ppmle.fit(model).predict().iloc[0]
    # Each face has probability 1/6, which is more than 2.5%. Seven faces have odds of (6/7)^60.
    assert_allclose([row["lower"], row["upper"]], [1, 6])


@pytest.mark.slow
def test_exgaussian_that_tends_to_a_normal():
    x = np.random.default_rng(2).normal(5, 1, 200)
    with pm.Model() as model:
        mu, sigma, nu = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.HalfFlat("nu")
        pm.ExGaussian("x", mu=mu, sigma=sigma, nu=nu, observed=x)
    fit = ppmle.fit(model)
    # The profile of scipy.stats.exponnorm rises as nu goes to 0, to the normal's closed form.
    assert fit.status in ("boundary", "no_maximum"), fit.status
    assert_allclose(fit.loglik, stats.norm.logpdf(x, x.mean(), x.std()).sum(), atol=1e-3)
    assert fit.reference.agrees, fit.reference.message


def test_censored_tail_of_a_truncated_normal():
    x = np.repeat(np.arange(0.25, 4.5, 0.5), [9, 19, 31, 40, 39, 30, 18, 9, 5])
    fit = ppmle.fit(ppmle.models.normal(np.append(x, 16.0), truncate_below=0, censor_above=16))
    # Nelder-Mead on the likelihood written with scipy.special.log_ndtr; Hessian by differences.
    assert_allclose([fit.estimates["mu"], fit.estimates["sigma"]], [1.447261, 1.813734], rtol=1e-4)
    assert_allclose(fit.loglik, -327.8444353, atol=1e-5)
    assert_allclose([fit.se()["mu"], fit.se()["sigma"]], [0.27704, 0.17598], rtol=2e-3)
    assert fit.status == "ok"


def test_student_t_censored_far_below():
    x = [
        -2.6,
        -1.4,
        -1.1,
        -0.8,
        -0.6,
        -0.4,
        -0.3,
        -0.1,
        0,
        0.1,
        0.2,
        0.4,
        0.5,
        0.7,
        0.9,
        1.2,
        1.5,
        2.1,
        3,
    ]
    with pm.Model() as model:
        t = pm.StudentT.dist(nu=4, mu=pm.Flat("mu"), sigma=pm.HalfFlat("sigma"))
        pm.Censored("x", t, lower=-1e9, upper=None, observed=[*x, -1e9])
    fit = ppmle.fit(model)
    # Nelder-Mead on scipy.stats.t.logpdf and logcdf; Hessian by differences.
    assert_allclose([fit.estimates["mu"], fit.estimates["sigma"]], [0.144240, 1.185046], rtol=1e-4)
    assert_allclose(fit.loglik, -112.6134420, atol=1e-5)
    assert_allclose([fit.se()["mu"], fit.se()["sigma"]], [0.30337, 0.27263], rtol=2e-3)
    assert fit.status == "ok"


def test_conditional_autoregression():
    y = np.array([0.8, 1.3, 0.2, -0.9, -1.4, -0.3, 0.5, -0.2])
    ring = np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0)
    with pm.Model() as model:
        pm.CAR("y", mu=np.zeros(8), W=ring, alpha=0.5, tau=pm.HalfNormal("tau"), observed=y)
    fit = ppmle.fit(model)
    # Closed form for a normal with the precision tau (D - alpha W).
    tau = 8 / (y @ (2 * np.eye(8) - 0.5 * ring) @ y)
    assert_allclose([fit.estimates["tau"], fit.se()["tau"]], [tau, tau / 2], rtol=1e-5)
    assert fit.status == "ok"


def test_latent_icar_with_a_free_scale():
    y = [-3.1, -1.4, -2.2, 0.3, 1.9, 0.8, 2.7, 4.1, 1.6, -0.5, -2.4, -1.8]
    chain = np.eye(12, k=1, dtype=int) + np.eye(12, k=-1, dtype=int)
    with pm.Model() as model:
        pm.Normal("y", pm.ICAR("phi", W=chain, sigma=pm.HalfNormal("s", 5)), 0.3, observed=y)
    fit = ppmle.fit(model)
    # Nelder-Mead on the normal of covariance s^2 pinv(D - W) + 0.09 I; Hessian by differences.
    assert_allclose([fit.estimates["s"], fit.se()["s"]], [1.714581, 0.383900], rtol=2e-3)
    assert fit.status == "ok"


def test_kronecker_normal_with_repeated_eigenvalues():
    y, rows = np.array([1.04, -0.6, 1.4, 0.34, -1.25, 1.62]), np.eye(3) + 0.2
    with pm.Model() as model:
        covs = [rows, pm.HalfFlat("s") * np.eye(2)]
        pm.KroneckerNormal("y", np.zeros(6), covs=covs, sigma=1e-4, observed=y)
    fit = ppmle.fit(model)
    # Closed form for a normal of covariance s K, beside which sigma^2 is negligible.
    kron = np.kron(rows, np.eye(2))
    s = y @ np.linalg.solve(kron, y) / 6
    assert fit.status == "ok", fit.status
    assert_allclose(fit.estimates["s"], s, rtol=1e-4)
    assert_allclose(fit.se()["s"], s / np.sqrt(3), rtol=5e-3)
    assert_allclose(fit.loglik, stats.multivariate_normal.logpdf(y, cov=s * kron), atol=1e-5)
