"""The cross-check, given optima and objectives written out here."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import ppmle
from ppmle.core.options import LikelihoodOptions
from ppmle.fitting.cross_check.check import cross_check
from ppmle.fitting.cross_check.claim import Claim
from ppmle.reader.model import read_model
from ppmle.reader.tracing import formulas
from tests import cases

SERVING = cases.data("gamma_groundbeef")["serving"].to_numpy(float)
GAMMA = cases.expected("gamma_groundbeef")
BEST = np.array([GAMMA["estimates"]["alpha"], GAMMA["estimates"]["beta"]])


def gamma_model():
    with pm.Model() as model:
        pm.Gamma("x", pm.HalfNormal("alpha"), pm.HalfNormal("beta"), observed=SERVING)
    return model


def gamma_loglik(u):
    a, b = u
    return np.sum(a * np.log(b) - special.gammaln(a) + (a - 1) * np.log(SERVING) - b * SERVING)


def gamma_basis():
    a, b = BEST
    information = len(SERVING) * np.array([[special.polygamma(1, a), -1 / b], [-1 / b, a / b**2]])
    return np.linalg.cholesky(np.linalg.inv(information))


def check(model, start, basis, objective, lower=0.0, upper=np.inf, priors=False, **claimed):
    """Return the check's result, and any higher point that it found."""
    claim = Claim(
        np.asarray(start, float),
        np.asarray(basis, float),
        np.broadcast_to(lower, len(start)),
        np.broadcast_to(upper, len(start)),
        objective,
        **claimed,
    )
    checked = cross_check(read_model(model, LikelihoodOptions(priors=priors)), claim, seed=0)
    return checked.record, checked.higher


def test_a_right_fit_is_confirmed():
    reference, higher = check(gamma_model(), BEST, gamma_basis(), gamma_loglik)
    assert (reference.agrees, reference.independent, higher) == (True, True, None)
    assert reference.loglik == pytest.approx(GAMMA["loglik"], abs=1e-8)
    assert list(reference.estimates.values()) == pytest.approx(BEST, rel=1e-6)


@pytest.mark.parametrize(
    "fault",
    [lambda u: 0.01, lambda u: -0.05 * (u[0] - BEST[0]) ** 2],
    ids=["constant", "curvature"],
)
def test_a_broken_density_is_caught(fault):
    reference, _ = check(gamma_model(), BEST, gamma_basis(), lambda u: gamma_loglik(u) + fault(u))
    assert reference.independent
    assert not reference.agrees
    assert "differs" in reference.message


def test_stopping_short_is_caught_and_the_better_point_returned():
    short = BEST + gamma_basis() @ [0.1, 0]
    reference, higher = check(gamma_model(), short, gamma_basis(), gamma_loglik)
    assert not reference.agrees
    assert higher == pytest.approx(BEST, rel=1e-6)


def test_a_fit_may_stop_a_little_short_of_a_limit_but_not_far():
    for errors, agrees in [(0.1, True), (1, False)]:
        short = BEST + gamma_basis() @ [errors, 0]
        reference, _ = check(gamma_model(), short, gamma_basis(), gamma_loglik, shortfall=0.01)
        assert reference.agrees == agrees


CLUSTERS = np.array([-20.1, -20, 0, 0.2, 0.3])


def check_lower_cluster(**claimed):
    """Claim the local maximum of a Cauchy location that lies at the smaller of two clusters."""
    with pm.Model() as model:
        pm.Cauchy("y", pm.Flat("mu"), 1, observed=CLUSTERS)

    def loglik(u):
        return stats.cauchy.logpdf(CLUSTERS, u[0]).sum()

    local = optimize.minimize_scalar(lambda x: -loglik([x]), bounds=(-21, -19), method="bounded")
    return check(model, [local.x], [[0.5]], loglik, lower=-np.inf, **claimed)


def test_a_submodel_that_is_higher_is_a_contradiction():
    reference, higher = check_lower_cluster()
    assert not reference.agrees
    assert higher == [0]


def test_scipy_searches_from_the_starts_where_there_is_doubt():
    _, higher = check_lower_cluster(starts=(np.array([9.0]),), is_doubtful=True)
    assert higher == pytest.approx([0.15], abs=0.05)


def test_a_point_on_the_side_of_a_spike_is_no_contradiction():
    reference, higher = check_lower_cluster(leads_to_spike=lambda u: True)
    assert reference.agrees
    assert higher is None
    assert "spike" in reference.message


@pytest.mark.parametrize("bounded", [True, False])
def test_an_optimum_on_the_edge_of_the_support_raises_no_alarm(bounded):
    x = cases.data("pareto_income")["x"].to_numpy()
    with pm.Model() as model:
        pm.Pareto("x", pm.HalfNormal("alpha"), pm.HalfNormal("nu"), observed=x)

    def loglik(u):
        return np.sum(np.log(u[0] / x) + u[0] * np.log(u[1] / x)) if u[1] <= x.min() else -np.inf

    best = [len(x) / np.log(x / x.min()).sum(), x.min()]
    upper = [np.inf, x.min() if bounded else np.inf]
    reference, higher = check(model, best, np.diag([0.14, 0.4]), loglik, upper=upper)
    assert (reference.agrees, reference.independent, higher) == (True, True, None)
    if bounded:
        assert list(reference.estimates.values()) == pytest.approx(best, rel=1e-6)


def test_rounding_at_a_huge_offset_raises_no_alarm():
    x = np.arange(8.0)
    y = 1e13 + np.array([3.1, 4.9, 7.2, 8.8, 11.3, 12.7, 15.2, 16.9])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + pm.Normal("b") * x, 0.25, observed=y)

    def loglik(u):  # subtracts in the order that loses nothing, as scipy does not
        return np.sum(-8 * (y - u[0] - u[1] * x) ** 2 - np.log(np.pi / 8) / 2)

    slope, intercept = np.polyfit(x, y - 1e13, 1)
    design = np.c_[np.ones(8), x]
    basis = 0.25 * np.linalg.cholesky(np.linalg.inv(design.T @ design))
    assert check(model, [1e13 + intercept, slope], basis, loglik, lower=-np.inf)[0].agrees


def test_a_formula_of_the_users_is_not_claimed_as_independent():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2), observed=[1.0, 3.0])
    reference, _ = check(model, [2], [[0.5]], lambda u: -((1 - u[0]) ** 2) - (3 - u[0]) ** 2)
    assert (reference.agrees, reference.independent) == (True, False)
    assert reference.estimates["mu"] == pytest.approx(2)
    assert "y has its own formula" in reference.message


def test_a_misread_formula_is_caught_by_pytensor(monkeypatch):
    monkeypatch.setitem(formulas._SCALAR_OPS, "Cosh", lambda x: x * x)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.CustomDist("y", mu, logp=lambda y, mu: -pm.math.cosh(y - mu), observed=[1.0, 3.0])
    with pytest.warns(ppmle.PpmleWarning, match="from PyTensor differs"):
        assert ppmle.fit(model).status == "failed"


def test_priors_count_in_a_map():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=3.0)

    def logpost(u):
        return -(u[0] ** 2 + (3 - u[0]) ** 2) / 2 - np.log(2 * np.pi)

    reference, _ = check(model, [1.5], [[0.7]], logpost, priors=True)
    assert (reference.agrees, reference.independent) == (True, True)


def test_no_direction_to_search_still_compares_the_likelihoods():
    reference, _ = check(gamma_model(), BEST, np.zeros((2, 0)), lambda u: gamma_loglik(u) + 1)
    assert not reference.agrees


def test_a_fault_in_the_objective_is_reported_not_raised():
    reference, _ = check(gamma_model(), BEST, gamma_basis(), lambda u: {}["missing"])
    assert not reference.agrees
    assert "KeyError" in reference.message
