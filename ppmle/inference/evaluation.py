"""A fit's log-likelihood and its score, at points that the user gives."""

from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.arguments import read_point
from ppmle.core.likelihood import Array, own_data
from ppmle.core.model import Model
from ppmle.core.sizes import require_dense
from ppmle.errors import InputError
from ppmle.fitting.estimands import Estimands


def _coordinates(model: Model, given: Any) -> Array:
    """Return the coordinates (1, p) of a point, which may repeat the fixed values."""
    fixed = model.variables.fixed
    shapes = model.coordinates.shapes | {name: value.shape for name, value in fixed.items()}
    point = read_point(given, shapes, "point", ignored=model.variables.deterministics)
    for name, value in fixed.items():
        if not np.array_equal(point.get(name, value), value):
            raise InputError(f"{name} was fixed in this fit, so point cannot change it.")
    for name, held in model.variables.fixed_elements.items():
        is_changed = ~np.isnan(held) & (point.get(name, held) != held)
        if is_changed.any():
            label = model.layout([name]).labels[is_changed.argmax()]
            raise InputError(f"{label} was fixed in this fit, so point cannot change it.")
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
    nowhere = layout.dataset(np.full(layout.size, np.nan))
    if not np.isfinite(likelihood.value(u, own_data())[0]):
        return nowhere
    score = likelihood.gradient(u, own_data())[0]
    integer = model.coordinates.integer
    elements = Estimands(model, parameters)
    if all(block.identity for block in model.coordinates.blocks.values()):
        by_element = np.full(layout.size, np.nan)
        by_element[~elements.fixed] = np.where(integer, np.nan, score)
        return layout.dataset(by_element)

    require_dense(u.size, "The score of parameters that are tied together", "Use loglik_at().")
    jacobian = model.quantities(parameters).slopes(u, own_data(), np.eye(u.size))[0]
    if not np.isfinite(jacobian).all():
        return nowhere
    score = np.nan_to_num(score) @ np.linalg.pinv(jacobian)
    score[jacobian[:, integer].any(1) | elements.fixed] = np.nan
    return layout.dataset(score)
