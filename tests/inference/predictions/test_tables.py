"""Predictions and contrasts from a table of new rows, for the catalogue and for plain models."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ppmle
from ppmle import models
from tests import cases
from tests.fitted_cases import fitted, quiet


@pytest.mark.slow
def test_a_catalogue_regression_reads_its_formula():
    data = cases.data("poisson_offset_epil")
    data["arm"] = np.where(data["treated"], "drug", "placebo")
    formula = "seizures ~ center(period) * arm"
    fit = quiet(models.poisson_regression(data, formula + " + offset(log(weeks))"))
    peer = smf.glm(formula, data, family=sm.families.Poisson(), exposure=data["weeks"]).fit()
    rows = pd.DataFrame({"period": [7, 2], "arm": "placebo", "weeks": [1, 5]}, ["late", "early"])
    table = pickle.loads(pickle.dumps(fit)).predict(rows)
    exact = peer.get_prediction(rows, exposure=rows["weeks"].to_numpy()).summary_frame()
    assert_allclose(table.iloc[:, :4], exact, 1e-6)
    assert list(table.index) == ["late", "early"]
    assert_allclose(fit.predict(rows.to_dict("list")), table)
    assert list(fit.quantile(0.5, rows).index) == [(0.5, "late"), (0.5, "early")]
    for bad, message in [
        (rows.assign(arm="other"), "category"),
        (rows.drop(columns="weeks"), "no column 'weeks'"),
        (rows[:0], "at least one row"),
    ]:
        with pytest.raises(ppmle.InputError, match=message):
            fit.predict(bad)


@pytest.mark.parametrize(("kind", "cov_type"), [("hessian", "nonrobust"), ("sandwich", "HC0")])
def test_a_contrast_is_the_average_marginal_effect(kind, cov_type):
    data = cases.data("logistic_birthwt")
    peer = smf.logit("low ~ smoke + age + lwt + ht + ui", data).fit(disp=0, cov_type=cov_type)
    exact = peer.get_margeff(dummy=True).summary_frame().loc["smoke"].to_numpy()[[0, 1, 4, 5]]
    table = fitted("logistic_birthwt").contrast(
        data.assign(smoke=1), data.assign(smoke=0), kind=kind
    )
    assert list(table) == ["estimate", "se", "lower", "upper"]
    assert_allclose(table, [exact], 1e-5)


def test_a_contrast_needs_matching_rows():
    data = cases.data("logistic_birthwt")
    fit = fitted("logistic_birthwt")
    assert_allclose(fit.contrast(data[:3], data[:3]), 0)
    with pytest.raises(ppmle.InputError, match="same number of rows"):
        fit.contrast(data[:3], data[:2])


def test_a_plain_models_containers_are_columns():
    x, w, noise = np.random.default_rng(0).normal(size=(3, 12))
    with pm.Model() as model:
        mean = pm.Flat("a") * pm.Data("x", x) + pm.Flat("b") * pm.Data("w", w)
        pm.Normal("y", mean, 1, observed=x - w + noise)
    fit = quiet(model)
    a, b = np.linalg.lstsq(np.c_[x, w], x - w + noise)[0]
    rows = pd.DataFrame({"w": [1.0, 2.0], "x": [3.0, 5.0], "y": np.nan}, [10, 4])
    assert_allclose(fit.predict(rows)["mean"][[10, 4]], [3 * a + b, 5 * a + 2 * b])
    assert_allclose(fit.contrast({"x": 1}, {"x": 0}, effects="new")["estimate"], a)
    with pytest.raises(ppmle.InputError, match=r"None were given for \['w'\]"):
        fit.predict(rows[["x"]][:1])
    with pytest.raises(ppmle.InputError, match="No column"):
        fit.predict(rows[["y"]])
