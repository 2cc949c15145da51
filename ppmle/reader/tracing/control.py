"""Translations of the Ops that wrap other graphs, check them or loop over them."""

from typing import Any

import numpy as np

from ppmle.algebra import views
from ppmle.algebra.arithmetic import where
from ppmle.algebra.node import Node
from ppmle.errors import ModelError
from ppmle.reader.tracing import opaque
from ppmle.reader.tracing.tracer import Tracer, concrete, translates

# A loop is written out step by step, which costs about a millisecond and 100 kB a step.
MOST_STEPS = 20_000

translates("Op")(opaque.translate)


@translates(
    "ViewOp",
    "DeepCopyOp",
    "SpecifyShape",
    "SpecifyAssumptions",
    "ScalarFromTensor",
    "TensorFromScalar",
    "DenseFromSparse",
)
def _same(tracer: Tracer, node: Any, x: Node, *rest: Any) -> Node:
    return x


@translates("CheckAndRaise")
def _check(tracer: Tracer, node: Any, x: Node, *conditions: Node) -> Node:
    if type(node.op).__name__ == "CheckParameterValue":
        if any(condition.number == 0 for condition in conditions):
            raise ModelError(f"A distribution is given values that break its rule: {node.op.msg}.")
        tracer.checks.extend(conditions)
    elif any(condition.number == 0 for condition in conditions):
        raise ModelError(f"The model fails a check of its own: {node.op.msg}")
    return x


@translates("OpFromGraph")
def _inline(tracer: Tracer, node: Any, *inputs: Any) -> list[Any]:
    inner = tracer.inner(node.op.inner_inputs, list(inputs))
    return [inner(output) for output in node.op.inner_outputs]


@translates("IfElse")
def _ifelse(tracer: Tracer, node: Any, condition: Node, *branches: Node) -> list[Node]:
    half = len(branches) // 2
    if condition.number is not None:
        return list(branches[:half] if condition.number else branches[half:])
    return [where(condition, a, b) for a, b in zip(branches[:half], branches[half:])]


def _row(x: Node, t: int) -> Node:
    width = x.size // x.shape[0]
    return views.take(x, (t * width + np.arange(width)).reshape(x.shape[1:]))


def _stack(rows: list[Node]) -> Node:
    return views.reshape(views.concat(rows), (len(rows), *rows[0].shape))


@translates("Scan")
def _unroll(tracer: Tracer, node: Any, *inputs: Any) -> list[Node]:
    op, info, outer = node.op, node.op.info, list(inputs)
    steps = int(concrete(inputs[0], node.inputs[0]))
    if info.as_while or info.n_mit_mot:
        raise ModelError("A scan that stops on a condition, or the gradient of a scan, is refused.")
    if steps > MOST_STEPS:
        raise ModelError(
            f"The model has a scan of {steps:,} steps, and the limit is {MOST_STEPS:,}. "
            "Write the recursion with array operations, as pm.AR does."
        )
    sequences = op.outer_seqs(outer)
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    buffers = [*op.outer_mitsot(outer), *op.outer_sitsot(outer)]
    states = [[_row(x, t) for t in range(-min(lags))] for x, lags in zip(buffers, taps)]
    collected: list[list[Node]] = [[] for _ in range(info.n_nit_sot)]
    carried = list(op.outer_untraced_sit_sot(outer))
    for t in range(steps):
        now = [_row(x, t) for x in sequences]
        past = [state[lag] for state, lags in zip(states, taps) for lag in lags]
        inner = tracer.inner(op.inner_inputs, [*now, *past, *carried, *op.outer_non_seqs(outer)])
        results = [inner(output) for output in op.inner_outputs]
        for history, result in zip(states + collected, results):
            history.append(result)
        carried = results[len(states) + len(collected) :]
    kept = [state[-x.shape[0] :] for state, x in zip(states, buffers)]
    return [*map(_stack, kept + collected), *carried]
