"""Expressions in NumPy and ``scipy.stats``."""

from collections.abc import Callable
from typing import ClassVar

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.engines.printing.code import Code, call, listed
from ppmle.engines.printing.python_file import read_script
from ppmle.engines.printing.python_printer import RESERVED, PythonPrinter, numpy_functions


class ScipyPrinter(PythonPrinter):
    """Prints functions that expect ``np`` and SciPy's modules to be imported."""

    engine = "scipy"
    title = "scipy"
    numpy = "np"
    infinity = "np.inf"
    pi = "np.pi"
    functions = numpy_functions("np")
    loops = ("loop", "ode")
    reserved: ClassVar = {*RESERVED, "np", "stats", "integrate", "range", "zip", "solve", "limited"}

    def helper_functions(self, write: Callable[[str, list[str], Code], str]) -> list[str]:
        helpers = super().helper_functions(write)
        solves = any(x.op == "ode" for x in ex.walk(*self.terms))
        return [*helpers, read_script("scipy_ode.py")[1]] if solves else helpers

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        if x.op == "loop" and not alias:
            self._loop(name, x)
        else:
            super().assign(name, x, alias=alias)

    def _loop(self, name: str, x: Expr) -> None:
        """Add a plain loop, which leaves in ``name`` an array for each thing that it records."""
        loop = x.detail
        args = dict(zip((*loop.states, *loop.rows, *loop.shared), map(self.code, x.args)))
        for symbol in (*loop.shared, *loop.states):
            self.lines.append(f"{self.code(symbol).text} = {args[symbol].text}")
        for symbol in loop.rows:
            rows = self.names.give((symbol, "rows"), f"{symbol.name} all")
            self.lines.append(f"{rows} = {args[symbol].text}")
        step = self.names.give((x, "step"), "t")
        self.lines += [f"{name} = []", f"for {step} in range({self.size(loop.steps)}):"]
        with self.block([*loop.recorded, *loop.updates, *loop.recorded]):
            for symbol in loop.rows:
                self.lines.append(
                    f"{self.code(symbol).text} = {self.names[symbol, 'rows']}[{step}]"
                )
            recorded = listed(*map(self.code, loop.recorded))
            updates = listed(*map(self.code, loop.updates))
            self.lines.append(f"{name}.append([{recorded}])")
            if loop.states:
                self.lines.append(f"[{listed(*map(self.code, loop.states))}] = [{updates}]")
        self.lines.append(f"{name} = [np.array(_) for _ in zip(*{name})]")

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
