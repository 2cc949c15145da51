"""Simulation studies, against sampling distributions that are known exactly."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppmle
from ppmle import InferenceError, InputError, ModelError, PpmleWarning, models, simulate
from ppmle.fitting.estimators import MaximumLikelihood
from ppmle.inference.studies.statistics import Estimates
from ppmle.reader.model import read_model
from ppmle.replication.experiment import Experiment
from ppmle.replication.sources import Drawn
from tests.fits import saved_arrays

SOME = np.array([1.0, 2.0, 4.0, 3.0, 7.0])
X = np.linspace(-1, 1, 40)


def follows(x, law):
    return stats.kstest(np.ravel(x), law.cdf).pvalue > 1e-3


def near(row, name, expected):
    return abs(row[name] - expected) < 4 * row[f"{name}_mcse"]


def line(n=40, sigma=None):
    x = np.linspace(-1, 1, n)
    with pm.Model() as model:
        noise = pm.HalfFlat("sigma") if sigma is None else sigma
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * x, noise, observed=np.cos(9 * x))
    return model


@pytest.fixture(scope="module")
def normal():
    truth = {"mu": 3, "sigma": 2}
    kinds = ("hessian", "sandwich")
    return simulate(models.normal(SOME), truth, n=[6, 40], replicates=4000, kinds=kinds)


@pytest.mark.parametrize("n", [6, 40])
def test_normal_estimates_have_their_exact_distributions(normal, n):
    found = normal.estimates.sel(n=n)
    errors = normal.se.sel(n=n)
    assert found["mu"].dims == ("replicate",)
    assert follows(found["mu"], stats.norm(3, 2 / np.sqrt(n)))
    assert follows(n * found["sigma"] ** 2 / 4, stats.chi2(n - 1))
    assert_allclose(errors["mu"], found["sigma"] / np.sqrt(n), 1e-6)
    assert_allclose(normal.scores["mu"].sel(n=n), n * (found["mu"] - 3) / 4, atol=1e-8)
    assert (normal.status == ppmle.Status.ok).all()


def test_the_summary_matches_the_exact_figures(normal):
    n = 6
    table = normal.summary()
    mu = table.loc[n, "mu"]
    sigma = table.loc[n, "sigma"]
    assert near(sigma, "bias", 2 * stats.chi(n - 1).mean() / np.sqrt(n) - 2)
    assert near(sigma, "sd", 2 * stats.chi(n - 1).std() / np.sqrt(n))
    assert near(mu, "rmse", 2 / np.sqrt(n))
    assert near(mu, "score_mean", 0)
    assert near(mu, "score_var", n / 4)
    assert_allclose(mu["information"], n / 4)
    assert_allclose(mu["limit_sd"], 2 / np.sqrt(n), 1e-3)
    at = np.linspace(0, 5, 1000)
    gaps = stats.chi(n - 1, scale=2 / np.sqrt(n)).cdf(at) - stats.norm.cdf(at, 2, np.sqrt(2 / n))
    assert near(sigma, "ks", np.abs(gaps).max())
    assert mu["ks"] < 1.95 / np.sqrt(4000)
    t = stats.t(n - 1)
    z = stats.norm.ppf(0.975)
    assert near(mu, "coverage_hessian", 1 - 2 * t.sf(z * np.sqrt((n - 1) / n)))
    assert near(mu, "coverage_lr", 1 - 2 * t.sf(np.sqrt((n - 1) * np.expm1(z**2 / n))))


@pytest.mark.slow
def test_monte_carlo_errors_are_the_spread_between_studies():
    table = simulate(models.exponential(SOME), [{"lam": 2}] * 40, n=30, replicates=300).summary()
    for name in ("bias", "sd", "rmse", "se_hessian", "coverage_hessian", "score_var"):
        assert 0.65 < table[name].std() / table[f"{name}_mcse"].mean() < 1.45, name


def test_exponential_and_a_deterministic():
    with (model := models.exponential(SOME)):
        pm.Deterministic("scale", 1 / model["lam"])
    study = simulate(model, {"lam": 2}, n=8, replicates=1500)
    assert follows(study.estimates["lam"], stats.invgamma(8, scale=16))
    assert follows(study.estimates["scale"], stats.gamma(8, scale=1 / 16))
    # A likelihood-ratio interval does not depend on the scale.
    assert_allclose(*saved_arrays(study)["lr"].values[0, 0].T, atol=1e-5)


def test_pareto_at_the_edge_of_its_support():
    study = simulate(models.pareto(SOME), {"alpha": 2, "nu": 250}, n=50, replicates=2000)
    assert follows(study.estimates["nu"], stats.pareto(100, scale=250))
    assert follows(study.estimates["alpha"], stats.invgamma(49, scale=100))
    assert (study.status == "boundary").all()
    assert study.se["nu"].isnull().all()
    nu = study.summary().loc[50, "nu"]
    assert near(nu, "coverage_lr", 0.95)
    assert np.isnan([nu["coverage_hessian"], nu["ks"]]).all()
    assert study.check(1).agrees


def test_irregular_replicates_are_counted_and_shown():
    with pm.Model() as model:
        pm.Binomial("y", 8, logit_p=pm.Flat("t"), observed=3)
    study = simulate(model, {"t": -1.5}, replicates=200)
    y = np.array([study.data(k)["y"] for k in range(200)])
    extreme = (y == 0) | (y == 8)
    assert_array_equal(study.status[0], np.where(extreme, "no_maximum", "ok"))
    row = study.summary().iloc[0]
    assert row["no_maximum"] == extreme.sum() == 200 - row["used"] > 20
    assert_allclose(row["mean"], special.logit(y[~extreme] / 8).mean())
    assert row["coverage_hessian"] <= 1 - extreme.mean()
    assert f"{extreme.sum()} of 200 fits are not regular" in repr(study)
    assert next(x for x in repr(study).splitlines() if x.endswith("used")).split()[0] == "true"
    assert set(study.check(1).table.query("agrees")["status"]) == {"ok", "no_maximum"}


def test_the_highest_of_several_maxima_is_the_estimate():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Flat("mu"), 1, observed=SOME)
    study = simulate(model, {"mu": 0}, replicates=150)
    grid = np.linspace(-40, 40, 4001)
    for k, height in enumerate(study.loglik[0].values):
        y = study.data(k)["y"][:, None]
        assert height > -np.log(np.pi * (1 + (y - grid) ** 2)).sum(0).max() - 1e-6
    assert saved_arrays(study)["moved"].any()


@pytest.mark.slow
@pytest.mark.parametrize("scalars", [False, True])
def test_a_mixtures_labels_are_aligned(scalars):
    truth = {"w": 0.4, "m0": 1.0, "m1": -1.0} if scalars else {"w": [0.4, 0.6], "m": [1.0, -1.0]}
    with pm.Model() as model:
        if scalars:
            w = pm.Uniform("w")
            w = pm.math.stack([w, 1 - w])
            m = pm.math.stack([pm.Flat("m0"), pm.Flat("m1")])
        else:
            w = pm.Dirichlet("w", np.ones(2))
            m = pm.Flat("m", shape=2)
        pm.NormalMixture("y", w, m, 0.5, observed=X)
    study = simulate(model, truth, replicates=20, profiled=0)
    # Start from the other labels, as a further start may.
    read = read_model(model)
    point = {name: np.array(value) for name, value in truth.items()}
    experiment = Experiment.plan(
        Drawn.into(read, read, point),
        MaximumLikelihood(read),
        [Estimates()],
        key=(0, 0, len(X)),
        truth=read.coordinates.locate(point),
    )
    pilot = experiment.pilot
    (swap,) = (each for each in pilot.relabellings if each.order != tuple(sorted(each.order)))
    swapped = experiment.estimands.layout.split(swap(experiment.true_values[None])[0])
    other = replace(pilot, limit=read.coordinates.locate(swapped))
    found = replace(experiment, pilot=other).run(0, 20)["estimates"]
    assert_allclose(found, saved_arrays(study)["estimates"][0, 0], atol=1e-6)
    assert (found[:, -2] > found[:, -1]).all()


def test_an_integer_parameter_is_enumerated():
    with pm.Model() as model:
        pm.Binomial("y", pm.DiscreteUniform("n", 1, 60), 0.5, observed=[9, 11, 12, 10])
    study = simulate(model, {"n": 20}, replicates=12)
    grid = np.arange(1, 61)
    assert study.estimates["n"].dims == ("n_", "replicate")
    for k, height in enumerate(study.loglik[0].values):
        best = stats.binom.logpmf(study.data(k)["y"][:, None], grid, 0.5).sum(0).max()
        assert_allclose(height, best, 1e-7)


def test_power_curves_on_a_design_that_grows():
    truths = [{"a": 1, "b": b} for b in (0, 0.3, 0.6)]
    study = simulate(lambda n: line(n, 1), truths, n=[20, 40], null={"b": 0}, profiled=0)
    assert study.estimates["b"].dims == ("truth", "n", "replicate")
    for (_, n), row in study.power().iterrows():
        shift = row["true b"] * np.linalg.norm(np.linspace(-1, 1, n))
        exact = stats.norm.sf(1.959964 - shift) + stats.norm.cdf(-1.959964 - shift)
        assert near(row, "power_lr", exact)
        assert row["power_hessian"] == row["power_lr"]
    assert len(study.plot("power").axes[0].containers) == 4
    plt.close("all")


def test_data_from_another_model():
    with pm.Model() as generator:
        pm.Normal("z", pm.Flat("a") + pm.Flat("b") * X, 0.1 + 2 * X**2, observed=X)
    kinds = ("hessian", "sandwich")
    study = simulate(line(), {"a": 1, "b": 2}, generator=generator, kinds=kinds, profiled=0)
    slope = study.summary().loc[40, "b"]
    variances = (0.1 + 2 * X**2) ** 2
    exact = np.sqrt(X**2 @ variances) / (X @ X)
    assert near(slope, "sd", exact)
    assert_allclose(slope["limit_sd"], exact, 0.03)
    assert slope["coverage_hessian"] < 0.86 < 0.9 < slope["coverage_sandwich"]
    # The generator has no sigma, so that is compared with the value that it tends to.
    assert_allclose(study.truth["sigma"], np.sqrt(variances.mean()), 0.01)


def test_a_hierarchy_is_drawn_and_integrated():
    with pm.Model() as model:
        u = pm.Normal("u", pm.Flat("mu"), pm.HalfFlat("tau"), shape=8)
        pm.Normal("y", u, 1, observed=np.arange(8.0))
    study = simulate(model, {"mu": 1, "tau": 1}, replicates=60, profiled=10)
    y = np.array([study.data(k)["y"] for k in range(60)])
    assert_allclose(study.estimates["tau"][0], np.sqrt(np.maximum(y.var(1) - 1, 0)), atol=1e-3)
    assert_array_equal(study.status[0], np.where(y.var(1) < 1, "boundary", "ok"))


@pytest.mark.parametrize(("shift", "scale", "fault"), [(0, 1.3, "variance"), (0.2, 1, "mean")])
def test_a_simulator_that_disagrees_is_flagged(shift, scale, fault):
    def random(mu, rng, size):
        return rng.normal(mu + shift, scale, size)

    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2) / 2, random=random, observed=X)
    with pytest.warns(PpmleWarning, match=f"information.*the {fault} is off"):
        study = simulate(model, {"mu": 0})
    assert "DISAGREES" in repr(study)


def test_heavy_tails_are_flagged_and_rare_events_are_not():
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Flat("mu"),
            logp=lambda y, mu: -((y - mu) ** 2) / 2,
            random=lambda mu, rng, size: mu + rng.standard_cauchy(size),
            observed=SOME,
        )
    with pytest.warns(PpmleWarning, match="the variance is off"):
        simulate(model, {"mu": 0}, replicates=200)
    truths = [{"p": p} for p in (0, 1e-6, 1e-3, 1e-2, 0.5)]
    assert not simulate(models.bernoulli([0, 1, 0, 1]), truths, replicates=300).problems


def test_a_series_is_biased_as_theory_says_and_a_fixed_lag_is_refused():
    y = np.random.default_rng(0).normal(size=61)
    with pm.Model() as series:
        pm.AR("y", [pm.Flat("rho")], sigma=1, init_dist=pm.Normal.dist(0, 1.25), observed=y)
    row = simulate(series, {"rho": 0.6}, replicates=4000, profiled=0).summary().iloc[0]
    assert near(row, "bias", -2 * 0.6 / 61)
    with pm.Model() as regression:
        pm.Normal("y", pm.Flat("rho") * y[:-1], 1, observed=y[1:])
    with pytest.raises(ppmle.ModelError, match="Past values of y"):
        simulate(regression, {"rho": 0.6}, replicates=10)


def test_check_sees_a_wrong_batch(normal, monkeypatch):
    assert normal.check(1).agrees
    run = Experiment.run

    def a_little_low(*arguments):
        columns = run(*arguments)
        return columns | {"loglik": columns["loglik"] - 1e-3}

    monkeypatch.setattr(Experiment, "run", a_little_low)
    wrong = simulate(models.normal(SOME), {"mu": 0, "sigma": 1}, replicates=5)
    assert not wrong.check(1).agrees


def test_a_loaded_study_prints_summarises_and_plots(normal, tmp_path):
    normal.save(tmp_path / "study.nc")
    loaded = ppmle.load(tmp_path / "study.nc")
    assert repr(loaded) == repr(normal)
    assert max(map(len, repr(loaded).splitlines())) <= 80
    assert loaded.summary().equals(normal.summary())
    for kind, panels in {"histogram": 4, "qq": 4, "scores": 4, "coverage": 2}.items():
        assert len(loaded.plot(kind).axes) == panels
    plt.close("all")
    table = az.summary(loaded.to_arviz(), kind="stats", round_to="none")
    assert_allclose(table.loc["sigma[6]", "mean"], normal.summary().loc[(6, "sigma"), "mean"])
    with pytest.raises(InferenceError, match="needs the model"):
        loaded.check()


def test_names_stay_text():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("$<b>\\oops$"), 1, observed=SOME)
    study = simulate(model, {"$<b>\\oops$": 0}, replicates=20)
    assert "<b>" not in study._repr_html_()
    study.plot().canvas.draw()
    plt.close("all")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": {"a": 0, "b": 1}}, "needs a value for sigma"),
        ({"truth": {"a": 0, "b": 1, "sigma": 1, "c": 2}}, "names 'c'"),
        ({"truth": {"a": 0, "b": 1, "sigma": -1}}, "outside the range"),
        ({"truth": {"a": np.nan, "b": 1, "sigma": 1}}, "finite"),
        ({"truth": []}, "truth must map"),
        ({"n": 10}, "function from n"),
        ({"n": [10, 10]}, "different"),
        ({"n": 0}, "n must be"),
        ({"replicates": 0}, "replicates must be"),
        ({"replicates": 10**12}, "limit is 4 GiB"),
        ({"kinds": ["magic"]}, "Unknown kind"),
        ({"executor": 4}, "executor must be"),
        ({"null": {"c": 0}}, "Unknown name"),
        ({"weights": np.full(40, 2)}, "Repeat the rows"),
        ({"generator": line(30)}, "generator makes"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(line(), **{"truth": {"a": 0, "b": 1, "sigma": 1}, **changes})


def test_a_potential_cannot_be_drawn():
    with pm.Model() as model:
        pm.Potential("height", -(pm.Flat("a") ** 2))
    with pytest.raises(ModelError, match="Potential height"):
        simulate(model, {"a": 0})
