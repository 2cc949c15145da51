"""Eigenvalues of an information matrix, free of the coordinates' units.

The matrix is scaled to a unit diagonal. An eigenvalue that is then small has lost its digits, so it
is computed again from the likelihood's curvature along the eigenvectors themselves. That tells a
cubic in calendar year, whose least eigenvalue is near 1e-20, from an exact ridge.

A step needs only conjugate directions, not eigenvectors. For a large matrix that is clearly
positive definite, Cholesky's method gives those in a fraction of the time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ppmle.core.likelihood import EPS, Array, Problem
from ppmle.numerics import tolerances
from ppmle.numerics.batches import Batched

_HALF_THE_DIGITS = 1e-8  # an eigenvalue below this is recomputed
# The limits on a diagonal element and on a scaled one, so that no product overflows.
_LEAST_DIAGONAL = 1e-290
_LARGEST_ELEMENT = 1e150
_LARGE_BATCH = 16
_LARGE_MATRIX = 32  # rows: with fewer, a whole batch is diagonalised about as quickly
_CLEARLY_DEFINITE = 1e-6  # no eigenvalue is below this, so that none would be recomputed


@dataclass
class Spectrum(Batched):
    """Directions V (B, p, p) and values λ (B, p), ascending, with V'AV = diag(λ).

    The directions have length one once A is scaled to a unit diagonal, and do not move the
    coordinates that are not free.
    """

    vectors: Array
    values: Array

    @property
    def lowest(self) -> Array:
        """The least eigenvalue (B,)."""
        return self.values.min(-1, initial=1.0)

    @property
    def definite(self) -> Array:
        """Marks the matrices (B,) that are positive definite."""
        return self.lowest > tolerances.SINGULAR

    def root(self) -> Array:
        """Return R with RR' the inverse of A, less any direction without positive curvature."""
        positive = self.values > tolerances.SINGULAR
        return self.vectors * (positive / np.sqrt(np.where(positive, self.values, 1.0)))[:, None]

    def covariance_by_size(self) -> Array:
        """Return the inverse with each eigenvalue taken by its size: vast where A is flat."""
        sizes = np.maximum(np.abs(self.values), tolerances.SINGULAR)
        root = self.vectors / np.sqrt(sizes)[:, None]
        return root @ root.mT


def diagonal(matrices: Array) -> Array:
    """Return the diagonals, as a view that can be written to."""
    return np.einsum("...ii->...i", matrices)


def _by_lapack(matrices: Array) -> tuple[Array, Array]:
    """Diagonalise, even where the elements span so many orders of magnitude that LAPACK gives up.

    Those that are then dropped are within its rounding error in any case.
    """
    try:
        return np.linalg.eigh(matrices)
    except np.linalg.LinAlgError:
        largest = np.abs(matrices).max((-2, -1), keepdims=True)
        return np.linalg.eigh(np.where(np.abs(matrices) > EPS * largest, matrices, 0.0))


def _eigh(matrices: Array) -> tuple[Array, Array]:
    """Diagonalise; a 2 × 2 by one rotation, which for a large batch is far quicker than LAPACK."""
    if matrices.shape[-1] != 2 or len(matrices) < _LARGE_BATCH:
        return _by_lapack(matrices)
    a = matrices[:, 0, 0]
    b = matrices[:, 0, 1]
    c = matrices[:, 1, 1]
    angle = np.arctan2(2 * b, a - c) / 2
    radius = np.hypot(2 * b, a - c)
    cos = np.cos(angle)
    sin = np.sin(angle)
    vectors = np.stack([-sin, cos, cos, sin], -1).reshape(-1, 2, 2)
    return np.stack([a + c - radius, a + c + radius], -1) / 2, vectors


def _by_cholesky(matrices: Array) -> tuple[Array, Array]:
    """Return values and unit directions as ``_eigh`` does, but not orthogonal ones if definite."""
    values = np.empty(matrices.shape[:2])
    unit = np.empty_like(matrices)
    for k, matrix in enumerate(matrices):
        factor, has_failed = dpotrf(matrix)
        if not has_failed:
            root, _ = dtrtri(factor, overwrite_c=True)
            squares = np.einsum("ij,ij->j", root, root)
            # Their sum is that of the eigenvalues' reciprocals.
            if squares.sum() < 1 / _CLEARLY_DEFINITE:
                order = np.argsort(-squares)
                values[k] = 1 / squares[order]
                unit[k] = root[:, order] * np.sqrt(values[k])
                continue
        values[k], unit[k] = _by_lapack(matrix)
    return values, unit


def _conjugate(matrices: Array) -> tuple[Array, Array]:
    """Diagonalise nearly diagonal matrices, without mixing directions of equal curvature."""
    spread = 4.0 ** np.linspace(0, 1, matrices.shape[-1])
    curvature, turn = _by_lapack(matrices * spread[:, None] * spread)
    return spread[:, None] * turn, curvature


def decompose(
    matrices: Array,
    free: Array,
    recompute: Callable[[Array, Array], Array] | None = None,
    least: Array | float = 0.0,
    *,
    for_steps: bool = False,
) -> Spectrum:
    """Decompose the ``free`` rows and columns of symmetric matrices.

    ``recompute(members, W)`` gives W'AW accurately. ``least`` is a floor on the diagonal that
    sets the scale. An entry that is not finite counts as zero. With ``for_steps``, the values of
    a matrix that is clearly definite need not be its eigenvalues, but lie within their range.
    """
    usable = free[:, :, None] & free[:, None, :] & np.isfinite(matrices)
    matrices = np.where(usable, matrices, 0.0)
    size = np.maximum(np.abs(diagonal(matrices)), least)
    scale = free / np.sqrt(np.where((size > _LEAST_DIAGONAL) & np.isfinite(size), size, 1.0))
    scaled = matrices * scale[:, :, None] * scale[:, None, :]
    scaled = np.clip(scaled, -_LARGEST_ELEMENT, _LARGEST_ELEMENT)
    diagonal(scaled)[...] += ~free
    diagonalise = _by_cholesky if for_steps and free.shape[1] >= _LARGE_MATRIX else _eigh
    values, unit = diagonalise((scaled + scaled.mT) / 2)
    members = np.flatnonzero((np.abs(values) < _HALF_THE_DIGITS).any(-1))
    if recompute is not None and members.size:
        white = unit[members] / np.sqrt(np.maximum(np.abs(values[members]), EPS / 2))[:, None]
        again = recompute(members, scale[members, :, None] * white)
        again += white.mT @ (white * ~free[members, :, None])
        good = np.isfinite(again).all((1, 2))
        members = members[good]
        white = white[good]
        again = again[good]
        turn, curvature = _conjugate((again + again.mT) / 2)
        directions = white @ turn
        lengths = np.linalg.norm(directions, axis=1)
        order = np.argsort(curvature / lengths**2, -1)
        values[members] = np.take_along_axis(curvature / lengths**2, order, -1)
        unit[members] = np.take_along_axis(directions / lengths[:, None], order[:, None], -1)
    return Spectrum(scale[:, :, None] * unit, values)


def information(
    problem: Problem,
    u: Array,
    hessian: Array,
    free: Array,
    added: Array | None = None,
    least: Array | float = 0.0,
    *,
    for_steps: bool = False,
) -> Spectrum:
    """Decompose -H, plus the diagonal ``added``."""
    added = np.zeros_like(u) if added is None else added

    def recompute(members: Array, basis: Array) -> Array:
        curvature = problem.likelihood.curvature(u[members], problem.data_index[members], basis)
        return basis.mT @ (added[members, :, None] * basis) - curvature

    matrices = -hessian
    diagonal(matrices)[...] += added
    return decompose(matrices, free, recompute, least, for_steps=for_steps)
