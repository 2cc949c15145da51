"""Reading and writing the elements of a container, in every lane at once."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ppmle.importers.arrays import NUMPY
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import (
    RANKS,
    NeedsOrder,
    StanValue,
    as_real,
    check_size,
    compute,
    lane_count,
    literal,
    padded,
    spread,
)


class Subscript:
    """Stan's indices into a container, as one NumPy key.

    Parameters
    ----------
    container
        What is indexed.
    indices
        For each leading axis, integers that count from one, or None for all of it.
    lanes
        If the container has lanes, the one that each of the result's lanes reads.
    """

    def __init__(
        self,
        container: StanValue,
        indices: Sequence[StanValue | None],
        lanes: np.ndarray | None = None,
    ) -> None:
        _check_indices(container, indices)
        self._full_shape = container.full_shape
        every = [*indices, *[None] * (len(container.shape) - len(indices))]
        lengths = [(n,) if i is None else i.shape for i, n in zip(every, container.shape)]
        self.shape = sum(lengths, ())
        self.kind = _kind_left(container.kind, [bool(length) for length in lengths])
        if container.lanes is not None:
            lanes = np.arange(container.lanes) if lanes is None else lanes
            every.insert(0, literal(lanes + 1, laned=True))
        self._every = every
        self.values = [index for index in every if index is not None]
        self.lanes = lane_count(self.values)
        check_size((self.lanes or 1, *self.shape))
        self._plain = [_as_slice(index, n) for index, n in zip(every, self._full_shape)]
        self._is_simple = self._find_if_simple()
        self.is_whole = self._is_simple and all(key == slice(None) for key in self._plain)

    def _find_if_simple(self) -> bool:
        """Whether NumPy's rules put the axes in Stan's order, with no broadcasting of indices."""
        laned = [i for i, x in enumerate(self._every) if x is not None and x.lanes is not None]
        if laned and (laned != [0] or self.values[0].shape):
            return False
        fancy = [axis for axis, key in enumerate(self._plain) if key is None]
        has_number = any(isinstance(key, int) for key in self._plain)
        return fancy in ([], [0]) or (len(fancy) == 1 and not has_number)

    def key(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Return the key, given the arrays or tensors of ``values``."""
        remaining = iter(arrays)
        given: list[Any] = [None if index is None else next(remaining) for index in self._every]
        if self._is_simple:
            return tuple(x - 1 if key is None else key for key, x in zip(self._plain, given))
        used = 1 + max(axis for axis, x in enumerate(given) if x is not None)
        rank = sum(index is None or bool(index.shape) for index in self._every[:used])
        key = []
        axis = 0
        for index, x, length in zip(self._every[:used], given, self._full_shape):
            places: list[Any] = [None] * rank
            if index is None or index.shape:
                places[axis] = slice(None)
                axis += 1
            if self.lanes is not None:
                places.insert(0, None if index is None or index.lanes is None else slice(None))
            positions = np.arange(length) if x is None else x - 1
            key.append(positions[tuple(places)] if places else positions)
        return tuple(key)

    def positions(self) -> np.ndarray:
        """Return the flat position in the container of each element that is selected."""
        if any(index.known is None for index in self.values):
            raise NeedsOrder
        numbers = np.arange(prod(self._full_shape)).reshape(self._full_shape)
        return numbers[self.key([index.known for index in self.values])]

    def read(self, container: StanValue) -> StanValue:
        def formula(xp: Any, x: Any, *indices: Any) -> Any:
            if self.is_whole:
                return x
            if self._plain[0] != slice(None) and self.values[0].is_constant:
                # These positions would mean nothing in new data of another length.
                x = xp.specify_shape(x, container.full_shape)
            return x[self.key(indices)]

        laned = self.lanes is not None
        return compute(formula, [container, *self.values], self.kind, moves=1, laned=laned)

    def write(self, container: StanValue, new: StanValue, *, add: bool = False) -> StanValue:
        """Return the container with these elements replaced, or added to."""
        if new.shape != self.shape and not (add and not new.shape):
            raise StanError(f"the left side has the size {self.shape}, and the right {new.shape}.")
        if container.kind == "int" and new.kind != "int":
            raise StanError("an int cannot be given a real value.")
        new = new if container.kind == "int" else as_real(new)
        if self.is_whole and not add:
            new = spread(new, self.lanes)
            new = replace(new, parts={}, before_spread=None)
            return replace(new, kind=container.kind, shape=container.shape, lanes=container.lanes)

        def formula(xp: Any, x: Any, y: Any, *indices: Any) -> Any:
            key = self.key(indices)
            if xp is not NUMPY:
                return pt.inc_subtensor(x[key], y, set_instead_of_inc=not add)
            result = np.array(x)
            if add:
                np.add.at(result, key, y)
            else:
                result[key] = y
            return result

        values = [container, padded(new, len(self.shape)), *self.values]
        laned = container.lanes is not None
        return compute(formula, values, container.kind, moves=0 if add else 2, laned=laned)


def _check_indices(container: StanValue, indices: Sequence[StanValue | None]) -> None:
    if len(indices) > len(container.shape):
        raise StanError(f"there are {len(indices)} indices for {len(container.shape)} dimensions.")
    for index, length in zip(indices, container.shape):
        if index is None:
            continue
        if index.kind != "int" or len(index.shape) > 1:
            raise StanError("an index must be an int, or an array of them.")
        if index.known is not None:
            outside = index.known[(index.known < 1) | (index.known > length)]
            if outside.size:
                raise StanError(f"the index {outside[0]} is outside 1 to {length}.")


def _as_slice(index: StanValue | None, length: int) -> slice | int | None:
    """Return a constant index as a number or a slice, if it is one."""
    if index is None:
        return slice(None)
    if not index.is_constant or index.known.ndim > 1:
        return None
    if index.known.ndim == 0:
        return int(index.known) - 1
    if not index.known.size or (np.diff(index.known) != 1).any():
        return None
    if index.known.size == length:
        return slice(None)
    return slice(int(index.known[0]) - 1, int(index.known[-1]))


def _kind_left(kind: str, kept: Sequence[bool]) -> str:
    """Return the kind of what is left, given which axes are."""
    if RANKS[kind] == 0:
        return kind
    if RANKS[kind] == 1:
        return kind if kept[-1] else "real"
    if kept[-2]:
        return "matrix" if kept[-1] else "vector"
    return "row_vector" if kept[-1] else "real"


def index(container: StanValue, *indices: StanValue | None) -> StanValue:
    """Return ``container[indices]``, for a container and indices of one frame."""
    return Subscript(container, indices).read(container)


def span(first: StanValue, last: StanValue) -> StanValue:
    """Return the indices ``first:last``, of which every lane must have as many."""
    if first.kind != "int" or last.kind != "int" or first.shape or last.shape:
        raise StanError("the ends of a range must be ints.")
    count = compute(lambda xp, a, b: xp.maximum(b - a + 1, 0), [first, last], "int").size()
    check_size([count])
    return compute(lambda xp, a: a[..., None] + np.arange(count), [first], "int")
