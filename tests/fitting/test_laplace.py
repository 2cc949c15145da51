"""The default answer is near the exact marginal maximum, however poor the Laplace approximation."""

import pickle
from functools import cache

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_less

import ppmle
from ppmle.core.correction import Correction
from ppmle.numerics.integration import correcting
from tests import exact_integrals, hierarchies
from tests.fits import flat, irregular, regular

PROMISED = 0.25  # standard errors

CASES = {
    "Dirichlet": (exact_integrals.dirichlet, ["a"]),
    "nested pairs": (exact_integrals.nested_pairs, ["mu", "tau", "omega"]),
    "binary series": (exact_integrals.binary_autoregression, ["phi", "scale"]),
}


@cache
def corrected(name):
    build, names = CASES[name]
    case = build()
    fit = regular(case.model)
    return case, fit, case.maximum(flat(fit.estimates, *names))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_poor_approximation_is_corrected(name):
    case, fit, (exact, se, height) = corrected(name)
    names = CASES[name][1]
    laplace = regular(case.model, quadrature=1, check=False)
    assert np.abs((flat(laplace.estimates, *names) - exact) / se).max() > 3 * PROMISED
    assert height - laplace.loglik > 3

    assert_array_less(np.abs(flat(fit.estimates, *names) - exact) / se, PROMISED)
    assert_allclose(flat(fit.se(), *names), se, 0.15)
    assert_allclose(fit.loglik, height, atol=0.6)  # four times the Monte Carlo error
    assert "measured by Monte Carlo and removed" in " ".join(str(fit).split())


@pytest.mark.slow
def test_a_profile_is_of_the_corrected_likelihood():
    case, fit, (exact, _, height) = corrected("nested pairs")
    for limit in fit.confint("omega").iloc[0]:
        held = exact_integrals.Case(None, lambda x, limit=limit: case.loglik([*x, limit]))
        assert_allclose(2 * (height - held.maximum(exact[:2])[2]), 3.84, atol=0.5)


@pytest.mark.slow
def test_a_correction_is_saved_and_pickled(tmp_path):
    case, fit, _ = corrected("nested pairs")
    fit.save(tmp_path / "fit.nc")
    point = {"mu": 0.0, "tau": 1.0, "omega": 1.0}
    for copy in ppmle.load(tmp_path / "fit.nc", case.model), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.loglik_at(point), fit.loglik_at(point), 1e-12)


@pytest.mark.slow
def test_a_negligible_crossed_factor_does_not_bias_binary_pairs():
    rng = np.random.default_rng(5)
    y = (0.5 + 2.5 * rng.normal(size=(100, 1)) + rng.logistic(size=(100, 2)) > 0).ravel() * 1
    pair, rater = np.arange(200) // 2, np.arange(200) % 3

    def model(crossed):
        with pm.Model() as declared:
            eta = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("tau", 3), shape=100)[pair]
            if crossed:
                eta += pm.Normal("v", 0, pm.HalfNormal("omega"), shape=3)[rater]
            pm.Bernoulli("y", logit_p=eta, observed=y)
        return declared

    exact = regular(model(False))
    fit = irregular(model(True), "boundary")
    shift = flat(fit.estimates, "mu", "tau") - flat(exact.estimates, "mu", "tau")
    assert_array_less(np.abs(shift) / flat(exact.se(), "mu", "tau"), PROMISED)


@pytest.mark.slow
def test_a_scale_that_only_the_approximation_puts_at_zero():
    case = exact_integrals.nested_pairs(40, (0.8, 1.5), 6)
    assert float(irregular(case.model, "boundary", quadrature=1).estimates["tau"]) == 0
    estimates = flat(regular(case.model).estimates, "mu", "tau", "omega")
    exact, se, _ = case.maximum(estimates)
    assert_array_less(np.abs(estimates - exact) / se, PROMISED)


@pytest.mark.slow
def test_a_good_approximation_stands():
    rows = np.arange(1200)
    model = hierarchies.two_factors(rows % 12, rows % 7, "binary")[0]
    fit = ppmle.fit(model, check=False)
    assert fit.loglik == ppmle.fit(model, quadrature=1, check=False).loglik
    assert "Monte Carlo" not in str(fit)


@pytest.mark.slow
def test_what_cannot_be_corrected_fails(monkeypatch):
    monkeypatch.setattr(correcting, "_MOST_ROUNDS", 1)
    fit = irregular(exact_integrals.nested_pairs().model, "failed", check=False)
    assert fit.problems[0].reason == "inexact"
    assert "quadrature=1" in fit.problems[0].remedy


@pytest.mark.slow
def test_a_study_says_that_it_is_not_corrected():
    model = exact_integrals.nested_pairs().model
    truth = {"mu": 0, "tau": 1.5, "omega": 1.5}
    with pytest.warns(ppmle.PpmleWarning, match="Laplace approximation is NOT EXACT"):
        ppmle.simulate(model, truth, replicates=60, starts=1, progress=False)


def test_the_corrections_derivatives():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(2, 2))
    correction = Correction(
        np.ones(3), rng.normal(size=(2, 3)), rng.normal(size=2), half + half.T, 3
    )
    assert correction.derivatives(np.ones((1, 3)))[0] == 3
    u = np.array([[2.0, -1.0, 3.0]])
    step = 1e-6 * np.eye(3)
    _, gradient, hessian = correction.derivatives(u)
    ahead, behind = correction.derivatives(u + step), correction.derivatives(u - step)
    assert_allclose(gradient[0], (ahead[0] - behind[0]) / 2e-6, 1e-6, 1e-8)
    assert_allclose(hessian[0], (ahead[1] - behind[1]) / 2e-6, 1e-6, 1e-8)
