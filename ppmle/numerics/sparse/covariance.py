"""The covariance of all the coordinates, without its p × p array.

The inverse of the information is RR' + A⁻¹. R (p, k) is the root of the common coordinates'
covariance, with the effects following. A is the information in the effects given the common ones,
and is held as its sparse factors.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.sparse.factors import Factors

Slopes = Callable[[Array], Array]  # the derivatives (M, k) of some quantities along a basis (p, k)

_NUMBERS_AT_ONCE = 4_000_000  # in one block of directions, or of slopes along them
_POINTS = (64, 256)  # the fewest and the most: each is as long as the coordinates are many
_DECODED = 1e-9  # relative: how well the slopes that were read off must predict another
_NUMBERS_IN_GRADIENTS = 100_000_000  # those of single quantities, beyond which a sweep is as quick


@dataclass(frozen=True)
class SparseCovariance:
    """RR' + A⁻¹. The rows of coordinates that are not regular are zero.

    Attributes
    ----------
    shared
        R (p, k).
    effects, colours
        The positions (e,) of the effects, and a colour for each: no row reads two of one colour.
    """

    shared: Array
    effects: Array
    colours: Array
    factors: Factors

    @property
    def size(self) -> int:
        """The number of coordinates, p."""
        return len(self.shared)

    def _embedded(self, steps: Array) -> Array:
        """Return steps (e, k) of the effects as steps (p, k) of all the coordinates."""
        whole = np.zeros((self.size, steps.shape[1]))
        whole[self.effects] = steps
        return whole

    def times(self, gradients: Array) -> Array:
        """Return the covariance times some columns (p, k)."""
        own = self._embedded(self.factors.solve(gradients[self.effects]))
        return self.shared @ (self.shared.T @ gradients) + own

    def effect_steps(self, z: Array) -> Array:
        """Turn standard normal draws (e, k) into draws (p, k) given the common coordinates."""
        return self._embedded(self.factors.root_times(z))

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        """Return normal draws (p, count) about zero."""
        steps = self.shared @ rng.standard_normal((self.shared.shape[1], count))
        return steps + self.effect_steps(rng.standard_normal((len(self.effects), count)))

    @np.errstate(all="ignore")
    def points(
        self, problem: Problem, u: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return about ``count`` antithetic draws (N, p) around ``u`` (1, p), and equal weights.

        They are normal on the log scale of a bounded coordinate. In so many dimensions, weighting
        them by the likelihood would leave only one.
        """
        steps = self.draws(int(np.clip(count, *_POINTS)) // 2, rng).T
        transform = LogTransform.at(u, problem.lower, problem.upper)
        points = np.vstack([transform.move(side[None])[0] for side in (steps, -steps)])
        return points, np.full(len(points), 1 / len(points))

    def carried(self, jacobian: Array) -> Array:
        """Return a root of the covariance of quantities with this Jacobian (M, p)."""
        own = self.factors.slopes(jacobian.T[self.effects]).T * np.sqrt(self.factors.weights)
        return np.hstack([jacobian @ self.shared, own[:, own.any(0)]])

    def root_operator(self) -> LinearOperator:
        """Return a root with no idle column, as something that can only multiply."""
        shared = self.shared[:, self.shared.any(0)]
        weights = self.factors.weights
        used = np.flatnonzero(weights)

        def times(z: Array) -> Array:
            z = z.reshape(len(z), -1)
            lengths = np.zeros((len(weights), z.shape[1]))
            lengths[used] = z[shared.shape[1] :]
            return shared @ z[: shared.shape[1]] + self.effect_steps(lengths)

        def transpose_times(gradients: Array) -> Array:
            gradients = gradients.reshape(self.size, -1)
            own = self.factors.slopes(gradients[self.effects]) * np.sqrt(weights)[:, None]
            return np.vstack([shared.T @ gradients, own[used]])

        shape = (self.size, shared.shape[1] + len(used))
        return LinearOperator(shape, times, transpose_times, times, float, transpose_times)

    def dense_root(self) -> Array:
        """Return a root (p, p)."""
        return np.hstack([self.shared, self.effect_steps(np.eye(len(self.effects)))])

    @np.errstate(all="ignore")
    def effect_variances(
        self, slopes: Slopes, gradients: Callable[[Array], Array] | None = None
    ) -> Array:
        """Return the variances (M,) of some quantities, given the common coordinates.

        A quantity that reads one effect of each colour at most costs next to nothing. The others
        need their ``gradients`` (K, p), asked for by position, or else a sweep over the effects.
        """
        jacobian, is_known = self._read_jacobian(slopes)
        variances = self.factors.variances(jacobian)
        unknown = np.flatnonzero(~is_known)
        if gradients is not None and len(unknown) * self.size <= _NUMBERS_IN_GRADIENTS:
            for some in chunks(unknown, self.size):
                along = self.factors.slopes(gradients(some).T[self.effects])
                variances[some] = self.factors.weights @ along**2
        elif unknown.size:
            variances[unknown] = self._sweep(slopes, len(variances))[unknown]
        return variances

    def _read_jacobian(self, slopes: Slopes) -> tuple[sparse.csr_array, Array]:
        """Return the Jacobian (M, e) in the effects, and which of its rows are right.

        The effects of one colour move together, first by one and then by their own numbers. The
        ratio of the two slopes names the effect that a quantity reads, and a random step checks it.
        """
        size = len(self.effects)
        free = self.factors.free
        numbers = np.arange(1.0, size + 1)
        trial = np.random.default_rng(0).uniform(1, 2, size) * free
        expected = slopes(self._embedded(trial[:, None]))[:, 0]
        jacobian = sparse.csr_array((len(expected), size))
        for colour in np.unique(self.colours[free]):
            seed = (self.colours == colour) & free
            slope, numbered = slopes(self._embedded(np.c_[seed, seed * numbers])).T
            named = np.rint(numbered / slope)
            rows = np.flatnonzero((named >= 1) & (named <= size))
            places = (rows, named[rows].astype(int) - 1)
            jacobian = jacobian + sparse.csr_array((slope[rows], places), jacobian.shape)
        is_right = np.abs(jacobian @ trial - expected) <= _DECODED * (abs(jacobian) @ trial)
        # A slope that is not finite stays so, however it is taken.
        is_lost = ~np.isfinite(expected)
        lost = (np.flatnonzero(is_lost), np.full(is_lost.sum(), free.argmax()))
        undefined = sparse.csr_array((np.full(is_lost.sum(), np.nan), lost), jacobian.shape)
        return jacobian + undefined, is_right | is_lost

    def _sweep(self, slopes: Slopes, count: int) -> Array:
        """Add up the squared slopes of ``count`` quantities along every column of the root."""
        size = len(self.effects)
        variances = np.zeros(count)
        for some in chunks(np.flatnonzero(self.factors.weights), max(count, self.size)):
            along = slopes(self.effect_steps((np.arange(size)[:, None] == some).astype(float)))
            variances += np.vecdot(along, along)
        return variances


def chunks(positions: Array, numbers_each: int) -> list[Array]:
    """Split positions into runs that fit in memory, if each takes so many numbers."""
    length = max(_NUMBERS_AT_ONCE // max(numbers_each, 1), 1)
    return [positions[first : first + length] for first in range(0, len(positions), length)]
