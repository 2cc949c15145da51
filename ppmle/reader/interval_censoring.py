"""The catalogue's interval-censored variables: their density, and what cannot be had of them.

Such a variable's inputs are a distribution and each row's two ends. A row is exact unless its start
is below its end.
"""

import hashlib
from dataclasses import replace
from typing import NoReturn

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, where
from ppmle.algebra.node import Node
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.reader.families.densities import detach
from ppmle.reader.families.wrappers import univariate
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.tracing import Check, Tracer, traced_by


def is_interval_censored(rv: TensorVariable) -> bool:
    """Whether a variable is one of these."""
    return op_name(rv.owner.op) == "IntervalCensoredRV"


def interval_censored(spec: Spec) -> list[Observed]:
    """Return those among a spec's observed variables."""
    return [observed for observed in spec.observed if is_interval_censored(observed.rv)]


def interval_ends(observed: Observed) -> tuple[Array, Array]:
    """Return each row's start and end."""
    tracer = Tracer({})
    start, end = (tracer(x).value for x in observed.rv.owner.inputs[1:])
    return np.broadcast_to(start, observed.values.shape), np.broadcast_to(
        end, observed.values.shape
    )


def digest_of_intervals(observed: Observed) -> str:
    """Return a digest of the distinct intervals and their frequencies, whatever their order."""
    start, end = interval_ends(observed)
    counted = (start < end) & (observed.frequencies > 0)
    ends = np.c_[start[counted], end[counted]] + 0.0  # the sum turns -0 into 0
    distinct, which = np.unique(ends, axis=0, return_inverse=True)
    totals = np.bincount(which.ravel(), observed.frequencies[counted]).astype(np.float32)
    return hashlib.sha256(distinct.tobytes() + totals.tobytes()).hexdigest()


def interval_log_density(
    name: str, rv: TensorVariable, value: Node, known: dict[TensorVariable, Node]
) -> tuple[Node, list[Check]]:
    """Do as ``log_density``, with the family's own tails, which keep their digits far out."""
    detached, extended = detach(rv, known)
    base, *ends = detached.owner.inputs

    def formula(tracer: Tracer) -> Node:
        start, end = map(tracer, ends)
        distribution = univariate(base, tracer)
        is_censored = apply("gt", end, start)
        # An exact row is given the whole line, whose mass is finite, in the branch that it skips.
        mass = distribution.log_mass(
            where(is_censored, start, -np.inf), where(is_censored, end, np.inf)
        )
        if is_censored.value.all():
            return mass
        return where(is_censored, mass, distribution.log_density(value))

    return traced_by(name, formula, extended)


def uncensored(spec: Spec) -> Spec:
    """Return the spec of the values themselves, which is what a prediction is of."""
    observed = [
        replace(each, rv=each.rv.owner.inputs[0]) if is_interval_censored(each.rv) else each
        for each in spec.observed
    ]
    return replace(spec, observed=tuple(observed))


def require_drawable(spec: Spec) -> None:
    """Refuse to draw data like a spec's, if some are interval-censored."""
    remedy = 'Use kind="hessian" for an error or a test, and kind="case" for the bootstrap.'
    for observed in interval_censored(spec):
        refuse(observed.name, "no data like them can be drawn", remedy)


def refuse(name: str, what: str, remedy: str) -> NoReturn:
    """Raise for whatever needs to know how any other value would have been recorded."""
    raise InferenceError(
        f"{name} is interval-censored, and its rows do not say in which interval another value "
        f"would have been recorded, so {what}. {remedy}"
    )
