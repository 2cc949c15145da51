"""A parameter's range is its prior's support, whatever its transform is."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppmle

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


def test_truncated_prior_keeps_the_limit_of_its_family():
    with pm.Model() as model:
        a = pm.Truncated("a", pm.Gamma.dist(2, 1), upper=5)
        pm.Normal("y", a, 1, observed=[-1.6, -0.4, -1.1, -0.9])
    fit = ppmle.fit(model)
    # The likelihood falls on all of (0, 5), as the mean is -1.
    assert_allclose(fit.estimates["a"], 0, atol=1e-4)
    assert fit.status == "boundary"


def test_prior_whose_transform_is_wider_than_its_support():
    with pm.Model() as model:
        pm.Normal("y", pm.Wald("a", mu=1, lam=1, alpha=5), 1, observed=[2.4, 3.6, 2.9, 3.1])
    fit = ppmle.fit(model)
    # The prior is shifted to (5, inf), on all of which the likelihood falls, as the mean is 3.
    assert_allclose(fit.estimates["a"], 5, atol=1e-4)
    assert fit.status == "boundary"


def test_imputed_censored_values():
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 10, 5), pm.HalfNormal("sigma", 5)
        beyond = pm.distributions.transforms.Interval(12, None)
        pm.Normal("above", mu, sigma, shape=5, transform=beyond, initval=np.full(5, 13.0))
        pm.Normal("y", mu, sigma, observed=[7.9, 8.6, 9.3, 9.8, 10.1, 10.6, 11.0, 11.4, 11.8])
    fit = ppmle.fit(model)
    # Nelder-Mead on scipy.stats.norm's logpdf, plus 5 logsf(12).
    assert_allclose([fit.estimates["mu"], fit.estimates["sigma"]], [11.21014, 1.933548], rtol=1e-3)
    assert_allclose(fit.loglik, -22.9797044, atol=1e-3)
    assert fit.status == "ok"


def test_parameter_check_in_a_branch_not_taken():
    y = np.array([-2.1, -1.5, -1.2, -0.8, 0.7, 1.1, 1.6, 2.2])

    def logp(value, s):
        normal, laplace = pm.Normal.dist(0, s), pm.Laplace.dist(0, -s)
        return pt.switch(s > 0, pm.logp(normal, value), pm.logp(laplace, value))

    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("s", 1, 1), logp=logp, observed=y)
    fit = ppmle.fit(model)
    # Closed forms: the normal's maximum, -14.6, is above the Laplace's, -16.2.
    sigma = np.sqrt(np.mean(y**2))
    assert_allclose(fit.estimates["s"], sigma, rtol=1e-5)
    assert_allclose(fit.loglik, stats.norm.logpdf(y, 0, sigma).sum(), atol=1e-6)
