"""Expression nodes. Equal expressions are one object, so nothing is computed twice."""

from collections.abc import Callable, Container, Iterable
from math import prod
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ppmle.algebra.kernels import kernel

Shape = tuple[int, ...]

# Larger constants are told apart by identity: hashing them would cost more than it saves.
_HASHED_SIZE = 4096
_NODES: "WeakValueDictionary[tuple[Any, ...], Node]" = WeakValueDictionary()


def _operator(op: str, *, swap: bool = False) -> Callable[..., "Node"]:
    def method(*args: Any) -> "Node":
        from ppmle.algebra.arithmetic import apply

        return apply(op, *(args[::-1] if swap else args))

    return method


class Node:
    """An immutable array expression: ``op`` applied to ``args``, with the setting ``attr``.

    ``symbols`` holds the names of the symbols that it depends on.
    """

    __slots__ = ("__weakref__", "args", "attr", "boolean", "op", "shape", "size", "symbols")
    __array_ufunc__ = None

    attr: Any

    def __init__(
        self, op: str, args: tuple["Node", ...], shape: Shape, attr: Any, boolean: bool
    ) -> None:
        self.op, self.args, self.shape, self.attr, self.boolean = op, args, shape, attr, boolean
        self.size = prod(shape)
        self.symbols: frozenset[str] = frozenset([attr] if op == "symbol" else [])
        for arg in args:
            if not arg.symbols <= self.symbols:
                self.symbols = self.symbols | arg.symbols if self.symbols else arg.symbols

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> np.ndarray:
        """The array that a constant stands for."""
        return np.broadcast_to(self.attr, self.shape)

    @property
    def number(self) -> float | None:
        """The value of a constant whose elements are all equal, or None."""
        return float(self.attr) if self.op == "constant" and self.attr.ndim == 0 else None

    def __repr__(self) -> str:
        if self.op == "symbol":
            return self.attr
        if self.op == "constant":
            return f"constant{self.shape}" if self.number is None else f"{self.number:g}"
        return f"{self.op}({', '.join(a.op if a.args else repr(a) for a in self.args)})"

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __pow__, __neg__ = _operator("pow"), _operator("neg")


def _intern(
    op: str, args: tuple[Node, ...], shape: Shape, attr: Any, boolean: bool, key: Any
) -> Node:
    full = (op, tuple(map(id, args)), shape, boolean, key)
    node = _NODES.get(full)
    if node is None:
        node = _NODES[full] = Node(op, args, shape, attr, boolean)
    return node


def symbol(name: str, shape: Shape) -> Node:
    """Return an input, whose value is given on evaluation."""
    return _intern("symbol", (), tuple(shape), name, False, name)


def constant(value: Any, shape: Shape | None = None) -> Node:
    """Return a constant, broadcast to ``shape``. An array is kept as it is, not copied."""
    if isinstance(value, Node):
        return value
    array = np.asarray(value)
    if array.dtype != bool:
        array = array.astype(float, copy=False)
    shape = array.shape if shape is None else tuple(shape)
    if array.ndim and array.size:
        first = array.flat[0]
        if (array.flat[:16] == first).all() and (array == first).all():
            array = np.asarray(first)
    if array.ndim and array.shape != shape:
        array = np.broadcast_to(array, shape)
    key = array.tobytes() if array.size <= _HASHED_SIZE else id(array)
    return _intern("constant", (), shape, array, array.dtype == bool, key)


def make(
    op: str, args: Iterable[Node], shape: Shape, attr: Any = None, *, boolean: bool = False
) -> Node:
    """Return the node as stated, or its value if it depends on no symbol."""
    node = _intern(op, tuple(args), tuple(shape), attr, boolean, attr)
    if node.symbols:
        return node
    with np.errstate(all="ignore"):
        return constant(kernel(node)(*(arg.value for arg in node.args)), node.shape)


def walk(outputs: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """List the nodes under ``outputs``, each after its arguments, going no deeper than ``stop``."""
    order: list[Node] = []
    seen: set[Node] = set()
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
