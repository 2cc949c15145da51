"""Multivariate rows that are partly missing."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from tests.fits import regular

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def monotone_gaps():
    y = np.random.default_rng(6).normal(size=(30, 2)) @ [[1, 1.2], [0, 0.9]] + [1, 3]
    y[y[:, 0] > 1.5, 1] = np.nan
    with pm.Model() as model:
        sd, rho = pm.HalfNormal("sd", 3, shape=2), pm.Uniform("rho", -1, 1)
        cov = pt.outer(sd, sd) * (np.eye(2) + rho * (1 - np.eye(2)))
        pm.MvNormal("y", pm.Normal("mu", 0, 5, shape=2), cov=cov, observed=y)
    return y, model


def test_andersons_closed_form():
    y, model = monotone_gaps()
    fit = regular(model)
    first, both = y[:, 0], y[~np.isnan(y[:, 1])]
    line = np.polyfit(*both.T, 1)
    noise = np.var(both[:, 1] - np.polyval(line, both[:, 0]))
    entropies = np.log(2 * np.pi * np.e * np.array([first.var(), noise])) / 2
    assert_allclose(fit.loglik, -entropies @ [30, len(both)], 1e-10)
    assert_allclose(fit.estimates["mu"], [first.mean(), np.polyval(line, first.mean())], 1e-7)
    assert (fit.df, fit.nobs, fit.reference.independent) == (5, 30, True)


@pytest.mark.slow
def test_drawn_data_have_the_same_gaps():
    fit = regular(monotone_gaps()[1])
    drawn = fit.bootstrap(replicates=400, progress=False).se["mu"]
    assert_allclose(drawn, fit.se("expected")["mu"], 0.15)
    assert drawn[1] > 1.05 * fit.estimates["sd"][1] / np.sqrt(30)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["normal", "student", "own matrix", "one vector"])
def test_any_pattern_has_scipys_density(form):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(1 if form == "one vector" else 40, 5))
    y[:, 1:][rng.random((len(y), 4)) < 0.4] = np.nan
    y[3:4] = np.nan
    x = rng.normal(size=(len(y), 1))
    spread = np.exp(x[..., None]) if form == "own matrix" else 1.0
    matrix = 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
    weights = 1 + np.arange(len(y)) % 3
    with pm.Model() as model:
        mean = pm.Flat("b") * x * np.arange(5)
        cov = pm.HalfFlat("v") * matrix * spread
        if form == "student":
            pm.MvStudentT("y", 4, mu=mean, scale=cov, observed=y)
        else:
            pm.MvNormal("y", mean, cov=cov, observed=y)
    fit = ppmle.fit(model, weights=weights)

    expected = 0.0
    for row, own, scale, weight in zip(y, x, np.broadcast_to(spread, (len(y), 1, 1)), weights):
        has = ~np.isnan(row)
        if has.any():
            part = (0.3 * own * np.arange(5))[has], (1.5 * matrix * scale)[np.ix_(has, has)]
            is_normal = form != "student"
            family = (
                stats.multivariate_normal(*part) if is_normal else stats.multivariate_t(*part, 4)
            )
            expected += weight * family.logpdf(row[has])
    assert_allclose(fit.loglik_at({"b": 0.3, "v": 1.5}), expected, 1e-11)
    assert fit.reference.agrees
    assert fit.reference.independent == (form != "own matrix")
