"""Where to put the nodes, given the mode m and the curvature A, and how they move with A.

Adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994) estimates the log-integral of a group of d
coordinates as

    G = log Σ ω(x) exp(f(m + Cx) + |x|² / 2) + log det C + d log(2π) / 2,

where CC' is the inverse of A, and the nodes x and weights ω are those for a standard normal
distribution. The Laplace approximation has the one node x = 0, and so never needs C itself.

G depends on A through C alone. With Φ taking the lower triangle of a matrix and halving its
diagonal, the derivatives follow from that of a Cholesky factor (Murray, 2016):

    dC = -C Φ(C' dA C)',        ∂G/∂A = -C Φ(M'C + I) C', made symmetric.

The moments M are the sum over nodes of ∂f/∂z x', each weighted by its share of the integral.
"""

from functools import cache
from typing import Protocol

import numpy as np
from scipy.special import roots_hermitenorm

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import Structure

# A complex step gives a derivative with no subtraction, so it can be as small as we please (Squire
# and Trapp, 1998).
_COMPLEX_STEP = 1e-40
# An integrand that needs many points has a long tail, which the plain rule's nodes reach only as
# the root of their number. So beyond this many, the rule is applied to t, where x = s sinh(t / s).
_MOST_PLAIN_POINTS = 40
_SINH_SCALE = 5.0  # s, in standard deviations: the bulk of the integrand is hardly stretched


class QuadratureRule(Protocol):
    """The nodes of a rule for a batch of matrices A, and its derivatives in A.

    ``nodes`` picks K of the nodes, and ``d_matrix`` (k, B, entries) holds k directions for A.

    Attributes
    ----------
    count
        The number of nodes.
    zero_moments
        Moments that are all zero, with which ``matrix_gradient`` is that of log det C.
    """

    count: int
    zero_moments: Array

    def offsets(self, nodes: Array) -> Array:
        """Return Cx (K, B, n)."""

    def log_weights(self, nodes: Array) -> Array:
        """Return log ω(x) + |x|² / 2 (K, 1, groups)."""

    def moments(self, nodes: Array, gradients: Array) -> Array:
        """Return these nodes' part of M, given their weighted gradients in z (K, B, n)."""

    def root_along(self, d_matrix: Array) -> Array:
        """Return the derivatives of C, for ``offsets_along``."""

    def offsets_along(self, nodes: Array, d_root: Array) -> Array:
        """Return the derivatives of Cx (k, K, B, n)."""

    def matrix_gradient(self, moments: Array) -> Array:
        """Return the gradient of G in the stored entries of A (B, entries)."""

    def matrix_gradient_along(self, moments: Array, d_matrix: Array) -> Array:
        """Return the derivatives of ``matrix_gradient`` (k, B, entries), with M constant."""


class Laplace:
    """The ``QuadratureRule`` with one node, for A of any pattern. Here ∂G/∂A = -A⁻¹ / 2."""

    count = 1
    zero_moments: Array = np.zeros(())

    def __init__(self, structure: Structure, matrix: Array, factor: Factor) -> None:
        self.structure = structure
        self.matrix = matrix
        self.factor = factor

    def offsets(self, nodes: Array) -> Array:
        return np.zeros((1, 1, 1))

    def log_weights(self, nodes: Array) -> Array:
        return np.zeros((1, 1, 1))

    def moments(self, nodes: Array, gradients: Array) -> Array:
        return self.zero_moments

    def root_along(self, d_matrix: Array) -> Array:
        return np.zeros(())  # never used: the one node stays at the mode

    def offsets_along(self, nodes: Array, d_root: Array) -> Array:
        return np.zeros((1, 1, 1, 1))

    def matrix_gradient(self, moments: Array) -> Array:
        return -self.structure.copies / 2 * self.factor.inverse()

    def matrix_gradient_along(self, moments: Array, d_matrix: Array) -> Array:
        d_inverse = np.zeros(d_matrix.shape)
        for k, direction in enumerate(d_matrix):
            if direction.any():
                stepped = self.matrix + 1j * _COMPLEX_STEP * direction
                factor = Factor(self.structure.plan, stepped, real=self.factor)
                d_inverse[k] = factor.inverse().imag / _COMPLEX_STEP
        return -self.structure.copies / 2 * d_inverse


class GaussHermite:
    """The ``QuadratureRule`` with a product grid in each of many small groups.

    Every group is padded to the d dimensions of the largest, with coordinates that are standard
    normal and of no effect, so that one grid serves them all.

    Parameters
    ----------
    structure
        The groups, and the pattern of A.
    matrix
        The entries of A (B, entries).
    points
        The number of points in every dimension, or in each.

    Attributes
    ----------
    nodes
        The nodes x (count, d).
    root
        The upper triangular C of each group (B, groups, d, d).
    """

    def __init__(self, structure: Structure, matrix: Array, points: int | tuple[int, ...]) -> None:
        self.structure = structure
        self.size = int(structure.dimensions.max())
        self.nodes, self._log_weights = _product_grid(
            tuple(np.broadcast_to(points, self.size).tolist())
        )
        self.count = len(self.nodes)
        # The group, row and column of each stored entry of A, among the groups' square blocks.
        self._places = (
            structure.group[structure.rows],
            structure.slot[structure.rows],
            structure.slot[structure.columns],
        )
        is_padding = np.arange(self.size) >= structure.dimensions[:, None]
        padding = np.where(is_padding[..., None], np.eye(self.size), 0.0)
        self.root = _inverse_root(self._blocks(matrix) + padding)
        self.zero_moments: Array = np.zeros(self.root.shape)
        self._phi_mask = np.tri(self.size) - np.eye(self.size) / 2

    def offsets(self, nodes: Array) -> Array:
        return self._times_nodes(self.root, nodes)

    def log_weights(self, nodes: Array) -> Array:
        return self._log_weights[nodes][:, None, self.structure.dimensions]

    def moments(self, nodes: Array, gradients: Array) -> Array:
        moments = np.zeros(self.root.shape)
        products = np.einsum("kbn,kd->bnd", gradients, self.nodes[nodes])
        moments[:, self.structure.group, self.structure.slot] = products
        return moments

    def root_along(self, d_matrix: Array) -> Array:
        whitened = self.root.mT @ self._blocks(d_matrix) @ self.root
        return -self.root @ self._phi(whitened).mT

    def offsets_along(self, nodes: Array, d_root: Array) -> Array:
        return self._times_nodes(d_root, nodes)

    def matrix_gradient(self, moments: Array) -> Array:
        return -self._gradient_in_entries(self.root @ self._middle(moments) @ self.root.mT)

    def matrix_gradient_along(self, moments: Array, d_matrix: Array) -> Array:
        middle = self._middle(moments)
        d_root = self.root_along(d_matrix)
        # Once the result is made symmetric, the changes in the two outer factors are one term.
        from_outer = d_root @ (middle + middle.mT) @ self.root.mT
        from_middle = self.root @ self._phi(moments.mT @ d_root) @ self.root.mT
        return -self._gradient_in_entries(from_outer + from_middle)

    def _phi(self, blocks: Array) -> Array:
        return self._phi_mask * blocks

    def _middle(self, moments: Array) -> Array:
        """Return Φ(M'C + I)."""
        return self._phi(moments.mT @ self.root + np.eye(self.size))

    def _times_nodes(self, blocks: Array, nodes: Array) -> Array:
        """Multiply blocks (..., B, groups, d, d) by the nodes, giving (..., K, B, n)."""
        rows = blocks[..., self.structure.group, self.structure.slot, :]
        return np.einsum("kd,...bnd->...kbn", self.nodes[nodes], rows)

    def _blocks(self, matrix: Array) -> Array:
        """Lay out stored entries (..., entries) as symmetric blocks (..., groups, d, d)."""
        group, row, column = self._places
        blocks = np.zeros((*matrix.shape[:-1], self.structure.groups, self.size, self.size))
        blocks[..., group, row, column] = matrix
        blocks[..., group, column, row] = matrix
        return blocks

    def _gradient_in_entries(self, blocks: Array) -> Array:
        """Turn a gradient in the blocks into one in the stored entries."""
        return (blocks + blocks.mT)[..., *self._places] * self.structure.copies / 2


@cache
def _product_grid(points: tuple[int, ...]) -> tuple[Array, Array]:
    """Return the nodes (K, d) and their log-weights (K, d + 1).

    Column j of the weights is for a group of j coordinates: it divides out the normal density in
    those alone, so that the padding integrates to one.
    """
    index = np.indices(points).reshape(len(points), -1)
    lines = [_line(count)[:, own] for count, own in zip(points, index)]
    nodes, log_weights, corrections = np.stack(lines, -1)
    by_size = np.cumsum(np.c_[np.zeros(len(nodes)), corrections], 1)
    return nodes, log_weights.sum(1, keepdims=True) + by_size


def _line(points: int) -> Array:
    """Return the nodes in one dimension, their log-weights, and what divides out the density."""
    nodes, weights = roots_hermitenorm(points)
    corrections = nodes**2 / 2
    if points > _MOST_PLAIN_POINTS:
        corrections += np.log(np.cosh(nodes / _SINH_SCALE))  # the Jacobian, dx/dt
        nodes = _SINH_SCALE * np.sinh(nodes / _SINH_SCALE)
    return np.stack([nodes, np.log(weights / weights.sum()), corrections])


def _inverse_root(blocks: Array) -> Array:
    """Return the upper triangular C with C'AC = I, by Gram-Schmidt; NaN if A is not definite."""
    root = np.zeros(blocks.shape)
    for j in range(blocks.shape[-1]):
        column = -np.einsum("...ik,...lk,...l->...i", root, root, blocks[..., j])
        column[..., j] = 1.0
        root[..., j] = column / np.sqrt((column * blocks[..., j]).sum(-1, keepdims=True))
    return root
