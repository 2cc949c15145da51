"""Names for the elements of a flat vector: which variable each is in, and its label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from ppmle.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Variables laid end to end, each in row-major order."""

    dims: Mapping[str, tuple[str, ...]]
    shapes: Mapping[str, tuple[int, ...]]
    coords: Mapping[str, Sequence[Any]]

    @classmethod
    def of(cls, variables: Iterable[Any], coords: Mapping[str, Sequence[Any]]) -> "Layout":
        """Lay out anything with a ``name``, ``dims`` and a ``shape``."""
        dims, shapes = {}, {}
        used: dict[str, Sequence[Any]] = {}
        for variable in variables:
            names: list[str] = []
            for axis, (dim, length) in enumerate(zip(variable.dims, variable.shape)):
                labels = coords.get(dim, used.get(dim, range(length)))
                fits = len(labels) == length
                # xarray cannot have one dim twice, as a correlation matrix would.
                names.append(dim if fits and dim not in names else f"{variable.name}_dim_{axis}")
                used[names[-1]] = tuple(labels if fits else range(length))
            dims[variable.name], shapes[variable.name] = tuple(names), tuple(variable.shape)
        return cls(dims, shapes, used)

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([0, *map(prod, self.shapes.values())]).tolist()
        return {name: slice(a, b) for name, a, b in zip(self.shapes, ends, ends[1:])}

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    @cached_property
    def labels(self) -> list[str]:
        """ArviZ's labels, such as ``beta[age]``."""
        return [
            f"{name}[{', '.join(map(str, place))}]" if dims else name
            for name, dims in self.dims.items()
            for place in product(*(self.coords[dim] for dim in dims))
        ]

    def select(self, var_names: str | Iterable[str] | None) -> np.ndarray:
        """Return the positions of some variables or single elements; by default, of all."""
        if var_names is None:
            return np.arange(self.size)
        chosen: list[int] = []
        for name in [var_names] if isinstance(var_names, str) else var_names:
            if name in self.spans:
                chosen.extend(range(self.size)[self.spans[name]])
            elif name in self.labels:
                chosen.append(self.labels.index(name))
            else:
                example = next(
                    (f", or an element such as {x}" for x in self.labels if "[" in x), ""
                )
                raise InputError(
                    f"Unknown name {name!r}. Choose from {', '.join(self.dims)}{example}."
                )
        return np.array(list(dict.fromkeys(chosen)), int)

    def dataset(self, flat: np.ndarray, leading: Mapping[str, Any] | None = None) -> xr.Dataset:
        """Label an array whose last axis is the flat vector; ``leading`` has the others' coords."""
        leading = leading or {}
        variables = {
            name: (
                (*leading, *self.dims[name]),
                flat[..., span].reshape(flat.shape[:-1] + self.shapes[name]).copy(),
            )
            for name, span in self.spans.items()
        }
        coords = {
            dim: _index(labels) for dim, labels in self.coords.items() if dim not in variables
        }
        return xr.Dataset(variables, {**leading, **coords})

    def flatten(self, dataset: xr.Dataset) -> np.ndarray:
        """Undo ``dataset``."""
        arrays = [dataset[name].values for name in self.dims]
        parts = [
            x.reshape((*x.shape[: x.ndim - len(s)], prod(s)))
            for x, s in zip(arrays, self.shapes.values())
        ]
        return np.concatenate(parts, -1) if parts else np.zeros(0)


def _index(labels: Sequence[Any]) -> list[Any]:
    return [str(label) if isinstance(label, tuple) else label for label in labels]
