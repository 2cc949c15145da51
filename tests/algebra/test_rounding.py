"""Predicted rounding errors, against the scatter of computed values."""

import numpy as np
import pytest

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import constant, symbol
from ppmle.algebra.program import evaluate
from ppmle.algebra.reductions import scalar_total, total
from ppmle.algebra.rounding import rounding_error
from ppmle.algebra.triangles import cholesky, solve
from ppmle.algebra.views import swap

U = symbol("u", ())


def predicted_over_observed(node, at):
    """Compare with the scatter about a parabola, over a range too short for anything else."""
    offsets = np.linspace(-1, 1, 200)
    (values,) = evaluate([node], {U: at * (1 + 1e-7 * offsets)})
    values = values - values[0]
    scatter = np.std(values - np.polyval(np.polyfit(offsets, values, 2), offsets))
    return evaluate([rounding_error(node, U)], {U: at})[0] / scatter


def test_the_rounding_error_is_about_what_cancellation_costs():
    at = 1e10 * np.linspace(1, 1.1, 200)
    difference = apply("gammaln", U + 1.0) - apply("gammaln", U)
    value, predicted = evaluate([difference, rounding_error(difference, U)], {U: at})
    assert 0.2 < np.std(value - np.log(at)) / predicted.mean() < 5


def distance(squared_distances):
    return apply("sqrt", apply("maximum", squared_distances, 0.0) + 1e-12)


def squared_exponential(squared_distances):
    return apply("exp", -squared_distances)


def exponential(squared_distances):
    """The root would magnify an error in a distance of zero, if there were one."""
    return apply("exp", -distance(squared_distances))


def matern(squared_distances):
    """Near zero the root magnifies an error, which then cancels between the two factors."""
    r = distance(squared_distances)
    return (1.0 + r) * apply("exp", -r)


@pytest.mark.parametrize("kernel", [squared_exponential, exponential, matern])
@pytest.mark.parametrize("size", [8, 40])
@pytest.mark.parametrize("nugget", [1.0, 1e-4, 1e-10])
def test_the_rounding_error_is_about_what_a_covariance_costs(kernel, size, nugget):
    column = np.linspace(0, 1, size)[:, None] / U
    row = swap(column)
    covariance = kernel(column**2 + row**2 - 2.0 * column * row) + nugget * np.eye(size)
    root = np.linalg.cholesky(evaluate([covariance], {U: 1.0})[0])
    y = root @ np.random.default_rng(0).normal(size=(size, 1))

    factor = cholesky(covariance)
    log_determinant = 2.0 * scalar_total(apply("log", total(factor * np.eye(size), [1])))
    quadratic = scalar_total(apply("square", solve(factor, constant(y), lower=True)))
    assert 0.2 < predicted_over_observed(log_determinant + quadratic, 1.0) < 5
