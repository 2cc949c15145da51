"""A rule's estimate of the log-integral at a batch of points, with its exact derivatives.

The estimate is G(u, m, A), where the mode m and the curvature A both move with u. Its gradient is
that of the Lagrangian G + w·A + v·∂f/∂z, where w = ∂G/∂A and v makes it stationary in m. Its
Hessian is the Lagrangian's too, along the directions in which m and A follow u. So the derivatives
are those of the approximation itself, whether it has one node or a thousand.

This is the adjoint method, which Kristensen et al. (2016, "TMB: automatic differentiation and
Laplace approximation") use for the gradient with one node.

In the shapes, k counts directions, K nodes and B the members of the batch.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.modes import Modes
from ppmle.numerics.integration.rules import GaussHermite, Laplace, QuadratureRule

CHUNK_SIZE = 60_000  # the elements to aim for in one intermediate array, so that it stays in cache
_NO_SHARE = 1e-15  # of a group's integral: too little to show in a derivative


class ModeTangents(NamedTuple):
    """Directions in u, and the derivatives along them as the mode follows."""

    du: Array  # (k, 1, B, p)
    d_mode: Array  # (k, 1, B, n)
    d_matrix: Array  # (k, B, entries)
    d_values: Array  # of f at the mode (k, 1, B, groups)


class _NodeSum(NamedTuple):
    shares: Array  # each node's share of the integral (K, B, groups)
    log_integral: Array  # (B, groups)


class _Lagrangian(NamedTuple):
    gradient: Array  # in u (B, p)
    moments: Array  # as the rule defines them
    w: Array  # the multiplier of A (B, entries)
    v: Array  # the multiplier of ∂f/∂z (B, n)


class Expansion:
    """One quadrature rule, centred on the modes at a batch of parameters.

    Parameters
    ----------
    joint
        The density to integrate.
    u, data_index
        The parameters (B, p), and the data set of each (B,).
    modes
        The conditional modes there.
    points
        The number of points in every dimension, or in each; 1 is the Laplace approximation.
    copies
        How often each group counts (B, groups) in ``gradient`` and ``curvature``; by default, once.
    """

    def __init__(
        self,
        joint: Joint,
        u: Array,
        data_index: Array,
        modes: Modes,
        points: int | tuple[int, ...],
        copies: Array | None = None,
    ) -> None:
        self.joint = joint
        self.structure = joint.structure
        self.density = joint.at(u, data_index)
        self.modes = modes
        self._copies = np.ones(modes.values.shape) if copies is None else copies
        self.rule: QuadratureRule
        if np.prod(points) == 1:
            self.rule = Laplace(self.structure, modes.matrix, self.factor)
        else:
            self.rule = GaussHermite(self.structure, modes.matrix, points)

    def values(self) -> Array:
        """Return the log-integral of each group (B, groups); -inf where there is none."""
        return self._node_sum.log_integral

    def gradient(self) -> Array:
        """Return the gradient in u (B, p) of the sum of ``values``."""
        return self._lagrangian.gradient

    def mode_tangents(self, basis: Array) -> ModeTangents:
        """Return how the mode follows u along the columns of ``basis`` (B, p, k).

        ∂f/∂z stays zero at the mode, so dm = A⁻¹ (∂²f/∂z∂u) du.
        """
        du = basis.transpose(2, 0, 1)[:, None]
        mode = self.modes.z[None]
        unweighted = np.ones(self.modes.values.shape)
        still = np.zeros_like(mode[None])
        d_values, _, d_gradient = self.density.gradients_along(mode, unweighted, du, still)
        d_mode = self.factor.solve(d_gradient)
        d_matrix = self.density.matrix_along(mode, du, d_mode)[:, 0]
        return ModeTangents(du, d_mode, d_matrix, d_values)

    def scores(self, basis: Array) -> Array:
        """Return each group's derivatives (B, groups, k) along the columns of ``basis``."""
        du, d_mode, d_matrix, _ = self.mode_tangents(basis)
        d_root = self.rule.root_along(d_matrix)
        logdet_gradient = self.rule.matrix_gradient(self.rule.zero_moments)
        scores = self.structure.totals(logdet_gradient * d_matrix)
        for nodes, z, shares in self._weighted_nodes(len(du)):
            dz = d_mode + self.rule.offsets_along(nodes, d_root)
            scores += (shares * self.density.values_along(z, du, dz)).sum(1)
        return scores.transpose(1, 2, 0)

    def curvature(self, basis: Array) -> Array:
        """Return W'HW (B, k, k) for a basis W (B, p, k).

        The second derivative of the logarithm of a weighted sum is the mean of its terms' second
        derivatives plus the covariance of their first, with the nodes' shares as probabilities.
        """
        _, moments, w, v = self._lagrangian
        du, d_mode, d_matrix, d_at_mode = self.mode_tangents(basis)
        d_root = self.rule.root_along(d_matrix)

        # The multipliers' terms, and the rule's own curvature in A.
        d_in_u, d_in_z = self.density.vjp_along(self.modes.z[None], w, v, du, d_mode)
        d_w = self._by_entry * self.rule.matrix_gradient_along(moments, d_matrix)
        hessian = _inner_products(d_mode, d_in_z)
        hessian += _inner_products(d_matrix[:, None], d_w[:, None])

        mean = np.zeros(d_at_mode.shape)
        for nodes, z, shares in self._weighted_nodes(len(du)):
            dz = d_mode + self.rule.offsets_along(nodes, d_root)
            counted = self._copies * shares
            d_values, d_by_u, d_by_z = self.density.gradients_along(z, counted, du, dz)
            d_in_u = d_in_u + d_by_u.sum(1, keepdims=True)
            centred = d_values - d_at_mode  # so that the covariance keeps its digits
            hessian += _inner_products(dz, d_by_z) + _inner_products(centred, counted * centred)
            mean += (shares * centred).sum(1, keepdims=True)
        hessian -= _inner_products(mean, self._copies * mean)

        # A coordinate with no second derivative spoils only the directions that move it.
        undefined = ~np.isfinite(d_in_u)
        hessian += _inner_products(du, np.where(undefined, 0.0, d_in_u))
        moves = du != 0
        hessian[_inner_products(moves.astype(float), undefined.astype(float)) > 0] = np.nan
        return (hessian + hessian.mT) / 2

    @cached_property
    def factor(self) -> Factor:
        """The factors of A."""
        return Factor(self.structure.plan, self.modes.matrix)

    @property
    def _by_entry(self) -> Array:
        """How often each entry of A counts."""
        return self._copies[:, self.structure.group[self.structure.rows]]

    @cached_property
    def _nodes_with_shares(self) -> Array:
        """The nodes that count in some group. Most of a fine grid's, in its corners, do not."""
        return np.flatnonzero(~(self._node_sum.shares < _NO_SHARE).all((1, 2)))

    def _nodes(self, chosen: Array, directions: int = 1) -> Iterator[tuple[Array, Array]]:
        """Yield some nodes a chunk at a time, with their z (K, B, n)."""
        elements_per_node = self.joint.width * len(self.modes.z) * directions
        count = max(1, CHUNK_SIZE // elements_per_node)
        for first in range(0, len(chosen), count):
            nodes = chosen[first : first + count]
            yield nodes, self.modes.z + self.rule.offsets(nodes)

    def _weighted_nodes(self, directions: int = 1) -> Iterator[tuple[Array, Array, Array]]:
        """Yield chunks of nodes with their z and their shares."""
        for nodes, z in self._nodes(self._nodes_with_shares, directions):
            shares = self._node_sum.shares[nodes]
            # Derivatives may overflow at a node that has no share, so it moves to the mode.
            has_share = shares[..., self.structure.group] > 0
            yield nodes, np.where(has_share, z, self.modes.z), shares

    @cached_property
    def _node_sum(self) -> _NodeSum:
        modes = self.modes
        if self.rule.count == 1:
            return _NodeSum(np.ones((1, *modes.values.shape)), modes.laplace)
        chunks = self._nodes(np.arange(self.rule.count))
        log_terms = np.concatenate(
            [self.density.values(z) + self.rule.log_weights(nodes) for nodes, z in chunks]
        )
        log_terms[np.isnan(log_terms)] = -np.inf
        largest = log_terms.max(0)
        terms = np.exp(log_terms - largest)
        total = terms.sum(0)
        # The Laplace approximation, less f at the mode, is the part of G outside the sum.
        log_integral = modes.laplace + (largest - modes.values) + np.log(total)
        return _NodeSum(terms / total, np.where(np.isfinite(log_integral), log_integral, -np.inf))

    @cached_property
    def _lagrangian(self) -> _Lagrangian:
        # The partial derivatives of G in u and in m.
        in_u = np.zeros(1)
        in_z = np.zeros(self.modes.z.shape)
        moments = np.zeros(1)
        per_copy = np.where(self._copies > 0, self._copies, 1.0)[:, self.structure.group]
        for nodes, z, shares in self._weighted_nodes():
            by_u, by_z = self.density.gradients(z, self._copies * shares)
            in_u = in_u + by_u.sum(0)
            in_z = in_z + by_z.sum(0)
            moments = moments + self.rule.moments(nodes, by_z / per_copy)

        mode = self.modes.z
        w = self._by_entry * self.rule.matrix_gradient(moments)
        if not self.joint.quadratic:
            _, through_matrix = self.density.vjp(mode, w, np.zeros_like(mode))
            in_z = in_z + through_matrix
        v = self.factor.solve(in_z)
        through_multipliers, _ = self.density.vjp(mode, w, v)
        return _Lagrangian(in_u + through_multipliers, moments, w, v)


def _inner_products(a: Array, b: Array) -> Array:
    """Return the inner products (B, k, k) between the directions of two arrays (k, K, B, ·)."""
    return (a.transpose(1, 2, 0, 3) @ b.transpose(1, 2, 3, 0)).sum(0)
