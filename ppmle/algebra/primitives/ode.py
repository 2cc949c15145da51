"""The primitive that solves a ``System`` of differential equations, which is its node's attribute.

Its one argument is the parameters (m,). Its value (times, blocks, n) is the solution and its
derivatives up to some order, so its own derivatives are blocks of the next order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.derivatives import central_difference, difference_step
from ppmle.algebra.node import Node, constant
from ppmle.algebra.primitives.common import every_element, first_argument, unbounded
from ppmle.algebra.primitives.mapping import as_batch, same_operation
from ppmle.algebra.primitives.primitive import ArrayPrimitive, Switch, Tangents, define
from ppmle.algebra.reductions import matmul
from ppmle.algebra.rounding import ONE_ROUNDING
from ppmle.algebra.views import concat, reshape, subscript, swap, take

# The solver's error is measured against a solution with the tolerance cut by this factor.
_STRICTER = 30
# A typical solution takes so many steps, besides one for each time, and so many iterations in each.
_STEPS = 50
_STEPS_WITH_SWITCHES = 300
_ITERATIONS = 5
_INSTRUCTION_COST = 10  # for all the stages, in additions of one element by NumPy
_ELEMENT_COST = 100  # of Newton's correction to one element of the state


def _jacobian(node: Node) -> Node:
    """Return the derivatives (elements of the node, m)."""
    system = node.attr
    higher = replace(system, order=system.order + 1)
    solution = higher.solution(node.args[0])
    place = {block: k for k, block in enumerate(higher.blocks)}
    columns = []
    for j, moves_a_switch in enumerate(system.moves_a_switch):
        if moves_a_switch:
            columns.append(_by_differences(node, j))
        else:
            raised = [place[tuple(sorted((*block, j)))] for block in system.blocks]
            columns.append(subscript(solution, np.s_[:, raised]))
    return swap(reshape(concat(columns), (len(columns), node.size)))


def _by_differences(node: Node, j: int) -> Node:
    (x,) = node.args
    spacing = take(difference_step(x), j)
    shift = spacing * np.eye(x.size)[j]
    return central_difference(lambda k: same_operation(node, x + k * shift)) / (12.0 * spacing)


def _times_vector(matrix: Node, vector: Node, shape: tuple[int, ...]) -> Node:
    return reshape(matmul(matrix, reshape(vector, (vector.size, 1))), shape)


def _jvp(node: Node, tangents: Tangents) -> Node:
    return _times_vector(_jacobian(node), tangents.of(node.args[0]), node.shape)


def _vjp(node: Node, weight: Node) -> Node:
    return _times_vector(swap(_jacobian(node)), weight, node.args[0].shape)


def _rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Count the solver's own error as rounding, beside what the parameters bring."""
    system = node.attr
    stricter = replace(system, tolerance=system.tolerance / _STRICTER).solution(node.args[0])
    inherited = constant(0.0)
    if variances[0].number != 0:
        inherited = _times_vector(apply("square", _jacobian(node)), variances[0], node.shape)
    return inherited + apply("square", (node - stricter) / ONE_ROUNDING)


def _cost(node: Node) -> float:
    times, blocks, size = node.shape
    iteration = _INSTRUCTION_COST * len(node.attr.tape.code) + _ELEMENT_COST * blocks * size
    inverses = _INSTRUCTION_COST * size**3
    steps = times + (_STEPS_WITH_SWITCHES if node.attr.switches else _STEPS)
    return steps * (_ITERATIONS * iteration + inverses) * (1 + node.attr.moves_a_switch.sum())


define(
    ArrayPrimitive(
        name="ode",
        kernel=lambda node: node.attr,
        absorbing_kernel=lambda node: node.attr,
        cost=_cost,
        rebuild=same_operation,
        jvp=_jvp,
        vjp=first_argument(_vjp),
        stack=as_batch,
        interval=unbounded,
        rounding=_rounding,
        exact=False,
        magnifies=False,
        sparsity=every_element,
        switch=Switch.NONE,  # integration smooths a jump in the slope
        indices=(),
        view=False,
    )
)
