"""Weighted draws of the coordinates, which carry the estimate's uncertainty into a prediction.

The target is the likelihood, taken as a density that is flat in each unbounded coordinate and in
the logarithm of each scale. For a model of location and scale that makes prediction intervals
exact: in normal regression they are Student's.

The proposal is normal about the estimate, on the log scale of a bounded coordinate. A coordinate on
an edge of the data's support is instead exponential inside it, at the rate at which the likelihood
falls. The draws are antithetic pairs of scrambled Sobol points, and the weights are truncated as in
Ionides (2008), "Truncated importance sampling".
"""

import numpy as np
from scipy.special import ndtri

from ppmle.core.likelihood import Array, Problem
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.verdict.judge import Solution

_LEAST_TAIL = 1e-9  # keeps a uniform draw away from 0 and 1, whose quantiles are infinite
_WIDENING = 4  # over √rows: the likelihood's tails are heavier than normal, by less as data grow
_MOST_WIDENING = 1.0  # at most, the proposal's spread is doubled
_TRUNCATIONS = 20  # truncating lowers the mean weight and so the cap, so it is repeated
_NEGLIGIBLE_WEIGHT = 1e-9  # relative to the largest; such a draw is not worth predicting from


@np.errstate(all="ignore")
def importance_draws(
    problem: Problem,
    solution: Solution,
    root: Array,
    edges: Array,
    ranges: tuple[Array, Array],
    count: int,
    rng: np.random.Generator,
    reweigh: bool,
) -> tuple[Array, Array]:
    """Draw weighted points around one fit.

    Parameters
    ----------
    problem, solution
        The fit, as a batch of one.
    root
        R (p, k), with RR' the covariance of the coordinates.
    edges
        Marks the coordinates (p,) that lie on an edge of the data's support.
    ranges
        The lower and upper bounds that hold whatever the data.
    count
        The most points to draw. It is rounded down to a power of two.
    rng
        Scrambles the Sobol points.
    reweigh
        Whether to widen the proposal and weight its draws towards the likelihood. Otherwise every
        feasible draw has the same weight.

    Returns
    -------
    points, weights
        The points (N, p), and weights (N,) that add up to one. If nothing varies or no draw is
        feasible, the estimate is the only point.
    """
    estimate = solution.u
    root = root[:, root.any(0)]
    on_edge = np.flatnonzero(edges)
    regular = root.shape[1]
    dimensions = regular + len(on_edge)
    if dimensions == 0:
        return estimate, np.ones(1)

    uniform = _antithetic_sobol(dimensions, count, rng)
    normal = ndtri(uniform[:, :regular])
    exponential = -np.log(uniform[:, regular:])
    spread = 1.0
    if reweigh:
        widening = min(_WIDENING / np.sqrt(problem.likelihood.rows), _MOST_WIDENING)
        spread += widening / np.sqrt(max(regular, 1))
    rates = problem.likelihood.gradient(estimate, problem.data_index)[0, on_edge]
    steps = spread * normal @ root.T
    steps[:, on_edge] = -spread * exponential / rates

    lower = np.where(edges, ranges[0], problem.lower)
    upper = np.where(edges, ranges[1], problem.upper)
    points = LogTransform.at(estimate, lower, upper).move(steps[None])[0]
    heights = problem.value(points[None])[0]
    feasible = np.isfinite(heights)
    if not feasible.any():
        return estimate, np.ones(1)

    if reweigh:
        log_ratios = heights + (normal**2).sum(-1) / 2 + exponential.sum(-1)
        weights = _truncated_weights(np.where(feasible, log_ratios, -np.inf))
    else:
        weights = feasible.astype(float)
    kept = weights > _NEGLIGIBLE_WEIGHT * weights.max()
    return points[kept], weights[kept] / weights[kept].sum()


def _antithetic_sobol(dimensions: int, count: int, rng: np.random.Generator) -> Array:
    """Return points (N, dimensions) in the unit cube; the second half mirrors the first."""
    from scipy.stats import qmc  # slow to load

    half = qmc.Sobol(dimensions, rng=rng).random_base2(int(np.log2(count)) - 1)
    return np.clip(np.vstack([half, 1 - half]), _LEAST_TAIL, 1 - _LEAST_TAIL)


def _truncated_weights(log_ratios: Array) -> Array:
    """Cap the N weights at √N times their mean, so that a few draws cannot decide everything."""
    weights = np.exp(log_ratios - log_ratios.max())
    for _ in range(_TRUNCATIONS):
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    return weights
