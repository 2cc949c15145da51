"""The layout that scipy's and R's programs share, since both languages work on whole arrays."""

from collections.abc import Sequence
from typing import ClassVar

from ppmle.description.expressions import Expr
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.printing import Code, Printer


class ArrayPrinter(Printer):
    """Prints three functions: ``loglik``, ``parameters`` and ``bounds``."""

    assignment: ClassVar[str]
    other_arguments: ClassVar[str]

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        """Print the current body as a function."""
        raise NotImplementedError

    def with_data(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        """Print a function that takes all the data by name, and names those that it uses."""
        used = self.mentioned([*self.lines, result.text if result else ""])
        return self.function(name, [*arguments, *used, self.other_arguments], result)

    def total(self, x: Expr) -> Code:
        raise NotImplementedError

    def mapping(self, entries: dict[str, str]) -> Code:
        raise NotImplementedError

    def pair(self, first: str, second: str) -> str:
        raise NotImplementedError

    def assign(self, name: str, x: Expr, renaming: bool) -> None:
        code = self.code(x) if renaming else self.operation(x)
        self.lines.append(f"{name} {self.assignment} {code.text}")

    def likelihood(self) -> list[str]:
        """Print ``loglik``, after the functions that it calls."""
        functions = self.definitions(self.function)
        self.begin(self.terms)
        result = self.total(self.terms[0])
        for term in self.terms[1:]:
            total = self.names.give("the total", "total")
            self.lines.append(f"{total} {self.assignment} {result.text}")
            result = Code(f"{total} + {self.total(term).text}")
        names = [self.names[p.symbol] for p in self.description.parameters]
        return [*functions, self.with_data("loglik", names, result)]

    def supports(self, parts: list[Coordinate]) -> list[str]:
        """Print ``parameters``, a function of what is optimised, and the ``bounds`` on that."""
        free = [self.code(part.free).text for part in parts]
        declared = [self.names[part.symbol] for part in parts]
        self.begin([part.declared for part in parts])
        for name, part in zip(declared, parts):
            if part.free is not part.symbol:
                self.assign(name, part.declared, renaming=True)
        parameters = self.with_data("parameters", free, self.mapping({x: x for x in declared}))
        self.begin([])
        pairs = [
            self.pair(
                self.code(part.lower).text if part.lower else f"-{self.infinity}",
                self.code(part.upper).text if part.upper else self.infinity,
            )
            for part in parts
        ]
        return [parameters, self.with_data("bounds", [], self.mapping(dict(zip(free, pairs))))]
