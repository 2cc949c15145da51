"""Likelihoods that are highest at a limit, beside a spike, or where the arithmetic gives out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppmle
from tests.fits import irregular, limits

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


@pytest.mark.slow
def test_skew_normal_with_a_local_maximum_below_the_half_normal():
    """A finite limit that is higher than every local maximum is the answer."""
    y = np.array([-0.51, -0.39, -0.19, 0.17, 0.19, 0.2, 0.31, 0.37, 0.44, 0.59,
                  0.85, 0.87, 0.91, 0.92, 1.2, 1.39, 1.5, 1.81, 1.89, 2.49])  # fmt: skip
    with pm.Model() as model:
        mu, sigma, alpha = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.Flat("alpha")
        pm.SkewNormal("y", mu=mu, sigma=sigma, alpha=alpha, observed=y)
    fit = ppmle.fit(model)
    # Closed form: the half-normal at min(y). scipy.stats.skewnorm.fit stops at -22.7064.
    assert_allclose(fit.loglik, -22.323858, atol=0.01)
    assert fit.status == "no_maximum"


@pytest.mark.slow
def test_skew_normal_that_tends_to_a_half_normal():
    """A limit at which the density gains an edge has its height, and a one-sided interval."""
    x = [0.1, 0.3, 0.4, 0.6, 0.7, 1.0, 1.2, 1.3, 1.7, 2.0, 2.4, 2.9, 3.5, 4.4, 5.8, 8.1]
    with pm.Model() as model:
        mu, sigma, alpha = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.Flat("alpha")
        pm.SkewNormal("x", mu=mu, sigma=sigma, alpha=alpha, observed=x)
    fit = ppmle.fit(model)
    assert fit.status == "no_maximum"
    # Closed form: the half-normal at min(x), whose sigma is the root mean square of x - min(x).
    assert_allclose(fit.loglik, -29.519167, atol=1e-3)
    assert_allclose([fit.estimates["mu"], fit.estimates["sigma"]], [0.1, 3.062270], atol=5e-3)
    # The root of the profile, by Nelder-Mead and brentq on the density written with log_ndtr.
    limits = fit.confint("alpha").iloc[0]
    assert_allclose([limits["lower"], limits["upper"]], [5.33601, np.inf], rtol=5e-3)


@pytest.mark.slow
def test_generalised_gamma_that_tends_to_a_lognormal():
    """A likelihood that levels off too slowly to be followed to the end is still bounded."""
    time = np.array([2.1, 2.8, 3.2, 3.9, 4.1, 4.7, 5.2, 5.9, 6.8, 8.3, 9.9, 13.5, 21, 34, 12, 15])
    died = np.arange(16) < 14

    def logp(t, power, shape, scale):
        u = (t / scale) ** power
        density = pt.log(power / t) + shape * pt.log(u) - u - pt.gammaln(shape)
        return pt.switch(died, density, pt.log(pt.gammaincc(shape, u)))

    with pm.Model() as model:
        parameters = [pm.HalfFlat(name) for name in ("power", "shape", "scale")]
        pm.CustomDist("time", *parameters, logp=logp, observed=time)
    fit = ppmle.fit(model)
    assert fit.status == "no_maximum"
    # The supremum is the censored lognormal's maximum (scipy). The scale underflows before it is
    # reached, so 0.1 is allowed, and the limit may be measured from either height.
    assert_allclose(fit.loglik, -45.315001, atol=0.1)
    # The root of the profile, by Nelder-Mead and brentq in Prentice's form of the same family.
    limits = fit.confint("shape").iloc[0]
    assert_allclose([limits["lower"], limits["upper"]], [0.73148, np.inf], rtol=0.1)


@pytest.mark.slow
def test_generalised_gamma_in_large_units():
    """A start that strays is no spike, and loses to ordinary points."""
    y = 1e8 * np.array([0.07, 0.21, 0.49, 0.52, 2.54, 2.71, 2.88, 3.04,
                        3.78, 3.82, 4.11, 4.27, 4.79, 6.33, 7.49, 8.48])  # fmt: skip

    def logp(y, scale, shape, power):
        kernel = (power * shape - 1) * pt.log(y / scale) - (y / scale) ** power
        return pt.log(power) + kernel - pt.gammaln(shape) - pt.log(scale)

    with pm.Model() as model:
        parameters = [pm.HalfFlat(name) for name in ("scale", "shape", "power")]
        pm.CustomDist("y", *parameters, logp=logp, observed=y)
    fit = ppmle.fit(model)
    # An ordinary point of the same family, by scipy.
    assert fit.loglik >= stats.gengamma.logpdf(y, 0.2, 4, scale=7.5e8).sum(), fit.loglik


def test_truncated_gamma_whose_shape_goes_to_zero():
    """A maximum at the end of a range is found though the density there is 0 / 0."""
    y = [6.36, 6.77, 6.85, 6.81, 10.22, 6.63, 6.79, 9.61, 8.53, 8.22,
         11.48, 6.57, 7.08, 7.12, 6.55, 6.96, 9.27, 20.65, 7.3, 9.39]  # fmt: skip
    with pm.Model() as model:
        gamma = pm.Gamma.dist(pm.HalfFlat("shape"), pm.HalfFlat("rate"))
        pm.Truncated("y", gamma, lower=6.29, observed=y)
    fit = ppmle.fit(model)
    assert fit.status in ("boundary", "no_maximum"), fit.status
    # The profile by a bounded search and brentq, with scipy.special.exp1 for the limit at 0.
    assert_allclose(fit.loglik, -35.119625, atol=1e-3)
    assert_allclose(limits(fit, "shape"), [0, 4.76567], atol=0.01)


@pytest.mark.slow
def test_beta_effects_that_barely_vary():
    """Rounding error at a remote point has no height."""
    with pm.Model() as model:
        mean, kappa = pm.Uniform("mean"), pt.exp(pm.HalfNormal("log_kappa"))
        p = pm.Beta("p", mean * kappa, (1 - mean) * kappa, shape=8)
        pm.Binomial("y", 40, p, observed=[16, 15, 14, 13, 11, 10, 9, 7])
    fit = ppmle.fit(model)
    # Nelder-Mead on scipy.stats.betabinom. The binomial limit is only 0.002 lower, and will do.
    assert_allclose(fit.loglik, -19.972465, atol=3e-3)
    assert_allclose(fit.estimates["mean"], 0.296875, atol=1e-3)
    assert fit.reference.agrees, fit.reference.message


@pytest.mark.slow
def test_logistic_mixed_model_with_concordant_groups():
    """Groups that are each all 0 or all 1 have a limit, which no quadrature error may exceed."""
    y = np.repeat([1, 0, 0, 1, 1, 0, 1, 0, 0, 1], 4)
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("tau"), shape=10)
        pm.Bernoulli("y", logit_p=u[np.arange(40) // 4], observed=y)
    fit = ppmle.fit(model)
    assert fit.status == "no_maximum"
    assert np.isnan(fit.se()["tau"])
    # Closed form: as tau grows, each group becomes one toss of a coin. The gap closes only as
    # 1 / tau, so the search may stop short.
    assert -1 < fit.loglik - 10 * np.log(0.5) < 0.05


@pytest.mark.slow
def test_poisson_mixed_model_with_no_group_effect():
    """A variance that is zero to rounding is on its boundary."""
    # For these seeds the profile in tau, by the trapezoid rule and Nelder-Mead, is highest at 0.
    for seed in (1, 2, 5, 7, 9, 11, 13, 14):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=40)
        y = rng.poisson(np.exp(0.3 + 0.7 * x))
        with pm.Model() as model:
            u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=10)
            eta = pm.Normal("a") + pm.Normal("b") * x + u[np.arange(40) // 4]
            pm.Poisson("y", pt.exp(eta), observed=y)
        fit = ppmle.fit(model, check=False)
        assert fit.estimates["tau"] < 1e-6
        assert fit.status == "boundary", (seed, fit.status, float(fit.estimates["tau"]))
        assert np.isnan(fit.se()["tau"])


@pytest.mark.slow
def test_redundant_random_intercept_in_large_units():
    """A ridge of variances is a ridge even where it is met near its end."""
    y = [
        806, 871, 745, 856, 637, 639, 612, 583, 494, 680, 495, 730, 526, 651, 693, 682, 646,
        755, 612, 909, 422, 618, 430, 783, 670, 1057, 681, 999, 534, 753, 590, 809,
    ]  # fmt: skip
    who, task = np.repeat(np.arange(8), 4), np.tile([0, 1], 16)
    with pm.Model() as model:  # y ~ 0 + task + (1 | who) + (0 + task | who)
        b = pm.Normal("b", 700, 200, shape=2)
        u = pm.Normal("u", 0, pm.HalfNormal("tau", 100), shape=8)
        chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=1, sd_dist=pm.HalfNormal.dist(100))
        v = pm.MvNormal("v", np.zeros(2), chol=chol, shape=(8, 2))
        pm.Normal(
            "y",
            b[task] + u[who] + v[who, task],
            pm.HalfNormal("s", 100),
            observed=np.array(y, float),
        )
    fit = ppmle.fit(model)
    # Closed form for a balanced design. Only tau^2 + L L' is determined, and it is positive
    # definite, so every tau from 0 to 89.83 gives this same height.
    assert_allclose(fit.loglik, -189.6754938, atol=1e-6)
    assert fit.status == "unidentified", (fit.status, fit.df, float(fit.se()["tau"]))
    assert np.isnan(fit.se()["tau"])
    assert fit.df == 6


@pytest.mark.slow
def test_mixture_component_collapsed_on_a_failure_at_one():
    """A component that has shrunk onto one row is a spike, and is passed over."""
    failures = np.repeat([1.0, 5, 6, 12], [1, 7, 4, 8])
    time = np.append(failures, np.full(50, 12.0))
    upper = np.append(np.full(20, np.inf), np.full(50, 12.0))
    with pm.Model() as model:
        parts = pm.Weibull.dist(pm.HalfFlat("shape", shape=2), pm.HalfFlat("scale", shape=2))
        mixture = pm.Mixture.dist(pm.Dirichlet("w", [1, 1]), parts)
        pm.Censored("time", mixture, lower=None, upper=upper, observed=time)
    fit = ppmle.fit(model)
    # The only maximum with a definite Hessian that 25 starts of scipy's BFGS reach.
    assert_allclose(np.sort(fit.estimates["shape"]), [3.02946, 11.70064], rtol=1e-3)
    assert_allclose(fit.loglik, -80.881953, atol=1e-4)
    assert fit.status == "ok"


@pytest.mark.slow
def test_cross_check_of_a_mixture_slides_towards_a_collapse():
    """A point on the way to a spike does not dispute the best regular maximum."""
    failures = np.repeat([3.0, 7, 8, 18], [1, 8, 6, 9])
    time = np.append(failures, np.full(60, 18.0))
    upper = np.append(np.full(24, np.inf), np.full(60, 18.0))
    with pm.Model() as model:
        parts = pm.Weibull.dist(pm.HalfFlat("shape", shape=2), pm.HalfFlat("scale", shape=2))
        mixture = pm.Mixture.dist(pm.Dirichlet("w", [1, 1]), parts)
        pm.Censored("time", mixture, lower=None, upper=upper, observed=time)
    fit = ppmle.fit(model)
    # The only maximum with a definite Hessian that 25 starts of scipy's BFGS reach.
    assert_allclose(fit.loglik, -97.424312, atol=1e-4)
    assert fit.status == "ok"
    assert fit.reference.agrees, fit.reference.message


@pytest.mark.slow
def test_gamma_mixed_model_with_the_inverse_link():
    """The cross-check allows for the error of an integral whose range the link cuts off."""
    x = np.array([
        42, 72, 0, 30, 15, 9, 19, 35, 40, 54, 42, 69, 20, 88, 3, 67, 42, 56, 14, 20, 80, 97, 31,
        69, 88, 89, 9, 4, 17, 88, 10, 42, 96, 53, 69, 32, 69, 83, 2, 75, 99, 75, 28, 79, 10, 45,
        91, 29, 29, 13, 2, 68, 21, 27, 49, 5, 57, 15, 59, 70,
    ]) / 100  # fmt: skip
    y = np.array([
        1079, 593, 840, 1367, 1165, 1780, 2389, 1182, 3156, 3678, 5541, 333, 1650, 1985, 2030,
        129, 1558, 2106, 152, 154, 202, 188, 196, 376, 469, 370, 588, 815, 526, 1451, 519, 1375,
        1655, 495, 292, 1598, 776, 169, 679, 118, 552, 303, 19, 280, 42, 227, 39, 186, 1214,
        428, 1309, 656, 1300, 1187, 649, 527, 520, 760, 886, 591,
    ]) / 1000  # fmt: skip
    day = np.repeat(np.arange(10), 6)
    with pm.Model() as model:
        b0, b1 = pm.Normal("b0", 1, 1), pm.Normal("b1", 0, 1)
        u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=10)
        shape = pm.HalfNormal("shape", 5)
        pm.Gamma("y", shape, shape * (b0 + b1 * x + u[day]), observed=y)
    fit = ppmle.fit(model)
    # Nelder-Mead on each group's integral by the trapezoid rule, 2,801 points over 7 SDs each way.
    assert_allclose(fit.loglik, -44.7848184, atol=1e-5)
    assert_allclose([fit.estimates["b0"], fit.estimates["tau"]], [1.681581, 1.310339], rtol=1e-4)
    assert fit.reference.agrees, fit.reference.message


@pytest.mark.slow
def test_a_location_that_becomes_an_edge_has_settled():
    x = [0.1, 0.3, 0.4, 0.6, 0.7, 1.0, 1.2, 1.3, 1.7, 2.0, 2.4, 2.9, 3.5, 4.4, 5.8, 8.1]
    with pm.Model() as model:
        pm.SkewNormal("x", pm.Flat("alpha"), pm.Flat("mu"), pm.HalfFlat("sigma"), observed=x)
    fit = irregular(model, "no_maximum")
    assert [(finding.reason, finding.names) for finding in fit.problems] == [
        ("finite_limit", ("alpha",))
    ]
    assert fit.statuses["mu"] == "boundary"
    # The half-normal's own standard error.
    assert_allclose(fit.se()["sigma"], 3.062270 / np.sqrt(2 * len(x)), rtol=1e-3)


@pytest.mark.slow
def test_ex_gaussian_that_is_a_shifted_exponential():
    y = np.array([0.0, 0.1, 0.15, 0.3, 0.45, 0.7, 0.9, 1.3, 1.8, 2.6, 3.9, 6.2])
    with pm.Model() as model:
        mu, sigma, nu = pm.Flat("mu"), pm.HalfFlat("sigma"), pm.HalfFlat("nu")
        pm.ExGaussian("y", mu=mu, sigma=sigma, nu=nu, observed=y + 2)
    fit = ppmle.fit(model)
    assert (fit.statuses["mu"], fit.statuses["nu"]) == ("boundary", "ok")
    assert np.isnan(fit.se()["mu"])

    def surplus(nu):  # of the exponential's own profile
        return stats.expon.logpdf(y, 0, nu).sum() - fit.loglik + stats.chi2.ppf(0.95, 1) / 2

    assert_allclose(limits(fit, "nu")[1], optimize.brentq(surplus, y.mean(), 10), rtol=1e-3)
