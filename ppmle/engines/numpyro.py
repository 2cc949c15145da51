"""The NumPyro engine: its distributions and constraints, and BFGS, in double precision."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Description
from ppmle.engines.coordinates import Coordinate, coordinates
from ppmle.engines.engine import Engine, ExportedProgram, Point, SearchRegion
from ppmle.engines.printing import Code, call
from ppmle.engines.processes import python_worker
from ppmle.engines.python_printing import RESERVED, PythonPrinter, module, numpy_functions

# For each kind of support that NumPyro has: its constraint, and how many axes that spans.
_CONSTRAINTS = {
    "ordered": ("ordered_vector", 1),
    "positive_ordered": ("positive_ordered_vector", 1),
    "simplex": ("simplex", 1),
    "cholesky": ("lower_cholesky", 2),
    "correlation": ("corr_cholesky", 2),
}
_IMPORTS = {
    "special": "from jax.scipy import special",
    "dist": "from numpyro import distributions as dist",
    "constraints": "from numpyro.distributions import constraints",
}
_BETAINC = '''def betainc(a, b, x):
    """The incomplete beta function, with differences for the derivatives that JAX lacks."""
    regularised = jax.custom_jvp(special.betainc)

    @regularised.defjvp
    def _(primals, tangents):
        a, b, x = primals
        # In one call, since each takes seconds to compile.
        near_a = a[..., None] * (1 + 1e-4 * jnp.array([0, 1, -1, 0, 0]))
        near_b = b[..., None] * (1 + 1e-4 * jnp.array([0, 0, 0, 1, -1]))
        f = jnp.moveaxis(regularised(near_a, near_b, x[..., None]), -1, 0)
        by_a, by_b = (f[1] - f[2]) / (2e-4 * a), (f[3] - f[4]) / (2e-4 * b)
        by_x = jnp.exp((a - 1) * jnp.log(x) + (b - 1) * jnp.log1p(-x) - special.betaln(a, b))
        return f[0], by_a * tangents[0] + by_b * tangents[1] + by_x * tangents[2]

    return regularised(*(jnp.asarray(value, float) for value in (a, b, x)))'''


class NumPyroPrinter(PythonPrinter):
    engine, title, np, infinity, pi = "numpyro", "NumPyro", "jnp", "jnp.inf", "jnp.pi"
    functions: ClassVar = {**numpy_functions("jnp"), "betainc": "betainc"}
    reserved: ClassVar = {*RESERVED, *_IMPORTS, "jnp", "numpyro", "betainc"}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        return call(f"{call(f'dist.{x.detail.name}', *arguments).text}.log_prob", value)

    def model(self, parts: list[Coordinate]) -> list[str]:
        """Print ``model``, after the functions that it calls."""
        functions = self.definitions(self.function)
        self.begin([*(part.declared for part in parts), *self.terms])
        for part in parts:
            free, name = self.code(part.free).text, self.names[part.symbol]
            self.lines.append(f'{free} = numpyro.sample("{free}", {self._flat(part)})')
            if part.free is not part.symbol:
                declared = self.code(part.declared).text
                self.lines.append(f'{name} = numpyro.deterministic("{name}", {declared})')
        for term, x in zip(self.description.terms, self.terms):
            if x.op == "native" and x.args[0].op == "data" and x.args[0] is term.value:
                family, value = (
                    call(f"dist.{x.detail.name}", *self.arguments(x)),
                    self.code(x.args[0]),
                )
                self.lines.append(
                    f'numpyro.sample("{value.text}", {family.text}, obs={value.text})'
                )
            else:
                site, total = (
                    self.names.give(("site", term.name), f"{term.name} term"),
                    self.total(x),
                )
                self.lines.append(f'numpyro.factor("{site}", {total.text})')
        functions.append(self.with_data("model", [], None))
        return [_BETAINC] * any("betainc(" in text for text in functions) + functions

    def _flat(self, part: Coordinate) -> str:
        """Print a prior that has a support and no density."""
        constraint, axes = _CONSTRAINTS.get(part.kind) or (self._interval(part), 0)
        split = part.free.ndim - axes
        shapes = (str(part.free.shape[:split]), str(part.free.shape[split:]))
        return call("dist.ImproperUniform", f"constraints.{constraint}", *shapes).text

    def _interval(self, part: Coordinate) -> str:
        lower, upper = part.lower, part.upper
        if any(bound and np.isinf(bound.value).any() for bound in (lower, upper)):
            raise Untranslatable(f"a bound on only some elements of {part.symbol.name}")
        if lower and upper:
            return call("interval", self.code(lower), self.code(upper)).text
        if lower:
            return "positive" if lower.equals(0) else call("greater_than", self.code(lower)).text
        return call("less_than", self.code(upper)).text if upper else "real"


class NumPyro(Engine):
    name, suffix = "numpyro", ".py"

    def missing(self) -> str:
        return "" if find_spec("numpyro") else 'pip install "ppmle[numpyro]"'

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer, parts = NumPyroPrinter(description), coordinates(description, _CONSTRAINTS)
        functions, fit = printer.model(parts), "maximise(model, **inputs)"
        source = module(printer, "numpyro_fit.py", _IMPORTS, functions, fit, data_file)
        return ExportedProgram(source, printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return python_worker("numpyro_program", source.name)

    def inputs(self, program: ExportedProgram, point: Point) -> dict[str, np.ndarray]:
        return program.free(point)

    def contents(self, program: ExportedProgram, search: SearchRegion) -> dict[str, Any]:
        return {"data": program.data, "start": program.free(search.start)}
