"""What differs between PyMC 5 with PyTensor 2, and PyMC 6 with PyTensor 3."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pymc as pm
import pytensor
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.subtensor import AdvancedSubtensor

from ppmle.core.likelihood import Array
from ppmle.errors import changed_settings

PYMC_6 = int(pm.__version__.split(".")[0]) >= 6

_PLAIN_PYTHON = Mode(linker="py", optimizer=None)


@contextmanager
def no_compiler() -> Iterator[None]:
    """Make whatever PyMC evaluates run as plain Python. Warning filters are restored afterwards."""
    with changed_settings(), pytensor.config.change_flags(cxx="", mode=_PLAIN_PYTHON):
        yield


def infer_shape(node: Apply) -> list[Any]:
    """Return the symbolic shape of each of a node's outputs; None for one that is no tensor."""
    shapes = [_lengths(x) if hasattr(x, "shape") else None for x in node.inputs]
    if PYMC_6:
        return node.op.infer_shape(node, shapes)
    return node.op.infer_shape(None, node, shapes)  # PyTensor 2 takes a function graph first


def _lengths(x: Variable) -> tuple[Variable, ...]:
    """Return a shape with a constant for each length that is known, since only those broadcast."""
    stated = getattr(x.type, "shape", None) or [None] * x.ndim
    return tuple(
        length if known is None else pytensor.tensor.constant(known, dtype="int64")
        for length, known in zip(x.shape, stated)
    )


def advanced_subtensor(writer: Op) -> Op:
    """Return the Op that reads the elements that an ``AdvancedIncSubtensor`` writes."""
    if hasattr(writer, "idx_list"):
        return AdvancedSubtensor(writer.idx_list)
    return AdvancedSubtensor()


def join_axis(node: Apply) -> tuple[int | Variable, list[Variable]]:
    """Return the axis of a ``Join``, which is either a setting or an input, and its tensors."""
    if hasattr(node.op, "axis"):
        return node.op.axis, node.inputs
    return node.inputs[0], node.inputs[1:]


def has_own_gradient(op: Op) -> bool:
    """Whether a user gave an ``OpFromGraph`` a gradient, in place of its inner graph's."""
    names = ("pullback_overrides", "lop_overrides", "grad_overrides")
    is_users = type(op) is OpFromGraph or not type(op).__module__.startswith(("pytensor.", "pymc."))
    return is_users and any(vars(op).get(name) is not None for name in names)


def find_map(model: pm.Model, name: str, evaluations: int, **options: Any) -> Array:
    """Run ``pm.find_MAP`` quietly and with no compiler, and return one variable's value.

    Parameters
    ----------
    model
        The model to maximise, from its initial point.
    name
        The variable to return.
    evaluations
        The limit on the work: of evaluations in PyMC 5, and of iterations in PyMC 6.
    **options
        Further options for SciPy's L-BFGS-B.
    """
    with no_compiler():
        warnings.simplefilter("ignore")  # its own view of convergence is no evidence
        if PYMC_6:
            result = pm.find_MAP(
                "L-BFGS-B",
                model=model,
                jitter=False,
                return_inferencedata=False,
                progressbar=False,
                compile_kwargs={"mode": _PLAIN_PYTHON},
                maxiter=evaluations,
                **options,
            )
            return result[name]
        point, raw = pm.find_MAP(
            model=model,
            progressbar=False,
            return_raw=True,
            options={"maxfun": evaluations, **options},
        )
    if raw is None:  # PyMC 5 swallows Ctrl-C
        raise KeyboardInterrupt
    return point[name]


def name_pullback(op: type[Op]) -> None:
    """Give an Op's ``pullback`` the name by which PyTensor 2 calls it."""
    if not hasattr(Op, "pullback"):
        op.L_op = op.pullback
