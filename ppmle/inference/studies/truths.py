"""Reads the values that a study draws at, compares with, and tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.core.arguments import name_of, read_point
from ppmle.core.coordinates import Coordinates
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.errors import InputError
from ppmle.replication.pilot import find_limit
from ppmle.replication.sources import Drawn, Key

_ROUNDING = 1e-12  # how far past a bound the trip to coordinates may put a value that is on it


@dataclass(frozen=True)
class Truth:
    """Where a study's data come from, and what its estimates are compared with.

    Attributes
    ----------
    u
        The true coordinates (p,) of the fitted model.
    limit
        What the estimates tend to, or NaN if nothing; None if the fitted model made the data.
    """

    source: Drawn
    u: Array
    limit: Array | None


def read_truth(given: Mapping[str, Any], fitted: Model, generator: Model, key: Key) -> Truth:
    """Return the truth for data drawn from ``generator``, which may be the ``fitted`` model.

    A fixed variable that is named is drawn at its true value, and fitted at the fixed one.
    """
    values = {name_of(variable): value for variable, value in given.items()}
    _check_names(values, fitted, generator)

    def part(shapes: Mapping[str, tuple[int, ...]]) -> Point:
        return read_point(values, shapes, "truth", ignored=values.keys() - shapes.keys())

    point = part(generator.coordinates.shapes)
    fixed = generator.variables.fixed
    true_fixed = part({name: value.shape for name, value in fixed.items()})
    if any(not np.array_equal(value, fixed[name]) for name, value in true_fixed.items()):
        generator = generator.with_fixed({**fixed, **true_fixed})
    u = _locate(generator.coordinates, point)
    source = Drawn.into(fitted, generator, point)
    if generator is fitted:
        return Truth(source, u, None)

    named = part(fitted.coordinates.shapes)
    coordinates = fitted.coordinates
    limit = find_limit(fitted, source, key, fitted.first_guess(named))
    if limit is not None:
        return Truth(source, _locate(coordinates, coordinates.to_point(limit) | named), limit)
    absent = [name for name in fitted.variables.parameters if name not in named]
    if absent:
        raise InputError(
            f"truth needs a value for {', '.join(absent)}, since the estimates tend to no limit. "
            "Check that the generator's data lie within the support of the model."
        )
    return Truth(source, _locate(coordinates, named), np.full(coordinates.size, np.nan))


def _check_names(values: Mapping[str, Any], fitted: Model, generator: Model) -> None:
    """Refuse a name that is neither a parameter nor something else that a fit's estimates hold."""
    drawn = generator.variables
    wanted = dict.fromkeys([*drawn.parameters, *fitted.variables.parameters, *drawn.fixed])
    allowed = set(wanted)
    for variables in (drawn, fitted.variables):
        allowed.update(variables.deterministics, variables.fixed, variables.dropped)
    for name in values:
        if name not in allowed:
            why = "it is latent, and so is drawn afresh each time; " if name in drawn.latent else ""
            raise InputError(
                f"truth names {name!r}, but {why}the parameters are {', '.join(wanted)}."
            )


def _locate(coordinates: Coordinates, point: Point) -> Array:
    """Return the coordinates of a true value for every parameter, which must be in its range."""
    u = coordinates.from_point(point, "truth")
    outside = (u < coordinates.lower - _ROUNDING) | (u > coordinates.upper + _ROUNDING)
    for name, block in coordinates.blocks.items():
        if outside[block.span].any():
            raise InputError(f"truth[{name!r}] is outside the range that its prior allows.")
        if block.integer and (u[block.span] % 1).any():
            raise InputError(f"truth[{name!r}] must be a whole number.")
    return np.clip(u, coordinates.lower, coordinates.upper)


def read_null(null: Any, layout: Layout) -> dict[int, float]:
    """Return a value for each element that ``null`` names, by its position."""
    if not hasattr(null, "items") or not len(null):
        raise InputError('null must map names to the values to test, such as {"beta[age]": 0}.')
    found: dict[int, float] = {}
    for name, value in null.items():
        positions = layout.select([name])
        shape = layout.shapes.get(name, ())
        try:
            numbers = np.broadcast_to(np.asarray_chkfinite(value, float), shape)
        except (TypeError, ValueError):
            raise InputError(f"null[{name!r}] must be finite numbers, of shape {shape}.") from None
        found.update(zip(positions.tolist(), numbers.ravel().tolist()))
    return found
