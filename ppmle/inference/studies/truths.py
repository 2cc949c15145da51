"""Reads the values that a study draws at, compares with, and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.core.layout import Layout
from ppmle.errors import InputError
from ppmle.reader.coordinates import Coordinates
from ppmle.reader.reading import read_values
from ppmle.reader.spec import Spec
from ppmle.reader.terms import constants

Point = dict[str, np.ndarray]


def as_list(truth: Any) -> tuple[list[Mapping[str, Any]], bool]:
    """Return the truths, and whether they came as a list. A fit stands for its estimates."""
    several = isinstance(truth, Sequence) and not isinstance(truth, str)
    truths = [
        x if hasattr(x, "items") else getattr(x, "estimates", x)
        for x in (truth if several else [truth])
    ]
    if not truths or not all(hasattr(x, "items") for x in truths):
        raise InputError(
            "truth must map the parameters' names to values, or be a list of such maps."
        )
    return truths, several


def read_truth(truth: Mapping[str, Any], fitted: Spec, drawn: Spec) -> tuple[Spec, Point, Point]:
    """Return the spec to draw from, the point to draw at, and the fitted parameters that are named.

    A fixed variable that ``truth`` names is drawn at its true value, and fitted at the fixed one.
    """
    given = {getattr(key, "name", key): value for key, value in truth.items()}
    fixed = [variable for variable, _ in drawn.fixed]
    known = [v.name for v in (*drawn.parameters, *fitted.parameters, *fixed)]
    # The rest of what a fit's estimates hold is let through.
    unused = {
        v.name
        for spec in (fitted, drawn)
        for v in (*spec.deterministics, *(v for v, _ in spec.fixed))
    }
    for name in given.keys() - {*known, *unused, *fitted.dropped, *drawn.dropped}:
        latent = name in {variable.name for variable in drawn.latents}
        why = "it is latent, and so is drawn afresh each time; " * latent
        raise InputError(
            f"truth names {name!r}, but {why}the parameters are {', '.join(dict.fromkeys(known))}."
        )

    def values(variables: Sequence[Any]) -> Point:
        return read_values(
            {v.name: given[v.name] for v in variables if v.name in given}, variables, "truth"
        )

    point, held = values(drawn.parameters), values(fixed)
    if any(not np.array_equal(held.get(v.name, x), x) for v, x in drawn.fixed):
        drawn = replace(drawn, fixed=tuple((v, held.get(v.name, x)) for v, x in drawn.fixed))
    locate(Coordinates(drawn.parameters, constants(drawn)), point)
    return drawn, point, values(fitted.parameters)


def locate(coordinates: Coordinates, point: Point) -> np.ndarray:
    """Return the coordinates of a true value for every parameter, which must be in its range."""
    u = coordinates.from_point(point, "truth")
    for variable in coordinates.variables:
        span = coordinates.spans[variable.name]
        if ((u < coordinates.lower - 1e-12) | (u > coordinates.upper + 1e-12))[span].any():
            raise InputError(
                f"truth[{variable.name!r}] is outside the range that its prior allows."
            )
        if variable.support.kind == "integer" and (u[span] % 1).any():
            raise InputError(f"truth[{variable.name!r}] must be a whole number.")
    return np.clip(u, coordinates.lower, coordinates.upper)


def read_null(null: Mapping[str, Any], layout: Layout) -> dict[int, float]:
    """Return a value for each element that ``null`` names, by its position."""
    if not hasattr(null, "items") or not len(null):
        raise InputError('null must map names to the values to test, such as {"beta[age]": 0}.')
    found: dict[int, float] = {}
    for name, value in null.items():
        places, shape = layout.select([name]), layout.shapes.get(name, ())
        try:
            numbers = np.broadcast_to(np.asarray_chkfinite(value, float), shape)
        except (TypeError, ValueError):
            raise InputError(f"null[{name!r}] must be finite numbers, of shape {shape}.") from None
        found.update(zip(places.tolist(), numbers.ravel().tolist()))
    return found
