"""What PyMC users really write, against closed forms and other software."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ppmle
from ppmle.reader.compat import PYMC_6
from tests.fits import flat, irregular, regular

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")

RNG = np.random.default_rng(7)
X = RNG.normal(size=60)
Y = 1 + 2 * X + RNG.normal(size=60)
PAIRS = RNG.normal(size=(50, 3)) @ np.array([[2, 1, 0], [0, 1, 0.5], [0, 0, 3]])
CLASSES = np.digitize(Y, [0, 1, 3])
ORDERED = pm.distributions.transforms.ordered


# Ways to write a likelihood


def test_several_observed_variables_share_a_parameter():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("counts", rate, observed=[3, 5, 4])
        pm.Exponential("waits", rate, observed=[0.5, 0.25])
    fit = regular(model)
    events = 3 + 5 + 4 + 2
    exposure = 3 + 0.5 + 0.25
    assert_allclose(fit.estimates["rate"], events / exposure, 1e-10)
    assert_allclose(fit.se()["rate"], events**0.5 / exposure, 1e-10)
    assert fit.nobs == 5


def test_data_containers_dims_and_deterministics():
    with pm.Model(coords={"term": ["intercept", "x"], "row": range(60)}) as model:
        design = pm.Data("design", np.c_[np.ones(60), X], dims=("row", "term"))
        beta = pm.Normal("beta", dims="term")
        mean = pm.Deterministic("mean", design @ beta, dims="row")
        pm.Deterministic("root", -beta[0] / beta[1])
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=pm.Data("response", Y), dims="row")
        pm.Normal("future", beta[0], 1)
    fit = regular(model)
    peer = sm.OLS(Y, sm.add_constant(X)).fit()
    pm.set_data({"design": np.ones((60, 2)), "response": X}, model=model)
    covariance = peer.cov_params() * 58 / 60  # maximum likelihood divides by n, not n - 2
    a, b = peer.params
    slope = np.array([-1 / b, a / b**2])
    assert_allclose(fit.estimates["beta"].sel(term="x"), b, 1e-10)
    assert_allclose(fit.cov().loc["beta[intercept]", "beta[x]"], covariance[0, 1], 1e-8)
    assert_allclose(fit.se()["root"] ** 2, slope @ covariance @ slope, 1e-8)
    assert_allclose(fit.se()["mean"], peer.get_prediction().se_mean * np.sqrt(58 / 60), 1e-8)
    assert_allclose(fit.loglik_at(fit.estimates), peer.llf, 1e-12)
    assert list(fit.summary().index) == ["beta[intercept]", "beta[x]", "sigma", "root"]
    assert "future" not in fit.estimates


def test_nested_models():
    with pm.Model() as model:
        with pm.Model("inner"):
            mu = pm.Normal("mu")
        pm.Normal("y", mu, 1, observed=Y)
    assert_allclose(regular(model).estimates["inner::mu"], Y.mean(), 1e-12)


def test_ordinal_regression():
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [-1, 0, 1], transform=ORDERED)
        pm.OrderedLogistic("y", pm.Normal("b") * X, cuts, observed=CLASSES)
    ordinal = OrderedModel(CLASSES, X[:, None], distr="logit")
    peer = ordinal.fit(method="newton", disp=False)
    fit = regular(model)
    thresholds = ordinal.transform_threshold_params(peer.params)[1:-1]
    assert_allclose(fit.estimates["cuts"], thresholds, 1e-5)
    assert_allclose([fit.loglik, fit.se()["b"]], [peer.llf, peer.bse[0]], 1e-5)


def test_zero_sum_effects_in_a_softmax():
    with pm.Model() as model:
        logits = pm.ZeroSumNormal("a", shape=4) + X[:, None] * pm.ZeroSumNormal("b", shape=4)
        pm.Categorical("y", logit_p=logits, observed=CLASSES)
    peer = sm.MNLogit(CLASSES, sm.add_constant(X)).fit(disp=False)
    fit = regular(model)
    b = fit.estimates["b"].values
    assert_allclose([fit.loglik, *(b[1:] - b[0])], [peer.llf, *peer.params[1]], 1e-8)
    assert fit.df == 6
    assert round(b.sum(), 12) == 0


def test_a_simplex():
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", [50, 1, 1, 1]), observed=CLASSES)
    fit = regular(model)
    p = np.bincount(CLASSES) / 60
    assert_allclose(fit.cov(), (np.diag(p) - np.outer(p, p)) / 60, 1e-9)
    assert_allclose(fit.score_at({"p": p})["p"], 0, atol=1e-10)


def test_a_multivariate_normal_with_an_lkj_covariance_and_missing_rows():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("L", n=3, eta=4, sd_dist=pm.Exponential.dist(1))
        rows = np.insert(PAIRS, 4, np.nan, axis=0)
        pm.MvNormal("y", pm.Normal("mu", shape=3), chol=chol, observed=rows)
    fit = regular(model)
    corr = np.corrcoef(PAIRS.T)
    assert_allclose(fit.estimates["L_corr"], corr, 1e-9)
    assert_allclose(fit.se()["L_corr"], (1 - corr**2) / np.sqrt(50), 1e-8, 1e-12)
    assert_allclose(fit.se()["L_stds"], PAIRS.std(0) / 10, 1e-8)


def test_an_lkj_correlation():
    scaled = (PAIRS - PAIRS.mean(0)) / PAIRS.std(0)
    with pm.Model() as model:
        if PYMC_6:
            factor = pm.LKJCorr("c", n=3, eta=2)
            matrix = factor @ factor.T
        else:
            matrix = pm.LKJCorr("c", n=3, eta=2, return_matrix=True)
        corr = pm.Deterministic("corr", matrix)
        pm.MvNormal("y", np.zeros(3), corr, observed=scaled)
    fit = regular(model)
    assert_allclose(fit.estimates["corr"], np.corrcoef(PAIRS.T), 1e-8)
    assert fit.df == 3


def test_an_autoregression():
    y = np.cumsum(X)
    with pm.Model() as model:
        rho = pm.Normal("rho", shape=2)
        first = pm.Normal.dist(0, 10)
        pm.AR("y", rho, sigma=pm.HalfNormal("sigma"), constant=True, init_dist=first, observed=y)
    fit = regular(model)
    peer = sm.OLS(y[1:], sm.add_constant(y[:-1])).fit()
    assert_allclose(fit.estimates["rho"], peer.params, 1e-9)
    assert_allclose(fit.loglik, peer.llf + stats.norm(0, 10).logpdf(y[0]), 1e-12)
    assert fit.nobs == 60


def test_a_likelihood_with_a_scan():
    y = X[:30] * np.repeat([0.3, 2, 0.3], 10)
    with pm.Model() as model:
        pm.GARCH11("y", pm.HalfNormal("omega"), pm.HalfNormal("alpha"), 0.3, 1.0, observed=y)

    def loss(x):
        variance = [1.0]
        for value in y[:-1]:
            variance.append(x[0] + x[1] * value**2 + 0.3 * variance[-1])
        return -stats.norm(0, np.sqrt(variance)).logpdf(y).sum()

    peer = optimize.minimize(loss, [0.1, 0.5], method="Nelder-Mead", bounds=[(0, 9)] * 2, tol=1e-9)
    assert_allclose(flat(regular(model).estimates, "omega", "alpha"), peer.x, 1e-6)


def test_a_gaussian_process_whose_distances_cancel_on_the_diagonal():
    x = np.linspace(0, 10, 25)
    y = np.sin(x) + 0.3 * X[:25]
    with pm.Model() as model:
        kernel = pm.gp.cov.Matern32(1, pm.HalfNormal("length"))
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, 0.3, jitter=0)

    def loglik(length):
        d = np.sqrt(3) * np.abs(x[:, None] - x) / length
        return stats.multivariate_normal(cov=(1 + d) * np.exp(-d) + 0.09 * np.eye(25)).logpdf(y)

    fit = regular(model, check=False)
    around = [loglik(float(fit.estimates["length"]) + h) for h in (-1e-3, 0, 1e-3)]
    assert_allclose(fit.se()["length"] ** -2, -np.diff(around, 2)[0] / 1e-6, 1e-4)


def test_an_op_with_no_gradient():
    class Line(Op):
        def make_node(self, theta):
            return Apply(self, [theta], [pt.dvector()])

        def perform(self, node, inputs, outputs):
            outputs[0][0] = inputs[0][0] + np.exp(inputs[0][1]) * X

    with pm.Model() as model:
        pm.Normal("y", Line()(pm.Normal("theta", shape=2)), 1, observed=Y)
    fit = regular(model)
    peer = sm.OLS(Y, sm.add_constant(X)).fit()
    assert_allclose(fit.estimates["theta"], [peer.params[0], np.log(peer.params[1])], 1e-8)
    assert_allclose(fit.se()["theta"], peer.bse / np.sqrt(peer.scale) / [1, peer.params[1]], 1e-6)


def test_a_logp_that_picks_rows_by_their_values():
    def logp(y, rate):
        return (pt.log(rate) - rate * y[y > 0]).sum()

    with pm.Model() as model:
        pm.CustomDist("y", pm.HalfFlat("rate"), logp=logp, observed=X)
    assert_allclose(regular(model).estimates["rate"], 1 / X[X > 0].mean(), 1e-10)


# Priors, which give a support and nothing more


def uniform_with_bounds_from_data():
    low = pm.Data("low", -3.0)
    return pm.Uniform("mu", low, low + 10)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.TruncatedNormal("mu", 50, 1, lower=-10),
        lambda: pm.Truncated("mu", pm.Cauchy.dist(0, 0.01), -10, 10),
        lambda: pm.Normal("mu", 100, 0.01, initval=-40),
        lambda: pm.HalfNormal("mu", 0.01, default_transform=None),
        uniform_with_bounds_from_data,
        lambda: pm.NormalMixture("mu", [0.5, 0.5], [-5, 5], 1),
        lambda: pm.VonMises("mu", -3, 5),
        lambda: pm.CustomDist("mu", logp=lambda x: -(x**4)),
    ],
)
def test_a_priors_density_is_ignored(prior):
    with pm.Model() as model:
        pm.Normal("y", prior(), 1, observed=Y)
    fit = regular(model, check=False)
    assert_allclose([fit.estimates["mu"], fit.se()["mu"]], [Y.mean(), 60**-0.5], 1e-9)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.HalfNormal("mu", default_transform=None),
        lambda: pm.Normal("mu", 1, transform=pm.distributions.transforms.log),
        lambda: pm.CustomDist("mu", logp=lambda x: pt.switch(x >= 0, -x, -np.inf)),
    ],
)
def test_a_priors_support_is_kept(prior):
    with pm.Model() as model:
        pm.Normal("y", prior(), 1, observed=[-1, -2])
    assert irregular(model, "boundary", check=False).estimates["mu"] == 0


@pytest.mark.parametrize(("gap", "expected"), [(4, [1, 5]), (14, [3, 13])])
def test_a_bound_that_depends_on_another_parameter(gap, expected):
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("y", pt.stack([a, pm.Uniform("b", a, a + 10)]), 1, observed=[1, 1 + gap])
    fit = regular(model) if gap < 10 else irregular(model, "boundary")
    assert_allclose(flat(fit.estimates, "a", "b"), expected, 1e-10)


@pytest.mark.parametrize("prior", [pm.Normal, pm.LogNormal, pm.Beta])
def test_ordered_values_pool_where_the_data_disagree(prior):
    with pm.Model() as model:
        mu = prior("mu", 1, 1, shape=3, transform=ORDERED, initval=[0.52, 0.6, 0.9])
        pm.Normal("y", mu, 0.1, observed=[0.3, 0.7, 0.5])
    assert_allclose(irregular(model, "boundary").estimates["mu"], [0.3, 0.6, 0.6], 1e-9)


# Roles: Potentials and latent variables


def penalised():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Normal("y", mu, 1, observed=[1, 2, 3])
        pm.Potential("pull", -0.5 * mu**2)
    return model


def test_a_potential_needs_a_role():
    with pytest.raises(ppmle.ModelError, match='potentials="likelihood"'):
        ppmle.fit(penalised())
    as_prior = regular(penalised(), potentials="prior")
    as_likelihood = regular(penalised(), potentials="likelihood")
    posterior_mode = regular(penalised(), potentials="prior", priors=True)
    assert_allclose(as_prior.estimates["mu"], 2, 1e-12)
    assert_allclose(as_likelihood.estimates["mu"], 1.5, 1e-12)
    assert_allclose(posterior_mode.estimates["mu"], 1.5, 1e-12)


def test_a_constraint_in_a_potential_is_kept_and_the_rest_move_along_it():
    with pm.Model() as model:
        a = pm.Flat("a")
        b = pm.Flat("b")
        c = pm.Flat("c")
        pm.Normal("y", pt.stack([a, b, a + c]), 1, observed=[2, 3, 0])
        pm.Potential("budget", pt.switch(a + b <= 1, 0, -np.inf))
    fit = irregular(model, "boundary", potentials="prior")
    assert_allclose(flat(fit.estimates, "a", "b", "c"), [0, 1, 0], atol=1e-8)
    assert_allclose(fit.se()["c"], np.sqrt(1.5), 1e-5)


def test_a_conjugate_prior_asks_for_latent():
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma")
        pm.Normal("y", pm.Normal("mu", 0, sigma), sigma, observed=Y)
    with pytest.raises(ppmle.ModelError, match=r"latent=\[\]"):
        ppmle.fit(model)
    fit = regular(model, latent=[])
    assert_allclose(flat(fit.estimates, "mu", "sigma"), [Y.mean(), Y.std()], 1e-10)


# The data


def test_a_partly_missing_vector_of_counts_is_refused():
    with pm.Model() as model:
        rows = np.where(np.eye(5, 3), np.nan, 2.0)
        pm.Multinomial("y", 6, pm.Dirichlet("p", np.ones(3)), observed=rows)
    with pytest.raises(ppmle.ModelError, match="missing part of a multivariate"):
        ppmle.fit(model)


@pytest.mark.parametrize("censored", [False, True])
def test_weights_are_repeated_rows_even_beside_missing_ones(censored):
    def model(y):
        with pm.Model() as model:
            parameters = pm.HalfFlat("a"), pm.HalfFlat("b")
            if censored:
                pm.Censored("y", pm.Weibull.dist(*parameters), None, 7, observed=y)
            else:
                pm.Weibull("y", *parameters, observed=y)
        return model

    y = np.array([1, np.nan, 2.5, 4, -1, 7])
    counts = np.array([3, 9, 1, 4, 0, 2])
    weighted = regular(model(y), weights=counts)
    repeated = regular(model(np.repeat(np.delete(y, 1), np.delete(counts, 1))))
    assert weighted.nobs == repeated.nobs == 10
    assert_allclose(weighted.bic, repeated.bic, 1e-12)
    for kind in ("hessian", "opg"):
        assert_allclose(weighted.cov(kind), repeated.cov(kind), 1e-8)


def test_a_model_built_by_bambi():
    frame = pd.DataFrame({"y": CLASSES, "x": X, "g": np.resize(list("abc"), 60)})
    built = bambi.Model("y ~ x + g", frame, family="poisson")
    built.build()
    peer = sm.GLM.from_formula("y ~ x + g", frame, family=sm.families.Poisson()).fit(tol=1e-12)
    fit = regular(built.backend.model)
    assert_allclose(flat(fit.estimates, "g", "x"), peer.params[1:], 1e-8)
    assert_allclose([*flat(fit.se(), "g", "x"), fit.aic], [*peer.bse[1:], peer.aic], 1e-6)
