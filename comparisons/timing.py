"""The rule by which the benchmarks here take their times.

The clock counts all that a user with a declared PyMC model waits for. So each measurement runs in
a new process, which imports NumPy and PyMC and prepares its data before the clock starts. Every
other import is timed: ppmle's, and a peer's alike.

A benchmark writes each measurement as a top-level function that starts a `Stopwatch` and only then
imports what it measures, and calls that function through `in_new_process`.
"""

import compileall
import functools
import importlib
import importlib.util
import inspect
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


class Stopwatch:
    """A clock that starts with PyMC loaded, and refuses to start once ppmle is."""

    def __init__(self) -> None:
        importlib.import_module("pymc")
        if "ppmle" in sys.modules:
            raise RuntimeError("ppmle was imported before the clock started.")
        self._began = time.perf_counter()
        self._cpu_began = time.process_time()

    def seconds(self) -> float:
        """Return the time that has passed."""
        return time.perf_counter() - self._began

    def cpu_seconds(self) -> float:
        """Return the processor time that has been used, over all threads."""
        return time.process_time() - self._cpu_began


def peak_bytes() -> int:
    """Return the most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def in_new_process(
    function: Callable[..., Any], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Any:
    """Return ``function(*arguments)``, as computed by a new Python process.

    Parameters
    ----------
    function
        A top-level function of a script in this folder. Its arguments and result travel as JSON.
    environment
        Variables to add to the new process's environment.
    """
    compile_bytecode()
    script = Path(inspect.getfile(function)).stem
    command = [sys.executable, __file__, script, function.__name__, json.dumps(arguments)]
    output = run(command, env={**os.environ, **(environment or {})})
    return json.loads(output.splitlines()[-1])


def run(command: list[str], **options: Any) -> str:
    """Return what a command prints, or stop with its error. ``options`` go to subprocess.run."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


@functools.cache
def compile_bytecode() -> None:
    """Give a checkout of ppmle the bytecode that pip gives to the packages that it installs."""
    spec = importlib.util.find_spec("ppmle")
    if spec is None or spec.origin is None:
        sys.exit("ppmle is not installed.")
    compileall.compile_dir(Path(spec.origin).parent, quiet=1)


def main() -> None:
    """Be the new process."""
    script, name, arguments = sys.argv[1:]
    function = getattr(importlib.import_module(script), name)
    print(json.dumps(function(*json.loads(arguments))))


if __name__ == "__main__":
    main()
