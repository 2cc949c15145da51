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
from ppmle.algebra.views import concat, positions, reshape, swap, take

# The solver's error is measured against a solution with the tolerance cut by this factor.
_STRICTER = 30
# A typical solution takes so many steps, besides one for each time, and so many iterations in each.
_STEPS = 50
_ITERATIONS = 5
_INSTRUCTION_COST = 10  # for all the stages, in additions of one element by NumPy
_ELEMENT_COST = 100  # of Newton's correction to one element of the state


def _jacobian(node: Node) -> Node:
    """Return the derivatives (elements of the node, m)."""
    system = node.attr
    (x,) = node.args
    if not system.has_sensitivities:
        return _by_differences(node)
    higher = replace(system, order=system.order + 1)
    place = {block: k for k, block in enumerate(higher.blocks)}
    raised = [[place[tuple(sorted((*block, j)))] for j in range(x.size)] for block in system.blocks]
    solution = higher.solution(x)
    index = positions(solution.shape)[:, raised].swapaxes(-1, -2)
    return take(solution, index.reshape(node.size, x.size))


def _by_differences(node: Node) -> Node:
    (x,) = node.args
    spacing = difference_step(x)
    columns = []
    for unit in np.eye(x.size):
        shift = unit * spacing
        columns.append(central_difference(lambda k, h=shift: same_operation(node, x + k * h)))  # type: ignore[misc]
    return swap(reshape(concat(columns), (x.size, node.size))) / (12.0 * spacing)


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
    return (_STEPS + times) * (_ITERATIONS * iteration + inverses)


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
