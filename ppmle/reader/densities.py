"""PyMC's log-density of one variable, as an expression."""

import warnings
from typing import Any

import pymc as pm
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from ppmle.algebra.node import Node
from ppmle.errors import ModelError, PpmleError
from ppmle.reader.compat import no_compiler
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.tracer import RANDOM


def trace(name: str, graph: Any, known: dict[Any, Node]) -> tuple[Node, list[Node]]:
    """Translate a graph, given the model's variables; return it with its parameter checks."""
    tracer = Tracer(known)
    try:
        node = tracer(graph)
    except (ValueError, IndexError) as error:
        if isinstance(error, PpmleError):
            raise
        raise ModelError(f"The shapes or indices in {name} do not fit together: {error}") from None
    for label in node.symbols:
        if label.startswith(RANDOM):
            raise ModelError(
                f"{name} depends on the random variable {label.removeprefix(RANDOM)}, which is "
                "neither a parameter nor observed, so it has no fixed value."
            )
    return node, tracer.checks


def log_density(name: str, rv: Any, value: Node, known: dict[Any, Node]) -> tuple[Node, list[Node]]:
    """Return the log-density of ``rv`` at ``value``, with the checks on its parameters."""
    # PyMC would take a random parent for part of the distribution, so each gets a plain stand-in.
    blanks = {v: v.type() for v in ancestors(rv.owner.inputs, known) if v in known and v.owner}
    alone = clone_replace(rv, blanks) if blanks else rv
    at = alone.type()
    if "Simulator" in type(rv.owner.op).__name__:
        raise ModelError(f"{name} is a Simulator, which has no likelihood. Use pm.sample_smc.")
    try:
        with warnings.catch_warnings(), no_compiler():
            warnings.simplefilter("ignore", UserWarning)  # of random variables used only for shapes
            graph = pm.logp(alone, at)
    except (NotImplementedError, RuntimeError) as error:
        raise ModelError(
            f"{name} has no log-density that PyMC can derive. Give it a logp. ({error})"
        ) from None
    return trace(name, graph, {**known, **{b: known[v] for v, b in blanks.items()}, at: value})
