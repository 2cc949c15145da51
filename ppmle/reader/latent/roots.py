"""Square roots of covariance matrices that stay finite as the matrix becomes singular."""

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node
from ppmle.algebra.triangles import cholesky

_SMALL = 6
# Added to a variance, relatively and absolutely, so that a singular matrix's root has a slope.
_ULPS, _TINY = 2e-15, 1e-100


def covariance_root(cov: Node) -> Node:
    """Return a square L with LL' = ``cov``, in a shape that broadcasts to that of ``cov``."""
    size = cov.shape[-1]
    if views.unbroadcast(cov).shape[-2:] == (size, size):
        cov = views.unbroadcast(cov)
    core = cov
    while core.op == "reshape" and core.args[0].shape[-2:] == (size, size):
        core = core.args[0]
    # PyMC multiplies out the factor that it is given as chol=.
    if (
        core.op == "matmul"
        and core.args[0].shape[-1] == size
        and views.swap(core.args[0]) is core.args[1]
    ):
        return views.reshape(core.args[0], cov.shape)
    for variance, matrix in (core.args, core.args[::-1]) if core.op == "mul" else ():
        if variance.size == 1 and matrix.shape == core.shape and size > _SMALL:
            return apply("sqrt", variance + _TINY) * covariance_root(matrix)
    return _by_columns(cov) if size <= _SMALL else cholesky(cov)


def _by_columns(cov: Node) -> Node:
    """Write out Cholesky's recurrence."""
    size, columns = cov.shape[-1], list[Node]()
    for j in range(size):
        row, column = np.s_[..., j : j + 1, :], views.subscript(cov, np.s_[..., j : j + 1])
        nudge = _ULPS * views.subscript(column, row) + _TINY
        for earlier in columns:
            column = column - earlier * views.subscript(earlier, row)
        pivot, place = apply("sqrt", views.subscript(column, row) + nudge), np.arange(size)[:, None]
        columns.append(where(place > j, column / pivot, where(place == j, pivot, 0.0)))
    return views.join(columns, -1)
