"""Tells whether running all of a loop's passes at once gives what running them in turn would.

It does unless two passes touch one element, at least one of them changes it, and the later pass
gets there first. Indices are known numbers, so this is decided exactly, element by element.
"""

from collections.abc import Callable
from copy import copy
from math import prod

import numpy as np

from ppmle.importers.stan.values import Lanes, NeedsOrder

_CONFLICTS = {"read": ("write", "add"), "add": ("read", "write"), "write": ("read", "write", "add")}


class Overwritten(NeedsOrder):
    """Several passes assign to the same element of a variable, which may be a mere temporary."""

    def __init__(self, frame: Lanes, name: str) -> None:
        super().__init__(frame)
        self.name = name


class Watch:
    """The accesses that one loop makes to the outer variables that it assigns to.

    Parameters
    ----------
    frame
        The loop's.
    shared, private
        The full shape of each variable that the passes share, and of each that they have copies
        of. A pass may read only those elements of its copy that it has written.
    """

    def __init__(
        self, frame: Lanes, shared: dict[str, tuple[int, ...]], private: dict[str, tuple[int, ...]]
    ) -> None:
        self.frame = frame
        self._latest = {
            name: {access: np.full(prod(shape), -1) for access in _CONFLICTS}
            for name, shape in shared.items()
        }
        self.written = {name: np.zeros(prod(shape), bool) for name, shape in private.items()}

    def without(self, names: set[str]) -> "Watch":
        """Return a watch on the other variables, which shares this one's records."""
        other = copy(self)
        other._latest = {name: x for name, x in self._latest.items() if name not in names}
        other.written = {name: x for name, x in self.written.items() if name not in names}
        return other

    def checkpoint(self) -> Callable[[], None]:
        """Return the function that forgets every later access."""
        records = [
            *self.written.values(),
            *(x for own in self._latest.values() for x in own.values()),
        ]
        saved = [record.copy() for record in records]

        def restore() -> None:
            for record, before in zip(records, saved):
                record[:] = before

        return restore

    def covers(self, name: str) -> bool:
        return name in self._latest or name in self.written

    def note(self, name: str, access: str, positions: np.ndarray, frame: Lanes) -> None:
        """Record a "read", "write" or "add" by each lane of a frame, at its row of positions."""
        if name in self.written:
            if access == "write":
                self.written[name][positions] = True
            elif not self.written[name][positions].all():
                raise NeedsOrder(self.frame)
            return
        latest = self._latest[name]
        passes = np.broadcast_to(frame.within(self.frame)[:, None], positions.shape)
        if any((latest[other][positions] > passes).any() for other in _CONFLICTS[access]):
            raise NeedsOrder(self.frame)
        np.maximum.at(latest[access], positions, passes)
        if access == "write" and (latest[access][positions] != passes).any():
            raise Overwritten(self.frame, name)
