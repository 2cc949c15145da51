"""r*, against its closed forms, exact small-sample intervals, and its invariance."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, special, stats

import ppmle
from ppmle import InferenceError, PpmleWarning

AMOUNTS = np.array([1.9, 3.4, 1.2, 2.5, 0.7])
X = np.array([-1.2, -0.7, -0.3, 0.1, 0.4, 0.8, 1.1, 1.9])
Y = np.array([-2.1, -0.2, -1.3, 0.9, 0.1, 2.0, 1.4, 3.9])
Z = stats.norm.ppf(0.975)


def fitted(declare, **options):
    with pm.Model() as model:
        declare()
    return ppmle.fit(model, check=False, **options)


def gamma_rstar(shape):
    """Barndorff-Nielsen's formula for a canonical parameter, with the rate as the nuisance."""

    def profile(a):
        return stats.gamma.logpdf(AMOUNTS, a, scale=AMOUNTS.mean() / a).sum()

    top = stats.gamma.fit(AMOUNTS, floc=0)[0]
    r = np.sign(top - shape) * np.sqrt(2 * (profile(top) - profile(shape)))
    wald = (top - shape) * np.sqrt(len(AMOUNTS) * (special.polygamma(1, top) - 1 / top))
    return r + np.log(wald * np.sqrt(shape / top) / r) / r


@pytest.fixture(scope="module")
def gamma():
    def declare():
        shape = pm.HalfFlat("shape")
        rate = pm.HalfFlat("rate")
        pm.Deterministic("mean", shape / rate)
        pm.Gamma("y", shape, rate, observed=AMOUNTS)

    return fitted(declare)


@pytest.fixture(scope="module")
def line():
    return fitted(
        lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b") * X, pm.HalfFlat("sigma"), observed=Y)
    )


def test_the_gamma_shape_has_the_interval_of_the_exact_formula(gamma):
    lower = optimize.brentq(lambda a: gamma_rstar(a) - Z, 0.05, 3)
    upper = optimize.brentq(lambda a: gamma_rstar(a) + Z, 5, 100)
    np.testing.assert_allclose(gamma.confint("shape", method="rstar"), [[lower, upper]], 1e-6)


@pytest.mark.parametrize("ratio", [0.3, 0.99, 1.01, 2.0])
def test_the_test_follows_the_formula_even_beside_the_estimate(gamma, ratio):
    shape = ratio * float(gamma.estimates["shape"])
    test = ppmle.lr_test(gamma, {"shape": shape}, method="rstar")
    assert test.pvalue == pytest.approx(2 * stats.norm.sf(abs(gamma_rstar(shape))), abs=1e-3)


@pytest.mark.slow
def test_it_depends_neither_on_the_parameters_nor_on_how_the_density_is_written(gamma):
    def logp(value, shape, rate):
        return pm.logp(pm.Gamma.dist(shape, rate), value)

    def declare():
        shape = pm.Deterministic("shape", pm.math.exp(pm.Flat("log_shape")))
        rate = pm.Deterministic("rate", shape / pm.HalfFlat("mean"))
        pm.CustomDist("y", shape, rate, logp=logp, observed=AMOUNTS)

    names = ["shape", "rate", "mean"]
    other = fitted(declare).confint(names, method="rstar")
    np.testing.assert_allclose(other, gamma.confint(names, method="rstar"), 1e-5)


@pytest.mark.slow
def test_a_regression_comes_close_to_the_exact_intervals(line):
    table = line.table(method="rstar")
    exact = stats.linregress(X, Y)
    limits = table.loc["b", ["lower", "upper"]].to_numpy(float)
    tails = stats.t.sf(np.abs(limits - exact.slope) / exact.stderr, 6)
    squares = 8 * float(line.estimates["sigma"]) ** 2
    above, below = squares / table.loc["sigma", ["lower", "upper"]].to_numpy(float) ** 2
    tails = [*tails, stats.chi2.sf(above, 6), stats.chi2.cdf(below, 6)]
    np.testing.assert_allclose(tails, 0.025, atol=0.004)  # the profile's are 0.004 to 0.09
    assert table.loc["b", "p"] == ppmle.lr_test(line, "b", method="rstar").pvalue


def test_two_fits_give_the_test_of_the_hypothesis(line):
    null = fitted(lambda: pm.Normal("y", pm.Flat("b") * X, pm.HalfFlat("sigma"), observed=Y))
    stated = ppmle.lr_test(line, "a", method="rstar").pvalue
    assert ppmle.lr_test(null, line, method="rstar").pvalue == pytest.approx(stated, 1e-6)


@pytest.mark.slow
def test_a_large_correction_can_exclude_the_estimate():
    pairs = np.random.default_rng(0).normal(size=(25, 2))
    fit = fitted(
        lambda: pm.Normal("y", pm.Flat("mu", shape=(25, 1)), pm.HalfFlat("sigma"), observed=pairs)
    )
    lower, upper = fit.confint("sigma", method="rstar").iloc[0]
    unbiased = np.sqrt(pairs.var(1, ddof=1).mean())
    assert float(fit.estimates["sigma"]) < lower < unbiased < upper


@pytest.mark.slow
def test_a_mixed_model_is_simulated_and_comes_close_to_the_t_interval():
    rng = np.random.default_rng(2)
    y = 3 * rng.normal(size=(6, 1)) + rng.normal(size=(6, 4))

    def declare():
        effects = pm.Normal("effects", pm.Flat("mu"), pm.HalfFlat("tau"), shape=(6, 1))
        pm.Normal("y", effects, pm.HalfFlat("sigma"), observed=y)

    fit = fitted(declare)
    exact = stats.ttest_1samp(y.mean(1), 0).confidence_interval()
    test = ppmle.lr_test(fit, {"mu": exact.high}, method="rstar")
    assert test.pvalue == pytest.approx(0.05, abs=0.008)  # the plain test gives 0.025
    assert "simulated" in test.note


@pytest.mark.slow
def test_a_ratio_whose_denominator_may_be_zero_has_no_single_interval(line):
    fit = line.derive(ratio=lambda p: p["b"] / p["a"])
    with pytest.warns(PpmleWarning, match="ratio is NaN"):
        assert fit.confint("ratio", method="rstar").isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Status")
@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: pm.Pareto("y", pm.HalfFlat("a"), pm.HalfFlat("m"), observed=AMOUNTS), "edge"),
        (lambda: pm.Laplace("y", pm.Flat("mu"), 1, observed=AMOUNTS), "kink"),
        (lambda: pm.Binomial("y", pm.DiscreteUniform("n", 0, 50), 0.3, observed=[4, 2]), "integer"),
        (lambda: pm.Poisson("y", pm.HalfFlat("mu"), observed=[0, 0]), "regular maximum"),
    ],
)
def test_an_irregular_fit_is_refused(declare, cause):
    with pytest.raises(InferenceError, match=cause):
        fitted(declare).confint(method="rstar")


def test_other_refusals(line):
    with pytest.raises(InferenceError, match="one restriction"):
        ppmle.lr_test(line, ["a", "b"], method="rstar")
    with_prior = fitted(lambda: pm.Normal("y", pm.Normal("a"), 1, observed=Y), priors=True)
    with pytest.raises(InferenceError, match="plain likelihood"):
        with_prior.confint(method="rstar")
