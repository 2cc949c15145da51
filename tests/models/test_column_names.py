"""Columns whose names or types could be taken for a formula's syntax."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppmle
from ppmle import models

SAMPLE = [1.2, 0.7, 3.1, 2.2, 1.9, 4.0]


def _least_squares(y, *columns):
    """The fitted values of a regression with an intercept, by NumPy."""
    design = np.column_stack([np.ones(len(y)), *columns])
    return design @ np.linalg.lstsq(design, y, rcond=None)[0]


def test_column_named_like_an_offset():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 12))
    data = pd.DataFrame({"x": x, "offset(mm)": z, "y": x + 5 * z + 0.1 * noise})
    for formula in ("y ~ x + `offset(mm)`", "y ~ ."):
        fit = ppmle.fit(models.linear_regression(data, formula))
        assert_allclose(fit.predict()["mean"], _least_squares(data["y"], x, z), atol=1e-5)


def test_logic_on_boolean_columns():
    a, b = np.array([1, 1, 0, 0, 1, 0]) == 1, np.array([1, 0, 1, 0, 1, 0]) == 1
    data = pd.DataFrame({"a": a, "b": b, "y": SAMPLE})
    for term, column in {"a & b": a & b, "a | b": a | b, "~a": ~a}.items():
        fit = ppmle.fit(models.linear_regression(data, f"y ~ I({term})"))
        assert_allclose(fit.predict()["mean"], _least_squares(SAMPLE, column), atol=1e-5)


@pytest.mark.parametrize("name", ["1", "Intercept"])
def test_a_column_that_would_be_taken_for_the_intercept(name):
    data = pd.DataFrame({name: np.arange(6.0), "y": SAMPLE})
    with pytest.raises(ppmle.InputError, match="taken for the intercept"):
        models.linear_regression(data, "y ~ .")


def test_a_term_that_reads_the_whole_column_is_refused_for_new_rows():
    data = pd.DataFrame({"x": np.arange(6.0), "y": SAMPLE})
    model = models.linear_regression(data, "y ~ I(x - x.mean())")
    with pytest.raises(ppmle.InputError, match=r"Use center\(x\)"):
        models.new_data(model, pd.DataFrame({"x": [8.0, 9.0]}))
