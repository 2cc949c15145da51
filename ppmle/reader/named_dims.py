"""Graphs that were written with ``pymc.dims``, as the plain tensors that the rest of ppmle reads.

PyTensor lowers the operations. It leaves the named dimensions on data and on constants, and a
transposition around any random variable whose dims were declared in another order than its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from ppmle.errors import ModelError
from ppmle.reader.compat import no_compiler
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.supports import natural_transform

_CONVERSIONS = ("TensorFromXTensor", "XTensorFromTensor", "XRNGToRNG", "RNGToXRNG", "Rename")
_TRANSFORMS = {"LogTransform": transforms.log, "LogOddsTransform": transforms.logodds}


def lowered(outputs: Sequence[Variable], random: Sequence[Variable]) -> dict[Variable, Variable]:
    """Return a plain tensor for each output; or nothing, if none has named dimensions.

    ``random`` lists those of the outputs that are the model's random variables.
    """
    if not any(map(_has_dims, outputs)):
        return {}
    tensors = [x.values if _has_dims(x) else x for x in outputs]
    with no_compiler():
        graph = FunctionGraph(outputs=tensors, clone=True, copy_inputs=False, copy_orphans=False)
        rewrite_graph(graph, include=("lower_xtensor",))
    rewritten = dict(zip(outputs, graph.outputs))
    declared = {rewritten[rv] for rv in random}

    plain = {x: _plain_input(x) for x in graph_inputs(graph.outputs)}
    for node in toposort(graph.outputs):
        inputs = [plain[x] for x in node.inputs]
        if op_name(node.op) in _CONVERSIONS:
            results = inputs
        elif node.outputs[0] in declared and _is_transposed_draw(node):
            results = [_transposed(inputs[0], node.op.new_order)]
        elif isinstance(node.op, OpFromGraph) and any(map(_has_dims, node.outputs)):
            results = [_censored(node, inputs), inputs[-1]]  # the second is its random generator
        else:
            results = node.clone_with_new_inputs(inputs, strict=False).outputs
        plain.update(zip(node.outputs, results))
    return {old: plain[new] for old, new in rewritten.items()}


def plain_transform(name: str, transform: Any, rv: TensorVariable) -> Any:
    """Return what stands for a variable's transform; None if its distribution says as much."""
    kind = type(transform).__name__
    if kind in _TRANSFORMS:
        return _TRANSFORMS[kind]
    if transform is not None and natural_transform(rv) is None:
        raise ModelError(
            f"ppmle cannot read the {kind} of {name}, which has named dimensions. State the range "
            "by a distribution, such as TruncatedNormal or Uniform."
        )
    return None


def _has_dims(x: Variable) -> bool:
    return type(x.type).__module__.startswith("pytensor.xtensor")


def _plain_input(x: Variable) -> Variable:
    if not _has_dims(x):
        return x
    if isinstance(x, Constant):
        return pt.constant(np.asarray(x.data))
    assert isinstance(x, SharedVariable)
    return pytensor.shared(x.get_value(), name=x.name)


def _censored(node: Apply, inputs: Sequence[TensorVariable]) -> TensorVariable:
    """Return ``pm.Censored`` for its namesake, the one wrapper that PyTensor leaves as it is."""
    dims = getattr(node.outputs[0].type, "dims", None)
    if op_name(node.op) != "DimCensoredRV" or node.inputs[0].type.dims != dims:
        raise ModelError(
            f"ppmle cannot read {node.op} with named dimensions. Declare it with the plain "
            "distribution from pm, whose arguments can be x.values."
        )
    limits = []
    for named, limit in zip(node.inputs[1:3], inputs[1:3]):
        own = named.type.dims
        limits.append(limit.dimshuffle([own.index(dim) if dim in own else "x" for dim in dims]))
    return pm.Censored.rv_op(inputs[0], *limits)


def _is_transposed_draw(node: Apply) -> bool:
    """Whether a node only reorders the axes along which a random variable's draws lie."""
    source = node.inputs[0].owner
    if op_name(node.op) != "DimShuffle" or source is None:
        return False
    if not isinstance(source.op, RandomVariable) or not node.op.is_transpose:
        return False
    batch_axes = source.op.batch_ndim(source)
    return all(axis < batch_axes for axis in node.op.new_order[:batch_axes])


def _transposed(rv: TensorVariable, order: Sequence[int]) -> TensorVariable:
    """Return a random variable with its size and its parameters in another order of axes."""
    node = rv.owner
    rng, size, *parameters = node.inputs
    order = list(order[: node.op.batch_ndim(node)])
    if isinstance(size, TensorVariable):
        size = pt.stack([size[axis] for axis in order])
    moved = [x.transpose([*order, *range(len(order), x.ndim)]) for x in parameters]
    return node.op.make_node(rng, size, *moved).default_output()
