"""Translations of the Ops that wrap other graphs, check them or choose between them."""

from typing import Any

from pytensor.graph.basic import Apply

from ppmle.algebra.arithmetic import where
from ppmle.algebra.node import Node
from ppmle.errors import ModelError
from ppmle.reader.compat import has_own_gradient, no_compiler
from ppmle.reader.pytensor_ops import IDENTITY_OPS, op_name
from ppmle.reader.tracing import opaque
from ppmle.reader.tracing.tracer import Tracer, VaryingShape, translates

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
