"""The catalogue's filtered series, against statsmodels and plain loops."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle import models
from tests import cases
from tests.fits import flat, irregular, regular

pytestmark = pytest.mark.slow

SUNSPOTS = np.sqrt(cases.data("arma_sunspots")["sunspots"].to_numpy(float))
RETURNS = cases.data("garch_dax")["ret"].to_numpy(float)
NILE = cases.data("kalman_nile")["flow"].to_numpy(float)
WAITING = cases.data("hmm_faithful")["waiting"].to_numpy(float)


def as_table(forecast):
    return np.c_[forecast.predicted_mean, forecast.conf_int()]


@pytest.mark.parametrize(("p", "q"), [(2, 1), (1, 1), (0, 2), (2, 0), (0, 0)])
def test_arma_is_statsmodels_exact_maximum(p, q):
    fit = regular(models.arma(SUNSPOTS, p, q))
    assert fit.reference.independent
    names = ["mu", *["phi"][:p], *["theta"][:q]]
    estimates = np.r_[flat(fit.estimates, *names), fit.estimates["sigma"] ** 2]
    peer = sm.tsa.ARIMA(SUNSPOTS, order=(p, 0, q))
    peer.ssm.tolerance = 0
    there = peer.filter(estimates)
    assert_allclose(fit.loglik, there.llf, 1e-10)
    assert_allclose(peer.score(estimates), 0, atol=1e-4)
    assert_allclose(fit.forecast(8), as_table(there.get_forecast(8)), 1e-7, 1e-8)
    assert_allclose(flat(fit.se(kind="opg"), *names), there.bse[:-1], 1e-4)


def test_a_moving_average_of_differenced_noise_ends_on_the_unit_circle():
    x = np.diff(np.random.default_rng(1).normal(size=60))
    assert irregular(models.arma(x, 0, 1), "boundary").estimates["theta"] == -1


def test_arma_is_not_fitted_outside_the_stationary_region():
    fit = regular(models.arma(SUNSPOTS, 2, 1))
    assert fit.loglik_at({"mu": 6, "phi": [1.5, 0.2], "theta": [-0.7], "sigma": 1}) == -np.inf


@pytest.mark.parametrize("extended", [False, True])
def test_garch_is_its_recursion(extended):
    fit = regular(models.garch(RETURNS, asymmetric=extended, student_t=extended))
    assert fit.reference.independent
    mu, omega, alpha, beta = flat(fit.estimates, "mu", "omega", "alpha", "beta")
    gamma, nu = flat(fit.estimates, "gamma", "nu") if extended else (0.0, 1e15)
    variances = [omega + (alpha + gamma / 2 + beta) * RETURNS.var()]
    for shock in RETURNS - mu:
        variances.append(omega + (alpha + gamma * (shock < 0)) * shock**2 + beta * variances[-1])
    scales = np.sqrt(np.multiply(variances, 1 - 2 / nu))
    assert_allclose(fit.loglik, stats.t.logpdf(RETURNS, nu, mu, scales[:-1]).sum(), 1e-10)
    assert_allclose(fit.forecast(2).loc[1, "upper"], stats.t.ppf(0.975, nu, mu, scales[-1]), 0.015)


def test_the_local_level_of_the_nile_is_durbin_and_koopmans():
    fit = regular(models.local_level(NILE))
    variances = flat(fit.estimates, "sigma_obs", "sigma_level") ** 2
    assert_allclose(variances, [15099, 1469.1], 1e-4)
    peer = sm.tsa.UnobservedComponents(NILE, "llevel", use_exact_diffuse=True).smooth(variances)
    assert_allclose(fit.loglik, peer.llf_obs[1:].sum(), 1e-9)
    assert_allclose(fit.estimates["level"], peer.smoothed_state[0, 1:], 1e-8)
    assert_allclose(fit.forecast(4), as_table(peer.get_forecast(4)), 1e-8)


def test_hidden_markov_is_statsmodels_switching_model():
    fit = regular(models.hidden_markov(WAITING))
    assert fit.reference.independent
    transition = fit.estimates["transition"].to_numpy()
    estimates = np.r_[transition[:, 0], fit.estimates["mu"], fit.estimates["sigma"] ** 2]
    peer = sm.tsa.MarkovRegression(WAITING, 2, switching_variance=True)
    there = peer.smooth(estimates, cov_type="approx")
    assert_allclose(fit.loglik, there.llf, 1e-10)
    assert_allclose(peer.score(estimates), 0, atol=1e-6)
    assert_allclose(fit.se()["mu"], there.bse[2:4], 1e-4)
    assert_allclose(
        fit.estimates["state_probability"], there.smoothed_marginal_probabilities, atol=1e-9
    )
    following = there.filtered_marginal_probabilities[-1] @ transition
    assert_allclose(fit.forecast(1)["mean"], following @ estimates[2:4], 2e-3)


def test_a_study_of_garch_recovers_the_truth():
    truth = {"mu": 0.0, "omega": 0.1, "alpha": 0.15, "beta": 0.75}
    study = ppmle.simulate(models.garch(RETURNS), truth, replicates=100, seed=0)
    assert_allclose(flat(study.estimates.median(), *truth), list(truth.values()), atol=0.015)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.arma([1.0, 2.0, 4.0]), "needs 4 values"),
        (lambda: models.arma(NILE, 99), "p must"),
        (lambda: models.garch(NILE, asymmetric="no"), "True or False"),
        (lambda: models.local_level([1, np.nan, 3, 4, 5]), "every step"),
        (lambda: models.hidden_markov([1.0, 2.0] * 9), "different values"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ppmle.InputError, match=message):
        build()
