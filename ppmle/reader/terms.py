"""The objective as expressions: its terms, and the guards on its support.

A term is the log-density of one variable, or a Potential. PyMC writes a support into a log-density
as ``switch(condition, value, -inf)``. Each such condition is taken out as a *guard*, which leaves a
smooth body and gives the search a constraint that it can see.

The observed values and their weights are symbols, so that one expression serves every data set of a
study. Throughout, ``moving`` names the symbols that are searched or integrated over.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.algebra.arithmetic import apply, number
from ppmle.algebra.likelihood import Term
from ppmle.algebra.node import Node, constant, symbol
from ppmle.algebra.passes.guards import Guard, conditions, extract_guards
from ppmle.algebra.views import broadcast, reshape, take
from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.families.densities import log_density, step_log_densities
from ppmle.reader.gaps import density_with_gaps
from ppmle.reader.interval_censoring import interval_log_density, is_interval_censored
from ppmle.reader.spec import Observed, Spec, Variable
from ppmle.reader.supports import natural_transform
from ppmle.reader.tracing import Check, trace

Known = dict[TensorVariable, Node]  # the expression for each of a model's variables


def data_symbol(observed: Observed) -> Node:
    """Return the symbol for an observed variable's values."""
    return symbol(f"data {observed.name}", observed.values.shape)


def weight_symbol(observed: Observed) -> Node:
    """Return the symbol for the frequency weights of an observed variable's terms."""
    return symbol(f"weight {observed.name}", observed.row_shape)


def data_values(spec: Spec) -> dict[Node, Array]:
    """Return the value of each symbol for data or weights, in the model's own data set."""
    values = {data_symbol(o): o.values for o in spec.observed}
    weights = {weight_symbol(o): o.weights for o in spec.observed if o.weights is not None}
    return values | weights


def constants(spec: Spec) -> Known:
    """Return the fixed variables and the observed ones as constants."""
    fixed = {variable.rv: constant(value) for variable, value in spec.fixed}
    observed = {variable.rv: constant(variable.values) for variable in spec.observed}
    return fixed | observed


def _term(
    name: str,
    density: Node,
    checks: list[Check],
    moving: frozenset[str],
    weight: Node | None = None,
) -> Term:
    """Split a log-density into its body and its guards. A row with no weight is not guarded."""
    counted = constant(True) if weight is None else apply("gt", weight, 0.0)
    body, guards = extract_guards(name, number(density), counted, moving)
    for check in checks:
        guards.extend(conditions(name, check.as_condition(moving)))
    return Term(name, body, tuple(dict.fromkeys(guards)), weight)


def observed_term(observed: Observed, known: Known, moving: frozenset[str]) -> Term:
    """Return an observed variable's term.

    Raises
    ------
    ModelError
        If the log-density has more terms than the data have, or cannot be weighted row by row.
    """
    if observed.is_series:
        return _series_term(observed, known, moving)
    if observed.present is not None:
        density, checks = density_with_gaps(observed, known)
    else:
        formula = interval_log_density if is_interval_censored(observed.rv) else log_density
        density, checks = formula(observed.name, observed.rv, known[observed.rv], known)
    shape = observed.row_shape
    if density.size > prod(shape) and density.shape != observed.values.shape:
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


def _series_term(observed: Observed, known: Known, moving: frozenset[str]) -> Term:
    """Return a term with a row for each step, if the series can be taken apart so."""
    name = observed.name
    value = known[observed.rv]
    by_steps = step_log_densities(name, observed.rv, value, known)
    density, checks = by_steps or log_density(name, observed.rv, value, known)
    if observed.weights is None:
        return _term(name, density, checks, moving)
    weight = weight_symbol(observed)
    by_series = reshape(weight, weight.shape + (1,) * (density.ndim - weight.ndim))
    return _term(name, density, checks, moving, broadcast(by_series, density.shape))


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


def prior_term(spec: Spec, variable: Variable, known: Known, moving: frozenset[str]) -> Term:
    """Return a parameter's prior. A fixed element's is left out, as a fixed variable's is."""
    density, checks = log_density(variable.name, variable.rv, known[variable.rv], known)
    held = spec.fixed_elements.get(variable.name)
    if held is not None and density.shape == held.shape:
        density = take(density, np.flatnonzero(np.isnan(held)))
    return _term(variable.name, density, checks, moving)


def prior_guards(spec: Spec, known: Known, moving: frozenset[str]) -> Sequence[Guard]:
    """Return the constraints that only the priors' densities and the penalties state."""
    terms = [potential_term(penalty, known, moving) for penalty in spec.penalties]
    for variable in spec.parameters:
        if natural_transform(variable.rv) is None:  # otherwise the transform states the support
            # It may have no density, or one that needs a variable that has been dropped.
            with suppress(ModelError):
                terms.append(prior_term(spec, variable, known, moving))
    guards = [guard for term in terms for guard in term.guards]
    return [guard for guard in guards if guard.condition.symbols & moving]
