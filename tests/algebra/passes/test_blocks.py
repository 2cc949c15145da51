"""Values of very long regressions, whose rows are taken a block at a time, against scipy's."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from ppmle.algebra.passes.blocks import MANY_ROWS
from ppmle.algebra.primitives import matrices
from ppmle.core.likelihood import own_data
from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model

RNG = np.random.default_rng(0)
X = RNG.normal(size=(MANY_ROWS + 7, 3))
Y = RNG.normal(size=len(X))
SIGNS = np.sign(Y)

FAMILIES = {
    "logistic": (
        lambda eta: pm.Bernoulli("y", logit_p=eta, observed=Y > 0),
        lambda eta: special.log_expit(SIGNS * eta),
    ),
    "normal": (lambda eta: pm.Normal("y", eta, observed=Y), lambda eta: stats.norm.logpdf(Y, eta)),
    "cauchy": (
        lambda eta: pm.Cauchy("y", eta, 2, observed=Y),
        lambda eta: stats.cauchy.logpdf(Y, eta, 2),
    ),
}


def likelihood_of(family):
    with pm.Model() as model:
        FAMILIES[family][0](pm.Flat("a") + X @ pm.Flat("b", shape=3))
    return read_model(model, LikelihoodOptions()).likelihood


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("count", [1, 70])
def test_the_values_are_scipys_near_and_far(family, count):
    points = np.random.default_rng(1).normal(size=(count, 4)) * np.logspace(-2, 3, count)[:, None]
    expected = [FAMILIES[family][1](u[0] + X @ u[1:]).sum() for u in points]
    assert_allclose(likelihood_of(family).value(points, own_data(count)), expected, 1e-7)


def test_the_noise_is_the_same_whether_or_not_the_squares_are_stored(monkeypatch):
    points = np.random.default_rng(1).normal(size=(2, 4))
    stored = likelihood_of("normal").noise(points, own_data(2))
    monkeypatch.setattr(matrices, "_LARGE_DESIGN", 1)
    assert_allclose(likelihood_of("normal").noise(points, own_data(2)), stored, 1e-10)
