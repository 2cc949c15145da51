"""The R engine: base R's densities, ``nlminb``, and ``bbmle::mle2`` where it is installed."""

import json
import re
import shutil
from collections.abc import Sequence
from importlib.resources import files
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from ppmle.description.expressions import Expr, Shape
from ppmle.description.operations import ALONG, COMMON, REDUCTIONS
from ppmle.description.records import Description
from ppmle.engines.array_printing import ArrayPrinter
from ppmle.engines.coordinates import coordinates
from ppmle.engines.engine import Engine, ExportedProgram
from ppmle.engines.printing import (
    AND,
    ATOM,
    OPERATORS,
    OR,
    POWER,
    SUM,
    Code,
    call,
    infix,
    wrapped,
)
from ppmle.engines.processes import EngineError, run

# Added to a program that mentions them, in this order.
_HELPERS = {
    "where": "# As ifelse, but as long as the longest of its arguments.\n"
    "where <- function(test, yes, no) ifelse(test | (yes == no & FALSE), yes, no)",
    "logsumexp": "logsumexp <- function(x) max(x) + log(sum(exp(x - max(x))))",
    "softmax": "softmax <- function(x) proportions(exp(x - max(x)))",
    "by_rows": "# Reshape, reading and filling the last axis first, as NumPy does.\n"
    "by_rows <- function(x, dim) aperm(array(aperm(as.array(x)), rev(dim)))",
}
_FUNCTIONS = {
    **{name: name for name in [*COMMON, "sign", "atan2", "lgamma", "gamma", "digamma"]},
    **{"maximum": "pmax", "minimum": "pmin", "ceil": "ceiling", "where": "where"},
    **{"isinf": "is.infinite", "isnan": "is.na", "not": "(!({0}))"},
    **{"expit": "plogis", "logit": "qlogis", "ndtr": "pnorm", "ndtri": "qnorm"},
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
_MAIN = """if (sys.nframe() == 0) {{  # run as a script, not sourced
  fit <- do.call(maximise, c(loglik, parameters, bounds, load_inputs({data_file})))
  print(cbind(estimate = unlist(fit$estimates), se = unlist(fit$se)), digits = 10)
  cat("log-likelihood", format(fit$loglik, digits = 15), "\\n")
}}
"""


class RPrinter(ArrayPrinter):
    """An expression of rank 0 or 1 is a plain vector in R; one of higher rank has a ``dim``."""

    engine, title, infinity, pi = "r", "R", "Inf", "pi"
    functions = _FUNCTIONS
    operators: ClassVar = {**OPERATORS, "pow": ("^", POWER), "and": ("&", AND), "or": ("|", OR)}
    reserved: ClassVar = set(_KEYWORDS)
    assignment, other_arguments = "<-", "..."

    def function(self, name: str, arguments: Sequence[str], result: Code | None) -> str:
        head = wrapped(f"{name} <- function({', '.join(arguments)}) {{", "")
        return "\n".join(
            [
                head,
                *(wrapped(x, "  ") for x in [*self.lines, result.text if result else "NULL"]),
                "}",
            ]
        )

    def total(self, x: Expr) -> Code:
        return call("sum", self.code(x))

    def mapping(self, entries: dict[str, str]) -> Code:
        return call("list", *(f"{key} = {value}" for key, value in entries.items()))

    def pair(self, first: str, second: str) -> str:
        return call("list", first, second).text

    def leaf(self, x: Expr) -> Code:
        if x.op == "arange":
            return Code(f"seq_len({self.size(*x.shape)}) - 1", SUM)
        return super().leaf(x)

    def operation(self, x: Expr) -> Code:
        source = x.args[0]
        if x.op in REDUCTIONS or x.op in ALONG:
            return self._over_last(x, self.code(source))
        match x.op:
            case "index":
                return self._index(x)
            case "reshape":
                return self._reshape(source, x.shape)
            case "broadcast":
                return self._broadcast(source, x.shape)
            case "transpose" if x.ndim == 2:
                return call("t", self.code(source))
            case "transpose":
                return call("aperm", self.code(source), call("c", *(str(i + 1) for i in x.detail)))
            case "stack" | "concatenate":  # the last axis varies slowest, so parts follow in turn
                parts = [self.code(arg) for arg in x.args]
                if x.ndim == 2:
                    return call("cbind", *parts, "deparse.level = 0")
                return self._array(call("c", *parts), x.shape) if x.ndim > 2 else call("c", *parts)
            case "dot":
                product = f"{self.code(source).at(ATOM)} %*% {self.code(x.args[1]).at(ATOM)}"
                return call("c", product) if x.ndim < 2 else Code(f"({product})")
            case "cholesky" | "inverse" | "det" | "logdet":
                return self.elementwise(x, [self.code(source)])
        # R recycles a vector along the first axis, not the last, so only scalars are left to it.
        parts = [self._broadcast(a, x.shape) if a.shape else self.code(a) for a in x.args]
        if x.op == "native":
            pairs = zip(x.detail.keywords, parts)
            given = [f"{word} = {part.text}".removeprefix(" = ") for word, part in pairs]
            prefix = "d" if x.detail.kind == "logpdf" else "p"
            return call(prefix + x.detail.name, *given, *_OPTIONS[x.detail.kind])
        if x.op == "where" and x.shape and source.shape:
            return call("ifelse", *parts)
        if x.op in ("maximum", "minimum") and not source.shape:  # the first gives the dim
            parts.reverse()
        return self.elementwise(x, parts)

    def _dim(self, shape: Shape) -> Code:
        return call("c", *map(self.size, shape))

    def _array(self, x: Code, shape: Shape) -> Code:
        if len(shape) == 2:
            return call("matrix", x, *map(self.size, shape))
        return call("array", x, self._dim(shape))

    def _reshape(self, x: Expr, shape: Shape) -> Code:
        code = self.code(x)
        if [n for n in x.shape if n != 1] != [n for n in shape if n != 1]:
            code = call("by_rows", code, self._dim(shape))
        elif len(shape) > 1:
            return self._array(code, shape)
        return call("c", code) if len(shape) < 2 and x.ndim > 1 else code

    def _broadcast(self, x: Expr, shape: Shape) -> Code:
        if x.shape == shape:
            return self.code(x)
        aligned = (1,) * (len(shape) - x.ndim) + x.shape
        own = [axis for axis, n in enumerate(aligned) if n != 1]
        if x.op == "reshape" and prod(x.args[0].shape) == max(x.args[0].shape, default=1):
            x = x.args[0] if len(own) < 2 else x
        code = self.code(x)
        if len(shape) == 1:
            return call("rep", code, self.size(*shape))
        if own == list(range(len(own))):
            return self._array(code, shape)
        if len(shape) == 2:
            return call("matrix", code, *map(self.size, shape), "byrow = TRUE")
        order = own + [axis for axis in range(len(shape)) if axis not in own]
        filled = self._array(code, tuple(shape[axis] for axis in order))
        return call("aperm", filled, call("c", *(str(order.index(i) + 1) for i in sorted(order))))

    def _over_last(self, x: Expr, code: Code) -> Code:
        ndim = x.args[0].ndim
        if ndim == 1:
            return call(x.op, code)
        if x.op == "sum" and ndim == 2:
            return call("rowSums", code)
        applied = call("apply", code, "1" if ndim == 2 else f"1:{ndim - 1}", x.op)
        if x.op in REDUCTIONS:
            return applied
        # apply puts the axis of its results first.
        return call("t", applied) if ndim == 2 else call("aperm", applied, f"c(2:{ndim}, 1)")

    def _index(self, x: Expr) -> Code:
        source, one = self.code(x.args[0]).at(ATOM), Code("1")
        counted = (infix(self.code(p), "+", SUM, one).text for p in x.args[1:])
        positions = [text.removesuffix(" - 1 + 1") for text in counted]
        if len(positions) > 1:
            return Code(f"{source}[cbind({', '.join(positions)})]")
        key = []
        for part, length in zip(x.detail, x.args[0].shape):
            if isinstance(part, slice):
                whole = part.stop - part.start == length
                key.append("" if whole else f"{part.start + 1}:{self.size(part.stop)}")
            else:
                key.append(positions[0] if part is None else str(part + 1))
        code = Code(f"{source}[{', '.join(key)}]")
        return self._array(code, x.shape) if x.ndim > 1 and 1 in x.shape else code


class R(Engine):
    name, suffix = "r", ".R"

    def missing(self) -> str:
        if shutil.which("Rscript") is None:
            return "install R with its package jsonlite, and put Rscript on the PATH"
        with TemporaryDirectory(prefix="ppmle-") as folder:
            try:
                run(["Rscript", "-e", "library(jsonlite)"], Path(folder), 60)
            except EngineError:
                return 'run install.packages("jsonlite") in R'
        return ""

    def translate(self, description: Description, data_file: str) -> ExportedProgram:
        printer, parts = RPrinter(description), coordinates(description)
        functions = printer.likelihood() + printer.supports(parts)
        called = set(re.findall(r"\w+", " ".join(functions)))
        title = "Maximum likelihood with R, translated from PyMC by ppmle."
        sections = [
            "\n".join(f"# {line}" for line in [title, *printer.glossary()]),
            *(text for name, text in _HELPERS.items() if name in called),
            *functions,
            files("ppmle.engines").joinpath("scripts", "fit.R").read_text().rstrip(),
            _MAIN.format(data_file=json.dumps(data_file, ensure_ascii=False)),
        ]
        return ExportedProgram("\n\n".join(sections), printer.data(), parts, printer.names)

    def command(self, source: Path) -> list[str]:
        return ["Rscript", str(Path(__file__).with_name("workers") / "r_program.R"), str(source)]

    def dumps(self, contents: Any) -> str:
        # JSON has no infinity; jsonlite reads these strings as numbers. Keys are left alone.
        spelt = {"Infinity": '"Inf"', "-Infinity": '"-Inf"', "NaN": '"NaN"'}
        tokens = r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN'
        return re.sub(tokens, lambda m: spelt.get(m[0], m[0]), super().dumps(contents))
