"""All that a simulation study found, as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.status import BOUNDARY

CELL = ("truth", "n")

# The axes of each array after CELL. The parameters' elements come first among the elements.
AXES = {
    "true": ("element",),
    "limit": ("element",),  # what the estimates tend to, when the data come from another model
    "limit_sd": ("element",),  # of the estimates' normal limit
    "regular": ("parameter",),  # whether the score's usual identities should hold
    "starts": (),
    "relabellings": (),
    "curves": ("curve", "point", "parameter"),  # the first curve holds the parameter's values
    "status": ("replicate",),
    "loglik": ("replicate",),
    "moved": ("replicate",),  # whether a further start found a higher maximum
    "null": ("replicate",),  # the p-value of the null hypothesis
    "estimates": ("replicate", "element"),
    "codes": ("replicate", "element"),
    "se": ("replicate", "element"),  # as se_hessian, and so on
    "scores": ("replicate", "parameter"),
    "information": ("replicate", "parameter"),
    "lr": ("profiled", "element"),  # the p-value of the true value
}


@dataclass(frozen=True)
class Cell:
    """The arrays of one truth at one sample size."""

    truth: int
    n: int
    arrays: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def finite(self, j: int) -> np.ndarray:
        """Return element j's estimates, with NaN where a replicate has none."""
        return np.where(self["codes"][:, j] <= BOUNDARY, self["estimates"][:, j], np.nan)


@dataclass(frozen=True, eq=False)
class StudyRecord:
    """``data`` holds the arrays named in ``AXES``, and the study's settings as attributes."""

    layout: Layout
    data: xr.Dataset

    @property
    def kinds(self) -> list[str]:
        """The kinds of standard error that were taken."""
        return self.data.attrs["kinds"].split()

    @property
    def replicates(self) -> int:
        """The number of data sets for each truth and n."""
        return self.data.sizes["replicate"]

    @property
    def several(self) -> bool:
        """Whether the truths were given as a list."""
        return bool(self.data.attrs["several"])

    @property
    def misspecified(self) -> bool:
        """Whether the data came from another model than the one fitted."""
        return bool(self.data.attrs["misspecified"])

    def cells(self) -> Iterator[Cell]:
        """Yield the arrays of each truth at each sample size, the sizes changing fastest."""
        arrays = {str(name): array.values for name, array in self.data.data_vars.items()}
        for truth in range(self.data.sizes["truth"]):
            for k, n in enumerate(self.data["n"].values.tolist()):
                yield Cell(truth, n, {name: x[truth, k] for name, x in arrays.items()})

    def leading(self, *dims: str) -> dict[str, Any]:
        """Return the coords of the study's own dims, which give way to the model's names."""
        taken = {*self.layout.dims, *self.layout.coords}
        named = {}
        cell_dims = CELL if self.several else ("n",)
        for dim in (*cell_dims, *dims):
            name = dim
            while name in taken:
                name += "_"
            named[name] = self.data["n"].values if dim == "n" else np.arange(self.data.sizes[dim])
        return named

    def array(self, name: str) -> np.ndarray:
        """Return an array, with no axis for the truth unless there are several."""
        values = self.data[name].values
        return values if self.several else values[0]

    def labelled(self, name: str, values: np.ndarray | None = None) -> xr.Dataset:
        """Return an array over the elements, or ``values`` in its place, by variable name."""
        *dims, last = self.data[name].dims[len(CELL) :]
        size = self.data.sizes[last]
        covered = [variable for variable, span in self.layout.spans.items() if span.stop <= size]
        values = self.array(name) if values is None else values
        return self.layout.subset(covered).dataset(values, self.leading(*map(str, dims)))
