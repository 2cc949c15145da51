"""The terms of a description row by row, from ``scipy.stats``, for sums that are not plain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from ppmle.description.records import Description
from ppmle.engines.engine import Point
from ppmle.engines.printing import Code
from ppmle.engines.scipy import ScipyPrinter


def term_rows(description: Description) -> Callable[[Point], dict[str, np.ndarray]]:
    """Return a function from a point to each term's weighted log-densities, by name."""
    printer = ScipyPrinter(description)
    functions = printer.definitions(printer.function)
    printer.begin(printer.terms)
    listed = Code(f"[{', '.join(printer.code(term).text for term in printer.terms)}]")
    names = {p.symbol.name: printer.names[p.symbol] for p in description.parameters}
    source = "\n".join([*functions, printer.with_data("loglik", list(names.values()), listed)])
    scope: dict[str, Any] = {"np": np, "special": special, "stats": stats}
    # As in the scipy engine, the source holds nothing but numbers and the printer's identifiers.
    exec(compile(source, "<scipy rows>", "exec"), scope)
    data = printer.data()

    def rows(point: Point) -> dict[str, np.ndarray]:
        found = scope["loglik"](**{short: point[name] for name, short in names.items()}, **data)
        return {term.name: np.asarray(x, float) for term, x in zip(description.terms, found)}

    return rows
