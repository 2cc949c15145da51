"""Evaluates a log-likelihood that the user wrote, in another process."""

import inspect
import pickle
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np

from ppmle.engines.engine import Point, work
from ppmle.engines.processes import EngineError, python_worker
from ppmle.engines.registry import ENGINES

KINDS = ("stan", "r", "numpyro", "python")


def port_kind(source: Any) -> str:
    """Tell the framework from a file's suffix, or from whether a function uses NumPyro."""
    if not callable(source):
        return Path(source).suffix[1:].lower() if isinstance(source, str | PathLike) else ""
    function = inspect.unwrap(getattr(source, "func", source))
    if not inspect.isfunction(function):
        return "python"
    found = inspect.getclosurevars(function)
    used = [*found.globals.values(), *found.nonlocals.values()]
    homes = {getattr(x, "__module__", None) or getattr(x, "__name__", "") for x in used}
    names = {*function.__code__.co_names, *function.__code__.co_freevars}
    sites = names & {"sample", "factor"} and {"numpyro", "numpyro.primitives"} & (homes | names)
    return "numpyro" if sites else "python"


def evaluate_port(
    kind: str,
    source: Any,
    function: str,
    data: Mapping[str, np.ndarray],
    points: Sequence[Point],
    timeout: float,
    lenient: bool,
) -> np.ndarray:
    """Return a port's values. Unless ``lenient``, an error at every point is an ``EngineError``."""
    job = {"points": points, "fit": False, "lenient": lenient}
    numbers = {name: x.astype(int) if x.dtype.kind == "b" else x for name, x in data.items()}
    framework = ENGINES.get(kind, ENGINES["scipy"])
    with TemporaryDirectory(prefix="ppmle-") as name:
        folder = Path(name)
        if kind == "stan":
            (folder / "model.stan.json").write_text(framework.dumps(numbers), encoding="utf-8")
            command = framework.command(Path(source).resolve())
        elif kind == "r":
            job["data"] = numbers
            # The sign keeps Rscript from taking the name for one of its own options.
            command = [*framework.command(Path(source).resolve()), f"={function}"]
        else:
            try:
                (folder / "port.pickle").write_bytes(cloudpickle.dumps((source, dict(data))))
            except (pickle.PicklingError, TypeError) as error:
                raise EngineError(f"it cannot be sent to another process: {error}") from None
            command = python_worker("python_port", kind, str(Path.cwd()))
        values, _, message = work(command, folder, framework.dumps(job), timeout)
    if values is None:
        raise EngineError(message)
    return values
