"""A private copy of a model's graphs, which later changes to the model do not reach."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pytensor
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType


def copy_graphs(
    outputs: Iterable[Any], replacements: Mapping[Any, Any] | None = None
) -> Callable[[Any], Any]:
    """Copy the graphs, and return the function from each variable in them to its copy.

    Shared data are copied too, and a minibatch becomes the whole data.
    """
    outputs, new = list(outputs), dict(replacements or {})
    for variable in ancestors(outputs, blockers=list(new)):
        if isinstance(variable, SharedVariable) and variable not in new:
            if isinstance(variable.type, RandomType):
                new[variable] = pytensor.shared(variable.get_value())
            else:
                new[variable] = type(variable)(
                    type=variable.type, value=variable.get_value(), strict=False, name=variable.name
                )
    for node in toposort(outputs, blockers=list(replacements or ())):
        inputs = [new.get(x, x) for x in node.inputs]
        if type(node.op).__name__ in ("MinibatchOp", "MinibatchRandomVariable"):
            copies = inputs[: len(node.outputs)]
        else:
            copies = node.clone_with_new_inputs(inputs, strict=False).outputs
        for old, copy in zip(node.outputs, copies):
            new.setdefault(old, copy)
    return lambda variable: new.get(variable, variable)
