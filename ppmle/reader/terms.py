"""The objective as expressions: its terms, and the guards on its support."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ppmle.algebra.arithmetic import apply, number
from ppmle.algebra.likelihood import Term
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.guards import Guard, conditions, lift
from ppmle.algebra.views import broadcast
from ppmle.errors import ModelError
from ppmle.reader.densities import log_density, trace
from ppmle.reader.observations import term_shape
from ppmle.reader.spec import Observed, Spec, Variable
from ppmle.reader.supports import natural_transform

Known = dict[Any, Node]


def data_symbol(observed: Observed) -> Node:
    return symbol(f"data {observed.name}", observed.values.shape)


def weight_symbol(observed: Observed) -> Node:
    return symbol(f"weight {observed.name}", term_shape(observed))


def data_values(spec: Spec) -> dict[Node, np.ndarray]:
    """Return the value of each data symbol."""
    weighted = {weight_symbol(o): o.weights for o in spec.observed if o.weights is not None}
    return {**{data_symbol(o): o.values for o in spec.observed}, **weighted}


def constants(spec: Spec) -> Known:
    """Return the fixed variables' values and the observed ones'."""
    fixed = {variable.rv: constant(value) for variable, value in spec.fixed}
    return {**fixed, **{o.rv: constant(o.values) for o in spec.observed}}


def _term(
    name: str, density: Node, checks: list[Node], moving: frozenset[str], weight: Node | None = None
) -> Term:
    mask = constant(True) if weight is None else apply("gt", weight, 0.0)
    body, guards = lift(name, number(density), mask, moving)
    guards += [guard for check in checks for guard in conditions(name, check)]
    return Term(name, body, tuple(dict.fromkeys(guards)), weight)


def observed_term(observed: Observed, known: Known, moving: frozenset[str]) -> Term:
    """Return an observed variable's term; ``moving`` names the symbols that are searched over."""
    density, checks = log_density(observed.name, observed.rv, known[observed.rv], known)
    shape = term_shape(observed)
    if density.size > np.prod(shape) and density.shape != observed.values.shape:
        raise ModelError(
            f"The parameters of {observed.name} broadcast its data, of shape "
            f"{observed.values.shape}, to shape {density.shape}, which counts rows more than "
            "once. A column of shape (n, 1) beside a vector of shape (n,) is the usual cause."
        )
    if observed.weights is None:
        return _term(observed.name, density, checks, moving)
    if density.shape != shape:
        raise ModelError(
            f"The logp of {observed.name} does not give one value for each row, so its rows cannot "
            "be weighted or left out."
        )
    return _term(observed.name, broadcast(density, shape), checks, moving, weight_symbol(observed))


def potential_term(potential: Variable, known: Known, moving: frozenset[str]) -> Term:
    """Return a Potential's term. Where it is a sum, its rows are what it sums."""
    node, checks = trace(potential.name, potential.rv, known)
    while node.op in ("reshape", "sum"):
        node = node.args[0]
    return _term(potential.name, node, checks, moving)


def density_term(variable: Variable, known: Known, moving: frozenset[str]) -> Term:
    """Return the term of a free variable's own density: its prior, or a latent's distribution."""
    density, checks = log_density(variable.name, variable.rv, known[variable.rv], known)
    return _term(variable.name, density, checks, moving)


def prior_guards(spec: Spec, known: Known, moving: frozenset[str]) -> Sequence[Guard]:
    """Return the constraints that only the priors' densities and the penalties state."""
    terms = [potential_term(penalty, known, moving) for penalty in spec.penalties]
    for variable in spec.parameters:
        if natural_transform(variable.rv) is None:
            # It may have no density, or one that needs a variable that has been dropped.
            with suppress(ModelError):
                terms.append(density_term(variable, known, moving))
    return [guard for term in terms for guard in term.guards if guard.condition.symbols & moving]
