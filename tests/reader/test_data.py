"""Data are never changed or dropped silently."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle import models


def test_fractional_counts_held_in_a_data_container():
    successes = np.array([0.29, 0.57, 0.58]) * 100
    with pm.Model() as model:
        pm.Binomial("y", 100, pm.Uniform("p"), observed=pm.Data("successes", successes))
    # Closed form: (29 + 57 + 58) / 300.
    assert_allclose(ppmle.fit(model).estimates["p"], 0.48, rtol=1e-5)


def test_counts_past_the_integers_of_pymc():
    counts = np.array([5_000_000_000, 5_000_050_000, 4_999_990_000])
    # Closed form: the mean.
    assert_allclose(ppmle.fit(models.poisson(counts)).estimates["mu"], counts.mean(), rtol=1e-6)


def test_trials_past_the_integers_of_pymc():
    data = pd.DataFrame({"k": [5000, 5100, 4900], "n": 5_000_000_000})
    fit = ppmle.fit(models.logistic_regression(data, "k ~ 1", trials="n"))
    # Closed form: the logit of one in a million.
    assert_allclose(fit.estimates["beta"], [-np.log(999_999)], rtol=1e-5)


def test_counts_in_single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        fit = ppmle.fit(models.poisson([70_000, 70_100, 69_900]))
        # Closed form: the mean.
        assert_allclose(fit.estimates["mu"], 70_000, rtol=1e-4)


def test_a_column_of_data_beside_a_flat_mean_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * np.arange(6.0), 1, observed=np.ones((6, 1)))
    with pytest.raises(ppmle.ModelError, match="shapes or indices in y"):
        ppmle.fit(model)
