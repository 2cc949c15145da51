"""Square roots of covariance matrices that stay finite as the matrix becomes singular.

The estimate of a random effect's covariance often has a variance of zero or a correlation of ±1.
LAPACK's Cholesky factorisation fails there, so it is the last resort. Before it come a factor that
the model was given, a scalar variance that can be taken out, and for a small matrix the recurrence
written out with a tiny addition to each pivot.
"""

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node
from ppmle.algebra.triangles import cholesky

_LARGEST_UNROLLED = 6  # the written-out recurrence grows as the square of the size
_RELATIVE_JITTER = 2e-15  # a few roundings of a variance, so that a pivot is never negative
_ABSOLUTE_JITTER = 1e-100  # so that the root of a variance of zero has a finite slope


def covariance_root(cov: Node) -> Node:
    """Return a square L with LL' = ``cov`` (..., n, n), in a shape that broadcasts to that."""
    size = cov.shape[-1]
    unbroadcast = views.unbroadcast(cov)
    if unbroadcast.shape[-2:] == (size, size):
        cov = unbroadcast
    core = cov
    while core.op == "reshape" and core.args[0].shape[-2:] == (size, size):
        core = core.args[0]

    # PyMC multiplies out the factor that it is given as chol=.
    if core.op == "matmul":
        left, right = core.args
        if left.shape[-1] == size and views.swap(left) is right:
            return views.reshape(left, cov.shape)
    if size <= _LARGEST_UNROLLED:
        return _unrolled_cholesky(cov)
    if core.op == "mul":
        for variance, matrix in (core.args, core.args[::-1]):
            if variance.size == 1 and matrix.shape == core.shape:
                return apply("sqrt", variance + _ABSOLUTE_JITTER) * covariance_root(matrix)
    return cholesky(cov)


def _unrolled_cholesky(cov: Node) -> Node:
    """Write out Cholesky's recurrence: column j is (cov[:, j] - Σ L[:, i] L[j, i]) / L[j, j]."""
    size = cov.shape[-1]
    row_numbers = np.arange(size)[:, None]
    columns: list[Node] = []
    for j in range(size):
        row_j = np.s_[..., j : j + 1, :]
        column = views.subscript(cov, np.s_[..., j : j + 1])
        jitter = _RELATIVE_JITTER * views.subscript(column, row_j) + _ABSOLUTE_JITTER
        for earlier in columns:
            column = column - earlier * views.subscript(earlier, row_j)
        pivot = apply("sqrt", views.subscript(column, row_j) + jitter)
        columns.append(where(row_numbers > j, column / pivot, where(row_numbers == j, pivot, 0.0)))
    return views.join(columns, -1)
