"""Predictions for new data: the mean with its confidence band, and prediction intervals.

A prediction interval is between two quantiles of the fitted distribution averaged over the
uncertainty of the estimates.
"""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ppmle.core.abilities import RowDistribution
from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.core.status import OK
from ppmle.errors import InputError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.covariances.kinds import coordinate_root
from ppmle.inference.covariances.sparse import errors_with_effects
from ppmle.inference.predictions.rows import FittedRows, determined, observed_named, row_index
from ppmle.numerics.importance_sampling import importance_draws
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.sparse.covariance import SparseCovariance

_EVALUATIONS = 2**19  # draws × rows, within the limits that follow
_FEWEST_DRAWS = 64
_FEWEST_DRAWS_WITH_EFFECTS = 512  # they are plain normal draws, in many dimensions
_MOST_DRAWS = 2048
_COST_OF_INTEGRATING = 1000  # in evaluations, where a distribution function has no formula
_OPERATIONS_PER_EVALUATION = 1000  # to count the likelihood that weighs each draw
_MOST_SLOPES = 100_000_000  # rows × coordinates: 800 MB
_AT_THE_END = 1e-7  # a mean this near to the end of its range has been pushed there
_LEAST_WEIGHT = 0.99  # of the draws, that must have a distribution function


def predict(
    maximum: Maximum,
    data: Any,
    var_name: str | None,
    level: float,
    kind: str,
    groups: Any,
    seed: int,
) -> pd.DataFrame:
    """Predict an observed variable, a parameter or a Deterministic, for each row of ``data``."""
    fitted = FittedRows.of(maximum)
    sparse = maximum.sparse_covariance if kind == "hessian" and groups is None else None
    root = fitted.root(coordinate_root(maximum, kind, groups) if sparse is None else sparse.shared)
    z = ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    variables = maximum.model.variables
    if var_name is not None and var_name in (*variables.parameters, *variables.deterministics):
        return _predict_variable(maximum, fitted, root, sparse, var_name, data, z)

    observed = observed_named(maximum.model, var_name, "A prediction")
    rows = fitted.rows.prediction(observed.name, data)
    if rows.size * root.shape[1] > _MOST_SLOPES:
        raise InputError(f"{rows.size:,} rows are too many at once. Predict them in parts.")
    mean, slopes, (least, greatest) = rows.mean(fitted.u[0], root)

    def means_at(point: Array) -> Array:
        return rows.mean(point, root[:, :0])[0]

    errors = errors_with_effects(sparse, slopes, lambda basis: rows.mean(fitted.u[0], basis)[1])
    known, errors = determined(maximum, fitted.u[0], means_at, mean, errors)
    # A mean that an edge or a runaway has pushed to the end of its range is no more than a limit.
    is_irregular = (maximum.solution.causes != OK).any()
    at_limit = is_irregular & (np.minimum(mean - least, greatest - mean) < _AT_THE_END)
    errors[at_limit] = np.nan
    with np.errstate(all="ignore"):
        band = LogTransform.at(mean[None], least[None], greatest[None]).move((z * errors)[None])[0]

    # Weighting by the likelihood would undo a covariance that does not trust the model.
    reweigh = kind in ("hessian", "expected")
    rng = np.random.default_rng(seed)
    if sparse is None:
        points, weights = _draws(maximum, fitted, root, rows, rng, reweigh)
    else:
        points, weights = sparse.points(maximum.problem, maximum.u, _EVALUATIONS // rows.size, rng)
    limits = _averaged_quantiles(rows, fitted.u, points, weights, ndtr(z))
    limits = np.where(at_limit, np.nan, limits)
    columns = {
        "mean": mean,
        "se": errors,
        "mean_lower": band[0],
        "mean_upper": band[1],
        "lower": limits[0],
        "upper": limits[1],
    }
    if rows.categories:
        codes = np.arange(rows.categories)[None, :, None] + np.zeros(rows.size)
        probabilities = np.exp(rows.log_density(fitted.u, codes))[0]
        columns |= {f"p[{k}]": row for k, row in enumerate(probabilities)}
    index = row_index(observed.dims, rows.shape, fitted.rows.coords, new=data is not None)
    table = pd.DataFrame(columns, index)
    table.iloc[~known] = np.nan
    return table


def _bounds(maximum: Maximum, fitted: FittedRows) -> tuple[Array, Array]:
    """Return the bounds (1, q) on the rows' coordinates. The random effects have none."""
    endless = np.full((1, fitted.u.size - maximum.u.size), np.inf)
    return np.c_[maximum.problem.lower, -endless], np.c_[maximum.problem.upper, endless]


def _draws(
    maximum: Maximum,
    fitted: FittedRows,
    root: Array,
    rows: RowDistribution,
    rng: np.random.Generator,
    reweigh: bool,
) -> tuple[Array, Array]:
    """Return draws around the estimate, with their weights: fewer, the more work each is."""
    problem = maximum.problem
    work: float = rows.size if rows.has_cdf else rows.size * _COST_OF_INTEGRATING
    work = max(work, problem.likelihood.cost / _OPERATIONS_PER_EVALUATION)
    count = int(np.clip(_EVALUATIONS / work, _FEWEST_DRAWS, _MOST_DRAWS))
    if fitted.given is None:
        coordinates = maximum.model.coordinates
        ranges = (coordinates.lower, coordinates.upper)
        return importance_draws(
            problem, maximum.solution, root, maximum.support_edges, ranges, count, rng, reweigh
        )
    pairs = max(count, _FEWEST_DRAWS_WITH_EFFECTS) // 2
    steps = rng.standard_normal((pairs, root.shape[1])) @ root.T
    transform = LogTransform.at(fitted.u, *_bounds(maximum, fitted))
    points = transform.move(np.vstack([steps, -steps])[None])[0]
    return points, np.full(len(points), 1 / len(points))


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


def _predict_variable(
    maximum: Maximum,
    fitted: FittedRows,
    root: Array,
    sparse: SparseCovariance | None,
    name: str,
    data: Any,
    z: Array,
) -> pd.DataFrame:
    variable = fitted.rows.variable(name, data, _bounds(maximum, fitted)[0][0])

    def estimated(quantities: Quantities) -> tuple[Array, Array]:
        def values_at(point: Array) -> Array:
            return quantities.value(point[None], own_data())[0]

        def slopes_along(basis: Array) -> Array:
            return quantities.slopes(fitted.u, own_data(), basis)[0]

        values = values_at(fitted.u[0])
        errors = errors_with_effects(sparse, slopes_along(root), slopes_along)
        known, errors = determined(maximum, fitted.u[0], values_at, values, errors)
        return np.where(known, values, np.nan), errors

    mean, errors = estimated(variable.values)
    predictor, predictor_errors = estimated(variable.linear_predictor)
    band = variable.inverse_link(predictor + z * predictor_errors)
    errors[np.isnan(predictor_errors)] = np.nan
    columns = {"mean": mean, "se": errors, "mean_lower": band.min(0), "mean_upper": band.max(0)}
    index = row_index(variable.dims, variable.shape, fitted.rows.coords, new=data is not None)
    return pd.DataFrame(columns, index)
