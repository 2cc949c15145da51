"""Where to start: a first guess from the model, and hints at the scale from its data."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from pymc.distributions.distribution import support_point

from ppmle.algebra.node import Node, constant, walk
from ppmle.errors import InputError, ModelError
from ppmle.reader.coordinates import Coordinates
from ppmle.reader.densities import trace
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known, constants

_QUANTILES = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
_MOST_COVARIATES, _SAMPLE = 3, 5000


def _typical(variable: Variable, spec: Spec, known: Known) -> np.ndarray:
    """Return a variable's ``initval``, or else the centre of its prior; NaN if it has neither."""
    with suppress(NotImplementedError, ModelError):
        guess = spec.initial.get(variable.name)
        guess = support_point(variable.rv) if guess is None else guess
        node = (
            constant(guess)
            if isinstance(guess, np.ndarray)
            else trace(variable.name, guess, known)[0]
        )
        if node.op == "constant":
            return np.broadcast_to(node.value, variable.shape)
    return np.full(variable.shape, np.nan)


def first_guess(
    spec: Spec, coordinates: Coordinates, start: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return the coordinates of ``start``, filled in from the model. They may be out of bounds."""
    known, point = constants(spec), {}
    for variable in spec.parameters:
        given = start.get(variable.name)
        point[variable.name] = _typical(variable, spec, known) if given is None else given
        known[variable.rv] = constant(point[variable.name])
    u = coordinates.locate(point)
    u = np.where(np.isfinite(u), u, 0.0)
    back = coordinates.to_point(u)
    for variable in (v for v in spec.parameters if v.name in start):
        span, given = coordinates.spans[variable.name], start[variable.name]
        coordinates.check_form(variable, given, back[variable.name], "start")
        if ((u < coordinates.lower) | (u > coordinates.upper))[span].any():
            raise InputError(
                f"start[{variable.name!r}] is outside the range that its prior allows."
            )
    return u


def start_scales(spec: Spec, total: Node) -> np.ndarray:
    """Return numbers that a parameter may well be near, given the data and the covariates."""
    columns = [observed.values for observed in spec.observed]
    covariates = [
        node.value
        for parent in walk([total])
        if parent.op not in ("take", "scatter")
        for node in parent.args
        if node.op == "constant" and node.number is None and not node.boolean
    ]
    found = [np.zeros(0)]
    for column in columns + covariates[:_MOST_COVARIATES]:
        values = column.flat[:: max(column.size // _SAMPLE, 1)]
        if (values := values[np.isfinite(values)]).size:
            size = np.abs(values).max() or 1.0
            sizes = size * np.array([np.abs(values / size).mean(), np.std(values / size)])
            with np.errstate(all="ignore"):
                found += [np.quantile(values, _QUANTILES), sizes, 1 / sizes, np.log(sizes[:1])]
    numbers = np.concatenate(found)
    return np.unique(numbers[np.isfinite(numbers)])
