"""Runs a ``for`` loop: all its passes at once if it can, else as a scan, else one by one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from lark import Tree

from ppmle.errors import ModelError
from ppmle.importers.stan.dependence import Overwritten, Watch
from ppmle.importers.stan.recursions import StanRecursion
from ppmle.importers.stan.runner import LimitReached, StatementRunner
from ppmle.importers.stan.state import Slot
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.trees import jumps, names_read, names_written
from ppmle.importers.stan.values import (
    Lanes,
    NeedsOrder,
    StanValue,
    check_size,
    compute,
    literal,
    spread,
    take_lanes,
)

_LONGEST_UNROLLED = 12  # a recursion of so few steps is quicker as a plain graph than as a scan
_MOST_COPIED = 5_000_000  # elements, over all the passes that each have a copy of a temporary


@dataclass
class ForLoop:
    """A loop of ``counter`` from ``first`` to ``last``. ``bind`` declares any other variable."""

    runner: StatementRunner
    counter: str
    first: StanValue
    last: StanValue
    body: Tree
    bind: Callable[[], None] | None = None

    def run(self) -> Any:
        """Run the loop, and return the jump that left the function, if any did."""
        state = self.runner.state
        for end in (self.first, self.last):
            if end.known is None or end.kind != "int" or end.shape:
                raise StanError("a loop's bounds must be ints that do not depend on a parameter.")
        starts = np.broadcast_to(self.first.known, state.frame.count)
        counts = np.maximum(self.last.known - starts + 1, 0)
        if not counts.any():
            return None
        with state.selecting(self.first, self.last):
            if jumps(self.body) - {"continue"} or counts.max() == 1:
                return self._in_turn(starts, counts)
            check_size([int(counts.sum())])
            is_recursion = self._try_at_once(starts, counts)
            if is_recursion is None or (is_recursion and self._try_scan(int(counts[0]))):
                return None
            return self._in_turn(starts, counts)

    def _pass(self, counter: StanValue) -> Any:
        self.runner.state.declare(self.counter, counter)
        if self.bind is not None:
            self.bind()
        return self.runner.run([self.body])

    def _in_turn(self, starts: np.ndarray, counts: np.ndarray) -> Any:
        state = self.runner.state
        for step in range(counts.max()):
            active = np.flatnonzero(counts > step)
            is_all = len(active) == len(counts)
            numbers = starts[active] + step
            counter = literal(numbers, laned=True) if np.ptp(numbers) else literal(numbers[0])
            with state.changed(frame=state.frame if is_all else Lanes(state.frame, active)):
                jump = self._pass(counter)
            if jump is None or jump.kind == "continue":
                continue
            if not is_all:
                raise NeedsOrder
            return jump if jump.kind == "return" else None
        return None

    def _try_at_once(self, starts: np.ndarray, counts: np.ndarray) -> bool | None:
        """Return None if all the passes ran, or else whether one reads what another wrote."""
        state = self.runner.state
        origins = np.repeat(np.arange(len(counts)), counts)
        frame = Lanes(state.frame, origins, is_loop=True)
        numbers = starts[origins] + np.arange(len(origins)) - (np.cumsum(counts) - counts)[origins]
        private: set[str] = set()
        while True:
            restore = state.checkpoint()
            try:
                self._at_once(frame, literal(numbers, laned=True), private)
            except NeedsOrder as need:
                if need.frame not in (None, frame):
                    raise
                restore()
                if not isinstance(need, Overwritten):
                    return need.frame is frame
                private.add(need.name)
            else:
                return None

    def _at_once(self, frame: Lanes, counter: StanValue, private: set[str]) -> None:
        state = self.runner.state
        written = names_written(self.body) & state.variables.keys()
        for name in written:
            slot = state.variables[name]
            value = slot.value if slot.value.lanes else spread(slot.value, slot.frame.lanes)
            state.variables[name] = replace(slot, value=value)
        outer = {name: state.variables[name] for name in private}
        # The loops around this one see a private variable only when it is written back.
        around = tuple(watch.without(private) for watch in state.watches)
        with state.changed(frame=frame):
            for name, slot in outer.items():
                if prod(slot.value.shape) * frame.count > _MOST_COPIED:
                    raise NeedsOrder
                state.variables[name] = Slot(
                    spread(state.seen(slot), frame.count), frame, slot.condition
                )
            shapes = {name: state.variables[name].value.full_shape for name in written}
            shared = {name: shapes[name] for name in written - private}
            watch = Watch(frame, shared, {name: shapes[name] for name in private})
            with state.changed(watches=(*around, watch)):
                self._pass(counter)
        for name, slot in outer.items():
            self._write_back(name, slot, frame, watch.written[name].reshape(frame.count, -1))

    def _write_back(self, name: str, slot: Slot, frame: Lanes, written: np.ndarray) -> None:
        """Leave in a temporary what the last pass did. Every pass must have written all of it."""
        state = self.runner.state
        lasts = np.flatnonzero(np.diff(frame.origins, append=-1))
        if not written.all() or len(lasts) != state.frame.count:
            raise NeedsOrder(frame)
        value = take_lanes(state.variables[name].value, lasts)
        if state.frame.lanes is None:
            value = compute(lambda xp, x: x[0], [value], value.kind, moves=1, laned=False)
        state.variables[name] = slot
        state.write(name, (), value)

    def _try_scan(self, steps: int) -> bool:
        state = self.runner.state
        read = [state.variables[x].value for x in names_read(self.body) & state.variables.keys()]
        is_plain = state.frame.lanes is None and state.condition is None and self.bind is None
        if not is_plain or steps <= _LONGEST_UNROLLED or all(x.known is not None for x in read):
            return False
        restore = state.checkpoint()
        try:
            StanRecursion(self.runner, self.counter, int(self.first.known), steps, self.body).run()
        except LimitReached:
            raise
        except (NeedsOrder, StanError, ModelError):
            restore()  # a true fault is met again when the passes run one by one
            return False
        return True
