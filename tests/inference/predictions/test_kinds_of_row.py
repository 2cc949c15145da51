"""What is predicted for a row that is not a plain number."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "link"), [(pm.OrderedLogistic, "logit"), (pm.OrderedProbit, "probit")]
)
def test_an_ordered_category_agrees_with_statsmodels(family, link):
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    y = np.digitize(x + noise, [-0.5, 1])
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
        family("y", eta=pm.Flat("b") * pm.Data("x", x), cutpoints=cuts, observed=y)
    fit = ppmle.fit(model, check=False)
    peer = OrderedModel(y, x[:, None], distr=link).fit(method="newton", disp=0)
    exact = peer.predict(np.array([[0.0], [2.0]]))
    assert_allclose(fit.predict({"x": [0, 2]}).filter(like="p["), exact, 1e-4)
    change = fit.contrast({"x": [2]}, {"x": [0]})["estimate"]
    assert_allclose(change[["p[0]", "p[1]", "p[2]"]], exact[1] - exact[0], 1e-4)


def test_counts_of_categories_get_probabilities_with_errors():
    counts = np.array([[3, 5, 2], [6, 10, 14]])
    with pm.Model(coords={"row": [0, 1], "colour": ["red", "green", "blue"]}) as model:
        p = pm.Dirichlet("p", np.ones(3))
        pm.Multinomial("y", counts.sum(1), p, observed=counts, dims=("row", "colour"))
    fit = ppmle.fit(model, check=False)
    (row,) = fit.predict().to_dict("records")
    for colour, share in zip(["red", "green", "blue"], counts.sum(0) / 40):
        logits = special.logit(share) + 1.959964 * np.array([-1, 1]) / np.sqrt(
            40 * share * (1 - share)
        )
        exact = [share, np.sqrt(share * (1 - share) / 40), *special.expit(logits)]
        assert_allclose([row[f"{x}[{colour}]"] for x in ("p", "se", "lower", "upper")], exact, 1e-5)
    with pytest.raises(ppmle.InferenceError, match="vector of counts"):
        fit.cdf(1)
