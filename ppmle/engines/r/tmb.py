"""A hierarchy's joint density as a template for TMB, which integrates out its latent variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape, Untranslatable
from ppmle.description.operations import ALONG, REDUCTIONS
from ppmle.description.records import Description
from ppmle.engines.coordinates import Coordinate, coordinates
from ppmle.engines.printing.code import ATOM, OPERATORS, UNARY, Code, call, listed, wrapped
from ppmle.engines.printing.printer import Printer
from ppmle.engines.printing.python_file import script_text
from ppmle.engines.unbounded import bounded

# The elementwise functions that tmb_arrays.hpp defines.
_DEFINED = """where maximum minimum pow exp expm1 log log1p sqrt abs sin cos tan sinh cosh tanh asin
    acos atan lgamma expit logit softplus log1mexp logaddexp ndtr log_ndtr ndtri gammainc gammaincc
    betainc"""
_FUNCTIONS = {
    **{name: name for name in _DEFINED.split()},
    "and": "where({0}, ({1}) != 0.0, 0.0)",
    "or": "where({0}, 1.0, ({1}) != 0.0)",
    "not": "where({0}, 0.0, 1.0)",
    "isinf": "(abs({0}) == INFINITY)",
    "log2": "(log({0}) / M_LN2)",
    "log10": "(log({0}) / M_LN10)",
}
_OPENING = """template <class Type>
Type objective_function<Type>::operator()() {
  typedef Tensor<Type> A;
  DATA_VECTOR(known);
  PARAMETER_VECTOR(theta);
  PARAMETER_VECTOR(effects);
  int known_used = 0, theta_used = 0, effects_used = 0;"""


@dataclass(frozen=True)
class Template:
    """The C++ source, and the vector of data that it reads."""

    source: str
    known: Array


def template(description: Description) -> Template:
    """Print the template, or raise ``Untranslatable``."""
    return _TMBPrinter(description).template()


class _TMBPrinter(Printer):
    """Every value is an ``A``: an array of any shape, of the type that TMB differentiates."""

    engine = "tmb"
    title = "TMB"
    infinity = "A(INFINITY)"
    pi = "A(M_PI)"
    functions = _FUNCTIONS
    operators: ClassVar = OPERATORS
    reserved: ClassVar = set()
    name_ending = "_"  # R's and C's headers define many plain words as macros
    loops = ("loop",)

    def template(self) -> Template:
        """Print the whole file."""
        count = len(self.description.estimated)
        for latent in self.description.parameters[count:]:
            # The approximation depends on the coordinates, and for these ours are not PyMC's.
            if latent.kind not in ("interval", "zero_sum"):
                raise Untranslatable(f"the constraint on the latent {latent.symbol.name}")
        parts = coordinates(self.description)[count:]
        unbounded = [ex.symbol(f"{part.symbol.name} unbounded", part.free.shape) for part in parts]
        values, jacobians = self._latents(parts, unbounded)
        helpers = self.helper_functions(self._function)

        terms = [*self.terms, *jacobians]
        self.begin([*values.values(), *terms])
        for parameter in self.description.estimated:
            self._read(parameter.symbol, "theta")
        for symbol in unbounded:
            self._read(symbol, "effects")
        for symbol, value in values.items():
            self.assign(self.code(symbol).text, value, alias=True)
        self.lines.append("Type joint = 0;")
        for term in terms:
            self.lines.append(f"joint += total(A({self.code(term).text}));")
        body = [*self.lines, "return -joint;"]

        self.lines = []
        for x in self.used_data.values():
            self._read(x, "known")
        lengths = [
            f"int {x} = A::next(known, known_used, {{}}).whole();" for x in self.sizes.values()
        ]
        statements = [wrapped(line, "  ") for line in [*lengths, *self.lines, *helpers, *body]]
        header = ["#include <TMB.hpp>", "", script_text("tmb_arrays.hpp"), "", _OPENING]
        known = np.concatenate([[], *map(np.ravel, self.data().values())])
        return Template("\n".join([*header, *statements, "}"]), known)

    def _latents(
        self, parts: Sequence[Coordinate], unbounded: Sequence[Expr]
    ) -> tuple[dict[Expr, Expr], list[Expr]]:
        """Return each latent in terms of its unbounded symbol, and the log Jacobians of that."""
        values = {}
        jacobians = []
        for part, t in zip(parts, unbounded):
            free = bounded(part, t)
            values[part.free] = self.resolve(free.value)
            if part.is_transformed:
                values[part.symbol] = self.resolve(part.declared)
            for slope in (free.log_slope, part.log_jacobian):
                if slope is not None and not ex.unbroadcast(slope).equals(0):
                    jacobians.append(self.resolve(slope))
        return values, jacobians

    def _function(self, name: str, arguments: list[str], result: Code) -> str:
        typed = listed(*(f"A {argument}" for argument in arguments))
        body = " ".join([*self.lines, f"return {result.text};"])
        return f"auto {name} = [&]({typed}) -> A {{ {body} }};"

    def _read(self, x: Expr, vector: str) -> None:
        source = call("A::next", vector, f"{vector}_used", self._shape(x.shape))
        self.lines.append(f"A {self.code(x).text} = {source.text};")

    def _shape(self, shape: Shape) -> str:
        return "{" + listed(*map(self.size, shape)) + "}"

    def number(self, value: Array) -> Code:
        return super().number(np.asarray(value, float))

    def leaf(self, x: Expr) -> Code:
        return call("A::span", "0", self.size(x.shape[0])) if x.op == "arange" else super().leaf(x)

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        if x.op == "loop":
            self._loop(name, x)
            return
        code = self.code(x) if alias else self.operation(x)
        self.lines.append(f"A {name} = {code.text};")

    def _loop(self, name: str, x: Expr) -> None:
        """Fill the C++ array ``name`` with the history of each thing that is recorded."""
        loop = x.detail
        args = dict(zip((*loop.states, *loop.rows, *loop.shared), x.args))
        sequences = {row: self.local(ex.named(args[row], "rows")) for row in loop.rows}
        empty = [call("A::zeros", self._shape((loop.steps, *y.shape))) for y in loop.recorded]
        self.lines.append(f"A {name}[] = {{{listed(*empty)}}};")
        with self.braces("{", list(x.args)):
            for symbol in (*loop.shared, *loop.states):
                self.assign(self.code(symbol).text, args[symbol], alias=True)
            opening = f"for (int step = 0; step < {self.size(loop.steps)}; step++) {{"
            with self.braces(opening, [*loop.recorded, *loop.updates]):
                for row, sequence in sequences.items():
                    self.lines.append(f"A {self.code(row).text} = {sequence}.row(step);")
                for k, recorded in enumerate(loop.recorded):
                    self.lines.append(f"{name}[{k}].set_row(step, {self.code(recorded).text});")
                updates = listed(*map(self.code, loop.updates))
                self.lines.append(f"std::vector<A> updates = {{{updates}}};")
                for k, state in enumerate(loop.states):
                    self.lines.append(f"{self.code(state).text} = updates[{k}];")

    def _array(self, x: Expr) -> Code:
        """Print ``x`` as an ``A``, by which C++ finds the functions of arrays."""
        code = self.code(x)
        return call("A", code) if x.op == "number" else code

    def operation(self, x: Expr) -> Code:
        source = x.args[0]
        first = self._array(source)
        match x.op:
            case "result":
                return Code(f"{first.text}[{x.detail}]")
            case "reshape" | "broadcast":
                return call(x.op, first, self._shape(x.shape))
            case "transpose":
                return call("transpose", first, "{" + listed(*map(str, x.detail)) + "}")
            case "index":
                return self._indexed(x, first)
            case "pow" if x.args[1].op == "number" and x.args[1].integer:
                return call("power", first, str(x.args[1].value))
            case "det":
                raise Untranslatable("a determinant")
        args = [first, *map(self.code, x.args[1:])]
        match x.op:
            case "stack" | "concatenate":
                return call("A::join", "{" + listed(*args) + "}", self._shape(x.shape))
            case "dot":
                return call("dot", *args, self._shape(x.shape))
            case "native":
                return call(f"log_{x.detail.name}", *args)
            case "neg":  # two signs in a row would be another operator
                return Code(f"-{first.operand(ATOM)}", UNARY)
        if x.op in (*REDUCTIONS, *ALONG, "cholesky", "inverse", "logdet"):
            return call(x.op, first)
        return self.elementwise(x, args)

    def _indexed(self, x: Expr, array: Code) -> Code:
        source, *vectors = x.args
        if any(vector.value is None and not vector.integer for vector in vectors):
            raise Untranslatable("an index that depends on a parameter")
        if len(vectors) > 1:
            strides = [prod(source.shape[axis + 1 :]) for axis in range(source.ndim)]
            terms = [f"{n}.0 * {self.code(y).operand(ATOM)}" for n, y in zip(strides, vectors)]
            flat = call("reshape", array, self._shape((prod(source.shape),)))
            return call("take", flat, "0", " + ".join(terms))
        for axis, (part, length) in enumerate(zip(x.detail, source.shape)):
            if part is None:
                array = call("take", array, str(axis), self.code(vectors[0]))
            elif not isinstance(part, slice):
                array = call("take", array, str(axis), str(part))
            elif part.stop - part.start < length:
                span = call("A::span", str(part.start), self.size(part.stop))
                array = call("take", array, str(axis), span)
        return array if x.ndim == source.ndim else call("reshape", array, self._shape(x.shape))
