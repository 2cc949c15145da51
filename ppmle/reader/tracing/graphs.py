"""Traces a whole graph, and turns whatever goes wrong into a message for the user."""

from collections.abc import Callable, Mapping

from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Node
from ppmle.errors import ModelError, PpmleError
from ppmle.reader.tracing.checks import Check
from ppmle.reader.tracing.tracer import RANDOM, Tracer


def trace(
    name: str, graph: TensorVariable, known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Check]]:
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
        The conditions that the graph asserts, such as PyMC's on a distribution's parameters.

    Raises
    ------
    ModelError
        If its shapes do not fit together, or it depends on a random variable that is not known.
    """
    return traced_by(name, lambda tracer: tracer(graph), known)


def traced_by(
    name: str, build: Callable[[Tracer], Node], known: Mapping[TensorVariable, Node]
) -> tuple[Node, list[Check]]:
    """Do the same for an expression that ``build`` makes with a tracer."""
    tracer = Tracer(known)
    try:
        node = build(tracer)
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
    return node, list(dict.fromkeys(tracer.checks))
