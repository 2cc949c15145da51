"""Translations of the Ops that wrap other graphs, check them or loop over them."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from ppmle.algebra import views
from ppmle.algebra.arithmetic import where
from ppmle.algebra.node import Node
from ppmle.errors import ModelError
from ppmle.reader.compat import has_own_gradient, no_compiler
from ppmle.reader.pytensor_ops import IDENTITY_OPS, op_name
from ppmle.reader.tracing import opaque
from ppmle.reader.tracing.tracer import Tracer, VaryingShape, translates

# A loop is written out step by step, which costs about a millisecond and 100 kB a step.
MOST_STEPS = 20_000

# Every Op is an instance of `Op`, so this serves whichever have no other translation.
translates("Op")(opaque.translate)


@translates(*IDENTITY_OPS, "DenseFromSparse")
def _identity(tracer: Tracer, node: Apply, x: Node, *rest: Any) -> Node:
    return x


@translates("CheckAndRaise")
def _check(tracer: Tracer, node: Apply, x: Node, *conditions: Node) -> Node:
    """Refuse a check that always fails, and collect the others."""
    for condition in conditions:
        if op_name(node.op) != "CheckParameterValue" and condition.number == 0:
            raise ModelError(f"The model fails a check of its own: {node.op.msg}")
        tracer.require(condition, node.op.msg)
    return x


@translates("OpFromGraph")
def _inline(tracer: Tracer, node: Apply, *inputs: Any) -> list[Any] | None:
    if has_own_gradient(node.op):
        with no_compiler():
            node.op.fn  # noqa: B018 - made now, so that running it later compiles nothing
        return None
    inner = tracer.inner(node.op.inner_inputs, inputs)
    return [inner(output) for output in node.op.inner_outputs]


@translates("IfElse")
def _ifelse(tracer: Tracer, node: Apply, condition: Node, *branches: Node) -> list[Node]:
    if_true = branches[: len(branches) // 2]
    if_false = branches[len(branches) // 2 :]
    if condition.number is not None:
        return list(if_true if condition.number else if_false)
    if any(a.shape != b.shape for a, b in zip(if_true, if_false)):
        raise VaryingShape(f"The branches of {node.op} differ in shape, and a parameter chooses.")
    return [where(condition, a, b) for a, b in zip(if_true, if_false)]


@translates("Scan")
def _unroll(tracer: Tracer, node: Apply, *inputs: Any) -> list[Node]:
    """Write a ``scan`` out, tracing its body once for each step.

    The body has three kinds of output, in this order:

    - states, which later steps read at some lags (PyTensor's "mit-sot" and "sit-sot"). Each comes
      with a buffer that starts with its initial values and has the length of its result;
    - outputs that no step reads ("nit-sot");
    - values that pass from one step to the next, with no history kept ("untraced sit-sot").
    """
    op = node.op
    steps = tracer.integer(node.inputs[0])
    if op.info.as_while or op.info.n_mit_mot:
        raise ModelError("A scan that stops on a condition, or the gradient of a scan, is refused.")
    if steps > MOST_STEPS:
        raise ModelError(
            f"The model has a scan of {steps:,} steps, and the limit is {MOST_STEPS:,}. "
            "Write the recursion with array operations, as pm.AR does."
        )
    outer = list(inputs)
    sequences = op.outer_seqs(outer)
    invariants = op.outer_non_seqs(outer)
    buffers = [*op.outer_mitsot(outer), *op.outer_sitsot(outer)]
    state_lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]  # each is negative

    states = []
    for buffer, lags in zip(buffers, state_lags):
        states.append([_row(buffer, t) for t in range(-min(lags))])
    outputs: list[list[Node]] = [[] for _ in range(op.info.n_nit_sot)]
    histories = states + outputs
    carried = list(op.outer_untraced_sit_sot(outer))

    for t in range(steps):
        current = [_row(sequence, t) for sequence in sequences]
        past = [state[lag] for state, lags in zip(states, state_lags) for lag in lags]
        inner = tracer.inner(op.inner_inputs, [*current, *past, *carried, *invariants])
        results = [inner(output) for output in op.inner_outputs]
        for history, result in zip(histories, results):
            history.append(result)
        carried = results[len(histories) :]

    latest = [state[-buffer.shape[0] :] for state, buffer in zip(states, buffers)]
    return [*map(_stack, latest + outputs), *carried]


def _row(x: Node, t: int) -> Node:
    """Return ``x[t]``."""
    width = x.size // x.shape[0]
    return views.take(x, (t * width + np.arange(width)).reshape(x.shape[1:]))


def _stack(rows: list[Node]) -> Node:
    """Join along a new first axis."""
    return views.reshape(views.concat(rows), (len(rows), *rows[0].shape))
