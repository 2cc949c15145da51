"""What only large problems use: forced on the whole catalogue, and met in large regressions."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import ppmle
from ppmle.algebra.likelihood import TermLikelihood
from ppmle.numerics import spectrum
from ppmle.numerics.optimise import quasi_newton
from tests.numerics.catalogue.checking import check
from tests.numerics.catalogue.paths import paths_for
from tests.numerics.catalogue.problems import CASES


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_cheaper_steps_change_no_answer_of_the_catalogue(case, monkeypatch):
    monkeypatch.setattr(quasi_newton, "MANY_COORDINATES", 1)
    monkeypatch.setattr(spectrum, "_LARGE_MATRIX", 1)
    for name, path in paths_for(case).items():
        check(case, name, path(case))


@pytest.mark.parametrize("least", [0.1, 1e-9, -0.1])
def test_directions_for_steps_are_conjugate_and_hide_no_flat_one(least):
    turn = stats.ortho_group.rvs(40, random_state=0)
    units = np.logspace(-5, 5, 40)
    matrix = units[:, None] * (turn * np.r_[least, np.linspace(1, 3, 39)] @ turn.T) * units
    free = np.ones((1, 40), bool)
    found = spectrum.decompose(matrix[None], free, for_steps=True)
    vectors = found.vectors[0]
    assert_allclose(vectors.T @ matrix @ vectors, np.diag(found.values[0]), atol=1e-12)
    scale = np.sqrt(np.diag(matrix))
    lowest = np.linalg.eigvalsh(matrix / scale / scale[:, None])[0]
    if least == 0.1:
        assert found.lowest[0] >= lowest
    else:
        assert found.lowest[0] == pytest.approx(lowest, 1e-4)


@pytest.fixture
def hessians(monkeypatch):
    """The number of points in each request for Hessians."""
    counts = []
    original = TermLikelihood.derivatives

    def counted(self, u, data_index):
        counts.append(len(u))
        return original(self, u, data_index)

    monkeypatch.setattr(TermLikelihood, "derivatives", counted)
    return counts


def counts_and_design(rows, columns):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(rows), rng.normal(size=(rows, columns - 1)) + rng.normal(size=(rows, 1))]
    return rng.poisson(np.exp(1 + x @ rng.normal(size=columns) / columns)), x


def poisson_model(y, x):
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(x @ pm.Flat("b", shape=x.shape[1])), observed=y)
    return model


def irls(y, x, offset=0.0):
    """Return a Poisson regression's coefficients, information and log-likelihood."""
    eta = np.log(y + 0.5)
    for _ in range(25):
        mean = np.exp(eta)
        information = x.T * mean @ x
        b = np.linalg.solve(information, x.T @ (mean * (eta - offset) + y - mean))
        eta = offset + x @ b
    return b, information, np.sum(y * eta - np.exp(eta) - special.gammaln(y + 1))


def profile_limits(y, x, j):
    b, information, top = irls(y, x)
    error = np.sqrt(np.linalg.inv(information)[j, j])

    def excess(value):
        return 2 * (top - irls(y, np.delete(x, j, 1), value * x[:, j])[2]) - stats.chi2.isf(0.05, 1)

    return [optimize.brentq(excess, b[j], b[j] + side * 4 * error) for side in (-1, 1)]


def test_a_wide_regression_has_all_its_digits_after_a_few_hessians(hessians):
    y, x = counts_and_design(800, 100)
    fit = ppmle.fit(poisson_model(y, x), check=False)
    b, information, loglik = irls(y, x)
    assert fit.status == "ok"
    assert fit.loglik == pytest.approx(loglik, abs=1e-8)
    assert_allclose(fit.estimates["b"], b, atol=1e-10)
    assert_allclose(fit.se()["b"], np.sqrt(np.diag(np.linalg.inv(information))), 1e-9)
    assert sum(hessians) <= 5


@pytest.mark.slow
@pytest.mark.parametrize("status", ["unidentified", "no_maximum"])
def test_one_bad_column_among_many_is_found(status):
    y, x = counts_and_design(800, 100)
    x[:, 7] = x[:, 8] - x[:, 9] if status == "unidentified" else (y == 0) & (x[:, 1] > 0)
    with pytest.warns(ppmle.PpmleWarning, match=r"b\[7\]"):
        assert ppmle.fit(poisson_model(y, x)).status == status


@pytest.mark.slow
def test_a_limit_beside_many_coefficients_is_a_limit():
    _, x = counts_and_design(800, 100)
    y = np.random.default_rng(1).binomial(6, special.expit(x[:, 1] / 2))  # tighter than Poisson
    with pm.Model() as model:
        mean = pm.math.exp(x @ pm.Flat("b", shape=100))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.HalfFlat("alpha"), observed=y)
    with pytest.warns(ppmle.PpmleWarning, match="finite limit as alpha"):
        fit = ppmle.fit(model)
    assert fit.loglik == pytest.approx(irls(y, x)[2], abs=1e-5)


@pytest.mark.slow
def test_each_profile_limit_takes_about_one_hessian(hessians):
    y, x = counts_and_design(3000, 30)
    fit = ppmle.fit(poisson_model(y, x), check=False)
    hessians.clear()
    limits = fit.confint()[["lower", "upper"]].to_numpy()
    assert sum(hessians) <= 1.5 * limits.size
    for j in (0, 11, 29):
        assert_allclose(limits[j], profile_limits(y, x, j), atol=1e-9)


@pytest.mark.slow
def test_a_skewed_profile_among_many_is_followed_to_its_limit():
    y, x = counts_and_design(400, 15)
    x[:, 3] = np.arange(400) == np.flatnonzero(y == 1)[0]  # a level with one event
    limits = ppmle.fit(poisson_model(y, x)).confint()[["lower", "upper"]].to_numpy()
    assert_allclose(limits[3], profile_limits(y, x, 3), atol=1e-7)


@pytest.mark.slow
def test_a_forecast_does_not_leap_over_a_narrow_peak():
    halfway = stats.norm.isf(0.025) / 2
    with pm.Model() as model:
        x = pm.Flat("x")
        peak = 6 * pm.math.exp(-(((x - halfway) / 0.01) ** 2))
        pm.Potential("ll", peak - x**2 / 2)
        pm.Normal("y", pm.Flat("mu", shape=14), 1, observed=np.arange(14.0))
    fit = ppmle.fit(model, check=False, potentials="likelihood")
    assert fit.estimates["x"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(ppmle.InferenceError, match="better maximum"):
        fit.confint()
