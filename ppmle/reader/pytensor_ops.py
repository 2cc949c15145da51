"""What both translations of a PyTensor graph, ``tracing`` and ``describing``, ask of its Ops.

Indexing takes many forms, which differ between versions of PyTensor, so neither translation
interprets it. Running the Op on an array of positions shows where each element comes from.

Nothing here knows an expression language or a density, since the cross-check must share neither
with the fit.
"""

from collections.abc import Container, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.random.op import RandomVariable
from scipy import sparse

from ppmle.errors import ModelError

Shape = tuple[int, ...]

_OWN_PACKAGES = ("pytensor.", "pymc.", "ppmle.")
_COMPUTING_METHODS = {"perform", "impl", "make_thunk", "rng_fn"}

# Not every class exists in every version, so these are as ``op_name`` gives them.
SHAPE_OPS = ("Shape", "Shape_i")  # these need only the shape of their input, not its values
READ_OPS = ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
WRITE_OPS = ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
REARRANGING_OPS = ("ExtractDiag", "Repeat", "Split")
IDENTITY_OPS = (
    "DeepCopyOp",
    "ScalarFromTensor",
    "SpecifyAssumptions",
    "SpecifyShape",
    "TensorFromScalar",
    "ViewOp",
)


@cache
def _class_names(kind: type) -> tuple[str, ...]:
    names: list[str] = []
    for base in kind.__mro__:
        if base.__module__.startswith(_OWN_PACKAGES):
            names.append(base.__name__)
        elif not names and _COMPUTING_METHODS & vars(base).keys():
            return ()
    return tuple(names)


def op_names(op: Any) -> tuple[str, ...]:
    """Name the classes of PyTensor and PyMC that an Op belongs to, the most specific first.

    Another package's class counts for nothing, whatever it is called. If it computes its result in
    its own way, then neither do the classes that it extends.
    """
    return _class_names(type(op))  # type: ignore[arg-type]


def op_name(op: Any) -> str:
    """Return the first of those, or "" if there is none."""
    return next(iter(op_names(op)), "")


def event_axes(rv: Variable) -> int:
    """Return the number of axes that one draw of ``rv`` spans."""
    return getattr(rv.owner.op, "ndim_supp", 0) or 0


def core_op(op: Op) -> Op:
    """Return the Op that a ``Blockwise`` applies to each member of a batch, or else ``op``."""
    return getattr(op, "core_op", op)


def is_numeric(variable: Variable) -> bool:
    """Return whether a variable holds numbers, and not a slice, None or a random generator."""
    return hasattr(variable.type, "dtype")


def as_input(array: np.ndarray, variable: Variable) -> np.ndarray | np.generic:
    """Return a value of ``variable`` as an Op expects it: an array, or else a NumPy scalar."""
    sparse_format = getattr(variable.type, "format", None)
    if sparse_format is not None:
        return sparse.csr_matrix(array).asformat(sparse_format)
    is_tensor = hasattr(variable.type, "broadcastable")
    return array if is_tensor else array[()]


def perform(node: Apply, inputs: list[Any]) -> list[Any]:
    """Run an Op's Python implementation, which compiles nothing, and return its outputs."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        node.op.perform(node, inputs, storage)
    except (NotImplementedError, MethodNotDefined) as error:
        raise ModelError(
            f"The Op {type(node.op).__name__} cannot be run in Python. {error}"
        ) from None
    return [cell[0].toarray() if sparse.issparse(cell[0]) else cell[0] for cell in storage]


def positions(shape: Shape) -> np.ndarray:
    """Return an array in which each element is its own position, in row-major order."""
    return np.arange(prod(shape)).reshape(shape)


def source_positions(node: Apply, shape: Shape, settings: Sequence[Any]) -> list[np.ndarray]:
    """Find where an Op that only moves the elements of its first input takes each one from.

    Parameters
    ----------
    node
        The application of the Op.
    shape
        The shape of its first input, ``x``.
    settings
        The values of its other inputs, such as indices.

    Returns
    -------
    list of arrays
        For each output, the positions ``p`` such that the output is ``x.ravel()[p]``.
    """
    return [np.asarray(output) for output in perform(node, [positions(shape), *settings])]


def dimshuffle_steps(op: Op, shape: Shape) -> tuple[list[int], Shape]:
    """Split a ``DimShuffle`` of an array of this shape into a transposition and a reshaping.

    Returns
    -------
    order
        The order of the axes after the transposition. Those that the Op drops come last.
    shape
        The shape of the result.
    """
    kept = [axis for axis in op.new_order if axis != "x"]
    dropped = [axis for axis in range(len(shape)) if axis not in kept]
    result = tuple(1 if axis == "x" else shape[axis] for axis in op.new_order)
    return kept + dropped, result


def reduced_axes(axis: int | Sequence[int] | None, ndim: int) -> list[int]:
    """Return the axes that a reduction's ``axis`` stands for, counted from zero. None is all."""
    if axis is None or ndim == 0:
        return list(range(ndim))
    return [int(each) % ndim for each in np.atleast_1d(axis)]


def inline(variable: Variable) -> Variable:
    """Return the inner graph that computes an output of an ``OpFromGraph``, on its own inputs."""
    op = core_op(variable.owner.op)
    copies = dict(zip(op.inner_inputs, variable.owner.inputs))

    def copy(x: Variable) -> Variable:
        if x not in copies and x.owner is not None:
            node = x.owner.op.make_node(*map(copy, x.owner.inputs))
            copies.update(zip(x.owner.outputs, node.outputs))
        return copies.get(x, x)

    return copy(op.inner_outputs[variable.index])


def equation_graph(op: Op) -> tuple[list[Variable], Variable]:
    """Return a ``DifferentialEquation``'s time, state and parameters, and its slope in them."""
    t = pt.dscalar("t")
    y = pt.tensor("y", dtype="float64", shape=(op.n_states,))
    theta = pt.tensor("theta", dtype="float64", shape=(op.n_theta,))
    slope = op.func(y, t, theta)
    return [t, y, theta], pt.stack(slope) if isinstance(slope, list | tuple) else slope


def distribution_arguments(rv: Variable, given: Container[Variable]) -> list[Variable]:
    """List the graphs of a distribution's parameters, and of those of any that it wraps.

    ``given`` holds the model's own variables, which are parameters however they are distributed.
    """
    op = rv.owner.op
    size = op.size_param(rv.owner) if isinstance(op, RandomVariable) else None
    found = []
    for x in rv.owner.inputs:
        is_distribution = x.owner is not None and hasattr(x.owner.op, "ndim_supp")
        if is_distribution and x not in given:
            found += distribution_arguments(x, given)
        elif is_numeric(x) and x is not size:
            found.append(x)
    return found


def has_own_logp(rv: Variable) -> bool:
    """Whether a variable is a ``CustomDist`` whose log-density the user wrote."""
    op = rv.owner.op
    is_symbolic = "CustomSymbolicDistRV" in op_names(op)
    return "CustomDistRV" in op_names(op) or (is_symbolic and type(op) in _logprob.registry)


def initial_values(buffer: Variable) -> Variable:
    """Return what a scan has put at the start of a state's buffer, the rest of which is empty."""
    while buffer.owner is not None and op_name(buffer.owner.op) in IDENTITY_OPS:
        buffer = buffer.owner.inputs[0]
    if buffer.owner is None or op_name(buffer.owner.op) != "IncSubtensor":
        raise NotImplementedError("a scan that has been rewritten")
    return buffer.owner.inputs[1]
