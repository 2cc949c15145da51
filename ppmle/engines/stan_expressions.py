"""Expressions in Stan, which has types where NumPy has broadcasting.

What Stan can say of a whole vector is said so. Anything else is written for one element, inside
loops. Real arrays are vectors, matrices and arrays of matrices, so all are indexed alike.
"""

from collections.abc import Sequence
from math import inf, prod
from typing import Any, ClassVar

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape, Untranslatable
from ppmle.description.operations import ALONG, COMMON, MATRIX, REDUCTIONS
from ppmle.engines.printing import (
    AND,
    ATOM,
    CHOICE,
    OPERATORS,
    OR,
    POWER,
    PRODUCT,
    SUM,
    Code,
    Printer,
    call,
    infix,
)

Index = Sequence[Code]

_OF_CONTAINERS = {
    **{name: name for name in [*COMMON, "ceil", "logit", "lgamma", "digamma", "erf", "erfc"]},
    **{"expit": "inv_logit", "softplus": "log1p_exp", "log1mexp": "log1m_exp", "gamma": "tgamma"},
    **{"ndtr": "Phi", "ndtri": "inv_Phi"},
}
_FUNCTIONS = {
    **_OF_CONTAINERS,
    **{"maximum": "fmax", "minimum": "fmin", "atan2": "atan2", "where": "", "not": "!({0})"},
    **{"isinf": "is_inf", "isnan": "is_nan", "logaddexp": "log_sum_exp", "xlogy": "lmultiply"},
    **{"gammainc": "gamma_p", "gammaincc": "gamma_q", "betainc": "inc_beta"},
    "log_ndtr": "normal_lcdf({0} | 0, 1)",
    "log_i0": "log_modified_bessel_first_kind(0, abs({0}))",
}
_RENAMED = {
    **{"logsumexp": "log_sum_exp", "cumsum": "cumulative_sum"},
    **{"cholesky": "cholesky_decompose", "det": "determinant", "logdet": "log_determinant"},
}
_SUFFIXES = {"logpdf": "lpdf", "logcdf": "lcdf", "logsf": "lccdf"}
_KEYWORDS = [
    "for",
    "in",
    "while",
    "repeat",
    "until",
    "if",
    "then",
    "else",
    "true",
    "false",
    "target",
    "functions",
    "model",
    "data",
    "parameters",
    "quantities",
    "transformed",
    "generated",
    "int",
    "real",
    "complex",
    "vector",
    "row_vector",
    "matrix",
    "complex_vector",
    "complex_row_vector",
    "complex_matrix",
    "simplex",
    "unit_vector",
    "sum_to_zero_vector",
    "sum_to_zero_matrix",
    "ordered",
    "positive_ordered",
    "cholesky_factor_corr",
    "cholesky_factor_cov",
    "corr_matrix",
    "cov_matrix",
    "column_stochastic_matrix",
    "row_stochastic_matrix",
    "array",
    "tuple",
    "lower",
    "upper",
    "offset",
    "multiplier",
    "void",
    "return",
    "break",
    "continue",
    "print",
    "reject",
    "fatal_error",
    "profile",
    "get_lp",
    "increment_log_prob",
    "jacobian",
    "var",
    "fvar",
    "struct",
    "typedef",
    "export",
    "auto",
    "extern",
    "static",
    "STAN_MAJOR",
    "STAN_MINOR",
    "STAN_PATCH",
    "STAN_MATH_MAJOR",
    "STAN_MATH_MINOR",
    "STAN_MATH_PATCH",
]
ONE = Code("1")
HELD = {"stack", "concatenate", "dot", *ALONG, *MATRIX}  # have no formula for one element


class StanExpressions(Printer):
    engine, title, infinity, pi = "stan", "Stan", "positive_infinity()", "pi()"
    functions = _FUNCTIONS
    operators: ClassVar = {**OPERATORS, "pow": ("^", POWER), "and": ("&&", AND), "or": ("||", OR)}
    reserved: ClassVar = set(_KEYWORDS)

    def number(self, value: Any) -> Code:
        return Code("negative_infinity()") if value == -inf else super().number(value)

    def operation(self, x: Expr) -> Code:
        return self._formula(x, []) if not x.shape else self.container(x)

    def _along(self, op: str, row: Code) -> Code:
        if op == "cumprod":
            return call("exp", call("cumulative_sum", call("log", row)))
        return call(_RENAMED.get(op, op), row)

    def is_local(self, x: Expr) -> bool:
        # A reduction to one number would otherwise be repeated in every turn of a loop.
        return super().is_local(x) or (not x.shape and x.op in REDUCTIONS and bool(x.args[0].args))

    def _is_at_hand(self, x: Expr) -> bool:
        """Whether ``container`` can print this without a variable that only it needs."""
        return not x.shape or not x.args or self.is_local(x) or self._vectorises(x)

    def _vectorises(self, x: Expr) -> bool:
        if x.ndim > 2 or x.op == "arange":
            return False
        if x.op in ("dot", "transpose", *MATRIX) or (x.op in ("stack", *ALONG) and x.ndim == 1):
            return True
        if x.op == "index":
            return len(x.args) == 1 and x.args[0].ndim <= 2
        simple = x.op in ("add", "sub", "mul", "div", "neg", "pow", *_OF_CONTAINERS)
        return simple and all(a.shape in ((), x.shape) and self._is_at_hand(a) for a in x.args)

    def container(self, x: Expr) -> Code:
        """Print a whole real, vector or matrix."""
        if not x.shape:
            return self.code(x)
        if x.args and not self.is_local(x) and self._vectorises(x):
            return self._whole(x)
        name = self._variable(x)
        return call(["to_vector", "to_matrix"][x.ndim - 1], name) if x.whole else Code(name)

    def _variable(self, x: Expr) -> str:
        return self.local(x) if x.args else self.leaf(x).text

    def _whole(self, x: Expr) -> Code:
        parts = [self.container(arg) for arg in x.args]
        first, ranks = parts[0], [arg.ndim for arg in x.args]
        match x.op:
            case "dot" if ranks[0] == 1:
                return infix(Code(f"{parts[1].at(ATOM)}'"), "*", PRODUCT, first)
            case "dot":
                return infix(first, "*", PRODUCT, parts[1])
            case "transpose":
                return Code(f"{first.at(ATOM)}'")
            case "stack":
                return Code(f"[{', '.join(part.text for part in parts)}]'")
            case "index":
                key = [
                    f"{k.start + 1}:{self.size(k.stop)}" if isinstance(k, slice) else str(k + 1)
                    for k in x.detail
                ]
                return Code(
                    f"{first.at(ATOM)}[{', '.join(key)}]" + "'" * isinstance(x.detail[0], int)
                )
            case "pow":
                return call("pow", *parts)
            case "mul" | "div" if ranks[1] and (ranks[0] or x.op == "div"):
                return infix(first, f".{self.operators[x.op][0]}", PRODUCT, parts[1])
        if x.op in ALONG or x.op in MATRIX:
            return self._along(x.op, first)
        return self.elementwise(x, parts)

    def row(self, x: Expr, index: Index, whole: bool = False) -> Code:
        """Print the last axis of ``x`` as a vector, or as an array of integers if ``whole``."""
        index = _aligned(index, x.shape[:-1])
        inner = x.args[0] if x.op in ("broadcast", "reshape") else x
        if inner is not x and inner.shape[-1:] == x.shape[-1:] and ex.loosen(x) is inner:
            return self.row(inner, index, whole)
        if x.ndim == 1 and not whole:
            return self.container(x)
        row = at(self._variable(x), index)
        return row if whole else call("to_vector", row) if x.whole else Code(f"{row.text}'")

    def element(self, x: Expr, index: Index) -> Code:
        """Print one element of ``x``, given an index into a shape that ``x`` broadcasts to."""
        index = _aligned(index, x.shape)
        if x.op == "arange":
            return plus(index[0], -1)
        if not x.shape:
            return self.code(x)
        if not x.args or self.is_local(x) or x.op in HELD:
            return at(self._variable(x), index)
        return self._formula(x, index)

    def _formula(self, x: Expr, index: Index) -> Code:
        source = x.args[0]
        match x.op:
            case "broadcast":
                return self.element(source, index)
            case "transpose":
                return self.element(source, [index[x.detail.index(i)] for i in range(x.ndim)])
            case "reshape":
                return self.element(source, self._reshaped(index, x.shape, source.shape))
            case "index":
                return self._indexed(x, index)
            case "dot":
                return call("dot_product", *map(self.container, x.args))
            case "det" | "logdet":
                return call(_RENAMED[x.op], self.container(source))
            case "native":
                return self._native(x, self._arguments(x, index))
        if x.op in REDUCTIONS:
            return call(_RENAMED.get(x.op, x.op), self.row(source, index, x.whole))
        parts = [self.element(arg, index) for arg in x.args]
        if x.op == "where":
            test = parts[0] if source.whole else Code(f"{parts[0].at(SUM)} != 0", AND)
            return Code(f"{test.at(OR)} ? {parts[1].at(OR)} : {parts[2].at(OR)}", CHOICE)
        if x.op in ("mul", "div") and all(arg.whole for arg in x.args):
            # Stan would divide two integers as integers, and their product could overflow.
            literal = parts[0].text.isdigit()
            parts[0] = (
                Code(f"{parts[0].text}.0")
                if literal
                else infix(Code("1.0"), "*", PRODUCT, parts[0])
            )
        if x.op in ("maximum", "minimum") and x.whole:
            return call(x.op[:3], *parts)
        return self.elementwise(x, parts)

    def _arguments(self, x: Expr, index: Index) -> list[Code]:
        parts = []
        for arg, rank, whole in zip(x.args, x.detail.ranks, x.detail.integers):
            if rank == 2:
                parts.append(self.container(arg))
            else:
                parts.append(self.row(arg, index, whole) if rank else self.element(arg, index))
        return parts

    def _native(self, x: Expr, parts: list[Code]) -> Code:
        if any(whole and not arg.whole for arg, whole in zip(x.args, x.detail.integers)):
            raise Untranslatable(f"a {x.detail.row.name} with a count that is not an integer")
        kind = x.detail.kind
        suffix = "lpmf" if kind == "logpdf" and x.detail.row.discrete else _SUFFIXES[kind]
        given = ", ".join(part.text for part in parts[1:])
        return Code(f"{x.detail.name}_{suffix}({parts[0].text} | {given})")

    def _indexed(self, x: Expr, index: Index) -> Code:
        remaining, positions, key = iter(index), iter(x.args[1:]), []
        shared = None  # vectors of positions run along one axis together
        for part in x.detail:
            if isinstance(part, slice):
                key.append(plus(next(remaining), part.start))
            elif part is None:
                shared, vector = shared or next(remaining), next(positions)
                same = vector.op == "arange"
                key.append(shared if same else plus(self.element(vector, [shared]), 1))
            else:
                key.append(Code(str(part + 1)))
        return self.element(x.args[0], key)

    def _reshaped(self, index: Index, shape: Shape, source: Shape) -> list[Code]:
        """Return the index into an array of shape ``source`` that has the same row-major place."""
        long = [i for i, n in zip(index, shape) if n != 1]
        if [n for n in shape if n != 1] == [n for n in source if n != 1]:
            return [ONE if n == 1 else long.pop(0) for n in source]
        place = index[0]
        for i, n in zip(index[1:], shape[1:]):
            passed = infix(plus(place, -1), "*", PRODUCT, Code(self.size(n)))
            place = infix(passed, "+", SUM, i)
        if len(source) == 1:
            return [place]
        steps = [prod(source[axis + 1 :]) for axis in range(len(source))]
        before = plus(place, -1).at(ATOM)
        return [Code(f"({before} %/% {step}) % {n} + 1", SUM) for step, n in zip(steps, source)]


def _aligned(index: Index, shape: Shape) -> list[Code]:
    return [ONE if n == 1 else i for i, n in zip(index[len(index) - len(shape) :], shape)]


def at(name: str, index: Index) -> Code:
    return Code(f"{name}[{', '.join(i.text for i in index)}]" if index else name)


def plus(x: Code, n: int) -> Code:
    if x.text.isdigit():
        return Code(str(int(x.text) + n))
    return infix(x, "+" if n > 0 else "-", SUM, Code(str(abs(n)))) if n else x
