"""Data cannot be drawn while a lagged copy of them is held fixed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle import models


def lagged(formula, lag=1):
    rng = np.random.default_rng(0)
    series = np.cumsum(rng.normal(size=40))
    data = pd.DataFrame({"y": series[lag:], "past": series[:-lag], "x": rng.normal(size=40 - lag)})
    return models.linear_regression(data, formula)


DRAWS = {
    "study": lambda model, fit: ppmle.simulate(model, fit, replicates=20),
    "bootstrap": lambda model, fit: fit.bootstrap("parametric", replicates=20),
    "goodness of fit": lambda model, fit: fit.goodness_of_fit(replicates=20),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("formula", "lag"), [("y ~ past", 1), ("y ~ x + scale(past)", 2)])
def test_a_lagged_covariate_is_refused(draw, formula, lag):
    model = lagged(formula, lag)
    with pytest.raises(ppmle.PpmleError, match="Past values of y"):
        DRAWS[draw](model, ppmle.fit(model))


def test_a_trend_that_the_data_follow_exactly_in_rank_is_no_lag():
    time = np.arange(30.0)
    y = time + np.random.default_rng(0).normal(0, 0.01, 30)
    model = models.linear_regression(pd.DataFrame({"y": y, "time": time}), "y ~ time")
    study = ppmle.simulate(model, ppmle.fit(model), replicates=20)
    assert_allclose(study.estimates["beta"].sel(term="time").mean(), 1, atol=1e-3)
