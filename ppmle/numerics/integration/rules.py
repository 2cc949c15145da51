"""Where to put the nodes, given the mode m and the curvature A, and how they move with A.

Either rule estimates a group's integral as the sum over nodes x of weight × exp f(m + Cx) × det C,
where CC' is the inverse of A (Liu and Pierce, 1994). The Laplace approximation has the one node
x = 0, and so never needs C itself.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy.special import roots_hermitenorm

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import Structure

_IMAGINARY = 1e-40  # a complex step: the derivative comes with no subtraction, so to full precision
# An integrand that needs many points has a long tail, which the plain rule's nodes reach only as
# the root of their number. So beyond this many, the rule is applied to t, where x = s sinh(t / s).
_MANY, _STRETCH = 40, 5.0


class Laplace:
    """One node, for A of any pattern."""

    count = 1
    no_moments = np.zeros(())

    def __init__(self, structure: Structure, matrix: Array, factor: Factor) -> None:
        self.structure, self.matrix, self.factor = structure, matrix, factor

    def offsets(self, nodes: slice, change: Array | None = None) -> Array:
        """Return Cx for some nodes (K, B, n), or its derivatives (k, K, B, n) as A changes."""
        return np.zeros((1, 1, 1) if change is None else (1, 1, 1, 1))

    def log_weights(self, nodes: slice) -> Array:
        """Return the weights (K, 1, groups), relative to the Laplace approximation's."""
        return np.zeros((1, 1, 1))

    def moments(self, nodes: slice, slopes: Array) -> Array:
        """Sum the products of the weighted gradients in z (K, B, n) and the nodes."""
        return self.no_moments

    def change(self, moved: Array) -> Array:
        """Turn derivatives of A (k, B, entries) into what ``offsets`` needs."""
        return moved

    def pull(self, moments: Array) -> Array:
        """Return the gradient of the logarithm of the estimate in the entries of A."""
        return -self.structure.copies / 2 * self.factor.inverse()

    def pull_along(self, moments: Array, moved: Array) -> Array:
        """Return the derivatives of ``pull`` as A changes, with the moments held."""
        found = np.zeros(moved.shape)
        for k, change in enumerate(moved):
            if change.any():
                stepped = Factor(self.structure.plan, self.matrix + 1j * _IMAGINARY * change)
                found[k] = stepped.inverse().imag / _IMAGINARY
        return -self.structure.copies / 2 * found


@cache
def _grid(points: int, dimensions: int) -> tuple[Array, Array]:
    """Return the nodes (K, d), and their weights (K, d + 1) for a group of each dimension.

    A smaller group is taken to have more coordinates, standard normal and of no effect.
    """
    line, weights = roots_hermitenorm(points)
    index = np.array(list(product(range(points), repeat=dimensions)))
    nodes, logs = line[index], np.log(weights / weights.sum())[index].sum(1, keepdims=True)
    each = nodes**2 / 2
    if points > _MANY:
        each += np.log(np.cosh(nodes / _STRETCH))
        nodes = _STRETCH * np.sinh(nodes / _STRETCH)
    return nodes, logs + np.cumsum(np.c_[np.zeros(len(nodes)), each], 1)


def _inverse_root(blocks: Array) -> Array:
    """Return the upper triangular C with C'AC = I, by Gram-Schmidt; NaN if A is not definite."""
    root = np.zeros(blocks.shape)
    for j in range(blocks.shape[-1]):
        column = -np.einsum("...ik,...lk,...l->...i", root, root, blocks[..., j])
        column[..., j] = 1.0
        root[..., j] = column / np.sqrt((column * blocks[..., j]).sum(-1, keepdims=True))
    return root


class GaussHermite(Laplace):
    """A product grid in each of many small groups."""

    def __init__(self, structure: Structure, matrix: Array, points: int) -> None:
        self.structure, self.size = structure, int(structure.dimensions.max())
        self.nodes, self._logs = _grid(points, self.size)
        self.count = len(self.nodes)
        slot, rows, columns = structure.slot, structure.rows, structure.columns
        self._places = structure.group[rows], slot[rows], slot[columns]
        unused = np.arange(self.size) >= structure.dimensions[:, None]
        self.root = _inverse_root(self._blocks(matrix) + unused[..., None] * np.eye(self.size))
        self.no_moments = np.zeros(self.root.shape)
        self._half = np.tri(self.size) - np.eye(self.size) / 2

    def _blocks(self, matrix: Array) -> Array:
        group, row, column = self._places
        blocks = np.zeros((*matrix.shape[:-1], self.structure.groups, self.size, self.size))
        blocks[..., group, row, column] = blocks[..., group, column, row] = matrix
        return blocks

    def _entries(self, blocks: Array) -> Array:
        return (blocks + blocks.mT)[..., *self._places] * self.structure.copies / 2

    def offsets(self, nodes: slice, change: Array | None = None) -> Array:
        root = self.root if change is None else change
        rows = root[..., self.structure.group, self.structure.slot, :]
        return np.einsum("kd,...bnd->...kbn", self.nodes[nodes], rows)

    def log_weights(self, nodes: slice) -> Array:
        return self._logs[nodes][:, None, self.structure.dimensions]

    def moments(self, nodes: slice, slopes: Array) -> Array:
        found = np.zeros(self.root.shape)
        products = np.einsum("kbn,kd->bnd", slopes, self.nodes[nodes])
        found[:, self.structure.group, self.structure.slot] = products
        return found

    def change(self, moved: Array) -> Array:
        return -self.root @ (self._half * (self.root.mT @ self._blocks(moved) @ self.root)).mT

    def _middle(self, moments: Array) -> Array:
        return self._half * (moments.mT @ self.root + np.eye(self.size))

    def pull(self, moments: Array) -> Array:
        return -self._entries(self.root @ self._middle(moments) @ self.root.mT)

    def pull_along(self, moments: Array, moved: Array) -> Array:
        root, middle, change = self.root, self._middle(moments), self.change(moved)
        outer = change @ (middle + middle.mT) @ root.mT
        return -self._entries(outer + root @ (self._half * (moments.mT @ change)) @ root.mT)
