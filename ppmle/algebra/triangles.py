"""Cholesky factors and triangular solves, which every multivariate normal needs."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from ppmle.algebra.node import Node, make
from ppmle.algebra.reductions import matmul, total_to
from ppmle.algebra.views import swap, with_rank

Array = np.ndarray

# Up to this size a whole batch is worked through row by row; above it, matrix by matrix.
_SMALL = 12


def cholesky(a: Node) -> Node:
    """Return the lower factor of the matrices in the last two axes; NaN if there is none."""
    return make("opaque", [a], a.shape, _Cholesky())


def solve(a: Node, b: Node, *, lower: bool) -> Node:
    """Solve a x = b for matrices, reading only one triangle of ``a``."""
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    return make("opaque", [with_rank(x, len(shape)) for x in (a, b)], shape, _Solve(lower))


@dataclass(frozen=True)
class _Cholesky:
    def __call__(self, a: Array) -> Array:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(a)
        factors = np.full(a.shape, np.nan)
        for k in np.ndindex(a.shape[:-2]):
            with suppress(np.linalg.LinAlgError):
                factors[k] = np.linalg.cholesky(a[k])
        return factors

    def pull(self, node: Node, position: int, weight: Node) -> Node:
        """Murray, Differentiation of the Cholesky decomposition (2016), equation 9."""
        size = node.shape[-1]
        half = np.tri(size) - np.eye(size) / 2
        inner = matmul(swap(node), weight * np.tri(size)) * half
        both = solve(swap(node), swap(solve(swap(node), inner, lower=False)), lower=False)
        return (both + swap(both)) * half


@dataclass(frozen=True)
class _Solve:
    lower: bool

    def __call__(self, a: Array, b: Array) -> Array:
        size, batch = a.shape[-1], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if size > _SMALL:
            return self._large(a, np.broadcast_to(b, batch + b.shape[-2:]))
        rows: dict[int, Array] = {}
        for i in range(size) if self.lower else reversed(range(size)):
            row = b[..., i, :]
            for j, known in rows.items():
                row = row - a[..., i, j, None] * known
            rows[i] = row / a[..., i, i, None]
        return np.stack([rows[i] for i in range(size)], -2)

    def _large(self, a: Array, b: Array) -> Array:
        """Solve once for each matrix, with all its right-hand sides together."""
        a, x = a.reshape((1,) * (b.ndim - a.ndim) + a.shape), np.full(b.shape, np.nan)
        for k in np.ndindex(a.shape[:-2]):
            block = tuple(i if n > 1 else slice(None) for i, n in zip(k, a.shape))
            sides = np.moveaxis(b[block], -2, 0)
            with suppress(np.linalg.LinAlgError):
                flat = sides.reshape(len(sides), -1)
                solved = solve_triangular(a[k], flat, lower=self.lower, check_finite=False)
                x[block] = np.moveaxis(solved.reshape(sides.shape), 0, -2)
        return x

    def pull(self, node: Node, position: int, weight: Node) -> Node:
        a, b = node.args
        back = solve(swap(a), weight, lower=not self.lower)
        if position:
            return total_to(back, b.shape)
        triangle = np.tri(a.shape[-1]) if self.lower else np.tri(a.shape[-1]).T
        return total_to(matmul(back, swap(node)), a.shape) * -triangle
