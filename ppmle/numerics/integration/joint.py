"""All that the integration knows of a model: a joint log-density f(u, z), and its sparsity.

The n latent coordinates z fall into independent groups, and f is a sum over them. A is minus the
Hessian of f in z, held as ``elimination`` holds a matrix. Every array has the batch axis B just
before its last; further axes before that, for nodes and for directions, broadcast.
"""

from typing import Protocol

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Elimination, adder


class Structure:
    """The group of each latent coordinate, and the entries of A below its diagonal.

    A group may have no coordinate: it is then a row of data that depends on none.
    """

    def __init__(self, groups: int, group: Array, rows: Array, columns: Array) -> None:
        self.groups, self.group, self.size = groups, group, len(group)
        self.plan = Elimination(self.size, rows, columns)
        self.rows, self.columns = (np.r_[np.arange(self.size), x] for x in (rows, columns))
        self.dimensions = np.bincount(group, minlength=groups)
        self.slot = ranks(group)
        # How many times each entry occurs in the full matrix.
        self.copies = np.where(self.rows == self.columns, 1.0, 2.0)
        self._members = {len(x): adder(x, groups) for x in (group, group[self.rows])}

    def totals(self, x: Array) -> Array:
        """Sum, within each group, a value for each coordinate or for each entry of A."""
        sums = self._members[x.shape[-1]] @ x.reshape(-1, x.shape[-1]).T
        return sums.T.reshape(*x.shape[:-1], self.groups)


def ranks(labels: Array) -> Array:
    """Number the occurrences of each label from zero, in order."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    found = np.empty(len(labels), np.intp)
    found[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return found


class Conditional(Protocol):
    """The joint density at a batch of parameters. A pair (du, dz) is a direction in (u, z)."""

    def start(self) -> Array:
        """Return a z to start from."""

    def values(self, z: Array) -> Array:
        """Return f for each group."""

    def local(self, z: Array) -> list[Array]:
        """Return f for each group, its gradient in z, and A."""

    def slopes(self, z: Array, weights: Array) -> list[Array]:
        """Return the gradients in u and z of the groups' values, weighted and summed."""

    def values_along(self, z: Array, du: Array, dz: Array) -> Array:
        """Return the derivative of ``values``."""

    def slopes_along(self, z: Array, weights: Array, du: Array, dz: Array) -> list[Array]:
        """Return the derivatives of ``values`` and of the two ``slopes``."""

    def matrix_along(self, z: Array, du: Array, dz: Array) -> Array:
        """Return the derivative of A."""

    def pulls(self, z: Array, w: Array, v: Array) -> list[Array]:
        """Return the gradients in u and z of w·A + v·∂f/∂z."""

    def pulls_along(self, z: Array, w: Array, v: Array, du: Array, dz: Array) -> list[Array]:
        """Return the derivatives of the two ``pulls``."""

    def noise(self, z: Array) -> Array:
        """Return the standard deviation of the rounding error in f (B,)."""


class Joint(Protocol):
    """A joint density with its data.

    Attributes
    ----------
    quadratic
        Whether A is free of z, so that the Laplace approximation is exact.
    kinked
        The coordinates of u in which the gradient may jump, whatever z is.
    cost, width
        Roughly, the operations in one value, and the elements in the largest array on the way.
    """

    structure: Structure
    quadratic: bool
    nonsmooth: Array
    cost: float
    width: int

    def at(self, u: Array, data_index: Array) -> Conditional:
        """Hold the parameters at ``u`` (B, p)."""
