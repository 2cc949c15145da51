"""The functions that scipy's and R's programs share, since both languages work on whole arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from ppmle.description.expressions import Expr
from ppmle.engines.printing.code import Code
from ppmle.engines.printing.printer import Printer

if TYPE_CHECKING:  # every fit's cross-check imports this file, and needs no coordinates
    from ppmle.engines.coordinates import Coordinate


class ArrayPrinter(Printer):
    """Prints three functions: ``loglik``, ``parameters`` and ``bounds``.

    Attributes
    ----------
    assignment
        The operator that assigns a variable.
    other_arguments
        What lets a function accept arguments that it does not name.
    """

    assignment: ClassVar[str]
    other_arguments: ClassVar[str]

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        """Print the current body as a function."""
        raise NotImplementedError

    def total(self, x: Expr) -> Code:
        """Print the sum of all the elements of ``x``."""
        raise NotImplementedError

    def mapping(self, entries: dict[str, str]) -> Code:
        """Print a collection of values by name."""
        raise NotImplementedError

    def pair(self, first: str, second: str) -> str:
        """Print a collection of two values."""
        raise NotImplementedError

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        code = self.code(x) if alias else self.operation(x)
        self.lines.append(f"{name} {self.assignment} {code.text}")

    def function_of_data(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        """Print a function that takes all the data by name, and names those that it uses."""
        data = self.mentioned_data([*self.lines, result.text if result else ""])
        return self.function(name, [*arguments, *data, self.other_arguments], result)

    def parameter_names(self) -> list[str]:
        """Return the identifiers of the declared parameters."""
        return [self.names[parameter.symbol] for parameter in self.description.parameters]

    def likelihood(self) -> list[str]:
        """Print ``loglik``, after the functions that it calls."""
        helpers = self.helper_functions(self.function)
        self.begin(self.terms)
        result = self.total(self.terms[0])
        for term in self.terms[1:]:
            total = self.names.give("the total", "total")
            self.lines.append(f"{total} {self.assignment} {result.text}")
            result = Code(f"{total} + {self.total(term).text}")
        return [*helpers, self.function_of_data("loglik", self.parameter_names(), result)]

    def supports(self, coordinates: Sequence["Coordinate"]) -> list[str]:
        """Print ``parameters``, a function of what is optimised, and the ``bounds`` on that."""
        return [self._parameters(coordinates), self._bounds(coordinates)]

    def _parameters(self, coordinates: Sequence["Coordinate"]) -> str:
        arguments = [self.code(coordinate.free).text for coordinate in coordinates]
        self.begin([coordinate.declared for coordinate in coordinates])
        results = {}
        for coordinate in coordinates:
            name = self.names[coordinate.symbol]
            if coordinate.is_transformed:
                self.assign(name, coordinate.declared, alias=True)
            results[name] = name
        return self.function_of_data("parameters", arguments, self.mapping(results))

    def _bounds(self, coordinates: Sequence["Coordinate"]) -> str:
        self.begin([])
        bounds = {}
        for coordinate in coordinates:
            lower = self.code(coordinate.lower).text if coordinate.lower else f"-{self.infinity}"
            upper = self.code(coordinate.upper).text if coordinate.upper else self.infinity
            bounds[self.names[coordinate.free]] = self.pair(lower, upper)
        return self.function_of_data("bounds", [], self.mapping(bounds))
