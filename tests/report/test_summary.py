"""The summary of a long variable."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import ppmle


@pytest.mark.slow
def test_a_long_deterministic_is_summarised_without_a_draw_for_each_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=10_000)
    with pm.Model() as model:
        mu = pm.Deterministic("mu", pm.Flat("a") + pm.Flat("b") * x)
        pm.Normal("y", mu, 1, observed=x + rng.normal(size=len(x)))
    fit = ppmle.fit(model)
    short = fit.summary("a")
    tracemalloc.start()
    table = fit.summary("mu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6  # the draws alone would take 800e6
    assert list(table.columns) == list(short.columns)
    dx = x - x.mean()
    assert_allclose(table["se"], np.sqrt(1 / len(x) + dx**2 / (dx**2).sum()))
    for column, z in {"mean": 0, "2.5%": -1.96, "97.5%": 1.96}.items():
        assert_allclose((table[column] - table["estimate"]) / table["se"], z, atol=0.1)
    assert_allclose(table["sd"], table["se"], rtol=0.03)
