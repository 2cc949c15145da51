"""A density that the program defines, as a family with a row for each observation.

Its function is run once on placeholders, with a lane for each row, and so is the ``_rng`` function
of the same name if there is one. A density of a whole vector is run on vectors of one element. That
is right only if it is a sum over the elements, which is tested once the program has run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any, NoReturn

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.errors import ModelError
from ppmle.importers.arrays import placeholder
from ppmle.importers.draft import Substitution
from ppmle.importers.stan.densities import DensityRows, Form, rows_of
from ppmle.importers.stan.families import REAL, StanFamily
from ppmle.importers.stan.state import RunState
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import (
    RANKS,
    Lanes,
    NeedsOrder,
    StanValue,
    dtype_of,
    literal,
    move,
    spread,
    symbolic,
)
from ppmle.reader.point_values import traced_draw

CallUser = Callable[[str, Sequence[StanValue]], Any]


@dataclass(frozen=True)
class _Argument:
    """One argument of a call. If it ``is_split``, each row has one element of its first axis."""

    value: StanValue
    is_split: bool
    is_length: bool  # whether it is the number of elements, and so is one for a single row

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.value.shape[1:] if self.is_split else self.value.shape

    @property
    def is_shared(self) -> bool:
        """Whether it is one container for all the rows."""
        return bool(self.value.shape) and not self.is_split and self.value.lanes is None

    def stand_in(self, count: int) -> StanValue:
        """Return a placeholder for its part in each row."""
        kind = self.value.kind
        if len(self.row_shape) < RANKS[kind]:
            kind = "row_vector" if self.row_shape else "real"
        rank = len(self.row_shape) + (0 if self.is_shared else 1)
        lanes = None if self.is_shared else count
        blank = placeholder("", rank, dtype_of(kind))
        return symbolic(blank, self.value, kind=kind, shape=self.row_shape, lanes=lanes)

    def passed(self, stand_in: StanValue) -> StanValue:
        """Return one row's part in the type that the function takes."""
        if self.is_length:
            return literal(1)
        if self.is_split:
            return move(lambda xp, x: x[:, None], stand_in, self.value.kind)
        return stand_in


@dataclass(frozen=True)
class _LanedGraph:
    """A graph with a value for each of ``count`` rows, and the placeholders that it reads.

    ``ranks`` has the number of axes in one row of each, or None for one that all the rows share.
    """

    graph: TensorVariable
    blanks: tuple[TensorVariable, ...]
    ranks: tuple[int | None, ...]
    count: int

    def log_density(self, y: TensorVariable, *arguments: TensorVariable) -> TensorVariable:
        filled = {}
        for blank, rank, x in zip(self.blanks, self.ranks, [y, *arguments]):
            filled[blank] = _in_lanes(pt, x, rank, blank.ndim, y).astype(blank.dtype)
        rows = Substitution(filled)(self.graph)
        return rows if y.ndim == 1 else rows.reshape(y.shape)

    def draw(self, *arguments: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        like = np.zeros(() if size is None else size)
        given = zip(self.blanks, self.ranks, arguments)
        lined = [_in_lanes(np, np.asarray(x), rank, blank.ndim, like) for blank, rank, x in given]
        draws = []
        for start in range(0, like.size, self.count):
            rows = (start + np.arange(self.count)) % like.size
            own = [x if rank is None else x[rows] for x, rank in zip(lined, self.ranks)]
            draws.append(_drawing(self, tuple(x.shape for x in own))(rng, *own))
        return np.concatenate(draws)[: like.size].reshape(like.shape)


def _in_lanes(xp: Any, x: Any, rank: int | None, ndim: int, like: Any) -> Any:
    """Return an argument with one line of as many rows as ``like`` has, unless they share it."""
    if rank is None:
        return x[(0,) * (x.ndim - ndim)] if x.ndim > ndim else x
    wide = x + xp.zeros_like(like)[(..., *[None] * rank)]
    if like.ndim == 1:
        return wide
    return wide.reshape((-1, *[wide.shape[axis] for axis in range(-rank, 0)]))


@lru_cache(maxsize=16)
def _drawing(
    template: _LanedGraph, shapes: tuple[tuple[int, ...], ...]
) -> Callable[..., np.ndarray]:
    return traced_draw(template.graph, dict(zip(template.blanks, shapes)))


def _refusal(generator: str) -> Callable[..., NoReturn]:
    """Return what stands in for a generator that the program lacks."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(
            f"the program needs a function {generator} that takes the density's arguments, draws "
            "from univariate distributions, and has no loop whose length is random."
        )

    return refuse


class UserDensity:
    """One call of the function ``name``, with the variate first among its values."""

    def __init__(
        self, state: RunState, call_user: CallUser, name: str, values: Sequence[StanValue]
    ) -> None:
        self._state = state
        self._call_user = call_user
        self._name = name
        self._batch = values[0].shape
        self._arguments = [self._argument(value) for value in values]
        self._count = state.frame.count * prod(self._batch)
        self._stand_ins = [argument.stand_in(self._count) for argument in self._arguments]

    def _argument(self, value: StanValue) -> _Argument:
        batch = self._batch
        is_lone_int = value.kind == "int" and value.is_constant and not value.full_shape
        is_length = is_lone_int and batch == (value.known,)
        return _Argument(value, bool(batch) and value.shape[:1] == batch, is_length)

    def rows(self) -> DensityRows | None:
        """Return the rows of the density, if it can be run on any value of its arguments."""
        if len(self._batch) > 1 or not self._count:
            return None
        passed = [x.passed(stand_in) for x, stand_in in zip(self._arguments, self._stand_ins)]
        density = self._template(self._name, passed, first=0)
        if density is None:
            return None
        generator = f"{self._name.rpartition('_')[0]}_rng"
        draws = self._template(generator, self._stand_ins[1:], first=1)
        draws = draws or self._template(generator, passed[1:], first=1)
        values = [argument.value for argument in self._arguments]
        ranks = tuple(len(argument.row_shape) for argument in self._arguments)
        family = StanFamily(
            law=None,
            ranks=ranks,
            support=None if values[0].kind == "int" else REAL,
            formula=density.log_density,
            random=_refusal(generator) if draws is None else draws.draw,
        )
        rows = rows_of(Form(family), "lpdf", values, ranks, self._state.frame.lanes)
        return replace(rows, is_split=bool(self._batch))

    def _template(self, name: str, values: Sequence[StanValue], first: int) -> _LanedGraph | None:
        """Run a function of the arguments from the ``first`` on, or return None if that fails."""
        frame = Lanes(Lanes(), np.zeros(self._count, int), is_loop=True)
        may_draw = name.endswith("_rng")
        try:
            with self._state.changed(frame=frame, condition=None, target=[], may_draw=may_draw):
                result = self._call_user(name, values)
        except (NeedsOrder, StanError, ModelError):
            return None
        if result is None or result.shape not in ((), (1,)):
            return None
        graph = spread(result, self._count).tensor
        blanks = tuple(stand_in.tensor for stand_in in self._stand_ins[first:])
        ranks = tuple(None if x.is_shared else len(x.row_shape) for x in self._arguments[first:])
        return _LanedGraph(graph[:, 0] if result.shape else graph, blanks, ranks, self._count)
