"""Constructors of Cholesky factors and triangular solves, which every multivariate normal needs."""

import numpy as np

from ppmle.algebra.node import Node, make
from ppmle.algebra.views import with_rank


def cholesky(a: Node) -> Node:
    """Return the lower factor of the matrices in the last two axes; NaN if there is none."""
    return make("cholesky", [a], a.shape)


def solve(a: Node, b: Node, *, lower: bool) -> Node:
    """Solve a x = b for x (..., n, k), reading only one triangle of ``a`` (..., n, n)."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    return make("solve", [with_rank(x, len(shape)) for x in (a, b)], shape, lower)
