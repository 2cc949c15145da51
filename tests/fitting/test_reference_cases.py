"""Real data, with weakly informative priors and no start, against R's polished answers."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from tests import cases
from tests.fits import irregular, regular


def linear(name, *columns):
    return np.column_stack([np.ones(len(columns[0])), *columns]) @ pm.Normal(
        name, 0, 5, shape=1 + len(columns)
    )


def scale(name):
    return pm.HalfNormal(name, 5)


def pareto_income(d):
    pm.Pareto("x", scale("alpha"), scale("nu"), observed=d.x)


def normal_mle2(d):
    pm.Normal("x", pm.Normal("mu", 0, 5), scale("sigma"), observed=d.x)


def gamma_groundbeef(d):
    pm.Gamma("x", scale("alpha"), scale("beta"), observed=d.serving)


def weibull_groundbeef(d):
    pm.Weibull("x", scale("alpha"), scale("beta"), observed=d.serving)


def logistic_birthwt(d):
    pm.Bernoulli("y", logit_p=linear("beta", d.age, d.lwt, d.smoke, d.ht, d.ui), observed=d.low)


def poisson_offset_epil(d):
    rate = pt.exp(linear("beta", d.post, d.treated, d.post * d.treated))
    pm.Poisson("y", d.weeks.to_numpy() * rate, observed=d.seizures)


def negbin_quine(d):
    mean = pt.exp(linear("beta", d.eth_n, d.male, d.age_f1, d.age_f2, d.age_f3, d.slow))
    pm.NegativeBinomial("y", mu=mean, alpha=scale("alpha"), observed=d.days)


def weibull_censored_lung(d):
    time = pm.Weibull.dist(scale("alpha"), pt.exp(linear("beta", d.age, d.female, d.ecog)))
    pm.Censored("y", time, None, np.where(d.event, np.inf, d.time), observed=d.time)


def betabinomial_lirat(d):
    mu = pt.sigmoid(linear("beta", d.group2, d.group3, d.group4))
    kappa = scale("kappa")
    pm.BetaBinomial("y", n=d["size"], alpha=mu * kappa, beta=(1 - mu) * kappa, observed=d.dead)


def mixture_faithful(d):
    w = pm.Beta("w", 2, 2)
    mu = pm.Normal("mu", [-1, 1], 100, transform=pm.distributions.transforms.ordered)
    pm.NormalMixture("y", [w, 1 - w], mu, pm.HalfNormal("sigma", 5, shape=2), observed=d.waiting)


def zip_biochemists(d):
    mean = pt.exp(linear("beta", d.female, d.married, d.kid5, d.ment))
    pm.ZeroInflatedPoisson("y", 1 - pt.sigmoid(linear("gamma", d.ment)), mean, observed=d.art)


def nested_warpbreaks(d):
    both = np.c_[d.wool_b * d.tension_m, d.wool_b * d.tension_h] @ pm.Normal("gamma", shape=2)
    mean = pt.exp(linear("beta", d.wool_b, d.tension_m, d.tension_h) + both)
    pm.Poisson("y", mean, observed=d.breaks)


@pytest.mark.parametrize(
    "declare",
    [
        pareto_income,
        normal_mle2,
        gamma_groundbeef,
        weibull_groundbeef,
        logistic_birthwt,
        poisson_offset_epil,
        negbin_quine,
        weibull_censored_lung,
        betabinomial_lirat,
        mixture_faithful,
        zip_biochemists,
        nested_warpbreaks,
    ],
)
def test_estimates_to_nine_digits_and_errors_to_eight(declare):
    with pm.Model() as model:
        declare(cases.data(declare.__name__))
    expected = cases.expected(declare.__name__)
    fit = irregular(model, "boundary") if "on_boundary" in expected else regular(model)
    assert fit.reference.independent
    assert fit.nobs == expected["n"]
    assert_allclose(fit.loglik, expected["loglik"], 1e-10)
    for name, value in expected["estimates"].items():
        assert_allclose(fit.estimates[name], value, 1e-9)
        for kind in ("hessian", "opg"):
            assert_allclose(fit.se(kind)[name], np.array(expected["se"][kind][name], float), 1e-8)
