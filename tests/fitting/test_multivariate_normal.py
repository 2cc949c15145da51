"""Multivariate normal rows, against scipy's density and the closed forms of their estimates."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle
from ppmle.core.likelihood import own_data
from ppmle.core.options import LikelihoodOptions
from ppmle.reader.model import read_model


def vectors(count, size, seed=0):
    lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    return np.random.default_rng(seed).multivariate_normal(np.arange(size), 0.7**lags, count)


def model_of(y, mean=lambda size: pm.Flat("mu", shape=size)):
    size = y.shape[-1]
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", n=size, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", mean(size), chol=chol, observed=y)
    return model


def likelihood_of(model):
    return read_model(model, LikelihoodOptions()).likelihood


def factor(size):
    return np.tril(np.random.default_rng(1).uniform(0.1, 0.4, (size, size))) + np.eye(size)


@pytest.mark.parametrize("size", [2, 14])
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("rows", [(2,), (40,), (5, 8)], ids=str)
def test_the_likelihood_is_scipys_however_far_the_data_lie_from_zero(size, offset, rows):
    y = vectors(rows, size) + offset
    chol = factor(size)
    mean = np.full(size, offset + 0.5)
    u = np.r_[chol[np.tril_indices(size)], mean]
    expected = stats.multivariate_normal(cov=chol @ chol.T).logpdf(y - mean).sum()
    assert likelihood_of(model_of(y)).value(u[None], own_data())[0] == pytest.approx(expected, 1e-8)


@pytest.mark.parametrize(
    "mean", [lambda size: pm.Flat("mu", shape=size), lambda _: pm.Flat("mu"), np.zeros, np.ones]
)
def test_the_cost_of_a_value_does_not_grow_with_the_rows(mean):
    few, many = (likelihood_of(model_of(vectors(count, 3), mean)) for count in (10, 1000))
    assert few.cost == many.cost


def test_a_matrix_that_is_not_triangular_is_still_factorised():
    y = vectors(20, 3)
    with pm.Model() as model:
        root = pm.HalfFlat("root", shape=(3, 3))
        pm.MvNormal("y", np.zeros(3), cov=root @ root.T, observed=y)
    root = factor(3) + 0.2
    expected = stats.multivariate_normal(cov=root @ root.T).logpdf(y).sum()
    found = likelihood_of(model).value(root.reshape(1, -1), own_data())
    assert found[0] == pytest.approx(expected, 1e-8)


@pytest.mark.slow
def test_weights_count_as_repeated_rows():
    y = vectors(30, 3)
    weights = np.arange(30) % 3
    repeated = np.repeat(y, weights, 0)
    fit = ppmle.fit(model_of(y), weights=weights)
    assert_allclose(fit.estimates["mu"], repeated.mean(0), atol=1e-8)
    assert_allclose(fit.estimates["chol_stds"], repeated.std(0), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("decades", [0, 1])
def test_a_large_covariance_has_its_closed_form(decades):
    count, size = 200, 14
    y = vectors(count, size) * np.logspace(-decades, decades, size)
    fit = ppmle.fit(model_of(y))
    errors = fit.se()
    assert fit.status == "ok"
    assert fit.reference.agrees
    assert_allclose(fit.estimates["mu"], y.mean(0), 1e-8)
    assert_allclose(fit.estimates["chol_corr"], np.corrcoef(y.T), atol=1e-8)
    assert_allclose(errors["mu"], y.std(0) / np.sqrt(count), 1e-7)
    assert_allclose(errors["chol_stds"], y.std(0) / np.sqrt(2 * count), 1e-7)


@pytest.mark.slow
def test_a_multivariate_regression_is_least_squares():
    y = vectors(150, 6)
    x = np.c_[np.ones(150), np.random.default_rng(2).normal(size=150)]
    fit = ppmle.fit(model_of(y, lambda size: x @ pm.Flat("b", shape=(2, size))))
    b = np.linalg.lstsq(x, y)[0]
    variances = np.outer(np.diag(np.linalg.inv(x.T @ x)), (y - x @ b).var(0))
    assert_allclose(fit.estimates["b"], b, atol=1e-8)
    assert_allclose(fit.se()["b"], np.sqrt(variances), 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [2, 30])
def test_vectors_on_a_line_have_no_maximum_and_no_finite_limit(count, seed):
    y = np.outer(np.random.default_rng(seed).normal(size=count), [1, 1.3])
    with pytest.warns(ppmle.PpmleWarning, match="rises without levelling off"):
        assert ppmle.fit(model_of(y), check=False).status == "no_maximum"
