"""What a model says by writing into an array, as with ``pt.set_subtensor``.

A variable that is written into the gaps of some data holds imputed values, which are latent. A
variable that has constants written into it, as when a factor's first loading is set to one, has
elements that are no parameters.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import constant
from ppmle.core.likelihood import Array, Point
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import WRITE_OPS, op_name
from ppmle.reader.roles import used_directly
from ppmle.reader.spec import Variable
from ppmle.reader.support_maps import traced_limits
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace

# With so few distinct numbers, an array may be a template whose NaN mark the free parameters.
_MOST_IN_TEMPLATE = 4


def imputed_by_hand(
    free: Sequence[Variable], likelihood: Sequence[TensorVariable], known: Known
) -> set[str]:
    """Name the free variables that give a value of their own to each of some NaN in the data.

    ``known`` has a symbol for each free variable, and a constant for each observed one.

    Raises
    ------
    ModelError
        If their prior is uniform. That is no distribution of the values, only a lack of one.
    """
    by_rv = {variable.rv: variable for variable in free}
    found = set()
    for node in toposort(likelihood, blockers=list(known)):
        for data, filling in _merged(node):
            fillers = [by_rv[rv] for rv in used_directly([filling], known) if rv in by_rv]
            if not fillers or not _has_gaps(data, known):
                continue
            for variable in fillers:
                if _fills_each_once(variable, node.outputs[0], known):
                    _refuse_uniform(variable)
                    found.add(variable.name)
    return found


def _is_write(node: Apply) -> bool:
    return op_name(node.op) in WRITE_OPS and node.op.set_instead_of_inc


def _merged(node: Apply) -> list[tuple[TensorVariable, TensorVariable]]:
    """List the ways to read a node as an array, and what replaces a part of it."""
    if _is_write(node):
        return [(node.inputs[0], node.inputs[1])]
    if op_name(getattr(node.op, "scalar_op", node.op)) == "Switch":
        _, one, other = node.inputs
        return [(one, other), (other, one)]
    return []


def _has_gaps(graph: TensorVariable, known: Known) -> bool:
    """Whether a graph reads an array of data that has a NaN in it."""
    for leaf in ancestors([graph], blockers=list(known)):
        if not isinstance(leaf, Constant | SharedVariable) or not isinstance(leaf, TensorVariable):
            continue
        array = leaf.data if isinstance(leaf, Constant) else leaf.get_value(borrow=True)
        is_gap = np.isnan(array)
        if is_gap.any() and np.unique(array[~is_gap]).size > _MOST_IN_TEMPLATE:
            return True
    return False


def _fills_each_once(variable: Variable, filled: TensorVariable, known: Known) -> bool:
    """Whether no element fills two gaps, as a mean or a coefficient would."""
    from ppmle.algebra.passes.sparsity import Sparsity  # few models need it

    own = known[variable.rv]
    pattern = Sparsity(own)(trace(variable.name, filled, known)[0])
    return own.ndim > 0 and pattern.counts.sum() <= own.size


def _refuse_uniform(variable: Variable) -> None:
    name = variable.name
    if op_name(variable.rv.owner.op) == "UniformRV":
        raise ModelError(
            f"{name} stands for missing data, and maximising over it would bias the estimates. "
            "Pass the data with their NaN as observed=, which a pm.MvNormal takes too. Or pass "
            f"latent={[name]!r} to integrate over its uniform prior, which can be slow."
        )


def overwritten_elements(
    parameters: Sequence[Variable], graphs: Sequence[TensorVariable], known: Known
) -> Point:
    """Find the parameters that ``graphs`` read only after constants were written into them.

    Return those constants, with NaN for the other elements.
    """
    by_rv = {variable.rv: variable for variable in parameters}
    found = {}
    for node in toposort(graphs, blockers=list(known)):
        variable = by_rv.get(node.inputs[0]) if _is_write(node) else None
        if variable is None or not _are_constants(node.inputs[1:], known):
            continue
        written = node.outputs[0]
        if variable.rv in used_directly(graphs, [*known, written]):
            continue
        blank = known | {variable.rv: constant(np.nan, variable.shape)}
        values = np.array(trace(variable.name, written, blank)[0].value, float)
        is_free = np.isnan(values)
        if is_free.any() and not is_free.all() and _is_in_support(values, variable, known):
            found[variable.name] = values
    return found


def _are_constants(graphs: Iterable[TensorVariable], known: Known) -> bool:
    """Whether graphs read no variable, and no ``pm.Data``, which a prediction may change."""
    leaves = ancestors(graphs, blockers=list(known))
    return not any(x in known or isinstance(x, SharedVariable) for x in leaves)


def _is_in_support(values: Array, variable: Variable, known: Known) -> bool:
    """Whether some elements can have these values, and leave the others as free as they were."""
    low, high = traced_limits(variable, known)
    if variable.support.kind != "interval" or low.symbols or high.symbols:
        return False
    return not ((values < low.value) | (values > high.value)).any()
