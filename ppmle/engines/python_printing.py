"""Expressions in Python, for NumPy and for JAX."""

import keyword
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import ClassVar

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape
from ppmle.description.operations import ALONG, COMMON, REDUCTIONS
from ppmle.engines.array_printing import ArrayPrinter
from ppmle.engines.printing import (
    OPERATORS,
    POWER,
    PRODUCT,
    Code,
    Printer,
    call,
    infix,
    wrapped,
)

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
]
_IN_SPECIAL += ["gammainc", "gammaincc", "betainc"]
_IN_NUMPY = [
    *COMMON,
    *["where", "maximum", "minimum", "sign", "ceil", "atan2", "logaddexp", "isinf", "isnan"],
]
RESERVED = {*keyword.kwlist, "special"}


def numpy_functions(np: str) -> dict[str, str]:
    """Return the table of elementwise functions, given the name of the array module."""
    return {
        **{name: f"{np}.{name}" for name in _IN_NUMPY},
        **{name: f"{np}.logical_{name}" for name in ("and", "or", "not")},
        **{name: f"special.{name}" for name in _IN_SPECIAL},
        "lgamma": "special.gammaln",
        "softplus": f"{np}.logaddexp(0, {{0}})",
        "log_i0": f"({np}.log(special.i0e({{0}})) + {np}.abs({{0}}))",
    }


_MAIN = """if __name__ == "__main__":
    inputs = load(Path(__file__).with_name({data_file}))
    fit = {fit}
    for name, estimate in fit["estimates"].items():
        print(name, estimate, "SE", fit["se"][name])
    print("log-likelihood", fit["loglik"])
"""


def module(
    printer: Printer,
    script: str,
    imports: Mapping[str, str],
    functions: Sequence[str],
    fit: str,
    data_file: str,
) -> str:
    """Lay out a whole program.

    It has the model's ``functions``, those ``imports`` that they use, the optimiser from
    ``scripts``, and the call ``fit``.
    """
    text = files("ppmle.engines").joinpath("scripts", script).read_text(encoding="utf-8")
    head, optimiser = text.split('"""\n\n', 1)[1].split("\n\n\n", 1)
    used = [line for name, line in imports.items() if any(f"{name}." in f for f in functions)]
    title = f'"""Maximum likelihood with {printer.title}, translated from PyMC by ppmle."""'
    top = "\n".join([title, *(f"# {line}" for line in printer.glossary()), "", head, *used])
    main = _MAIN.format(data_file=repr(data_file), fit=fit)
    return "\n\n\n".join([top, *functions, optimiser.rstrip(), main])


class PythonPrinter(ArrayPrinter):
    """Everything but distributions and the layout of the file."""

    np: ClassVar[str]
    assignment, other_arguments = "=", "**_"
    operators: ClassVar = {**OPERATORS, "pow": ("**", POWER)}

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        body = [*self.lines, *([f"return {result.text}"] if result else [])]
        head = wrapped(f"def {name}({', '.join(arguments)}):", "", anywhere=False)
        return "\n".join([head, *(wrapped(line, "    ", anywhere=False) for line in body)])

    def mapping(self, entries: dict[str, str]) -> Code:
        return Code("{" + ", ".join(f'"{key}": {value}' for key, value in entries.items()) + "}")

    def pair(self, first: str, second: str) -> str:
        return f"({first}, {second})"

    def total(self, x: Expr) -> Code:
        return call(f"{self.np}.sum", self.code(x))

    def native(self, x: Expr, value: Code, arguments: list[str]) -> Code:
        raise NotImplementedError

    def arguments(self, x: Expr) -> list[str]:
        """Print the parameters of a native distribution."""
        pairs = zip(x.detail.keywords[1:], x.args[1:])
        return [f"{word}={self.code(arg).text}".removeprefix("=") for word, arg in pairs]

    def leaf(self, x: Expr) -> Code:
        return (
            call(f"{self.np}.arange", self.size(*x.shape)) if x.op == "arange" else super().leaf(x)
        )

    def operation(self, x: Expr) -> Code:
        np = self.np
        if x.op == "native":
            return self.native(x, self.code(x.args[0]), self.arguments(x))
        parts = [self.code(arg) for arg in x.args]
        first, source = parts[0], x.args[0]
        if x.op in REDUCTIONS or x.op in ALONG:
            home = "special" if x.op in ("logsumexp", "softmax") else np
            return call(f"{home}.{x.op}", first, *["axis=-1"] * (source.ndim > 1))
        match x.op:
            case "index":
                positions = iter(part.text for part in parts[1:])
                key = [_subscript(k, n) if k is not None else next(positions)
                       for k, n in zip(x.detail, source.shape)]  # fmt: skip
                return Code(f"{first.at(POWER + 1)}[{', '.join(key).removesuffix(', :')}]")
            case "reshape" if source.shape and x.shape == (*source.shape, 1):
                return Code(f"{first.at(POWER + 1)}[..., None]")
            case "reshape" if x.shape == (1,) and not source.shape:
                return Code(f"{np}.array([{first.text}])")
            case "reshape" | "broadcast":
                name = "reshape" if x.op == "reshape" else "broadcast_to"
                return call(f"{np}.{name}", first, self._shape(x.shape))
            case "transpose" if x.ndim == 2:
                return Code(f"{first.at(POWER + 1)}.T")
            case "transpose":
                return call(f"{np}.transpose", first, str(x.detail))
            case "stack" | "concatenate":
                listed = f"[{', '.join(part.text for part in parts)}]"
                return call(f"{np}.{x.op}", listed, *["axis=-1"] * (x.ndim > 1))
            case "dot":
                return infix(first, "@", PRODUCT, parts[1])
            case "cholesky" | "inverse" | "det":
                return call(f"{np}.linalg.{x.op.removesuffix('erse')}", first)
            case "logdet":
                return Code(f"{np}.linalg.slogdet({first.text})[1]")
            case "covariance":
                return call("stats.Covariance.from_cholesky", call("np.linalg.cholesky", first))
            case "pow" if source.whole and ex.bare(x.args[1]).whole:
                return call(f"{np}.float_power", *parts)
        return self.elementwise(x, parts)

    def _shape(self, shape: Shape) -> str:
        return f"({', '.join(map(self.size, shape))}{',' * (len(shape) == 1)})"


def _subscript(part: int | slice, length: int) -> str:
    if isinstance(part, int):
        return str(part)
    return f"{part.start or ''}:{part.stop - length or ''}"
