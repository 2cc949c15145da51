"""What a user lets a run of replicates use."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from ppmle.core.arguments import check_count
from ppmle.errors import InputError

MEMORY = 2**29  # bytes, for all the chunks in flight in this process

_LEAST_MEMORY = 2**16


@dataclass(frozen=True)
class Resources:
    """Where and how the work is done. None of it changes the data that are drawn."""

    executor: Any = None
    memory: int = MEMORY
    progress: bool = True

    def __post_init__(self) -> None:
        check_count(self.memory, "memory, in bytes,", _LEAST_MEMORY)
        known = isinstance(self.executor, Executor) or hasattr(self.executor, "get_executor")
        if not (known or self.executor is None):
            raise InputError(
                "executor must be a concurrent.futures.Executor or a dask.distributed.Client, "
                f"not {self.executor!r}."
            )
