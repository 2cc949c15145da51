"""The moments of the score by quadrature, for any variable whose rows are single numbers.

There are B points, k directions, R distinct rows and K nodes of the quadrature.
"""

from collections.abc import Callable

import numpy as np

from ppmle.algebra.derivatives import forward
from ppmle.algebra.evaluation import direction
from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast, reshape
from ppmle.core.likelihood import Array
from ppmle.numerics.quadrature import expectation, recentred
from ppmle.reader.rows.distribution import TracedRows
from ppmle.reader.rows.moments import without_overflow

# From some of the points, values (K, B, 1, R) and their weights, to m factors (m, K, B, 1, R).
Factors = Callable[[slice, Array, Array], Array]

_MOST_ELEMENTS = 500_000  # rows × directions × points at a time, to bound the memory


class IntegratedMoments:
    """The ``ScoreMoments`` of one observed variable."""

    def __init__(self, rows: TracedRows) -> None:
        self._rows = rows
        along = direction(rows.u)
        (first,) = forward([rows.density], {rows.u: along})
        (second,) = forward([first], {rows.u: along})
        flat = [reshape(broadcast(x, rows.shape), (rows.size,)) for x in (first, second)]
        self._programs = [Program([x], [rows.u, rows.y, along]) for x in flat]

    def _derivatives(self, order: int, u: Array, basis: Array, y: Array, weight: Array) -> Array:
        """Return the log-density's first or second derivatives (k, K, B, 1, R) along the basis."""
        directions = np.moveaxis(basis, -1, 0)[:, None, :, None]
        values = y.reshape(y.shape[:-1] + self._rows.shape)
        program = self._programs[order - 1]
        (found,) = program(u[:, None], values, directions)
        if np.isnan(found).any():
            (found,) = program(u[:, None], values, directions, absorbing=True)
        return without_overflow(np.broadcast_to(found, (len(directions), *y.shape)), weight)

    def _with_score(self, u: Array, basis: Array, weights: Array, factors: Factors) -> Array:
        """Return the sums over rows (B, k, k + m) of E[s s'], and then of E[s × each factor].

        The information always goes along, since it sets the scale for the integrals' accuracy.
        """
        rows = self._rows
        counts = np.broadcast_to(rows.by_distinct_row(weights).sum(1), (len(u), rows.size))
        size = max(1, _MOST_ELEMENTS // (rows.size * basis.shape[-1]))
        batches = [slice(first, first + size) for first in range(0, len(u), size)]
        return np.concatenate([self._integrate(u, basis, counts, factors, x) for x in batches])

    def _integrate(
        self, u: Array, basis: Array, counts: Array, factors: Factors, batch: slice
    ) -> Array:
        counts = counts[batch, None]

        def summand(y: Array, weight: Array) -> Array:
            weight = weight * counts
            scores = self._derivatives(1, u[batch], basis[batch], y, weight)
            right = np.concatenate([scores, without_overflow(factors(batch, y, weight), weight)])
            products = _by_point(scores * weight) @ _by_point(right).mT
            return np.moveaxis(products, 0, -1)[..., None, None]

        found, accurate = expectation(recentred(self._rows.densities(u[batch])), summand)
        usable = (accurate | (counts == 0)).all((1, 2), keepdims=True)
        return np.where(usable, np.moveaxis(found[..., 0, 0], -1, 0), np.nan)

    def information(self, u: Array, basis: Array, weights: Array) -> Array:
        return self._with_score(u, basis, weights, lambda _, y, __: np.zeros((0, *y.shape)))

    def adjustment(self, u: Array, root: Array, weights: Array) -> Array:
        def trace(batch: slice, y: Array, weight: Array) -> Array:
            first = self._derivatives(1, u[batch], root[batch], y, weight)
            second = self._derivatives(2, u[batch], root[batch], y, weight)
            return (first**2 + second).sum(0, keepdims=True)

        return self._with_score(u, root, weights, trace)[..., -1] / 2

    def covariances(
        self, u: Array, other: Array, basis: Array, weights: Array
    ) -> tuple[Array, Array]:
        def at_other(batch: slice, y: Array, weight: Array) -> Array:
            scores = self._derivatives(1, other[batch], basis[batch], y, weight)
            ratio = self._rows.log_density(u[batch], y) - self._rows.log_density(other[batch], y)
            return np.concatenate([scores, ratio[None]])

        found = self._with_score(u, basis, weights, at_other)
        return found[..., basis.shape[-1] : -1], found[..., -1]


def _by_point(array: Array) -> Array:
    """Rearrange (m, K, B, 1, R) as (B, m, K R)."""
    return np.moveaxis(array, 2, 0).reshape(array.shape[2], len(array), -1)
