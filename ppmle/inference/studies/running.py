"""Runs jobs in chunks: on this machine's cores, on an executor, or on a Dask cluster."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import sha256
from itertools import islice
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ppmle.errors import InputError, PpmleError
from ppmle.inference.fits.selection import check_count
from ppmle.inference.studies.checkpoints import Checkpoint
from ppmle.inference.studies.piloting import first_height
from ppmle.inference.studies.progress_bar import counting
from ppmle.inference.studies.replicating import Columns, Job
from ppmle.reader.pickling import pack, unpack

MEMORY = 2**29  # bytes, for all the chunks in flight in this process
MOST_RESULT_BYTES = 2**32

_OPENING = Lock()  # PyTensor's graphs are built by one thread at a time
_libraries = cache(ThreadpoolController)


@dataclass(frozen=True)
class Resources:
    """Where and how the work is done. None of it changes the data that are drawn."""

    executor: Any = None
    memory: int = MEMORY
    progress: bool = True

    def __post_init__(self) -> None:
        check_count(self.memory, "memory, in bytes,", 2**16)
        known = isinstance(self.executor, Executor) or hasattr(self.executor, "get_executor")
        if not (known or self.executor is None):
            raise InputError(
                "executor must be a concurrent.futures.Executor or a dask.distributed.Client, "
                f"not {self.executor!r}."
            )


class _Parcel:
    """A job as a task. Threads share the job; a process is sent bytes, and opens them once."""

    def __init__(self, job: Job | None, packed: bytes | None = None) -> None:
        self.job, self.packed = job, packed

    def __repr__(self) -> str:
        return "ppmle"  # Dask names a task after this

    def __reduce__(self) -> tuple[Any, ...]:
        self.packed = self.packed or pack(self.job)
        return _Parcel, (None, self.packed)

    def __call__(self, start: int, stop: int) -> Columns:
        # Threaded BLAS would contend with the other chunks, and round differently on each machine.
        with _libraries().limit(limits=1, user_api="blas"):
            with _OPENING:
                job = self.job or _open(self.packed)
            return job.run(start, stop)


@lru_cache(maxsize=4)
def _open(packed: bytes) -> Job:
    """Rebuild a job, and make sure that it is here what it was where it was sent from."""
    job: Job = unpack(packed)
    height = first_height(job.estimator, job.source, job.key, job.pilot.start)
    if not np.isclose(height, job.pilot.height, rtol=1e-8, atol=1e-8):
        raise PpmleError(
            f"A worker gives a log-likelihood of {height:.9g} where this process gives "
            f"{job.pilot.height:.9g}. Install the same versions of ppmle, PyMC, NumPy and SciPy on "
            "both, and make sure that a random= function draws only from its rng."
        )
    return job


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pending(done: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Yield the ranges that are still to do, none of which crosses a multiple of ``size``."""
    for first in range(0, len(done), size):
        ends = np.flatnonzero(np.diff(done[first : first + size], prepend=True, append=True))
        yield from ((first + int(a), first + int(b)) for a, b in ends.reshape(-1, 2))


class _Results:
    """The columns of every job, filled in as the chunks arrive."""

    def __init__(self, jobs: Sequence[Job], replicates: int) -> None:
        self.jobs, self.replicates = jobs, replicates
        self.columns: list[Columns] = [{} for _ in jobs]
        self.done = np.zeros((len(jobs), replicates), bool)

    def add(self, job: int, start: int, stop: int, chunk: Columns) -> None:
        columns = self.columns[job]
        for name, part in chunk.items():
            if name not in columns:
                rows = (
                    min(self.jobs[job].profiled, self.replicates)
                    if name == "lr"
                    else self.replicates
                )
                columns[name] = np.empty((rows, *part.shape[1:]), part.dtype)
            place = columns[name][start:stop]
            place[...] = part[: len(place)]
        self.done[job, start:stop] = True


def check_room(replicates: int, numbers_each: int) -> None:
    """Refuse a study whose results alone would be too large to hold."""
    if (size := 8 * replicates * numbers_each) > MOST_RESULT_BYTES:
        raise InputError(
            f"The results of {replicates:,} replicates would take {size / 2**30:,.1f} GiB, and the "
            f"limit is {MOST_RESULT_BYTES // 2**30} GiB. Run smaller studies, with other seeds."
        )


def open_checkpoint(path: Any, jobs: Sequence[Job], settings: Mapping[str, Any]) -> Checkpoint:
    """Open a folder for these jobs, described by all that decides their results."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checkpoint must be the path of a folder, not {path!r}.")
    described = {
        "parameters": [job.estimator.layout.labels for job in jobs],
        "truth": [np.char.mod("%.9g", job.truth).tolist() for job in jobs],
        "starts": [job.pilot.multistart.starts for job in jobs],
        "profiled": [job.profiled for job in jobs],
        "groups": [_digest(job.groups) for job in jobs],
    }
    return Checkpoint(path, {**settings, **described}, [job.pilot.probe for job in jobs])


def _digest(groups: Any) -> str:
    labels = groups.values() if isinstance(groups, Mapping) else [groups]
    return sha256(repr([np.asarray(x).tolist() for x in labels]).encode()).hexdigest()


def run(
    jobs: Sequence[Job],
    replicates: int,
    resources: Resources,
    checkpoint: Checkpoint | None = None,
) -> list[Columns]:
    """Return the measurements of each job's replicates."""
    results = _Results(jobs, replicates)
    for stored in checkpoint.chunks() if checkpoint else ():
        results.add(*stored)
    sizes = [job.chunk_size(resources.memory) for job in jobs]
    parcels = [_Parcel(job) for job in jobs]
    tasks = ((k, *span) for k, size in enumerate(sizes) for span in _pending(results.done[k], size))
    running: dict[Future[Columns], tuple[int, int, int]] = {}
    with ExitStack() as stack:
        stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        executor, width = resources.executor, 4 * _cores() + 64
        if executor is None:
            # Threads need no guard around a script's main code, and NumPy releases the lock.
            largest = max(size * job.bytes_each for size, job in zip(sizes, jobs))
            width = int(np.clip(resources.memory // largest, 1, _cores()))
            executor = ThreadPoolExecutor(width)
            stack.callback(executor.shutdown, wait=False)
        elif not isinstance(executor, Executor):
            width = max(width, 2 * sum(executor.nthreads().values()))
            executor = executor.get_executor(pure=False)
        stack.callback(lambda: [future.cancel() for future in running])
        advance = stack.enter_context(
            counting(results.done.size, int(results.done.sum()), shown=resources.progress)
        )
        while True:
            for task in islice(tasks, width - len(running)):
                running[executor.submit(parcels[task[0]], *task[1:])] = task
            if not running:
                return results.columns
            finished = wait(running, timeout=1.0, return_when=FIRST_COMPLETED).done
            advance(0)
            # What has succeeded is saved before any failure is raised.
            for future in sorted(
                finished, key=lambda f: f.cancelled() or f.exception() is not None
            ):
                (job, start, stop), chunk = running.pop(future), future.result()
                if checkpoint:
                    checkpoint.save(job, start, stop, chunk)
                results.add(job, start, stop, chunk)
                advance(stop - start)
