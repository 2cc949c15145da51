"""What the catalogue accepts and refuses: data, limits and priors."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

from ppmle import InputError, PpmleWarning, models
from tests.models.families import FAMILIES


def observed(model):
    return model.rvs_to_values[model.observed_RVs[0]].eval()


@pytest.mark.parametrize("name", FAMILIES)
def test_values_outside_the_support_are_refused(name):
    family = FAMILIES[name]
    x = family.draw(5)
    wrong = {np.inf: "finite"}
    if family.outside is not None:
        wrong[family.outside] = "support|trials"
    if x.dtype.kind == "i":
        wrong[0.9] = "whole numbers"
    for value, cause in wrong.items():
        with pytest.raises(InputError, match=f"({cause}).*position 5 has"):
            getattr(models, name)([*x, value], **family.arguments)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: models.normal([]), "empty"),
        (lambda: models.normal([np.nan]), "empty"),
        (lambda: models.normal(3.0), "one column"),
        (lambda: models.normal(np.ones((3, 2))), r"shape \(3, 2\)"),
        (lambda: models.normal([1, "2"]), "position 1 has '2'"),
        (lambda: models.normal([1, 2], censored=1), "Unknown argument 'censored'"),
        (lambda: models.normal([1, 2], censor_above=1.5), "Record a censored value"),
        (lambda: models.normal([1, 2], truncate_below=[0, 3]), "at least truncate_below"),
        (lambda: models.weibull([1, 2], event=[1, 2]), r"1 \(event seen\) or 0"),
        (lambda: models.weibull([1, 2], event=[1]), "has 1 values"),
        (lambda: models.weibull(pd.Series([1, 2]), event=pd.Series([1, 0], [1, 0])), "index"),
        (lambda: models.poisson([1, 2], truncate_below=0.5), "whole number"),
        (lambda: models.binomial([1, 2], None), "trials must be"),
        (lambda: models.binomial([1, 2], 2.5), "whole numbers"),
        (lambda: models.normal_mixture([1, 2, 2, 3]), "4 different values"),
        (lambda: models.normal_mixture([1, 2, 3, 4], 1.5), "components must be"),
        (lambda: models.ar([1, np.nan, 3, 4]), "shift the lags"),
        (lambda: models.ar([1, 2, 3], 2), "needs 4 values"),
        (lambda: models.gamma([1, 2], priors={"shape": pm.HalfNormal.dist()}), "alpha, beta"),
        (lambda: models.gamma([1, 2], priors={"alpha": 2.0}), "unnamed PyMC distribution"),
        (lambda: models.gamma([1, 2], priors={"alpha": pm.HalfNormal.dist(size=2)}), "shape"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    "x",
    [
        [1, None, 2.5],
        [Decimal(1), pd.NA, Decimal("2.5")],
        np.ma.array([1, 7, 2.5], mask=[0, 1, 0]),
        pd.DataFrame({"a": pd.array([1, None, 2.5], dtype="Float32")}),
    ],
)
def test_missing_values_are_dropped_aloud(x):
    with pytest.warns(PpmleWarning, match="Dropped 1 of 3 rows"):
        model = models.normal(x)
    assert observed(model).tolist() == [1, 2.5]
    assert models.rows_used(model).tolist() == [0, 2]


def test_a_prior_replaces_the_default():
    shared = pm.HalfNormal.dist(3.0)
    model = models.gamma([1, 2], priors={"alpha": shared, "beta": shared})
    for name in ("alpha", "beta"):
        assert pm.logp(model[name], 2.0).eval() == pytest.approx(stats.halfnorm(0, 3).logpdf(2))


def test_a_model_is_not_added_to_an_open_one():
    with pm.Model() as outer:
        models.normal([1, 2])
    assert not outer.named_vars


@pytest.mark.parametrize(
    "build",
    [
        lambda x: models.pareto(x),
        lambda x: models.uniform(x),
        lambda x: models.ar(x, 2),
        lambda x: models.normal_mixture(x, priors={"mu": pm.Normal.dist(0, 20)}),
    ],
)
def test_a_sampler_can_start(build):
    model = build(FAMILIES["pareto"].draw(12))
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_draws_are_censored_about_as_often_as_the_data():
    rng = np.random.default_rng(2)
    life, leaving = rng.exponential(size=(2, 4000))
    model = models.exponential(np.minimum(life, leaving), event=life < leaving)
    draws = pm.draw(pm.do(model, {"lam": 1.0})["x"], random_seed=1)
    assert np.isin(draws, leaving).mean() == pytest.approx(0.5, abs=0.03)
