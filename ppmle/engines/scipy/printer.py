"""Expressions in NumPy and ``scipy.stats``."""

from typing import ClassVar

from ppmle.description.expressions import Expr
from ppmle.engines.printing.code import Code, call, listed
from ppmle.engines.printing.python_printer import RESERVED, PythonPrinter, numpy_functions


class ScipyPrinter(PythonPrinter):
    """Prints functions that expect ``np``, ``special`` and ``stats`` to be imported."""

    engine = "scipy"
    title = "scipy"
    numpy = "np"
    infinity = "np.inf"
    pi = "np.pi"
    functions = numpy_functions("np")
    reserved: ClassVar = {*RESERVED, "np", "stats"}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        method = "logpmf" if x.detail.is_mass else x.detail.kind
        return call(f"stats.{x.detail.name}.{method}", value, *arguments)

    def likelihood_by_row(self) -> list[str]:
        """Print a ``loglik`` that returns each term unsummed, after the functions that it calls."""
        helpers = self.helper_functions(self.function)
        self.begin(self.terms)
        terms = [self.code(term) for term in self.terms]
        result = Code(f"[{listed(*terms)}]")
        return [*helpers, self.function_of_data("loglik", self.parameter_names(), result)]
