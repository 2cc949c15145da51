"""The sparse factors and the covariance that they hold, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ppmle.numerics.integration.elimination import Elimination
from ppmle.numerics.sparse.covariance import SparseCovariance
from ppmle.numerics.sparse.factors import Factors

FIRST = 150
SECOND = 60


def crossed(rng):
    """Return the design of two crossed factors, whose information has rounds and a core."""
    first = np.repeat(np.arange(FIRST), 5)
    second = rng.permutation(len(first)) % SECOND
    units = 10.0 ** rng.integers(-3, 4, FIRST + SECOND)
    return np.c_[np.eye(FIRST)[first], np.eye(SECOND)[second]] * units


def factorise(matrix, free=None):
    rows, columns = np.nonzero(np.tril(matrix, -1))
    plan = Elimination(len(matrix), rows, columns)
    assert plan.rounds
    assert plan.core.size
    entries = np.r_[np.diag(matrix), matrix[rows, columns]]
    free = np.ones(len(matrix), bool) if free is None else free
    return Factors(plan, np.array([rows, columns]), entries, free)


def test_a_flat_pivot_gives_a_null_vector_and_a_generalised_inverse():
    rng = np.random.default_rng(0)
    design = crossed(rng)
    factors = factorise(design.T @ design)
    assert factors.definite
    assert factors.flat.sum() == 1
    assert_allclose(design @ factors.along(1.0 * factors.flat), 0, atol=1e-10)
    y = rng.normal(size=len(design))
    unit = design / design.max(0)
    fitted = unit @ np.linalg.lstsq(unit, y)[0]
    assert_allclose(design @ factors.solve(design.T @ y), fitted, atol=1e-10)
    leverages = np.diag(unit @ np.linalg.pinv(unit, 1e-10))
    assert_allclose(factors.variances(sparse.csr_array(design)), leverages, rtol=1e-9)


@pytest.mark.parametrize("negative", [0, FIRST + SECOND - 1])
def test_an_indefinite_matrix_still_leads_uphill(negative):
    rng = np.random.default_rng(0)
    design = crossed(rng)
    matrix = design.T @ design
    matrix[negative, negative] *= -1
    factors = factorise(matrix)
    gradients = rng.normal(size=(len(matrix), 5))
    assert not factors.definite
    assert ((gradients * factors.solve(gradients)).sum(0) > 0).all()


@pytest.mark.parametrize("has_gradients", [False, True])
def test_variances_of_quantities_that_read_one_effect_or_many(has_gradients):
    rng = np.random.default_rng(0)
    design = crossed(rng)
    size = design.shape[1]
    free = np.arange(size) != FIRST
    matrix = design.T @ design
    colours = 1 * (np.arange(size) >= FIRST)
    covariance = SparseCovariance(
        np.zeros((size, 1)), np.arange(size), colours, factorise(matrix, free)
    )
    # The middle of effects 0 and 2 looks like effect 1 by the ratio of its slopes.
    middle = np.isin(np.arange(size), [0, 2])
    jacobian = np.vstack([design[:20], middle, np.diff(np.eye(size), axis=0), np.ones(size)])
    units = np.sqrt(np.diag(matrix))[free]
    inverse = np.linalg.inv(matrix[np.ix_(free, free)] / np.outer(units, units))
    expected = np.diag(jacobian[:, free] / units @ inverse @ (jacobian[:, free] / units).T)
    gradients = jacobian.__getitem__ if has_gradients else None
    found = covariance.effect_variances(lambda basis: jacobian @ basis, gradients)
    assert_allclose(found, expected, rtol=1e-8)
    root = covariance.root_operator()
    assert_allclose(np.square(root.T @ jacobian.T).sum(0), expected, rtol=1e-8)
    assert_allclose(
        np.square(jacobian @ (root @ np.eye(root.shape[1]))).sum(1), expected, rtol=1e-8
    )
