"""Predictions for new data: the mean with its confidence band, and prediction intervals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node
from ppmle.core.likelihood import Array
from ppmle.core.status import OK
from ppmle.errors import InputError, ModelError
from ppmle.inference.analysis.cutoffs import support_edges
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.selection import check_level, generator
from ppmle.inference.predictions.conditioning import Conditioned, scope_of
from ppmle.inference.predictions.new_rows import marginal_at, mismatch, read_data, row_index, screen
from ppmle.numerics.importance_sampling import importance_draws
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.densities import trace
from ppmle.reader.rows import moments
from ppmle.reader.rows.distribution import Scope, TracedRows, known_with
from ppmle.reader.spec import Variable
from ppmle.reader.targets import peel

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

_WORK = 2**19  # draws × rows, within the limits that follow
_FEWEST, _MOST = 64, 2048
_MOST_SLOPES = 100_000_000


def predict(
    fit: "Fit",
    data: Mapping[str, Any] | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    kind: str = "hessian",
    groups: Any = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Predict an observed variable, or a Deterministic, for each row of new data.

    In a hierarchical model the prediction is for the groups that were fitted, and allows for the
    uncertainty of their effects.

    Parameters
    ----------
    data
        New values for ``pm.Data`` containers, by name. By default, the model's own.
    var_name
        The observed variable, if there are several; or a Deterministic.
    kind, groups
        The covariance, as for ``cov``.

    Returns
    -------
    DataFrame
        The ``mean`` and its ``se``; ``mean_lower`` and ``mean_upper``, a confidence interval for
        it, which stays within its range; and ``lower`` and ``upper``, an interval for a new
        observation, which allows for the uncertainty of the estimates. A Deterministic has no
        such interval. Rows that all have one distribution give a single row. What does not exist,
        or is not determined by the data, is NaN.
    """
    check_level(level)
    fit.require_maximum(what := "A prediction")
    fitted, rng = fit.require_model(what), generator(seed, fit.record.seed)
    (scope, at), root = scope_of(fitted), fit.coordinate_root(kind, groups)[0]
    spec, root = scope.spec, root[:, root.any(0)]
    if isinstance(scope, Conditioned):
        root = scope.root(root)
    sides = ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    for variable in (*spec.parameters, *spec.deterministics):
        if variable.name == var_name:
            return _deterministic(fitted, scope, at, root, variable, data, sides)

    marginal = marginal_at(scope, var_name, data, what)
    if marginal.size * root.shape[1] > _MOST_SLOPES:
        raise InputError(f"{marginal.size:,} rows are too many at once. Predict them in parts.")
    mean, slopes, (low, high) = moments.mean(marginal, at[0], root)

    def means(point: Array) -> Array:
        return moments.mean(marginal, point, root[:, :0])[0]

    known, errors = screen(fitted, at[0], means, mean, standard_errors(slopes))
    # A mean that an edge or a runaway has pushed to the end of its range is no more than a limit.
    spent = (np.minimum(mean - low, high - mean) < 1e-7) & (fitted.solution.causes != OK).any()
    errors[spent] = np.nan
    with np.errstate(all="ignore"):
        band = LogTransform.at(mean[None], low[None], high[None]).move((sides * errors)[None])[0]
    work = marginal.size * (1 if marginal.has_cdf else 1000)
    points, weights = _draws(fitted, at, root, work, rng, kind in ("hessian", "expected"))
    limits = np.where(
        spent, np.nan, _averaged_quantiles(marginal, at, points, weights, ndtr(sides))
    )
    columns = dict(zip(("mean_lower", "mean_upper", "lower", "upper"), (*band, *limits)))
    index = row_index(marginal.observed, marginal.shape, spec, new=data is not None)
    table = pd.DataFrame({"mean": mean, "se": errors, **columns}, index)
    table.iloc[~known] = np.nan
    return table


def _draws(
    fitted: Fitted, at: Array, root: Array, work: int, rng: np.random.Generator, reweigh: bool
) -> tuple[Array, Array]:
    """Return plausible points around ``at`` with their weights: fewer, the more work each is."""
    problem, own = fitted.problem, fitted.objective.coordinates
    count = int(np.clip(_WORK / max(work, problem.likelihood.cost / 1000), _FEWEST, _MOST))
    if not fitted.objective.spec.latents:
        edges, ranges = support_edges(fitted), (own.lower, own.upper)
        return importance_draws(problem, fitted.solution, root, edges, ranges, count, rng, reweigh)
    endless = np.full((1, at.size - own.size), np.inf)
    log_transform = LogTransform.at(
        at, np.c_[problem.lower, -endless], np.c_[problem.upper, endless]
    )
    half = rng.standard_normal((max(count, _MOST // 4) // 2, root.shape[1])) @ root.T
    points = log_transform.move(np.vstack([half, -half])[None])[0]
    return points, np.full(len(points), 1 / len(points))


def _averaged_quantiles(
    marginal: TracedRows, at: Array, points: Array, weights: Array, p: Array
) -> Array:
    """Return quantiles (m, R) of the distribution averaged over the points."""
    pieces = np.array_split(np.arange(len(points)), -(-len(points) * marginal.size // _WORK))

    def score(y: Array) -> Array:
        total, weight = np.zeros(y.shape), np.zeros(y.shape)
        for part in filter(len, pieces):
            each = np.exp(marginal.log_cdf(points[part], y))
            share = weights[part, None, None] * ~np.isnan(each)
            total, weight = total + (share * np.nan_to_num(each)).sum(0), weight + share.sum(0)
        return ndtri(np.where(weight > 0.99, total / weight, np.nan))

    return marginal.inverse(at, score, p, marginal.quantile(at, p))[0]


def _deterministic(
    fitted: Fitted,
    scope: Scope,
    at: Array,
    root: Array,
    variable: Variable,
    data: Any,
    sides: Array,
) -> pd.DataFrame:
    known, first = known_with(scope, read_data(scope.spec, data)), np.zeros(1, int)
    try:
        node = trace(variable.name, variable.rv, known)[0]
    except ModelError as error:
        raise mismatch(error) from None
    lower = np.r_[fitted.problem.lower[0], np.full(at.size - fitted.solution.u.size, -np.inf)]
    inner, outer = peel(node, scope.u, lower)

    def estimated(expression: Node) -> tuple[Array, Array]:
        each = Expressions([expression], scope.u, Data({}))
        values, errors = each.value(at, first)[0], standard_errors(each.slopes(at, first, root)[0])
        same, errors = screen(
            fitted, at[0], lambda x: each.value(x[None], first)[0], values, errors
        )
        return np.where(same, values, np.nan), errors

    (mean, errors), (centre, spread) = estimated(node), estimated(inner)
    # On the scale of the linear predictor, where there is one, the estimate is nearest to normal.
    band = outer((centre + sides * spread).reshape(2, *inner.shape)).reshape(2, -1)
    errors[np.isnan(spread)] = np.nan
    columns = {"mean": mean, "se": errors, "mean_lower": band.min(0), "mean_upper": band.max(0)}
    return pd.DataFrame(columns, row_index(variable, node.shape, scope.spec, new=data is not None))
