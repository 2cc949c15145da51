"""Latent series: forecasts against a Kalman filter, and chains against sums over all paths."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import ppmle
from tests import cases
from tests.fits import flat, regular
from tests.fitted_cases import quiet
from tests.series import autoregression, drawing_scan

NILE = cases.data("kalman_nile")["flow"].to_numpy(float)


def walk(sigma):
    return pm.GaussianRandomWalk("x", sigma=sigma, init_dist=pm.Normal.dist(1000, 500), shape=100)


def scanned_walk(sigma):
    def series(sigma, size):
        first = pm.Normal.dist(1000, 500)
        later = drawing_scan(lambda x, sigma: pm.Normal.dist(x, sigma), [], [first], [sigma], 99)
        return pt.concatenate([first[None], later])

    return pm.CustomDist("x", sigma, dist=series, shape=100)


def summed_shocks(sigma):
    first = pm.Normal("x", 1000, 500)
    return pt.concatenate([first[None], sigma * pm.Normal("z", shape=99)]).cumsum()


@pytest.mark.slow
@pytest.mark.parametrize("level", [walk, scanned_walk, summed_shocks])
def test_a_latent_level_forecasts_as_the_kalman_filter_does(level):
    with pm.Model() as model:
        x = level(pm.HalfNormal("sigma_level", 100))
        pm.Normal("flow", x, pm.HalfNormal("sigma_obs", 200), observed=NILE)
    fit = regular(model, latent=[name for name in ("x", "z") if name in model.named_vars])
    assert_allclose(fit.loglik, cases.expected("kalman_nile")["loglik"], 1e-9)
    peer = sm.tsa.UnobservedComponents(NILE, "llevel")
    peer.ssm.initialize_known(np.array([1000.0]), np.array([[500.0**2]]))
    theirs = peer.filter(flat(fit.estimates, "sigma_obs", "sigma_level") ** 2).get_forecast(5)
    assert_allclose(fit.forecast(5), np.c_[theirs.predicted_mean, theirs.conf_int()], 1e-7)


@pytest.mark.slow
def test_counts_on_a_latent_autoregression_return_to_their_stationary_mean():
    counts = np.random.default_rng(3).poisson(np.exp(2 + 0.4 * autoregression(150, 0.7)))
    with pm.Model() as model:
        rho = pm.Uniform("rho", -1, 1, shape=1)
        x = pm.AR("x", rho, pm.HalfNormal("sigma"), init_dist=pm.Normal.dist(0, 1), shape=150)
        pm.Poisson("y", pt.exp(pm.Normal("mu") + x), observed=counts)
    fit = regular(model)
    mu, rho, sigma = flat(fit.estimates, "mu", "rho", "sigma")
    last = fit.conditional_modes("x").iloc[-1]
    first = np.exp(mu + rho * last["mode"] + (rho**2 * last["sd"] ** 2 + sigma**2) / 2)
    means = fit.forecast(40)["mean"]
    assert_allclose(means[[1, 40]], [first, np.exp(mu + sigma**2 / (1 - rho**2) / 2)], 0.01)


# Discrete chains

POINT = {
    "mu": np.array([-1.0, 0.2, 1.5]),
    "p": np.array([[6, 3, 1], [2, 5, 3], [0.5, 2.5, 7]]) / 10,
}
SHORT = np.array([-1.2, 0.1, -0.4, 1.9, 1.1, 0.0, 2.2])


def scanned_chain(p, n):
    def series(p, size):
        first = pm.Categorical.dist(np.ones(p.type.shape[-1]) / p.type.shape[-1])
        later = drawing_scan(lambda s, p: pm.Categorical.dist(p[s]), [], [first], [p], n - 1)
        return pt.concatenate([first[None], later])

    return pm.CustomDist("s", p, dist=series, shape=n)


def chain_from_the_buffer(p, n):
    """Take the first state from the scan's own buffer, as pymc-extras does."""

    def series(p, size):
        first = pm.Categorical.dist(np.ones(3) / 3, shape=1)[0]
        later = drawing_scan(lambda s, p: pm.Categorical.dist(p[s]), [], [first], [p], n - 1)
        return later.owner.inputs[0]

    return pm.CustomDist("s", p, dist=series, shape=n)


def chain_of_variables(p, n):
    states = [pm.Categorical("s0", np.ones(3) / 3)]
    for t in range(1, n):
        states.append(pm.Categorical(f"s{t}", p[states[-1]]))
    return pt.stack(states)


def chain_by_a_potential(p, n):
    s = pm.DiscreteUniform("s", 0, 2, shape=n)
    pm.Potential("moves", pt.log(3 * p[s[:-1], s[1:]]).sum())
    return s


def hidden(chain, y, **options):
    with pm.Model() as model:
        s = chain(pm.Dirichlet("p", np.ones((3, 3))), len(y))
        pm.Normal("y", pm.Normal("mu", shape=3)[s], 0.8, observed=y)
    states = [rv.name for rv in model.free_RVs if rv.name.startswith("s")]
    return ppmle.fit(model, latent=states, potentials="likelihood", **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "chain", [scanned_chain, chain_from_the_buffer, chain_of_variables, chain_by_a_potential]
)
def test_a_chain_is_the_sum_over_all_its_paths(chain):
    paths = np.array(list(product(range(3), repeat=len(SHORT))))
    logs = np.log(POINT["p"][paths[:, :-1], paths[:, 1:]]).sum(1) - np.log(3)
    logs += stats.norm.logpdf(SHORT, POINT["mu"][paths], 0.8).sum(1)
    fit = hidden(chain, SHORT, fixed=POINT)
    assert_allclose(fit.loglik, special.logsumexp(logs), 1e-12)
    assert fit.reference.agrees

    best = paths[logs.argmax()]
    states = fit.conditional_modes()
    assert_allclose(states["mode"], best)
    assert_allclose(states["probability"], special.softmax(logs) @ (paths == best), 1e-9)
    if chain is scanned_chain:
        last = special.softmax(logs) @ np.eye(3)[paths[:, -1]]
        means = [last @ np.linalg.matrix_power(POINT["p"], k) @ POINT["mu"] for k in (1, 2)]
        assert_allclose(fit.forecast(2)["mean"], means, atol=0.01)


def test_a_chain_with_a_memory_of_two_and_elements_of_different_ranges():
    upper = np.array([1, 2, 1, 2, 2, 1, 1, 2])
    y = np.linspace(0, 3, 6)
    with pm.Model() as model:
        s = pm.DiscreteUniform("s", 0, upper, shape=8)
        pm.Normal("y", pm.Normal("b") * (s[2:] + 2 * s[1:-1] * s[:-2]), observed=y)
    paths = np.array(list(product(*map(range, upper + 1))))
    means = 0.7 * (paths[:, 2:] + 2 * paths[:, 1:-1] * paths[:, :-2])
    expected = special.logsumexp(stats.norm.logpdf(y, means).sum(1)) - np.log(len(paths))
    assert_allclose(quiet(model, latent=["s"], fixed={"b": 0.7}).loglik, expected, 1e-12)


@pytest.mark.slow
def test_a_declared_chain_gives_the_forward_algorithms_fit():
    waiting = cases.data("hmm_faithful")["waiting"].to_numpy(float)
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", [60, 80], 20, transform=ordered)
        stay = pm.Beta("stay", 2, 2, shape=2)
        s = scanned_chain(pt.stack([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]), len(waiting))
        pm.Normal("y", mu[s], pm.HalfNormal("sigma", 10, shape=2)[s], observed=waiting)
    fit = regular(model)
    expected = cases.expected("hmm_faithful")
    assert fit.reference.independent
    assert_allclose(fit.loglik, expected["loglik"], 1e-10)
    for name, errors in expected["se"]["hessian"].items():
        assert_allclose(fit.se()[name], errors, 1e-5)
        assert_allclose(fit.se(kind="opg")[name], errors, 0.3)
