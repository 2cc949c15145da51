"""A model's log-likelihood as PyTensor itself evaluates it, to check the tracing against.

The graphs run as plain Python with no rewrites, so nothing is compiled. A density that ppmle
corrects is no test of the tracing, and keeps ppmle's own value.
"""

import warnings
from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import constant
from ppmle.core.likelihood import Array, Point
from ppmle.reader.compat import no_compiler
from ppmle.reader.families.densities import detach, is_corrected, log_density
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.terms import Known, constants


def pytensor_loglik(spec: Spec) -> Callable[[Point], float] | None:
    """Return the log-likelihood of a model with no latents; None if PyTensor has no part in it."""

    def known_at(point: Point) -> Known:
        return constants(spec) | {v.rv: constant(point[v.name]) for v in spec.parameters}

    if any(observed.present is not None for observed in spec.observed):
        return None  # PyMC has no density for part of a row
    known = known_at({v.name: np.ones(v.shape) for v in spec.parameters})
    corrected = [observed for observed in spec.observed if is_corrected(observed.rv, known)]
    plain = [observed for observed in spec.observed if observed not in corrected]
    if not plain and not spec.potentials:
        return None
    function = _compiled(plain, [potential.rv for potential in spec.potentials], known)

    def loglik(point: Point) -> float:
        at = known_at(point)
        with no_compiler():
            rows = function(*(np.asarray(node.value, rv.dtype) for rv, node in at.items()))
        total = sum(_weighted(each, x) for each, x in zip(plain, rows))
        total += sum(float(np.sum(x)) for x in rows[len(plain) :])
        for each in corrected:
            total += _weighted(each, log_density(each.name, each.rv, at[each.rv], at)[0].value)
        return total

    return loglik


def _compiled(
    observed: list[Observed], potentials: list[TensorVariable], known: Known
) -> Callable[..., list[Array]]:
    """Return the function from a value for each known variable to the rows of each term."""
    inputs = {rv: rv.type() for rv in known}
    graphs = [clone_replace(potential, inputs) for potential in potentials]
    with no_compiler():
        warnings.simplefilter("ignore")
        for each in reversed(observed):
            rv, extended = detach(each.rv, inputs)
            placeholders = {x: extended[x] for x in extended if x not in inputs}
            graphs.insert(0, clone_replace(pm.logp(rv, inputs[each.rv]), placeholders))
        widened = _in_double_precision(graphs)
        return pytensor.function(list(inputs.values()), widened, on_unused_input="ignore")


def _in_double_precision(graphs: list[TensorVariable]) -> list[TensorVariable]:
    """Rebuild graphs without single precision, which PyTensor uses for functions of small integers.

    Its log(200), say, has 7 digits, and would contradict a likelihood that has 16.
    """
    copies = {x: x.astype("float64") for x in graph_inputs(graphs) if _is_single(x)}
    for step in toposort(graphs):
        inputs = [copies.get(x, x) for x in step.inputs]
        if op_name(step.op) != "Elemwise" or not _is_single(step.outputs[0]):
            outputs = step.clone_with_new_inputs(inputs, strict=False).outputs
        elif op_name(step.op.scalar_op) == "Cast":
            outputs = [inputs[0].astype("float64")]
        else:
            outputs = step.op.make_node(*(x.astype("float64") for x in inputs)).outputs
        copies.update(zip(step.outputs, outputs))
    return [copies.get(x, x) for x in graphs]


def _is_single(x: Variable) -> bool:
    return isinstance(x, TensorVariable) and x.dtype in ("float16", "float32")


def _weighted(observed: Observed, rows: Array) -> float:
    if observed.weights is None:
        return float(np.sum(rows))
    return float(np.sum(np.where(observed.weights > 0, observed.weights * rows, 0.0)))
