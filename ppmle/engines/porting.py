"""Evaluates a port, which is a log-likelihood that the user wrote, in another process."""

import inspect
import pickle
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

from ppmle.core.likelihood import Array, Point
from ppmle.engines.engine import run_worker
from ppmle.engines.processes import EngineError, python_worker
from ppmle.engines.registry import ENGINES

KINDS = ("stan", "r", "numpyro", "python")
_COMPILING_SECONDS = 600.0  # ten times what a first compile takes


def port_kind(source: Any) -> str:
    """Tell the framework from a file's suffix, or from whether a function uses NumPyro."""
    if callable(source):
        return "numpyro" if _declares_numpyro_sites(source) else "python"
    if isinstance(source, str | PathLike):
        return Path(source).suffix[1:].lower()
    return ""


def _declares_numpyro_sites(source: Callable) -> bool:
    """Whether a function mentions ``sample`` or ``factor``, and also refers to NumPyro."""
    function = inspect.unwrap(getattr(source, "func", source))  # a partial has a func
    if not inspect.isfunction(function):
        return False
    names = {*function.__code__.co_names, *function.__code__.co_freevars}
    closure = inspect.getclosurevars(function)
    used = [*closure.globals.values(), *closure.nonlocals.values()]
    modules = {getattr(x, "__module__", None) or getattr(x, "__name__", "") for x in used}
    mentions_site = "sample" in names or "factor" in names
    # An import inside the function shows only among the names.
    refers_to_numpyro = not {"numpyro", "numpyro.primitives"}.isdisjoint(modules | names)
    return mentions_site and refers_to_numpyro


def evaluate_port(
    kind: str,
    source: Any,
    function: str,
    data: Mapping[str, Array],
    points: Sequence[Point],
    timeout: float,
    lenient: bool,
) -> Array:
    """Return a port's value at each point, which is -inf where the port raises an error.

    Parameters
    ----------
    kind
        One of ``KINDS``.
    source
        The path of a Stan or R file, or a Python function.
    function
        Which function of an R file to call; "" if the file has only one.
    data, points
        Arrays, under the port's own names.
    timeout
        In seconds.
    lenient
        Whether to accept an error at every point. Otherwise that is an ``EngineError``.
    """
    job = {"points": points, "fit": False, "lenient": lenient}
    framework = ENGINES.get(kind, ENGINES["scipy"])
    with TemporaryDirectory(prefix="ppmle-") as name:
        folder = Path(name)
        if kind == "stan":
            contents = framework.dumps(_without_booleans(data))
            (folder / "model.stan.json").write_text(contents, encoding="utf-8")
            command = framework.command(Path(source).resolve())
        elif kind == "r":
            job["data"] = _without_booleans(data)
            # The sign keeps Rscript from taking the name for one of its own options.
            command = [*framework.command(Path(source).resolve()), f"={function}"]
        else:
            (folder / "port.pickle").write_bytes(_pickled(source, data))
            command = python_worker("python_port", kind, str(Path.cwd()))
        answer = run_worker(command, folder, framework.dumps(job), timeout)
    if answer.densities is None:
        raise EngineError(answer.error)
    return answer.densities


def evaluate_stan_text(
    text: str, data: Mapping[str, Array], points: Sequence[Point]
) -> list[float]:
    """Return a Stan program's ``target`` at each point, with no Jacobian, from CmdStan."""
    if remedy := ENGINES["stan"].missing():
        raise EngineError(f"CmdStan is not installed: {remedy}")
    with TemporaryDirectory(prefix="ppmle-") as name:
        source = Path(name) / "model.stan"
        source.write_text(text, encoding="utf-8", newline="")
        return evaluate_port("stan", source, "", data, points, _COMPILING_SECONDS, False).tolist()


def _without_booleans(data: Mapping[str, Array]) -> dict[str, Array]:
    return {name: x.astype(int) if x.dtype.kind == "b" else x for name, x in data.items()}


def _pickled(function: Callable, data: Mapping[str, Array]) -> bytes:
    try:
        return cloudpickle.dumps((function, dict(data)))
    except (pickle.PicklingError, TypeError) as error:
        raise EngineError(f"it cannot be sent to another process: {error}") from None
