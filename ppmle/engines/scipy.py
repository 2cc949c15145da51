"""The scipy engine: ``scipy.stats`` for densities, and SLSQP."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from ppmle.description.expressions import Expr
from ppmle.description.records import Description
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram, Point
from ppmle.engines.printing import Code, call
from ppmle.engines.processes import python_worker
from ppmle.engines.python_printing import RESERVED, PythonPrinter, module, numpy_functions


class ScipyPrinter(PythonPrinter):
    engine, title, np, infinity, pi = "scipy", "scipy", "np", "np.inf", "np.pi"
    functions = numpy_functions("np")
    reserved: ClassVar = {*RESERVED, "np", "stats"}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        method = "logpmf" if x.detail.kind == "logpdf" and x.detail.row.discrete else x.detail.kind
        return call(f"stats.{x.detail.name}.{method}", value, *arguments)


class Scipy(Engine):
    name, suffix = "scipy", ".py"

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer, parts = ScipyPrinter(description), coordinates(description)
        functions = printer.likelihood() + printer.supports(parts)
        source = module(
            printer,
            "scipy_fit.py",
            {"special": "from scipy import special", "stats": "from scipy import stats"},
            functions,
            "maximise(loglik, parameters, bounds, **inputs)",
            data_file,
        )
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("scipy_program", source.name)


def objective(description: Description) -> Callable[[Point], float]:
    """Return the objective as a function of a point, for use in this process."""
    printer = ScipyPrinter(description)
    scope: dict[str, Any] = {"np": np, "special": special, "stats": stats}
    # The source holds only numbers and identifiers that the printer made, never the user's text.
    exec(compile("\n".join(printer.likelihood()), "<scipy likelihood>", "exec"), scope)
    data = printer.data()
    names = {p.symbol.name: printer.names[p.symbol] for p in description.parameters}

    def loglik(point: Point) -> float:
        values = {names[name]: np.asarray(point[name], float) for name in names}
        return float(scope["loglik"](**values, **data))

    return loglik
