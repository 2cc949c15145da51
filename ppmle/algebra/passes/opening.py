"""Shows what is inside loops and differential equations, to passes that read an expression's form.

Each loop's body is put in its place, for all the rows at once. The three ways differ in the state
that the body is given, and only the first keeps the expression's value.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ppmle.algebra.loops.recursion import Recursion, before_each_step, fresh_symbol
from ppmle.algebra.node import Node, constant, walk
from ppmle.algebra.rebuilding import rebuild
from ppmle.algebra.views import broadcast, concat, reshape

# From a loop, its rows and its body as a function of the state, the state before each step.
State = Callable[[Node, Recursion, Callable[[Node], Node]], Node]


def at_every_step(outputs: Sequence[Node]) -> list[Node]:
    """Give each body the loop's own history."""

    def state(loop: Node, rows: Recursion, step: Callable[[Node], Node]) -> Node:
        return rows.row(before_each_step(loop, backwards=loop.attr.backwards))

    return _opened(outputs, state)


def at_any_state(outputs: Sequence[Node]) -> list[Node]:
    """Give each body an unknown state, so that the arguments show only as the body reads them.

    The state depends on the first one, which a reader of only the last step would otherwise lose.
    """

    def state(loop: Node, rows: Recursion, step: Callable[[Node], Node]) -> Node:
        return loop.args[0] + fresh_symbol(loop.args[0].shape)

    return _opened(outputs, state)


def at_second_step(outputs: Sequence[Node]) -> list[Node]:
    """Give each body the state that one step leaves. An equation takes one step by Euler."""
    return _opened(outputs, lambda loop, rows, step: step(loop.args[0]), equations=True)


def _opened(outputs: Sequence[Node], state: State, *, equations: bool = False) -> list[Node]:
    new: dict[Node, Node] = {}
    for original in walk(outputs):
        node = original
        if any(x in new for x in node.args):
            node = rebuild(node, [new.get(x, x) for x in node.args])
        if original.op == node.op and node.op in ("loop", "map"):
            (inside,) = _opened([node.attr.output], state, equations=equations)
            node = _loop(node, inside, state) if node.op == "loop" else _map(node, inside)
        elif original.op == node.op == "ode" and equations:
            start, *later = node.attr.times
            middle = constant(np.mean(later))
            node = broadcast(node.attr.euler_step(node.args[0], middle, middle - start), node.shape)
        if node is not original:
            new[original] = node
    return [new.get(x, x) for x in outputs]


def _map(node: Node, inside: Node) -> Node:
    rows = Recursion(node.shape[0])
    return rows.over_time(node.attr.at(rows.inputs(node.attr, node.args), [inside]))[0]


def _loop(node: Node, inside: Node, state: State) -> Node:
    body = node.attr
    rows = Recursion(node.shape[0] - 1)
    others = rows.inputs(body, node.args)[1:]

    def step(before: Node) -> Node:
        return body.at([before, *others], [inside])[0]

    parts = [node.args[0], *rows.over_time([step(state(node, rows, step))])]
    return reshape(concat(parts[::-1] if body.backwards else parts), node.shape)
