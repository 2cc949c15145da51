"""Expression nodes. Equal expressions are one object, so nothing is computed twice."""

from collections.abc import Callable, Container, Hashable, Iterable
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from ppmle.core.likelihood import Array

Shape = tuple[int, ...]
Kernel = Callable[..., Any]  # from the values of a node's arguments to its own

# A node needs two things from modules that are themselves built on nodes, so they supply them.
# ``primitives.primitive.define`` adds each operation's kernel, with which constants are folded.
KERNELS: dict[str, Callable[["Node"], Kernel]] = {}
# ``arithmetic`` adds the constructors behind Python's operators.
OPERATORS: dict[str, Callable[..., "Node"]] = {}

# Larger constants are told apart by identity: hashing them would cost more than it saves.
_HASHED_SIZE = 4096
# Most arrays show within this many elements that they are not one repeated number.
_GLANCE = 16

_NODES: "WeakValueDictionary[Hashable, Node]" = WeakValueDictionary()


class Node:
    """An immutable array expression. Make one with ``symbol``, ``constant`` or a constructor.

    Attributes
    ----------
    op
        The name of the primitive.
    args
        The expressions that it is applied to.
    attr
        The primitive's setting: the axes of a sum, say, or a symbol's name or a constant's array.
    shape, size
        Those of one value, without batch axes.
    boolean
        Whether the elements are truth values. Otherwise they are floats.
    number
        The value of a constant whose elements are all equal, or None.
    symbols
        The names of the symbols that it depends on.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "attr",
        "boolean",
        "number",
        "op",
        "shape",
        "size",
        "symbols",
    )
    __array_ufunc__ = None  # so that ``array * node`` is left to the node

    def __init__(
        self, op: str, args: tuple["Node", ...], shape: Shape, attr: Any, boolean: bool
    ) -> None:
        self.op = op
        self.args = args
        self.attr = attr
        self.shape = shape
        self.size = prod(shape)
        self.boolean = boolean
        self.number = float(attr) if op == "constant" and attr.ndim == 0 else None
        self.symbols: frozenset[str] = frozenset([attr] if op == "symbol" else [])
        for arg in args:
            # Most nodes can share an argument's set, which saves making one.
            if not self.symbols:
                self.symbols = arg.symbols
            elif not arg.symbols <= self.symbols:
                self.symbols = self.symbols | arg.symbols

    @property
    def ndim(self) -> int:
        """The number of axes, without batch axes."""
        return len(self.shape)

    @property
    def value(self) -> Array:
        """The array that a constant stands for."""
        return np.broadcast_to(self.attr, self.shape)

    def __repr__(self) -> str:
        if self.op == "symbol":
            return self.attr
        if self.op == "constant":
            return f"constant{self.shape}" if self.number is None else f"{self.number:g}"
        args = [arg.op if arg.args else repr(arg) for arg in self.args]
        return f"{self.op}({', '.join(args)})"

    def __add__(self, other: "Operand") -> "Node":
        return OPERATORS["add"](self, other)

    def __radd__(self, other: "Operand") -> "Node":
        return OPERATORS["add"](other, self)

    def __sub__(self, other: "Operand") -> "Node":
        return OPERATORS["sub"](self, other)

    def __rsub__(self, other: "Operand") -> "Node":
        return OPERATORS["sub"](other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return OPERATORS["mul"](self, other)

    def __rmul__(self, other: "Operand") -> "Node":
        return OPERATORS["mul"](other, self)

    def __truediv__(self, other: "Operand") -> "Node":
        return OPERATORS["div"](self, other)

    def __rtruediv__(self, other: "Operand") -> "Node":
        return OPERATORS["div"](other, self)

    def __pow__(self, other: "Operand") -> "Node":
        return OPERATORS["pow"](self, other)

    def __neg__(self) -> "Node":
        return OPERATORS["neg"](self)


Operand = Node | ArrayLike  # an expression, or anything that ``constant`` can make one of


def _intern(
    op: str, args: tuple[Node, ...], shape: Shape, attr: Any, boolean: bool, attr_key: Hashable
) -> Node:
    """Return the one node with these contents, making it if there is none yet."""
    key = (op, tuple(map(id, args)), shape, boolean, attr_key)
    node = _NODES.get(key)
    if node is None:
        node = Node(op, args, shape, attr, boolean)
        _NODES[key] = node
    return node


def symbol(name: str, shape: Shape) -> Node:
    """Return an input, whose value is given on evaluation."""
    return _intern("symbol", (), tuple(shape), name, False, name)


def constant(value: Operand, shape: Shape | None = None) -> Node:
    """Return a constant, broadcast to ``shape``. An array is kept as it is, not copied.

    A node is returned unchanged.
    """
    if isinstance(value, Node):
        return value
    array = np.asarray(value)
    if array.dtype != bool:
        array = array.astype(float, copy=False)
    shape = array.shape if shape is None else tuple(shape)
    if array.ndim and array.size:
        first = array.flat[0]
        if (array.flat[:_GLANCE] == first).all() and (array == first).all():
            array = np.asarray(first)
    if array.ndim and array.shape != shape:
        array = np.broadcast_to(array, shape)
    key = array.tobytes() if array.size <= _HASHED_SIZE else id(array)
    return _intern("constant", (), shape, array, array.dtype == bool, key)


def make(
    op: str, args: Iterable[Node], shape: Shape, attr: Hashable = None, *, boolean: bool = False
) -> Node:
    """Return the node exactly as stated, or its value if it depends on no symbol.

    This neither checks nor simplifies: that is the job of the constructors that call it.
    """
    node = _intern(op, tuple(args), tuple(shape), attr, boolean, attr)
    if node.symbols:
        return node
    kernel = KERNELS[op](node)
    with np.errstate(all="ignore"):
        return constant(kernel(*(arg.value for arg in node.args)), node.shape)


def walk(outputs: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """List the nodes under ``outputs``, each after its arguments, going no deeper than ``stop``."""
    order: list[Node] = []
    seen: set[Node] = set()
    # A sum that a Python loop built may be far deeper than Python's limit on recursion.
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop:
                stack.extend((arg, False) for arg in reversed(node.args) if arg not in seen)
    return order
