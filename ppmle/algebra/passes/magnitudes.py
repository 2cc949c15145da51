"""Dimensional analysis: the size that each coordinate must have, in whatever units the data are.

In ``a * exp(-b * x)``, b must be about 1 / x, and if that is subtracted from y then a is about y.
In general the terms of a sum have the same size, and the argument of a transcendental function is
about 1. The logarithm of a node's size is linear in those of the coordinates, so each such remark
is one linear equation. They are solved by least squares. The result only suggests starts, so it may
be rough.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.evaluation import Data
from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.opening import at_second_step
from ppmle.algebra.program import evaluate
from ppmle.core.likelihood import Array

_MOST_OFFSETS = 6
_THINNED_SIZE = 5000  # values of a long column: plenty for a rough size
_EPSILON = 1e-4  # a smaller number in a formula is there to keep something off zero
_WEAK = 0.01  # the weight of a remark that should count only where there is no other

# The size of the result, as a power of each argument's.
_POWERS = {
    "mul": (1, 1),
    "times": (1, 1),
    "inner": (1, 1),
    "matmul": (1, 1),
    "div": (1, -1),
    "solve": (-1, 1),
    "square": (2,),
    "sqrt": (0.5,),
    "cholesky": (0.5,),
}
_LIKE_FIRST = {"neg", "abs", "frozen", "sum", "cumsum", "max"}
_LIKE_FIRST |= {"reshape", "broadcast", "transpose", "take", "scatter"}
_LIKE_ALL = {"add", "sub", "maximum", "minimum", "mod", "concat", "where", "ge", "gt"}
_ANY_SIZE = {"sign", "floor", "ceil", "trunc", "rint", "float", "opaque", "map"}


@dataclass(frozen=True)
class Offset:
    """Coordinates that are subtracted from an array of data, as a mean or a peak's position is.

    Attributes
    ----------
    values
        The data, thinned if they are many.
    is_covariate
        Whether they are constants, and not observed values.
    """

    coordinates: Array
    values: Array
    is_covariate: bool


@dataclass(frozen=True)
class Magnitudes:
    """The ``sizes`` (p,), and the power (p, K) in each of the spread of each of K ``offsets``."""

    sizes: Array
    offsets: list[Offset]
    powers: Array


def thinned(array: Array) -> Array:
    """Return the finite values of an array, or an even sample of them."""
    values = array.flat[:: max(array.size // _THINNED_SIZE, 1)]
    return values[np.isfinite(values)].astype(float)


@np.errstate(all="ignore")
def magnitudes(outputs: Sequence[Node], u: Node, data: Data) -> Magnitudes:
    """Analyse the log-densities ``outputs`` of one data set."""
    analysis = _Analysis(u, data)
    for node in walk(at_second_step(outputs)):
        if u.symbols <= node.symbols:
            analysis.visit(node)
    equations = np.reshape(list(analysis.equations.values()), (-1, len(analysis.one)))
    solution = np.linalg.lstsq(equations[:, : u.size], -equations[:, u.size :])[0]
    return Magnitudes(np.exp(solution[:, 0]), analysis.offsets, solution[:, 1:])


class _Analysis:
    """The size of each node, as a *form*: the coefficients of a linear function.

    Its arguments are the log sizes of the p coordinates, the number 1, and for each offset the log
    of a factor on its spread. An equation is a form that should be zero.
    """

    def __init__(self, u: Node, data: Data) -> None:
        self.u = u
        self.data = data
        self.one = np.zeros(u.size + 1 + _MOST_OFFSETS)
        self.forms: dict[Node, Array] = {}
        self.picked: dict[Node, Array] = {}  # the coordinates that a node merely picks out of u
        self.equations: dict[bytes, Array] = {}
        self.offsets: list[Offset] = []

    def visit(self, node: Node) -> None:
        """Find the form of a node that depends on the coordinates, once its arguments have one."""
        picked = self._picked(node)
        if picked is None:
            self.forms[node] = self._result(node)
        else:
            self.picked[node] = picked
            self.forms[node] = np.bincount(picked, minlength=len(self.one)) / max(len(picked), 1)

    def _picked(self, node: Node) -> Array | None:
        if node is self.u:
            return np.arange(node.size)
        source = self.picked.get(node.args[0])
        if source is not None and node.op in ("reshape", "broadcast", "transpose"):
            return source
        if source is not None and node.op == "take" and node.symbols == self.u.symbols:
            is_plain = not any(index.symbols for index in node.args[1:])
            if is_plain:
                (positions,) = evaluate([node], {self.u: np.arange(self.u.size, dtype=float)})
                return np.unique(positions).astype(int)
        return None

    def _result(self, node: Node) -> Array:
        args = node.args
        if node.op in _POWERS:
            return np.dot(_POWERS[node.op], [self._form(x) for x in args])
        if node.op in _LIKE_FIRST:
            return self._form(args[0])
        if node.op in _LIKE_ALL:
            return self._balanced(node)
        if node.op == "pow" and args[1].number is not None:
            return args[1].number * self._form(args[0])
        if node.op == "pow":
            self._equate(self._form(args[1]), self.one)
            return self._form(args[0])
        if node.op not in _ANY_SIZE and not node.boolean:
            for x in args:
                self._equate(self._form(x), self.one, _WEAK if node.op == "log" else 1.0)
        return self.one

    def _balanced(self, node: Node) -> Array:
        """Equate the sizes of a node's arguments, and return its own."""
        args = [x for x in node.args if not x.boolean and self._has_size(x)]
        if not args:
            return self.one
        args.sort(key=lambda x: x in self.forms)  # the data first
        first = args[0]
        if node.op == "sub" and len(args) == 2 and first not in self.forms:
            return self._residual(first, args[1])
        for x in args[1:]:
            self._equate(self._form(x), self._form(first))
        return self._form(first)

    def _residual(self, known: Node, unknown: Node) -> Array:
        """Return the form of a difference from the data, which is about their spread."""
        values = self._values(known)
        inner = unknown.args[0] if unknown.op == "broadcast" else unknown
        if inner.op == "log":
            self._equate(self._form(inner.args[0]), self._constant(np.exp(values.mean())))
        else:
            self._equate(self._form(unknown), self._constant(_root_mean_square(values)))
        spread = _root_mean_square(values - values.mean())
        if not np.ptp(values) > 0:
            return self._form(known)
        form = self._constant(spread)
        if unknown in self.picked and len(self.offsets) < _MOST_OFFSETS:
            form[self.u.size + 1 + len(self.offsets)] = 1.0
            self.offsets.append(Offset(self.picked[unknown], values, not known.symbols))
        return form

    def _has_size(self, x: Node) -> bool:
        if x.number is not None:
            return _EPSILON < abs(x.number) < np.inf
        return x in self.forms or bool(self._values(x).any())

    def _values(self, x: Node) -> Array:
        return thinned(np.asarray(self.data[[x]][0]))

    def _form(self, x: Node) -> Array:
        if x in self.forms:
            return self.forms[x]
        if x.boolean or x.op == "log":  # a change of units only shifts a logarithm
            return self.one
        return self._constant(_root_mean_square(self._values(x)))

    def _constant(self, size: float) -> Array:
        form = self.one.copy()
        form[self.u.size] = np.log(size) if 0 < size < np.inf else 0.0
        return form

    def _equate(self, form: Array, other: Array, weight: float = 1.0) -> None:
        equation = weight * (form - other)
        if equation[: self.u.size].any() and np.isfinite(equation).all():
            self.equations[equation.tobytes()] = equation


def _root_mean_square(values: Array) -> float:
    largest = np.abs(values).max(initial=0.0)
    return largest * np.sqrt(np.mean((values / largest) ** 2)) if largest else 0.0
