"""A whole scipy program, and how to run it."""

from pathlib import Path

from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram
from ppmle.engines.printing.python_file import python_source
from ppmle.engines.processes import python_worker
from ppmle.engines.scipy.printer import ScipyPrinter

_IMPORTS = {name: f"from scipy import {name}" for name in ("integrate", "special", "stats")}


class ScipyEngine(Engine):
    """``scipy.stats`` for densities, and SLSQP within bounds."""

    name = "scipy"
    suffix = ".py"

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = ScipyPrinter(description)
        parts = coordinates(description)
        source = python_source(
            printer,
            printer.likelihood() + printer.supports(parts),
            imports=_IMPORTS,
            script="scipy_fit.py",
            fit_call="maximise(loglik, parameters, bounds, **inputs)",
            data_file=data_file,
        )
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("scipy_program", source.name)
