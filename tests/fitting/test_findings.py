"""A message blames the right parameter, and gives a remedy that can be followed."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle
from tests.fits import irregular

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


def test_multinomial_with_every_count_in_one_cell():
    """A simplex at a vertex is on its boundary, whatever its coordinates do."""
    with pm.Model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(4)), observed=[10, 0, 0, 0])
    fit = ppmle.fit(model)
    # Closed form: 10 log p[0] falls in every direction from the vertex.
    assert_allclose(fit.estimates["p"], [1, 0, 0, 0], atol=1e-8)
    assert fit.status == "boundary", fit.status


def test_precision_of_a_constant_group():
    """A spike is blamed on the parameter that runs off."""
    group = [0, 0, 0, 1, 1, 1]
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", shape=2), pm.HalfNormal("tau", shape=2)
        pm.Normal("y", mu[group], tau=tau[group], observed=[-2.3, 0.7, 2.2, 1.5, 1.5, 1.5])
    fit = ppmle.fit(model)
    assert fit.status == "no_maximum"
    # Closed form: each precision is one over its group's variance, and only the second is 0.
    names = fit.problems[0].names
    assert "tau[1]" in names, names
    assert "tau[0]" not in names, names


def test_variance_between_studies_of_zero():
    """A bound that belongs to the prior's family cannot be widened."""
    with pm.Model() as model:
        sigma = pt.sqrt(np.array([1, 0.5, 2]) + pm.HalfNormal("between"))
        pm.Normal("y", pm.Normal("mu"), sigma, observed=[0.1, -0.2, 0.3])
    fit = ppmle.fit(model)
    # The studies differ by far less than their own errors, so the variance between them is 0.
    assert fit.status == "boundary"
    for problem in fit.problems:
        assert "widen" not in f"{problem.text} {problem.remedy}".lower(), problem.remedy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scale", "data"),
    [
        (lambda: pm.HalfFlat("s"), 1.5),
        (lambda: pm.HalfFlat("s"), 0.0),
        (lambda: pt.exp(pm.Flat("s")), 1.5),
        (lambda: 1 / pm.HalfFlat("s"), 1e9),
        (lambda: pt.sqrt(pm.HalfFlat("s")), 1e-9),
    ],
)
def test_a_spike_is_blamed_on_its_scale_however_that_is_written(scale, data):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), scale(), observed=np.full(4, data))
    (finding,) = irregular(model, "no_maximum").problems
    assert (finding.reason, finding.names) == ("spike", ("s",))
