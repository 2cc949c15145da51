"""A rule's estimate of the log-integral at a batch of points, with its exact derivatives.

The estimate is G(u, m, A), where the mode m and the curvature A both move with u. Its gradient is
that of the Lagrangian G + w·A + v·∂f/∂z, where w = ∂G/∂A and v makes it stationary in m. Its
Hessian is the Lagrangian's too, along the directions in which m and A follow u. So the derivatives
are those of the approximation itself, whether it has one node or a thousand.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.integration.elimination import Factor
from ppmle.numerics.integration.joint import Joint
from ppmle.numerics.integration.modes import Modes
from ppmle.numerics.integration.rules import GaussHermite, Laplace

PIECE = 60_000  # the elements to aim for in one intermediate array


class Expansion:
    """The nodes about the modes: ``points`` of them in each dimension."""

    def __init__(
        self, joint: Joint, u: Array, data_index: Array, modes: Modes, points: int
    ) -> None:
        self.joint, self.given, self.modes = joint, joint.at(u, data_index), modes
        self.structure = joint.structure
        self.rule = (
            Laplace(self.structure, modes.matrix, self._factor)
            if points == 1
            else GaussHermite(self.structure, modes.matrix, points)
        )

    @cached_property
    def _factor(self) -> Factor:
        return Factor(self.structure.plan, self.modes.matrix)

    def _nodes(self, columns: int = 1) -> Iterator[tuple[slice, Array]]:
        """Yield the nodes a few at a time, with their z."""
        count = max(1, PIECE // (self.joint.width * len(self.modes.z) * columns))
        for first in range(0, self.rule.count, count):
            nodes = slice(first, first + count)
            yield nodes, self.modes.z + self.rule.offsets(nodes)

    @cached_property
    def _shares(self) -> tuple[Array, Array]:
        """Each node's share of the integral (K, B, groups), and the logarithm of the whole."""
        if self.rule.count == 1:
            return np.ones((1, *self.modes.values.shape)), self.modes.laplace
        logs = np.concatenate(
            [self.given.values(z) + self.rule.log_weights(nodes) for nodes, z in self._nodes()]
        )
        logs[np.isnan(logs)] = -np.inf
        top = logs.max(0)
        terms = np.exp(logs - top)
        whole = self.modes.laplace + (top - self.modes.values) + np.log(terms.sum(0))
        return terms / terms.sum(0), np.where(np.isfinite(whole), whole, -np.inf)

    def values(self) -> Array:
        """Return the log-integral of each group (B, groups)."""
        return self._shares[1]

    def _weighted(self, columns: int = 1) -> Iterator[tuple[slice, Array, Array]]:
        """Yield nodes with their shares. One that has none, and may overflow, moves to the mode."""
        for nodes, z in self._nodes(columns):
            shares = self._shares[0][nodes]
            yield nodes, np.where(shares[..., self.structure.group] > 0, z, self.modes.z), shares

    @cached_property
    def _adjoints(self) -> tuple[Array, Array, Array, Array]:
        """The gradient, the rule's moments, and the multipliers w and v."""
        in_u, in_z, moments = np.zeros((3, 1))
        for nodes, z, shares in self._weighted():
            by_u, by_z = self.given.slopes(z, shares)
            in_u, in_z = in_u + by_u.sum(0), in_z + by_z.sum(0)
            moments = moments + self.rule.moments(nodes, by_z)
        mode, w = self.modes.z, self.rule.pull(moments)
        if not self.joint.quadratic:
            in_z = in_z + self.given.pulls(mode, w, np.zeros_like(mode))[1]
        v = self._factor.solve(in_z)
        return in_u + self.given.pulls(mode, w, v)[0], moments, w, v

    def gradient(self) -> Array:
        return self._adjoints[0]

    def following(self, basis: Array) -> tuple[Array, Array, Array, Array]:
        """Return the directions in u and m (k, 1, B, ·), in A (k, B, ·), and in f at the mode."""
        du, mode = basis.transpose(2, 0, 1)[:, None], self.modes.z[None]
        ones = np.ones(self.modes.values.shape)
        level, _, pushed = self.given.slopes_along(mode, ones, du, np.zeros_like(mode[None]))
        dm = self._factor.solve(pushed)
        return du, dm, self.given.matrix_along(mode, du, dm)[:, 0], level

    def scores(self, basis: Array) -> Array:
        """Return each group's derivatives (B, groups, k) along the columns of ``basis``."""
        du, dm, moved, _ = self.following(basis)
        change = self.rule.change(moved)
        found = self.structure.totals(self.rule.pull(self.rule.no_moments) * moved)
        for nodes, z, shares in self._weighted(len(du)):
            dz = dm + self.rule.offsets(nodes, change)
            found += (shares * self.given.values_along(z, du, dz)).sum(1)
        return found.transpose(1, 2, 0)

    def curvature(self, basis: Array) -> Array:
        """Return W'HW (B, k, k) for a basis W (B, p, k)."""
        _, moments, w, v = self._adjoints
        du, dm, moved, level = self.following(basis)
        change = self.rule.change(moved)
        in_u, in_z = self.given.pulls_along(self.modes.z[None], w, v, du, dm)
        found = _products(dm, in_z)
        found += _products(moved[:, None], self.rule.pull_along(moments, moved)[:, None])
        mean = np.zeros(level.shape)
        for nodes, z, shares in self._weighted(len(du)):
            dz = dm + self.rule.offsets(nodes, change)
            values, by_u, by_z = self.given.slopes_along(z, shares, du, dz)
            in_u = in_u + by_u.sum(1, keepdims=True)
            spread = values - level  # centred, so that the variance keeps its digits
            found += _products(dz, by_z) + _products(spread, shares * spread)
            mean += (shares * spread).sum(1, keepdims=True)
        found -= _products(mean, mean)
        # A coordinate with no second derivative spoils only the directions that move it.
        spoilt = ~np.isfinite(in_u)
        found += _products(du, np.where(spoilt, 0.0, in_u))
        found[_products(1.0 * (du != 0), 1.0 * spoilt) > 0] = np.nan
        return (found + found.mT) / 2


def _products(a: Array, b: Array) -> Array:
    """Return the inner products (B, k, k) between the directions of two arrays (k, K, B, ·)."""
    return (a.transpose(1, 2, 0, 3) @ b.transpose(1, 2, 3, 0)).sum(0)
