"""Censored rows that are written as a Potential, beside an observed variable for the exact ones.

PyMC's manual writes ``pm.Weibull("y", alpha, beta, observed=t[~censored])`` and then
``pm.Potential("rest", log_survival(t[censored], alpha, beta))``. A penalty looks different: it has
no row of data for each of its values, or it leaves out some of the distribution's parameters.
"""

from collections.abc import Iterable, Sequence
from math import prod

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import Shape
from ppmle.reader.pytensor_ops import IDENTITY_OPS, is_numeric, op_name
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Observed, Variable
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


def holds_censored_rows(
    potential: Variable, observed: Sequence[Observed], free: Sequence[Variable], known: Known
) -> bool:
    """Whether a Potential gives further rows of a continuous observed variable.

    It must read just the free variables that the observed one does, have more values than any of
    them, and read a vector of data of its own with a number for each value.
    """
    read = used_directly([potential.rv], known)
    sizes = [prod(variable.shape) for variable in free if variable.rv in read]
    if not sizes:
        return False
    for variable in observed:
        inputs = variable.rv.owner.inputs
        is_continuous = variable.rv.dtype.startswith("float") and not variable.event_axes
        if not is_continuous or used_directly(inputs, known) != read:
            continue
        rows = _row_shape(potential, known)
        own = _data([potential.rv], known).items() - _data(inputs, known).items()
        if len(rows) == 1 and rows[0] > max(sizes) and any(shape == rows for _, shape in own):
            return True
    return False


def _row_shape(potential: Variable, known: Known) -> Shape:
    """Return the shape of a Potential, or of what it sums."""
    graph = potential.rv
    while graph.owner is not None and op_name(graph.owner.op) in ("Sum", *IDENTITY_OPS):
        graph = graph.owner.inputs[0]
    return trace(potential.name, graph, known)[0].shape


def _data(graphs: Iterable[TensorVariable], known: Known) -> dict[bytes, Shape]:
    """Return the shape of each array of numbers that some graphs read, by its contents."""
    found = {}
    for leaf in ancestors(graphs, blockers=list(known)):
        if isinstance(leaf, Constant | SharedVariable) and is_numeric(leaf):
            array = leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)
            found[array.tobytes()] = array.shape
    return found
