"""Seeded random expressions through every printer, against NumPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppmle
from ppmle.engines import scipy as scipy_engine
from ppmle.engines.coordinates import Box
from ppmle.engines.engine import SearchRegion
from ppmle.engines.registry import ENGINES
from tests.engines import random_expressions as random
from tests.engines.installed import check_stan_syntax, require

pytestmark = pytest.mark.slow


def test_scipy_computes_each_as_numpy_does():
    point, *_ = random.points()
    for seed in range(400):
        description = random.description([seed])
        found = scipy_engine.objective(description)(point)
        assert found == pytest.approx(random.total(description, point), abs=1e-11), seed


@pytest.mark.parametrize(("name", "count"), [("r", 300), ("numpyro", 25)])
def test_an_engine_computes_their_sum_as_numpy_does(name, count, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    monkeypatch.setenv("R_ENABLE_JIT", "0")
    description = random.description(range(count))
    points = random.points()
    box = Box(description)
    region = SearchRegion(box, points[0], np.eye(len(box.lower)))
    outcome = require(name).run(description, region, points, timeout=300, optimise=False)
    assert outcome.error == ""
    expected = [random.total(description, point) for point in points]
    assert outcome.densities == pytest.approx(expected, abs=1e-9)


def test_stanc_accepts_them(tmp_path):
    for first in range(0, 400, 100):
        description = random.description(range(first, first + 100))
        check_stan_syntax(ENGINES["stan"].translate(description, "data").source, tmp_path)


def test_stanc_accepts_an_autoregression_whose_coefficients_are_stacked(tmp_path):
    with pm.Model() as model:
        rho = pt.stack([pm.Normal("c"), pm.Normal("rho")])
        first = pm.Normal.dist()
        pm.AR("y", rho, 1.0, constant=True, init_dist=first, observed=np.sin(np.arange(9.0)))
    check_stan_syntax(ppmle.export(model, "stan"), tmp_path)
