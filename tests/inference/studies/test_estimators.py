"""Several estimators in one study, against closed forms and against studies of each alone."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import ppmle
from ppmle import InferenceError, InputError, PpmleWarning, models, simulate
from ppmle.numerics import monte_carlo as mc
from ppmle.storage import files

SOME = np.array([1.0, 2.0, 4.0, 3.0, 7.0])
TRUTH = {"mu": 3.0, "sigma": 2.0}


def normal(n):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        sigma = pm.HalfFlat("sigma")
        pm.Deterministic("variance", sigma**2)
        pm.Deterministic("signed", pm.math.switch(mu > 0, sigma, -sigma))
        pm.Normal("x", mu, sigma, observed=np.arange(float(n)))
    return model


def unbiased(data):
    x = data["x"]
    sd = x.std(ddof=1)
    return {"mu": x.mean(), "sigma": sd}, {"mu": sd / np.sqrt(len(x))}


def spread(data):
    return {"sigma": np.ptp(data["x"]) / 2}


def near(row, name, expected):
    return abs(row[name] - expected) < 4 * row[f"{name}_mcse"]


def quick(estimators, model=None, truth=TRUTH, **options):
    options = {"replicates": 40, "profiled": 0, **options}
    return simulate(model or models.normal(SOME), truth, estimators=estimators, **options)


OPTIONS = {"n": [6, 20], "replicates": 1500, "seed": 3, "profiled": 600}


@pytest.fixture(scope="module")
def study():
    estimators = {"ml": "ml", "prior": "map", "unbiased": unbiased, "spread": spread}
    kinds = ("hessian", "sandwich")
    return simulate(normal, TRUTH, estimators=estimators, kinds=kinds, null={"mu": 2}, **OPTIONS)


@pytest.mark.slow
def test_each_estimator_is_what_it_would_be_alone(study):
    alone = simulate(normal, TRUTH, kinds=("hessian", "sandwich"), null={"mu": 2}, **OPTIONS)
    assert study.summary().loc["ml"].equals(alone.summary())
    assert study.power().loc["ml"].equals(alone.power())
    assert study.truth.identical(alone.truth)
    with_priors = simulate(normal, TRUTH, priors=True, **OPTIONS)
    assert study.se.sel(estimator="prior", drop=True).identical(with_priors.se)
    assert study.estimates.sel(estimator="prior", drop=True).identical(with_priors.estimates)
    found = study.estimates["sigma"].sel(estimator="spread", n=20, replicate=1234)
    assert found == spread(alone.data(1234, 20))["sigma"]
    assert study.status.dims == ("estimator", "n", "replicate")
    assert study.check(1).agrees


def test_what_belongs_to_the_likelihood_is_missing_for_the_others(study):
    table = study.summary("mu")[["coverage_lr", "coverage_sandwich", "score_var", "limit_sd", "ks"]]
    assert table.loc["ml"].notna().all(axis=None)
    assert table.drop("ml").isna().all(axis=None)
    assert study.power()["power_lr"].drop("ml").isna().all()
    assert study.loglik.sel(estimator="unbiased").isnull().all()


@pytest.mark.parametrize("n", [6, 20])
def test_a_function_has_its_exact_bias_coverage_and_differences(study, n):
    table = study.summary().loc["unbiased", n]
    assert near(table.loc["variance"], "bias", 0)
    assert near(table.loc["mu"], "coverage_hessian", 1 - 2 * stats.t.sf(1.959964, n - 1))
    assert np.isnan(table.loc["sigma", "coverage_hessian"])

    gain = study.differences().loc["unbiased", n]
    variance = gain.loc["variance"]  # the difference is s² / n in every replicate
    assert near(variance, "bias", 4 / n)
    assert variance["bias_mcse"] == pytest.approx(4 / n * np.sqrt(2 / (n - 1) / 1500), rel=0.1)
    assert near(variance, "rmse", 4 * np.sqrt(2 / (n - 1)) - 4 * np.sqrt(2 * n - 1) / n)
    cuts = 1.959964 * np.array([np.sqrt(1 - 1 / n), 1])
    assert near(gain.loc["mu"], "coverage_hessian", 2 * np.diff(stats.t.cdf(cuts, n - 1))[0])
    back = study.differences(baseline="unbiased").loc["ml", n]
    assert_allclose(back["bias"], -gain["bias"])


def test_the_error_of_a_difference_of_rmses_is_its_spread_over_studies():
    x = np.random.default_rng(0).normal(size=(1000, 2, 200))
    values, errors = np.transpose([mc.root_difference(a**2, (a + b / 2) ** 2) for a, b in x])
    assert errors.mean() == pytest.approx(values.std(), rel=0.08)


def test_deterministics_are_computed_only_from_what_was_estimated(study):
    own = study.estimates.sel(estimator="spread")
    assert_allclose(own["variance"], own["sigma"] ** 2)
    assert own["signed"].isnull().all()
    assert (study.status.sel(estimator="spread") == "ok").all()
    own = study.estimates.sel(estimator="unbiased")
    assert_allclose(own["signed"], np.sign(own["mu"]) * own["sigma"])


def test_an_estimate_that_breaks_its_form_is_kept_but_gives_no_deterministic():
    with pm.Model(coords={"kind": list("abc")}) as model:
        p = pm.Dirichlet("p", np.ones(3), dims="kind")
        pm.Deterministic("odds", p[0] / p[2])
        pm.Multinomial("y", 20, p, observed=[5, 5, 10])
    estimators = {
        "sound": lambda data: {"p": (data["y"] + 1) / 23},
        "unsound": lambda data: {"p": (data["y"] + 1) / 20},
        "one": lambda data: {"p[b]": data["y"][1] / 20, "odds": 7},
    }
    found = quick(estimators, model, {"p": [0.3, 0.3, 0.4]}).estimates
    sound, unsound, one = (found.sel(estimator=name) for name in estimators)
    assert_allclose(sound["odds"], sound["p"][..., 0] / sound["p"][..., 2])
    assert_allclose(unsound["p"].sum("kind"), 23 / 20)
    assert unsound["odds"].isnull().all()
    assert_allclose(one["p"].sum("kind"), unsound["p"][..., 1] - 1 / 20)
    assert (one["odds"] == 7).all()


def test_each_tail_of_each_interval(study):
    n = 6
    table = study.coverage("sigma", tails=True).loc["ml", n, "sigma"]
    assert_allclose(table[["coverage", "too_low", "too_high", "no_interval"]].sum(axis=1), 1)
    # With w = n s² / σ², which is χ²(n - 1), the statistic is w - n - n log(w / n).
    branches = special.lambertw(-np.exp(-1 - stats.chi2.ppf(0.95, 1) / n), [0, -1]).real
    low, high = stats.chi2.cdf(-n * branches, n - 1)
    assert near(table.loc["lr"], "too_low", low)
    assert near(table.loc["lr"], "too_high", 1 - high)
    reach = 1 + 1.959964 / np.sqrt(2 * n)
    assert near(table.loc["hessian"], "too_low", stats.chi2.cdf(n / reach**2, n - 1))
    assert table["replicates"].tolist() == [1500, 1500, 600]
    assert list(study.coverage()) == ["coverage", "coverage_mcse", "replicates"]


@pytest.mark.slow
def test_separated_data_sets_are_left_out_of_the_pairs_and_counted():
    x = np.linspace(-1, 1, 8)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b", 0, 2.5) * x, observed=np.arange(8) % 2)
    found = quick(["ml", "map"], model, {"b": 3}, replicates=200, profiled=200)
    signs = [(2 * found.data(k)["y"] - 1) * x for k in range(200)]
    separated = sum(len(set(np.sign(each))) == 1 for each in signs)
    row = found.differences().loc["map", 8, "b"]
    assert separated > 10
    assert (row["pairs"], row["only_estimator"]) == (200 - separated, separated)
    assert "no finite bias" in " ".join(str(found).split())


def test_failures_are_counted_and_harm_no_other_estimator():
    def fragile(data):
        x = data.pop("x")
        mean = x.mean()
        x[:] = 0
        if mean > 4:
            raise ZeroDivisionError("a long message, ü" + "é" * 300)
        return np.nan if mean < 2 else {"mu": mean, "sigma": np.inf if mean < 2.5 else 1}

    with pytest.warns(PpmleWarning, match="fits by fragile FAILED.*ZeroDivisionError: a long"):
        found = quick({"fragile": fragile, "unbiased": unbiased, "ml": "ml"}, replicates=200)
    means = found.estimates["mu"].sel(n=5, estimator="ml").values
    assert_allclose(found.estimates["mu"].sel(n=5, estimator="unbiased"), means)
    assert found.counts().loc[("fragile", 5), "failed"] == ((means > 4) | (means < 2.5)).sum()
    assert found.summary().loc[("fragile", 5, "mu"), "used"] == ((means > 2) & (means < 4)).sum()
    error = found.errors.loc["fragile", 5]
    assert (error["raised"], error["replicate"]) == ((means > 4).sum(), (means > 4).argmax())


def test_a_function_that_always_raises_still_gives_a_report():
    with pytest.warns(PpmleWarning, match="KeyError: 'y'"):
        found = quick({"wrong": lambda data: data["y"], "other": lambda data: np.nan})
    assert "No other estimator has an estimate" in str(found)
    assert found.summary()["used"].eq(0).all()
    with pytest.raises(InferenceError, match="no fits"):
        found.check()
    with pytest.raises(InferenceError, match="belong to the MLE"):
        found.plot("scores")


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"mean": 1.0}, "'mean', but the study estimates mu and sigma"),
        ({"mu": np.ones(5)}, r"mu with shape \(5,\), but its shape is \(\)"),
        ({"mu": "three"}, "not real numbers"),
        ({"mu": 1j}, "not real numbers"),
        (({"mu": 1}, {"sd": 1}), "standard errors.*'sd'"),
        (3.0, "must return a dict"),
        (None, "must return a dict"),
    ],
)
def test_a_malformed_answer_is_refused_at_the_first_call(returned, message):
    calls = []

    def counted(data):
        calls.append(data)
        return unbiased(data)

    with pytest.raises(InputError, match=message):
        quick({"good": counted, "bad": lambda data: returned})
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("estimators", "options", "message"),
    [
        ("mle", {}, "Unknown estimator 'mle'"),
        ({"a": 3}, {}, "Unknown estimator 3"),
        ([], {}, "a name"),
        ({1: "ml"}, {}, "a name"),
        (["ml", "ml"], {}, "different names"),
        ({"a": lambda x, y: x}, {}, "must take one argument"),
        (["ml"], {"priors": True}, "in place of priors"),
        (["map"], {"rstar": True, "profiled": 5}, 'needs the estimator "ml"'),
    ],
)
def test_bad_estimators(estimators, options, message):
    with pytest.raises(InputError, match=message):
        quick(estimators, **options)


def weighted_mean(data):
    return {"mu": np.nanmean(data["x"])}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("values", "weights", "missing"),
    [
        ([1, np.nan, 4, 3, 7], None, [0, 1, 0, 0, 0]),
        ([[1, 2], [np.nan, 3], [7, 5]], None, [[0, 0], [1, 0], [0, 0]]),
        (SOME, [1, 1, 0, 1, 1], [0, 0, 1, 0, 0]),
        (SOME, [2, 1, 3, 1, 1], [0] * 8),
    ],
)
def test_a_function_sees_the_rows_that_a_fit_does(values, weights, missing):
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), 1, observed=np.array(values, float))
    found = quick(["ml", weighted_mean], model, {"mu": 1}, weights=weights)
    assert_allclose(*found.estimates["mu"].values)
    assert_array_equal(np.isnan(found.data(0)["x"]), missing)


@pytest.mark.slow
def test_several_truths_another_generator_and_random_covariates():
    rng = np.random.default_rng(0)

    def line(n):
        with pm.Model() as model:
            pm.Normal("y", pm.Flat("b") * rng.normal(size=n), 1, observed=np.zeros(n))
        return model

    found = quick(["ml", "map"], line, [{"b": 0}, {"b": 1}], n=[5, 9])
    assert found.estimates["b"].dims == ("estimator", "truth", "n", "replicate")
    assert_allclose(*found.estimates["b"].values)

    truths = [{"alpha": 2, "beta": 1}, {"alpha": 6, "beta": 2}]
    found = quick(["map", weighted_mean, "ml"], truth=truths, generator=models.gamma(SOME))
    means = found.estimates["mu"]
    assert_allclose(means.sel(estimator="weighted_mean"), means.sel(estimator="ml"))
    assert_allclose(found.truth["mu"].values.ravel(), [2, 3], rtol=0.02)
    assert "the MLE tends to" in str(found)


@pytest.mark.slow
def test_exchangeable_parameters_get_the_truths_labels():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.5, 0.5], pm.Flat("mu", shape=2), 1, observed=np.arange(20.0))

    def halves(data):
        low, high = np.quantile(data["x"], [0.25, 0.75])
        return {"mu": [high, low]}, {"mu": [2, 1]}

    found = quick(halves, model, {"mu": [-3, 3]})
    assert (found.estimates["mu"].diff("mu_dim_0") > 0).all()
    assert (found.se["mu"] == [1, 2]).all()


@pytest.mark.slow
def test_the_report_the_plots_and_the_file(study, tmp_path):
    lines = str(study).splitlines()
    assert max(map(len, lines)) <= 80
    first = next(k for k, line in enumerate(lines) if line.startswith("mu = 3, n = 6"))
    assert [line.split()[0] for line in lines[first + 1 : first + 4]] == ["ml", "prior", "unbiased"]
    assert "unbiased" in study._repr_html_()
    for kind in ("histogram", "qq", "coverage", "power"):
        figure = study.plot(kind, "mu")
        assert any("unbiased" in text.get_text() for text in figure.legends[0].get_texts())
        plt.close(figure)
    assert study.to_arviz().posterior["mu"].dims == ("chain", "draw", "estimator", "n")

    study.save(tmp_path / "study.nc")
    loaded = ppmle.load(tmp_path / "study.nc")
    assert str(loaded) == str(study)
    assert loaded.estimates.identical(study.estimates)
    assert loaded.differences().equals(study.differences())


@pytest.mark.slow
def test_awkward_names(tmp_path):
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("estimator"), 1, observed=SOME)
    name = "_a $very$ long/odd name, " * 4
    estimators = {"ml": "ml", name: lambda data: {"estimator": np.median(data["x"])}}
    found = quick(estimators, model, {"estimator": 1})
    assert found.estimates["estimator"].dims == ("estimator_", "n", "replicate")
    assert max(map(len, str(found).splitlines())) <= 80
    found.save(tmp_path / "study.nc")
    assert ppmle.load(tmp_path / "study.nc").summary().equals(found.summary())


@pytest.mark.slow
def test_firth_and_rstar_for_an_exponential_rate():
    n = 4
    options = {"n": n, "replicates": 2000, "profiled": 2000, "rstar": True}
    found = quick(["firth", "ml"], models.exponential(SOME), {"lam": 2}, **options)
    firth, ml = found.estimates["lam"].values
    assert_allclose(firth, ml * (n - 1) / n, rtol=1e-7)
    table = found.coverage(tails=True).xs("rstar", level="method")
    exact = stats.gamma.cdf(2 * n / ml, n)  # of the pivot
    assert table["too_high"].iloc[1] == pytest.approx((exact < 0.025).mean(), abs=0.001)
    assert table["too_low"].iloc[1] == pytest.approx((exact > 0.975).mean(), abs=0.001)
    assert table.loc["firth", "coverage"].isna().all()


@pytest.mark.slow
def test_reml_gives_the_analysis_of_variance_and_its_t_interval(tmp_path):
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfFlat("tau"), shape=4)
        mean = pm.Flat("mu") + effects[np.repeat(np.arange(4), 3)]
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=np.sin(np.arange(12.0)))

    def anova(data):
        y = data["y"].reshape(4, 3)
        within = y.var(1, ddof=1).mean()
        between = y.mean(1).var(ddof=1)
        t_over_z = stats.t.ppf(0.975, 3) / stats.norm.ppf(0.975)
        estimates = {"mu": y.mean(), "sigma": within**0.5, "tau": (between - within / 3) ** 0.5}
        return estimates, {"mu": t_over_z * np.sqrt(between / 4)}

    truth = {"mu": 0, "tau": 30, "sigma": 1}
    found = quick([anova, "reml"], model, truth, replicates=100, kinds=["hessian", "expected"])
    assert_allclose(*found.estimates["tau"].values, rtol=1e-5)
    assert found.differences().loc[("reml", 12, "mu"), "coverage_hessian"] == 0
    found.save(tmp_path / "study.nc")
    assert ppmle.load(tmp_path / "study.nc").coverage().equals(found.coverage())


def test_a_correction_that_has_no_meaning_is_refused():
    for options in ({"estimators": "firth"}, {"rstar": True}):
        with pytest.raises(InferenceError, match="edge of the data's support"):
            simulate(models.pareto(SOME), {"alpha": 2, "nu": 1}, **options)


def test_the_coverage_of_rstar_is_read_from_its_sign(tmp_path):
    quick(None, replicates=10, profiled=10).save(tmp_path / "a.nc")
    record = files.read(tmp_path / "a.nc")
    roots = np.array([-3, -np.inf, 2.1, np.nan, 0, 1.9, -1.9, 1, 0, 0])
    data = record.data.assign(
        rstar=record.data["lr"].copy(data=np.tile(roots[:, None], (1, 1, 1, 2)))
    )
    files.write(tmp_path / "a.nc", replace(record, data=data), {}, 0)
    found = ppmle.load(tmp_path / "a.nc")
    row = found.coverage(tails=True).loc[5, "mu", "rstar"]
    assert row[["coverage", "too_low", "too_high", "no_interval"]].tolist() == [0.6, 0.2, 0.1, 0.1]
    assert found.summary(level=0.99).loc[(5, "mu"), "coverage_rstar"] == 0.7
    assert ["r*", "0.200", "0.100", "0.100"] in [line.split() for line in str(found).splitlines()]
