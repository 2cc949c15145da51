"""A user's function as an estimator, applied to the data sets of an experiment."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from threading import RLock
from typing import Any, ClassVar

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.core.status import FAILED, OK
from ppmle.errors import InputError
from ppmle.numerics.relabelling import align_with_origins
from ppmle.replication.answers import read_answer, with_deterministics
from ppmle.replication.experiment import Columns, Experiment
from ppmle.replication.sources import Purpose, data_sets, stream

ERROR_BYTES = 200  # that are kept of an exception's message

_CALLS_IN_CHUNK = 32  # few, since a call may run a sampler; each chunk has an overhead of some ms
_PROBED = 2  # data sets, whose estimates a checkpoint holds

_CALLING = RLock()  # nothing says that a user's function is thread-safe, and PyMC's are not


@dataclass(frozen=True, eq=False)
class FunctionExperiment:
    """The data sets of ``experiment``, each given to ``function``.

    It records ``status``, ``estimates`` and ``codes`` as an experiment does, the function's own
    standard errors as ``se``, and in ``error`` the message of any exception.
    """

    name: str
    function: Callable[..., Any]
    experiment: Experiment
    runs_user_code: ClassVar[bool] = True

    @property
    def bytes_each(self) -> int:
        """Roughly, the memory that one replicate needs, besides what the function takes."""
        return 8 * (self.experiment.source.size + 4 * self.experiment.estimands.layout.size)

    def chunk_size(self, memory: int) -> int:
        """Return how many replicates make one task."""
        return int(np.clip(memory // self.bytes_each, 1, _CALLS_IN_CHUNK))

    def verify(self) -> None:
        """Raise if this process does not draw the data that the study's own process does."""
        self.experiment.verify()

    def run(self, start: int, stop: int) -> Columns:
        """Return the measurements of the replicates from ``start`` up to ``stop``."""
        return self._apply(self.experiment.data(start, stop), range(start, stop))

    def probe(self) -> Array:
        """Return the estimates and errors for a few data sets, which tell two functions apart."""
        experiment = self.experiment
        data = data_sets(experiment.source, (*experiment.key, Purpose.pilot), 0, _PROBED)
        columns = self._apply(data, range(_PROBED))
        return np.ravel([columns["estimates"], columns["se"]])

    @cached_property
    def _takes_rng(self) -> bool:
        return takes_rng(self.function)

    def _apply(self, data: Mapping[str, Array], numbers: range) -> Columns:
        estimands = self.experiment.estimands
        values = np.full((len(numbers), estimands.layout.size), np.nan)
        errors = values.copy()
        status = np.full(len(numbers), FAILED, np.int8)
        messages = np.zeros(len(numbers), f"S{ERROR_BYTES}")
        for k, number in enumerate(numbers):
            observed = as_observed(estimands.model, {name: x[k] for name, x in data.items()})
            try:
                returned = self._call(observed, number)
            except Exception as error:  # whatever the function raises is a result of the study
                messages[k] = f"{type(error).__name__}: {error}".encode(errors="replace")
                continue
            answer = read_answer(returned, estimands, self.name)
            values[k] = answer.estimates
            errors[k] = answer.errors
            if answer.is_complete:
                status[k] = OK

        with np.errstate(all="ignore"):
            self._relabel(values, errors)
            values = with_deterministics(values, estimands, self.experiment.pilot.truth)
        has_estimate = np.isfinite(values)
        has_error = has_estimate & np.isfinite(errors) & (errors > 0)
        return {
            "status": status,
            "estimates": values,
            "codes": np.where(has_estimate, OK, FAILED).astype(np.int8),
            "se": np.where(has_error, errors, np.nan),
            "error": messages,
        }

    def _call(self, observed: dict[str, Array], number: int) -> Any:
        extra = {}
        if self._takes_rng:
            extra["rng"] = stream((*self.experiment.key, Purpose.function, number))
        with _CALLING:
            return self.function(observed, **extra)

    def _relabel(self, values: Array, errors: Array) -> None:
        """Give exchangeable parameters the labels nearest to the truth, as every fit's have."""
        experiment = self.experiment
        pilot = experiment.pilot
        if not pilot.relabellings:
            return
        size = pilot.to_declared.shape[1]
        values[:, :size], origins = align_with_origins(
            values[:, :size], pilot.relabellings, experiment.true_values[:size], pilot.scale[:size]
        )
        errors[:, :size] = np.take_along_axis(errors, origins, 1)


def takes_rng(function: Callable[..., Any]) -> bool:
    """Whether a function asks for random numbers, by having an argument called ``rng``."""
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):  # a compiled function may have no signature
        return False


def check_signature(function: Callable[..., Any], name: str) -> None:
    """Refuse a function that could never be called with a data set."""
    extra = {"rng": None} if takes_rng(function) else {}
    try:
        inspect.signature(function).bind({}, **extra)
    except ValueError:
        return
    except TypeError as error:
        raise InputError(
            f"The estimator {name!r} must take one argument, a dict of the observed arrays, and "
            f"may take rng as well: {error}."
        ) from None


def as_observed(model: Model, drawn: Mapping[str, Array]) -> dict[str, Array]:
    """Return a copy of one data set in the user's shapes, with NaN for whatever a fit ignores."""
    data = {}
    for observed in model.observations:
        counted = observed.counts.reshape(observed.values.shape) > 0
        if observed.present is not None:
            counted = counted & observed.present
        values = np.where(counted, drawn[observed.name], np.nan)
        if observed.kept is not None:
            rows = values.reshape(observed.rows, *values.shape[len(observed.row_shape) :])
            values = np.full(observed.kept.shape + rows.shape[1:], np.nan)
            values[observed.kept] = rows
        data[observed.name] = values
    return data
