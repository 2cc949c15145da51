"""A description as a NumPyro model, whose priors have a support and no density."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Addend
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.printing.code import Code, call
from ppmle.engines.printing.python_printer import RESERVED, PythonPrinter, numpy_functions

# For each kind of support that NumPyro has: its constraint, and how many axes that spans.
CONSTRAINTS = {
    "ordered": ("ordered_vector", 1),
    "positive_ordered": ("positive_ordered_vector", 1),
    "simplex": ("simplex", 1),
    "cholesky": ("lower_cholesky", 2),
    "correlation": ("corr_cholesky", 2),
}
IMPORTS = {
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
    """Prints the function ``model``, which takes the data by name."""

    engine = "numpyro"
    title = "NumPyro"
    numpy = "jnp"
    infinity = "jnp.inf"
    pi = "jnp.pi"
    functions: ClassVar = {**numpy_functions("jnp"), "betainc": "betainc"}
    reserved: ClassVar = {*RESERVED, *IMPORTS, "jnp", "numpyro", "betainc"}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        distribution = call(f"dist.{x.detail.name}", *arguments)
        return call(f"{distribution.text}.log_prob", value)

    def model(self, coordinates: Sequence[Coordinate]) -> list[str]:
        """Print ``model``, after the functions that it calls."""
        functions = self.helper_functions(self.function)
        declared = [coordinate.declared for coordinate in coordinates]
        self.begin(declared + self.terms)
        for coordinate in coordinates:
            self._add_parameter(coordinate)
        for term, x in zip(self.description.terms, self.terms):
            self._add_term(term, x)
        functions.append(self.function_of_data("model", [], None))
        if any("betainc(" in function for function in functions):
            functions.insert(0, _BETAINC)
        return functions

    def _add_parameter(self, coordinate: Coordinate) -> None:
        free = self.code(coordinate.free).text
        prior = self._flat_prior(coordinate)
        self.lines.append(f'{free} = numpyro.sample("{free}", {prior.text})')
        if coordinate.is_transformed:
            name = self.names[coordinate.symbol]
            declared = self.code(coordinate.declared).text
            self.lines.append(f'{name} = numpyro.deterministic("{name}", {declared})')

    def _add_term(self, term: Addend, x: Expr) -> None:
        """Add an observed site if ``x`` is a native density of the data, and else a factor."""
        if x.op == "native" and x.args[0] is term.value and term.value.op == "data":
            distribution = call(f"dist.{x.detail.name}", *self.distribution_arguments(x))
            value = self.code(term.value).text
            self.lines.append(f'numpyro.sample("{value}", {distribution.text}, obs={value})')
        else:
            site = self.names.give(("site", term.name), f"{term.name} term")
            total = self.total(x)
            self.lines.append(f'numpyro.factor("{site}", {total.text})')

    def _flat_prior(self, coordinate: Coordinate) -> Code:
        if coordinate.kind in CONSTRAINTS:
            constraint, event_ndim = CONSTRAINTS[coordinate.kind]
        else:
            constraint = self._interval(coordinate)
            event_ndim = 0
        shape = coordinate.free.shape
        batch_ndim = len(shape) - event_ndim
        batch_shape = str(shape[:batch_ndim])
        event_shape = str(shape[batch_ndim:])
        return call("dist.ImproperUniform", f"constraints.{constraint}", batch_shape, event_shape)

    def _interval(self, coordinate: Coordinate) -> str:
        """Print the constraint for a coordinate's bounds."""
        lower = coordinate.lower
        upper = coordinate.upper
        if any(bound and np.isinf(bound.value).any() for bound in (lower, upper)):
            raise Untranslatable(f"a bound on only some elements of {coordinate.symbol.name}")
        if lower and upper:
            return call("interval", self.code(lower), self.code(upper)).text
        if lower and lower.equals(0):
            return "positive"
        if lower:
            return call("greater_than", self.code(lower)).text
        if upper:
            return call("less_than", self.code(upper)).text
        return "real"
