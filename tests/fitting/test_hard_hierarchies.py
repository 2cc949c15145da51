"""Non-centred effects, integrands that are hard to integrate, and areas, against exact answers."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import ppmle
from ppmle.fitting import warm_start
from tests import cases
from tests.fits import flat, irregular, named, regular

pytestmark = pytest.mark.slow

GRID, _spacing = np.linspace(-8, 8, 801, retstep=True)
MASS = _spacing * stats.norm.pdf(GRID)


def assert_is_the_maximum(fit, names, loglik):
    """The likelihood is the reference's, and SciPy finds no higher point of that."""
    estimates = flat(fit.estimates, *names)
    assert_allclose(fit.loglik, loglik(estimates), atol=1e-5)
    found = optimize.minimize(lambda x: -loglik(x), 0.9 * estimates, method="Nelder-Mead")
    assert -found.fun < fit.loglik + 1e-5


def test_a_latent_gaussian_process():
    x = np.linspace(0, 5, 20)
    y = np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.3, 20)
    with pm.Model() as model:
        cov = pm.HalfNormal("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.HalfNormal("ell"))
        f = pm.gp.Latent(cov_func=cov).prior("f", X=x[:, None])
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=y)

    def loglik(p):
        kernel = p[0] ** 2 * np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * p[1] ** 2))
        return stats.multivariate_normal(cov=kernel + (p[2] ** 2 + 1e-6) * np.eye(20)).logpdf(y)

    assert_is_the_maximum(regular(model), ["eta", "ell", "sigma"], loglik)


def test_abilities():
    rng = np.random.default_rng(3)
    y = 1.4 * rng.normal(size=(50, 1)) + rng.logistic(size=(50, 4)) > [-1, -0.3, 0.4, 1]
    with pm.Model() as model:
        ability = pm.HalfNormal("tau", 2) * pm.Normal("z", shape=50)
        eta = ability[:, None] - pm.Normal("difficulty", 0, 3, shape=4)
        pm.Bernoulli("y", logit_p=eta, observed=1 * y)

    def loglik(p):
        eta = np.where(y, 1, -1)[..., None] * (p[0] * GRID - p[1:, None])
        return np.log(special.expit(eta).prod(1) @ MASS).sum()

    assert_is_the_maximum(regular(model), ["tau", "difficulty"], loglik)


def test_factor_scores():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(60, 1)) * [1.5, 1, 0.8, 0.5] + 0.5 * rng.normal(size=(60, 4))
    with pm.Model() as model:
        mean = pm.Normal("scores", shape=(60, 1)) * pm.HalfNormal("loadings", shape=4)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    # Tipping and Bishop (1999): the noise is the mean of the eigenvalues that are left out.
    assert_allclose(
        regular(model).estimates["sigma"] ** 2, np.linalg.eigvalsh(y.T @ y / 60)[:3].mean()
    )


@pytest.mark.parametrize(("seed", "mu"), [(2, 1.0), (3, 2.0)])
def test_zero_inflation_with_an_effect_in_each_row(seed, mu):
    rng = np.random.default_rng(seed)
    y = rng.poisson(np.exp(mu + rng.normal(size=100))) * (rng.random(100) < 0.7)
    with pm.Model() as model:
        e = pm.Normal("e", pm.Normal("mu"), pm.HalfNormal("tau"), shape=100)
        pm.ZeroInflatedPoisson("y", psi=pm.Beta("psi", 1, 1), mu=pt.exp(e), observed=y)

    def loglik(p):
        counts = stats.poisson.pmf(y[:, None], np.exp(p[0] + p[1] * GRID)) @ MASS
        return np.log(p[2] * counts + (1 - p[2]) * (y == 0)).sum()

    assert_is_the_maximum(regular(model), ["mu", "tau", "psi"], loglik)


def test_a_potential_that_adds_two_sums():
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(size=15), rng.normal(3, 1, 10))
    with pm.Model() as model:
        k = pm.Bernoulli("k", pm.Uniform("p"), shape=25)
        first = (1 - k) * pm.logp(pm.Normal.dist(), y)
        second = k * pm.logp(pm.Normal.dist(pm.Normal("shift", 0, 5)), y)
        pm.Potential("y", first.sum() + second.sum())

    def loglik(p):
        return np.log((1 - p[0]) * stats.norm.pdf(y) + p[0] * stats.norm.pdf(y, p[1])).sum()

    assert_is_the_maximum(regular(model), ["p", "shift"], loglik)


def test_vast_terms_that_cancel_do_not_win():
    """At a vast rate, a truncated Poisson's density rounds to one for every count."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y = rng.binomial(rng.poisson(np.exp(1 + 0.4 * x))[:, None], 0.5, (30, 3))
    with pm.Model() as model:
        rate = pt.exp(pm.Normal("a") + pm.Normal("b") * x)
        present = pm.Truncated("present", pm.Poisson.dist(rate), upper=30)
        pm.Binomial("y", present[:, None], pm.Uniform("p"), observed=y)

    def loglik(p):
        prior = stats.poisson.pmf(np.arange(31), np.exp(p[0] + p[1] * x)[:, None])
        seen = stats.binom.pmf(y[..., None], np.arange(31), p[2]).prod(1)
        return np.log((prior * seen).sum(1) / prior.sum(1)).sum()

    assert_is_the_maximum(regular(model, start={"a": 50}), ["a", "b", "p"], loglik)


def test_effects_that_reach_the_edge_of_a_mean_are_refused():
    y = np.ravel([[1, 0, 2, 3], [6, 4, 9, 8], [0, 1, 1, 2], [3, 5, 4, 7], [10, 9, 13, 12]])
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("a", 3, 2), pm.HalfNormal("tau", 3), shape=5)
        pm.Poisson("y", u.repeat(4) + pm.Normal("b") * np.tile(range(4), 5), observed=y)
    with pytest.raises(ppmle.ModelError, match="likely values reach that edge"):
        ppmle.fit(model)


def test_effects_whose_density_dies_away_at_that_edge_are_not():
    rng = np.random.default_rng(0)
    y = rng.gamma(2, 1 / (2 * rng.uniform(0.3, 3, size=(10, 1))), (10, 6))
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu", 1), pm.HalfNormal("tau"), shape=(10, 1))
        shape = pm.HalfNormal("shape", 5)
        pm.Gamma("y", shape, shape * u, observed=y)
    rates, spacing = np.linspace(0.005, 10, 2000, retstep=True)

    def loglik(p):
        given = stats.gamma.pdf(y[..., None], p[2], scale=1 / (p[2] * rates)).prod(1)
        return np.log(spacing * given @ stats.norm.pdf(rates, p[0], p[1])).sum()

    assert_is_the_maximum(regular(model), ["mu", "tau", "shape"], loglik)


@pytest.mark.parametrize("varying", [("ka", "cl"), ("ke", "ka", "cl")])
def test_theophylline(varying):
    """The third effect's scale is estimated as zero, which leaves the model with two."""
    data = cases.data("nlmm_theoph")
    subject = np.unique(data["subject"], return_inverse=True)[1]
    dose, time = data["dose"].to_numpy(), data["time"].to_numpy()

    def positive(name, centre):
        log = pm.Normal(f"log_{name}", centre)
        if name in varying:
            log += pm.Normal(name, 0, pm.HalfNormal(f"tau_{name}"), shape=12)[subject]
        return pt.exp(log)

    with pm.Model() as model:
        ke, ka, cl = positive("ke", -2), positive("ka", 0), positive("cl", -3)
        mean = dose * ke * ka / (cl * (ka - ke)) * (pt.exp(-ke * time) - pt.exp(-ka * time))
        pm.Normal("conc", mean, pm.HalfNormal("sigma"), observed=data["conc"].to_numpy())
    fit = irregular(model, "boundary") if "ke" in varying else regular(model)
    expected = cases.expected("nlmm_theoph")
    names = list(expected["estimates"])
    assert_allclose(fit.loglik, expected["loglik"], atol=1e-5)
    assert_allclose(flat(fit.estimates, *names), flat(expected["estimates"], *names), 1e-5)
    assert_allclose(flat(fit.se(), *names), flat(expected["se"]["hessian"], *names), 1e-4)


def lattice(side):
    path = np.eye(side, k=1, dtype=int) + np.eye(side, k=-1, dtype=int)
    return np.kron(path, np.eye(side, dtype=int)) + np.kron(np.eye(side, dtype=int), path)


def smooth_map(side, noise):
    row, column = np.divmod(np.arange(side**2), side)
    return np.sin(row / 2) * np.cos(column / 3) + np.random.default_rng(0).normal(0, noise, side**2)


@pytest.mark.parametrize(("side", "is_centred"), [(6, True), (6, False), (48, True)])
def test_areas_have_the_normal_likelihood(side, is_centred):
    adjacency = lattice(side)
    y = smooth_map(side, 0.5)
    with pm.Model() as model:
        tau = pm.HalfNormal("tau")
        field = pm.ICAR("x", adjacency, sigma=tau) if is_centred else tau * pm.ICAR("x", adjacency)
        pm.Normal("y", field, pm.HalfNormal("sigma"), observed=y)
    values, vectors = np.linalg.eigh(np.diag(adjacency.sum(1)) - adjacency)

    def loglik(p):
        along_the_mean = 1e-6 * len(y) * (1 if is_centred else p[0] ** 2)
        variances = np.r_[along_the_mean, p[0] ** 2 / values[1:]] + p[1] ** 2
        return stats.norm.logpdf(vectors.T @ y, 0, np.sqrt(variances)).sum()

    assert_is_the_maximum(regular(model), ["tau", "sigma"], loglik)


def test_areas_in_two_parts():
    """Each part's mean is flat, which is the limit of a wide normal density."""
    adjacency = np.kron(np.eye(2, dtype=int), lattice(4))
    y = np.r_[smooth_map(4, 0.3), 2 - smooth_map(4, 0.2)]

    def model(is_centred):
        with pm.Model() as declared:
            tau = pm.HalfNormal("tau")
            x = pm.ICAR("x", adjacency, sigma=tau if is_centred else 1)
            pm.Normal("y", pm.Flat("mu") + (x if is_centred else tau * x), 0.3, observed=y)
        return declared

    values, vectors = np.linalg.eigh(np.diag(adjacency.sum(1)) - adjacency)

    def loglik(p):
        within = stats.norm.logpdf(vectors.T[2:] @ y, 0, np.sqrt(p[1] ** 2 / values[2:] + 0.09))
        total = stats.norm.logpdf(np.sqrt(32) * (y.mean() - p[0]), 0, np.sqrt(32e-6 + 0.09))
        return within.sum() + total

    assert_is_the_maximum(regular(model(True)), ["mu", "tau"], loglik)
    with pytest.raises(ppmle.ModelError, match="2 separate parts"):
        ppmle.fit(model(False))


def test_a_share_of_variance_that_is_estimated_as_one():
    """The effects hold √(1 - rho), whose slope there is infinite."""
    y = np.random.default_rng(0).poisson(np.exp(2 + smooth_map(12, 0)))
    with pm.Model() as model:
        rho = pm.Beta("rho", 1, 1)
        mixed = pt.sqrt(1 - rho) * pm.Normal("z", shape=144) + pt.sqrt(rho) * pm.ICAR(
            "x", lattice(12)
        )
        pm.Poisson("y", pt.exp(pm.Flat("mu") + pm.HalfNormal("tau") * mixed), observed=y)
    fit = irregular(model, "boundary", quadrature=1)
    inside = {"rho": 1 - 1e-6, "mu": fit.estimates["mu"], "tau": fit.estimates["tau"]}
    assert float(fit.estimates["rho"]) == 1
    assert fit.loglik_at(inside) < fit.loglik


@pytest.mark.parametrize("seed", [0, 1])
def test_a_residual_scale_of_zero(seed):
    """The likelihood has no value there, and its derivatives lose their digits on the way."""
    shocks = np.random.default_rng(seed).normal(size=61)
    y = np.cumsum(shocks[1:] + 0.6 * shocks[:-1])
    with pm.Model() as model:
        first = pm.Normal.dist(0, 100)
        level = pm.GaussianRandomWalk("x", sigma=pm.HalfNormal("tau"), init_dist=first, shape=60)
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)
    fit = irregular(model, "boundary")
    tau = np.sqrt(np.mean(np.diff(y) ** 2))
    assert_allclose(flat(fit.estimates, "tau", "sigma"), [tau, 0], 1e-5)
    assert_allclose(fit.se()["tau"], tau / np.sqrt(2 * 59), 1e-3)


def test_a_dear_limit_is_judged_once_and_its_laplace_error_is_told(monkeypatch):
    """The first team's rates vary less than binomial ones, so their concentration has no end."""
    rng = np.random.default_rng(0)
    team = np.repeat([0, 1, 2], 60)
    hits = rng.binomial(8, rng.beta(np.array([1, 1, 3])[team], 5))
    hits[team == 0] = np.tile([3, 4, 5], 20)
    with pm.Model() as model:
        mean = pm.Beta("mean", 3, 6 * pm.HalfNormal("b"), shape=3)
        rate = pm.Beta("rate", mu=mean[team], nu=pm.HalfNormal("nu", 10, shape=3)[team])
        pm.Binomial("hits", 8, rate, observed=hits)
    monkeypatch.setattr(warm_start, "_DEAR", 0)
    fit = irregular(model, "no_maximum", latent=["mean", "rate"], check=False)
    assert named(fit) == {"nu[0]"}
    text = " ".join(str(fit).split())
    assert "2 of 2 starts" in text
    assert "is not removed at a limit" in text
