"""Expressions in Python, for NumPy and for JAX."""

import keyword
from collections.abc import Sequence
from typing import ClassVar

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape
from ppmle.description.operations import ALONG, COMMON, REDUCTIONS
from ppmle.engines.printing.array_printer import ArrayPrinter
from ppmle.engines.printing.code import (
    ATOM,
    OPERATORS,
    POWER,
    PRODUCT,
    Code,
    call,
    infix,
    listed,
    wrapped,
)

RESERVED = {*keyword.kwlist, "special"}

_IN_NUMPY = [
    *COMMON,
    "where",
    "maximum",
    "minimum",
    "sign",
    "ceil",
    "atan2",
    "logaddexp",
    "isinf",
    "isnan",
]
_IN_SPECIAL = [
    "expit",
    "logit",
    "xlogy",
    "gamma",
    "digamma",
    "erf",
    "erfc",
    "ndtr",
    "log_ndtr",
    "ndtri",
    "gammainc",
    "gammaincc",
    "betainc",
]
_IN_LINALG = {"cholesky": "cholesky", "inverse": "inv", "det": "det"}


def numpy_functions(numpy: str) -> dict[str, str]:
    """Return the table of elementwise functions, given the name of the array module."""
    return {
        **{name: f"{numpy}.{name}" for name in _IN_NUMPY},
        **{name: f"{numpy}.logical_{name}" for name in ("and", "or", "not")},
        **{name: f"special.{name}" for name in _IN_SPECIAL},
        "lgamma": "special.gammaln",
        "softplus": f"{numpy}.logaddexp(0, {{0}})",
        "log_i0": f"({numpy}.log(special.i0e({{0}})) + {numpy}.abs({{0}}))",
    }


class PythonPrinter(ArrayPrinter):
    """Prints everything in Python but the distributions.

    Attributes
    ----------
    numpy
        The name under which the program imports the array module.
    """

    numpy: ClassVar[str]
    assignment = "="
    other_arguments = "**_"
    operators: ClassVar = {**OPERATORS, "pow": ("**", POWER)}

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        """Print a call to the framework's own distribution, given its printed arguments."""
        raise NotImplementedError

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        statements = list(self.lines)
        if result is not None:
            statements.append(f"return {result.text}")
        head = wrapped(f"def {name}({listed(*arguments)}):", "", only_in_brackets=True)
        body = [wrapped(line, "    ", only_in_brackets=True) for line in statements]
        return "\n".join([head, *body])

    def total(self, x: Expr) -> Code:
        return call(f"{self.numpy}.sum", self.code(x))

    def mapping(self, entries: dict[str, str]) -> Code:
        items = [f'"{key}": {value}' for key, value in entries.items()]
        return Code("{" + listed(*items) + "}")

    def pair(self, first: str, second: str) -> str:
        return f"({first}, {second})"

    def distribution_arguments(self, x: Expr) -> list[str]:
        """Print the parameters of a native distribution."""
        printed = []
        for word, arg in zip(x.detail.keywords[1:], x.args[1:]):
            text = self.code(arg).text
            printed.append(f"{word}={text}" if word else text)
        return printed

    def leaf(self, x: Expr) -> Code:
        if x.op == "arange":
            return call(f"{self.numpy}.arange", self.size(x.shape[0]))
        return super().leaf(x)

    def slope_function(self, x: Expr) -> str:
        """Define the slope of a differential equation, in t, y and theta, and return its name."""
        equation = x.detail
        name = self.names.give((x, "slope"), "slope")
        symbols = listed(*map(self.code, (equation.t, equation.y, equation.theta)))
        self.lines.append(f"def {name}({symbols}):")
        with self.block([equation.slope]):
            slope = self.code(equation.slope)
            self.lines.append(f"return {slope.text}")
        return name

    def operation(self, x: Expr) -> Code:
        if x.op == "result":
            return Code(f"{self.code(x.args[0]).text}[{x.detail}]")
        if x.op == "ode":
            args = [self.code(arg) for arg in (*x.args, x.detail.times)]
            return call("solve", self.slope_function(x), *args)
        if x.op == "native":
            return self.native(x, self.code(x.args[0]), self.distribution_arguments(x))
        numpy = self.numpy
        source = x.args[0]
        args = [self.code(arg) for arg in x.args]
        first = args[0]
        if x.op in REDUCTIONS or x.op in ALONG:
            module = "special" if x.op in ("logsumexp", "softmax") else numpy
            return _on_last_axis(f"{module}.{x.op}", first, source.ndim)
        if x.op in _IN_LINALG:
            return call(f"{numpy}.linalg.{_IN_LINALG[x.op]}", first)
        match x.op:
            case "index":
                return _indexed(x, first, args[1:])
            case "reshape":
                return self._reshaped(first, source.shape, x.shape)
            case "broadcast":
                return call(f"{numpy}.broadcast_to", first, self._shape(x.shape))
            case "transpose" if x.ndim == 2:
                return Code(f"{first.operand(ATOM)}.T")
            case "transpose":
                return call(f"{numpy}.transpose", first, str(x.detail))
            case "stack" | "concatenate":
                return _on_last_axis(f"{numpy}.{x.op}", Code(f"[{listed(*args)}]"), x.ndim)
            case "dot":
                return infix(first, "@", PRODUCT, args[1])
            case "logdet":
                return Code(f"{numpy}.linalg.slogdet({first.text})[1]")
            case "covariance":
                return call("stats.Covariance.from_cholesky", call("np.linalg.cholesky", first))
            case "pow" if source.integer and ex.bare(x.args[1]).integer:
                # A power of integers overflows, and may not be negative.
                return call(f"{numpy}.float_power", *args)
        return self.elementwise(x, args)

    def _reshaped(self, array: Code, before: Shape, after: Shape) -> Code:
        if after != (*before, 1):
            return call(f"{self.numpy}.reshape", array, self._shape(after))
        if before:
            return Code(f"{array.operand(ATOM)}[..., None]")
        return Code(f"{self.numpy}.array([{array.text}])")  # a Python number has no index

    def _shape(self, shape: Shape) -> str:
        sizes = listed(*map(self.size, shape))
        return f"({sizes},)" if len(shape) == 1 else f"({sizes})"


def _on_last_axis(function: str, argument: Code, ndim: int) -> Code:
    if ndim > 1:
        return call(function, argument, "axis=-1")
    return call(function, argument)


def _indexed(x: Expr, array: Code, positions: list[Code]) -> Code:
    remaining = iter(positions)
    key = []
    for part, length in zip(x.detail, x.args[0].shape):
        if part is None:
            key.append(next(remaining).text)
        elif isinstance(part, slice):
            # The stop counts from the end, so that the code serves data of another length.
            key.append(f"{part.start or ''}:{part.stop - length or ''}")
        else:
            key.append(str(part))
    subscript = listed(*key).removesuffix(", :")
    return Code(f"{array.operand(ATOM)}[{subscript}]")
