"""Expectations over the rows of an observed variable: its information and its mean."""

import numpy as np

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import Array
from ppmle.numerics.quadrature import Densities, expectation, located
from ppmle.reader.rows import closed_forms
from ppmle.reader.rows.distribution import TracedRows

_MOST_ELEMENTS = 2_000_000


def _finite(factors: Array, weight: Array) -> Array:
    """A score may overflow where the density has all but vanished."""
    return np.where((weight > 1e-30) | np.isfinite(factors), factors, 0.0)


def information(marginal: TracedRows, u: Array, basis: Array) -> Array:
    """Return the expected information (B, k, k) along ``basis`` (B, p, k); NaN if it is not had."""
    step = max(1, _MOST_ELEMENTS // (marginal.size * max(basis.shape[-1], 1)))
    parts = [slice(first, first + step) for first in range(0, len(u), step)]
    return np.concatenate([_information(marginal, u[part], basis[part]) for part in parts])


def _information(marginal: TracedRows, u: Array, basis: Array) -> Array:
    observed = marginal.observed
    counts = np.ones(observed.values.shape) if observed.weights is None else observed.weights
    counts = marginal.arranged(counts[None]).sum(1)[0]
    factors, chain = marginal.scores(u, basis)

    def by_row(y: Array, weight: Array) -> Array:
        scores = _finite(factors(y), weight) * np.sqrt(weight)
        return np.einsum("ak...,bk...->ab...", scores, scores)

    def in_total(y: Array, weight: Array) -> Array:
        scores = _finite(factors(y), weight) * np.sqrt(weight * counts)
        flat = np.moveaxis(scores, 2, 0).reshape(len(u), len(scores), -1)
        return np.moveaxis(flat @ flat.mT, 0, -1)[..., None, None]

    found, sound = expectation(
        located(marginal.densities(u)), in_total if chain is None else by_row
    )
    if chain is None:
        total = np.moveaxis(found[..., 0, 0], -1, 0)
    else:
        chain = np.where(counts > 0, chain, 0.0)
        # A parameter that no direction moves, such as one on an edge, may have no finite score.
        moves = np.count_nonzero(chain, axis=1) > 0
        found = np.where(moves[:, None] & moves, found * counts, 0.0)
        left, right = (
            np.moveaxis(x, (2, 1), (0, 1)).reshape(len(u), basis.shape[-1], -1)
            for x in (chain, np.einsum("ab...,bk...->ak...", found, chain))
        )
        total = left @ right.mT
    return np.where((sound | (counts == 0)).all((1, 2), keepdims=True), total, np.nan)


def mean(marginal: TracedRows, u: Array, basis: Array) -> tuple[Array, Array, Array]:
    """Return the rows' means (R,) at one point, their slopes (R, k), and their ranges (2, R).

    The mean is NaN where it does not exist, as for a Cauchy distribution.
    """
    each = marginal.densities(u[None])
    if (formula := closed_forms.mean(marginal.observed, marginal.known)) is not None:
        rows, first = (
            Expressions([broadcast(formula, marginal.shape)], marginal.u, Data({})),
            np.zeros(1, int),
        )
        value = rows.value(u[None], first)
        return value[0], rows.slopes(u[None], first, basis)[0], _range(each, value)[:, 0, 0]
    each = located(each)

    def moments(y: Array, weight: Array) -> Array:
        away = weight * (y - each.centre)
        return np.array([away.sum(0), np.abs(away).sum(0)])

    (shift, _), sound = expectation(each, moments)
    value = np.where(sound, each.centre + shift, np.nan)
    if not basis.size:
        return value[0, 0], np.zeros((marginal.size, 0)), _range(each, value)[:, 0, 0]
    factors, chain = marginal.scores(u[None], basis[None])
    slopes = expectation(each, lambda y, w: (_finite(factors(y), w) * (w * (y - value))).sum(1))[0]
    if chain is not None:
        slopes = (np.where(chain.any(1), slopes, 0.0)[:, None] * chain).sum(0)
    return value[0, 0], slopes[:, 0, 0].T, _range(each, value)[:, 0, 0]


def _range(each: Densities, inside: Array) -> Array:
    """Return the ends of the support: the breaks beyond which there is no density."""
    away = np.nan_to_num(each.breaks - inside)
    side = np.where(away > 0, 1.0, -1.0)
    beyond = each.breaks + (side if each.integer else 1e-6 * away)
    with np.errstate(invalid="ignore"):
        end = each.log_density(beyond) == -np.inf
    lower = np.where(end & (side < 0), each.breaks, -np.inf).max(0, initial=-np.inf)
    upper = np.where(end & (side > 0), each.breaks, np.inf).min(0, initial=np.inf)
    return np.array([lower, upper])
