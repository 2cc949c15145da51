"""What an engine is: a printer of programs, and a way to run them in another process."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from ppmle.description.records import Description
from ppmle.engines.coordinates import Box, Coordinate, extracted
from ppmle.engines.naming import Names
from ppmle.engines.processes import EngineError, run

Point = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ExportedProgram:
    """A model in one framework's language, with the data that it reads."""

    source: str
    data: dict[str, np.ndarray]
    coordinates: list[Coordinate]
    names: Names

    def free(self, point: Point) -> dict[str, np.ndarray]:
        """Return what the program's optimiser moves, at a point on the declared scale."""
        return self.by_coordinate(extracted(self.coordinates, point))

    def by_coordinate(self, values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {self.names[part.free]: x for part, x in zip(self.coordinates, values)}

    def declared(self, point: Point) -> dict[str, np.ndarray]:
        """Return a point under the program's identifiers."""
        return {self.names[c.symbol]: point[c.symbol.name] for c in self.coordinates}

    def read(self, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Invert ``declared``, for values that may be flattened in row-major order."""
        symbols = [part.symbol for part in self.coordinates]
        return {x.name: np.array(values[self.names[x]], float).reshape(x.shape) for x in symbols}


@dataclass(frozen=True)
class SearchRegion:
    """Where an optimiser starts, and a step in ``box`` over which the objective falls by a half."""

    box: Box
    start: Point
    step: np.ndarray


@dataclass(frozen=True)
class Outcome:
    """What a run gave before it ended; ``error`` says why, if it ended early."""

    densities: np.ndarray | None = None
    estimates: dict[str, np.ndarray] = field(default_factory=dict)
    se: dict[str, np.ndarray] = field(default_factory=dict)
    loglik: float = np.nan
    optimiser: str = ""
    setup_time: float = np.nan
    fit_time: float = np.nan
    error: str = ""


class Engine:
    """A framework. Its worker is given a folder with the program, its data and ``job.json``.

    The worker writes the objective at the job's points to ``densities.json``, and then, if the job
    says so, the result of optimising to ``fit.json``.
    """

    name: ClassVar[str]
    suffix: ClassVar[str]

    def missing(self) -> str:
        """Return how to install the framework, or "" if it is there."""
        return ""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        raise NotImplementedError

    def command(self, source: Path) -> list[str]:
        """Return the worker's command line."""
        raise NotImplementedError

    def inputs(self, program: ExportedProgram, point: Point) -> dict[str, np.ndarray]:
        """Return what the program needs in order to evaluate the objective at a point."""
        return program.declared(point)

    def contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        """Return what goes in the data file."""
        step = program.by_coordinate(search.box.split(search.step))
        return {"data": program.data, "start": program.free(search.start), "step": step}

    def dumps(self, contents: Any) -> str:
        """Return JSON, in which every number has the digits to be read back exactly."""
        return json.dumps(contents, default=lambda array: array.tolist())

    def write(self, description: Description, search: SearchRegion, path: Path) -> ExportedProgram:
        """Write the program to ``path``, and its data beside it."""
        program = self.translate(description, data_path(path).name)
        path.write_text(program.source, encoding="utf-8")
        data_path(path).write_text(self.dumps(self.contents(program, search)), encoding="utf-8")
        return program

    def run(
        self,
        description: Description,
        search: SearchRegion,
        points: Sequence[Point],
        timeout: float,
        optimise: bool = True,
    ) -> Outcome:
        """Evaluate the objective at ``points``, and then maximise it."""
        began = time.perf_counter()
        with TemporaryDirectory(prefix="ppmle-") as name:
            source = Path(name, f"model{self.suffix}")
            program = self.write(description, search, source)
            job = {"points": [self.inputs(program, point) for point in points], "fit": optimise}
            densities, fit, error = work(
                self.command(source), source.parent, self.dumps(job), timeout
            )
            if not fit:
                return Outcome(densities, error=error)
            try:
                se = self.errors(program, search, fit, source, timeout)
            except EngineError as failure:
                return Outcome(densities, error=str(failure))
        seconds = float(fit["seconds"])
        setup = time.perf_counter() - began - seconds
        estimates, loglik = program.read(fit["estimates"]), float(fit["loglik"])
        return Outcome(densities, estimates, se, loglik, fit["optimiser"], setup, seconds, error)

    def errors(
        self,
        program: ExportedProgram,
        search: SearchRegion,
        fit: dict[str, Any],
        source: Path,
        timeout: float,
    ) -> dict[str, np.ndarray]:
        """Return the standard errors of a finished fit."""
        return program.read(fit["se"])


def data_path(source: Path) -> Path:
    return source.with_name(f"{source.name}.json")


def work(
    command: Sequence[str], folder: Path, job: str, timeout: float
) -> tuple[np.ndarray | None, dict[str, Any], str]:
    """Give a worker its job. Return its densities, its fit, and its error; any may be empty."""
    (folder / "job.json").write_text(job, encoding="utf-8")
    error = ""
    try:
        run(command, folder, timeout)
    except EngineError as failure:
        error = str(failure)
    densities, fit = (_taken(folder / name) for name in ("densities.json", "fit.json"))
    if densities is None:
        return None, {}, error or "it ended without an answer"
    values = np.array(densities, float).ravel()
    return np.where(np.isnan(values), -np.inf, values), fit or {}, error


def _taken(path: Path) -> Any:
    try:
        answer = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, json.JSONDecodeError):  # the worker ended before or while writing
        return None
    path.unlink()
    return answer
