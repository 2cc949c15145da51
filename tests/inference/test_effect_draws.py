"""Draws of the effects, jointly with the parameters, and the plot of the effects."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests import hierarchies
from tests.fits import regular

Y = np.array([-2.0, -1, 1, 4, 3])
DRAWS = 40_000
MONTE_CARLO = 5 / np.sqrt(DRAWS)  # five standard errors of a correlation, or of a mean in SDs


@pytest.fixture(scope="module")
def means():
    return regular(hierarchies.normal_means(Y, 1), check=False)


def sample(fit, names, **options):
    posterior = fit.to_arviz(DRAWS, **options)["posterior"]
    return np.hstack([posterior[name].values.reshape(DRAWS, -1) for name in names])


def assert_covariance(draws, expected):
    scales = np.outer(np.diag(expected), np.diag(expected)) ** 0.5
    assert_allclose(np.cov(draws.T) / scales, expected / scales, atol=np.sqrt(2) * MONTE_CARLO)


@pytest.mark.parametrize("latent", [None, ["u_z"]])
def test_the_joint_covariance_of_shrunken_means(latent):
    fit = regular(hierarchies.normal_means(Y, 1, not latent), latent=latent, check=False)
    mu, tau = (float(fit.estimates[name]) for name in ("mu", "tau"))
    share = tau**2 / (1 + tau**2)
    slopes = np.r_[np.eye(2), np.c_[2 * tau / (1 + tau**2) ** 2 * (Y - mu), np.full(5, 1 - share)]]
    expected = slopes @ fit.cov(var_names=["tau", "mu"]).values @ slopes.T
    expected += np.diag([0, 0] + [share] * 5)
    draws = sample(fit, ["tau", "mu", "u"], effects=True)
    assert_covariance(draws, expected)
    assert_allclose(draws[:, 2:].mean(0), mu + share * (Y - mu), atol=MONTE_CARLO)


def test_effects_are_added_only_on_request(means):
    without = means.to_arviz(10)["posterior"]
    assert "u" not in without
    assert_allclose(means.to_arviz(10, effects="u")["posterior"]["mu"], without["mu"])


@pytest.mark.slow
def test_crossed_effects_and_a_function_of_them():
    rng = np.random.default_rng(0)
    first = rng.integers(12, size=90)
    second = rng.integers(5, size=90)
    model = hierarchies.two_factors(first, second, "normal")[0]
    fixed = {"beta": [0.3, 0.5], "tau": [1, 0.7], "sigma": 0.5}
    fit = regular(model, fixed=fixed, check=False).derive(
        rows=lambda p: p["a"][first] + p["b"][second]
    )
    assert "rows" not in fit.to_arviz(2, effects=True)["posterior"]
    draws = sample(fit, ["a", "b", "rows"], effects=["a", "b", "rows"])
    design = np.c_[np.eye(12)[first], np.eye(5)[second]]
    precision = design.T @ design / 0.5**2 + np.diag(np.repeat([1, 0.7], [12, 5]) ** -2)
    assert_covariance(draws[:, :17], np.linalg.inv(precision))
    assert_allclose(draws[:, 17:], draws[:, :17] @ design.T, atol=1e-10)


@pytest.mark.slow
def test_positive_effects_stay_positive():
    with pm.Model() as model:
        rate = pm.Gamma("rate", pm.HalfNormal("a"), pm.HalfNormal("b"), shape=8)
        pm.Poisson("y", rate, observed=[0, 0, 1, 2, 9, 4, 15, 0])
    fit = regular(model, check=False)
    draws = sample(fit, ["rate"], effects=True)
    assert draws.min() > 0
    assert_allclose(np.median(draws, 0), fit.conditional_modes()["mode"], 3 * MONTE_CARLO)


@pytest.mark.slow
def test_discrete_latents_have_their_posterior_probabilities():
    with pm.Model() as model:
        k = pm.Bernoulli("k", pm.Beta("w", 1, 1), shape=5)
        pm.Normal("y", pm.Deterministic("level", 2.0 * k), 1.5, observed=Y)
    fit = regular(model, check=False)
    w = float(fit.estimates["w"])
    odds = w / (1 - w) * stats.norm.pdf(Y, 2, 1.5) / stats.norm.pdf(Y, 0, 1.5)
    draws = sample(fit, ["k", "level"], effects=True)
    assert_allclose(draws[:, :5].mean(0), odds / (1 + odds), atol=MONTE_CARLO / 2)
    assert_allclose(draws[:, 5:], 2 * draws[:, :5])
    with pytest.raises(ppmle.InferenceError, match="probability of each mode"):
        fit.plot_effects()


def test_effects_that_cannot_be_drawn(means, tmp_path):
    with pytest.raises(ppmle.InputError, match="'tau' depends on no latent"):
        means.to_arviz(effects="tau")
    with pytest.raises(ppmle.InputError, match="fill the memory"):
        means.to_arviz(10**8, effects=True)
    with pytest.raises(ppmle.InferenceError, match="no latent variable"):
        ppmle.fit(ppmle.models.normal(Y), check=False).to_arviz(effects=True)


@pytest.mark.slow
def test_the_plot_has_a_sorted_panel_for_each_term(tmp_path):
    fit = regular(hierarchies.sleepstudy(), check=False)
    fit.save(tmp_path / "fit.nc")
    loaded = ppmle.load(tmp_path / "fit.nc")
    figure = loaded.plot_effects(level=0.9)
    assert [axes.get_xlabel() for axes in figure.axes] == ["b[:, 0]", "b[:, 1]"]
    slopes = figure.axes[1]
    labels = [f"b[{tick.get_text()}, 1]" for tick in slopes.get_yticklabels()]
    table = fit.conditional_modes().loc[labels]
    assert len(table) == 18
    assert table["mode"].is_monotonic_increasing
    ends = np.array(slopes.collections[0].get_segments())[..., 0]
    assert_allclose(ends, stats.norm.ppf([[0.05], [0.95]], table["mode"], table["se"]).T)
    plt.close(figure)
    with pytest.raises(ppmle.InferenceError, match="needs the model"):
        loaded.to_arviz(effects=True)
