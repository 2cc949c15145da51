"""The reference series, differential equation and Gaussian process, with no start."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from tests import cases
from tests.fits import irregular, regular
from tests.series import scan


def arma(table):
    y = np.sqrt(table["sunspots"].to_numpy(float))
    mu = pm.Normal("mu", 5, 5)
    phi = pm.Normal("phi", shape=2)
    theta = pm.Uniform("theta", -1, 1)
    mean = mu + (np.c_[y[1:-1], y[:-2]] - mu) @ phi
    shocks = scan(
        lambda gap, last, theta: gap - theta * last, [y[2:] - mean], [pt.zeros(())], [theta]
    )
    pm.Normal("y", y[2:] - shocks, pm.HalfNormal("sigma", 2), observed=y[2:])


def garch(table):
    y = table["ret"].to_numpy(float)
    omega = pm.HalfNormal("omega")
    alpha = pm.Uniform("alpha")
    beta = pm.Uniform("beta", 0, 1 - alpha)
    pm.GARCH11("y", omega, alpha, beta, pt.sqrt(omega + (alpha + beta) * np.mean(y**2)), observed=y)


def hidden_markov(table):
    mu = pm.Normal("mu", [60, 80], 20, transform=pm.distributions.transforms.ordered)
    sigma = pm.HalfNormal("sigma", 10, shape=2)
    stay = pm.Beta("stay", 2, 2, shape=2)
    moves = pt.log(pt.switch(np.eye(2), stay[:, None], 1 - stay[:, None]))
    seen = pm.logp(pm.Normal.dist(mu, sigma), table[["waiting"]].to_numpy(float))

    def backward(seen, later, moves):
        return pt.logsumexp(moves + seen + later, 1)

    later = scan(backward, [seen[:0:-1]], [pt.zeros(2)], [moves])
    pm.Potential("waiting", pt.logsumexp(seen[0] + later[-1]) - np.log(2))


def kalman(table):
    y = table["flow"].to_numpy(float)
    noise = pm.HalfNormal("sigma_obs", 200) ** 2
    drift = pm.HalfNormal("sigma_level", 100) ** 2

    def step(y, mean, variance, noise, drift):
        precision = 1 / variance + 1 / noise
        return (mean / variance + y / noise) / precision, 1 / precision + drift, mean, variance

    start = [np.float64(1000), np.float64(500**2), None, None]
    *_, mean, variance = scan(step, [y], start, [noise, drift])
    pm.Normal("y", mean, pt.sqrt(variance + noise), observed=y)


def predation(table):
    def slope(y, t, p):
        return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]

    equation = pm.ode.DifferentialEquation(slope, np.arange(21.0), n_states=2, n_theta=4)
    sizes = {"alpha": 1, "beta": 0.05, "gamma": 1, "delta": 0.05}
    rates = [pm.HalfNormal(name, size) for name, size in sizes.items()]
    path = equation(y0=pm.LogNormal("y0", 2, 1, shape=2), theta=rates)
    pelts = table[["hare", "lynx"]].to_numpy(float)
    pm.LogNormal("y", pt.log(path), pm.HalfNormal("sigma", shape=2), observed=pelts)


def gaussian_process(table):
    kernel = pm.HalfNormal("eta", 100) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("ell", 2, 0.2))
    inputs = table[["times"]].to_numpy(float)
    noise = pm.HalfNormal("sigma", 50)
    pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", inputs, table["accel"], noise)


MODELS = {
    "arma_sunspots": arma,
    "garch_dax": garch,
    "hmm_faithful": hidden_markov,
    "hmm_geyser": hidden_markov,
    "kalman_nile": kalman,
    "ode_lynx_hare": predation,
    "gp_mcycle": gaussian_process,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_known_answer(name):
    expected = cases.expected(name)
    with pm.Model() as model:
        MODELS[name](cases.data(name))
    fit = irregular(model, "boundary") if "on_boundary" in expected else regular(model)
    assert fit.reference.independent == (not model.potentials)
    assert_allclose(fit.loglik, expected["loglik"], 1e-9)
    for parameter, estimate in expected["estimates"].items():
        assert_allclose(fit.estimates[parameter], estimate, 1e-6)
        assert_allclose(
            fit.se()[parameter], np.array(expected["se"]["hessian"][parameter], float), 1e-5
        )
