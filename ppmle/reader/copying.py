"""A private copy of a model's graphs, which later changes to the model do not reach."""

from collections.abc import Callable, Iterable, Mapping

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort

from ppmle.reader.pytensor_ops import op_name

# The Ops whose first inputs are the full data, or the unscaled variable, for their outputs.
_MINIBATCH_OPS = ("MinibatchOp", "MinibatchRandomVariable")


def copy_graphs(
    outputs: Iterable[Variable], replacements: Mapping[Variable, Variable] | None = None
) -> Callable[[Variable], Variable]:
    """Copy some graphs. Shared data are copied too, and a minibatch becomes the full data.

    Parameters
    ----------
    outputs
        The variables whose graphs to copy.
    replacements
        What to use for some variables in place of a copy.

    Returns
    -------
    callable
        The function from each variable in the graphs to its copy. A constant is its own copy.
    """
    outputs = list(outputs)
    copies = dict(replacements or {})
    replaced = list(copies)
    for variable in ancestors(outputs, blockers=replaced):
        if isinstance(variable, SharedVariable) and variable not in copies:
            copies[variable] = _copy_shared(variable)
    for node in toposort(outputs, blockers=replaced):
        inputs = [copies.get(x, x) for x in node.inputs]
        if op_name(node.op) in _MINIBATCH_OPS:
            new_outputs = inputs[: len(node.outputs)]
        else:
            new_outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
        for old, new in zip(node.outputs, new_outputs):
            copies.setdefault(old, new)
    return lambda variable: copies.get(variable, variable)


def _copy_shared(variable: SharedVariable) -> SharedVariable:
    value = variable.get_value()  # which is a copy
    return type(variable)(type=variable.type, value=value, strict=False, name=variable.name)
