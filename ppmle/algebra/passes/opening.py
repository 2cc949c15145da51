"""Shows what is inside loops and differential equations, to passes that read an expression's form.

The result has the same operations on the same arguments, but in general not the same value.
"""

from collections.abc import Sequence

import numpy as np

from ppmle.algebra.loops.recursion import Recursion, before_each_step
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.rebuilding import rebuild
from ppmle.algebra.views import broadcast, concat, reshape

_CLOSED = ("loop", "map", "ode")


def opened(outputs: Sequence[Node], *, steps: int | None = None) -> list[Node]:
    """Put each loop's body in its place, for all the rows at once.

    By default a body reads the loop's own history, and so has its true value. With ``steps``, it
    is applied that many times to the initial state, and no loop is left; and a differential
    equation becomes one step of Euler's method.
    """
    order = walk(outputs)
    if not any(node.op in _CLOSED for node in order):
        return list(outputs)
    new: dict[Node, Node] = {}
    for node in order:
        args = [new.get(x, x) for x in node.args]
        if node.op == "loop":
            new[node] = _opened_loop(node, args, steps)
        elif node.op == "map":
            rows = Recursion(node.shape[0])
            inside = opened([node.attr.output], steps=steps)
            new[node] = rows.over_time(node.attr.at(rows.inputs(node.attr, args), inside))[0]
        elif node.op == "ode" and steps is not None:
            new[node] = _euler_step(node, args[0])
        elif any(x in new for x in node.args):
            new[node] = rebuild(node, args)
    return [new.get(x, x) for x in outputs]


def _opened_loop(node: Node, args: list[Node], steps: int | None) -> Node:
    body = node.attr
    inside = opened([body.output], steps=steps)
    rows = Recursion(node.shape[0] - 1)
    others = rows.inputs(body, args)[1:]
    state = args[0]
    if steps is None:
        state = rows.row(before_each_step(rebuild(node, args), backwards=body.backwards))
    for _ in range(steps or 1):
        (state,) = body.at([state, *others], inside)
    parts = [args[0], *rows.over_time([state])]
    return reshape(concat(parts[::-1] if body.backwards else parts), node.shape)


def _euler_step(node: Node, x: Node) -> Node:
    system = node.attr
    start, *later = system.times
    middle = constant(np.mean(later))
    return broadcast(system.euler_step(x, middle, middle - start), node.shape)
