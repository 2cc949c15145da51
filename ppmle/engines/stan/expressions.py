"""Expressions in Stan, which has types where NumPy has broadcasting.

What Stan can say of a whole vector is said so. Anything else is written for one element, inside
loops. Real arrays are vectors, matrices and arrays of matrices, so all are indexed alike.
"""

from collections.abc import Sequence
from math import inf, prod
from typing import ClassVar

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Shape, Untranslatable
from ppmle.description.operations import ALONG, MATRIX, REDUCTIONS
from ppmle.engines.printing.code import (
    AND,
    ATOM,
    CHOICE,
    OPERATORS,
    OR,
    POWER,
    PRODUCT,
    SUM,
    Code,
    call,
    infix,
    listed,
)
from ppmle.engines.printing.printer import Printer
from ppmle.engines.stan.vocabulary import (
    DENSITY_SUFFIXES,
    FUNCTIONS,
    KEYWORDS,
    RENAMED,
    VECTORISED_FUNCTIONS,
)

Index = Sequence[Code]  # a position on each axis, counted from one

ONE = Code("1")
# These have no formula for one element, so an element is read from a variable that holds them.
NEED_A_VARIABLE = {"stack", "concatenate", "dot", "result", *ALONG, *MATRIX}
_VECTORISED = {"add", "sub", "mul", "div", "neg", "pow", *VECTORISED_FUNCTIONS}


class StanExpressionPrinter(Printer):
    """Prints an array in three ways: as a whole ``container``, a ``row``, or an ``element``."""

    engine = "stan"
    title = "Stan"
    infinity = "positive_infinity()"
    pi = "pi()"
    functions = FUNCTIONS
    operators: ClassVar = {**OPERATORS, "pow": ("^", POWER), "and": ("&&", AND), "or": ("||", OR)}
    reserved: ClassVar = set(KEYWORDS)

    def number(self, value: Array) -> Code:
        return Code("negative_infinity()") if value == -inf else super().number(value)

    def operation(self, x: Expr) -> Code:
        return self.container(x) if x.shape else self._element_operation(x, [])

    def is_local(self, x: Expr) -> bool:
        # A reduction to one number would otherwise be repeated in every turn of a loop.
        reduces_a_formula = x.op in REDUCTIONS and not x.shape and bool(x.args[0].args)
        return reduces_a_formula or super().is_local(x)

    def container(self, x: Expr) -> Code:
        """Print a whole real, vector or matrix."""
        if not x.shape:
            return self.code(x)
        if x.args and not self.is_local(x) and self._vectorises(x):
            return self._container_operation(x)
        name = self._variable(x)
        if x.integer:  # an array of integers takes no part in linear algebra
            return call("to_vector" if x.ndim == 1 else "to_matrix", name)
        return Code(name)

    def row(self, x: Expr, index: Index, *, integer: bool = False) -> Code:
        """Print the last axis of ``x`` as a vector, or as an array of integers if ``integer``."""
        index = _aligned(index, x.shape[:-1])
        if x.op in ("broadcast", "reshape"):
            source = x.args[0]
            only_repeats_rows = source.shape[-1:] == x.shape[-1:] and ex.unbroadcast(x) is source
            if only_repeats_rows:
                return self.row(source, index, integer=integer)
        if x.ndim == 1 and not integer:
            return self.container(x)
        row = subscripted(self._variable(x), index)
        if integer:
            return row
        return call("to_vector", row) if x.integer else Code(f"{row.text}'")

    def element(self, x: Expr, index: Index) -> Code:
        """Print one element of ``x``, given an index into a shape that ``x`` broadcasts to."""
        index = _aligned(index, x.shape)
        if x.op == "arange":
            return plus(index[0], -1)
        if not x.shape:
            return self.code(x)
        if not x.args or self.is_local(x) or x.op in NEED_A_VARIABLE:
            return subscripted(self._variable(x), index)
        return self._element_operation(x, index)

    def _variable(self, x: Expr) -> str:
        return self.local(x) if x.args else self.leaf(x).text

    def _has_container(self, x: Expr) -> bool:
        """Whether ``container`` can print this without a variable that only it needs."""
        return not x.shape or not x.args or self.is_local(x) or self._vectorises(x)

    def _vectorises(self, x: Expr) -> bool:
        """Whether Stan can apply the outermost operation of ``x`` to whole containers."""
        if x.ndim > 2:
            return False
        if x.op in ("dot", "transpose", *MATRIX):
            return True
        if x.op in ("stack", *ALONG):
            return x.ndim == 1
        if x.op == "index":
            return len(x.args) == 1 and x.args[0].ndim <= 2
        if x.op not in _VECTORISED:
            return False
        return all(arg.shape in ((), x.shape) and self._has_container(arg) for arg in x.args)

    def _container_operation(self, x: Expr) -> Code:
        """Print the outermost operation of an expression that vectorises."""
        args = [self.container(arg) for arg in x.args]
        first = args[0]
        is_array = [arg.ndim > 0 for arg in x.args]
        match x.op:
            case "dot" if x.args[0].ndim == 1:
                return infix(_transposed(args[1]), "*", PRODUCT, first)
            case "dot":
                return infix(first, "*", PRODUCT, args[1])
            case "transpose":
                return _transposed(first)
            case "stack":
                return Code(f"[{listed(*args)}]'")
            case "index":
                return self._sliced(first, x.detail)
            case "pow":
                return call("pow", *args)
            case "mul" if all(is_array):
                return infix(first, ".*", PRODUCT, args[1])
            case "div" if is_array[1]:
                return infix(first, "./", PRODUCT, args[1])
        if x.op in ALONG or x.op in MATRIX:
            return of_container(x.op, first)
        return self.elementwise(x, args)

    def _sliced(self, container: Code, key: Sequence[int | slice]) -> Code:
        subscripts = []
        for part in key:
            if isinstance(part, slice):
                subscripts.append(f"{part.start + 1}:{self.size(part.stop)}")
            else:
                subscripts.append(str(part + 1))
        # A transpose binds less tightly than an index.
        array = f"({container.text})" if container.text.endswith("'") else container.operand(ATOM)
        sliced = Code(f"{array}[{listed(*subscripts)}]")
        is_row_vector = isinstance(key[0], int)
        return _transposed(sliced) if is_row_vector else sliced

    def _element_operation(self, x: Expr, index: Index) -> Code:
        """Print the outermost operation of ``x``, for one element of its result."""
        source = x.args[0]
        match x.op:
            case "broadcast":
                return self.element(source, index)
            case "transpose":
                return self.element(source, [index[x.detail.index(i)] for i in range(x.ndim)])
            case "reshape":
                return self.element(source, self._index_before_reshaping(x, index))
            case "index":
                return self.element(source, self._index_before_indexing(x, index))
            case "dot":
                return call("dot_product", *map(self.container, x.args))
            case "det" | "logdet":
                return of_container(x.op, self.container(source))
            case "native":
                return native_call(x, self._arguments_of_one_draw(x, index))
        if x.op in REDUCTIONS:
            return of_container(x.op, self.row(source, index, integer=x.integer))

        args = [self.element(arg, index) for arg in x.args]
        if x.op == "where":
            test, yes, no = args
            if not source.integer:  # a condition must be an integer
                test = Code(f"{test.operand(SUM)} != 0", AND)
            return Code(f"{test.operand(OR)} ? {yes.operand(OR)} : {no.operand(OR)}", CHOICE)
        if x.op in ("mul", "div") and not x.integer and all(arg.integer for arg in x.args):
            # Stan would divide two integers as integers, and their product could overflow.
            args[0] = _as_real(args[0])
        if x.op in ("maximum", "minimum") and x.integer:
            return call("max" if x.op == "maximum" else "min", *args)
        return self.elementwise(x, args)

    def _arguments_of_one_draw(self, x: Expr, index: Index) -> list[Code]:
        printed = []
        for arg, rank, integer in zip(x.args, x.detail.ranks, x.detail.integers):
            if rank == 0:
                printed.append(self.element(arg, index))
            elif rank == 1:
                printed.append(self.row(arg, index, integer=integer))
            else:
                printed.append(self.container(arg))
        return printed

    def _index_before_indexing(self, x: Expr, index: Index) -> list[Code]:
        """Return where an element of an ``index`` node lies in the array that is indexed."""
        counters = iter(index)
        vectors = iter(x.args[1:])
        shared = None  # all vectors of positions run along one axis of the result
        key = []
        for part in x.detail:
            if isinstance(part, slice):
                key.append(plus(next(counters), part.start))
            elif part is not None:
                key.append(Code(str(part + 1)))
            else:
                if shared is None:
                    shared = next(counters)
                vector = next(vectors)
                if vector.op == "arange":
                    key.append(shared)
                else:
                    key.append(plus(self.element(vector, [shared]), 1))
        return key

    def _index_before_reshaping(self, x: Expr, index: Index) -> list[Code]:
        """Return the index into the source of a ``reshape`` that has the same row-major place."""
        before = x.args[0].shape
        after = x.shape
        if [n for n in before if n != 1] == [n for n in after if n != 1]:
            counters = (i for i, n in zip(index, after) if n != 1)
            return [ONE if n == 1 else next(counters) for n in before]

        place = index[0]
        for i, n in zip(index[1:], after[1:]):
            passed = infix(plus(place, -1), "*", PRODUCT, Code(self.size(n)))
            place = infix(passed, "+", SUM, i)
        if len(before) == 1:
            return [place]
        offset = plus(place, -1).operand(ATOM)
        strides = [prod(before[axis + 1 :]) for axis in range(len(before))]
        return [
            Code(f"({offset} %/% {stride}) % {n} + 1", SUM) for stride, n in zip(strides, before)
        ]


def native_call(x: Expr, args: list[Code]) -> Code:
    """Print a call to one of Stan's distributions, given its printed value and parameters."""
    for arg, needs_integers in zip(x.args, x.detail.integers):
        if needs_integers and not arg.integer:
            raise Untranslatable(f"a {x.detail.family.name} with a count that is not an integer")
    suffix = "lpmf" if x.detail.is_mass else DENSITY_SUFFIXES[x.detail.kind]
    value, *parameters = args
    return Code(f"{x.detail.name}_{suffix}({value.text} | {listed(*parameters)})")


def of_container(op: str, container: Code) -> Code:
    """Print a function of a whole vector or matrix."""
    return call(RENAMED.get(op, op), container)


def subscripted(name: str, index: Index) -> Code:
    """Print ``name[index]``, or the name alone if the index is empty."""
    return Code(f"{name}[{listed(*index)}]" if index else name)


def plus(x: Code, n: int) -> Code:
    """Print ``x + n`` as simply as it can be written."""
    if n == 0:
        return x
    if x.text.isdigit():
        return Code(str(int(x.text) + n))
    return infix(x, "+" if n > 0 else "-", SUM, Code(str(abs(n))))


def _aligned(index: Index, shape: Shape) -> list[Code]:
    """Turn an index into the result of broadcasting into one into an operand of this shape."""
    last_axes = index[len(index) - len(shape) :]
    return [ONE if n == 1 else i for i, n in zip(last_axes, shape)]


def _transposed(x: Code) -> Code:
    return Code(f"{x.operand(ATOM)}'")


def _as_real(integer: Code) -> Code:
    if integer.text.isdigit():
        return Code(f"{integer.text}.0")
    return infix(Code("1.0"), "*", PRODUCT, integer)
