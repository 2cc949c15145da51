"""A simulated p-value refits its replicates as `fit` would."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import ppmle

pytestmark = pytest.mark.filterwarnings("ignore:Status :ppmle.errors.PpmleWarning")


@pytest.mark.slow
def test_goodness_of_fit_with_a_change_point():
    """An integer parameter is searched again in each replicate."""
    y = [0.59, 1.04, 0.01, 0.01, 0.44, 2.02, 0.58, 0.68]
    with pm.Model() as model:
        early = np.arange(8) < pm.DiscreteUniform("change", 1, 7)
        pm.Exponential("y", pt.switch(early, pm.HalfFlat("a"), pm.HalfFlat("b")), observed=y)
    table = ppmle.fit(model).goodness_of_fit(replicates=1999)
    # 100,000 samples from the fit, each refitted in closed form at every change point. With the
    # change point held, the p-values are 0.564 and 0.267. The tolerance is four standard errors.
    assert_allclose(table["statistic"], [0.226360, 0.729087], rtol=1e-4)
    assert_allclose(table["pvalue"], [0.685, 0.373], atol=0.045)
