"""Finds the coordinates that choose between branches, and so may make corners or steps."""

from collections.abc import Container

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.opening import at_any_state, at_every_step
from ppmle.algebra.primitives.primitive import PRIMITIVES, Switch
from ppmle.algebra.program import evaluate
from ppmle.core.likelihood import Array


def coordinates_in(nodes: list[Node], u: Node, stop: Container[Switch] = ()) -> Array:
    """Mark the coordinates (p,) that the nodes read, other than through switches of some kinds."""
    everything = walk(nodes)
    picks = {x for x in everything if x.op == "take" and x.args[0] is u and not x.args[1].symbols}
    switches = {x for x in everything if _switch(x) in stop}
    is_read = np.zeros(u.size, bool)
    for node in walk(nodes, picks | switches):
        if node is u:
            is_read[:] = True
        elif node in picks:
            (index,) = evaluate([node.args[1]], {})
            is_read[index.astype(int)] = True
    return is_read


def nonsmooth_coordinates(total: Node, u: Node) -> Array:
    """Mark the coordinates (p,) in a corner, or in a step that can differ from row to row."""
    switches = _switches(total, u, (Switch.CORNER, Switch.STEP))
    return coordinates_in([x for x in switches if x.size > 1 or _switch(x) is Switch.CORNER], u)


def stepped_coordinates(total: Node, u: Node) -> Array:
    """Mark the coordinates (p,) that only choose branches, so that their gradient is zero."""
    has_gradient = coordinates_in(at_any_state([total]), u, stop=(Switch.STEP, Switch.POINT))
    return coordinates_in([total], u) & ~has_gradient


def step_nodes(total: Node, u: Node) -> list[Node]:
    """List the inequalities and the other step functions that depend on the coordinates."""
    return _switches(total, u, (Switch.STEP,))


def _switch(node: Node) -> Switch:
    return PRIMITIVES[node.op].switch


def _switches(total: Node, u: Node, kinds: Container[Switch]) -> list[Node]:
    nodes = walk(at_every_step([total]))
    return [node for node in nodes if _switch(node) in kinds and u.symbols <= node.symbols]
