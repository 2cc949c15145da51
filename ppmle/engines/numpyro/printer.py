"""A description as a NumPyro model, whose unknowns have a support, and any density as a factor."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.records import Addend
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.printing.code import ATOM, Code, call, listed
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
    "jax": "import jax",
    "odeint": "from jax.experimental.ode import odeint",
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
_SOLVE = '''def solve(slope, y0, theta, times):
    """Return the solution at times[1:]. The default tolerances would give too few digits."""
    y0, theta = (jnp.asarray(value, float) for value in (y0, theta))
    settings = {"rtol": 1e-11, "atol": 1e-13, "mxstep": 100_000}
    return odeint(lambda y, t, theta: slope(t, y, theta), y0, times, theta, **settings)[1:]'''


class NumPyroPrinter(PythonPrinter):
    """Prints the function ``model``, which takes the data by name."""

    engine = "numpyro"
    title = "NumPyro"
    numpy = "jnp"
    infinity = "jnp.inf"
    pi = "jnp.pi"
    functions: ClassVar = {**numpy_functions("jnp"), "betainc": "betainc"}
    reserved: ClassVar = {*RESERVED, *IMPORTS, "jnp", "numpyro", "betainc", "solve", "float", "int"}
    loops = ("loop", "ode")
    samples = True

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        if x.op == "loop":
            self._scan(name, x)
        else:
            super().assign(name, x, alias=alias)

    def _scan(self, name: str, x: Expr) -> None:
        """Add a scan, which leaves in ``name`` an array for each thing that it records."""
        loop = x.detail
        args = dict(zip((*loop.states, *loop.rows, *loop.shared), x.args))
        for symbol in loop.shared:
            self.assign(self.code(symbol).text, args[symbol], alias=True)
        first = self._states(loop.states, [args[symbol] for symbol in loop.states])
        steps = self.size(loop.steps)
        rows = listed(*(f"{self.code(args[row]).operand(ATOM)}[:{steps}]" for row in loop.rows))
        step = self.names.give((x, "step"), "step")
        carry, row = (self.names.give(("scan", word), word) for word in ("carry", "row"))
        self.lines.append(f"def {step}({carry}, {row}):")
        with self.block([*loop.recorded, *loop.updates]):
            for symbols, source in ((loop.states, carry), (loop.rows, row)):
                if symbols:
                    self.lines.append(f"[{listed(*map(self.code, symbols))}] = {source}")
            recorded = listed(*map(self.code, loop.recorded))
            updates = self._states(loop.states, loop.updates)
            self.lines.append(f"return {updates}, [{recorded}]")
        self.lines.append(f"_, {name} = jax.lax.scan({step}, {first}, [{rows}], {steps})")

    def _states(self, states: Sequence[Expr], values: Sequence[Expr]) -> str:
        """Print a list of values, whose types a scan requires to be the same at every step."""
        kinds = ["int" if state.integer else "float" for state in states]
        typed = [call("jnp.asarray", self.code(x), kind) for x, kind in zip(values, kinds)]
        return f"[{listed(*typed)}]"

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        distribution = call(f"dist.{x.detail.name}", *arguments)
        return call(f"{distribution.text}.log_prob", value)

    def model(self, coordinates: Sequence[Coordinate]) -> list[str]:
        """Print ``model``, after the functions that it calls."""
        functions = self.helper_functions(self.function)
        declared = [coordinate.declared for coordinate in coordinates]
        sampled = coordinates if self.description.has_priors else ()
        self.begin(declared + self.terms + self.derived)
        for coordinate in coordinates:
            self._add_parameter(coordinate)
        for term, x in zip(self.description.terms, self.terms):
            self._add_term(term, x)
        for coordinate in sampled:
            if coordinate.log_jacobian is not None:
                self._add_factor(f"{coordinate.symbol.name} Jacobian", coordinate.log_jacobian)
        for x in self.derived:
            name = self.local(x)
            self.lines.append(f'numpyro.deterministic("{name}", {name})')
        functions.append(self.function_of_data("model", [], None))
        if any(" solve(" in function for function in functions):
            functions.insert(0, _SOLVE)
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
            self._add_factor(f"{term.name} term", x)

    def _add_factor(self, name: str, x: Expr) -> None:
        site = self.names.give(("site", name), name)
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
