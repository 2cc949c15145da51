"""Where a search starts: the user's values, filled in from the model."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from pymc.distributions.distribution import support_point

from ppmle.algebra.node import constant
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError, ModelError
from ppmle.reader.coordinates import TracedCoordinates
from ppmle.reader.partial_maps import completed
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import Known, constants
from ppmle.reader.tracing import trace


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
        held = spec.fixed_elements.get(variable.name)
        if variable.name in start and np.isnan(value).any():
            given = value if held is None else np.where(np.isnan(held), value, held)
            value = completed(variable, known, given, _typical_value(variable, spec, known))
        elif held is not None and not coordinates.keeps_fixed_elements(variable.name, value):
            value = completed(variable, known, held, value)
        point[variable.name] = value
        known[variable.rv] = constant(value)  # a later variable's prior may depend on it
    u = coordinates.locate(point)
    u = np.where(np.isfinite(u), u, 0.0)
    _check_start(spec, coordinates, {name: point[name] for name in start if name in point}, u)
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
