"""What is predicted for a row that is not a plain number."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.testing import assert_allclose

import ppmle
from ppmle import models


def test_predicted_survival_times_are_not_censored():
    data = pd.DataFrame({"time": [3.0, 5, 8, 9, 12, 14, 15, 20, 2, 3, 4, 6, 7, 7, 10, 11]})
    data["died"] = [1, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 1, 1, 0, 1, 1]
    data["arm"] = np.repeat([0.0, 1.0], 8)
    fit = ppmle.fit(models.weibull_regression(data, "time ~ arm", event="died"))
    # Nelder-Mead on scipy.stats.weibull_min; the mean is scale * gamma(1 + 1 / shape).
    assert_allclose(fit.predict()["mean"], np.repeat([13.42307, 7.088743], 8), rtol=1e-3)


def test_a_nominal_category_is_predicted_by_its_probabilities():
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=np.repeat([0, 1, 2], [9, 4, 7]))
    row = ppmle.fit(model).predict().iloc[0]
    assert_allclose(row[["p[0]", "p[1]", "p[2]"]].astype(float), [0.45, 0.2, 0.35], rtol=1e-6)
