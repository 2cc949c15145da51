"""Inputs with no regular maximum: each must get its true status, and name the cause."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from tests.fits import flat, irregular, named, regular

SKEW = np.array([150.0, 600, 1300, 2400, 3100, 4600, 5400, 8400])


def test_paretos_minimum_is_on_the_edge_of_the_support():
    with pm.Model() as model:
        pm.Pareto("y", pm.HalfFlat("alpha"), pm.HalfFlat("m"), observed=SKEW)
    fit = irregular(model, "boundary")
    alpha = 1 / np.log(SKEW / 150).mean()
    assert fit.estimates["m"] == 150
    assert_allclose(fit.estimates["alpha"], alpha, 1e-10)
    assert_allclose(flat(fit.se(), "alpha", "m"), [alpha / np.sqrt(8), np.nan], 1e-9)
    assert named(fit) == {"m"}
    assert "support" in str(fit)


def test_both_ends_of_a_uniform():
    with pm.Model() as model:
        pm.Uniform("y", pm.Flat("a"), pm.Flat("b"), observed=SKEW)
    assert flat(irregular(model, "boundary").estimates, "a", "b").tolist() == [150, 8400]


def test_a_shifted_exponential():
    def shifted(shift, rate, size):
        return shift + pm.Exponential.dist(rate, size=size)

    with pm.Model() as model:
        pm.CustomDist("y", pm.Flat("shift"), pm.HalfFlat("rate"), dist=shifted, observed=SKEW)
    fit = irregular(model, "boundary")
    assert fit.estimates["shift"] == 150
    assert_allclose(fit.estimates["rate"], 1 / (SKEW - 150).mean(), 1e-10)


def test_an_edge_that_involves_several_parameters():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 30)
    y = 2 + 0.5 * x + rng.exponential(1, 30)
    with pm.Model() as model:
        rate = pm.HalfFlat("rate")
        gap = y - pm.Flat("a") - pm.Flat("b") * x
        pm.Potential("frontier", pm.logp(pm.Exponential.dist(rate), gap))
    fit = irregular(model, "boundary")
    exact = optimize.linprog([-1, -x.mean()], np.c_[np.ones(30), x], y, bounds=(None, None)).x
    rate = 1 / (y - exact[0] - exact[1] * x).mean()
    assert_allclose(flat(fit.estimates, "a", "b", "rate"), [*exact, rate], 1e-8)
    assert_allclose(flat(fit.se(), "a", "b", "rate"), [np.nan, np.nan, rate / np.sqrt(30)], 1e-5)


def test_an_edge_behind_a_transformation():
    with pm.Model() as model:
        pm.Uniform("y", 0, pt.exp(pm.Flat("log_top")), observed=SKEW)
    assert_allclose(irregular(model, "boundary").estimates["log_top"], np.log(8400), 1e-10)


def test_the_edge_of_a_range():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfFlat("mu"), 1, observed=[-1, -0.5, 0, -0.5])
    fit = irregular(model, "boundary")
    assert fit.estimates["mu"] == 0
    assert np.isnan(fit.se()["mu"])


@pytest.mark.parametrize("successes", [0, 20])
def test_no_successes_or_no_failures(successes):
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Uniform("p"), observed=successes)
    fit = irregular(model, "boundary")
    assert (fit.estimates["p"], fit.loglik) == (successes / 20, 0)


def test_a_priors_bound_is_named_as_the_cause():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 2), 1, observed=[2.6, 3.0])
    fit = irregular(model, "boundary")
    assert fit.estimates["mu"] == 2
    assert "prior" in fit.problems[0].text


def test_a_variance_of_zero_that_enters_as_a_square():
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    s = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pt.sqrt(s**2 + pm.HalfFlat("tau") ** 2), observed=y)
    fit = irregular(model, "boundary")
    assert_allclose(flat(fit.estimates, "mu", "tau"), [np.average(y, weights=s**-2), 0], 1e-9)
    assert_allclose(fit.se()["mu"], (s**-2).sum() ** -0.5, 1e-9)


def test_an_empty_category():
    with pm.Model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(4)), observed=[3, 0, 7, 0])
    fit = irregular(model, "boundary")
    assert_allclose(fit.estimates["p"], [0.3, 0, 0.7, 0], 1e-9)
    assert_allclose(fit.se()["p"], [0.021**0.5, np.nan, 0.021**0.5, np.nan], 1e-8)


def test_no_extra_zeros():
    with pm.Model() as model:
        pm.ZeroInflatedPoisson(
            "y", pm.Beta("psi", 1, 1), pm.HalfFlat("mu"), observed=[1, 2, 3, 1, 2]
        )
    assert_allclose(flat(irregular(model, "boundary").estimates, "psi", "mu"), [1, 1.8], 1e-9)


@pytest.mark.parametrize("prior", [pm.Flat, pm.HalfFlat])
@pytest.mark.parametrize("combine", [pt.add, pt.mul])
def test_a_ridge_leaves_its_combination_identified(prior, combine):
    with pm.Model() as model:
        both = pm.Deterministic("both", combine(prior("a"), prior("b")))
        pm.Normal("y", both, 1, observed=[1, 2, 3, 4])
    fit = irregular(model, "unidentified")
    assert named(fit) == {"a", "b"}
    assert_allclose(fit.estimates["both"], 2.5, 1e-8)
    assert_allclose(flat(fit.se(), "a", "b", "both"), [np.nan, np.nan, 0.5], 1e-7)


def test_collinear_columns_spare_the_others():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(30), rng.normal(size=(30, 3))]
    y = rng.normal(size=30)
    with pm.Model() as model:
        design = np.c_[x, 1e3 * x[:, 1] - 0.3 * x[:, 2]]
        pm.Normal("y", design @ pm.Flat("b", shape=5), pm.HalfFlat("sigma"), observed=y)
    fit = irregular(model, "unidentified")
    assert named(fit) == {"b[1]", "b[2]", "b[4]"}
    b, rss = np.linalg.lstsq(x, y)[:2]
    errors = np.sqrt(rss / 30 * np.diag(np.linalg.inv(x.T @ x)))
    assert_allclose(fit.estimates["b"][[0, 3]], b[[0, 3]], 1e-8)
    assert_allclose(fit.se()["b"][[0, 3]], errors[[0, 3]], 1e-8)


def test_a_group_with_no_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=3)[[0, 0, 2, 2]], 1, observed=[1, 2, 3, 4])
    assert named(irregular(model, "unidentified")) == {"mu[1]"}


@pytest.mark.parametrize("link", [pm.math.invlogit, pm.math.invprobit])
def test_separation_leaves_the_intercept(link):
    x = np.repeat([0, 1], 4)
    y = [0, 1, 0, 1, 1, 1, 1, 1]
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Flat("a") + pm.Flat("b") * x), observed=y)
    fit = irregular(model, "no_maximum")
    assert named(fit) == {"b"}
    assert_allclose(fit.estimates["a"], 0, atol=1e-7)
    error = 1 if link is pm.math.invlogit else 0.25 / stats.norm.pdf(0)
    assert_allclose(flat(fit.se(), "a", "b"), [error, np.nan], 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_complete_separation(seed):
    x = np.c_[np.ones(25), np.random.default_rng(seed).normal(seed, 10.0**seed, (25, 2))]
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=3), observed=x[:, 1] > x[:, 2])
    assert np.isnan(irregular(model, "no_maximum").se()["b"]).all()


def test_the_poisson_limit():
    y = [2, 3, 3, 3, 4, 3, 2, 4]
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=pm.HalfFlat("mu"), alpha=pm.HalfFlat("alpha"), observed=y)
    fit = irregular(model, "no_maximum")
    assert named(fit) == {"alpha"}
    assert_allclose([fit.estimates["mu"], fit.se()["mu"]], [3, np.sqrt(3 / 8)], 1e-5)
    assert -1e-4 < fit.loglik - stats.poisson(3).logpmf(y).sum() < 1e-12  # rounding


def test_the_normal_limit():
    y = np.linspace(-1, 3, 30)
    with pm.Model() as model:
        pm.StudentT("y", pm.HalfFlat("nu"), mu=pm.Flat("mu"), sigma=pm.HalfFlat("s"), observed=y)
    fit = irregular(model, "no_maximum")
    assert named(fit) == {"nu"}
    assert_allclose(flat(fit.estimates, "mu", "s"), [1, y.std()], 1e-5)
    assert -1e-4 < fit.loglik - stats.norm(1, y.std()).logpdf(y).sum() <= 0


def test_a_curve_whose_limit_is_a_line():
    x = np.arange(1.0, 9)
    with pm.Model() as model:
        mean = pm.HalfFlat("top") * x / (pm.HalfFlat("half") + x)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=x + 0.02 * x**2)
    assert named(irregular(model, "no_maximum")) == {"top", "half"}


@pytest.mark.parametrize(
    ("size", "status"),
    [(lambda: 1 / pm.HalfFlat("a"), "boundary"), (lambda: pt.exp(pm.Flat("a")), "no_maximum")],
)
def test_a_limit_is_an_edge_or_not_by_how_it_is_declared(size, status):
    with pm.Model() as model:
        pm.NegativeBinomial(
            "y", mu=pm.HalfFlat("mu"), alpha=size(), observed=[2, 3, 3, 3, 4, 3, 2, 4]
        )
    fit = irregular(model, status)
    assert named(fit) == {"a"}
    assert_allclose([fit.se()["mu"], fit.loglik], [np.sqrt(3 / 8), -12.542745], 1e-6)


def test_separation_ends_at_a_priors_bound():
    with pm.Model() as model:
        eta = pm.Flat("a") + pm.Uniform("b", -50, 50) * np.repeat([0, 1], 4)
        pm.Bernoulli("y", logit_p=eta, observed=[0, 1, 0, 1, 1, 1, 1, 1])
    fit = irregular(model, "boundary")
    assert_allclose([fit.estimates["b"], fit.se()["a"]], [50, 1], 1e-7)


@pytest.mark.slow
def test_a_truncated_normal_whose_limit_is_an_exponential():
    y = np.random.default_rng(0).lognormal(0, 1.3, 40)
    with pm.Model() as model:
        pm.TruncatedNormal("y", mu=pm.Flat("mu"), sigma=pm.HalfFlat("sigma"), lower=0, observed=y)
    fit = irregular(model, "no_maximum", check=False)
    assert_allclose(fit.loglik, stats.expon(0, y.mean()).logpdf(y).sum(), atol=1e-4)


def test_a_centre_and_a_width_at_an_offset():
    with pm.Model() as model:
        centre = pm.Flat("centre")
        half = pm.HalfFlat("half")
        pm.Uniform("y", centre - half, centre + half, observed=1e6 + np.array([0.5, 2, 1, 3.5]))
    assert_allclose(
        flat(irregular(model, "boundary").estimates, "centre", "half"), [1e6 + 2, 1.5], 1e-6
    )


@pytest.mark.slow
def test_a_weibull_with_a_free_location_is_unbounded():
    def shifted(shift, shape, scale, size):
        return shift + pm.Weibull.dist(shape, scale, size=size)

    with pm.Model() as model:
        parameters = pm.Flat("shift"), pm.HalfFlat("shape"), pm.HalfFlat("scale")
        pm.CustomDist("y", *parameters, dist=shifted, observed=SKEW)
    fit = irregular(model, "no_maximum")
    assert "shift" in named(fit)
    assert np.isnan(fit.se().to_dataarray()).all()


@pytest.mark.parametrize("y", [[3.0] * 4, [0.0] * 3, [0.1], [0.3, 0.1 + 0.2, 0.3]])
def test_constant_data(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=y)
    assert "sigma" in named(irregular(model, "no_maximum"))


def test_constant_data_under_a_gamma():
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=[3.0] * 4)
    assert np.isnan(irregular(model, "no_maximum").se().to_dataarray()).all()


@pytest.mark.parametrize(("ulps", "status"), [(0, "no_maximum"), (1000, "ok")])
def test_a_line_is_exact_only_within_rounding(ulps, status):
    x = np.linspace(0.1, 1, 12)
    y = 1.1 + 0.7 * x + ulps * 2e-16 * np.random.default_rng(0).normal(size=12)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfFlat("sigma"), observed=y)
    fit = regular(model) if ulps else irregular(model, status)
    assert_allclose(flat(fit.estimates, "a", "b"), [1.1, 0.7], 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 2])
def test_separation_is_seen_after_a_leap_to_where_all_is_level(seed):
    x = 2000 + np.random.default_rng(seed).normal(size=30)
    with pm.Model() as model:
        logit = np.c_[x**0, x, x**2] @ pm.Normal("b", 1, 1, shape=3)
        pm.Bernoulli("y", logit_p=logit, observed=x > np.median(x))
    assert irregular(model, "no_maximum").loglik == pytest.approx(0, abs=1e-5)


def test_a_scaled_vector_with_a_flat_prior_suggests_latent():
    with pm.Model() as model:
        mean = pm.Flat("mu") + pm.HalfFlat("tau") * pm.Flat("z", shape=4)
        pm.Normal("y", mean, 1, observed=[-2, -1, 1, 2])
    assert "latent=['z']" in irregular(model, "unidentified").problems[0].remedy


def test_an_integer_is_enumerated():
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("N", 12, 100), 0.5, observed=[9, 11, 12, 10])
    assert regular(model).estimates["N"] == 21


def test_an_integer_with_no_upper_bound():
    y = [905, 880, 931]
    grid = np.arange(931, 20_000)
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("N", 10), 0.1, observed=y)
    best = grid[stats.binom(grid[:, None], 0.1).logpmf(y).sum(1).argmax()]
    assert regular(model).estimates["N"] == best


@pytest.mark.parametrize("prior", [pm.DiscreteUniform, pm.Uniform])
def test_a_change_point(prior):
    t = np.arange(40)
    y = np.random.default_rng(0).poisson(np.where(t < 15, 6, 2))
    with pm.Model() as model:
        rate = pt.switch(t < prior("tau", 0, 39), pm.HalfFlat("early"), pm.HalfFlat("late"))
        pm.Poisson("y", rate, observed=y)
    fit = irregular(model, "unidentified") if prior is pm.Uniform else regular(model)
    rates = [np.where(t < k, y[:k].mean(), y[k:].mean()) for k in range(1, 40)]
    best = 1 + stats.poisson(rates).logpmf(y).sum(1).argmax()
    assert np.ceil(fit.estimates["tau"]) == best
    assert_allclose(fit.se()["early"], np.sqrt(y[:best].mean() / best), 1e-8)


def test_too_many_integers_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.DiscreteUniform("k", 0, 50, shape=5), 1, observed=np.arange(5))
    with pytest.raises(ppmle.ModelError, match="too many combinations of k"):
        ppmle.fit(model)
