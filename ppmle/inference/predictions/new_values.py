"""Prediction intervals: quantiles of the fitted distribution, averaged over what is uncertain."""

from dataclasses import replace
from math import ceil

import numpy as np
from scipy.special import ndtr, ndtri

from ppmle.core.abilities import PredictedRows, RowDistribution, RowEffects
from ppmle.core.likelihood import Array
from ppmle.inference.predictions.averaging import normal_draws
from ppmle.inference.predictions.delta import DeltaMethod
from ppmle.numerics.importance_sampling import importance_draws
from ppmle.numerics.log_transform import LogTransform

_EVALUATIONS = 2**19  # draws × rows, within the limits that follow
_FEWEST_DRAWS = 64
_FEWEST_DRAWS_OF_NEW_EFFECTS = 256  # they must show the whole spread of a new group
_MOST_DRAWS = 2048
_MOST_DRAWS_WITH_EFFECTS = 8192  # no likelihood is evaluated for them
_MOST_COORDINATES = 20_000_000  # in all the draws: 160 MB
_COST_OF_INTEGRATING = 1000  # in evaluations, where a distribution function has no formula
_OPERATIONS_PER_EVALUATION = 1000  # to count the likelihood that weighs each draw
# A likelihood that is flatter than this on a parameter's log scale is flat on one side only, as for
# a Student's degrees of freedom. Wider normal draws would reach values that the data rule out.
_WIDEST_LOG_ERROR = 0.4
_LEAST_WEIGHT = 0.99  # of the draws, that must have a distribution function


def prediction_limits(
    delta: DeltaMethod,
    predicted: PredictedRows,
    mean: Array,
    errors: Array,
    z: Array,
    *,
    reweigh: bool,
    seed: int,
) -> Array:
    """Return the limits (2, R) of a new observation, at the normal scores ``z`` (2, 1).

    ``errors`` are those of the rows' ``mean``. With ``reweigh``, the draws of a plain model's
    parameters are weighted by their likelihood.
    """
    maximum = delta.maximum
    rows = predicted.rows
    effects = predicted.effects
    rng = np.random.default_rng(seed)
    work: float = rows.size if rows.has_cdf else rows.size * _COST_OF_INTEGRATING
    estimate = delta.centred(delta.u, effects)[None]
    if effects is not None:
        sd = effects.normal_sd()
        if sd is not None:
            return mean + z * np.hypot(sd, np.nan_to_num(errors))
        rows = effects.linearised()
        estimate = np.pad(estimate, ((0, 0), (0, maximum.u.size)))
        work *= effects.combinations
        affordable = min(_EVALUATIONS / work, _MOST_COORDINATES / estimate.size)
        fewest = _FEWEST_DRAWS_OF_NEW_EFFECTS if effects.dimensions else _FEWEST_DRAWS
        count = int(np.clip(affordable, fewest, _MOST_DRAWS_WITH_EFFECTS))
        points = _draws_with_effects(delta, effects, count, rng)
        weights = np.full(len(points), 1 / len(points))
    elif delta.sparse is not None:
        count = _EVALUATIONS // rows.size
        points, weights = delta.sparse.points(maximum.problem, maximum.u, count, rng)
    else:
        problem = maximum.problem
        restricted = maximum.model.restricted
        if restricted is not None:  # averaging over the coefficients allows for them already
            problem = replace(problem, likelihood=restricted.unrestricted)
        work = max(work, problem.likelihood.cost / _OPERATIONS_PER_EVALUATION)
        count = int(np.clip(_EVALUATIONS / work, _FEWEST_DRAWS, _MOST_DRAWS))
        ranges = (maximum.model.coordinates.lower, maximum.model.coordinates.upper)
        points, weights = importance_draws(
            problem,
            maximum.solution,
            delta.root,
            maximum.support_edges,
            ranges,
            count,
            rng,
            reweigh,
        )
    return _averaged_quantiles(rows, estimate, points, weights, ndtr(z))


def _draws_with_effects(
    delta: DeltaMethod, effects: RowEffects, count: int, rng: np.random.Generator
) -> Array:
    """Return normal draws of the coordinates of the linearised rows."""
    maximum = delta.maximum
    given = delta.fitted.given
    assert given is not None
    parameters = maximum.u.size
    sizes = [effects.dimensions, delta.root.shape[1], len(given.z) if effects.is_read else 0]
    new, shared, own = np.split(normal_draws(count, sum(sizes), rng), np.cumsum(sizes[:-1]), 1)
    steps = shared @ delta.root.T
    if effects.is_read:
        steps[:, parameters:] += given.steps(own)
    transform = LogTransform.at(maximum.u, maximum.problem.lower, maximum.problem.upper)
    log_errors = np.linalg.norm(delta.root[:parameters], axis=1) / transform.slope[0]
    tempered = steps[:, :parameters] / np.maximum(log_errors / _WIDEST_LOG_ERROR, 1.0)
    return np.hstack(
        [
            transform.move(tempered[None])[0],
            given.z + steps[:, parameters:],
            effects.new(maximum.u[0], new),
            steps[:, :parameters],
        ]
    )


def _averaged_quantiles(
    rows: RowDistribution, u: Array, points: Array, weights: Array, p: Array
) -> Array:
    """Return quantiles (m, R) of the distribution averaged over the points."""
    pieces = min(ceil(len(points) * rows.size / _EVALUATIONS), len(points))
    parts = np.array_split(np.arange(len(points)), pieces)

    def normal_score(y: Array) -> Array:
        total = np.zeros(y.shape)
        weight = np.zeros(y.shape)
        for part in parts:
            cdf = np.exp(rows.log_cdf(points[part], y))
            share = np.where(np.isnan(cdf), 0.0, weights[part, None, None])
            total = total + (share * np.nan_to_num(cdf)).sum(0)
            weight = weight + share.sum(0)
        return ndtri(np.where(weight > _LEAST_WEIGHT, total / weight, np.nan))

    return rows.inverse(u, normal_score, p, rows.quantile(u, p))[0]
