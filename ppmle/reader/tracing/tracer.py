"""The walk over a PyTensor graph, and the register of how each Op is translated."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.tensor.random.type import RandomType

from ppmle.algebra.node import Node, Shape, constant, symbol
from ppmle.errors import ModelError
from ppmle.reader import compat

Translation = Callable[..., Any]

RANDOM = "random "  # the start of the name of a symbol that stands for a random draw
_TRANSLATIONS: dict[str, Translation] = {}


class VaryingShape(ModelError):
    """The shape of some array in the model depends on the values in another."""


def translates(*names: str) -> Callable[[Translation], Translation]:
    """Register ``function(tracer, apply_node, *inputs)`` for the Op classes with these names."""

    def register(function: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(names, function))
        return function

    return register


def concrete(value: Any, variable: Any) -> Any:
    """Return a traced constant as the NumPy value that PyTensor would hold for ``variable``."""
    if not isinstance(value, Node):
        return value
    if value.op != "constant":
        raise VaryingShape(
            "The model has a slice, a mask or a length that depends on a parameter. "
            "Write it with pm.math.switch, so that every shape is fixed."
        )
    dtype = variable.type.dtype
    array = value.value.astype(float if dtype.startswith("float") else dtype, copy=False)
    return array if hasattr(variable.type, "broadcastable") else array[()]


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    """Run an Op's Python implementation."""
    storage = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def is_random(node: Any) -> bool:
    return any(isinstance(x.type, RandomType) for x in node.inputs)


class Tracer:
    """Translates PyTensor variables, given expressions for some of them.

    Attributes
    ----------
    checks
        The conditions that PyMC's ``check_parameters`` placed on what has been traced so far.
    """

    def __init__(self, known: Mapping[Any, Any], checks: list[Node] | None = None) -> None:
        self.known = dict(known)
        self.checks = [] if checks is None else checks
        self._sizing: set[Any] = set()

    def __call__(self, variable: Any) -> Any:
        stack = [variable]
        while stack:
            top = stack[-1]
            if top in self.known:
                stack.pop()
            elif top.owner is None:
                self.known[top] = self._root(top)
            elif needed := [x for x in self._needs(top.owner) if x not in self.known]:
                stack.extend(needed)
            else:
                results = self._translate(top.owner)
                results = results if isinstance(results, list) else [results]
                for output, result in zip(top.owner.outputs, results, strict=True):
                    self.known.setdefault(output, result)
        return self.known[variable]

    def inner(self, inputs: list[Any], values: list[Any]) -> "Tracer":
        """Return a tracer for an Op's inner graph."""
        return Tracer(dict(zip(inputs, values, strict=True)), self.checks)

    def shape(self, variable: Any) -> Shape:
        if variable not in self.known and None not in getattr(variable.type, "shape", ()):
            return tuple(getattr(variable.type, "shape", ()))
        return self(variable).shape

    def inferred_shapes(self, node: Any) -> list[Shape | None]:
        """Return the shapes of an Op's outputs, as the Op itself infers them."""
        if node in self._sizing:
            raise VaryingShape(f"The shape of the result of {node.op} cannot be told in advance.")
        self._sizing.add(node)
        try:
            return [
                None if shape is None else tuple(map(self._length, shape))
                for shape in compat.infer_shape(node)
            ]
        finally:
            self._sizing.discard(node)

    def _length(self, length: Any) -> int:
        return length if isinstance(length, int) else int(concrete(self(length), length))

    @staticmethod
    def _needs(node: Any) -> list[Any]:
        lazy = type(node.op).__name__ in ("Shape", "Shape_i") or is_random(node)
        return [] if lazy else node.inputs

    @staticmethod
    def _root(variable: Any) -> Any:
        if not isinstance(variable, Constant | SharedVariable):
            raise ModelError(f"The model depends on {variable}, which has no value.")
        value = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
        if hasattr(value, "toarray"):  # a sparse design matrix
            value = value.toarray()
        numeric = isinstance(value, np.ndarray | np.number | np.bool_ | int | float)
        return constant(value) if numeric else value

    def _translate(self, node: Any) -> Any:
        if is_random(node):
            return [
                None if shape is None else symbol(f"{RANDOM}{output.name or node.op}", shape)
                for output, shape in zip(node.outputs, self.inferred_shapes(node))
            ]
        inputs = [self.known[x] for x in self._needs(node)]
        for kind in type(node.op).__mro__:
            if kind.__name__ in _TRANSLATIONS:
                result = _TRANSLATIONS[kind.__name__](self, node, *inputs)
                if result is not None:
                    return result
        raise AssertionError("every Op has the translation of last resort")
