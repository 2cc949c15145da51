"""The average difference between the predictions for two sets of rows."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.abilities import PredictedRows, PredictedVariable
from ppmle.errors import InputError
from ppmle.inference.predictions.delta import DeltaMethod, PredictedValues
from ppmle.inference.predictions.means import predicted_at
from ppmle.inference.predictions.probabilities import category_probabilities
from ppmle.numerics.student import t_quantile

Predicted = PredictedRows | PredictedVariable


@np.errstate(all="ignore")
def contrast(
    delta: DeltaMethod, data_a: Any, data_b: Any, var_name: str | None, level: float
) -> pd.DataFrame:
    """Return the mean over rows of mean(a) - mean(b); for a category, of each probability's."""
    a = predicted_at(delta, data_a, var_name, "A contrast")
    b = predicted_at(delta, data_b, var_name, "A contrast")
    _require_comparable(a, b)
    difference = _average(delta, a) - _average(delta, b)
    estimate, errors, _ = delta.estimated(difference)
    errors[(estimate == 0) & ~difference.along(delta.root).any(1) & np.isnan(errors)] = 0.0
    t = t_quantile((1 + level) / 2, delta.degrees(difference))
    labels = ["a - b"]
    if isinstance(a, PredictedRows) and a.categories:
        labels = [f"p[{category}]" for category in a.categories]
    columns = {
        "estimate": estimate,
        "se": errors,
        "lower": estimate - t * errors,
        "upper": estimate + t * errors,
    }
    return pd.DataFrame(columns, labels)


def _shape(predicted: Predicted) -> tuple[int, ...]:
    return predicted.rows.shape if isinstance(predicted, PredictedRows) else predicted.shape


def _require_comparable(a: Predicted, b: Predicted) -> None:
    try:
        np.broadcast_shapes(_shape(a), _shape(b))
    except ValueError:
        raise InputError(
            f"data_a gives rows of shape {_shape(a)}, and data_b of shape {_shape(b)}. Give the "
            "same number of rows in both, or a single row in one."
        ) from None
    if a.effects is not None and b.effects is not None:
        differing = sorted(a.effects.unfitted ^ b.effects.unfitted)
        if differing:
            raise InputError(
                f"Only one of data_a and data_b changes the distribution of {differing[0]}. Name "
                'the same containers in both, or pass effects="new".'
            )


def _average(delta: DeltaMethod, predicted: Predicted) -> PredictedValues:
    if isinstance(predicted, PredictedVariable):
        values = delta.quantities(predicted.values, predicted)
    elif predicted.categories:
        values = category_probabilities(delta, predicted)[0]
    else:
        values = delta.means(predicted)
    return values.averaged(np.ones(prod(_shape(predicted))))
