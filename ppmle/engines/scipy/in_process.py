"""A description as a Python function, for checking a fit without starting another process."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate, special, stats

from ppmle.core.likelihood import Array, Point
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.engines.scipy.printer import ScipyPrinter


def objective(description: Description) -> Callable[[Point], float]:
    """Return the objective as a function of a point."""
    printer = ScipyPrinter(description)
    loglik = _compiled(printer, printer.likelihood())
    names = [parameter.symbol.name for parameter in description.parameters]

    def total(point: Point) -> float:
        return float(loglik({name: np.asarray(point[name], float) for name in names}))

    return total


def term_rows(description: Description) -> Callable[[Point], dict[str, Array]]:
    """Return a function from a point to each term's weighted log-densities, by name."""
    if any(term.part_of and term.value.ndim > 1 for term in description.terms):
        raise Untranslatable("the order of the steps in several series")
    printer = ScipyPrinter(description)
    loglik = _compiled(printer, printer.likelihood_by_row())

    def rows(point: Point) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for term, x in zip(description.terms, loglik(point)):
            if term.part_of:
                found[term.part_of] = np.append(found.get(term.part_of, []), x)
            else:
                found[term.name] = np.asarray(x, float)
        return found

    return rows


def _compiled(printer: ScipyPrinter, functions: Sequence[str]) -> Callable[[Point], Any]:
    """Define the printed functions, and return their ``loglik`` as a function of a point."""
    scope: dict[str, Any] = {
        "np": np,
        "Callable": Callable,
        "integrate": integrate,
        "special": special,
        "stats": stats,
    }
    # The source holds only numbers and identifiers that the printer made, never the user's text.
    exec(compile("\n".join(functions), "<scipy likelihood>", "exec"), scope)
    data = printer.data()
    symbols = [parameter.symbol for parameter in printer.description.parameters]
    identifiers = {symbol.name: printer.names[symbol] for symbol in symbols}

    def loglik(point: Point) -> Any:
        arguments = {identifier: point[name] for name, identifier in identifiers.items()}
        return scope["loglik"](**arguments, **data)

    return loglik
