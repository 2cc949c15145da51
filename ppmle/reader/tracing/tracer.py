"""The traversal of a PyTensor graph, and the registry of how each Op is translated.

Every shape is fixed while tracing, and whatever depends on no symbol is computed at once. A numeric
variable is traced as a ``Node``. A slice, a None or a random generator stays as it is.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor.random.type import RandomType

from ppmle.algebra.arithmetic import truth
from ppmle.algebra.loops.recursion import Recursion
from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.errors import ModelError, PpmleError
from ppmle.reader import compat
from ppmle.reader.pytensor_ops import SHAPE_OPS, as_input, op_name, op_names
from ppmle.reader.tracing.checks import Check, Checks, merged, of_choice

Translation = Callable[..., Any]

RANDOM = "random "  # the start of the name of a symbol that stands for a random draw

_TRANSLATIONS: dict[str, Translation] = {}


class VaryingShape(ModelError):
    """The shape of some array in the model depends on the values in another."""


def translates(*names: str) -> Callable[[Translation], Translation]:
    """Register a translation for these classes of PyTensor's or PyMC's, and their subclasses.

    It is called as ``function(tracer, apply_node, *traced_inputs)``. It returns the traced output,
    or a list of them; or None, to leave the Op to the translation of a base class.
    """

    def register(function: Translation) -> Translation:
        for name in names:
            _TRANSLATIONS[name] = function
        return function

    return register


def concrete(value: Any, variable: Variable) -> Any:
    """Return a traced constant as the NumPy value that PyTensor would hold for ``variable``.

    Raises
    ------
    VaryingShape
        If the value depends on a symbol.
    """
    if not isinstance(value, Node):
        return value
    if value.op != "constant":
        raise VaryingShape(
            "The model has a slice, a mask or a length that depends on a parameter. "
            "Write it with pm.math.switch, so that every shape is fixed."
        )
    dtype = variable.type.dtype
    if dtype.startswith("float"):
        dtype = "float64"
    return as_input(value.value.astype(dtype, copy=False), variable)


def is_random(node: Apply) -> bool:
    """Return whether the node draws random numbers."""
    return any(isinstance(x.type, RandomType) for x in node.inputs)


class Tracer:
    """Translates PyTensor variables, given expressions for some of them.

    A random variable that is not given becomes a symbol whose name starts with ``RANDOM``.

    Attributes
    ----------
    known
        The traced value of each variable that was given or has been traced.
    checks
        The conditions that are asserted on the way to the variables that have been asked for.
    loops
        The scans whose bodies the graph is in, the outermost first.
    """

    def __init__(self, known: Mapping[Variable, Any], checks: list[Check] | None = None) -> None:
        self.known = dict(known)
        self.checks = [] if checks is None else checks
        self.loops: tuple[Recursion, ...] = ()
        self._beneath: dict[Variable, Checks] = {}
        self._inferring: set[Apply] = set()

    def __call__(self, variable: Variable) -> Any:
        """Return the traced value of ``variable``."""
        # A stack, since a long sum is deeper than Python's recursion limit.
        stack = [variable]
        while stack:
            top = stack[-1]
            if top in self.known:
                stack.pop()
            elif top.owner is None:
                self.known[top] = _leaf(top)
            else:
                waiting = [x for x in self._operands(top.owner) if x not in self.known]
                if waiting:
                    stack.extend(waiting)
                else:
                    self._record_outputs(top.owner)
        self.checks.extend(self._beneath.get(variable, ()))
        return self.known[variable]

    def require(self, condition: Node, rule: str) -> None:
        """Add a condition on a distribution's parameters, or raise if it can never hold."""
        if condition.op == "constant" and not condition.value.all():
            raise ModelError(f"A distribution is given values that break its rule: {rule}.")
        self.checks.append(Check(condition))

    def inner(self, inputs: Sequence[Variable], values: Sequence[Any]) -> "Tracer":
        """Return a tracer of this kind for an Op's inner graph. It adds to the same ``checks``."""
        inner = type(self)(dict(zip(inputs, values, strict=True)), self.checks)
        inner.loops = self.loops
        return inner

    def within(
        self, loop: Recursion, inputs: Sequence[Variable], values: Sequence[Any]
    ) -> "Tracer":
        """Return a tracer of this kind for the body of a scan. It has ``checks`` of its own."""
        inner = self.inner(inputs, values)
        inner.checks = []
        inner.loops = (*self.loops, loop)
        return inner

    def shape(self, variable: Variable) -> Shape:
        """Return the shape of ``variable``, without tracing it if its type states the shape."""
        stated = getattr(variable.type, "shape", ())
        if variable not in self.known and None not in stated:
            return tuple(stated)
        asserted = len(self.checks)
        shape = self(variable).shape
        del self.checks[asserted:]
        return shape

    def inferred_shapes(self, node: Apply) -> list[Shape | None]:
        """Return the shapes of an Op's outputs as the Op infers them; None where there is none."""
        if node in self._inferring:  # the Op gave the shape in terms of its own result
            raise VaryingShape(f"The shape of the result of {node.op} cannot be told in advance.")
        self._inferring.add(node)
        try:
            return [
                None if shape is None else tuple(map(self.integer, shape))
                for shape in compat.infer_shape(node)
            ]
        finally:
            self._inferring.discard(node)

    def integer(self, given: int | Variable) -> int:
        """Return the value of a length or an axis, which must not depend on a symbol."""
        if isinstance(given, int):
            return given
        return int(concrete(self(given), given))

    def _operands(self, node: Apply) -> list[Variable]:
        """Return the inputs that must be traced before ``node`` can be."""
        if op_name(node.op) in SHAPE_OPS or is_random(node):
            return []
        picked = _picked_element(node)
        return node.inputs if picked is None else [picked]

    def _record_outputs(self, node: Apply) -> None:
        asserted = len(self.checks)
        try:
            results = self._translate(node)
        except (PpmleError, ValueError, IndexError):
            raise
        except Exception as error:
            raise ModelError(f"ppmle cannot evaluate the Op {node.op} ({error!r}).") from error
        beneath = merged([self._checks_of_inputs(node), tuple(self.checks[asserted:])])
        del self.checks[asserted:]
        if not isinstance(results, list):
            results = [results]
        for output, result in zip(node.outputs, results, strict=True):
            if output not in self.known:
                is_truth = getattr(output.type, "dtype", "") == "bool"
                self.known[output] = truth(result) if is_truth else result
                if beneath:
                    self._beneath[output] = beneath

    def _checks_of_inputs(self, node: Apply) -> Checks:
        operands = self._operands(node)
        groups = [self._beneath.get(x, ()) for x in operands]
        is_choice = op_name(getattr(node.op, "scalar_op", node.op)) in ("Switch", "IfElse")
        if is_choice and len(operands) == 3 and any(groups):
            return of_choice([self.known[x] for x in operands], groups)
        return merged(groups)

    def _translate(self, node: Apply) -> Any:
        if is_random(node):
            return [
                None if shape is None else symbol(f"{RANDOM}{output.name or node.op}", shape)
                for output, shape in zip(node.outputs, self.inferred_shapes(node))
            ]
        inputs = [self.known[x] for x in self._operands(node)]
        if _picked_element(node) is not None:
            return inputs[0]
        if any(
            getattr(x.type, "dtype", "").startswith("complex")
            for x in [*node.inputs, *node.outputs]
        ):
            raise ModelError(
                f"The Op {node.op} works on complex numbers. Write the model in reals."
            )
        for name in (*op_names(node.op), "Op"):
            if name in _TRANSLATIONS:
                result = _TRANSLATIONS[name](self, node, *inputs)
                if result is not None:
                    return result
        raise AssertionError("every Op has the translation of last resort")


def _picked_element(node: Apply) -> Variable | None:
    """Return the scalar that ``node`` picks from a vector of them, whose others are not computed.

    PyMC leaves assertions that fail in the elements of a shape that it does not use.
    """
    if op_name(node.op) != "Subtensor" or node.outputs[0].type.ndim or len(node.inputs) != 2:
        return None
    vector, index = node.inputs
    if vector.owner is None or op_name(vector.owner.op) != "MakeVector":
        return None
    elements = vector.owner.inputs
    is_known = isinstance(index, Constant) and -len(elements) <= index.data < len(elements)
    return elements[int(index.data)] if is_known else None


def _leaf(variable: Variable) -> Any:
    """Return the traced value of a variable that no Op computes."""
    if isinstance(variable, Constant):
        value = variable.data
    elif isinstance(variable, SharedVariable):
        value = variable.get_value(borrow=True)
    else:
        raise ModelError(f"The model depends on {variable}, which has no value.")
    if hasattr(value, "toarray"):  # a sparse design matrix
        value = value.toarray()
    if np.iscomplexobj(value):
        return value  # for the Op that reads it to refuse
    if isinstance(value, np.ndarray | np.number | np.bool_ | int | float):
        return constant(value)
    return value
