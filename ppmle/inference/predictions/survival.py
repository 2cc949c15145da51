"""The survival curve of censored data: without a model, and from the fit."""

import numpy as np
from scipy.special import expit, logit, ndtri

from ppmle.core.abilities import PredictedRows
from ppmle.core.likelihood import Array
from ppmle.inference.predictions.delta import DeltaMethod
from ppmle.inference.predictions.probabilities import cumulative_probabilities

_MOST_ITERATIONS = 2000
_SETTLED = 1e-8  # in probability: far less than a plot can show
_MOST_VALUES = 30_000_000  # of the distribution function, for a band


def kaplan_meier(
    y: Array, weights: Array, at_most: Array, at_least: Array, *, integer: bool
) -> tuple[Array, Array]:
    """Return the distinct values, and the estimate of P(Y > y) at each.

    ``at_most`` and ``at_least`` mark the censored values. A continuous one lies beyond its limit,
    and a count may lie on it. With both kinds, each censored-below row is shared among the values
    that it could be, until that reproduces the estimate (Turnbull, JASA 69, 1974).
    """
    times, place = np.unique(y, return_inverse=True)

    def totals(marked: Array) -> Array:
        return np.bincount(place, weights * marked, len(times))

    exact = totals(~at_most & ~at_least)
    left = totals(at_most)
    right = totals(at_least)

    def product_limit(events: Array) -> Array:
        at_risk = np.cumsum((events + right)[::-1])[::-1] - (right if integer else 0.0)
        return np.cumprod(1 - np.divide(events, at_risk, np.zeros(len(times)), where=at_risk > 0))

    survival = product_limit(exact + left)
    for _ in range(_MOST_ITERATIONS if left.any() else 0):
        share = np.divide(left, 1 - survival, np.zeros(len(times)), where=left > 0)
        masses = -np.diff(np.r_[1.0, survival])
        previous = survival
        survival = product_limit(exact + masses * np.cumsum(share[::-1])[::-1])
        if np.abs(survival - previous).max() < _SETTLED:
            break
    return times, survival


@np.errstate(all="ignore")
def fitted_survival(
    delta: DeltaMethod, predicted: PredictedRows, grid: Array, weights: Array
) -> dict[str, Array]:
    """Return the mean of the rows' survival curves, with a 95% band if that is cheap enough."""
    rows = predicted.rows
    cost = len(grid) * rows.size * delta.root.shape[1]
    if cost > _MOST_VALUES or not rows.has_cdf or delta.sparse is not None:
        point = delta.centred(delta.u, predicted.effects)[None]
        counted = weights > 0
        logs = (rows.log_cdf(point, np.full((1, 1, rows.size), y))[0, 0, counted] for y in grid)
        return {"curve": 1 - np.array([np.average(np.exp(x), 0, weights[counted]) for x in logs])}
    cdf, errors, _ = delta.estimated(
        cumulative_probabilities(delta, predicted, grid)[0].averaged(weights)
    )
    reach = ndtri(0.975) * np.where((cdf > 0) & (cdf < 1), errors / (cdf * (1 - cdf)), 0.0)
    return {
        "curve": 1 - cdf,
        "lower": expit(-logit(cdf) - reach),
        "upper": expit(-logit(cdf) + reach),
    }
