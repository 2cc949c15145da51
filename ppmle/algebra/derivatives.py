"""Forward and reverse derivatives. Each is an expression, so they compose to any order.

A run of elementwise operations is differentiated as one: its derivative in each of the few arrays
that enter it is itself elementwise. (Griewank and Walther, Evaluating Derivatives, 2008, call this
preaccumulation.) That keeps a batch of directions out of the per-row work, and keeps whatever an
unselected branch of ``where`` holds out of the result.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES, ArrayPrimitive, Slopes, Tangents
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.reductions import total, total_to
from ppmle.algebra.views import broadcast, concat, scatter

# A run that more arrays enter than this is cut, since each costs a pass over the rows.
_MOST_ENTRIES = 8
# The step of a fourth-order difference, relative to the input: about the fifth root of epsilon.
_RELATIVE_STEP = 1e-3
# An input nearer to zero than this is stepped as if it had this size.
_SMALLEST_SIZE = 1e-3

_ZERO = constant(0.0)
_ONE = constant(1.0)


def slopes(order: Sequence[Node], wrt: Iterable[Node], *, fuse: bool = True) -> dict[Node, Slopes]:
    """Find the nodes that vary with ``wrt``, and differentiate the elementwise ones.

    Parameters
    ----------
    order
        The nodes, each after its arguments.
    wrt
        The nodes that are varied.
    fuse
        Whether to join elementwise operations into runs. If not, each is a run of its own.

    Returns
    -------
    dict
        For each elementwise node that varies, its derivatives in the arrays that enter its run.
        The other nodes that vary, and ``wrt`` themselves, map to an empty dict.
    """
    found: dict[Node, Slopes] = {node: {} for node in wrt}
    for node in order:
        if node in found or node.boolean:
            continue
        varying = [k for k, arg in enumerate(node.args) if arg in found]
        if not varying:
            continue
        primitive = PRIMITIVES[node.op]
        if isinstance(primitive, ArrayPrimitive):
            if any(k not in primitive.indices for k in varying):
                found[node] = {}
            continue
        inner: dict[int, Slopes] = {}
        for k in varying:
            arg = node.args[k]
            same_run = fuse and 1 < arg.size == node.size and 0 < len(found[arg]) <= _MOST_ENTRIES
            inner[k] = found[arg] if same_run else {arg: _ONE}
        own = {x: slope for x, slope in primitive.chain(node, inner).items() if slope.number != 0}
        if own:
            found[node] = own
    return found


class _ForwardPass:
    """The tangents found so far, which are the ``Tangents`` that a ``jvp`` rule is given.

    That of an elementwise node is formed only on request, since a sum can often do without it.
    """

    def __init__(self, order: Sequence[Node], seeds: Mapping[Node, Node], fuse: bool) -> None:
        self._slopes = slopes(order, seeds, fuse=fuse)
        self._tangents = dict(seeds)
        self._fuse = fuse

    def visit(self, node: Node) -> None:
        """Differentiate a node that varies, once its arguments have been visited."""
        primitive = PRIMITIVES[node.op]
        if isinstance(primitive, ArrayPrimitive):
            self._tangents[node] = primitive.jvp(node, self)
        else:
            # Forming these in order keeps ``of`` from recursing down a long series.
            for entry in self._slopes[node]:
                self.of(entry)

    def varies(self, x: Node) -> bool:
        """Whether ``x`` can have a derivative other than zero."""
        return x in self._slopes

    def of(self, x: Node) -> Node:
        """Return the derivative of ``x``, in its shape."""
        if x not in self._tangents:
            terms = [slope * self._tangents[y] for y, slope in self._slopes.get(x, {}).items()]
            self._tangents[x] = broadcast(reduce(add, terms, _ZERO), x.shape)
        return self._tangents[x]

    def of_sum(self, x: Node, factor: Node, axes: Sequence[int]) -> Node:
        """Return the sum of ``factor`` × the derivative of ``x``, with directions kept outside."""
        shape = np.broadcast_shapes(x.shape, factor.shape)
        ends_a_run = self._fuse and self._slopes[x] and x.size > 1
        entries = self._slopes[x] if ends_a_run else {x: _ONE}
        terms = [broadcast((factor * slope) * self.of(y), shape) for y, slope in entries.items()]
        return reduce(add, [total(term, axes) for term in terms])


def forward(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], *, fuse: bool = True
) -> list[Node]:
    """Return the derivatives of ``outputs`` as each key of ``tangents`` moves along its value.

    With ``fuse=False`` the direction is carried through every operation. That is slower, but stays
    accurate along a direction in which large effects of several parameters nearly cancel.
    """
    order = walk(outputs, tangents)
    found = _ForwardPass(order, tangents, fuse)
    for node in order:
        if found.varies(node) and node not in tangents:
            found.visit(node)
    return [found.of(output) for output in outputs]


def reverse(weighted: Sequence[tuple[Node, Node]], wrt: Sequence[Node]) -> list[Node]:
    """Return the gradients in ``wrt`` of the sum of weight × output, with the weights fixed.

    ``weighted`` holds pairs of an output and its weight, which broadcasts to it.
    """
    stop = set(wrt)
    order = walk([output for output, _ in weighted], stop)
    local = slopes(order, wrt)
    parts: dict[Node, list[Node]] = defaultdict(list)
    for output, weight in weighted:
        parts[output].append(broadcast(weight, output.shape))
    for node in reversed(order):
        if node in stop or node not in local or node not in parts:
            continue
        weight = _add_up(parts.pop(node), node)
        primitive = PRIMITIVES[node.op]
        if isinstance(primitive, ArrayPrimitive):
            wanted = _differentiated(node, primitive, local)
            for k, part in zip(wanted, primitive.vjp(node, wanted, weight)):
                parts[node.args[k]].append(part)
        else:
            for x, slope in local[node].items():
                parts[x].append(total_to(weight * slope, x.shape))
    return [_add_up(parts[x], x) for x in wrt]


def _differentiated(node: Node, primitive: ArrayPrimitive, varying: Container[Node]) -> list[int]:
    """List the positions of the arguments that vary and are not indices."""
    return [k for k, x in enumerate(node.args) if x in varying and k not in primitive.indices]


def _add_up(parts: list[Node], node: Node) -> Node:
    """Add the parts of a gradient; those that each fill a few places are scattered together."""
    sparse = [part for part in parts if part.op == "scatter" and part.args[0].size < part.size]
    if len(sparse) > 1:
        values = concat([part.args[0] for part in sparse])
        places = concat([part.args[1] for part in sparse])
        joined = set(sparse)
        parts = [part for part in parts if part not in joined]
        parts.append(scatter(values, places, node.shape))
    return reduce(add, parts, constant(0.0, node.shape))


def gradient(output: Node, wrt: Node) -> Node:
    """Return the gradient of the sum of ``output``."""
    return reverse([(output, _ONE)], [wrt])[0]


def vjp(node: Node, wanted: Sequence[int], weight: Node) -> list[Node]:
    """Return the gradients of the sum of ``weight`` × ``node`` in some of its own arguments.

    The node must not be elementwise. ``wanted`` holds the arguments' positions.
    """
    primitive = PRIMITIVES[node.op]
    assert isinstance(primitive, ArrayPrimitive)
    return primitive.vjp(node, wanted, weight)


def transposed_vjp(node: Node, tangents: Mapping[int, Node]) -> Node:
    """Return J v from the node's rule for Jᵀ w, given v for some arguments, by position.

    Jᵀ w is linear in w, so the gradient of vᵀ Jᵀ w in w is J v, at any w.
    """
    weight = symbol(f"cotangent {id(node)}", node.shape)
    products = vjp(node, list(tangents), weight)
    result = reverse(list(zip(products, tangents.values())), [weight])
    return substitute(result, {weight: constant(0.0, node.shape)})[0]


def jvp_from_vjp(node: Node, tangents: Tangents) -> Node:
    """Serve as the ``jvp`` rule of an operation that has only a ``vjp`` rule, and no indices."""
    varying = {k: tangents.of(x) for k, x in enumerate(node.args) if tangents.varies(x)}
    return transposed_vjp(node, varying)


def central_difference(shifted: Callable[[int], Node]) -> Node:
    """Return 12 h f'(x), to fourth order in the step h, where ``shifted(k)`` is f(x + k h)."""
    return 8.0 * (shifted(1) - shifted(-1)) - (shifted(2) - shifted(-2))


def difference_step(x: Node) -> Node:
    """Return a step h for each element of ``x``, which is held fixed in any further derivative."""
    return apply("frozen", _RELATIVE_STEP * apply("maximum", apply("abs", x), _SMALLEST_SIZE))
