"""Sparse Jacobians from a few directional derivatives.

Elements that no row reads together share a colour, and one derivative serves them all (Curtis,
Powell and Reid, 1974).
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ppmle.algebra.passes.hessians import colours
from ppmle.algebra.patterns import Pattern
from ppmle.core.likelihood import Array


def colouring(pattern: Pattern) -> Array:
    """Return a colour for each element of the vector, of which no row reads any twice."""
    used = pattern.used()
    return colours((used.T @ used).tocsr())


def seeds_of(colour: Array) -> Array:
    """Return a direction (colours, n) for each colour."""
    return 1.0 * (colour == np.arange(colour.max() + 1)[:, None])


def sparse_jacobian(pattern: Pattern, along: Callable[[Array], Array]) -> sparse.csr_array:
    """Return the Jacobian (M, n) of a flat array, given its derivatives (c, M) ``along`` (c, n)."""
    reads = pattern.matrix().tocoo()
    if not reads.nnz:
        return sparse.csr_array(reads.shape)
    colour = colouring(pattern)
    entries = along(seeds_of(colour))[colour[reads.col], reads.row]
    return sparse.csr_array((entries, reads.coords), reads.shape)
