"""The record that defines an operation, and the registry of those records.

No field has a default, so an operation cannot be defined with a rule left out. Where nothing is
known, the record says so with one of the conservative rules in ``common``.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Protocol

from ppmle.algebra.node import KERNELS, Kernel, Node
from ppmle.algebra.patterns import Pattern
from ppmle.algebra.views import broadcast, reshape, with_rank

Interval = tuple[float, float]
# The derivatives of an array, element by element, in each of the arrays that it is a function of.
Slopes = dict[Node, Node]


class Switch(Enum):
    """How an operation itself can break the smoothness of an expression."""

    NONE = auto()
    CORNER = auto()  # it has a derivative on each side of the break, as abs has
    STEP = auto()  # it is constant between its jumps, as floor is
    POINT = auto()  # it is constant but at single points, as a test of equality is


class Monotone(Enum):
    """When a function is known to be monotone in one argument, with the others constant."""

    ALWAYS = auto()
    IF_POSITIVE = auto()  # where that argument is not negative
    UNKNOWN = auto()


class Takes(Enum):
    """What an argument of an elementwise operation is converted to."""

    NUMBER = auto()
    TRUTH = auto()
    EITHER = auto()


class Tangents(Protocol):
    """What a ``jvp`` rule may ask about the derivatives of its node's arguments."""

    def varies(self, x: Node) -> bool:
        """Whether ``x`` can have a derivative other than zero."""

    def of(self, x: Node) -> Node:
        """Return the derivative of ``x``, in its shape."""

    def of_sum(self, x: Node, factor: Node, axes: Sequence[int]) -> Node:
        """Return the sum over ``axes`` of ``factor`` times the derivative of a varying ``x``."""


@dataclass(frozen=True)
class Copies:
    """The arguments of ``count`` copies of a node, as a ``stack`` rule is given them.

    ``stacked[k]`` holds the copies of argument k along a new first axis, or is None if all the
    copies share that argument.
    """

    node: Node
    stacked: Sequence[Node | None]
    count: int

    def full(self, k: int) -> Node:
        """Return argument k with the new axis, repeated along it if it is shared."""
        shared = self.node.args[k]
        return self.stacked[k] or broadcast(shared, (self.count, *shared.shape))

    def aligned(self, k: int) -> Node:
        """Return argument k with the rank of the stacked result, and not repeated."""
        arg = self.node.args[k]
        stacked = self.stacked[k]
        if stacked is None:
            return with_rank(arg, 1 + self.node.ndim)
        padding = (1,) * (self.node.ndim - arg.ndim)
        return reshape(stacked, (self.count, *padding, *arg.shape))


KernelRule = Callable[[Node], Kernel]
IntervalRule = Callable[[Node, Sequence[Interval]], Interval]
RoundingRule = Callable[[Node, Sequence[Node]], Node]
SparsityRule = Callable[[Node, int, Pattern], Pattern]
ChainRule = Callable[[Node, Mapping[int, Slopes]], Slopes]
JvpRule = Callable[[Node, Tangents], Node]
VjpRule = Callable[[Node, Sequence[int], Node], list[Node]]


@dataclass(frozen=True, kw_only=True)
class Primitive:
    """The rules that every operation has. Each takes the node first.

    Attributes
    ----------
    name
        The ``op`` of its nodes.
    kernel
        ``kernel(node)`` is the NumPy function from the arguments' values to the node's. A value
        has its node's shape after any number of batch axes, so axes are counted from the end.
    absorbing_kernel
        The same, but with zero times anything as zero. In a derivative, a factor of exactly zero
        means "no effect", even if it multiplies an infinity.
    cost
        ``cost(node)`` is a rough count of the elementary operations in one value.
    rebuild
        ``rebuild(node, *args)`` is the operation on other arguments of the same shapes, simplified.
    stack
        ``stack(node, copies)`` is many copies of the node along a new first axis, or anything that
        broadcasts to that. It is JAX's batching rule.
    interval
        ``interval(node, intervals)`` bounds every element, given such bounds for each argument.
    rounding
        ``rounding(node, variances)`` is the variance of the error that reaches each element, given
        that of independent errors in the elements of each argument. The unit is such that rounding
        x once gives a variance of x². A rule adds the roundings of any intermediate results.
    exact
        Whether the result is free of a last rounding of its own. False is always safe.
    sparsity
        ``sparsity(node, k, pattern)`` is what the node depends on through argument k, which has
        that pattern. It may overstate, and need only broadcast to the node's shape.
    switch
        Whether the operation makes corners or steps.
    """

    name: str
    kernel: KernelRule
    absorbing_kernel: KernelRule
    cost: Callable[[Node], float]
    rebuild: Callable[..., Node]
    stack: Callable[[Node, Copies], Node]
    interval: IntervalRule
    rounding: RoundingRule
    exact: bool
    sparsity: SparsityRule
    switch: Switch

    def __post_init__(self) -> None:
        missing = [field.name for field in fields(self) if getattr(self, field.name) is None]
        if missing:
            raise TypeError(f"the primitive {self.name!r} has no {', '.join(missing)}")


@dataclass(frozen=True, kw_only=True)
class ElementwisePrimitive(Primitive):
    """An operation on each element separately, whose arguments broadcast.

    Attributes
    ----------
    takes
        What each argument is converted to.
    boolean
        Whether the results are truth values.
    chain
        ``chain(node, slopes)`` applies the chain rule, given the slopes of the arguments that vary,
        by position. It serves both forward and reverse derivatives.
    monotone
        For each argument, when the function is monotone in it.
    open_range
        Limits that the result lies strictly between in exact arithmetic, whatever the arguments.
    """

    takes: tuple[Takes, ...]
    boolean: bool
    chain: ChainRule
    monotone: tuple[Monotone, ...]
    open_range: Interval


@dataclass(frozen=True, kw_only=True)
class ArrayPrimitive(Primitive):
    """Any operation that is not elementwise.

    Attributes
    ----------
    jvp
        ``jvp(node, tangents)`` is the Jacobian-vector product: the node's derivative, in its shape.
    vjp
        ``vjp(node, wanted, weight)`` lists the vector-Jacobian products for the arguments at the
        positions ``wanted``: the gradient in each of the sum of ``weight`` × node.
    indices
        The positions of the arguments that are indices, and so carry no derivative.
    magnifies
        Whether it can magnify rounding errors by a large condition number, as a factorisation can.
    view
        Whether each element of the result is some element of the first argument.
    """

    jvp: JvpRule
    vjp: VjpRule
    indices: tuple[int, ...]
    magnifies: bool
    view: bool


PRIMITIVES: dict[str, ElementwisePrimitive | ArrayPrimitive] = {}
ELEMENTWISE: dict[str, ElementwisePrimitive] = {}  # those of them that are elementwise


def define(primitive: ElementwisePrimitive | ArrayPrimitive) -> None:
    """Add an operation to the algebra."""
    if primitive.name in PRIMITIVES:
        raise ValueError(f"the primitive {primitive.name!r} is defined twice")
    PRIMITIVES[primitive.name] = primitive
    KERNELS[primitive.name] = primitive.kernel
    if isinstance(primitive, ElementwisePrimitive):
        ELEMENTWISE[primitive.name] = primitive


def is_view(node: Node) -> bool:
    """Whether each element of ``node`` is some element of its first argument."""
    primitive = PRIMITIVES[node.op]
    return isinstance(primitive, ArrayPrimitive) and primitive.view
