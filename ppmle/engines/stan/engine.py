"""A whole Stan program, and how to run it."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.description.records import Description
from ppmle.engines.coordinates import Coordinate, coordinates
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion, run_worker
from ppmle.engines.printing.code import Code, listed, wrapped
from ppmle.engines.printing.names import quoted
from ppmle.engines.processes import EngineError, python_worker
from ppmle.engines.scripts import scipy_fit
from ppmle.engines.stan.statements import CONSTRAINED_TYPES, StanPrinter

_HEADER = """Maximum likelihood with Stan, translated from PyMC by ppmle.
The data file holds starting values too, so in CmdStanPy:
  model.optimize(data={file}, inits={file})
With "target +=" in place of "~", the constants are kept, and lp__ is the log-likelihood."""


class StanEngine(Engine):
    """Stan's distributions, constrained types and optimisers, through CmdStanPy."""

    name = "stan"
    suffix = ".stan"

    def missing(self) -> str:
        if not find_spec("cmdstanpy"):
            return 'pip install "ppmle[stan]", then run install_cmdstan'
        import cmdstanpy

        try:
            cmdstanpy.cmdstan_path()
        except ValueError:
            return "run install_cmdstan, or set CMDSTAN to the folder of CmdStan"
        return ""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = StanPrinter(description)
        parts = coordinates(description, native=CONSTRAINED_TYPES)
        blocks = _blocks(printer, parts)
        header = _HEADER.format(file=quoted(data_file)).split("\n") + printer.glossary()
        sections = [f"// {line}" for line in header]
        sections += [_braced(title, lines) for title, lines in blocks.items() if lines]
        source = "\n".join(sections) + "\n"
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("stan_program", str(source))

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        return program.free(point)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {**program.data, **program.free(search.start)}

    def standard_errors(
        self,
        program: ExportedProgram,
        search: SearchRegion,
        fit: dict[str, Any],
        source: Path,
        timeout: float,
    ) -> dict[str, Array]:
        """Difference Stan's log-density, since its optimiser gives no standard errors."""
        box = search.box

        def objective_at(vectors: list[Array]) -> Array:
            points = [program.free(box.point(vector)) for vector in vectors]
            job = self.dumps({"points": points, "fit": False})
            answer = run_worker(self.command(source), source.parent, job, timeout)
            if answer.densities is None:
                raise EngineError(answer.error)
            return answer.densities

        maximum = box.vector(program.read(fit["estimates"]))
        with np.errstate(invalid="ignore"):
            return scipy_fit.standard_errors(
                objective_at, box.point, maximum, search.step, box.lower, box.upper
            )


def _blocks(printer: StanPrinter, parts: Sequence[Coordinate]) -> dict[str, list[str]]:
    """Print the lines of each block of the program, by its title and in Stan's order."""

    def function(name: str, arguments: list[str], result: Code) -> str:
        typed = [f"real {argument}" for argument in arguments]
        return _braced(f"real {name}({listed(*typed)})", [*printer.lines, f"return {result.text};"])

    functions = "\n".join(printer.helper_functions(function)).splitlines()

    printer.begin([])
    parameters = [printer.parameter_declaration(part) for part in parts]

    # The last two blocks are one body, since the model block sees what the one before it declares.
    transformed = [part for part in parts if part.is_transformed]
    printer.begin([part.declared for part in transformed] + printer.terms)
    for part in transformed:
        printer.assign(printer.names[part.symbol], part.declared, alias=True)
    model_start = len(printer.lines)
    for term in printer.terms:
        printer.increment(term)

    return {
        "functions": functions,
        "data": printer.data_declarations(),
        "parameters": parameters,
        "transformed parameters": printer.lines[:model_start],
        "model": printer.lines[model_start:],
    }


def _braced(title: str, lines: Sequence[str]) -> str:
    """Print ``title { lines }``, with the lines indented by one more level."""
    body = []
    for line in lines:
        statement = line.lstrip()
        indent = " " * (2 + len(line) - len(statement))
        body.append(wrapped(statement, indent))
    return "\n".join([f"{title} {{", *body, "}"])
