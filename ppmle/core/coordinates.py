"""Coordinates: the flat vector ``u`` that a search moves, and its map to the declared variables.

They are bounded by plain limits, so that every edge of a parameter's range can be attained. The
usual transforms to the whole real line put those edges at infinity, where a maximum can be neither
reached nor reported.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError

NO_COORDINATE = -1


@dataclass(frozen=True)
class ParameterBlock:
    """The coordinates of one parameter.

    Attributes
    ----------
    shape
        The parameter's declared shape.
    span
        The place of its coordinates in ``u``.
    integer
        Whether they are whole numbers.
    elementwise
        Whether each coordinate belongs to the element in the same position. It does for an ordered
        vector, and not for a simplex.
    identity
        Whether each coordinate simply is the element that it belongs to.
    free_elements
        Where some elements are fixed and each of the others has a coordinate: their flat indices.
    """

    name: str
    shape: tuple[int, ...]
    span: slice
    integer: bool = False
    elementwise: bool = True
    identity: bool = True
    free_elements: Array | None = None

    @property
    def elements(self) -> Array | None:
        """The flat index of the element that each coordinate belongs to; None if there is none."""
        if self.elementwise:
            return np.arange(self.span.stop - self.span.start)
        return self.free_elements

    def own_coordinates(self) -> Array:
        """Return the position in ``u`` of each element's coordinate, or ``NO_COORDINATE``."""
        found = np.full(prod(self.shape), NO_COORDINATE)
        if self.elements is not None:
            found[self.elements] = np.arange(self.span.start, self.span.stop)
        return found


class Coordinates(ABC):
    """The map between ``u`` (p,) and a value for each parameter.

    Attributes
    ----------
    blocks
        By the parameter's name, in order.
    lower, upper
        The bounds (p,) that hold whatever the data are.
    """

    blocks: Mapping[str, ParameterBlock]
    lower: Array
    upper: Array

    @abstractmethod
    def to_point(self, u: Array) -> Point:
        """Return the declared values at ``u``, which may have leading batch axes."""

    @abstractmethod
    def locate(self, point: Point) -> Array:
        """Return the coordinates of a value for every parameter, with no check."""

    def from_point(self, point: Point, what: str = "point") -> Array:
        """Return the coordinates of a value for every parameter, as a user gave them."""
        absent = [name for name in self.blocks if name not in point]
        if absent:
            raise InputError(f"{what} needs a value for {', '.join(absent)}.")
        return self.locate(point)

    @property
    def size(self) -> int:
        """The number of coordinates, p."""
        return len(self.lower)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each parameter's declared shape."""
        return {name: block.shape for name, block in self.blocks.items()}

    @cached_property
    def integer(self) -> Array:
        """Marks the coordinates (p,) that are whole numbers."""
        marks = np.zeros(self.size, bool)
        for block in self.blocks.values():
            marks[block.span] = block.integer
        return marks

    def block_at(self, j: int) -> ParameterBlock:
        """Return the parameter that coordinate j belongs to."""
        return next(block for block in self.blocks.values() if j < block.span.stop)

    def names_at(self, positions: Iterable[int]) -> str:
        """Name, for a message, the parameters that some coordinates belong to."""
        return ", ".join(dict.fromkeys(self.block_at(j).name for j in positions))
