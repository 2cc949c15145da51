"""The cross-check of a model with many parameters: Poisson means, whose maximum is the data."""

import numpy as np
import pymc as pm
import pytest
from scipy import sparse, special
from scipy.sparse.linalg import aslinearoperator

import ppmle
from ppmle.core.options import LikelihoodOptions
from ppmle.fitting.cross_check.check import cross_check
from ppmle.fitting.cross_check.claim import Claim
from ppmle.reader.model import read_model

FORMS = {
    "array": lambda errors: np.diag(errors),
    "sparse": sparse.diags_array,
    "operator": lambda errors: aslinearoperator(sparse.diags_array(errors)),
}


class Means:
    """One count for each log-mean, with the log-likelihood written out, and its calls counted."""

    def __init__(self, size):
        self.y = np.random.default_rng(0).poisson(30, size).astype(float)
        self.best = np.log(self.y)
        self.errors = 1 / np.sqrt(self.y)
        self.calls = 0
        with pm.Model() as self.model:
            pm.Poisson("y", pm.math.exp(pm.Flat("a", shape=size)), observed=self.y)

    def loglik(self, u):
        self.calls += 1
        return np.sum(self.y * u - np.exp(u) - special.gammaln(self.y + 1))

    def gradient(self, u):
        return self.y - np.exp(u)

    def off_by(self, errors):
        return self.best + errors * self.errors * (np.arange(len(self.y)) == 7)

    def check(self, u, form="sparse", **claimed):
        bound = np.full(len(u), np.inf)
        claim = Claim(u, FORMS[form](self.errors), -bound, bound, self.loglik, **claimed)
        return cross_check(read_model(self.model, LikelihoodOptions()), claim, seed=0)


@pytest.mark.parametrize("form", FORMS)
def test_the_maximum_is_confirmed_and_the_message_says_how(form):
    means = Means(300)
    record = means.check(means.best, form, gradient=means.gradient).record
    assert (record.agrees, record.independent) == (True, True)
    assert record.message == "agrees (searched Newton's direction and 12 random, of 300)"
    assert record.loglik == pytest.approx(means.loglik(means.best), abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gradient_is_right", [True, False])
def test_one_parameter_that_is_slightly_off_is_caught(form, gradient_is_right):
    means = Means(300)
    gradient = means.gradient if gradient_is_right else np.zeros_like
    checked = means.check(means.off_by(0.04), form, gradient=gradient)
    assert checked.contradicts
    assert (checked.higher - means.best) / means.errors == pytest.approx(0, abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("errors", [0, 0.04])
def test_the_values_do_not_grow_in_number_with_the_parameters(errors):
    """With no translation every value is the claim's, and so is counted."""
    means = Means(4000)
    with pm.Model() as means.model:
        a = pm.Flat("a", shape=4000)
        pm.Potential("y", (means.y * a - pm.math.exp(a) - special.gammaln(means.y + 1)).sum())
    checked = means.check(means.off_by(errors), gradient=means.gradient)
    assert checked.record.agrees == (errors == 0)
    assert means.calls < 400


def test_a_fit_passes_its_own_gradient_and_root():
    reference = ppmle.fit(Means(60).model).reference
    assert (reference.agrees, reference.independent) == (True, True)
    assert "12 random, of 60" in reference.message
