"""The scipy engine: ``scipy.stats`` for densities, and SLSQP."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import special, stats

from ppmle.engines.coordinates import Coordinate, coordinates
from ppmle.engines.engine import Engine, Point, Program
from ppmle.engines.printing import Code, call
from ppmle.engines.processes import python_worker
from ppmle.engines.python_printing import RESERVED, PythonPrinter, module, numpy_functions
from ppmle.graph.description.expressions import Expr
from ppmle.graph.description.records import Description


class ScipyPrinter(PythonPrinter):
    engine, title, np, infinity, pi = "scipy", "scipy", "np", "np.inf", "np.pi"
    functions = numpy_functions("np")
    reserved: ClassVar = {*RESERVED, "np", "stats"}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        method = "logpmf" if x.detail.kind == "logpdf" and x.detail.row.discrete else x.detail.kind
        return call(f"stats.{x.detail.name}.{method}", value, *arguments)

    def likelihood(self) -> list[str]:
        """Print ``loglik``, after the functions that it calls."""
        functions = self.definitions(self.function)
        self.begin(self.terms)
        if len(self.terms) == 1:
            result = self.total(self.terms[0])
        else:
            result = Code(self.names.give("the total", "total"))
            for i, term in enumerate(self.terms):
                code = self.total(term)
                self.lines.append(f"{result.text} {'+=' if i else '='} {code.text}")
        names = [self.names[p.symbol] for p in self.description.parameters]
        return [*functions, self.with_data("loglik", names, result)]

    def supports(self, parts: list[Coordinate]) -> list[str]:
        """Print ``parameters`` and ``bounds``."""
        free = [self.code(part.free).text for part in parts]
        self.begin([part.declared for part in parts])
        for part in parts:
            if part.free is not part.symbol:
                code = self.code(part.declared)
                self.lines.append(f"{self.names[part.symbol]} = {code.text}")
        declared = [self.names[part.symbol] for part in parts]
        first = self.with_data("parameters", free, _dictionary(declared, declared))
        self.begin([])
        pairs = [
            f"({self.code(part.lower).text if part.lower else '-np.inf'}, "
            f"{self.code(part.upper).text if part.upper else 'np.inf'})"
            for part in parts
        ]
        return [first, self.with_data("bounds", [], _dictionary(free, pairs))]


def _dictionary(keys: list[str], values: list[str]) -> Code:
    return Code("{" + ", ".join(f'"{key}": {value}' for key, value in zip(keys, values)) + "}")


class Scipy(Engine):
    name, suffix = "scipy", ".py"

    def translate(self, description: Description, data_file: str) -> Program:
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
        return Program(source, printer.data(), parts, printer.names)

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
