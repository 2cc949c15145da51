"""Statements in Stan: declarations, loops, and additions to the target."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape
from ppmle.engines.coordinates import Coordinate
from ppmle.engines.printing.code import Code, listed
from ppmle.engines.stan.expressions import (
    NEED_A_VARIABLE,
    ONE,
    Index,
    StanExpressionPrinter,
    native_call,
    of_container,
    plus,
    subscripted,
)

# Stan's type for each kind of support that it has.
CONSTRAINED_TYPES = {
    "ordered": "ordered",
    "positive_ordered": "positive_ordered",
    "simplex": "simplex",
    "cholesky": "cholesky_factor_cov",
    "correlation": "cholesky_factor_corr",
}
_COUNTERS = "ijklm"
_INDENT = "  "


class _StanLoop(NamedTuple):
    """Statements that are run for every index into ``shape``."""

    shape: Shape
    statements: list[str]


class StanPrinter(StanExpressionPrinter):
    """Adds statements to ``lines``, and prints declarations."""

    samples = True
    _outputs: Container[str] = ()  # the variables that were declared ahead of their block

    def type_of(self, shape: Shape, *, integer: bool = False, bounds: str = "") -> str:
        """Print the type of an array. The last two axes of reals make a vector or a matrix."""
        sizes = [self.size(n) for n in shape]
        if integer:
            element = f"int{bounds}"
            array_sizes = sizes
        elif not shape:
            return f"real{bounds}"
        else:
            container = "vector" if len(shape) == 1 else "matrix"
            element = f"{container}{bounds}[{listed(*sizes[-2:])}]"
            array_sizes = sizes[:-2]
        return f"array[{listed(*array_sizes)}] {element}" if array_sizes else element

    def parameter_declaration(self, coordinate: Coordinate) -> str:
        """Print a line of the ``parameters`` block."""
        free = coordinate.free
        name = self.code(free).text
        if coordinate.kind != "interval":
            return f"{CONSTRAINED_TYPES[coordinate.kind]}[{self.size(free.shape[0])}] {name};"
        limits = []
        for side, bound in (("lower", coordinate.lower), ("upper", coordinate.upper)):
            if bound is None:
                continue
            # A declaration cannot hold statements, so all but the simplest bounds become data.
            if bound.shape or any(arg.args for arg in bound.args):
                values = np.broadcast_to(bound.value, free.shape).astype(float)
                bound = ex.data(values, f"{free.name} {side}")
            limits.append(f"{side}={self.code(bound).text}")
        bounds = f"<{listed(*limits)}>" if limits else ""
        return f"{self.type_of(free.shape, bounds=bounds)} {name};"

    def data_declarations(self) -> list[str]:
        """Print the ``data`` block, for all the code that has been printed so far."""
        # The arrays' types may name further sizes, so they are printed first.
        arrays = []
        for name, x in self.used_data.items():
            arrays.append(f"{self.type_of(x.shape, integer=x.integer)} {name};")
        sizes = [f"int<lower=0> {name};" for name in self.sizes.values()]
        return sizes + arrays

    def increment(self, x: Expr, total: str = "target") -> None:
        """Add the statements that add the sum of ``x`` to the target, or to another total."""
        if not self._is_vectorised_density(x):
            element = self.element(x, self._counters(x.ndim))
            self._add_loop(_StanLoop(x.shape, [f"{total} += {element.text};"]))
            return
        args = []
        for arg, integer in zip(x.args, x.detail.integers):
            args.append(self.code(arg) if integer and arg.integer else self.container(arg))
        self.lines.append(f"{total} += {native_call(x, args).text};")

    def increment_by_priors(self, priors: Sequence[Expr]) -> None:
        """Gather the priors in ``lprior``, as brms does, so that they can be told from the rest."""
        total = self.names.give("log prior", "lprior")
        self.lines.append(f"real {total} = 0;")
        for prior in priors:
            self.increment(prior, total)
        self.lines.append(f"target += {total};")

    def _is_vectorised_density(self, x: Expr) -> bool:
        """Whether one call to a native distribution can sum over all the rows."""
        if x.op != "native" or x.ndim != 1 or x.args[0].shape != x.shape:
            return False
        if any(x.detail.ranks) or all(x.detail.integers):
            return False
        for arg, integer in zip(x.args, x.detail.integers):
            if arg.shape not in ((), x.shape):
                return False
            printable = arg.op in ("data", "number") if integer else self._has_container(arg)
            if not printable:
                return False
        return True

    def declared(self, name: str, x: Expr) -> str:
        """Print the left side of a variable's first assignment."""
        if name in self._outputs:
            return name
        return f"{self.type_of(x.shape, integer=x.integer)} {name}"

    def generated_quantities(self) -> None:
        """Add the Deterministics, with what they need in a block so that Stan does not save it."""
        wanted = [x for x in self.derived if x not in self._locals]
        if not wanted:
            return
        for x in wanted:
            self.lines.append(f"{self.declared(self.names[x], x)};")
        self._outputs = {self.names[x] for x in wanted}
        with self.braces("{", wanted):
            for x in wanted:
                self.local(x)

    def add_loop(self, shape: Shape, statement: Callable[[Index], str]) -> None:
        """Add a statement for every index into ``shape``."""
        self._add_loop(_StanLoop(shape, [statement(self._counters(len(shape)))]))

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        declaration = self.declared(name, x)
        index = self._counters(x.ndim)
        value = self._without_loops(x, alias=alias)
        if value is not None:
            self.lines.append(f"{declaration} = {value.text};")
            return
        if alias:
            loops = [_StanLoop(x.shape, [_store(name, index, self.element(x, index))])]
        elif x.op in NEED_A_VARIABLE:
            loops = self._fill_last_axis(name, x, index)
        else:
            loops = [_StanLoop(x.shape, [_store(name, index, self._element_operation(x, index))])]
        if declaration != name:
            self.lines.append(f"{declaration};")
        for loop in loops:
            self._add_loop(loop)

    def _without_loops(self, x: Expr, *, alias: bool) -> Code | None:
        """Print the right side of an assignment of all of ``x`` at once, if there is one."""
        if not x.shape:
            return self.code(x) if alias else self._element_operation(x, [])
        if x.integer:  # arrays of integers have no arithmetic
            return None
        if alias:
            return self.container(x) if self._has_container(x) else None
        return self._container_operation(x) if self._vectorises(x) else None

    def _fill_last_axis(self, name: str, x: Expr, index: Index) -> list[_StanLoop]:
        """Return the loops that fill an array which is built along its last axis."""
        *outer, last = index
        if x.op == "stack":
            statements = []
            for position, part in enumerate(x.args, start=1):
                value = self.element(part, outer)
                statements.append(_store(name, [*outer, Code(str(position))], value))
            return [_StanLoop(x.shape[:-1], statements)]

        if x.op == "concatenate":
            loops = []
            offset = 0
            for part in x.args:
                length = part.shape[-1]
                counter = ONE if length == 1 else last
                shape = part.shape[:-1] if length == 1 else part.shape
                value = self.element(part, [*outer, counter])
                statement = _store(name, [*outer, plus(counter, offset)], value)
                loops.append(_StanLoop(shape, [statement]))
                offset += length
            return loops

        vector = of_container(x.op, self.row(x.args[0], outer))
        return [_StanLoop(x.shape[:-1], [_store(name, outer, Code(f"{vector.text}'"))])]

    def _counters(self, ndim: int) -> list[Code]:
        """Return the variable of the loop over each axis."""
        counters = []
        for axis in range(ndim):
            wanted = _COUNTERS[axis % len(_COUNTERS)]
            counters.append(Code(self.names.give(("loop", axis), wanted)))
        return counters

    def _add_loop(self, loop: _StanLoop) -> None:
        ndim = len(loop.shape)
        for depth, (counter, n) in enumerate(zip(self._counters(ndim), loop.shape)):
            self.lines.append(_INDENT * depth + f"for ({counter.text} in 1:{self.size(n)}) {{")
        self.lines += [_INDENT * ndim + statement for statement in loop.statements]
        self.lines += [_INDENT * depth + "}" for depth in reversed(range(ndim))]


def _store(name: str, index: Index, value: Code) -> str:
    return f"{subscripted(name, index).text} = {value.text};"
