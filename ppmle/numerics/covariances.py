"""Covariance estimators, for a batch of maxima.

Each returns roots R (B, p, p), with RR' the covariance of the coordinates, and NaN for a member
that has none. They work in the basis that whitens the Hessian, so they are as accurate as it is,
and leave out the same coordinates: those that are held, on an edge or not identified.
"""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.spectrum import diagonal
from ppmle.numerics.verdict.judge import Solution

_SINGULAR = 1e-12
_MOST_SCORES = 20_000_000  # held at once


def whitening(solution: Solution) -> Array:
    """Return the Hessian's root, with zeros for a member that has none."""
    return np.nan_to_num(solution.root)


def score_information(
    problem: Problem, u: Array, basis: Array, groups: Array | None = None
) -> tuple[Array, Array]:
    """Return the summed outer products of the scores along ``basis`` (B, p, k), and their number.

    ``groups`` (rows,) numbers the clusters from zero; each cluster's scores are added up first.
    """
    likelihood, (count, size, width) = problem.likelihood, basis.shape
    outer, units = np.empty((count, width, width)), np.empty(count)
    step = max(1, _MOST_SCORES // max(likelihood.rows * size, 1))
    for first in range(0, count, step):
        part = slice(first, first + step)
        scores = likelihood.scores(u[part], problem.data_index[part])
        weights = np.broadcast_to(likelihood.weights(problem.data_index[part]), scores.shape[:2])
        used = basis[part].any(-1, keepdims=True).mT & (weights > 0)[..., None]
        white = np.where(used, scores, 0.0) @ basis[part]
        if groups is not None:
            order = np.argsort(groups, kind="stable")
            starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
            white = np.add.reduceat((white * weights[..., None])[:, order], starts, axis=1)
            weights = 1.0 * (np.add.reduceat(weights[:, order], starts, axis=1) > 0)
        outer[part], units[part] = (white * weights[..., None]).mT @ white, weights.sum(-1)
    return outer, units


def _power(solution: Solution, white: Array, exponent: float, usable: Array) -> Array:
    """Return the Hessian's root times a power of a matrix that is given in its basis."""
    usable = usable & np.isfinite(white).all((1, 2))
    white = np.where(usable[:, None, None], white, 0.0)
    diagonal(white)[...] += ~whitening(solution).any(1)
    values, vectors = np.linalg.eigh(white)
    if exponent < 0:
        usable &= (values > _SINGULAR * values.max(-1, keepdims=True, initial=1.0)).all(-1)
    powers = np.where(usable[:, None], np.maximum(values, 0.0), 1.0) ** exponent
    return np.where(usable[:, None, None], solution.root @ (vectors * powers[:, None]), np.nan)


def inverse_root(solution: Solution, white: Array) -> Array:
    """Invert an information matrix (B, p, p) that is given in the basis ``whitening(solution)``."""
    return _power(solution, white, -0.5, np.ones(len(white), bool))


def _dimensions(solution: Solution) -> Array:
    return whitening(solution).any(1).sum(-1)


def opg_root(problem: Problem, solution: Solution) -> Array:
    """The inverse of B, the sum of the scores' outer products (BHHH)."""
    outer, rows = score_information(problem, solution.u, whitening(solution))
    return _power(solution, outer, -0.5, rows > _dimensions(solution))


def sandwich_root(problem: Problem, solution: Solution, groups: Array | None = None) -> Array:
    """H⁻¹BH⁻¹, where B is taken over the rows, or over the clusters in ``groups``.

    There is none at a kink, where H is not known.
    """
    outer, units = score_information(problem, solution.u, whitening(solution), groups)
    enough = units > (_dimensions(solution) if groups is None else 1)
    return _power(solution, outer, 0.5, enough & ~solution.nonsmooth)
