"""A model written with ``pymc.dims`` gives the answers of the same model in plain tensors."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import ppmle

RNG = np.random.default_rng(0)
GROUP = np.arange(30) % 5
X = RNG.normal(size=(30, 2))
Y = X @ [1.0, 2.0] + 2 * RNG.normal(size=5)[GROUP] + RNG.normal(size=30)
COORDS = {"row": range(30), "group": list("abcde"), "term": ["u", "v"]}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The `pymc.dims` module")]


@pytest.fixture
def pmd():
    import pymc.dims

    return pymc.dims


def assert_same_fits(named, plain):
    one = ppmle.fit(named)
    other = ppmle.fit(plain, check=False)
    assert one.status == "ok"
    assert one.reference.agrees
    assert_allclose(one.table().loc[other.table().index], other.table(), 1e-6)
    assert_allclose(one.loglik, other.loglik, 1e-9)
    return one, other


def test_a_mixed_model_with_data_containers(pmd):
    with pm.Model(coords=COORDS) as named:
        x = pmd.Data("x", X, dims=("row", "term"))
        group = pmd.Data("index", GROUP, dims="row")
        effects = pmd.Normal("effects", 0, pmd.HalfNormal("tau"), dims="group")
        mean = pmd.Deterministic("mean", x.dot(pmd.Normal("beta", dims="term")) + effects[group])
        pmd.Normal("y", mean, pmd.HalfNormal("sigma"), observed=pmd.as_xtensor(Y, dims=("row",)))
    with pm.Model(coords=COORDS) as plain:
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), dims="group")
        mean = pm.Data("x", X) @ pm.Normal("beta", dims="term") + effects[pm.Data("index", GROUP)]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=Y)
    one, other = assert_same_fits(named, plain)
    new = {"x": X[:2] + 1, "index": GROUP[:2]}
    assert_allclose(one.predict(new), other.predict(new), 1e-6)


def test_dims_in_another_order_than_the_distribution_makes_them(pmd):
    with pm.Model(coords=COORDS) as named:
        rows = pmd.as_xtensor(X, dims=("row", "term"))
        pmd.Normal("y", pmd.Normal("mu", dims="term"), 1, observed=rows, dims=("term", "row"))
    with pm.Model(coords=COORDS) as plain:
        pm.Normal("y", pm.Normal("mu", dims="term")[:, None], 1, observed=X.T)
    one, other = assert_same_fits(named, plain)
    assert one.reference.independent
    assert_allclose(one.residuals(), other.residuals(), 1e-6)
    assert (one.bootstrap(replicates=5).summary()["used"] == 5).all()


def test_a_censored_variable(pmd):
    values = np.maximum(Y, 0)
    with pm.Model(coords=COORDS) as named:
        uncensored = pmd.Normal.dist(pmd.Normal("mu"), pmd.HalfNormal("sigma"))
        observed = pmd.as_xtensor(values, dims=("row",))
        pmd.Censored("y", uncensored, lower=0, upper=None, observed=observed)
    with pm.Model() as plain:
        uncensored = pm.Normal.dist(pm.Normal("mu"), pm.HalfNormal("sigma"))
        pm.Censored("y", uncensored, lower=0, upper=None, observed=values)
    assert_same_fits(named, plain)
