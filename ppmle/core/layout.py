"""Names for the elements of a flat vector: which variable each is in, and its label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.wording import listed
from ppmle.errors import InputError


def consecutive_spans(sizes: Mapping[str, int]) -> dict[str, slice]:
    """Return the place of each part in a vector that holds them end to end."""
    spans = {}
    start = 0
    for name, size in sizes.items():
        spans[name] = slice(start, start + size)
        start += size
    return spans


def is_label_of(label: Any, name: str) -> bool:
    """Whether ``label`` has the form of one of the variable ``name``, as ``beta[age]`` has."""
    return isinstance(label, str) and label.startswith(f"{name}[") and label.endswith("]")


@dataclass(frozen=True)
class Layout:
    """Variables laid end to end, each in row-major order.

    Attributes
    ----------
    dims, shapes
        The names and the lengths of each variable's axes.
    coords
        The labels along each dim.
    """

    dims: Mapping[str, tuple[str, ...]]
    shapes: Mapping[str, tuple[int, ...]]
    coords: Mapping[str, Sequence[Any]]

    @classmethod
    def of(cls, variables: Iterable[Any], coords: Mapping[str, Sequence[Any]]) -> "Layout":
        """Lay out anything with a ``name``, ``dims`` and a ``shape``."""
        dims = {}
        shapes = {}
        used: dict[str, Sequence[Any]] = {}
        for variable in variables:
            own_dims: list[str] = []
            for axis, (dim, length) in enumerate(zip(variable.dims, variable.shape)):
                labels = coords.get(dim, used.get(dim, range(length)))
                fits = len(labels) == length
                # xarray cannot have one dim twice, as a correlation matrix would.
                if not fits or dim in own_dims:
                    dim = f"{variable.name}_dim_{axis}"
                own_dims.append(dim)
                used[dim] = tuple(labels if fits else range(length))
            dims[variable.name] = tuple(own_dims)
            shapes[variable.name] = tuple(variable.shape)
        return cls(dims, shapes, used)

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in order."""
        return tuple(self.shapes)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each variable's place in the flat vector."""
        return consecutive_spans({name: prod(shape) for name, shape in self.shapes.items()})

    @property
    def size(self) -> int:
        """The number of elements."""
        return sum(map(prod, self.shapes.values()))

    @cached_property
    def labels(self) -> list[str]:
        """ArviZ's labels, such as ``beta[age]``."""
        return [
            f"{name}[{', '.join(map(str, place))}]" if dims else name
            for name, dims in self.dims.items()
            for place in product(*(self.coords[dim] for dim in dims))
        ]

    def element_at(self, position: int) -> tuple[str, int]:
        """Return the variable that a position is in, and the flat index within that variable."""
        name = next(name for name, span in self.spans.items() if position < span.stop)
        return name, int(position) - self.spans[name].start

    def owner_of(self, label: Any) -> str | None:
        """Return the variable of which ``label`` would be an element; None for any other name."""
        if label in self.shapes:
            return None
        owners = [name for name in self.shapes if is_label_of(label, name)]
        return max(owners, key=len, default=None)

    def index_in(self, name: str, label: str, what: str) -> int:
        """Return the flat index, within a variable, of the one element that has this label."""
        indices = self._indices.get(_unspaced(label), [])
        if len(indices) == 1:
            return indices[0] - self.spans[name].start
        if indices:
            raise InputError(f"{what} names {label!r}, which several elements have as their label.")
        if not self.shapes[name]:
            raise InputError(f"{what} names {label!r}, but {name} is a single number.")
        labels = listed(self.labels[self.spans[name]])
        raise InputError(f"{what} names {label!r}, but the elements of {name} are {labels}.")

    @cached_property
    def _indices(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, label in enumerate(self.labels):
            found.setdefault(_unspaced(label), []).append(position)
        return found

    def subset(self, names: Iterable[str]) -> "Layout":
        """Return the layout of some of the variables."""
        dims = {name: self.dims[name] for name in names}
        shapes = {name: self.shapes[name] for name in dims}
        coords = {dim: self.coords[dim] for own in dims.values() for dim in own}
        return Layout(dims, shapes, coords)

    def followed_by(self, other: "Layout") -> "Layout":
        """Return the layout of these variables and then the other's."""
        return Layout(
            {**self.dims, **other.dims},
            {**self.shapes, **other.shapes},
            {**self.coords, **other.coords},
        )

    def select(self, var_names: str | Iterable[str] | None) -> np.ndarray:
        """Return the positions of some variables or single elements; by default, of all."""
        if var_names is None:
            return np.arange(self.size)
        names = [var_names] if isinstance(var_names, str) else var_names
        chosen: list[int] = []
        for name in names:
            if name in self.spans:
                chosen.extend(range(self.size)[self.spans[name]])
            elif name in self.labels:
                chosen.append(self.labels.index(name))
            else:
                raise InputError(f"Unknown name {name!r}. Choose from {self._choices()}.")
        return np.array(list(dict.fromkeys(chosen)), int)

    def _choices(self) -> str:
        variables = ", ".join(self.dims)
        element = next((label for label in self.labels if "[" in label), None)
        return variables if element is None else f"{variables}, or an element such as {element}"

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return each variable's part of an array whose last axis is the flat vector."""
        return {
            name: flat[..., span].reshape(flat.shape[:-1] + self.shapes[name]).copy()
            for name, span in self.spans.items()
        }

    def dataset(self, flat: np.ndarray, leading: Mapping[str, Any] | None = None) -> xr.Dataset:
        """Label an array whose last axis is the flat vector; ``leading`` has the others' coords."""
        leading = leading or {}

        def free(name: str) -> str:
            """A variable may be called ``draw``, say, which is needed for an axis."""
            return f"{name}_" if name in leading else name

        variables = {
            free(name): ((*leading, *map(free, self.dims[name])), values)
            for name, values in self.split(flat).items()
        }
        coords = {
            free(dim): _index(labels)
            for dim, labels in self.coords.items()
            if free(dim) not in variables
        }
        return xr.Dataset(variables, {**leading, **coords})

    def flatten(self, dataset: xr.Dataset) -> np.ndarray:
        """Undo ``dataset``."""
        parts = []
        for name, shape in self.shapes.items():
            values = dataset[name].values
            leading = values.shape[: values.ndim - len(shape)]
            parts.append(values.reshape((*leading, prod(shape))))
        return np.concatenate(parts, -1) if parts else np.zeros(0)


def _unspaced(label: str) -> str:
    """A label may be typed with no space after its commas, as it is on a command line."""
    return label.replace(", ", ",")


def _index(labels: Sequence[Any]) -> list[Any]:
    """xarray would take a tuple for a further axis."""
    return [str(label) if isinstance(label, tuple) else label for label in labels]
