"""A whole NumPyro program, and how to run it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ppmle.core.likelihood import Array, Point
from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion
from ppmle.engines.numpyro.printer import CONSTRAINTS, IMPORTS, NumPyroPrinter
from ppmle.engines.printing.python_file import python_source
from ppmle.engines.processes import python_worker


class NumPyroEngine(Engine):
    """NumPyro's distributions and constraints, and BFGS on the unconstrained scale."""

    name = "numpyro"
    suffix = ".py"

    def missing(self) -> str:
        return "" if find_spec("numpyro") else 'pip install "ppmle[numpyro]"'

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = NumPyroPrinter(description)
        parts = coordinates(description, native=CONSTRAINTS)
        source = python_source(
            printer,
            printer.model(parts),
            imports=IMPORTS,
            script="numpyro_fit.py",
            fit_call="maximise(model, **inputs)",
            data_file=data_file,
        )
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("numpyro_program", source.name)

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        return program.free(point)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {"data": program.data, "start": program.free(search.start)}
