"""An experiment: a source of data, an estimator, and the statistics to take from each fit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.core.status import FAILED
from ppmle.errors import PpmleError
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.estimands import Estimands
from ppmle.fitting.estimators import Estimator
from ppmle.numerics.relabelling import align
from ppmle.numerics.search.refitting import first_points
from ppmle.numerics.verdict.judge import Solution
from ppmle.replication.pilot import Pilot, first_height, require_refittable, run_pilot
from ppmle.replication.sources import Key, Purpose, Source, block_size, data_sets, stream

Columns = dict[str, Array]  # each with a row for each replicate

# The limits on one chunk. It should be large enough to hide Python's overhead, and small enough
# that progress shows, and that a stopped run loses little.
_CHUNK_BYTES = 2**27
_CHUNK_OPERATIONS = 4e9
_FEWEST_IN_CHUNK = 64
_MOST_IN_CHUNK = 16_384
# A rough model of the work in one fit, in values of the likelihood and in single fits.
_OVERHEAD_OPERATIONS = 2000
_VALUES_PER_FIT = 20
_VALUES_PER_COORDINATE = 5
_FITS_PER_START = 10  # a far start takes many more steps than the truth does
_FITS_PER_ENUMERATION = 300
_FITS_IF_NONSMOOTH = 10

_SAME_HEIGHT = 1e-8  # relative and absolute: another processor may round differently


@dataclass(frozen=True, eq=False)
class Replicates:
    """One chunk of an experiment's data sets, with their fits.

    Attributes
    ----------
    start
        The number of the first.
    unrestricted, problem
        Their likelihoods; the second with any enumerated coordinates fixed at their estimates.
    """

    experiment: "Experiment"
    start: int
    data: dict[str, Array]
    unrestricted: Problem
    problem: Problem
    solution: Solution

    def __len__(self) -> int:
        return len(self.problem)

    def stream(self, purpose: Purpose, member: int) -> np.random.Generator:
        """Return one member's own random numbers."""
        return stream((*self.experiment.key, purpose, self.start + member))

    @property
    def lost(self) -> Array:
        """Marks the members for which no maximum was found, and no finite limit of one."""
        return (self.solution.status == FAILED) | self.solution.unbounded

    @cached_property
    def estimates(self) -> tuple[Array, Array]:
        """The estimands' estimates (B, m), and their status codes."""
        values, codes = self.experiment.estimands.estimate(self.problem, self.solution)
        values[~np.isfinite(self.solution.value)] = np.nan
        return values, codes


class Statistic(ABC):
    """Something to measure in each replicate. It is pickled, to be sent to the workers."""

    @property
    def takes_row_scores(self) -> bool:
        """Whether it holds a score for every row, which takes memory."""
        return False

    @abstractmethod
    def __call__(self, replicates: Replicates) -> Columns:
        """Return the measurements. A column may stop short, to cover only the first replicates."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """All that decides the replicates of one truth at one sample size.

    Every experiment records ``status``, ``loglik`` and ``moved``, besides its statistics' columns.
    """

    source: Source
    estimator: Estimator
    statistics: tuple[Statistic, ...]
    estimands: Estimands
    key: Key
    pilot: Pilot
    runs_user_code: ClassVar[bool] = False

    @classmethod
    def plan(
        cls,
        source: Source,
        estimator: Estimator,
        statistics: Sequence[Statistic],
        *,
        key: Key,
        truth: Array,
        limit: Array | None = None,
        starts: int | None = None,
    ) -> "Experiment":
        """Run the pilot, to which the last three arguments go."""
        require_refittable(estimator.model)
        estimands = study_estimands(estimator.model)
        pilot = run_pilot(estimands, source, key, truth, starts, limit)
        return cls(source, estimator, tuple(statistics), estimands, key, pilot)

    @property
    def model(self) -> Model:
        """The model that is fitted."""
        return self.estimator.model

    @property
    def true_values(self) -> Array:
        """The estimands (m,) at the truth."""
        return self.estimands.values(self.pilot.truth[None])[0]

    @property
    def bytes_each(self) -> int:
        """Roughly, the memory that one replicate needs while it is fitted."""
        likelihood = self.model.likelihood
        size = self.model.coordinates.size
        by_row = likelihood.nonsmooth.any() or any(x.takes_row_scores for x in self.statistics)
        one_search = 16 * size**2 + 150 * size  # a few matrices, and the trial steps
        if by_row:
            one_search += 4 * likelihood.rows * size
        searches = (1 + self.pilot.multistart.starts) * one_search
        return 8 * (5 * self.source.size + searches + 4 * self.estimands.layout.size * size)

    def chunk_size(self, memory: int) -> int:
        """Return how many replicates to fit at once. It never depends on the machine."""
        model = self.model
        if not model.takes_batches:
            return 1
        fits = 1 + _FITS_PER_START * self.pilot.multistart.starts
        if enumerated_coordinates(model).any():
            fits += _FITS_PER_ENUMERATION
        if model.likelihood.barrier is not None or model.likelihood.nonsmooth.any():
            fits *= _FITS_IF_NONSMOOTH
        values = _VALUES_PER_FIT + _VALUES_PER_COORDINATE * model.coordinates.size
        operations = (self.pilot.cost + _OVERHEAD_OPERATIONS) * values * fits
        by_work = max(_CHUNK_OPERATIONS // operations, _FEWEST_IN_CHUNK)
        by_memory = min(memory, _CHUNK_BYTES) // self.bytes_each
        count = int(np.clip(min(by_memory, by_work), 1, _MOST_IN_CHUNK))
        block = block_size(self.source)
        return count - count % block if count > block else count

    def verify(self) -> None:
        """Raise unless the experiment is in this process what it was where it was planned."""
        pilot = self.pilot
        height = first_height(self.model, self.source, self.key, pilot.start)
        if not np.isclose(height, pilot.height, rtol=_SAME_HEIGHT, atol=_SAME_HEIGHT):
            raise PpmleError(
                f"A worker gives a log-likelihood of {height:.9g} where this process gives "
                f"{pilot.height:.9g}. Install the same versions of ppmle, PyMC, NumPy and SciPy on "
                "both, and make sure that a random= function draws only from its rng."
            )

    def data(self, start: int, stop: int) -> dict[str, Array]:
        """Return the data of the replicates from ``start`` up to ``stop``."""
        return data_sets(self.source, (*self.key, Purpose.data), start, stop)

    @np.errstate(all="ignore")
    def run(self, start: int, stop: int) -> Columns:
        """Return the measurements of the replicates from ``start`` up to ``stop``."""

        def streams(member: int) -> np.random.Generator:
            return stream((*self.key, Purpose.starts, start + member))

        data = self.data(start, stop)
        problem = Problem.of(self.model.likelihood_of(self.source.part, data))
        first = first_points(problem, self.pilot.start, self.model.start_scales, streams)
        refits = self.estimator.refit(problem, first, self.pilot.multistart, streams)
        if self.pilot.relabellings:
            self.relabel(refits.problem, refits.solution)
        columns = {
            "status": refits.solution.status.astype(np.int8),
            "loglik": refits.solution.value,
            "moved": refits.moved,
        }
        replicates = Replicates(self, start, data, problem, refits.problem, refits.solution)
        for statistic in self.statistics:
            columns |= statistic(replicates)
        return columns

    def relabel(self, problem: Problem, solution: Solution) -> None:
        """Give each solution the labels that bring it nearest to the truth."""
        parameters = self.estimands.layout.subset(self.model.variables.parameters)
        size = parameters.size
        found = self.estimands.values(solution.u)[:, :size]
        aligned = align(
            found, self.pilot.relabellings, self.true_values[:size], self.pilot.scale[:size]
        )
        members = np.flatnonzero((aligned != found).any(-1) & (solution.status != FAILED))
        if members.size:
            u = self.model.coordinates.locate(parameters.split(aligned[members]))
            settled = self.estimator.settle(problem[members], np.where(np.isnan(u), 0.0, u))
            solution[members] = settled.solution


def study_estimands(model: Model) -> Estimands:
    """Return the parameters, and then the reported Deterministics that depend on them alone."""
    variables = model.variables
    derived = [name for name in model.reported if name in variables.deterministics]
    return Estimands(model, (*variables.parameters, *filter(model.is_estimand, derived)))
