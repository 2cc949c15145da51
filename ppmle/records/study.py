"""All that a simulation study found, as plain arrays."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.status import BOUNDARY

CELL = ("estimator", "truth", "n")  # the first is there only if ``simulate`` had estimators=

# The rules of estimation that a study knows, besides those of ``LikelihoodOptions.estimator``.
MAP = "map"
FUNCTION = "function"

# For a cell in which a function raised: how often, the first such replicate, and its exception.
ERROR_FIELDS = ("estimator", "truth", "n", "raised", "replicate", "message")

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
    "degrees": ("replicate", "element"),  # of freedom of se_hessian, if some estimator has them
    "scores": ("replicate", "parameter"),
    "information": ("replicate", "parameter"),
    "lr": ("profiled", "element"),  # the p-value of the true value
    "rstar": ("profiled", "element"),  # r* at the true value: positive if the estimate is above it
}


@dataclass(frozen=True)
class Cell:
    """The arrays of one estimator, at one truth and one sample size."""

    estimator: str | None
    truth: int
    n: int
    arrays: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    @property
    def place(self) -> dict[str, Any]:
        """Where it is along each axis of ``CELL``."""
        return {"estimator": self.estimator, "truth": self.truth, "n": self.n}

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

    @property
    def estimators(self) -> dict[str, str]:
        """Each estimator's rule, by the user's name for it; empty if none were asked for."""
        return json.loads(self.data.attrs.get("estimators", "{}"))

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The ``ERROR_FIELDS`` of each cell in which a function raised."""
        return json.loads(self.data.attrs.get("errors", "[]"))

    @property
    def levels(self) -> list[str]:
        """The axes of ``CELL`` that a user sees."""
        is_shown = {"estimator": bool(self.estimators), "truth": self.several, "n": True}
        return [dim for dim in CELL if is_shown[dim]]

    def cells(self) -> Iterator[Cell]:
        """Yield the arrays of each estimator, truth and sample size, the last changing fastest."""
        arrays = {str(name): array.values for name, array in self.data.data_vars.items()}
        if not self.estimators:
            arrays = {name: x[None] for name, x in arrays.items()}
        names: list[str | None] = [*self.estimators] or [None]
        for e, estimator in enumerate(names):
            for truth in range(self.data.sizes["truth"]):
                for k, n in enumerate(self.data["n"].values.tolist()):
                    own = {name: x[e, truth, k] for name, x in arrays.items()}
                    yield Cell(estimator, truth, n, own)

    def side_by_side(self) -> list[list[Cell]]:
        """Return the estimators' cells for each truth and sample size."""
        groups: dict[tuple[int, int], list[Cell]] = {}
        for cell in self.cells():
            groups.setdefault((cell.truth, cell.n), []).append(cell)
        return list(groups.values())

    def leading(self, *dims: str) -> dict[str, Any]:
        """Return the coords of the study's own dims, which give way to the model's names."""
        taken = {*self.layout.dims, *self.layout.coords}
        labels = {"estimator": list(self.estimators), "n": self.data["n"].values}
        named = {}
        for dim in (*self.levels, *dims):
            name = dim
            while name in taken:
                name += "_"
            named[name] = labels[dim] if dim in labels else np.arange(self.data.sizes[dim])
        return named

    def array(self, name: str) -> np.ndarray:
        """Return an array, with no axis for the truth unless there are several."""
        array = self.data[name]
        return (array if self.several else array.isel(truth=0)).values

    def labelled(self, name: str, values: np.ndarray | None = None) -> xr.Dataset:
        """Return an array over the elements, or ``values`` in its place, by variable name."""
        *dims, last = [dim for dim in self.data[name].dims if dim not in CELL]
        size = self.data.sizes[last]
        covered = [variable for variable, span in self.layout.spans.items() if span.stop <= size]
        values = self.array(name) if values is None else values
        return self.layout.subset(covered).dataset(values, self.leading(*map(str, dims)))
