"""Covariance estimators, for a batch of maxima.

With H the Hessian and J the sum of the outer products of the scores, they are

- J⁻¹, the outer product of gradients (Berndt, Hall, Hall and Hausman, 1974);
- H⁻¹JH⁻¹, the sandwich (Huber, 1967; White, 1982), over rows or over clusters;
- the inverse of any other information matrix.

Each returns roots R (B, p, p), with RR' the covariance of the coordinates, and NaN for a member
that has none. They work in a basis W that whitens the Hessian, so that WW' = -H⁻¹. The first two
roots are then W (W'JW)^(-1/2) and W (W'JW)^(1/2). So they are as accurate as the Hessian is, and
leave out the same coordinates: those that are fixed, on an edge or not identified.
"""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.spectrum import diagonal
from ppmle.numerics.verdict.judge import Solution

_SINGULAR = 1e-12  # relative to the largest eigenvalue, or to the Hessian's 1 if that is larger
_MOST_SCORES = 20_000_000  # in memory at once: 160 MB


def whitening(solution: Solution) -> Array:
    """Return the basis W (B, p, p): the Hessian's root, with zeros for a member that has none.

    Its columns that are not zero are independent. Those of the root need not be: where eigenvalues
    are equal, the directions of the free coordinates are mixed with those that are left out.
    """
    basis = np.nan_to_num(solution.root)
    is_moved = basis.any(2)
    for member in np.flatnonzero(basis.any(1).sum(-1) > is_moved.sum(-1)):
        triangle = np.asarray(np.linalg.qr(basis[member, is_moved[member]].T, "r"))
        basis[member] = 0.0
        basis[member, is_moved[member], : len(triangle)] = triangle.T
    return basis


def score_information(
    problem: Problem, u: Array, basis: Array, groups: Array | None = None
) -> tuple[Array, Array]:
    """Sum the outer products of the scores, along the columns of a basis.

    Parameters
    ----------
    problem, u
        The likelihood, and the points (B, p).
    basis
        The basis W (B, p, k).
    groups
        Numbers the cluster of each row (rows,) from zero. A cluster's scores are added up first.

    Returns
    -------
    outer, units
        W'JW (B, k, k), and the number of rows or clusters in each sum (B,).
    """
    likelihood = problem.likelihood
    count, size, directions = basis.shape
    outer = np.empty((count, directions, directions))
    units = np.empty(count)
    chunk_size = max(1, _MOST_SCORES // max(likelihood.rows * size, 1))
    for first in range(0, count, chunk_size):
        chunk = slice(first, first + chunk_size)
        data_index = problem.data_index[chunk]
        scores = likelihood.scores(u[chunk], data_index)
        weights = np.broadcast_to(likelihood.weights(data_index), scores.shape[:2])
        # A score may be NaN in a coordinate that the basis leaves out, or in a row of no weight.
        in_basis = basis[chunk].any(-1, keepdims=True).mT
        is_used = in_basis & (weights > 0)[..., None]
        scores = np.where(is_used, scores, 0.0) @ basis[chunk]
        if groups is not None:
            scores, weights = _cluster_totals(scores, weights, groups)
        outer[chunk] = (scores * weights[..., None]).mT @ scores
        units[chunk] = weights.sum(-1)
    return outer, units


def unit_scores(
    problem: Problem, u: Array, basis: Array, groups: Array | None = None
) -> tuple[Array, Array]:
    """Return one point's scores (units, k) along a basis (p, k), and the units' weights.

    The units are the rows, or the clusters that ``groups`` numbers.
    """
    scores = problem.likelihood.scores_along(u, problem.data_index, basis)
    weights = np.broadcast_to(problem.likelihood.weights(problem.data_index), scores.shape[:2])
    scores[weights == 0] = 0.0
    if groups is not None:
        scores, weights = _cluster_totals(scores, weights, groups)
    return scores[0], weights[0]


def inverse_root(solution: Solution, white: Array) -> Array:
    """Return a root of the inverse of an information matrix I, given W'IW (B, p, p)."""
    return _root_times_power(solution, white, -0.5, np.ones(len(white), bool))


def opg_root(problem: Problem, solution: Solution) -> Array:
    """Return a root of J⁻¹. It needs more rows than there are free dimensions."""
    outer, rows = score_information(problem, solution.u, whitening(solution))
    return _root_times_power(solution, outer, -0.5, rows > _free_dimensions(solution))


def sandwich_root(problem: Problem, solution: Solution, groups: Array | None = None) -> Array:
    """Return a root of H⁻¹JH⁻¹, where J is taken over the rows, or over the clusters in ``groups``.

    It needs more rows than there are free dimensions, or at least two clusters. There is none at a
    non-smooth maximum, where H is not known.
    """
    outer, units = score_information(problem, solution.u, whitening(solution), groups)
    too_few = _free_dimensions(solution) if groups is None else 1
    return _root_times_power(solution, outer, 0.5, (units > too_few) & ~solution.nonsmooth)


def _cluster_totals(scores: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Return each cluster's weighted total score, and a weight of 1 unless it is empty."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    totals = np.add.reduceat((scores * weights[..., None])[:, order], starts, axis=1)
    is_present = np.add.reduceat(weights[:, order], starts, axis=1) > 0
    return totals, is_present.astype(float)


def _free_dimensions(solution: Solution) -> Array:
    return whitening(solution).any(1).sum(-1)


def _root_times_power(solution: Solution, white: Array, exponent: float, usable: Array) -> Array:
    """Return W times a power of ``white`` (B, p, p), up to a rotation; NaN where not ``usable``."""
    usable = usable & np.isfinite(white).all((1, 2))
    white = np.where(usable[:, None, None], white, 0.0)
    # A column of zeros in W must not make the matrix singular.
    basis = whitening(solution)
    is_left_out = ~basis.any(1)
    diagonal(white)[...] += np.where(is_left_out, 1.0, 0.0)
    values, vectors = np.linalg.eigh(white)
    if exponent < 0:
        largest = values.max(-1, keepdims=True, initial=1.0)
        usable &= (values > _SINGULAR * largest).all(-1)
    powers = np.where(usable[:, None], np.maximum(values, 0.0), 1.0) ** exponent
    usable &= np.isfinite(solution.root).all((1, 2))
    return np.where(usable[:, None, None], basis @ (vectors * powers[:, None]), np.nan)
