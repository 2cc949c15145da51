"""The probabilities of categories, and the distribution function, with bands on the logit scale."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from ppmle.core.abilities import PredictedRows
from ppmle.core.likelihood import Array
from ppmle.inference.predictions.delta import DeltaMethod, PredictedValues
from ppmle.inference.predictions.rows import labelled, observed_named, require_numbers


def _with_band(delta: DeltaMethod, logits: PredictedValues, z: Array) -> dict[str, Array]:
    logit, logit_errors, _ = delta.estimated(logits)
    is_certain = np.isinf(logit)  # as beyond the support
    logit_errors[is_certain] = 0.0
    lower, upper = expit(logit + z * logit_errors)
    errors = expit(logit) * expit(-logit) * logit_errors
    return {"estimate": expit(logit), "se": errors, "lower": lower, "upper": upper}


def category_probabilities(
    delta: DeltaMethod, predicted: PredictedRows
) -> tuple[PredictedValues, PredictedValues]:
    """Return each category's probability in each row, and its logit."""
    codes = np.arange(len(predicted.categories), dtype=float)
    return delta.probabilities(predicted.rows.log_density, codes, predicted)


def category_columns(delta: DeltaMethod, predicted: PredictedRows, z: Array) -> dict[str, Array]:
    """Return the columns ``p[·]``, and then each one's standard error and limits."""
    found = _with_band(delta, category_probabilities(delta, predicted)[1], z)
    columns: dict[str, Array] = {}
    for stem, values in zip(("p", "se", "lower", "upper"), found.values()):
        by_category = np.split(values, len(predicted.categories))
        columns |= {f"{stem}[{k}]": x for k, x in zip(predicted.categories, by_category)}
    return columns


def cumulative_probabilities(
    delta: DeltaMethod, predicted: PredictedRows, y: Array
) -> tuple[PredictedValues, PredictedValues]:
    """Return P(Y ≤ y) for each of ``y`` in each row, and its logit."""
    require_numbers(predicted, "A distribution function")
    rows = predicted.rows
    return delta.probabilities(rows.log_cdf, np.floor(y) if rows.integer else y, predicted)


@np.errstate(all="ignore")
def cdf_table(
    delta: DeltaMethod, y: Array, data: Any, var_name: str | None, level: float
) -> pd.DataFrame:
    """Return the distribution function at ``y`` (m,), before any censoring."""
    observed = observed_named(delta.maximum.model, var_name, "A distribution function")
    row_model = delta.fitted.rows
    predicted = row_model.prediction(observed.name, data, uncensored=True)
    z = ndtri([[(1 - level) / 2], [(1 + level) / 2]])
    columns = _with_band(delta, cumulative_probabilities(delta, predicted, y)[1], z)
    return labelled(columns, predicted, row_model, new=data is not None, by=pd.Index(y, name="y"))
