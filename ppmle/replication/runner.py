"""Runs experiments in chunks: on this machine's cores, on an executor, or on a Dask cluster."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack
from functools import lru_cache
from itertools import islice
from threading import Lock
from typing import Any, ClassVar, Protocol

import cloudpickle
import numpy as np

from ppmle.errors import InputError, PpmleError
from ppmle.replication.blas import one_blas_thread
from ppmle.replication.checkpoints import Checkpoint, Chunk
from ppmle.replication.experiment import Columns
from ppmle.replication.progress import counting
from ppmle.replication.resources import Resources

_MOST_RESULT_BYTES = 2**32
_POLL_SECONDS = 1.0  # so that progress appears while the first chunks are still running
# The tasks given to an executor ahead of time, whose number of workers is not known.
_QUEUED_PER_CORE = 4
_QUEUED_BESIDES = 64

_BUILDING = Lock()  # PyTensor's graphs are built by one thread at a time


class Job(Protocol):
    """What the runner needs of an ``Experiment``, or of a ``FunctionExperiment``."""

    runs_user_code: ClassVar[bool]

    @property
    def bytes_each(self) -> int:
        """Roughly, the memory that one replicate needs."""

    def chunk_size(self, memory: int) -> int:
        """Return how many replicates make one task."""

    def verify(self) -> None:
        """Raise if this process would not give the results of the one that made the job."""

    def run(self, start: int, stop: int) -> Columns:
        """Return the measurements of the replicates from ``start`` up to ``stop``."""


def check_room(replicates: int, numbers_each: int) -> None:
    """Refuse a study whose results alone would be too large to hold."""
    size = 8 * replicates * numbers_each
    if size > _MOST_RESULT_BYTES:
        raise InputError(
            f"The results of {replicates:,} replicates would take {size / 2**30:,.1f} GiB, and the "
            f"limit is {_MOST_RESULT_BYTES // 2**30} GiB. Run smaller studies, with other seeds."
        )


def replicate(
    experiments: Sequence[Job],
    count: int,
    resources: Resources,
    checkpoint: Checkpoint | None = None,
) -> list[Columns]:
    """Return the measurements of ``count`` replicates of each experiment."""
    results = _Results(len(experiments), count)
    if checkpoint is not None:
        for chunk, columns in checkpoint.chunks():
            results.add(chunk, columns)
    sizes = [experiment.chunk_size(resources.memory) for experiment in experiments]
    largest = max(size * each.bytes_each for size, each in zip(sizes, experiments))
    workers = [_Worker(experiment) for experiment in experiments]
    users = [k for k, experiment in enumerate(experiments) if experiment.runs_user_code]
    if _has_other_processes(resources.executor):
        for k in users:
            workers[k].pickled()  # an executor would bury the error, or raise its own
    running: dict[Future[Columns], Chunk] = {}

    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        executor, width = _executor(resources, largest, stack)
        stack.callback(_cancel, running)
        advance = stack.enter_context(
            counting(results.done.size, int(results.done.sum()), shown=resources.progress)
        )

        def keep(chunk: Chunk, columns: Columns) -> None:
            if checkpoint is not None:
                checkpoint.save(chunk, columns)
            results.add(chunk, columns)
            advance(chunk.stop - chunk.start)

        # A user's code is tried once before any long wait. Without an executor it never leaves
        # the caller's thread, where it can be interrupted and nothing runs beside it.
        for k in users:
            if not results.done[k, 0]:
                keep(Chunk(k, 0, 1), experiments[k].run(0, 1))
        if resources.executor is None:
            for chunk in results.pending(sizes, users):
                keep(chunk, experiments[chunk.experiment].run(chunk.start, chunk.stop))

        pending = results.pending(sizes, range(len(experiments)))
        while True:
            for chunk in islice(pending, width - len(running)):
                running[executor.submit(workers[chunk.experiment], chunk.start, chunk.stop)] = chunk
            if not running:
                return results.finished()
            finished = wait(running, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED).done
            advance(0)
            # What has succeeded is saved before any failure is raised.
            for future in sorted(finished, key=_has_failed):
                keep(running.pop(future), future.result())


def _has_other_processes(executor: Any) -> bool:
    return isinstance(executor, ProcessPoolExecutor) or hasattr(executor, "get_executor")


def _has_failed(future: Future[Columns]) -> bool:
    return future.cancelled() or future.exception() is not None


def _cancel(running: dict[Future[Columns], Chunk]) -> None:
    for future in running:
        future.cancel()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _executor(resources: Resources, chunk_bytes: int, stack: ExitStack) -> tuple[Executor, int]:
    """Return the executor, and how many chunks it is to have at a time."""
    given = resources.executor
    if given is None:
        # Threads need no guard around a script's main code, and NumPy releases the lock.
        width = int(np.clip(resources.memory // chunk_bytes, 1, _cores()))
        threads = ThreadPoolExecutor(width)
        stack.callback(threads.shutdown, wait=False)
        return threads, width
    width = _QUEUED_PER_CORE * _cores() + _QUEUED_BESIDES
    if isinstance(given, Executor):
        return given, width
    cluster_threads = sum(given.nthreads().values())
    return given.get_executor(pure=False), max(width, 2 * cluster_threads)


class _Worker:
    """Runs an experiment's chunks. Threads share it; a process is sent bytes to open once."""

    def __init__(self, experiment: Job | None, pickled: bytes | None = None) -> None:
        self._experiment = experiment
        self._pickled = pickled

    def __repr__(self) -> str:
        return "ppmle"  # Dask names a task after this

    def __reduce__(self) -> tuple[Any, ...]:
        return _Worker, (None, self.pickled())

    def pickled(self) -> bytes:
        """Return what a process is sent."""
        if self._pickled is None:
            try:
                self._pickled = cloudpickle.dumps(self._experiment)
            except Exception as error:  # an object's own __reduce__ may raise anything
                raise InputError(
                    f"An estimator or the model cannot be sent to another process: {error}. Make "
                    "such an object inside the function that uses it, or pass no executor."
                ) from None
        return self._pickled

    def __call__(self, start: int, stop: int) -> Columns:
        with one_blas_thread():
            with _BUILDING:
                experiment = self._experiment or _unpickled(self._pickled)
            return experiment.run(start, stop)


@lru_cache(maxsize=4)
def _unpickled(pickled: bytes) -> Job:
    """Rebuild an experiment, and make sure that it is here what it was where it was sent from."""
    try:
        experiment: Job = pickle.loads(pickled)
    except (ImportError, AttributeError) as error:
        raise PpmleError(
            f"A worker lacks something that an estimator or the model uses: {error}. Install it "
            "there, or define the function in the script itself."
        ) from None
    experiment.verify()
    return experiment


class _Results:
    """The columns of every experiment, filled in as the chunks arrive."""

    def __init__(self, experiments: int, count: int) -> None:
        self.done = np.zeros((experiments, count), bool)
        self._columns: list[Columns] = [{} for _ in range(experiments)]
        self._lengths: list[dict[str, int]] = [{} for _ in range(experiments)]

    def add(self, chunk: Chunk, parts: Columns) -> None:
        """Take a chunk's measurements. One from a checkpoint may run past the end."""
        columns = self._columns[chunk.experiment]
        lengths = self._lengths[chunk.experiment]
        for name, part in parts.items():
            if name not in columns:
                columns[name] = np.empty((self.done.shape[1], *part.shape[1:]), part.dtype)
                lengths[name] = 0
            place = columns[name][chunk.start : chunk.start + len(part)]
            place[...] = part[: len(place)]
            if len(place):
                lengths[name] = max(lengths[name], chunk.start + len(place))
        self.done[chunk.experiment, chunk.start : chunk.stop] = True

    def pending(self, sizes: Sequence[int], experiments: Iterable[int]) -> Iterator[Chunk]:
        """Yield the chunks that are still to do, none of which crosses a multiple of its size."""
        for experiment in experiments:
            done = self.done[experiment]
            size = sizes[experiment]
            for first in range(0, len(done), size):
                changes = np.diff(done[first : first + size], prepend=True, append=True)
                for start, stop in (first + np.flatnonzero(changes)).reshape(-1, 2).tolist():
                    yield Chunk(experiment, start, stop)

    def finished(self) -> list[Columns]:
        """Return the columns, each as long as the replicates that it covers."""
        return [
            {name: column[: lengths[name]] for name, column in columns.items()}
            for columns, lengths in zip(self._columns, self._lengths)
        ]
