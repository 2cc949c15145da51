"""The normal log-density with covariance K = A₁ ⊗ … ⊗ Aₘ + t I, and its first two derivatives.

The factors' eigenvectors diagonalise K, which is never formed. They have
no derivative where two eigenvalues meet, as those of a smooth kernel do near zero, though the
density has. So its derivatives are taken in K, and only written in that basis: with w = K⁻¹ r,

    d log p = -w' dr + (w' dK w - tr K⁻¹ dK) / 2.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.node import Node, make
from ppmle.algebra.primitives.tails import HALF_LOG_TWO_PI
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError

_SIGNATURES = ("(n)->()", "(n)->(n)", "(n),(n)->(n)")  # by the order of the derivative


def kronecker_log_density(residual: Node, variance: Node, factors: Sequence[Node]) -> Node:
    """Return the log-density of each row of ``residual``, where t is ``variance``."""
    rows = residual.shape[:-1]
    shared = views.concat([variance, *factors])
    packed = views.join([residual, views.broadcast(shared, (*rows, shared.size))], len(rows))
    lengths = tuple(factor.shape[-1] for factor in factors)
    return make("opaque", [packed], rows, _Derivative(lengths, 0))


@dataclass(frozen=True)
class _Derivative:
    """The value, the gradient, or the Hessian times a vector, as a ``ForeignFunction``.

    Its arguments pack r, t and the factors, which have these ``lengths``, into one vector.
    """

    lengths: tuple[int, ...]
    order: int

    def __call__(self, *values: Array) -> Array:
        return np.vectorize(self._of_one, [float], signature=_SIGNATURES[self.order])(*values)

    def _of_one(self, packed: Array, *direction: Array) -> Array:
        if not np.isfinite(packed).all():
            return np.full(packed.shape if self.order else (), np.nan)
        basis = _Eigenbasis(*self._unpacked(packed))
        if self.order == 0:
            return basis.value()
        if self.order == 1:
            return basis.gradient()
        return basis.hessian_times(*self._unpacked(*direction))

    def _unpacked(self, packed: Array) -> tuple[Array, float, list[Array]]:
        sizes = [prod(self.lengths), 1, *(n * n for n in self.lengths)]
        residual, variance, *flat = np.split(packed, np.cumsum(sizes)[:-1])
        factors = [x.reshape(n, n) for x, n in zip(flat, self.lengths)]
        return residual.reshape(self.lengths), variance[0], [(x + x.T) / 2 for x in factors]

    def vjp(self, node: Node, position: int, weight: Node) -> Node:
        """Return the gradient, in one argument, of the sum of ``weight`` × ``node``."""
        packed = node.args[0]
        if self.order == 0:
            gradient = make("opaque", [packed], packed.shape, replace(self, order=1))
            return gradient * views.reshape(weight, (*weight.shape, 1))
        if self.order == 2 and position == 0:
            raise ModelError(
                "This needs third derivatives, which so long a KroneckerNormal does not have. "
                "Write it as a pm.MvNormal."
            )
        direction = views.broadcast(weight, packed.shape)
        return make("opaque", [packed, direction], packed.shape, replace(self, order=2))

    def core_ranks(self, position: int) -> tuple[int, int]:
        """Return how many last axes of an argument, and of the result, one row has."""
        return 1, min(self.order, 1)


class _Eigenbasis:
    """One density, with r and w as arrays that have an axis for each factor."""

    def __init__(self, residual: Array, variance: float, factors: Sequence[Array]) -> None:
        decomposed = [np.linalg.eigh(factor) for factor in factors]
        self._axes = range(len(factors))
        self._vectors = [vectors for _, vectors in decomposed]
        self._values = [self._on_axis(values, k) for k, (values, _) in enumerate(decomposed)]
        self._spectrum = self._without() + variance
        self._residual = self._rotated(residual)
        self._w = self._residual / self._spectrum

    def _on_axis(self, vector: Array, k: int) -> Array:
        return np.expand_dims(vector, tuple(j for j in self._axes if j != k))

    def _without(self, *left_out: int) -> Array:
        """Return the eigenvalues of the Kronecker product, with the identity for some factors."""
        product = np.ones([len(vectors) for vectors in self._vectors])
        for k in set(self._axes) - set(left_out):
            product = product * self._values[k]
        return product

    def _rotated(self, x: Array) -> Array:
        for k, vectors in enumerate(self._vectors):
            x = _times(vectors.T, x, k)
        return x

    def _packed(self, by_residual: Array, by_variance: float, by_factors: Sequence[Array]) -> Array:
        """Rotate the parts of a derivative back, and join them."""
        matrices = []
        for k, vectors in enumerate(self._vectors):
            by_residual = _times(vectors, by_residual, k)
            matrices.append((vectors @ by_factors[k] @ vectors.T).ravel())
        return np.concatenate([by_residual.ravel(), [by_variance], *matrices])

    def value(self) -> Array:
        terms = (self._residual * self._w + np.log(self._spectrum)) / 2 + HALF_LOG_TWO_PI
        return -terms.sum()

    def gradient(self) -> Array:
        w = self._w
        by_factors = []
        for k in self._axes:
            others = self._without(k)
            trace = _rows(others / self._spectrum, k).sum(1)
            by_factors.append((_inner(w, w * others, k) - np.diag(trace)) / 2)
        return self._packed(-w, np.sum(w**2 - 1 / self._spectrum) / 2, by_factors)

    def hessian_times(self, residual: Array, variance: float, factors: Sequence[Array]) -> Array:
        """Return the change in the gradient, for these changes in r, t and the factors."""
        w = self._w
        spectrum = self._spectrum
        changes = [vectors.T @ x @ vectors for vectors, x in zip(self._vectors, factors)]
        diagonals = [self._on_axis(np.diag(x), k) for k, x in enumerate(changes)]
        moved = [_times(x, w, k) for k, x in enumerate(changes)]

        # dK w, and the diagonal of dK.
        pushed = variance * w + sum(moved[k] * self._without(k) for k in self._axes)
        d_spectrum = variance + sum(diagonals[k] * self._without(k) for k in self._axes)
        d_w = (self._rotated(residual) - pushed) / spectrum

        by_factors = []
        for k in self._axes:
            others = self._without(k)
            shares = others / spectrum
            half = _inner(d_w, w * others, k)
            change = half + half.T + changes[k] * _inner(shares, shares, k)
            on_diagonal = (d_spectrum - diagonals[k] * others) * shares / spectrum
            for j in set(self._axes) - {k}:
                rest = self._without(j, k)
                change += _inner(w, moved[j] * rest, k)
                on_diagonal -= diagonals[j] * rest / spectrum
            by_factors.append((change + np.diag(_rows(on_diagonal, k).sum(1))) / 2)
        return self._packed(-d_w, np.sum(w * d_w + d_spectrum / spectrum**2 / 2), by_factors)


def _times(matrix: Array, x: Array, axis: int) -> Array:
    """Multiply each vector along an axis by a matrix."""
    return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)


def _rows(x: Array, axis: int) -> Array:
    return np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)


def _inner(x: Array, y: Array, axis: int) -> Array:
    """Return the matrix of sums of x y over every other axis."""
    return _rows(x, axis) @ _rows(y, axis).T
