"""The primitive that repeats a ``Body``: x[t + 1] = f(x[t], row t of some arguments, the others).

Its first argument is the initial state (n,), and its value the whole history (steps + 1, n). Each
derivative is another loop, which reads that history: the tangent runs the same way, and the adjoint
the other (Griewank and Walther, Evaluating Derivatives, 2008, chapter 3).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.intervals import limits
from ppmle.algebra.loops.recursion import Recursion, before_each_step
from ppmle.algebra.loops.running import body_cost, loop_kernel
from ppmle.algebra.node import Node, constant
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.primitives.common import REAL_LINE
from ppmle.algebra.primitives.mapping import (
    argument_gradients,
    as_batch,
    input_gradients,
    output_tangent,
    same_operation,
)
from ppmle.algebra.primitives.primitive import (
    ArrayPrimitive,
    Interval,
    Switch,
    Tangents,
    define,
)
from ppmle.algebra.rounding import inherited_variance
from ppmle.algebra.views import subscript

_PROBES = 4  # of the rounding error, which is then nearly always right within a factor of 4


def step_inputs(recursion: Recursion, node: Node) -> list[Node]:
    """Return what the inputs of a loop's body were at the current step."""
    state = recursion.row(before_each_step(node, backwards=node.attr.backwards))
    return [state, *recursion.inputs(node.attr, node.args)[1:]]


def _propagated(node: Node, changes: Sequence[Node], added: Node) -> Node:
    """Return the change in the history as the arguments change, and a row is added at each step."""
    body = node.attr
    recursion = Recursion(node.shape[0] - 1, backwards=body.backwards)
    moves = recursion.inputs(body, changes)
    change = recursion.state(changes[0])
    varying = {k: x for k, x in enumerate(moves) if x.number != 0} | {0: change}
    following = output_tangent(body, step_inputs(recursion, node), varying)
    recursion.solve({change: following + recursion.row(added)})
    return recursion.history(change)


def _jvp(node: Node, tangents: Tangents) -> Node:
    nothing = constant(0.0, (node.shape[0] - 1, node.shape[1]))
    return _propagated(node, [tangents.of(x) for x in node.args], nothing)


def _vjp(node: Node, wanted: Sequence[int], weight: Node) -> list[Node]:
    """Run λ[t] = weight[t] + (∂f/∂x)ᵀ λ[t + 1] from the far end."""
    body = node.attr
    first, last = (-1, 0) if body.backwards else (0, -1)
    recursion = Recursion(node.shape[0] - 1, backwards=not body.backwards)
    values = step_inputs(recursion, node)
    adjoint = recursion.state(subscript(weight, last))
    own_weight = recursion.row(before_each_step(weight, backwards=body.backwards))
    recursion.solve({adjoint: own_weight + input_gradients(body, values, [0], adjoint)[0]})
    others = [k for k in wanted if k]
    gradients = dict(zip(others, argument_gradients(recursion, body, values, others, adjoint)))
    gradients[0] = subscript(recursion.history(adjoint), first)
    return [gradients[k] for k in wanted]


def _interval(node: Node, intervals: Sequence[Interval]) -> Interval:
    """Show by induction that the state is never negative."""
    body = node.attr
    known = dict(zip(body.inputs, [(0.0, np.inf), *intervals[1:]]))
    if intervals[0][0] >= 0 and limits(body.output, known)[0] >= 0:
        return 0.0, np.inf
    return REAL_LINE


def _rounding(node: Node, variances: Sequence[Node]) -> Node:
    """Carry errors of random signs along the tangent loop, and take their mean square.

    Variances alone would grow without limit in a stable filter, where errors cancel between paths.
    """
    body = node.attr
    recursion = Recursion(node.shape[0] - 1)
    one_step = inherited_variance(body.output, {body.inputs[0]: constant(0.0)})
    (own,) = recursion.in_one_pass(body.at(step_inputs(recursion, node), [one_step]))
    deviations = [apply("sqrt", x) for x in (*variances, own)]
    rng = np.random.default_rng(0)
    result = constant(0.0)
    for _ in range(_PROBES):
        *changes, added = (x * rng.choice([-1.0, 1.0], x.shape) for x in deviations)
        result = result + apply("square", _propagated(node, changes, added)) / _PROBES
    return result


def _sparsity(node: Node, position: int, pattern: Pattern) -> Pattern:
    """Keep apart the elements of the state that never meet, as those of a panel's series."""
    from scipy.sparse.csgraph import connected_components  # slow to load

    body = node.attr
    groups, group = connected_components(body.reads(0), directed=False)
    reads = body.reads(position) if position else sparse.eye_array(len(group))
    reads = reads.tocoo()
    sources = pattern.index.reshape(-1, reads.shape[1])
    by_element = pattern.reindexed(sources).reduced([0])
    by_group = by_element.gathered(by_element.index[0, reads.col], group[reads.row], (groups,))
    return by_group.reindexed(by_group.index[group])


define(
    ArrayPrimitive(
        name="loop",
        kernel=partial(loop_kernel, absorbing=False),
        absorbing_kernel=partial(loop_kernel, absorbing=True),
        cost=body_cost,
        rebuild=same_operation,
        jvp=_jvp,
        vjp=_vjp,
        stack=as_batch,
        interval=_interval,
        rounding=_rounding,
        exact=False,
        magnifies=False,
        sparsity=_sparsity,
        switch=Switch.NONE,  # ``passes.opening`` shows those inside
        indices=(),
        view=False,
    )
)
