"""Censored rows that are written as free variables, confined by their transform.

PyMC's manual imputes each censored value as ``pm.Normal("x", mu, sigma, transform=Interval(12,
None))``. Nothing depends on such a variable, yet it is no mere prediction: with its value
integrated out, it leaves the probability of its interval in the likelihood.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node
from ppmle.algebra.views import broadcast
from ppmle.errors import ModelError
from ppmle.reader.families.densities import detach
from ppmle.reader.families.wrappers import univariate
from ppmle.reader.pytensor_ops import event_axes, is_numeric
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Variable
from ppmle.reader.supports import read_support
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.tracer import translates


class LogMass(Op):
    """The log-probability that each element of a random variable lies between two limits.

    Its inputs are the limits, and then the variables that the distribution depends on.
    """

    def __init__(self, variable: Variable, parents: Sequence[TensorVariable]) -> None:
        self.name = variable.name
        self.shape = variable.shape
        self.rv, known = detach(variable.rv, dict.fromkeys(parents))  # type: ignore[arg-type]
        self.placeholders = list(known)[len(parents) :]

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=self.shape)])

    def perform(self, node: Apply, inputs: list[Any], storage: list[list[Any]]) -> None:
        raise NotImplementedError("it is only ever traced")


@translates("LogMass")
def _log_mass(tracer: Tracer, node: Apply, lower: Node, upper: Node, *parents: Node) -> Node:
    op = node.op
    distribution = univariate(op.rv, tracer.inner(op.placeholders, parents))
    return broadcast(distribution.log_mass(lower, upper), op.shape)


def censored_terms(
    unused: Sequence[Variable], free: Sequence[Variable], needed: set[str], tracer: Tracer
) -> list[Variable]:
    """Return a term of the likelihood for each ``unused`` variable that stands for censored rows.

    Such a variable has a narrower range than its distribution, and a parent that is ``needed``.
    """
    names = {variable.rv: variable.name for variable in free}
    terms = []
    for variable in unused:
        parents = _parents(variable.rv, names)
        if needed.isdisjoint(names[x] for x in parents) or not _is_confined(variable, tracer):
            continue
        if event_axes(variable.rv) or variable.support.kind != "interval":
            raise ModelError(f"{variable.name} stands for censored values. Use pm.Censored.")
        log_mass = LogMass(variable, parents)(*_limits(variable.support), *parents)
        terms.append(Variable(variable.name, log_mass, variable.shape, variable.dims))
    return terms


def censored_rows(potentials: Sequence[Variable]) -> int:
    """Count the rows of those terms that ``censored_terms`` made."""
    made = [v for v in potentials if v.rv.owner is not None and isinstance(v.rv.owner.op, LogMass)]
    return sum(prod(variable.shape) for variable in made)


def _parents(rv: TensorVariable, free: dict[TensorVariable, str]) -> list[TensorVariable]:
    """List the free variables that ``rv`` reads, in the order in which ``detach`` meets them."""
    used = used_directly([x for x in rv.owner.inputs if is_numeric(x)], free)
    return [x for x in ancestors(rv.owner.inputs, blockers=used) if x in used]


def _limits(support: Any) -> list[TensorVariable]:
    ends = ((support.lower, -np.inf), (support.upper, np.inf))
    return [pt.constant(endless) if limit is None else limit for limit, endless in ends]


def _is_confined(variable: Variable, tracer: Tracer) -> bool:
    natural = read_support(variable.rv, None)
    pairs = zip(_limits(variable.support), _limits(natural))
    return any(tracer(declared) is not tracer(own) for declared, own in pairs)
