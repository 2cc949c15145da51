"""The Kronecker normal that is too long to write out, against the one that is written out."""

from functools import reduce

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from ppmle.reader.families import multivariate
from tests.fits import flat, regular

NAMES = ("mu", "rho", "s", "sigma")


def factors(rho, s, count):
    """The second has a repeated eigenvalue, and eigenvalues of zero."""
    lags = np.abs(np.arange(4)[:, None] - np.arange(4))
    waves = np.cos(np.pi / 3 * (np.arange(6)[:, None] - np.arange(6)))
    return [rho**lags, s * waves, np.eye(2) + s * rho * np.ones((2, 2))][:count]


def covariance(rho, s, sigma, count):
    product = reduce(np.kron, factors(rho, s, count))
    return product + sigma**2 * np.eye(len(product))


@pytest.mark.slow
@pytest.mark.parametrize(("count", "rows"), [(2, 3), (3, None)])
def test_derivatives_where_eigenvalues_meet(count, rows, monkeypatch):
    monkeypatch.setattr(multivariate, "_LARGEST_DENSE", 0)
    truth = covariance(0.5, 2, 0.5, count)
    y = np.random.default_rng(3).multivariate_normal(np.ones(len(truth)), truth, rows)
    with pm.Model() as model:
        mean = pm.Flat("mu") * np.ones(len(truth))
        covs = factors(pm.Uniform("rho", 0, 1), pm.HalfFlat("s"), count)
        pm.KroneckerNormal("y", mean, covs=covs, sigma=pm.HalfFlat("sigma"), observed=y)
    fit = regular(model)

    def loglik(point):
        return np.sum(
            stats.multivariate_normal.logpdf(y - point[0], cov=covariance(*point[1:], count))
        )

    point = flat(fit.estimates, *NAMES)
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(point, loglik))))
    assert_allclose(fit.loglik, loglik(point), 1e-10)
    assert_allclose(approx_fprime(point, loglik, centered=True) * errors, 0, atol=1e-5)
    assert_allclose(flat(fit.se(), *NAMES), errors, 1e-4)
