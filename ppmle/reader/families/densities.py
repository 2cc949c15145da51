"""The log-density, or the distribution function, of one of a model's variables."""

from collections.abc import Callable, Mapping

import pymc as pm
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node
from ppmle.algebra.views import reshape
from ppmle.errors import ModelError
from ppmle.reader.families.multivariate import CORRECTED, multivariate_log_density
from ppmle.reader.families.univariate import derived_by_pymc
from ppmle.reader.families.wrappers import univariate
from ppmle.reader.pytensor_ops import event_axes, has_own_logp, op_name
from ppmle.reader.series.conditioning import one_step
from ppmle.reader.series.structure import is_series
from ppmle.reader.tracing import Check, Tracer, traced_by

Formula = Callable[[TensorVariable, Node, Tracer], Node]  # of a variable, at a value


def detach(
    rv: TensorVariable, known: Mapping[TensorVariable, Node]
) -> tuple[TensorVariable, dict[TensorVariable, Node]]:
    """Give each of a variable's known parents a placeholder that is not random.

    PyMC would take a random parent for part of the distribution whose density it derives.

    Returns
    -------
    rv
        The variable, as a function of the placeholders.
    known
        A copy of ``known`` that has the placeholders too.
    """
    parents = [x for x in ancestors(rv.owner.inputs, blockers=known) if x in known and x.owner]
    placeholders = {parent: parent.type() for parent in parents}
    extended = dict(known)
    for parent, placeholder in placeholders.items():
        extended[placeholder] = known[parent]
    detached = clone_replace(rv, placeholders) if placeholders else rv
    return detached, extended


def density_formula(rv: TensorVariable, y: Node, tracer: Tracer) -> Node:
    """Return the log-density of a detached variable, or raise ``NotImplementedError``."""
    if event_axes(rv):
        return multivariate_log_density(rv, y, tracer)
    distribution = univariate(rv, tracer)
    if distribution.is_corrected:
        return distribution.log_density(y)
    return derived_by_pymc(pm.logp, rv, y, tracer)


def is_corrected(rv: TensorVariable, known: Mapping[TensorVariable, Node]) -> bool:
    """Whether a variable's density is written here, at least in part."""
    if event_axes(rv):
        return op_name(rv.owner.op) in CORRECTED
    detached, extended = detach(rv, known)
    return univariate(detached, Tracer(extended)).is_corrected


def cdf_formula(rv: TensorVariable, y: Node, tracer: Tracer) -> Node:
    """Do the same for log P(Y ≤ y)."""
    return univariate(rv, tracer).tails(y).lower


def step_log_densities(
    name: str, rv: TensorVariable, value: Node, known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Check]] | None:
    """Do as ``log_density`` for each step of a series; return None if that cannot be done."""

    def by_steps(tracer: Tracer) -> Node:
        density = one_step(rv, value, tracer, known).log_density(value)
        return density if density.shape == value.shape else reshape(density, value.shape[:-1])

    if has_own_logp(rv) or not is_series(rv, known):
        return None
    try:
        return traced_by(name, by_steps, known)
    except NotImplementedError:
        return None


def log_density(
    name: str, rv: TensorVariable, value: Node, known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Check]]:
    """Return the log-density of ``rv`` at ``value``, with the checks on its parameters.

    The other arguments and the results are those of ``trace``.
    """
    if op_name(rv.owner.op) == "SimulatorRV":
        raise ModelError(f"{name} is a Simulator, which has no likelihood. Use pm.sample_smc.")
    # PyMC derives no density for many a CustomDist of a scan, and a wrong shape for some.
    # A chain of integers needs its steps, which show its range and how to sum over it.
    is_whole = event_axes(rv) and rv.dtype.startswith("float")
    by_steps = None if is_whole else step_log_densities(name, rv, value, known)
    if by_steps is not None:
        return by_steps
    detached, extended = detach(rv, known)
    try:
        return traced_by(name, lambda tracer: density_formula(detached, value, tracer), extended)
    except (NotImplementedError, RuntimeError) as error:
        raise ModelError(
            f"{name} has no log-density that PyMC can derive. Give it a logp. ({error})"
        ) from None
