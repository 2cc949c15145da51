"""PyMC's log-density of one variable, or any other of its graphs, as an expression."""

import warnings
from collections.abc import Mapping

import pymc as pm
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node
from ppmle.errors import ModelError, PpmleError
from ppmle.reader.compat import no_compiler
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.tracer import RANDOM


def trace(
    name: str, graph: TensorVariable, known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Node]]:
    """Translate a graph into an expression.

    Parameters
    ----------
    name
        What to call the graph in an error.
    graph
        The variable to translate.
    known
        The expression for each of the model's variables.

    Returns
    -------
    node
        The expression.
    checks
        The conditions that PyMC places on the parameters of the distributions in it.

    Raises
    ------
    ModelError
        If its shapes do not fit together, or it depends on a random variable that is not known.
    """
    tracer = Tracer(known)
    try:
        node = tracer(graph)
    except PpmleError:
        raise
    except (ValueError, IndexError) as error:
        raise ModelError(f"The shapes or indices in {name} do not fit together: {error}") from None
    unknown = [label.removeprefix(RANDOM) for label in node.symbols if label.startswith(RANDOM)]
    if unknown:
        raise ModelError(
            f"{name} depends on the random variable {unknown[0]}, which is neither a parameter nor "
            "observed, so it has no fixed value."
        )
    return node, tracer.checks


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


def log_density(
    name: str, rv: TensorVariable, value: Node, known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Node]]:
    """Return the log-density of ``rv`` at ``value``, with the checks on its parameters.

    The other arguments and the results are those of ``trace``.
    """
    if "Simulator" in type(rv.owner.op).__name__:
        raise ModelError(f"{name} is a Simulator, which has no likelihood. Use pm.sample_smc.")
    detached, extended = detach(rv, known)
    argument = detached.type()
    extended[argument] = value
    try:
        with warnings.catch_warnings(), no_compiler():
            warnings.simplefilter("ignore", UserWarning)  # of random variables used only for shapes
            graph = pm.logp(detached, argument)
    except (NotImplementedError, RuntimeError) as error:
        raise ModelError(
            f"{name} has no log-density that PyMC can derive. Give it a logp. ({error})"
        ) from None
    return trace(name, graph, extended)
