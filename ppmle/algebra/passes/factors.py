"""Skips the Cholesky factorisation of a matrix that was made from its factor.

PyMC turns ``chol=L`` into the covariance L L', and its density factorises that again, which costs
more than the rest of the density and squares the condition number.
"""

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.logarithms import SignTest
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import reshape, subscript, swap


def with_known_factors(x: Node, positive: SignTest) -> Node:
    """Return ``x`` with L for each cholesky(L L') whose L is itself a Cholesky factor."""
    factors = {node: _factor(node, positive) for node in walk([x]) if node.op == "cholesky"}
    known = {node: factor for node, factor in factors.items() if factor is not None}
    return substitute([x], known)[0] if known else x


def _factor(node: Node, positive: SignTest) -> Node | None:
    (product,) = node.args
    if product.op == "reshape":
        (product,) = product.args
    if product.op != "matmul":
        return None
    factor, other = product.args
    if factor.shape[-2:] != node.shape[-2:] or other is not swap(factor):
        return None
    size = node.shape[-1]
    above = subscript(factor, (..., *np.triu_indices(size, 1)))
    diagonal = subscript(factor, (..., *np.diag_indices(size)))
    return reshape(factor, node.shape) if above.number == 0 and positive(diagonal) else None
