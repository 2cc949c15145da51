"""Forward and reverse derivatives. Each is an expression, so they compose to any order.

A run of elementwise operations is differentiated as one: its derivative in each of the few arrays
that enter it is itself elementwise. That keeps a batch of directions out of the per-row work, and
keeps whatever an unselected branch of ``where`` holds out of the result.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np

from ppmle.algebra.arithmetic import apply, number, where
from ppmle.algebra.kernels import ELEMENTWISE
from ppmle.algebra.node import Node, constant, symbol, walk
from ppmle.algebra.partials import partial_derivative
from ppmle.algebra.rebuilding import rebuild, substitute
from ppmle.algebra.reductions import cumsum, matmul, total, total_to
from ppmle.algebra.views import broadcast, concat, reshape, scatter, swap, take, transpose

Slopes = dict[Node, Node]

LINEAR = frozenset({"reshape", "broadcast", "transpose", "take", "scatter", "sum", "cumsum"})
# A run that more arrays enter than this is cut, since each costs a pass over the rows.
_MOST_ENTRIES = 8
_ZERO = constant(0.0)


def slopes(order: Sequence[Node], wrt: Iterable[Node], *, fuse: bool = True) -> dict[Node, Slopes]:
    """For each node that varies with ``wrt``, its derivatives in the arrays that enter its run.

    Other operations than the elementwise ones, and ``wrt`` themselves, map to an empty dict.
    """
    found: dict[Node, Slopes] = {node: {} for node in wrt}
    for node in order:
        moving = [i for i, arg in enumerate(node.args) if arg in found]
        if node in found or not moving or node.boolean:
            continue
        if node.op not in ELEMENTWISE:
            if node.op not in ("take", "scatter") or moving[0] == 0:
                found[node] = {}
            continue
        entries: dict[int, Slopes] = {}
        for i in moving:
            arg = node.args[i]
            joins = fuse and 1 < arg.size == node.size and 0 < len(found[arg]) <= _MOST_ENTRIES
            entries[i] = found[arg] if joins else {arg: constant(1.0)}
        if own := _chain(node, entries):
            found[node] = own
    return found


def _chain(node: Node, entries: dict[int, Slopes]) -> Slopes:
    own: Slopes = {}
    if node.op == "where":
        a, b = entries.get(1, {}), entries.get(2, {})
        own = {x: where(node.args[0], a.get(x, _ZERO), b.get(x, _ZERO)) for x in {**a, **b}}
    else:
        for i, inner in entries.items():
            outer = partial_derivative(node, i)
            for x, slope in inner.items():
                own[x] = own.get(x, _ZERO) + outer * slope
    return {x: slope for x, slope in own.items() if slope.number != 0}


def _shares(node: Node) -> Node:
    """Return the derivative of a maximum or a log-sum-exp in each element under it."""
    x = node.args[0]
    if node.op == "logsumexp":
        return apply("exp", x - node)
    tied = number(apply("eq", x, node))
    return tied / total(tied, node.attr)


def forward(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], *, fuse: bool = True
) -> list[Node]:
    """Return the derivatives of ``outputs`` as each key of ``tangents`` moves along its value.

    With ``fuse=False`` the direction is carried through every operation. That is slower, but stays
    accurate along a direction in which large effects of several parameters nearly cancel.
    """
    order = walk(outputs, tangents)
    local = slopes(order, tangents, fuse=fuse)
    moved = dict(tangents)

    def tangent(node: Node) -> Node:
        if node not in moved:
            terms = [slope * moved[x] for x, slope in local.get(node, {}).items()]
            moved[node] = broadcast(reduce(add, terms, _ZERO), node.shape)
        return moved[node]

    def summed(x: Node, factor: Node, node: Node) -> Node:
        """Differentiate sum(factor x) in x, with each direction kept outside the sum if it can."""
        shape = np.broadcast_shapes(x.shape, factor.shape)
        entries = local[x] if fuse and local[x] and x.size > 1 else {x: constant(1.0)}
        terms = [broadcast((factor * slope) * tangent(e), shape) for e, slope in entries.items()]
        return reduce(add, [total(term, node.attr) for term in terms])

    for node in order:
        if node not in local or node in tangents:
            continue
        args = node.args
        if node.op in ELEMENTWISE:
            for entry in local[node]:
                tangent(entry)
        elif node.op in ("sum", "max", "logsumexp"):
            moved[node] = summed(
                args[0], constant(1.0) if node.op == "sum" else _shares(node), node
            )
        elif node.op == "inner":
            pairs = (args, args[::-1])
            moved[node] = reduce(add, [summed(x, other, node) for x, other in pairs if x in local])
        elif node.op in LINEAR:
            moved[node] = rebuild(node, [tangent(args[0]), *args[1:]])
        elif node.op == "concat":
            moved[node] = concat([tangent(arg) for arg in args])
        elif node.op == "matmul":
            moved[node] = matmul(tangent(args[0]), args[1]) + matmul(args[0], tangent(args[1]))
        else:
            moved[node] = _transposed(
                node, {i: tangent(x) for i, x in enumerate(args) if x in local}
            )
    return [tangent(output) for output in outputs]


def _transposed(node: Node, tangents: dict[int, Node]) -> Node:
    """Get an opaque operation's forward derivative from its reverse one, which is linear."""
    weight = symbol(f"cotangent {id(node)}", node.shape)
    pulled = [(pull(node, i, weight), tangent) for i, tangent in tangents.items()]
    return substitute(reverse(pulled, [weight]), {weight: constant(0.0, node.shape)})[0]


def pull(node: Node, position: int, weight: Node) -> Node:
    """Carry the derivative of something in ``node`` back to one of its arguments."""
    x, op = node.args[position], node.op
    if op == "reshape":
        return reshape(weight, x.shape)
    if op == "broadcast":
        return total_to(weight, x.shape)
    if op == "transpose":
        return transpose(weight, np.argsort(node.attr).tolist())
    if op == "take":
        return scatter(weight, node.args[1], x.shape)
    if op == "scatter":
        return take(weight, node.args[1])
    if op == "concat":
        return take(weight, sum(arg.size for arg in node.args[:position]) + np.arange(x.size))
    if op in ("sum", "all"):
        return broadcast(weight, x.shape)
    if op == "inner":
        other = node.args[1 - position]
        return total_to(
            broadcast(weight * other, np.broadcast_shapes(x.shape, other.shape)), x.shape
        )
    if op in ("max", "logsumexp"):
        return weight * _shares(node)
    if op == "cumsum":
        return cumsum(weight, node.attr[0], backwards=not node.attr[1])
    if op == "matmul":
        a, b = node.args
        return total_to(matmul(swap(a), weight) if position else matmul(weight, swap(b)), x.shape)
    return node.attr.pull(node, position, weight)


def reverse(weighted: Sequence[tuple[Node, Node]], wrt: Sequence[Node]) -> list[Node]:
    """Return the gradients in ``wrt`` of the sum of weight × output, with the weights held."""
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
        for x, slope in local[node].items():
            parts[x].append(total_to(weight * slope, x.shape))
        if node.op == "concat":  # in one pass, since a time series may have thousands of parts
            ends = np.cumsum([arg.size for arg in node.args])
            for x, end in zip(node.args, ends):
                parts[x].append(take(weight, np.arange(end - x.size, end)))
        elif node.op not in ELEMENTWISE:
            for i, x in enumerate(node.args[:1] if node.op in LINEAR else node.args):
                if x in local:
                    parts[x].append(pull(node, i, weight))
    return [_add_up(parts[x], x) for x in wrt]


def _add_up(parts: list[Node], node: Node) -> Node:
    """Add the parts; those that each fill a few places are scattered together."""
    sparse = [p for p in parts if p.op == "scatter" and p.args[0].size < p.size]
    if len(sparse) > 1:
        values, places = (concat([p.args[k] for p in sparse]) for k in (0, 1))
        joined = set(sparse)
        parts = [p for p in parts if p not in joined] + [scatter(values, places, node.shape)]
    return reduce(add, parts, constant(0.0, node.shape))


def gradient(output: Node, wrt: Node) -> Node:
    """Return the gradient of the sum of ``output``."""
    return reverse([(output, constant(1.0))], [wrt])[0]
