"""Where a search starts: a first guess from the model, and scales for more starts from its data."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from pymc.distributions.distribution import support_point

from ppmle.algebra.node import Node, constant, walk
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError, ModelError
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.densities import trace
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known, constants

# The extremes are for a threshold, and the rest for a location or the centres of a mixture.
_QUANTILES = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]
# Each covariate adds a dozen scales, and too many would crowd out those of the response.
_MOST_COVARIATES = 3
# A long column is thinned to about this many values, which is plenty for a rough scale.
_THINNED_SIZE = 5000


def first_guess(spec: Spec, coordinates: TracedCoordinates, start: Mapping[str, Array]) -> Array:
    """Return the coordinates (p,) of the user's ``start``, filled in from the model.

    Those that are filled in may be out of bounds, and are zero where the model suggests nothing.

    Raises
    ------
    InputError
        If a value in ``start`` is outside its variable's support.
    """
    known = constants(spec)
    point: Point = {}
    for variable in spec.parameters:
        value = start.get(variable.name)
        if value is None:
            value = _typical_value(variable, spec, known)
        point[variable.name] = value
        known[variable.rv] = constant(value)  # a later variable's prior may depend on it
    u = coordinates.locate(point)
    u = np.where(np.isfinite(u), u, 0.0)
    _check_start(spec, coordinates, start, u)
    return u


def _typical_value(variable: Variable, spec: Spec, known: Known) -> Array:
    """Return a variable's ``initval``, or else the centre of its prior; NaN if it has neither."""
    with suppress(NotImplementedError, ModelError):
        guess = spec.initial.get(variable.name)
        if guess is None:
            guess = support_point(variable.rv)
        if isinstance(guess, np.ndarray):
            node = constant(guess)
        else:
            node, _ = trace(variable.name, guess, known)
        if node.op == "constant":
            return np.broadcast_to(node.value, variable.shape)
    return np.full(variable.shape, np.nan)


def _check_start(
    spec: Spec, coordinates: TracedCoordinates, start: Mapping[str, Array], u: Array
) -> None:
    """Raise unless the coordinates ``u`` give back ``start``, and are within its bounds."""
    recovered = coordinates.to_point(u)
    for variable in spec.parameters:
        name = variable.name
        if name not in start:
            continue
        coordinates.check_form(variable, start[name], recovered[name], "start")
        outside = (u < coordinates.lower) | (u > coordinates.upper)
        if outside[coordinates.spans[name]].any():
            raise InputError(f"start[{name!r}] is outside the range that its prior allows.")


def start_scales(spec: Spec, total: Node) -> Array:
    """Return numbers that a parameter may well be near, in increasing order.

    They come from the observed data, and from the covariates in the log-likelihood ``total``.
    """
    columns = [observed.values for observed in spec.observed]
    columns += _covariates(total)[:_MOST_COVARIATES]
    scales = np.array([scale for column in columns for scale in _scales_of(column)], float)
    return np.unique(scales[np.isfinite(scales)])


def _covariates(total: Node) -> list[Array]:
    """Return the arrays of numbers in an expression, other than those used for indexing."""
    covariates = []
    for parent in walk([total]):
        if parent.op in ("take", "scatter"):
            continue
        for node in parent.args:
            if node.op == "constant" and node.number is None and not node.boolean:
                covariates.append(node.value)
    return covariates


def _scales_of(column: Array) -> list[float]:
    """Return what a location, a scale, a rate and a log-mean might be, for these values."""
    stride = max(column.size // _THINNED_SIZE, 1)
    values = column.flat[::stride]
    values = values[np.isfinite(values)]
    if not values.size:
        return []
    largest = np.abs(values).max() or 1.0
    relative = values / largest  # so that the squares neither overflow nor vanish
    sizes = largest * np.array([np.abs(relative).mean(), np.std(relative)])
    with np.errstate(all="ignore"):
        return [*np.quantile(values, _QUANTILES), *sizes, *(1 / sizes), *np.log(sizes[:1])]
