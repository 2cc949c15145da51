"""The variables of a running program, and what it has added to ``target``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppmle.importers.stan.addends import MOST_COMPONENTS, TargetTerm, addends_of, element, operate
from ppmle.importers.stan.dependence import Watch
from ppmle.importers.stan.indexing import Subscript
from ppmle.importers.stan.operators import binary
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import (
    RANKS,
    Lanes,
    Names,
    NeedsOrder,
    StanValue,
    as_real,
    compute,
    literal,
    select,
    spread,
    take_lanes,
)

Indices = Sequence[StanValue | None]


@dataclass(frozen=True)
class Slot:
    """A variable's value, the frame that it belongs to, and the condition it was declared under."""

    value: StanValue
    frame: Lanes
    condition: "Slot | None" = None


@dataclass
class RunState:
    """Where a program has got to.

    Attributes
    ----------
    condition
        Whether each lane is in the branch that is running, if that depends on parameters. Both
        branches then run, and each effect is made conditional.
    selected_by
        The data that the enclosing branches and loop bounds read.
    frozen
        All the data that any of those have read.
    variates
        The data that have stood left of a bar.
    may_draw
        Whether random numbers can be drawn, as only a density's own ``_rng`` function may.
    opens_densities
        Whether a density of the program's own is run as any other function is.
    """

    variables: dict[str, Slot] = field(default_factory=dict)
    frame: Lanes = field(default_factory=Lanes)
    watches: tuple[Watch, ...] = ()
    condition: Slot | None = None
    selected_by: Names = frozenset()
    read_only: Names = frozenset()
    frozen: set[str] = field(default_factory=set)
    target: list[TargetTerm] = field(default_factory=list)
    variates: list[StanValue] = field(default_factory=list)
    may_draw: bool = False
    opens_densities: bool = False

    @contextmanager
    def changed(self, **changes: Any) -> Iterator[None]:
        """Give some attributes other values for a while."""
        before = {name: getattr(self, name) for name in changes}
        vars(self).update(changes)
        try:
            yield
        finally:
            vars(self).update(before)

    def checkpoint(self) -> Callable[[], None]:
        """Return the function that undoes whatever is run from now on."""
        variables = dict(self.variables)
        added = len(self.target)
        watches = [watch.checkpoint() for watch in self.watches]

        def restore() -> None:
            self.variables.clear()
            self.variables.update(variables)
            del self.target[added:]
            for forget in watches:
                forget()

        return restore

    def selecting(self, *deciders: StanValue) -> Any:
        """Return the context of statements that run only if these known values say so."""
        reads = frozenset().union(*(value.reads for value in deciders))
        self.frozen |= reads
        return self.changed(selected_by=self.selected_by | reads)

    def note_variate(self, value: StanValue) -> None:
        if value.known is not None and value.reads:
            self.variates.append(value)

    def declare(self, name: str, value: StanValue) -> None:
        self.variables[name] = Slot(value, self.frame, self.condition)

    def slot(self, name: str) -> Slot:
        if name not in self.variables:
            raise StanError(f"{name} is not declared.")
        return self.variables[name]

    def seen(self, slot: Slot) -> StanValue:
        """Return a slot's value in the lanes of this frame."""
        if slot.frame is self.frame:
            return slot.value
        return take_lanes(slot.value, self.frame.within(slot.frame))

    def read(self, name: str, indices: Indices = ()) -> StanValue:
        """Return a variable, or some of its elements."""
        slot = self.slot(name)
        is_watched = any(watch.covers(name) for watch in self.watches)
        if not indices and not is_watched:
            return self.seen(slot)
        subscript = self._subscript(slot, slot.value, indices)
        self._note(name, "read", subscript)
        if not indices:
            return self.seen(slot)
        part = slot.value.parts.get(self._position(slot, indices))
        return part or subscript.read(slot.value)

    def write(self, name: str, indices: Indices, new: StanValue, *, add: bool = False) -> None:
        """Assign, or add, to a variable or some of its elements."""
        slot = self.slot(name)
        if name in self.read_only:
            raise StanError(f"{name} cannot be assigned to in this block.")
        if add and slot.frame is self.frame:
            new = operate("+", self.read(name, indices), new, self.frame)
            add = False
        if self.condition is not None and self.condition is not slot.condition:
            new = select(
                self.seen(self.condition), new, literal(0) if add else self.read(name, indices)
            )
        if self.selected_by:
            new = replace(new, reads=new.reads | self.selected_by, before_spread=None)
        if slot.frame is self.frame and not indices:
            self._note(name, "write", self._subscript(slot, slot.value, ()))
            new = converted(new, slot.value)
            is_watched = any(watch.covers(name) for watch in self.watches)
            if is_watched and new.lanes is None:  # a watch counts positions through the lanes
                new = spread(new, self.frame.lanes)
            self.variables[name] = replace(slot, value=new)
            return
        container = spread(slot.value, slot.frame.lanes)
        subscript = self._subscript(slot, container, indices)
        self._note(name, "add" if add else "write", subscript)
        is_shared = subscript.lanes is None and self.frame.lanes is not None
        given = self._from_all_lanes(new, add=add) if is_shared else new
        written = subscript.write(container, given, add=add)
        self.variables[name] = replace(slot, value=self._traced(slot, indices, written, new, add))

    def _traced(
        self, slot: Slot, indices: Indices, written: StanValue, new: StanValue, add: bool
    ) -> StanValue:
        """Keep what is known of the densities in a variable, after some of it was written."""
        old = slot.value
        position = self._position(slot, indices)
        if position is not None and (new.addends or old.parts):
            parts = {k: element(old, k) for k in range(old.shape[0])}
            return replace(written, parts=parts | {position: as_real(new)})
        is_short_vector = len(old.shape) == 1 and old.shape[0] <= MOST_COMPONENTS
        if new.addends and is_short_vector and self.frame.is_loop and slot.frame.parent is not None:
            raise NeedsOrder(self.frame)  # these may be the components of a mixture
        if add and (old.addends or new.addends) and not old.shape:
            added = addends_of(new, self.frame)
            return replace(written, addends=addends_of(old, slot.frame) + added)
        return written

    def _from_all_lanes(self, new: StanValue, *, add: bool) -> StanValue:
        """Return what all the lanes together put into elements that they share."""
        from_each = spread(new, self.frame.lanes)
        return compute(
            lambda xp, x: x.sum(0) if add else x[-1],
            [from_each],
            new.kind,
            moves=0 if add else 1,
            laned=False,
        )

    def _subscript(self, slot: Slot, container: StanValue, indices: Indices) -> Subscript:
        return Subscript(container, indices, self.frame.within(slot.frame))

    def _position(self, slot: Slot, indices: Indices) -> Any:
        """Return the one element of a vector of this frame that is meant, or else None."""
        if slot.frame is not self.frame or len(indices) != 1 or len(slot.value.shape) != 1:
            return None
        (only,) = indices
        if only is None or only.known is None or only.known.ndim:
            return None
        return int(only.known) - 1 if slot.value.shape[0] <= MOST_COMPONENTS else None

    def _note(self, name: str, access: str, subscript: Subscript) -> None:
        watches = [watch for watch in self.watches if watch.covers(name)]
        if not watches:
            return
        positions = subscript.positions().reshape(subscript.lanes or 1, -1)
        positions = np.broadcast_to(positions, (self.frame.count, positions.shape[1]))
        for watch in watches:
            watch.note(name, access, positions, self.frame)

    def increment(self, value: StanValue, statement: int, purpose: str = "") -> None:
        """Add to ``target``."""
        if self.condition is not None:
            value = select(self.seen(self.condition), value, literal(0.0))
        for addend in addends_of(value, self.frame):
            selected_by = addend.selected_by | self.selected_by
            own = purpose or addend.purpose
            self.target.append(
                replace(addend, selected_by=selected_by, statement=statement, purpose=own)
            )

    def under(self, holds: StanValue) -> Any:
        """Return the context of a branch whose condition depends on parameters."""
        if self.condition is not None:
            holds = binary("&&", self.seen(self.condition), holds)
        return self.changed(condition=Slot(holds, self.frame))


def converted(new: StanValue, declared: StanValue) -> StanValue:
    """Return a value as one of a declared type, with the addends that it has."""
    if new.shape != declared.shape:
        raise StanError(f"the left side has the size {declared.shape}, and the right {new.shape}.")
    if new.kind == declared.kind:
        return new
    if new.kind != "int" or RANKS[declared.kind]:
        raise StanError(f"a {declared.kind} cannot be given a {new.kind} value.")
    return as_real(new)
