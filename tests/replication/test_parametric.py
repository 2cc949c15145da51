"""Simulated p-values refit their replicates as a fit is fitted, and lose none of them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppmle
from ppmle.fitting.estimators import MaximumLikelihood
from ppmle.fitting.fit import fit_model
from ppmle.reader.model import read_model
from ppmle.replication.experiment import Replicates, Statistic
from ppmle.replication.parametric import simulate_statistic, simulated_p_value
from tests.fitted_cases import quiet


class Everything(Statistic):
    def __call__(self, replicates):
        return {"u": replicates.solution.u, "y": replicates.data["y"]}


def replicates_of(model, count):
    fit = fit_model(MaximumLikelihood(read_model(model)), {}, check=False, seed=0)
    return simulate_statistic(fit.maximum, Everything(), "This", count=count, seed=0)


def test_each_replicate_reaches_its_highest_maximum():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Flat("mu"), 1, observed=[-1.2, 0.3, 0.4, 2.0, 7.5])
    found = replicates_of(model, 400)
    for y, height in zip(found["y"], found["loglik"]):
        # Every maximum is within one scale of a data point.
        grid = (y[:, None] + np.linspace(-1, 1, 201)).ravel()
        assert height > -np.log(np.pi * (1 + (y[:, None] - grid) ** 2)).sum(0).max() - 1e-6


def test_an_integer_is_estimated_again_in_each_replicate():
    t = np.arange(20)
    y = np.random.default_rng(1).normal(np.where(t >= 10, 1.0, 0.0))
    with pm.Model() as model:
        pm.Normal("y", pm.math.switch(t >= pm.DiscreteUniform("k", 1, 19), 1.0, 0.0), observed=y)
    found = replicates_of(model, 30)
    means = t >= np.arange(1, 20)[:, None]
    best = 1 + ((found["y"][:, None] - means) ** 2).sum(-1).argmin(1)
    assert_array_equal(found["u"][:, 0], best)
    assert len(set(best)) > 3


def test_a_lost_replicate_counts_as_extreme():
    simulated = np.array([[0.1, 5.0], [np.nan, np.nan], [0.2, 0.3]])
    assert_allclose(simulated_p_value(np.array([1.0, 1.0]), simulated), [2 / 4, 3 / 4])


@pytest.fixture(scope="module")
def misfit():
    """An exponential fit that both tests reject outright."""
    return quiet(ppmle.models.exponential(np.random.default_rng(0).lognormal(0, 2, 200)))


def test_the_tests_of_fit_count_lost_replicates(misfit, monkeypatch):
    assert_allclose(misfit.goodness_of_fit(replicates=99)["pvalue"], 0.01)
    assert misfit.information_test(replicates=99).pvalue == 0.01
    every_tenth = property(lambda self: (self.start + np.arange(len(self))) % 10 == 0)
    monkeypatch.setattr(Replicates, "lost", every_tenth)
    assert_allclose(misfit.goodness_of_fit(replicates=99)["pvalue"], 0.11)
    test = misfit.information_test(replicates=99)
    assert test.pvalue == 0.11
    assert "10 replicates failed" in test.note
    monkeypatch.setattr(Replicates, "lost", property(lambda self: np.arange(len(self)) % 2 == 0))
    with pytest.raises(ppmle.InferenceError, match="only 49 of 99"):
        misfit.goodness_of_fit(replicates=99)


def test_an_executor_changes_no_p_value():
    fit = quiet(ppmle.models.poisson([0, 1, 1, 2, 2, 2, 3, 5, 6]))
    with ThreadPoolExecutor(2) as pool:
        elsewhere = fit.goodness_of_fit(replicates=99, executor=pool)
    assert elsewhere.equals(fit.goodness_of_fit(replicates=99))
