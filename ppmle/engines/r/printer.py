"""Expressions in R, whose arrays count from one and are stored with the first axis fastest."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import ClassVar

from ppmle.description.expressions import Expr, Shape
from ppmle.description.operations import ALONG, COMMON, REDUCTIONS
from ppmle.engines.printing.array_printer import ArrayPrinter
from ppmle.engines.printing.code import (
    AND,
    ATOM,
    OPERATORS,
    OR,
    POWER,
    SUM,
    Code,
    call,
    infix,
    listed,
    wrapped,
)

# Added to a program that mentions them, in this order.
HELPERS = {
    "where": "# As ifelse, but as long as the longest of its arguments.\n"
    "where <- function(test, yes, no) ifelse(test | (yes == no & FALSE), yes, no)",
    "logsumexp": "logsumexp <- function(x) max(x) + log(sum(exp(x - max(x))))",
    "softmax": "softmax <- function(x) proportions(exp(x - max(x)))",
    "by_rows": "# Reshape, reading and filling the last axis first, as NumPy does.\n"
    "by_rows <- function(x, dim) aperm(array(aperm(as.array(x)), rev(dim)))",
    "solve_ode": """# Return the solution at the times after the first, or NaN if the solver fails.
solve_ode <- function(slope, y0, theta, times) {
  as_list <- function(t, y, theta) list(slope(t, y, theta))
  found <- deSolve::lsoda(y0, times, as_list, theta, rtol = 1e-12, atol = 1e-14, maxsteps = 1e5)
  succeeded <- attr(found, "istate")[1] > 0
  matrix(if (succeeded) found[-1, -1] else NaN, length(times) - 1, length(y0))
}""",
}
_FUNCTIONS = {
    **{name: name for name in [*COMMON, "sign", "atan2", "lgamma", "gamma", "digamma"]},
    "maximum": "pmax",
    "minimum": "pmin",
    "ceil": "ceiling",
    "where": "where",
    "isinf": "is.infinite",
    "isnan": "is.na",
    "not": "(!({0}))",
    "expit": "plogis",
    "logit": "qlogis",
    "ndtr": "pnorm",
    "ndtri": "qnorm",
    "log_ndtr": "pnorm({0}, log.p = TRUE)",
    "gammainc": "pgamma({1}, {0})",
    "gammaincc": "pgamma({1}, {0}, lower.tail = FALSE)",
    "betainc": "pbeta({2}, {0}, {1})",
    "log_i0": "(log(besselI(abs({0}), 0, expon.scaled = TRUE)) + abs({0}))",
    "cholesky": "t(chol({0}))",
    "inverse": "solve",
    "det": "det",
    "logdet": "(2 * sum(log(diag(chol({0})))))",
}
_OPTIONS = {
    "logpdf": ["log = TRUE"],
    "logcdf": ["log.p = TRUE"],
    "logsf": ["lower.tail = FALSE", "log.p = TRUE"],
}
_KEYWORDS = [
    "if",
    "else",
    "repeat",
    "while",
    "function",
    "for",
    "in",
    "next",
    "break",
    "TRUE",
    "FALSE",
    "NULL",
    "Inf",
    "NaN",
    "NA",
    "NA_integer",
    "NA_real",
    "NA_character",
    "pi",
]


class RPrinter(ArrayPrinter):
    """An expression of rank 0 or 1 is a plain vector in R; one of higher rank has a ``dim``.

    Attributes
    ----------
    has_template
        Whether the program also holds a template for TMB.
    """

    has_template = False
    engine = "r"
    title = "R"
    infinity = "Inf"
    pi = "pi"
    assignment = "<-"
    other_arguments = "..."
    functions = _FUNCTIONS
    operators: ClassVar = {**OPERATORS, "pow": ("^", POWER), "and": ("&", AND), "or": ("|", OR)}
    reserved: ClassVar = {*_KEYWORDS, "solve_ode"}
    loops = ("loop", "ode")

    def uses_latents(self) -> bool:
        return self.has_template

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        if x.op == "loop":
            self._loop(name, x)
        else:
            super().assign(name, x, alias=alias)

    def _loop(self, name: str, x: Expr) -> None:
        """Add a loop, which fills a matrix for each thing that it records, with a row a step."""
        loop = x.detail
        args = dict(zip((*loop.states, *loop.rows, *loop.shared), x.args))
        for symbol in (*loop.shared, *loop.states):
            self.assign(self.code(symbol).text, args[symbol], alias=True)
        sequences = {row: self.names.give((row, "rows"), f"{row.name} all") for row in loop.rows}
        for row, sequence in sequences.items():
            by_step = call("matrix", self.code(args[row]), self.size(args[row].shape[0]))
            self.lines.append(f"{sequence} <- {by_step.text}")
        steps = self.size(loop.steps)
        histories = [self.names.give((x, k), name) for k in range(len(loop.recorded))]
        for history, recorded in zip(histories, loop.recorded):
            self.lines.append(f"{history} <- matrix(0, {steps}, {prod(recorded.shape)})")
        step = self.names.give((x, "step"), "step")
        with self.braces(f"for ({step} in seq_len({steps})) {{", [*loop.recorded, *loop.updates]):
            for row, sequence in sequences.items():
                value = self._shaped(Code(f"{sequence}[{step}, ]"), row.shape)
                self.lines.append(f"{self.code(row).text} <- {value.text}")
            for history, recorded in zip(histories, loop.recorded):
                self.lines.append(f"{history}[{step}, ] <- {self.code(recorded).text}")
            # Every update reads the old states, so none is stored until all are known.
            updates = self.names.give((x, "updates"), "updates")
            self.lines.append(f"{updates} <- {call('list', *map(self.code, loop.updates)).text}")
            for k, state in enumerate(loop.states, start=1):
                self.lines.append(f"{self.code(state).text} <- {updates}[[{k}]]")

    def _shaped(self, elements: Code, shape: Shape) -> Code:
        return self._array(elements, shape) if len(shape) > 1 else elements

    def _solution(self, x: Expr) -> Code:
        equation = x.detail
        args = [self.code(arg) for arg in (*x.args, equation.times)]
        # A variable that holds a function hides any of R's own of that name.
        name = self.names.give((x, "slope"), "slope of equation")
        symbols = listed(*map(self.code, (equation.t, equation.y, equation.theta)))
        with self.braces(f"{name} <- function({symbols}) {{", [equation.slope]):
            slope = self.code(equation.slope)
            self.lines.append(slope.text)
        return call("solve_ode", name, *args)

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        statements = [*self.lines, result.text if result else "NULL"]
        head = wrapped(f"{name} <- function({listed(*arguments)}) {{", "")
        body = [wrapped(line, "  ") for line in statements]
        return "\n".join([head, *body, "}"])

    def total(self, x: Expr) -> Code:
        return call("sum", self.code(x))

    def mapping(self, entries: dict[str, str]) -> Code:
        return call("list", *(f"{key} = {value}" for key, value in entries.items()))

    def pair(self, first: str, second: str) -> str:
        return call("list", first, second).text

    def leaf(self, x: Expr) -> Code:
        if x.op == "arange":
            return Code(f"seq_len({self.size(x.shape[0])}) - 1", SUM)
        return super().leaf(x)

    def operation(self, x: Expr) -> Code:
        source = x.args[0]
        if x.op in REDUCTIONS or x.op in ALONG:
            return _over_last_axis(x.op, self.code(source), source.ndim)
        match x.op:
            case "result":
                self.local(source)
                return self._shaped(call("c", self.names[source, x.detail]), x.shape)
            case "ode":
                return self._solution(x)
            case "index":
                return self._indexed(x)
            case "reshape":
                return self._reshaped(source, x.shape)
            case "broadcast":
                return self._broadcast(source, x.shape)
            case "transpose" if x.ndim == 2:
                return call("t", self.code(source))
            case "transpose":
                return _permuted(self.code(source), x.detail)
            case "stack" | "concatenate":
                return self._joined(x)
            case "dot":
                left, right = (self.code(arg).operand(ATOM) for arg in x.args)
                product = f"{left} %*% {right}"
                return call("c", product) if x.ndim < 2 else Code(f"({product})")
            case "cholesky" | "inverse" | "det" | "logdet":
                return self.elementwise(x, [self.code(source)])
        return self._broadcasting_operation(x)

    def _broadcasting_operation(self, x: Expr) -> Code:
        # R recycles a vector along the first axis, not the last, so only scalars are left to it.
        args = [self._broadcast(arg, x.shape) if arg.shape else self.code(arg) for arg in x.args]
        if x.op == "native":
            return _native(x, args)
        # ifelse, pmax and pmin take the shape of their result from their first argument.
        first_is_array = x.args[0].ndim > 0
        if x.op == "where" and first_is_array:
            return call("ifelse", *args)
        if x.op in ("maximum", "minimum") and not first_is_array:
            args.reverse()
        return self.elementwise(x, args)

    def _dim(self, shape: Shape) -> Code:
        return call("c", *map(self.size, shape))

    def _array(self, elements: Code, shape: Shape) -> Code:
        """Print an array that is filled, first axis fastest, by recycling ``elements``."""
        if len(shape) == 2:
            return call("matrix", elements, *map(self.size, shape))
        return call("array", elements, self._dim(shape))

    def _joined(self, x: Expr) -> Code:
        # The last axis varies slowest, so the parts simply follow one another.
        parts = [self.code(arg) for arg in x.args]
        if x.ndim == 1:
            return call("c", *parts)
        if x.ndim == 2:
            return call("cbind", *parts, "deparse.level = 0")
        return self._array(call("c", *parts), x.shape)

    def _reshaped(self, x: Expr, shape: Shape) -> Code:
        code = self.code(x)
        # Axes of length one can come and go without changing the order of the elements.
        keeps_order = [n for n in x.shape if n != 1] == [n for n in shape if n != 1]
        if not keeps_order:
            code = call("by_rows", code, self._dim(shape))
        elif len(shape) > 1:
            return self._array(code, shape)
        loses_dim = x.ndim > 1 and len(shape) < 2
        return call("c", code) if loses_dim else code

    def _broadcast(self, x: Expr, shape: Shape) -> Code:
        if x.shape == shape:
            return self.code(x)
        axes = range(len(shape))
        aligned = (1,) * (len(shape) - x.ndim) + x.shape
        varying = [axis for axis in axes if aligned[axis] != 1]
        repeated = [axis for axis in axes if aligned[axis] == 1]
        if x.op == "reshape" and len(varying) < 2 and _is_flat(x.args[0].shape):
            x = x.args[0]  # recycling ignores the dim, so there is no need to set one
        code = self.code(x)
        if len(shape) == 1:
            return call("rep", code, self.size(shape[0]))

        # Recycling repeats along the last axes. So fill the varying axes first, and then reorder.
        order = varying + repeated
        if order == list(axes):
            return self._array(code, shape)
        if len(shape) == 2:
            return call("matrix", code, *map(self.size, shape), "byrow = TRUE")
        filled = self._array(code, tuple(shape[axis] for axis in order))
        return _permuted(filled, [order.index(axis) for axis in axes])

    def _indexed(self, x: Expr) -> Code:
        array = self.code(x.args[0]).operand(ATOM)
        positions = [_counted_from_one(self.code(vector)) for vector in x.args[1:]]
        if len(positions) > 1:
            return Code(f"{array}[cbind({listed(*positions)})]")
        key = []
        for part, length in zip(x.detail, x.args[0].shape):
            if part is None:
                key.append(positions[0])
            elif not isinstance(part, slice):
                key.append(str(part + 1))
            elif part.stop - part.start == length:
                key.append("")
            else:
                key.append(f"{part.start + 1}:{self.size(part.stop)}")
        code = Code(f"{array}[{listed(*key)}]")
        drops_an_axis = x.ndim > 1 and 1 in x.shape  # as R does with any of length one
        return self._array(code, x.shape) if drops_an_axis else code


def _native(x: Expr, args: list[Code]) -> Code:
    """Print a call to one of R's distributions, such as ``dnorm`` or ``pnorm``."""
    arguments = []
    for keyword, arg in zip(x.detail.keywords, args):
        arguments.append(f"{keyword} = {arg.text}" if keyword else arg.text)
    prefix = "d" if x.detail.kind == "logpdf" else "p"
    return call(prefix + x.detail.name, *arguments, *_OPTIONS[x.detail.kind])


def _over_last_axis(op: str, array: Code, ndim: int) -> Code:
    if ndim == 1:
        return call(op, array)
    if op == "sum" and ndim == 2:
        return call("rowSums", array)
    margins = "1" if ndim == 2 else f"1:{ndim - 1}"
    applied = call("apply", array, margins, op)
    if op in REDUCTIONS:
        return applied
    # apply puts the axis of its results first.
    return call("t", applied) if ndim == 2 else call("aperm", applied, f"c(2:{ndim}, 1)")


def _permuted(array: Code, axes: Iterable[int]) -> Code:
    return call("aperm", array, call("c", *(str(axis + 1) for axis in axes)))


def _counted_from_one(positions: Code) -> str:
    return infix(positions, "+", SUM, Code("1")).text.removesuffix(" - 1 + 1")


def _is_flat(shape: Shape) -> bool:
    """Whether at most one axis is longer than one."""
    return prod(shape) == max(shape, default=1)
