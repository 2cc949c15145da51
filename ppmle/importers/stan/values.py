"""The values of a running Stan program.

A loop whose passes do not depend on each other runs once, with one *lane* for each pass. A value
that differs between lanes has them as its first axis. Nested loops and branches on the data make
new frames, each of whose lanes comes from one lane of the frame around it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from ppmle.importers.arrays import NUMPY, TENSORS, as_tensor
from ppmle.importers.stan.syntax import StanError

MOST_ELEMENTS = 50_000_000  # 400 MB in one array
_DEEPEST = 25  # graphs are built on demand, by a recursion that must stay within Python's limit
RANKS = {"int": 0, "real": 0, "vector": 1, "row_vector": 1, "matrix": 2}
NO_CELL = -1

Names = frozenset[str]


class NeedsOrder(Exception):
    """The passes of a loop cannot run at once. ``frame`` is that loop's, if it is known."""

    def __init__(self, frame: "Lanes | None" = None) -> None:
        self.frame = frame


class Ragged(NeedsOrder):
    """A size differs between lanes. Those that agree on it can still run at once."""

    def __init__(self, sizes: "StanValue") -> None:
        super().__init__()
        self.sizes = sizes
        self.met_in: Lanes | None = None


@dataclass(frozen=True, eq=False)
class Lanes:
    """A frame of lanes, made by a loop or a branch. ``origins`` are their lanes in the parent."""

    parent: "Lanes | None" = None
    origins: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    is_loop: bool = False

    @property
    def count(self) -> int:
        return len(self.origins)

    @property
    def lanes(self) -> int | None:
        """The length of a value's axis of lanes; None outside every loop."""
        return None if self.parent is None else self.count

    @property
    def loop(self) -> "Lanes":
        """The frame of the innermost loop, or else the outermost frame."""
        return self if self.is_loop or self.parent is None else self.parent.loop

    def within(self, outer: "Lanes") -> np.ndarray:
        """Return each lane's lane in a frame around this one."""
        if self is outer or self.parent is None:
            return np.arange(self.count)
        return self.parent.within(outer)[self.origins]


@dataclass(frozen=True, eq=False)
class StanValue:
    """A number or a container.

    Attributes
    ----------
    kind, shape
        The type of the innermost container, and all the axes of one lane, the arrays' first.
    lanes
        The length of the axis of lanes, or None if the value is the same in all of them.
    known
        The numbers, if they depend on no parameter.
    graph
        Builds the tensor from the placeholders of data and parameters. None for a constant.
    reads, frozen
        The data and parameters that it depends on; and those data that the graph does not follow.
    cells
        For each element that is simply an element of a declared variable, that element's number.
    addends
        Log-densities and other values that add up to the total of this one over its frame.
    parts
        The elements of a short vector, by position, if some have addends of their own.
    variates
        What stood left of the bar in each density that went into it.
    before_spread
        The value of every lane, if they are known to be copies of one.
    """

    kind: str
    shape: tuple[int, ...] = ()
    lanes: int | None = None
    known: Any = None
    graph: Callable[[], TensorVariable] | None = None
    reads: Names = frozenset()
    frozen: Names = frozenset()
    depth: int = 0
    cells: Any = None
    addends: tuple[Any, ...] = ()
    parts: Mapping[int, "StanValue"] = field(default_factory=dict)
    variates: frozenset[Names] = frozenset()
    before_spread: "StanValue | None" = None

    @property
    def tensor(self) -> TensorVariable:
        return as_tensor(self.known) if self.graph is None else self.graph()

    @property
    def full_shape(self) -> tuple[int, ...]:
        return self.shape if self.lanes is None else (self.lanes, *self.shape)

    @property
    def arrays(self) -> int:
        """The number of axes that belong to arrays."""
        return len(self.shape) - RANKS[self.kind]

    @property
    def is_constant(self) -> bool:
        return self.known is not None and self.graph is None

    def uniform(self, what: str) -> Any:
        """Return the numbers, which must be known and the same in every lane."""
        if self.known is None:
            raise StanError(f"{what} must not depend on a parameter.")
        if self.lanes is None:
            return self.known
        if (self.known != self.known[0]).any():
            raise NeedsOrder if self.shape else Ragged(self)
        return self.known[0]

    def size(self) -> int:
        """Return the value of an expression that gives a size."""
        if self.kind != "int" or self.shape or self.uniform("a size") < 0:
            raise StanError("a size must be a whole number, and not negative.")
        return int(self.uniform("a size"))


def literal(x: Any, kind: str | None = None, *, laned: bool = False) -> StanValue:
    """Return numbers as a value, by default an ``int``, a ``real`` or an array of those."""
    x = np.asarray(x)
    kind = kind or ("real" if x.dtype.kind == "f" else "int")
    x = x.astype(dtype_of(kind), copy=False)
    return StanValue(kind, x.shape[1:], len(x), x) if laned else StanValue(kind, x.shape, None, x)


def symbolic(tensor: TensorVariable, like: StanValue, **changes: Any) -> StanValue:
    """Return a tensor as a value of the same type as another, and with the same history."""
    history: dict[str, Any] = {
        "reads": like.reads,
        "frozen": like.frozen,
        "variates": like.variates,
    }
    value = StanValue(like.kind, like.shape, like.lanes, None, lambda: tensor)
    return replace(value, **(history | changes))


def dtype_of(kind: str) -> str:
    return "int64" if kind == "int" else "float64"


def check_size(shape: Sequence[int]) -> None:
    if prod(shape) > MOST_ELEMENTS:
        raise StanError(f"this needs {prod(shape):,} numbers, and the limit is {MOST_ELEMENTS:,}.")


def _specimen(value: StanValue) -> np.ndarray:
    """Return numbers of the value's shape on which any formula can run."""
    if value.known is not None:
        return value.known
    numbers = np.ones((), dtype_of(value.kind))
    if value.kind == "matrix" and value.shape[-1] == value.shape[-2]:
        numbers = numbers + np.eye(value.shape[-1])
    return np.broadcast_to(numbers, value.full_shape)


def compute(
    formula: Callable[..., Any],
    values: Sequence[StanValue],
    kind: str,
    *,
    moves: int = 0,
    laned: bool | None = None,
    shape: tuple[int, ...] | None = None,
) -> StanValue:
    """Apply ``formula(library, *arrays)``, now to what is known and later to the tensors.

    ``moves`` is the number of leading arguments whose elements it only rearranges. Giving the full
    ``shape`` of the result says that the formula works only on tensors.
    """
    if laned is None:
        laned = any(value.lanes is not None for value in values)
    dtype = dtype_of(kind)
    known = None
    cells = None
    if shape is None:
        specimens = [_specimen(value) for value in values]
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(formula(NUMPY, *specimens))
        except ValueError as error:
            raise StanError(f"the arguments do not fit this operation: {error}") from None
        shape = result.shape
        if all(value.known is not None for value in values):
            known = result.astype(dtype, copy=False)
        if any(value.cells is not None for value in values[:moves]):
            cells = np.asarray(formula(NUMPY, *map(cells_of, values[:moves]), *specimens[moves:]))
    check_size(shape)

    @cache
    def graph() -> TensorVariable:
        return as_tensor(formula(TENSORS, *(value.tensor for value in values))).astype(dtype)

    reads = frozenset().union(*(value.reads for value in values))
    frozen = frozenset().union(*(value.frozen for value in values))
    depth = 1 + max(value.depth for value in values)
    is_constant = known is not None and all(value.graph is None for value in values)
    if depth > _DEEPEST and known is not None:
        is_constant = True
        frozen = reads
    elif depth > _DEEPEST:
        graph()
        depth = 0
    return StanValue(
        kind,
        shape[1:] if laned else shape,
        shape[0] if laned else None,
        known,
        None if is_constant else graph,
        reads,
        frozen,
        0 if is_constant else depth,
        cells,
        variates=frozenset().union(*(value.variates for value in values)),
    )


def cells_of(value: StanValue) -> np.ndarray:
    return np.broadcast_to(NO_CELL, value.full_shape) if value.cells is None else value.cells


def move(formula: Callable[..., Any], value: StanValue, kind: str | None = None) -> StanValue:
    """Rearrange the elements of one value."""
    return compute(formula, [value], kind or value.kind, moves=1)


def spread(value: StanValue, count: int | None) -> StanValue:
    """Give a value an axis of so many lanes, unless it has one or none are asked for."""
    if value.lanes is not None or count is None:
        return value
    shape = (count, *value.shape)
    check_size(shape)
    wide = compute(
        lambda xp, x: xp.broadcast_to(x, shape), [value], value.kind, moves=1, laned=True
    )
    return replace(wide, before_spread=value)


def lane_count(values: Sequence[StanValue]) -> int | None:
    return next((value.lanes for value in values if value.lanes is not None), None)


def in_step(values: Sequence[StanValue]) -> list[StanValue]:
    """Give all the values lanes, if any has them."""
    return [spread(value, lane_count(values)) for value in values]


def take_lanes(value: StanValue, lanes: np.ndarray) -> StanValue:
    """Return some of a value's lanes."""
    if value.lanes is None or np.array_equal(lanes, np.arange(value.lanes)):
        return replace(value, addends=(), parts={})
    if value.before_spread is not None:
        return spread(value.before_spread, len(lanes))
    check_size((len(lanes), *value.shape))
    return move(lambda xp, x: xp.specify_shape(x, value.full_shape)[lanes], value)


def join_lanes(values: Sequence[StanValue], counts: Sequence[int]) -> StanValue:
    """Return the lanes of several values one after another, given how many each stands for."""
    if len({value.shape for value in values}) > 1:
        raise NeedsOrder
    kind = next((value.kind for value in values if value.kind != "int"), "int")
    pieces = [spread(value, count) for value, count in zip(values, counts)]
    return compute(lambda xp, *x: xp.concatenate(x), pieces, kind, moves=len(pieces))


def total(value: StanValue) -> StanValue:
    """Return the sum of a value's elements, in each lane."""
    axes = tuple(range(-len(value.shape), 0))
    return compute(lambda xp, x: x.sum(axes), [value], "real") if axes else value


def padded(value: StanValue, rank: int) -> StanValue:
    """Put axes of length one after the lanes, so that a value broadcasts against this rank."""
    if value.lanes is None or len(value.shape) >= rank:
        return value
    key = (slice(None), *[None] * (rank - len(value.shape)))
    return move(lambda xp, x: x[key], value)


def elementwise(formula: Callable[..., Any], values: Sequence[StanValue], scalar: str) -> StanValue:
    """Apply a formula to containers of one shape, and scalars. ``scalar`` is a scalar's kind."""
    shapes = {value.shape for value in values if value.shape}
    if len(shapes) > 1:
        raise StanError(f"the sizes {' and '.join(map(str, sorted(shapes)))} do not match.")
    kind = next((value.kind for value in values if RANKS[value.kind]), scalar)
    rank = max(len(value.shape) for value in values)
    return compute(formula, [padded(value, rank) for value in values], kind)


def as_real(value: StanValue) -> StanValue:
    return move(lambda xp, x: x, value, "real") if value.kind == "int" else value


def select(condition: StanValue, chosen: StanValue, other: StanValue) -> StanValue:
    """Return one value where the condition holds, and the other elsewhere."""
    scalar = "int" if chosen.kind == other.kind == "int" else "real"
    values = [condition, chosen, other]
    return elementwise(lambda xp, c, a, b: xp.where(xp.not_equal(c, 0), a, b), values, scalar)
