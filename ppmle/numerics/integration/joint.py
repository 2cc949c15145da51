"""All that the integration knows of a model: a joint log-density f(u, z), and its sparsity.

The n latent coordinates z fall into independent groups, and f is a sum over them. A is minus the
Hessian of f in z, stored as ``elimination`` stores a matrix. Every array has the batch axis B just
before its last; further axes before that, for K nodes and for k directions, broadcast.
"""

from typing import Protocol

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Elimination
from ppmle.numerics.integration.rounds import summing_matrix


class Structure:
    """The independent groups of the latent coordinates, and the sparsity pattern of A.

    Parameters
    ----------
    groups
        The number of groups. One may have no coordinate: it is a row of data that depends on none.
    group
        The group of each coordinate (n,).
    rows, columns
        The entries of A below its diagonal.

    Attributes
    ----------
    size
        The number of coordinates, n.
    plan
        The order in which to factorise A.
    rows, columns
        The position of each stored entry of A, the diagonal first.
    copies
        How many times each stored entry occurs in the full matrix: 1 or 2.
    dimensions
        The number of coordinates in each group.
    slot
        The position of each coordinate within its group.
    """

    def __init__(self, groups: int, group: Array, rows: Array, columns: Array) -> None:
        self.groups = groups
        self.group = group
        self.size = len(group)
        self.plan = Elimination(self.size, rows, columns)
        self.rows = np.r_[np.arange(self.size), rows]
        self.columns = np.r_[np.arange(self.size), columns]
        self.copies = np.where(self.rows == self.columns, 1.0, 2.0)
        self.dimensions = np.bincount(group, minlength=groups)
        self.slot = occurrence_numbers(group)
        # The two lengths are equal only when A is diagonal, and then so are the two matrices.
        self._sum_by_length = {
            self.size: summing_matrix(group, groups),
            len(self.rows): summing_matrix(group[self.rows], groups),
        }

    def totals(self, x: Array) -> Array:
        """Sum ``x`` (..., n) or (..., entries of A) within each group, giving (..., groups)."""
        length = x.shape[-1]
        sums = self._sum_by_length[length] @ x.reshape(-1, length).T
        return sums.T.reshape(*x.shape[:-1], self.groups)


def occurrence_numbers(labels: Array) -> Array:
    """Number the occurrences of each label from zero: [5, 2, 5, 5] gives [0, 0, 1, 2]."""
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    first = np.repeat(np.cumsum(counts) - counts, counts)
    found = np.empty(len(labels), np.intp)
    found[order] = np.arange(len(labels)) - first
    return found


class ConditionalDensity(Protocol):
    """The joint log-density as a function of z, at a batch of parameters u.

    A method ``x_along`` is the Jacobian-vector product of the method ``x``: its derivative in the
    direction (du, dz), with any other arguments constant.
    """

    def start(self) -> Array:
        """Return a z (B, n) from which to search for the mode."""

    def values(self, z: Array) -> Array:
        """Return f for each group (..., B, groups)."""

    def slope(self, z: Array) -> list[Array]:
        """Return f for each group, and its gradient in z."""

    def derivatives(self, z: Array) -> list[Array]:
        """Return f for each group, its gradient in z, and A, as arrays that may be written to."""

    def gradients(self, z: Array, weights: Array) -> list[Array]:
        """Return the gradients in u and in z of the groups' values, weighted and summed."""

    def values_along(self, z: Array, du: Array, dz: Array) -> Array:
        """Return the derivative of ``values``."""

    def gradients_along(self, z: Array, weights: Array, du: Array, dz: Array) -> list[Array]:
        """Return the derivatives of ``values`` and of the two ``gradients``."""

    def matrix_along(self, z: Array, du: Array, dz: Array) -> Array:
        """Return the derivative of A."""

    def vjp(self, z: Array, w: Array, v: Array) -> list[Array]:
        """Return the vector-Jacobian products: the gradients in u and in z of w·A + v·∂f/∂z."""

    def vjp_along(self, z: Array, w: Array, v: Array, du: Array, dz: Array) -> list[Array]:
        """Return the derivatives of the two results of ``vjp``."""

    def noise(self, z: Array) -> Array:
        """Return the standard deviation of the rounding error in f (B,)."""


class Joint(Protocol):
    """A joint log-density with its data.

    Attributes
    ----------
    structure
        Its groups and its sparsity.
    quadratic
        Whether A is free of z, so that the Laplace approximation is exact.
    nonsmooth
        The coordinates of u (p,) in which the gradient may jump, whatever z is.
    cost, width
        Roughly, the operations in one value, and the elements in the largest array on the way.
    """

    structure: Structure
    quadratic: bool
    nonsmooth: Array
    cost: float
    width: int

    def at(self, u: Array, data_index: Array) -> ConditionalDensity:
        """Fix the parameters at ``u`` (B, p), each with its own data set."""
