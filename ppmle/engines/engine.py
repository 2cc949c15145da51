"""What an engine is: a printer of programs, and a way to run them in another process.

The other process is one of ``workers``. It starts in a folder that holds the program, its data and
``job.json``. It writes the objective at the job's points to ``densities.json``, and then, if the
job says so, the result of optimising to ``fit.json``. So a fit that crashes or runs out of time
still leaves the densities.
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.core.writing import write_whole
from ppmle.description.records import Description
from ppmle.engines.coordinates import Box, Coordinate, free_values
from ppmle.engines.printing.names import Names
from ppmle.engines.processes import EngineError, run


@dataclass(frozen=True)
class ExportedProgram:
    """A model in one framework's language.

    Attributes
    ----------
    source
        The text of the program.
    data
        The arrays that it reads, by identifier.
    coordinates
        What its optimiser moves for each parameter.
    names
        Its identifiers.
    """

    source: str
    data: dict[str, Array]
    coordinates: list[Coordinate]
    names: Names

    def free(self, point: Point) -> dict[str, Array]:
        """Return what the program's optimiser moves, at a point on the declared scale."""
        return self.by_coordinate(free_values(self.coordinates, point))

    def by_coordinate(self, values: Sequence[Array]) -> dict[str, Array]:
        """Label an array for each coordinate with the coordinate's identifier."""
        return {self.names[part.free]: x for part, x in zip(self.coordinates, values)}

    def declared(self, point: Point) -> dict[str, Array]:
        """Return a point under the program's identifiers."""
        symbols = [part.symbol for part in self.coordinates]
        return {self.names[x]: point[x.name] for x in symbols if x.name in point}

    def read(self, values: Mapping[str, Any]) -> Point:
        """Invert ``declared``, for values that may be flattened in row-major order."""
        symbols = [part.symbol for part in self.coordinates if self.names[part.symbol] in values]
        return {x.name: np.array(values[self.names[x]], float).reshape(x.shape) for x in symbols}


@dataclass(frozen=True)
class SearchRegion:
    """Where an optimiser starts, and the directions in which it searches.

    Attributes
    ----------
    box
        The coordinates of the parameters.
    start
        A value for each of those, and for any latent variables.
    axes
        Each row is a step in ``box`` over which the objective falls by about a half, and they are
        nearly uncorrelated. A coordinate that is near a bound is moved by only one of them.
    """

    box: Box
    start: Point
    axes: Array


@dataclass(frozen=True)
class Sampling:
    """The settings of NUTS. Each chain is tuned for as many iterations as it has ``draws``."""

    draws: int
    chains: int
    seed: int
    target_accept: float


@dataclass(frozen=True)
class PosteriorDraws:
    """The draws (chains, draws, ...) of each variable, and the seconds taken to tune and draw."""

    draws: dict[str, Array]
    divergences: int
    seconds: float


@dataclass(frozen=True)
class Outcome:
    """What a run gave before it ended; ``error`` says why, if it ended early."""

    densities: Array | None = None
    estimates: Point = field(default_factory=dict)
    se: dict[str, Array] = field(default_factory=dict)
    loglik: float = np.nan
    optimiser: str = ""
    setup_time: float = np.nan
    fit_time: float = np.nan
    error: str = ""


@dataclass(frozen=True)
class WorkerAnswer:
    """What a worker left in its folder, and its error. Any of the three may be empty."""

    densities: Array | None
    fit: dict[str, Any]
    error: str


class Engine:
    """A framework. A subclass supplies at least ``translate`` and ``command``.

    Attributes
    ----------
    name
        What the user calls it.
    suffix
        Of its source files.
    samples
        Whether it can draw from a posterior.
    """

    name: ClassVar[str]
    suffix: ClassVar[str]
    samples: ClassVar[bool] = False

    def missing(self) -> str:
        """Return how to install the framework, or "" if it is there."""
        return ""

    def cannot_integrate(self, description: Description) -> str:
        """Say why it cannot fit a model with latent variables, or return "" if it can."""
        return "it does not integrate"

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        """Print a program that reads its data from ``data_file``, or raise ``Untranslatable``."""
        raise NotImplementedError

    def command(self, source: Path) -> list[str]:
        """Return the worker's command line."""
        raise NotImplementedError

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        """Return what the program needs in order to evaluate the objective at a point."""
        return program.declared(point)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        """Return the data and the start of the search, as the program expects them."""
        start = program.by_coordinate(search.box.split(search.box.vector(search.start)))
        axes = program.by_coordinate(search.box.split(search.axes))
        return {"data": program.data, "start": start, "axes": axes}

    def for_fitting(self) -> "Engine":
        """Return the engine that is run when the job includes a fit."""
        return self

    def search_settings(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        """Return what the worker needs for a fit, beyond the data file."""
        return {}

    def dumps(self, contents: Any) -> str:
        """Return JSON, in which every number has the digits to be read back exactly."""
        return json.dumps(contents, default=lambda array: array.tolist())

    def write(self, description: Description, search: SearchRegion, path: Path) -> ExportedProgram:
        """Write the program to ``path``, and its data beside it."""
        data_file = data_path(path)
        program = self.translate(description, data_file.name)
        write_whole(path, program.source.encode())
        contents = self.data_file_contents(program, search)
        write_whole(data_file, self.dumps(contents).encode())
        return program

    def run(
        self,
        description: Description,
        search: SearchRegion,
        points: Sequence[Point],
        timeout: float,
        optimise: bool = True,
    ) -> Outcome:
        """Evaluate the objective at ``points``, and then maximise it if ``optimise``.

        With latent variables, the points of a fit are the parameters', and those of a job with no
        fit are the joint density's. ``timeout`` is in seconds, for each process that is started.
        """
        began = time.perf_counter()
        with TemporaryDirectory(prefix="ppmle-") as folder:
            source = Path(folder, f"model{self.suffix}")
            program = self.write(description, search, source)
            job = {
                "points": [self.arguments(program, point) for point in points],
                "fit": optimise,
                "search": self.search_settings(program, search),
            }
            answer = run_worker(self.command(source), source.parent, self.dumps(job), timeout)
            if not answer.fit:
                elapsed = time.perf_counter() - began
                return Outcome(answer.densities, setup_time=elapsed, error=answer.error)
            try:
                se = self.standard_errors(program, search, answer.fit, source, timeout)
            except EngineError as failure:
                return Outcome(answer.densities, error=str(failure))
        elapsed = time.perf_counter() - began
        fit_time = float(answer.fit["seconds"])
        return Outcome(
            densities=answer.densities,
            estimates=program.read(answer.fit["estimates"]),
            se=se,
            loglik=float(answer.fit["loglik"]),
            optimiser=answer.fit["optimiser"],
            setup_time=elapsed - fit_time,
            fit_time=fit_time,
            error=answer.error,
        )

    def sample(
        self,
        description: Description,
        search: SearchRegion,
        names: Sequence[str],
        sampling: Sampling,
        timeout: float,
    ) -> PosteriorDraws:
        """Draw some unknowns of a Bayesian model by NUTS, or raise ``EngineError``."""
        with TemporaryDirectory(prefix="ppmle-") as folder:
            source = Path(folder, f"model{self.suffix}")
            program = self.write(description, search, source)
            symbols = [part.symbol for part in program.coordinates]
            wanted = {x.name: program.names[x] for x in symbols if x.name in names}
            settings = {**vars(sampling), "names": list(wanted.values())}
            job = {"points": [self.arguments(program, search.start)], "sample": settings}
            answer = run_worker(self.command(source), source.parent, self.dumps(job), timeout)
        if not answer.fit:
            raise EngineError(answer.error)
        draws = {name: np.array(answer.fit["draws"][own], float) for name, own in wanted.items()}
        return PosteriorDraws(draws, answer.fit["divergences"], answer.fit["seconds"])

    def standard_errors(
        self,
        program: ExportedProgram,
        search: SearchRegion,
        fit: dict[str, Any],
        source: Path,
        timeout: float,
    ) -> dict[str, Array]:
        """Return the standard errors of a finished fit, by the parameters' declared names."""
        return program.read(fit["se"])


def data_path(source: Path) -> Path:
    """Return the path of the data file that goes with a program."""
    return source.with_name(f"{source.name}.json")


def run_worker(command: Sequence[str], folder: Path, job: str, timeout: float) -> WorkerAnswer:
    """Give a worker its job, which is JSON, and collect whatever it writes before it ends."""
    (folder / "job.json").write_text(job, encoding="utf-8")
    error = ""
    try:
        run(command, folder, timeout)
    except EngineError as failure:
        error = str(failure)
    densities = _read_and_delete(folder / "densities.json")
    fit = _read_and_delete(folder / "fit.json")
    if densities is None:
        return WorkerAnswer(None, {}, error or "it ended without an answer")
    values = np.array(densities, float).ravel()
    return WorkerAnswer(np.where(np.isnan(values), -np.inf, values), fit or {}, error)


def _read_and_delete(path: Path) -> Any:
    """Return a JSON file's contents, and remove it so that it cannot pass for a later answer."""
    try:
        contents = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):  # the worker ended before or while writing
        return None
    path.unlink()
    return contents
