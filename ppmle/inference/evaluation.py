"""A fit's log-likelihood and its score, at points that the user gives."""

from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.arguments import read_point
from ppmle.core.likelihood import Array, own_data
from ppmle.core.model import Model
from ppmle.errors import InputError


def _coordinates(model: Model, given: Any) -> Array:
    """Return the coordinates (1, p) of a point, which may repeat the fixed values."""
    fixed = model.variables.fixed
    shapes = model.coordinates.shapes | {name: value.shape for name, value in fixed.items()}
    point = read_point(given, shapes, "point", ignored=model.variables.deterministics)
    for name, value in fixed.items():
        if not np.array_equal(point.get(name, value), value):
            raise InputError(f"{name} was fixed in this fit, so point cannot change it.")
    return model.coordinates.from_point(point)[None]


def loglik_at(model: Model, point: Any) -> float:
    """Return the log-likelihood, with no prior."""
    return float(model.likelihood_alone.value(_coordinates(model, point), own_data())[0])


def score_at(model: Model, point: Any) -> xr.Dataset:
    """Return the gradient in the parameters' declared elements.

    Where those are tied together it is not unique, and this is the one of least length.
    """
    u = _coordinates(model, point)
    parameters = model.variables.parameters
    layout = model.layout(parameters)
    likelihood = model.likelihood_alone
    identity = np.eye(u.shape[1])
    jacobian = model.quantities(parameters).slopes(u, own_data(), identity)[0]
    if not (np.isfinite(likelihood.value(u, own_data())[0]) and np.isfinite(jacobian).all()):
        return layout.dataset(np.full(layout.size, np.nan))
    score = likelihood.gradient(u, own_data())[0].copy()
    if not np.array_equal(jacobian, identity):
        score = np.nan_to_num(score) @ np.linalg.pinv(jacobian)
    score[jacobian[:, model.coordinates.integer].any(1)] = np.nan
    return layout.dataset(score)
