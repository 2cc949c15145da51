"""The data of one observed variable."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array
from ppmle.errors import InputError


@dataclass(frozen=True, eq=False)
class Observations:
    """An observed variable's values, and how often each row of them counts.

    A *row* is one draw from the variable's distribution: one term of its log-density.

    Attributes
    ----------
    event_axes
        How many of the last axes one draw spans: 0 for a number, 1 for a vector or a series.
    weights
        The frequency of each row, or None for all ones. A missing row has weight 0, and a harmless
        stand-in for its value.
    missing
        The number of missing rows.
    kept
        Where the missing rows have been taken out altogether, ``values`` is flat, and this marks
        the rows of the data as given that it holds.
    present
        Where some rows are only partly missing, marks the values that count. The others are
        stand-ins.
    conditional
        Whether its distribution depends on the values of another observed variable.
    time_axis
        Where each value depends on those before it, the axis along which they follow each other.
    title
        What the data call themselves, such as their column's name; empty if that is not known.
    step_labels
        Those of a single series, such as its years or dates, if it came with any.
    """

    name: str
    values: Array
    dims: tuple[str, ...]
    weights: Array | None = None
    missing: int = 0
    kept: Array | None = None
    event_axes: int = 0
    conditional: bool = False
    time_axis: int | None = None
    present: Array | None = None
    title: str = ""
    step_labels: pd.Index | None = None

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of the log-density: that of the data, less the axes of one draw."""
        return self.values.shape[: self.values.ndim - self.event_axes]

    @property
    def rows(self) -> int:
        """The number of rows, missing ones included."""
        return prod(self.row_shape)

    @property
    def frequencies(self) -> Array:
        """The weight of every row."""
        return np.ones(self.row_shape) if self.weights is None else self.weights

    @property
    def counts(self) -> Array:
        """The weight of every value, flat. Each step of a series has that of the whole."""
        return np.repeat(self.frequencies.ravel(), self.values.size // self.rows)

    @property
    def has_frequencies(self) -> bool:
        """Whether some row stands for more, or less, than one observation."""
        return self.weights is not None and not np.isin(self.weights, (0, 1)).all()

    def per_row(self, given: Array, what: str, steps: tuple[int, ...] | None = None) -> Array:
        """Spread a value for each row of the data as the user gave them over the rows kept.

        ``steps`` is a finer shape to spread them over: that of the steps of a series.
        """
        shape = (steps or self.row_shape) if self.kept is None else self.kept.shape
        if given.ndim == 0 or given.shape != shape[: given.ndim]:
            raise InputError(
                f"{what} has shape {given.shape}, but needs one value for each observation of "
                f"{self.name}: shape {shape}."
            )
        aligned = given.reshape(given.shape + (1,) * (len(shape) - given.ndim))
        spread = np.broadcast_to(aligned, shape)
        if self.kept is None:
            return spread
        return spread[self.kept].reshape(self.row_shape)

    def weights_as_given(self) -> Array | None:
        """Return the weights with a place for each row that was taken out as missing."""
        if self.kept is None or self.weights is None:
            return self.weights
        weights = np.zeros(self.kept.shape)
        weights[self.kept] = self.weights.ravel()
        return weights
