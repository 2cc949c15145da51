"""How much of an expression's value is rounding error: a first-order running error analysis.

Each operation adds an independent relative error to its result, and passes on the errors of its
arguments by its primitive's ``rounding`` rule. Variances are carried in place of the worst-case
bounds of Higham (Accuracy and Stability of Numerical Algorithms, 2002, section 3.3), which over
thousands of rows are far too large.

An error that reaches a node by two paths is counted as two independent ones. That is cheap, but
overstates an error that cancels. Beneath an operation that magnifies errors the overstatement would
swamp all else, so two kinds of cancellation are recognised there. Covariance kernels need both.

- The error of an array with several readers is traced, with its sign, through the elementwise
  operations that follow. That of a small distance r cancels in the Matérn kernel (1 + r) exp(-r).
- Inexact operands that give exactly zero are taken to have been rounded alike, as they are in a
  point's squared distance from itself, x² + x² - 2 x x.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.primitives.primitive import (
    PRIMITIVES,
    ArrayPrimitive,
    ElementwisePrimitive,
    Slopes,
)
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import EPS

ONE_ROUNDING = EPS / 4  # about the standard deviation of one relative rounding error
# No more errors than this are traced through one node, since each costs a pass over its elements.
_MOST_TRACED = 8


def rounding_error(output: Node, varying: Node) -> Node:
    """Return the standard deviation of the error in each element of ``output``.

    Only the part that changes with the symbol ``varying`` is counted. The rest is the same at
    every point, and so cannot mislead a search.
    """
    return ONE_ROUNDING * apply("sqrt", inherited_variance(output, {varying: constant(0.0)}))


def inherited_variance(output: Node, given: Mapping[Node, Node]) -> Node:
    """Return the variance of the error, given that of each symbol which varies.

    The unit is such that rounding x once gives x².
    """
    varying = frozenset().union(*(x.symbols for x in given))
    # A truth value has no rounding error, so whatever only a test reads need not be analysed.
    tests = {node for node in walk([output]) if node.boolean}
    order = [x for x in walk([output], tests) if not x.boolean and varying & x.symbols]
    errors = _Errors(_magnified(order), given)
    for node in order:
        errors.visit(node)
    return errors.variance(output)


def _magnified(order: Sequence[Node]) -> list[Node]:
    """List the nodes beneath the operations that magnify errors."""
    arguments: list[Node] = []
    for node in order:
        primitive = PRIMITIVES[node.op]
        if isinstance(primitive, ArrayPrimitive) and primitive.magnifies:
            arguments += node.args
    return walk(arguments)


class _Errors:
    """The error of each node: an untraced part, plus multiples of the errors of traced nodes."""

    def __init__(self, magnified: Sequence[Node], given: Mapping[Node, Node]) -> None:
        self._given = given
        self._magnified = set(magnified)
        readers = Counter(arg for node in magnified for arg in node.args)
        self._traced = {x for x, count in readers.items() if count > 1 and x.size > 1}
        self._untraced_variances: dict[Node, Node] = {}
        self._traced_variances: dict[Node, Node] = {}
        self._slopes: dict[Node, Slopes] = {}

    def visit(self, node: Node) -> None:
        """Find the error of a node, once its arguments have been visited."""
        primitive = PRIMITIVES[node.op]
        slopes: Slopes = {}
        if node in self._given:
            variance = self._given[node]
        elif isinstance(primitive, ArrayPrimitive):
            variance = primitive.rounding(node, [self.variance(x) for x in node.args])
        else:
            variance, slopes = self._through_elementwise(node, primitive)
        if not primitive.exact:
            variance = variance + apply("square", node)
        if len(slopes) > _MOST_TRACED:
            variance = self._with_traced(variance, slopes)
            slopes = {}
        if node in self._traced and variance.number != 0:
            self._traced_variances[node] = variance
            slopes[node] = constant(1.0)
        else:
            self._untraced_variances[node] = broadcast(variance, node.shape)
        if slopes:
            self._slopes[node] = slopes

    def variance(self, x: Node) -> Node:
        """Return the variance of the whole error of ``x``, in its shape."""
        return self._with_traced(self._untraced(x), self._slopes.get(x, {}))

    def _through_elementwise(
        self, node: Node, primitive: ElementwisePrimitive
    ) -> tuple[Node, Slopes]:
        """Return the untraced variance that a node inherits, and its slopes in traced nodes."""
        variance = primitive.rounding(node, [self._untraced(x) for x in node.args])
        inner = {k: self._slopes[x] for k, x in enumerate(node.args) if x in self._slopes}
        slopes = primitive.chain(node, inner)
        if node in self._magnified and sum(map(self._is_inexact, node.args)) > 1:
            is_zero = apply("eq", node, 0.0)
            variance = where(is_zero, 0.0, variance)
            slopes = {source: where(is_zero, 0.0, slope) for source, slope in slopes.items()}
        return variance, slopes

    def _is_inexact(self, x: Node) -> bool:
        return x in self._slopes or self._untraced(x).number != 0

    def _untraced(self, x: Node) -> Node:
        return self._untraced_variances.get(x) or constant(0.0, x.shape)

    def _with_traced(self, variance: Node, slopes: Slopes) -> Node:
        for source, slope in slopes.items():
            variance = variance + apply("square", slope) * self._traced_variances[source]
        return variance
