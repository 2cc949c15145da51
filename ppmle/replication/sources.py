"""Where the replicates' data come from: a model, or the rows that were observed.

Data are made in blocks whose size depends on the model alone, each from a seed of its own. So a
replicate's data are the same however the work is divided, and however many replicates there are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Protocol

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.core.model import DataField, Model
from ppmle.errors import InputError, ModelError

Key = tuple[int, ...]  # a seed, and then a place in the study

# A block's size. Changing either would change every seed's data, and so orphan checkpoints.
_BLOCK_VALUES = 2**17
_BLOCK_DATA_SETS = 256
_MULTINOMIAL_FROM = 4  # cases for each unit: with more, counting beats drawing each case


class Purpose(IntEnum):
    """What some random numbers are for: the part of a key that follows the experiment's own."""

    data = 0
    starts = 1
    pilot = 2
    pilot_starts = 3
    statistic = 4
    function = 5


class Source(Protocol):
    """Makes the values, the weights or the copies of each observed variable's rows."""

    @property
    def part(self) -> DataField:
        """Which it makes."""

    @property
    def size(self) -> int:
        """The number of values in one data set."""

    def make(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Return ``count`` data sets, by observed variable."""


def stream(key: Key) -> np.random.Generator:
    """Return the random numbers that belong to a seed and a place in the study."""
    sequence = np.random.SeedSequence(key[0], spawn_key=tuple(map(int, key[1:])))
    return np.random.Generator(np.random.SFC64(sequence))


def block_size(source: Source) -> int:
    """Return the number of data sets that are made from one seed."""
    return int(np.clip(_BLOCK_VALUES // max(source.size, 1), 1, _BLOCK_DATA_SETS))


def data_sets(source: Source, key: Key, start: int, stop: int) -> dict[str, Array]:
    """Return the data of the replicates from ``start`` up to ``stop``."""
    size = block_size(source)
    data: dict[str, Array] = {}
    for first in range(start - start % size, stop, size):
        low = max(first, start)
        high = min(first + size, stop)
        for name, block in source.make(size, stream((*key, first // size))).items():
            if name not in data:
                data[name] = np.empty((stop - start, *block.shape[1:]))
            data[name][low - start : high - start] = block[low - first : high - first]
    return data


def drawable(model: Model) -> Model:
    """Return the model with a row for each observation, to be drawn into."""
    if model.variables.potentials:
        raise ModelError(
            f"The Potential {model.variables.potentials[0]} is part of the likelihood, and no data "
            "can be drawn for it. Write it as an observed CustomDist with a random=."
        )
    return model.with_rows_repeated()


@dataclass(frozen=True, eq=False)
class Drawn:
    """Data drawn from ``model`` at ``point``, under the fitted model's ``names`` for them."""

    model: Model
    point: Point
    names: tuple[str, ...]
    part: ClassVar[DataField] = "values"

    @classmethod
    def into(cls, fitted: Model, model: Model, point: Point) -> "Drawn":
        """Match the observed variables by name; a single one needs no name."""
        wanted = {each.name: each.values.shape for each in fitted.observations}
        names = tuple(each.name for each in model.observations)
        if len(names) == len(wanted) == 1:
            names = tuple(wanted)
        made = {name: each.values.shape for name, each in zip(names, model.observations)}
        for name, shape in wanted.items():
            if made.get(name) != shape:
                raise InputError(
                    f"The model observes {name}, of shape {shape}, but the generator makes {made}."
                )
        return cls(model, point, names)

    @property
    def size(self) -> int:
        return self.model.data_size

    def make(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        drawn = self.model.generator().draw(self.point, count, rng)
        return dict(zip(self.names, drawn.values()))


@dataclass(frozen=True, eq=False)
class Stratum:
    """Units that are resampled together: cases or clusters, each with its frequency.

    For each observed variable, ``units`` gives the unit of each row, and ``shares`` the row's
    weight each time that its unit is drawn.
    """

    frequencies: Array
    units: Mapping[str, Array]
    shares: Mapping[str, Array]

    def counts(self, count: int, rng: np.random.Generator) -> Array:
        """Return how often each unit is drawn (count, units)."""
        size = len(self.frequencies)
        cases = round(self.frequencies.sum())
        if cases > _MULTINOMIAL_FROM * size:
            return rng.multinomial(cases, self.frequencies / cases, count)
        unit_of_case = np.repeat(np.arange(size), np.rint(self.frequencies).astype(int))
        drawn = unit_of_case[rng.integers(cases, size=(count, cases))]
        cells = drawn + size * np.arange(count)[:, None]
        return np.bincount(cells.ravel(), minlength=count * size).reshape(count, size)


@dataclass(frozen=True, eq=False)
class Resampled:
    """The observed rows, drawn with replacement: a row's weight is the number of times drawn."""

    strata: tuple[Stratum, ...]
    part: DataField = "weights"

    @property
    def size(self) -> int:
        return sum(units.size for stratum in self.strata for units in stratum.units.values())

    def make(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        weights = {}
        for stratum in self.strata:
            counts = stratum.counts(count, rng)
            for name, units in stratum.units.items():
                weights[name] = counts[:, units] * stratum.shares[name]
        return weights
