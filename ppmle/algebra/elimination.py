"""Solves a small square system by operations that a loop's tape has."""

import numpy as np

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant
from ppmle.algebra.views import concat, join, reshape, subscript, take


def eliminate(a: Node, b: Node) -> tuple[Node, Node]:
    """Return the solution of a x = b, for a (n, n) and b (n, k), and the determinant of a.

    This is Gauss-Jordan elimination with partial pivoting. Either pivot gives the same function, so
    the choice is a seam, and makes no corner.
    """
    size = a.shape[0]
    both = join([a, b], 1)
    rows = [subscript(both, i) for i in range(size)]
    determinant = constant(1.0)
    for i in range(size):
        for other in range(i + 1, size):
            squares = [apply("square", take(rows[k], i)) for k in (i, other)]
            is_larger = apply("seam", squares[0] - squares[1])
            upper = where(is_larger, rows[other], rows[i])
            rows[other] = where(is_larger, rows[i], rows[other])
            rows[i] = upper
            determinant = where(is_larger, -determinant, determinant)
        pivot = take(rows[i], i)
        determinant = determinant * pivot
        unit = rows[i] / pivot
        rows = [unit if k == i else row - take(row, i) * unit for k, row in enumerate(rows)]
    return subscript(reshape(concat(rows), both.shape), np.s_[:, size:]), determinant
