"""Graphs whose rows can change in number, though an array of fixed length is part of them."""

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Any

import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from ppmle.errors import ModelError
from ppmle.reader.compat import no_compiler


def of_any_length(x: TensorVariable) -> TensorVariable:
    """Return a placeholder for an array, whose type does not state its lengths."""
    lengths = tuple(1 if length == 1 else None for length in x.type.shape)
    return pt.tensor(x.name, dtype=x.dtype, shape=lengths)


def with_placeholders(
    graph: TensorVariable,
    placeholders: Mapping[TensorVariable, TensorVariable],
    given: Container[TensorVariable],
) -> TensorVariable:
    """Build a graph again on placeholders, going no deeper than the ``given`` variables.

    Each Op infers its type afresh, and so forgets the old lengths.
    """
    new = {old: placeholder for old, placeholder in placeholders.items() if old is not graph}
    inputs = [x for node in toposort([graph]) for x in node.inputs]
    for node in toposort([graph], blockers=[x for x in inputs if x in given or x in new]):
        if not any(x in new for x in node.inputs):
            continue
        arguments = [new.get(x, x) for x in node.inputs]
        try:
            with no_compiler():
                outputs = _rebuilt(node.op, arguments)
        except (TypeError, ValueError) as error:
            raise ModelError(f"{node.op} is tied to the model's own rows: {error}.") from None
        new.update(zip(node.outputs, outputs))
    return new.get(graph, graph)


def _rebuilt(op: Any, arguments: list[TensorVariable]) -> list[TensorVariable]:
    # The inner graph of a symbolic distribution has the old lengths too.
    with suppress(AttributeError, NotImplementedError, TypeError):
        return op.rebuild_rv(*arguments).owner.outputs
    return op.make_node(*arguments).outputs
