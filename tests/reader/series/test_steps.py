"""A series is a sequence of one-step distributions, however it is written."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests.fits import flat, regular
from tests.series import autoregression, drawing_scan, scan

Y = autoregression(120, 0.6) + 1.0
N = len(Y)
FIRST = pm.Normal.dist(0, 10, shape=1)
PEER = sm.OLS(Y[1:], sm.add_constant(Y[:-1])).fit()
SIGMA = np.sqrt(PEER.ssr / PEER.nobs)


def builtin(c, rho, sigma):
    pm.AR("y", pt.stack([c, rho]), sigma, constant=True, init_dist=FIRST, observed=Y)


def euler(c, rho, sigma):
    def drift(x, c, rho, sigma):
        return c + (rho - 1) * x, sigma

    pm.EulerMaruyama("y", 1.0, drift, (c, rho, sigma), init_dist=pm.Normal.dist(0, 10), observed=Y)


def custom(step):
    def series(c, rho, sigma, size):
        return drawing_scan(step, outputs_info=[Y[0]], non_sequences=[c, rho, sigma], n_steps=N - 1)

    return lambda *parameters: pm.CustomDist("y", *parameters, dist=series, observed=Y[1:])


def with_first_value(c, rho, sigma):
    def series(c, rho, sigma, size):
        first = pm.Normal.dist(0, 10)
        later = drawing_scan(
            lambda x, c, rho, sigma: pm.Normal.dist(c + rho * x, sigma),
            outputs_info=[first],
            non_sequences=[c, rho, sigma],
            n_steps=N - 1,
        )
        return pt.concatenate([first[None], later])

    pm.CustomDist("y", c, rho, sigma, dist=series, observed=Y)


WAYS = {
    "pm.AR": builtin,
    "pm.EulerMaruyama": euler,
    "a scan of draws": custom(lambda x, c, rho, sigma: pm.Normal.dist(c + rho * x, sigma)),
    "a scan of shocks": custom(lambda x, c, rho, sigma: c + rho * x + sigma * pm.Normal.dist()),
    "a scan with its first value": with_first_value,
}


@pytest.fixture(scope="module", params=WAYS)
def model(request):
    with pm.Model() as model:
        WAYS[request.param](pm.Normal("c"), pm.Normal("rho"), pm.HalfNormal("sigma"))
    return model


@pytest.fixture(scope="module")
def fit(model):
    return regular(model)


def test_the_fit_is_least_squares_and_scipy_checks_it(fit):
    assert_allclose(flat(fit.estimates, "c", "rho", "sigma"), [*PEER.params, SIGMA], 1e-8)
    assert fit.reference.independent
    assert fit.nobs in (N - 1, N)


def test_the_residuals_are_the_innovations(fit):
    assert_allclose(fit.residuals()[-(N - 1) :], PEER.resid / SIGMA, atol=1e-7)
    assert_allclose(fit.predict()["mean"][-(N - 1) :], PEER.fittedvalues, atol=1e-6)


def test_the_sandwich_is_whites_and_the_opg_is_from_each_steps_score(fit):
    assert_allclose(flat(fit.se(kind="sandwich"), "c", "rho"), PEER.HC0_se, 1e-6)
    z = PEER.resid / SIGMA
    scores = np.c_[z, z * Y[:-1], z**2 - 1] / SIGMA
    expected = np.sqrt(np.diag(np.linalg.inv(scores.T @ scores)))
    assert_allclose(flat(fit.se(kind="opg"), "c", "rho", "sigma"), expected, 1e-6)


def test_steps_are_not_resampled(fit):
    with pytest.raises(ppmle.InferenceError, match="is a series"):
        fit.bootstrap("case")


def test_the_forecast_is_the_closed_form(fit):
    c, rho = PEER.params
    powers = rho ** np.arange(6)
    mean = c * powers.cumsum() + rho * powers * Y[-1]
    reach = stats.norm.ppf(0.9) * SIGMA * np.sqrt((powers**2).cumsum())
    table = fit.forecast(6, level=0.8)
    assert list(table) == ["mean", "lower", "upper"]
    assert list(table.index) == [1, 2, 3, 4, 5, 6]
    assert_allclose(table, np.c_[mean, mean - reach, mean + reach], 1e-7)


@pytest.mark.slow
def test_a_study_draws_each_step_from_the_last_and_shows_kendalls_bias(model, fit):
    study = ppmle.simulate(model, fit, replicates=3000, seed=0)
    rho = PEER.params[1]
    assert_allclose(study.estimates["rho"].mean() - rho, -(1 + 3 * rho) / N, atol=0.007)


@pytest.mark.slow
def test_the_plot_shows_the_steps(fit):
    assert fit.plot().axes[0].get_xlabel() == "step"


@pytest.mark.slow
def test_goodness_of_fit_tells_heavy_tails_from_normal_ones():
    assert (regular(ppmle.models.ar(Y)).goodness_of_fit(replicates=99).pvalue > 0.05).all()
    heavy = Y + 8 * (np.arange(N) % 30 == 7)
    assert (regular(ppmle.models.ar(heavy)).goodness_of_fit(replicates=99).pvalue < 0.05).any()


def test_a_stationary_start_is_taken_step_by_step():
    x = autoregression(80, 0.5, -0.3, 0.2)
    fit = regular(ppmle.models.ar(x, 3))
    mu, *rho, sigma = flat(fit.estimates, "mu", "rho", "sigma")
    peer = sm.tsa.ARIMA(x, order=(3, 0, 0)).filter([mu, *rho, sigma**2])
    assert_allclose(fit.residuals(), peer.standardized_forecasts_error[0], atol=1e-7)


@pytest.mark.parametrize("written", ["pm.GaussianRandomWalk", "cumsum", "exp"])
def test_a_random_walk(written):
    x = np.cumsum(Y) / 50
    with pm.Model() as model:
        parameters = (pm.Normal("mu"), pm.HalfNormal("sigma"))
        if written == "pm.GaussianRandomWalk":
            first = pm.Normal.dist(*parameters)
            pm.GaussianRandomWalk("y", *parameters, init_dist=first, observed=x)
        else:
            link = pt.exp if written == "exp" else pt.as_tensor

            def walk(mu, sigma, size):
                return link(pm.Normal.dist(mu, sigma, size=N).cumsum())

            pm.CustomDist(
                "y", *parameters, dist=walk, observed=np.exp(x) if written == "exp" else x
            )
    fit = regular(model)
    assert_allclose(fit.residuals(), stats.zscore(Y), atol=1e-7)
    steps = np.arange(1, 4)
    upper = x[-1] + (steps * Y.mean() + 1.959964 * Y.std() * np.sqrt(steps)) / 50
    found = fit.forecast(3)["upper"]
    assert_allclose(
        np.log(found) if written == "exp" else found, upper, atol=1e-3 if written == "exp" else 1e-7
    )


def counts_model(x, counts):
    """A Poisson autoregression with a covariate."""

    def series(b, x, size):
        def step(x, last, b):
            return pm.Poisson.dist(pt.exp(b[0] + b[1] * pt.log1p(last) + b[2] * x))

        return drawing_scan(step, [x], [np.int64(2)], [b])

    with pm.Model() as model:
        arguments = (pm.Normal("b", shape=3), pm.Data("x", x))
        pm.CustomDist("y", *arguments, dist=series, observed=counts)
    return model


def test_counts_with_a_covariate():
    rng = np.random.default_rng(1)
    x = rng.normal(size=90)
    counts = rng.poisson(np.exp(1.5 + 0.3 * x))
    fit = regular(counts_model(x, counts))
    design = np.c_[np.ones(90), np.log1p(np.r_[2, counts[:-1]]), x]
    peer = sm.Poisson(counts, design).fit(disp=False, cov_type="HC0")
    assert fit.reference.independent
    assert_allclose(fit.se(kind="sandwich")["b"], peer.bse, 1e-6)

    b = peer.params
    first = np.exp(b @ [1, np.log1p(counts[-1]), 1.0])
    values = np.arange(60)
    second = stats.poisson.pmf(values, first) @ np.exp(b[0] + b[1] * np.log1p(values) - b[2])
    table = fit.forecast(2, {"x": [1.0, -1.0]})
    assert_allclose(table["mean"], [first, second], 0.01)
    assert table.loc[1, "upper"] == stats.poisson.ppf(0.975, first)
    with pytest.raises(ppmle.InputError, match=r"further rows of \['x'\]"):
        fit.forecast(2)
    with pytest.raises(ppmle.InputError, match="a row for each further step"):
        fit.forecast(2, {"x": [1.0]})
    with pytest.raises(ppmle.InferenceError, match="forecast"):
        fit.predict({"x": [1.0]})


def test_a_regression_with_autoregressive_errors_forecasts_at_new_covariates():
    x = np.random.default_rng(2).normal(size=N)

    def series(mean, rho, sigma, size):
        first = pm.Normal.dist(0, sigma / pt.sqrt(1 - rho**2), shape=1)
        return mean + pm.AR.dist(rho[None], sigma, init_dist=first, shape=N)

    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * pm.Data("x", x)
        arguments = (mean, pm.Uniform("rho", -1, 1), pm.HalfNormal("sigma"))
        pm.CustomDist("y", *arguments, dist=series, observed=Y + x)
    fit = regular(model)
    a, b, rho, sigma = flat(fit.estimates, "a", "b", "rho", "sigma")
    peer = sm.tsa.ARIMA(Y + x, x, (1, 0, 0)).filter([a, b, rho, sigma**2])
    assert_allclose(fit.loglik, peer.llf, 1e-9)
    theirs = peer.get_forecast(3, exog=[1.0, 0.0, -2.0])
    expected = np.c_[theirs.predicted_mean, theirs.conf_int()]
    assert_allclose(fit.forecast(3, {"x": [1.0, 0.0, -2.0]}), expected, 1e-7)


@pytest.mark.slow
def test_a_vector_autoregression_has_a_row_for_each_step():
    y = np.c_[Y, autoregression(N, 0.3, seed=1) + 0.4 * Y]

    def series(c, a, chol, size):
        def step(last, c, a, chol):
            return pm.MvNormal.dist(c + a @ last, chol=chol)

        return drawing_scan(step, [], [y[0]], [c, a, chol], N - 1)

    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=1, sd_dist=pm.HalfNormal.dist())
        arguments = (pm.Normal("c", shape=2), pm.Normal("a", shape=(2, 2)), chol)
        pm.CustomDist("y", *arguments, dist=series, observed=y[1:])
    fit = regular(model)
    peer = sm.tsa.VAR(y).fit(1)
    assert_allclose(fit.loglik, peer.llf, 1e-9)
    assert_allclose(fit.forecast(3)["mean"].unstack(), peer.forecast(y[-1:], 3), 1e-7)
    equation = sm.OLS(y[1:, 1], sm.add_constant(y[:-1])).fit()
    assert_allclose(fit.se(kind="sandwich")["a"][1], equation.HC0_se[1:], 1e-6)
    with pytest.raises(ppmle.InferenceError, match="is a vector"):
        fit.residuals()


@pytest.mark.slow
def test_several_series_are_resampled_and_clustered_whole():
    panel = Y.reshape(12, 10)
    with pm.Model() as model:
        pm.AR(
            "y", pm.Normal("rho", shape=1), pm.HalfNormal("sigma"), init_dist=FIRST, observed=panel
        )
    fit = regular(model)
    options = {"groups": np.repeat(np.arange(12), 9), "use_correction": False}
    peer = sm.OLS(panel[:, 1:].ravel(), panel[:, :-1].ravel()).fit("pinv", "cluster", options)
    assert_allclose(fit.se(kind="cluster", groups=np.arange(12))["rho"], peer.bse, 1e-6)
    resampled = fit.bootstrap("case", replicates=400)
    assert_allclose(resampled.se["rho"], peer.bse, 0.25)
    assert np.isfinite(resampled.confint(method="bca").to_numpy()).all()
    assert_allclose(fit.forecast(2)["mean"][1], peer.params * panel[:, -1], 1e-7)


def test_a_filter_of_the_observed_values_is_neither_resampled_nor_drawn():
    with pm.Model() as model:
        weight = pm.Uniform("weight")
        level = scan(lambda y, last, w: w * y + (1 - w) * last, [Y[:-1]], [Y[0]], [weight])
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=Y[1:])
    fit = regular(model)
    with pytest.raises(ppmle.InferenceError, match="is a series"):
        fit.bootstrap("case")
    with pytest.raises(ppmle.PpmleError, match="its own observed values"):
        ppmle.simulate(model, fit, replicates=5)
    with pytest.raises(ppmle.InferenceError, match="not a series that the model can continue"):
        fit.forecast(2)


@pytest.mark.parametrize(("steps", "message"), [(0, "steps"), (2.5, "steps"), (10**9, "at most")])
def test_bad_numbers_of_steps(steps, message):
    with pytest.raises(ppmle.InputError, match=message):
        regular(ppmle.models.ar(Y)).forecast(steps)


def test_a_censored_step_follows_the_values_before_it_and_not_the_limit():
    y = np.maximum(Y, 0.5)

    def step(last, rho):
        return pm.Censored.dist(pm.Normal.dist(rho * last), 0.5, None)

    with pm.Model() as model:
        series = lambda rho, size: drawing_scan(step, [], [pt.zeros(())], [rho], N)  # noqa: E731
        pm.CustomDist("y", pm.Normal("rho"), dist=series, observed=y)
    mean = 0.6 * np.r_[0, y[:-1]]
    expected = np.where(y == 0.5, stats.norm.logcdf(y, mean), stats.norm.logpdf(y, mean)).sum()
    assert_allclose(regular(model).loglik_at({"rho": 0.6}), expected, 1e-12)


def test_a_random_walk_of_vectors_is_drawn_from():
    y = np.c_[Y, Y[::-1]].cumsum(0)
    first = pm.MvNormal.dist(np.zeros(2), np.eye(2))
    with pm.Model() as model:
        drift = pm.Normal("drift", shape=2)
        pm.MvGaussianRandomWalk("y", drift, cov=np.eye(2), init_dist=first, observed=y)
    study = ppmle.simulate(model, {"drift": [1.0, -1.0]}, replicates=200)
    assert_allclose(study.estimates["drift"].to_numpy().reshape(200, 2).std(0), N**-0.5, 0.2)
