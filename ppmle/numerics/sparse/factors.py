"""LDL' factors of the effects' information, which reveal the directions that have no curvature.

The matrix A is scaled to a unit diagonal, so that a pivot is the share of an effect's information
that those eliminated before it leave over. Each pivot has a *direction*, a column of L⁻ᵀ: its own
effect moves, the earlier ones follow, and the later ones stay. The directions are conjugate, so

    A⁻¹ = Σ v v' / d,

over the directions v and their pivots d. A *flat* pivot is left out of that sum, which holds its
effect where it is and gives a generalised inverse.
"""

from copy import copy

import numpy as np
from scipy import linalg, sparse

from ppmle.core.likelihood import Array
from ppmle.numerics import tolerances
from ppmle.numerics.integration.elimination import Elimination

# Pivots. The rounding error in one grows with the number of effects that its direction moves, and
# is about 1e-12 for two crossed factors with 20,000 levels.
FLAT = 1e-9
_LEAST_MODIFIED = 1e-3  # where the curvature has the wrong sign, this bounds the step
_STRAY_LINK = 10 * np.sqrt(FLAT)  # no flat pivot of a semi-definite matrix has a link this large
_SHIFT_GROWTH = 10.0  # of what is added to the diagonal of a core that is not semi-definite

_LEAST_DIAGONAL = 1e-290  # so that no product of scales overflows
_LARGEST_ELEMENT = 1e50  # the same for products of scaled entries
_NUMBERS_AT_ONCE = 4_000_000  # in a dense block of right-hand sides


class Factors:
    """The factors of one symmetric matrix, in its ``free`` rows and columns.

    Where it is not semi-definite they are those of a modified matrix that is.

    Parameters
    ----------
    plan, places
        The elimination for the pattern, and the rows and columns (2, m) below the diagonal.
    entries
        The diagonal and then those entries (e + m,). One that is not finite counts as zero.
    order
        The order of the core in other factors, if the two are to have the same directions.

    Attributes
    ----------
    scale
        The standard error (e,) that each effect would have were the others known; one if it has no
        curvature, and zero if it is not free.
    pivots
        Each effect's pivot (e,), after any modification.
    flat, upward
        Mark the free effects whose pivots are as good as zero, and those that were negative.
    definite
        Whether the matrix was semi-definite as it stood.
    """

    def __init__(
        self,
        plan: Elimination,
        places: Array,
        entries: Array,
        free: Array,
        order: Array | None = None,
    ) -> None:
        self.free = free
        self.scale, self._scaled = _scaled(places, entries, free)
        self.pivots = np.ones(plan.size)
        self.flat = np.zeros(plan.size, bool)
        self.upward = np.zeros(plan.size, bool)
        self.definite = True
        self._rounds: list[tuple[Array, sparse.csr_array]] = []
        self._factorise_core(plan, self._eliminate(plan), order)

    def _eliminate(self, plan: Elimination) -> Array:
        """Run the sparse rounds, and return the stored entries as they leave them."""
        work = np.zeros(plan.stored)
        work[: plan.entries] = self._scaled
        for step in plan.rounds:
            pivots = work[step.pivots]
            links = work[step.links]
            has_stray_link = np.bincount(step.owner, np.abs(links) > _STRAY_LINK, len(pivots)) > 0
            upward = (pivots < -tolerances.SADDLE) | ((pivots < FLAT) & has_stray_link)
            flat = (pivots < FLAT) & ~upward
            pivots = np.where(upward, np.maximum(np.abs(pivots), _LEAST_MODIFIED), np.abs(pivots))
            self.pivots[step.pivots] = pivots
            self.flat[step.pivots] = flat
            self.upward[step.pivots] = upward
            if len(links):
                multipliers = links / np.where(flat, np.inf, pivots)[step.owner]
                work[: step.stored] -= step.schur_update(links[:, None], multipliers[:, None])[:, 0]
                starts = np.searchsorted(step.owner, np.arange(len(pivots) + 1))
                by_pivot = (multipliers, step.neighbour, starts)
                shape = (len(pivots), plan.size)
                self._rounds.append((step.pivots, sparse.csr_array(by_pivot, shape)))
        self.definite = not self.upward.any()
        return np.clip(np.nan_to_num(work), -_LARGEST_ELEMENT, _LARGEST_ELEMENT)

    def _factorise_core(self, plan: Elimination, work: Array, order: Array | None) -> None:
        size = len(plan.core)
        self.order = np.zeros(0, np.intp)
        self._core = plan.core
        self._lower = np.zeros((0, 0))
        if not size:
            return
        core = np.zeros((size, size))
        core[plan.core_rows, plan.core_columns] = work[plan.core_places]
        core[plan.core_columns, plan.core_rows] = work[plan.core_places]
        found = None if order is None else _in_order(core, order)
        shift = _LEAST_MODIFIED
        while (found := found or _pivoted(core)) is None:
            self.definite = False
            core[np.diag_indices(size)] += shift
            shift *= _SHIFT_GROWTH
        self.order, self._lower, pivots = found
        self._core = plan.core[self.order]
        self.pivots[self._core] = pivots
        self.flat[self._core] = pivots < FLAT

    def rescaled(self, places: Array, entries: Array, within: float) -> "Factors | None":
        """Return these factors for other entries, if on a unit diagonal those are so near."""
        scale, scaled = _scaled(places, entries, self.free)
        if (np.abs(scaled - self._scaled) > within * np.abs(self._scaled)).any():
            return None
        same = copy(self)
        same.scale = scale
        return same

    @property
    def weights(self) -> Array:
        """The reciprocal (e,) of each pivot; zero for one that is flat or not free."""
        return 1 / np.where(self.free & ~self.flat, self.pivots, np.inf)

    def slopes(self, gradient: Array) -> Array:
        """Return the slopes along the pivots' directions of some gradients (e,) or (e, k)."""
        y = np.where(self.free, gradient.T * self.scale, 0.0).T
        for pivots, multipliers in self._rounds:
            y -= multipliers.T @ y[pivots]
        y[self._core] = self._solve_core(y[self._core], transposed=False)
        return y

    def along(self, lengths: Array) -> Array:
        """Return the steps that go some lengths (e,) or (e, k) along the pivots' directions."""
        x = np.array(lengths, float)
        x[self._core] = self._solve_core(x[self._core], transposed=True)
        for pivots, multipliers in reversed(self._rounds):
            x[pivots] -= multipliers @ x
        return (x.T * self.scale).T

    def _solve_core(self, b: Array, *, transposed: bool) -> Array:
        if not b.size:
            return b
        return linalg.solve_triangular(
            self._lower, b, int(transposed), lower=True, unit_diagonal=True, check_finite=False
        )

    def solve(self, b: Array) -> Array:
        """Return A⁻¹b for right-hand sides (e,) or (e, k)."""
        return self.along((self.slopes(b).T * self.weights).T)

    def root_times(self, z: Array) -> Array:
        """Return Rz for z (e, k), where RR' = A⁻¹."""
        return self.along(z * np.sqrt(self.weights)[:, None])

    def variances(self, jacobian: sparse.csr_array) -> Array:
        """Return the diagonal (M,) of JA⁻¹J', for a sparse J (M, e)."""
        size = len(self._core)
        weights = self.weights
        core_root = self._solve_core(np.diag(np.sqrt(weights[self._core])), transposed=True)
        core_root = np.ascontiguousarray(core_root)
        weights[self._core] = 0.0
        scale = sparse.diags_array(self.scale)
        chunk = _NUMBERS_AT_ONCE // max(size, 1)
        parts = [np.zeros(0)]
        for first in range(0, jacobian.shape[0], chunk):
            y = jacobian[first : first + chunk] @ scale
            for pivots, multipliers in self._rounds:
                y = y - y[:, pivots] @ multipliers
            in_core = y[:, self._core] @ core_root
            parts.append(y.power(2) @ weights + np.vecdot(in_core, in_core))
        return np.concatenate(parts)


def _scaled(places: Array, entries: Array, free: Array) -> tuple[Array, Array]:
    """Return the scales that give a unit diagonal, and the entries so scaled."""
    size = len(free)
    entries = np.where(np.isfinite(entries), entries, 0.0)
    diagonal = np.abs(entries[:size])
    scale = free / np.sqrt(np.where(diagonal > _LEAST_DIAGONAL, diagonal, 1.0))
    below = entries[size:] * scale[places[0]] * scale[places[1]]
    scaled = np.r_[np.where(free, entries[:size] * scale**2, 1.0), below]
    return scale, np.clip(scaled, -_LARGEST_ELEMENT, _LARGEST_ELEMENT)


def _pivoted(matrix: Array) -> tuple[Array, Array, Array] | None:
    """Return the order, the unit factor L and the pivots; None unless it is semi-definite.

    The largest pivot is taken at each step, so the flat ones come last (Higham, 1990).
    """
    factor, order, rank, _ = linalg.lapack.dpstrf(matrix.T, FLAT, lower=True)
    order = order - 1
    if not matrix.diagonal().max() > FLAT:  # LAPACK does not hold the first pivot to the tolerance
        rank = 0
    tail = factor[rank:, :rank]
    left = matrix[np.ix_(order[rank:], order[rank:])] - tail @ tail.T
    if (np.abs(left) > tolerances.SADDLE).any():
        return None
    roots = factor.diagonal()[:rank].copy()
    factor[:, :rank] /= roots
    factor[:, rank:] = 0.0
    return order, factor, np.r_[roots**2, np.minimum(np.abs(left.diagonal()), FLAT / 2)]


def _in_order(matrix: Array, order: Array) -> tuple[Array, Array, Array] | None:
    """Do the same in a given order; None unless the matrix is definite."""
    factor, failed = linalg.lapack.dpotrf(matrix[np.ix_(order, order)].T, lower=True)
    if failed:
        return None
    roots = factor.diagonal().copy()
    return order, factor / roots, roots**2
