"""Predictions for new data: the mean with its confidence band, and prediction intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ppmle.core.abilities import PredictedRows, PredictedVariable
from ppmle.core.likelihood import Array
from ppmle.core.status import OK
from ppmle.inference.predictions.delta import DeltaMethod
from ppmle.inference.predictions.new_values import prediction_limits
from ppmle.inference.predictions.probabilities import category_columns
from ppmle.inference.predictions.rows import is_variable, labelled, observed_named
from ppmle.numerics.log_transform import LogTransform
from ppmle.numerics.student import t_quantile

_AT_THE_END = 1e-7  # a mean this near to the end of its range has been pushed there


@np.errstate(all="ignore")
def predict(
    delta: DeltaMethod, data: Any, var_name: str | None, level: float, *, reweigh: bool, seed: int
) -> pd.DataFrame:
    """Predict an observed variable, a parameter or a Deterministic, for each row of ``data``."""
    predicted = predicted_at(delta, data, var_name, "A prediction")
    z = ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    if isinstance(predicted, PredictedVariable):
        columns = _variable_columns(delta, predicted, z)
    else:
        columns = {}
        if not predicted.is_one_trial:
            columns = _observed_columns(delta, predicted, z, reweigh=reweigh, seed=seed)
        if predicted.categories:
            columns |= category_columns(delta, predicted, z)
    return labelled(columns, predicted, delta.fitted.rows, new=data is not None)


def predicted_at(
    delta: DeltaMethod, data: Any, var_name: str | None, what: str
) -> PredictedRows | PredictedVariable:
    """Return the variable that a user named, or the only observed one, at new data."""
    maximum = delta.maximum
    if var_name is not None and is_variable(maximum.model, var_name):
        return delta.fitted.rows.variable(var_name, data, maximum.problem.lower[0])
    return delta.fitted.rows.prediction(observed_named(maximum.model, var_name, what).name, data)


def _studentised(z: Array, degrees: Array) -> Array:
    """Return the quantiles of t (2, R) that stand for the normal scores ``z`` (2, 1)."""
    return z if np.isinf(degrees).all() else t_quantile(ndtr(z), degrees)


def _band(mean: Array, steps: Array, least: Array, greatest: Array) -> Array:
    """Step from the means on the log scale of a range with one end, or the logit scale."""
    return LogTransform.at(mean[None], least[None], greatest[None]).move(steps[None])[0]


def _observed_columns(
    delta: DeltaMethod, predicted: PredictedRows, z: Array, *, reweigh: bool, seed: int
) -> dict[str, Array]:
    means = delta.means(predicted)
    mean, errors, known = delta.estimated(means)
    centre = delta.centred(delta.u, predicted.effects)
    least, greatest = predicted.rows.mean(centre, np.zeros((len(centre), 0)))[2]
    # A mean that an edge or a runaway has pushed to the end of its range is no more than a limit.
    is_irregular = (delta.maximum.solution.causes != OK).any()
    at_limit = is_irregular & (np.minimum(mean - least, greatest - mean) < _AT_THE_END)
    errors[at_limit] = np.nan
    band = _band(mean, _studentised(z, delta.degrees(means)) * errors, least, greatest)
    limits = prediction_limits(delta, predicted, mean, errors, z, reweigh=reweigh, seed=seed)
    limits = np.where(at_limit | ~known, np.nan, limits)
    return _mean_columns(mean, errors, band) | {"lower": limits[0], "upper": limits[1]}


def _variable_columns(
    delta: DeltaMethod, variable: PredictedVariable, z: Array
) -> dict[str, Array]:
    values = delta.quantities(variable.values, variable)
    mean, errors, _ = delta.estimated(values)
    z = _studentised(z, delta.degrees(values))
    if variable.effects is not None and variable.effects.dimensions:
        # The mean over new effects is no function of the linear predictor's, but has its range.
        ends = variable.inverse_link(np.sign(z) * np.full(len(mean), np.inf))
        least = np.where(ends < mean, ends, -np.inf).max(0)
        greatest = np.where(ends > mean, ends, np.inf).min(0)
        return _mean_columns(mean, errors, _band(mean, z * errors, least, greatest))
    linear = delta.quantities(variable.linear_predictor, variable)
    predictor, predictor_errors, _ = delta.estimated(linear)
    errors[np.isnan(predictor_errors)] = np.nan
    return _mean_columns(mean, errors, variable.inverse_link(predictor + z * predictor_errors))


def _mean_columns(mean: Array, errors: Array, band: Array) -> dict[str, Array]:
    return {"mean": mean, "se": errors, "mean_lower": band.min(0), "mean_upper": band.max(0)}
