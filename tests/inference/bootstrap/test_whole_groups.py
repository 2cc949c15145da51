"""The cluster bootstrap of a hierarchy, in which each copy of a group has its own effect."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle.reader.model import read_model
from tests.fits import flat, regular

_rng = np.random.default_rng(0)
X = _rng.normal(size=(40, 4))
COUNTS = _rng.poisson(np.exp(0.5 + 0.3 * X + 0.8 * _rng.normal(size=(40, 1))))


def model_of(kind, groups):
    x, y = X[groups], COUNTS[groups]
    with pm.Model() as model:
        mu, b, tau = pm.Flat("mu"), pm.Flat("b"), pm.HalfNormal("tau")
        if kind == "classes":
            effect = mu + tau * pm.Bernoulli("k", pm.math.sigmoid(b), shape=(len(y), 1))
        else:
            effect = pm.Normal("u", mu, tau, shape=(len(y), 1)) + b * x
        if kind == "nested":
            effect += pm.Normal("e", 0, tau, shape=y.shape)
        if kind == "normal":
            pm.Normal("y", effect, 1, observed=y)
        else:
            pm.Poisson("y", pt.exp(effect), observed=y)
    return model


@pytest.mark.parametrize("kind", ["normal", "counts", "nested", "classes"])
def test_copies_have_the_likelihood_of_repeated_groups(kind):
    copies = np.array([2, 0, 1, 3, 0, 1])
    by_row = np.stack([np.ones((6, 4)), np.repeat(copies[:, None], 4, 1)])
    resampled = read_model(model_of(kind, np.arange(6))).likelihood_of("copies", {"y": by_row})
    repeated = read_model(model_of(kind, np.repeat(np.arange(6), copies))).likelihood
    u, first = np.array([[0.4, 0.2, 0.7]]), np.zeros(1, int)
    assert_allclose(resampled.value(u, first + 1), repeated.value(u, first), 1e-7)
    for ours, theirs in zip(resampled.derivatives(u, first + 1), repeated.derivatives(u, first)):
        assert_allclose(ours, theirs, 1e-4, 1e-6)


@pytest.mark.slow
def test_its_errors_are_near_the_sandwich():
    fit = regular(model_of("counts", np.arange(40)), check=False)
    labels = np.arange(40)
    resampled = fit.bootstrap(groups=labels, replicates=400, progress=False)
    assert_allclose(flat(resampled.se, "mu", "b"), flat(fit.se("cluster", labels), "mu", "b"), 0.2)
    assert np.isfinite(resampled.confint(method="bca").to_numpy()).all()
    with pytest.raises(ppmle.InputError, match="whole groups"):
        fit.bootstrap(groups=np.tile(range(4), (40, 1)))
