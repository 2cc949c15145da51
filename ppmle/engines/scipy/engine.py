"""A whole scipy program, and how to run it."""

from pathlib import Path
from typing import Any

from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion
from ppmle.engines.printing.python_file import PRINT_FIT, python_source
from ppmle.engines.processes import python_worker
from ppmle.engines.scipy.printer import ScipyPrinter

_IMPORTS = {name: f"from scipy import {name}" for name in ("integrate", "special", "stats")}
_IMPORTS["Callable"] = "from collections.abc import Callable"


class ScipyEngine(Engine):
    """``scipy.stats`` for densities, and SLSQP within bounds."""

    name = "scipy"
    suffix = ".py"

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = ScipyPrinter(description)
        parts = coordinates(description)
        functions = printer.likelihood()
        scripts = ["scipy_load.py"]
        if description.latent:
            main = ['print("joint log-density", loglik(**inputs["start"], **inputs["data"]))']
        else:
            functions += printer.supports(parts)
            scripts.append("scipy_fit.py")
            main = ["fit = maximise(loglik, parameters, bounds, **inputs)", *PRINT_FIT]
        source = python_source(
            printer, functions, imports=_IMPORTS, scripts=scripts, main=main, data_file=data_file
        )
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        if len(search.box.parts) == len(program.coordinates):
            return super().data_file_contents(program, search)
        return {"data": program.data, "start": program.declared(search.start)}  # nothing is fitted

    def command(self, source: Path) -> list[str]:
        return python_worker("scipy_program", source.name)
