"""Predictions for new data: the mean with its confidence band, and prediction intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.algebra.node import Shape
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.graph import moments
from ppmle.graph.densities import trace
from ppmle.graph.evaluation import Expressions
from ppmle.graph.marginals import Marginal, known_with
from ppmle.graph.spec import Observed, Spec, Variable
from ppmle.graph.targets import peel
from ppmle.inference.cutoffs import support_edges
from ppmle.inference.fitted import Fitted
from ppmle.inference.goodness import observed_named
from ppmle.inference.selection import check_level, generator
from ppmle.numerics.chart import Chart
from ppmle.numerics.elements import standard_errors
from ppmle.numerics.likelihood import Array, Quantities
from ppmle.numerics.plausible import plausible_points
from ppmle.numerics.status import BOUNDARY, OK, UNIDENTIFIED

if TYPE_CHECKING:
    from ppmle.inference.result import Fit

_WORK = 2**19  # draws × rows, within the limits that follow
_FEWEST_DRAWS, _MOST_DRAWS = 64, 2048


def read_data(spec: Spec, data: Any) -> dict[str, Array]:
    """Check new values for ``pm.Data`` containers."""
    if data is not None and not hasattr(data, "items"):
        raise InputError(
            f"data must map names of pm.Data to values, not be a {type(data).__name__}."
        )
    found = {}
    for name, value in ({} if data is None else data).items():
        if name not in spec.data:
            raise InputError(
                f"data names {name!r}, but the model's pm.Data are {list(spec.data)}. For a "
                "regression from ppmle.models, pass ppmle.models.new_data(model, table)."
            )
        try:
            found[name] = array = np.array(value, float)
        except (TypeError, ValueError):
            raise InputError(f"data[{name!r}] must be numbers.") from None
        old = trace(name, spec.data[name], {})[0]
        if array.ndim != old.ndim or not array.size:
            raise InputError(
                f"data[{name!r}] has shape {array.shape}, unlike the model's {old.shape}."
            )
        if np.isnan(array).any():
            raise InputError(f"data[{name!r}] has a missing value.")
        if not spec.data[name].dtype.startswith("float") and (array % 1).any():
            raise InputError(f"data[{name!r}] must be whole numbers, as the model's are.")
    return found


def marginal_at(fit: "Fit", var_name: str | None, data: Any, what: str) -> tuple[Fitted, Marginal]:
    """Return the fit, and the distribution of an observed variable at the new data."""
    fit.require_maximum(what)
    fitted = fit.require_model(what)
    spec = fitted.objective.spec
    observed, new = observed_named(spec, var_name, what), read_data(spec, data)
    if new and observed.kept is not None:
        raise InferenceError(
            f"PyMC has tied {observed.name} to the rows that were not missing. Drop the others "
            "from the model, or predict a Deterministic with var_name=."
        )
    try:
        return fitted, Marginal(fitted.objective, observed, new)
    except ModelError as error:
        raise _mismatch(error) from None


def _mismatch(error: ModelError) -> InputError:
    return InputError(f"{error} Give new values for every pm.Data that has a value for each row.")


def row_index(variable: Observed | Variable, shape: Shape, spec: Spec, *, new: bool) -> pd.Index:
    """Return the labels of the rows: the model's own, unless the data are new."""
    dims = variable.dims if len(variable.dims) == len(shape) else (None,) * len(shape)
    levels = []
    for axis, (dim, length) in enumerate(zip(dims, shape)):
        labels = spec.coords.get(dim or "", ())
        levels.append(
            labels if len(labels) == length and not (new and axis == 0) else range(length)
        )
    if len(levels) > 1:
        return pd.MultiIndex.from_product(levels, names=dims)
    return pd.Index(levels[0], name=dims[0], tupleize_cols=False) if levels else pd.RangeIndex(1)


def determined(fitted: Fitted, function: Any, value: Array, errors: Array) -> Array:
    """Mark the values that are the same at the other points that fit as well.

    ``function`` gives them at a point. Along a ridge, only some predictions are identified.
    """
    same = np.ones(value.shape, bool)
    for code, point in fitted.solution.witnesses[0] or ():
        change = np.abs(function(point) - value)
        limit = 1e-2 * np.nan_to_num(errors) + 1e-8 * np.abs(value)
        same &= (change <= limit + 1e-7 * (code != UNIDENTIFIED)) | np.isnan(value)
    return same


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
    objective = fit.require_model(what).objective
    root, z = fit.coordinate_root(kind, groups)[0], ndtri((1 + level) / 2)
    for variable in (*objective.tabled, *objective.per_row):
        if variable.name == var_name:
            return _deterministic(fit.require_model(what), variable, data, root, z)
    fitted, marginal = marginal_at(fit, var_name, data, what)
    u, moving = fitted.solution.u[0], root[:, root.any(0)]
    mean, slopes, (low, high) = moments.mean(marginal, u, moving)
    errors = np.where(np.isnan(mean), np.nan, standard_errors(slopes))
    known = determined(fitted, lambda x: moments.mean(marginal, x, moving[:, :0])[0], mean, errors)
    if (fitted.solution.causes >= BOUNDARY).any():
        # Where only an edge or a limit sets the mean, curvature says nothing of its error.
        errors[
            (errors <= 1e-12 * np.abs(mean))
            | (
                np.minimum(mean - low, high - mean)
                < 1e-6 * errors + 1e-8 * (fitted.solution.causes > UNIDENTIFIED).any()
            )
        ] = np.nan
    with np.errstate(all="ignore"):
        band = Chart.at(mean[None], low[None], high[None]).move(np.outer([-z, z], errors)[None])[0]
    rng = generator(seed, fit.record.seed)
    limits = _interval(fitted, marginal, root, level, rng, reweigh=kind in ("hessian", "expected"))
    columns = dict(zip(("mean_lower", "mean_upper", "lower", "upper"), (*band, *limits)))
    index = row_index(marginal.observed, marginal.shape, objective.spec, new=bool(data is not None))
    table = pd.DataFrame({"mean": mean, "se": errors, **columns}, index)
    table.iloc[~known] = np.nan
    return table


def _interval(
    fitted: Fitted,
    marginal: Marginal,
    root: Array,
    level: float,
    rng: np.random.Generator,
    *,
    reweigh: bool,
) -> Array:
    """Return quantiles (2, R) of the distribution averaged over plausible parameters."""
    count = int(
        np.clip(
            _WORK / max(marginal.size, fitted.problem.likelihood.cost / 1000),
            _FEWEST_DRAWS,
            _MOST_DRAWS,
        )
    )
    edges, own = support_edges(fitted), fitted.objective.coordinates
    points, weights = plausible_points(
        fitted.problem,
        fitted.solution,
        root,
        edges,
        (own.lower, own.upper),
        count,
        rng,
        reweigh=reweigh,
    )
    pieces = np.array_split(np.arange(len(points)), -(-len(points) * marginal.size // _WORK))

    def score(y: Array) -> Array:
        total, weight = np.zeros(y.shape), np.zeros(y.shape)
        for part in filter(len, pieces):
            each = np.exp(marginal.log_cdf(points[part], y))
            share = weights[part, None, None] * ~np.isnan(each)
            total, weight = total + (share * np.nan_to_num(each)).sum(0), weight + share.sum(0)
        return ndtri(np.where(weight > 0.99, total / weight, np.nan))

    tails, u = np.array([[1 - level], [1 + level]]) / 2, fitted.solution.u
    return marginal.inverse(u, score, tails, marginal.quantile(u, tails))[0]


def _deterministic(
    fitted: Fitted, variable: Variable, data: Any, root: Array, z: float
) -> pd.DataFrame:
    objective, new = fitted.objective, read_data(fitted.objective.spec, data)
    try:
        node = trace(variable.name, variable.rv, known_with(objective, new))[0]
    except ModelError as error:
        raise _mismatch(error) from None
    inner, outer = peel(node, objective.u, objective.likelihood.lower[0])

    def estimated(expression: Any) -> tuple[Array, Array, Array]:
        quantities: Quantities = Expressions([expression], objective.u, objective.data)
        elements = fitted.elements([replace(variable, shape=node.shape)], quantities)
        errors = standard_errors(fitted.carry(elements, root))
        return elements.values, errors, elements.codes

    (mean, errors, codes), (centre, spread, _) = estimated(node), estimated(inner)
    # On the scale of the linear predictor, where there is one, the estimate is nearest to normal.
    band = outer((centre + np.outer([-z, z], spread)).reshape(2, *inner.shape)).reshape(2, -1)
    columns = {"se": errors, "mean_lower": band.min(0), "mean_upper": band.max(0)}
    mean = np.where((codes == OK) | (codes == BOUNDARY), mean, np.nan)
    index = row_index(variable, node.shape, objective.spec, new=data is not None)
    return pd.DataFrame({"mean": mean, **columns}, index)
