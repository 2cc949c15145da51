"""What a Bambi model means, beyond what its PyMC model says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import core_op, op_name
from ppmle.reader.spec import Variable
from ppmle.reader.tracing import Tracer


@dataclass(frozen=True)
class CentredIntercept:
    """An intercept that is that of centred predictors: Bambi's own plus ``shift``."""

    rv: TensorVariable
    shift: TensorVariable
    shape: tuple[int, ...]


def centred_intercepts(given: Any) -> Iterator[CentredIntercept]:
    """Yield those of a built Bambi model. Any other model has none."""
    if not getattr(given, "center_predictors", False):
        return
    model = given.backend.model
    for component in given.backend.distributional_components.values():
        design = component.design_matrix_without_intercept
        term = component.component.intercept_term
        if design is not None and term is not None:
            rv = model[term.alias or term.name]
            means = design.mean(0)
            coefficients = _multiplier(design - means, rv, model.observed_RVs, term.name)
            shape = Tracer({}).shape(rv)
            yield CentredIntercept(rv, (means @ coefficients).reshape(shape), shape)


def _multiplier(
    matrix: np.ndarray, intercept: TensorVariable, outputs: Sequence[TensorVariable], name: str
) -> TensorVariable:
    """Return the coefficients of the product with ``matrix`` that is added to an intercept."""
    for total in ancestors(outputs):
        operands = total.owner.inputs if total.owner else []
        for operand in operands:
            coefficients = _right_factor(operand, matrix)
            others = [x for x in operands if x is not operand]
            if coefficients is not None and intercept in ancestors(others):
                return coefficients
    raise ModelError(f"Cannot undo Bambi's centring of {name}. Give it center_predictors=False.")


def _right_factor(x: TensorVariable, matrix: np.ndarray) -> TensorVariable | None:
    """Return b if ``x`` is ``matrix @ b``, give or take axes of length one."""
    while x.owner is not None and op_name(x.owner.op) == "DimShuffle":
        x = x.owner.inputs[0]
    if x.owner is None or op_name(core_op(x.owner.op)) != "Dot":
        return None
    left, right = x.owner.inputs
    return right if isinstance(left, Constant) and np.array_equal(left.data, matrix) else None


def is_group_specific(variable: Variable) -> bool:
    """Whether a variable has a value for each level of one of Bambi's grouping factors."""
    return any(dim.endswith("__factor_dim") for dim in variable.dims)
