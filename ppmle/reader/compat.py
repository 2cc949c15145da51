"""What differs between PyMC 5 with PyTensor 2, and PyMC 6 with PyTensor 3."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.tensor.subtensor import AdvancedSubtensor

PYMC_6 = int(pm.__version__.split(".")[0]) >= 6


_PLAIN = Mode(linker="py", optimizer=None)


def no_compiler() -> Any:
    """Return a context in which whatever PyMC evaluates on its own runs as plain Python."""
    return pytensor.config.change_flags(cxx="", mode=_PLAIN)


def infer_shape(node: Any) -> list[Any]:
    """Return the symbolic shapes of the outputs of an ``Apply`` node."""
    shapes = [tuple(x.shape) if hasattr(x, "shape") else None for x in node.inputs]
    return node.op.infer_shape(node, shapes) if PYMC_6 else node.op.infer_shape(None, node, shapes)


def advanced_subtensor(writer: Any) -> Any:
    """Return the Op that reads the elements that an ``AdvancedIncSubtensor`` writes."""
    return (
        AdvancedSubtensor(writer.idx_list) if hasattr(writer, "idx_list") else AdvancedSubtensor()
    )


def join_axis(node: Any) -> tuple[Any, list[Any]]:
    """Return the axis of a ``Join`` and its tensors."""
    if hasattr(node.op, "axis"):
        return node.op.axis, node.inputs
    return node.inputs[0], node.inputs[1:]


def find_map(model: pm.Model, name: str, evaluations: int, **options: Any) -> np.ndarray:
    """Run ``pm.find_MAP`` quietly and with no compiler, and return one variable's value."""
    with warnings.catch_warnings(), no_compiler():
        warnings.simplefilter("ignore")  # its own view of convergence is no evidence
        if PYMC_6:
            result = pm.find_MAP(
                "L-BFGS-B",
                model=model,
                jitter=False,
                return_inferencedata=True,
                progressbar=False,
                compile_kwargs={"mode": _PLAIN},
                maxiter=evaluations,
                **options,
            )
            return result["posterior"][name].values[0, 0]
        point, raw = pm.find_MAP(
            model=model,
            progressbar=False,
            return_raw=True,
            options={"maxfun": evaluations, **options},
        )
    if raw is None:  # PyMC 5 swallows Ctrl-C
        raise KeyboardInterrupt
    return point[name]


def name_pullback(op: Any) -> None:
    """Give an Op's ``pullback`` the name by which PyTensor 2 calls it."""
    if not hasattr(pytensor.graph.op.Op, "pullback"):
        op.L_op = op.pullback
