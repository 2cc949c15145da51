"""A whole NumPyro program, and how to run it."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ppmle.core.likelihood import Array, Point
from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram, SearchRegion
from ppmle.engines.numpyro.printer import CONSTRAINTS, IMPORTS, NumPyroPrinter
from ppmle.engines.printing.python_file import PRINT_FIT, python_source
from ppmle.engines.processes import python_worker

_PRINT_POSTERIOR = [
    "posterior = sample(model, **inputs)",
    'numpyro.diagnostics.print_summary(posterior["draws"], prob=0.95)',
    'print("divergences", posterior["divergences"])',
]
_PRINT_JOINT = [
    'joint, _ = numpyro.infer.util.log_density(model, (), inputs["data"], inputs["start"])',
    'print("joint log-density", joint)',
]


class NumPyroEngine(Engine):
    """NumPyro's distributions and constraints, and BFGS on the unconstrained scale."""

    name = "numpyro"
    suffix = ".py"
    samples = True

    def missing(self) -> str:
        return "" if find_spec("numpyro") else 'pip install "ppmle[numpyro]"'

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer = NumPyroPrinter(description)
        parts = coordinates(description, native=CONSTRAINTS)
        scripts = ["numpyro_load.py"]
        if description.has_priors:
            scripts.append("numpyro_sample.py")
            main = _PRINT_POSTERIOR
        elif description.latent:
            main = _PRINT_JOINT
        else:
            scripts.append("numpyro_fit.py")
            main = ["fit = maximise(model, **inputs)", *PRINT_FIT]
        functions = printer.model(parts)
        source = python_source(
            printer, functions, imports=IMPORTS, scripts=scripts, main=main, data_file=data_file
        )
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("numpyro_program", source.name)

    def arguments(self, program: ExportedProgram, point: Point) -> dict[str, Array]:
        return program.free(point)

    def data_file_contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {"data": program.data, "start": program.free(search.start)}
