"""Small inputs with a regular maximum, on which the usual tools go wrong."""

from itertools import permutations

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from tests.fits import flat, regular

X = np.arange(1.0, 9.0)
LINE = np.array([3.1, 4.9, 7.2, 8.8, 11.3, 12.7, 15.2, 16.9])
SKEW = np.array([150.0, 600, 1300, 2400, 3100, 4600, 5400, 8400])


def normal(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=y)
    return model


def test_the_standard_error_is_on_the_declared_scale():
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Uniform("p"), observed=5)
    fit = regular(model)
    assert_allclose([fit.estimates["p"], fit.se()["p"]], [0.25, np.sqrt(0.25 * 0.75 / 20)], 1e-10)


def test_no_jacobian_enters():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", 0, 10), 1, observed=1.0)
    assert_allclose(regular(model).estimates["mu"], 1, 1e-10)


def test_a_start_that_is_the_optimum():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 10, observed=[-3, -1, 1, 3])
    assert_allclose(regular(model).se()["mu"], 5, 1e-12)


def test_a_saddle_at_the_start():
    with pm.Model() as model:
        mean = pm.Flat("a") * (1 - pt.exp(-pm.Flat("b") * X))
        pm.Normal("y", mean, 0.2, observed=[2.0, 3.1, 3.9, 4.3, 4.6, 4.8, 4.8, 4.9])
    assert_allclose(flat(regular(model).estimates, "a", "b"), [4.996590, 0.498946], 1e-6)


def test_a_gradient_of_zero_times_infinity():
    with pm.Model() as model:
        mean = pt.sqrt(pm.HalfFlat("k") * np.array([0, 1, 4, 9]))
        pm.Normal("y", mean, 0.1, observed=[0, 2, 4, 6])
    fit = regular(model)
    assert_allclose([fit.estimates["k"], fit.se()["k"]], [4, 0.4 / np.sqrt(14)], 1e-7)


@pytest.mark.parametrize(
    "y", [1e4 * np.arange(1, 6), LINE * 1e6, LINE * 1e-6, LINE + 1e9, LINE * 1e40, [1.0, 2.0]]
)
def test_normal_data_in_any_units(y):
    fit = regular(normal(y))
    n = len(y)
    assert_allclose(flat(fit.estimates, "mu", "sigma"), [np.mean(y), np.std(y)], 1e-9)
    assert_allclose(flat(fit.se(), "mu", "sigma"), np.std(y) / np.sqrt([n, 2 * n]), 1e-7)


@pytest.mark.parametrize("degree", [2, 3])
@pytest.mark.parametrize("as_matrix", [True, False])
def test_a_polynomial_in_calendar_year(degree, as_matrix):
    year = np.arange(2000.0, 2021)
    y = 3 + 0.02 * (year - 2008) ** 2 + np.random.default_rng(0).normal(0, 0.3, len(year))
    with pm.Model() as model:
        b = pm.Normal("b", shape=degree + 1)
        powers = year[:, None] ** np.arange(degree + 1)
        mean = powers @ b if as_matrix else sum(b[k] * year**k for k in range(degree + 1))
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    fit = regular(model)
    centred = (year[:, None] - 2010) ** np.arange(degree + 1)
    top, rss = np.linalg.lstsq(centred, y)[:2]
    error = np.sqrt(rss[0] / len(y) * np.linalg.inv(centred.T @ centred)[-1, -1])
    assert_allclose([fit.estimates["b"][-1], fit.se()["b"][-1]], [top[-1], error], 1e-6)


def test_a_rate_in_small_units():
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=SKEW)
    fit = regular(model)
    assert_allclose(flat(fit.estimates, "a", "b"), [1.086044, 3.348113e-4], 1e-6)
    assert_allclose(flat(fit.se(), "a", "b"), [0.481593, 1.869356e-4], 1e-6)


@pytest.mark.parametrize("order", list(permutations("abs")))
def test_any_order_of_declaration(order):
    with pm.Model() as model:
        v = {name: (pm.HalfFlat if name == "s" else pm.Flat)(name) for name in order}
        pm.Normal("y", v["a"] + v["b"] * X, v["s"], observed=LINE)
    fit = regular(model, check=False)
    assert_allclose(flat(fit.estimates, *"abs"), [1.0607143, 1.9892857, 0.2012239], 2e-7)
    assert_allclose(flat(fit.se(), *"abs"), [0.1567924, 0.0310495, 0.0503060], 2e-6)
    assert_allclose(fit.aic, 3.049626, 1e-6)


def gev_logp(y, mu, sigma, xi):
    t = 1 + xi * (y - mu) / sigma
    return pt.switch(t > 0, -pt.log(sigma) - (1 + 1 / xi) * pt.log(t) - t ** (-1 / xi), -np.inf)


def test_minus_infinity_during_the_search():
    y = stats.gumbel_r(5000, 1000).ppf((np.arange(20) + 0.5) / 20).round()
    with pm.Model() as model:
        parameters = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.Flat("xi")
        pm.CustomDist("y", *parameters, logp=gev_logp, observed=y)
    assert_allclose(regular(model).loglik, -169.05023, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (pm.Weibull, lambda a, b: stats.weibull_min(a, scale=b)),
        (pm.Gamma, lambda a, b: stats.gamma(a, scale=1 / b)),
    ],
)
def test_censored_tails(family, peer):
    y = np.minimum(300 * np.random.default_rng(2).weibull(1.4, 60), 400)
    with pm.Model() as model:
        pm.Censored("y", family.dist(pm.HalfFlat("a"), pm.HalfFlat("b")), None, 400, observed=y)

    def loglik(x):
        return peer(*x).logpdf(y[y < 400]).sum() + (y == 400).sum() * peer(*x).logsf(400)

    confirm(regular(model), "ab", loglik)


def confirm(fit, names, loglik):
    """Compare with another log-likelihood: its value, and its derivatives by differences."""
    x = flat(fit.estimates, *names)
    se = flat(fit.se(), *names)
    assert_allclose(fit.loglik, loglik(x), 1e-11)
    steps = 1e-3 * np.diag(se)
    slopes = [loglik(x + h) - loglik(x - h) for h in steps]
    assert_allclose(np.divide(slopes, 2e-3), 0, atol=2e-5)
    second = [
        [
            loglik(x + h + k) - loglik(x + h - k) - loglik(x - h + k) + loglik(x - h - k)
            for h in steps
        ]
        for k in steps
    ]
    assert_allclose(np.diag(np.linalg.inv(np.divide(second, -4e-6))), 1, 1e-4)


def test_censored_student_t():
    y = np.clip(np.random.default_rng(1).standard_t(2, 150), -3, 3)
    with pm.Model() as model:
        t = pm.StudentT.dist(pm.HalfFlat("n"), mu=pm.Flat("m"), sigma=pm.HalfFlat("s"))
        pm.Censored("y", t, -3, 3, observed=y)

    def loglik(x):
        t = stats.t(*x)
        return np.select([y == -3, y == 3], [t.logcdf(y), t.logsf(y)], t.logpdf(y)).sum()

    confirm(regular(model), "nms", loglik)


def test_truncated_gamma():
    y = np.random.default_rng(1).gamma(3, 1, 100)
    y = y[y > 1]
    with pm.Model() as model:
        pm.Truncated("y", pm.Gamma.dist(pm.HalfFlat("a"), pm.HalfFlat("b")), lower=1, observed=y)

    def loglik(x):
        gamma = stats.gamma(x[0], scale=1 / x[1])
        return (gamma.logpdf(y) - gamma.logsf(1)).sum()

    confirm(regular(model), "ab", loglik)


def test_truncated_exponential():
    with pm.Model() as model:
        base = pm.Exponential.dist(pm.HalfFlat("rate"))
        pm.Truncated("y", base, lower=1, observed=[1.2, 1.5, 2.0, 2.8, 4.5])
    fit = regular(model)
    assert_allclose([fit.estimates["rate"], fit.se()["rate"]], [5 / 7, np.sqrt(5) / 7], 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1e5])
def test_a_mixture_from_a_symmetric_start_with_tied_data(scale):
    rng = np.random.default_rng(3)
    y = np.r_[rng.normal(20, 3, 40), rng.normal(32, 4, 60)].round()
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(2))
        mu = pm.Normal("mu", shape=2)
        pm.NormalMixture("y", w, mu, pm.HalfNormal("sigma", shape=2), observed=scale * y)
    w = np.array([0.4, 0.6])
    mu = np.array([20.0, 32])
    sigma = np.array([3.0, 4])
    for _ in range(2000):  # EM
        joint = w * stats.norm.pdf(y[:, None], mu, sigma)
        share = joint / joint.sum(1, keepdims=True)
        w = share.mean(0)
        mu = y @ share / share.sum(0)
        sigma = np.sqrt((share * (y[:, None] - mu) ** 2).sum(0) / share.sum(0))
    fit = regular(model)
    assert_allclose(np.sort(fit.estimates["mu"]), scale * mu, 1e-7)
    assert "starts reached" in str(fit)


@pytest.mark.parametrize("n", [7, 8, 101])
def test_the_median_with_a_standard_error_from_the_scores(n):
    y = np.random.default_rng(n).laplace(100, 5, n)
    with pm.Model() as model:
        pm.Laplace("y", pm.Flat("mu"), pm.HalfFlat("b"), observed=y)
    fit = regular(model)
    b = np.abs(y - np.median(y)).mean()
    assert_allclose(flat(fit.estimates, "mu", "b"), [np.median(y), b], 1e-9)
    assert_allclose(fit.se()["mu"], b / np.sqrt(n), 0.25)
    assert "scores" in str(fit)


def test_quantile_regression_matches_the_linear_programme():
    rng = np.random.default_rng(4)
    x = np.c_[np.ones(80), rng.normal(50, 10, (80, 3))]
    y = x @ [3, 1, -2, 0.5] + rng.exponential(4, 80)
    with pm.Model() as model:
        mean = x @ pm.Flat("beta", shape=4)
        pm.AsymmetricLaplace("y", q=0.75, mu=mean, b=pm.HalfFlat("b"), observed=y)
    cost = np.r_[np.zeros(4), np.full(80, 0.75), np.full(80, 0.25)]
    bounds = [(None, None)] * 4 + [(0, None)] * 160
    exact = optimize.linprog(cost, A_eq=np.c_[x, np.eye(80), -np.eye(80)], b_eq=y, bounds=bounds)
    assert_allclose(regular(model).estimates["beta"], exact.x[:4], 1e-7)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_missing_values_are_as_if_dropped():
    fit = regular(normal(np.insert(LINE, [2, 5], np.nan)))
    assert_allclose(flat(fit.estimates, "mu", "sigma"), [LINE.mean(), LINE.std()], 1e-10)
    assert fit.nobs == 8
    assert "2 missing values" in str(fit)


def test_a_minibatch_is_the_whole_data():
    with pm.Model() as model:
        x, y = pm.Minibatch(X, LINE, batch_size=3)
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, pm.HalfFlat("s"), observed=y, total_size=8)
    fit = regular(model)
    assert_allclose(flat(fit.estimates, *"abs"), [1.0607143, 1.9892857, 0.2012239], 2e-7)
    assert_allclose(fit.aic, 3.049626, 1e-6)


def test_the_best_of_several_maxima_is_found_and_the_others_are_listed():
    y = np.array([-20.1, -20, 0, 0.2, 30, 30.1, 30.3])
    with pm.Model() as model:
        pm.Cauchy("y", pm.Flat("mu"), 1, observed=y)
    fit = regular(model)
    grid = np.linspace(-30, 40, 70001)
    best = grid[stats.cauchy.logpdf(y[:, None], grid).sum(0).argmax()]
    assert_allclose(fit.estimates["mu"], best, atol=1e-3)
    assert sorted(fit.maxima()["mu"].round(-1)) == [-20, 0, 30]


def test_a_broken_stick_is_not_left_on_the_plateau_outside_the_data():
    year = np.arange(1950.0, 2020)
    y = 0.3 * np.maximum(year - 1990, 0) + np.random.default_rng(0).normal(size=70)
    with pm.Model() as model:
        bend = pm.Flat("c") * pt.maximum(year - pm.Flat("knot"), 0)
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * year + bend, pm.HalfFlat("s"), observed=y)
    knots = np.arange(1952, 2018, 0.1)
    rss = [np.linalg.lstsq(np.c_[year**0, year, np.maximum(year - k, 0)], y)[1][0] for k in knots]
    assert_allclose(regular(model).estimates["knot"], knots[np.argmin(rss)], atol=0.06)


def test_among_tied_maxima_the_start_decides():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") ** 2, 1, observed=[8.0, 10])
    for sign in (-1, 1):
        assert_allclose(regular(model, start={"a": sign}).estimates["a"], 3 * sign, 1e-10)


@pytest.mark.parametrize(
    "declare",
    [
        lambda p: pm.Multinomial("y", 20, p, observed=[3, 7, 10]),
        lambda p: pm.Categorical("y", p, observed=[0, 1, 2, 1]),
        lambda p: pm.NormalMixture("y", p, [0, 3, 6], 1, observed=[0, 1, 2, 5]),
    ],
)
def test_probabilities_that_are_not_tied_to_sum_to_one_are_refused(declare):
    with pm.Model() as model:
        declare(pm.Uniform("p", shape=3))
    with pytest.raises(ppmle.ModelError, match="Dirichlet"):
        ppmle.fit(model)
