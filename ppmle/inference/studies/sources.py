"""Where the replicates' data come from: a model, or the rows that were observed.

Data are made in blocks whose size depends on the model alone, each from a seed of its own. So a
replicate's data are the same however the work is divided, and however many replicates there are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ppmle.errors import InputError
from ppmle.reader.drawing.simulator import Simulator
from ppmle.reader.spec import Spec

Array = np.ndarray
Key = tuple[int, ...]

_BLOCK_VALUES, _BLOCK_SETS = 2**17, 256


class Recipe:
    """A dataclass that is pickled without what it has cached: a worker builds that for itself."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class Source(Protocol):
    """Makes ``values`` or ``weights`` (as ``field`` says) for observed variables, by name."""

    @property
    def field(self) -> str: ...

    @property
    def size(self) -> int:
        """The number of values in one data set."""

    def make(self, count: int, rng: np.random.Generator) -> dict[str, Array]: ...


def stream(key: Key) -> np.random.Generator:
    """Return the random numbers that belong to a seed and a place in the study."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(key[0], spawn_key=key[1:])))


def block_size(source: Source) -> int:
    return min(max(_BLOCK_VALUES // max(source.size, 1), 1), _BLOCK_SETS)


def data_sets(source: Source, key: Key, start: int, stop: int) -> dict[str, Array]:
    """Return the data of the replicates from ``start`` up to ``stop``."""
    size, result = block_size(source), dict[str, Array]()
    for first in range(start - start % size, stop, size):
        low, high = max(first, start), min(first + size, stop)
        for name, made in source.make(size, stream((*key, first // size))).items():
            if name not in result:
                result[name] = np.empty((stop - start, *made.shape[1:]))
            result[name][low - start : high - start] = made[low - first : high - first]
    return result


@dataclass(frozen=True, eq=False)
class Drawn(Recipe):
    """Data drawn from ``spec`` at ``point``; ``names`` are the fitted model's for its variables."""

    spec: Spec
    point: Mapping[str, Array]
    names: tuple[str, ...]
    field = "values"

    @classmethod
    def into(cls, fitted: Spec, spec: Spec, point: Mapping[str, Array]) -> "Drawn":
        """Match the observed variables by name; a single one needs no name."""
        wanted = {o.name: o.values.shape for o in fitted.observed}
        names = (
            [*wanted] if len(spec.observed) == len(wanted) == 1 else [o.name for o in spec.observed]
        )
        made = {name: o.values.shape for name, o in zip(names, spec.observed)}
        for name, shape in wanted.items():
            if made.get(name) != shape:
                raise InputError(
                    f"The model observes {name}, of shape {shape}, but the generator makes {made}."
                )
        return cls(spec, point, tuple(names))

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self.spec)

    @property
    def size(self) -> int:
        return sum(observed.values.size for observed in self.spec.observed)

    def make(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return dict(zip(self.names, self._simulator.draw(self.point, count, rng).values()))


@dataclass(frozen=True, eq=False)
class Stratum:
    """Units that are resampled together: cases or clusters, each with its frequency.

    For each observed variable, ``units`` gives the unit of each term, and ``shares`` the term's
    weight each time that its unit is drawn.
    """

    frequencies: Array
    units: Mapping[str, Array]
    shares: Mapping[str, Array]

    def counts(self, count: int, rng: np.random.Generator) -> Array:
        size, total = len(self.frequencies), round(self.frequencies.sum())
        if total > 4 * size:
            return rng.multinomial(total, self.frequencies / total, count)
        owners = np.repeat(np.arange(size), np.rint(self.frequencies).astype(int))
        drawn = owners[rng.integers(total, size=(count, total))] + size * np.arange(count)[:, None]
        return np.bincount(drawn.ravel(), minlength=count * size).reshape(count, size)


@dataclass(frozen=True, eq=False)
class Resampled:
    """The observed rows, drawn with replacement: a row's weight is the number of times drawn."""

    strata: tuple[Stratum, ...]
    field = "weights"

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
