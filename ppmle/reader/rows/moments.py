"""Expectations over the rows of an observed variable, by quadrature: its information and its mean.

With s the score of a row, the expected information is the sum over rows of E[s s'], and the slope
of a row's mean is E[(Y - E[Y]) s]. Both assume that the support does not move with the parameters.

There are B points of p coordinates, k directions, R distinct rows, K nodes of the quadrature, and q
parameters to a row (see ``ppmle.reader.rows.scores``).
"""

from collections.abc import Callable

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.numerics.quadrature import Densities, expectation, recentred
from ppmle.reader.rows.distribution import TracedRows

# Points are taken in batches of at most this many rows × directions, to bound the memory.
_MOST_ELEMENTS = 2_000_000
# A node of the quadrature with no more weight than this adds nothing, even if its score overflows.
_NEGLIGIBLE_WEIGHT = 1e-30
# The density is tried this far beyond a breakpoint, relative to its distance from the mean.
_JUST_BEYOND = 1e-6


def without_overflow(scores: Array, weight: Array) -> Array:
    """Put zero for a score that is not finite where the density has all but vanished."""
    return np.where((weight > _NEGLIGIBLE_WEIGHT) | np.isfinite(scores), scores, 0.0)


def information(rows: TracedRows, u: Array, basis: Array) -> Array:
    """Return the expected information (B, k, k) at ``u`` (B, p) along ``basis`` (B, p, k).

    It is NaN at a point where the integral for some row is not accurate.
    """
    elements_per_point = rows.size * max(basis.shape[-1], 1)
    batch_size = max(1, _MOST_ELEMENTS // elements_per_point)
    batches = [slice(first, first + batch_size) for first in range(0, len(u), batch_size)]
    return np.concatenate([_information(rows, u[batch], basis[batch]) for batch in batches])


def _information(rows: TracedRows, u: Array, basis: Array) -> Array:
    observed = rows.observed
    weights = np.ones(observed.values.shape) if observed.weights is None else observed.weights
    counts = rows.by_distinct_row(weights[None]).sum(1)[0]  # of observations in each distinct row
    factors, jacobian = rows.scores(u, basis)
    densities = recentred(rows.densities(u))
    if jacobian is None:
        total, accurate = _direct_information(densities, factors, counts)
    else:
        total, accurate = _factored_information(densities, factors, jacobian, counts)
    usable = (accurate | (counts == 0)).all((1, 2), keepdims=True)
    return np.where(usable, total, np.nan)


def _direct_information(
    densities: Densities, scores: Callable[[Array], Array], counts: Array
) -> tuple[Array, Array]:
    """Integrate s s' in the directions, summed over rows. Also say which rows are accurate."""

    def summand(y: Array, weight: Array) -> Array:
        scaled = without_overflow(scores(y), weight) * np.sqrt(weight * counts)  # (k, K, B, 1, R)
        width, _, points, _, _ = scaled.shape
        flat = np.moveaxis(scaled, 2, 0).reshape(points, width, -1)
        return np.moveaxis(flat @ flat.mT, 0, -1)[..., None, None]  # (k, k, B, 1, 1)

    total, accurate = expectation(densities, summand)
    return np.moveaxis(total[..., 0, 0], -1, 0), accurate


def _factored_information(
    densities: Densities, factors: Callable[[Array], Array], jacobian: Array, counts: Array
) -> tuple[Array, Array]:
    """Integrate each row's information I in its own parameters, and sum J' I J over rows."""

    def summand(y: Array, weight: Array) -> Array:
        scaled = without_overflow(factors(y), weight) * np.sqrt(weight)  # (q, K, B, 1, R)
        return np.einsum("ak...,bk...->ab...", scaled, scaled)

    by_row, accurate = expectation(densities, summand)  # (q, q, B, 1, R)
    jacobian = np.where(counts > 0, jacobian, 0.0)  # (q, k, B, 1, R)
    # A parameter that no direction moves, such as one on an edge, may have no finite score.
    moves = np.count_nonzero(jacobian, axis=1) > 0
    by_row = np.where(moves[:, None] & moves, by_row * counts, 0.0)
    product = np.einsum("ab...,bk...->ak...", by_row, jacobian)
    return _by_direction(jacobian) @ _by_direction(product).mT, accurate


def _by_direction(array: Array) -> Array:
    """Rearrange (q, k, B, 1, R) as (B, k, q R)."""
    _, width, points, _, _ = array.shape
    return np.moveaxis(array, (2, 1), (0, 1)).reshape(points, width, -1)


def means(rows: TracedRows, u: Array) -> Array:
    """Return the rows' means (B, R) at the points ``u`` (B, p)."""
    formula = rows.mean_formula
    if formula is None:
        return _integrated_means(recentred(rows.densities(u)))[:, 0]
    return formula.value(u, np.zeros(len(u), int))


def mean(rows: TracedRows, u: Array, basis: Array) -> tuple[Array, Array, Array]:
    """Return the rows' means at one point ``u`` (p,), with what an interval for them needs.

    Returns
    -------
    means
        Of shape (R,). A mean is NaN where it does not exist, as for a Cauchy distribution.
    slopes
        Their derivatives (R, k) along ``basis`` (p, k).
    support
        The lower and upper ends (2, R) of each row's support.
    """
    densities = rows.densities(u[None])
    formula = rows.mean_formula
    if formula is None:
        densities = recentred(densities)
        means = _integrated_means(densities)
        slopes = _integrated_slopes(rows, densities, means, u, basis)
    else:
        data_index = np.zeros(1, int)
        means = formula.value(u[None], data_index)[:, None]
        slopes = formula.slopes(u[None], data_index, basis)[0]
    return means[0, 0], slopes, _support(densities, means)[:, 0, 0]


def _integrated_means(densities: Densities) -> Array:
    """Return the means (B, 1, R), or NaN where they do not exist."""

    def summand(y: Array, weight: Array) -> Array:
        deviation = weight * (y - densities.centre)
        # A mean exists only if the absolute moment converges too. Symmetric tails would cancel.
        return np.array([deviation.sum(0), np.abs(deviation).sum(0)])

    (shift, _), accurate = expectation(densities, summand)
    return np.where(accurate, densities.centre + shift, np.nan)


def _integrated_slopes(
    rows: TracedRows, densities: Densities, means: Array, u: Array, basis: Array
) -> Array:
    """Return the slopes (R, k) of the means, as the covariance of the value and the score."""
    if not basis.size:
        return np.zeros((rows.size, 0))
    factors, jacobian = rows.scores(u[None], basis[None])

    def summand(y: Array, weight: Array) -> Array:
        return (without_overflow(factors(y), weight) * (weight * (y - means))).sum(1)

    slopes, _ = expectation(densities, summand)
    if jacobian is not None:
        moves = jacobian.any(1)
        slopes = (np.where(moves, slopes, 0.0)[:, None] * jacobian).sum(0)
    return slopes[:, 0, 0].T


def _support(densities: Densities, inside: Array) -> Array:
    """Return the ends (2, B, 1, R) of the support: the breakpoints with no density beyond them."""
    breaks = densities.breaks
    distance = np.nan_to_num(breaks - inside)
    is_above = distance > 0
    outwards = np.where(is_above, 1.0, -1.0) if densities.integer else _JUST_BEYOND * distance
    beyond = breaks + outwards
    with np.errstate(invalid="ignore"):
        is_end = densities.log_density(beyond) == -np.inf
    lower = np.where(is_end & ~is_above, breaks, -np.inf).max(0, initial=-np.inf)
    upper = np.where(is_end & is_above, breaks, np.inf).min(0, initial=np.inf)
    return np.array([lower, upper])
