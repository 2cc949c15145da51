"""Estimates of labelled elements, and choices among them: what an analysis is asked about."""

from dataclasses import dataclass, replace

import numpy as np

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.core.status import UNIDENTIFIED, Status
from ppmle.errors import InferenceError, InputError

_REMEDIES = {
    Status.ok: 'it has no standard error. Use confint(method="profile")',
    Status.boundary: 'it is on an edge. Use confint(method="profile") or lr_test',
    Status.unidentified: "the data do not determine it. Name a combination that they do "
    "determine, with derive() or as a pm.Deterministic, or hold a parameter with fixed=",
    Status.no_maximum: 'it has no finite estimate. Use confint(method="profile") or lr_test',
    Status.failed: "no maximum was found. Refit with start= values nearer the answer",
}


@dataclass(frozen=True)
class Elements:
    """For each element of ``layout``: its estimate, its status code, and whether it was fixed."""

    layout: Layout
    values: Array
    codes: Array
    fixed: Array

    def has_all(self, names: tuple[str, ...] | None) -> bool:
        """Whether each name is one of these variables or elements."""
        known = {*self.layout.names, *self.layout.labels}
        return all(str(name) in known for name in names or ())

    def followed_by(self, other: "Elements") -> "Elements":
        """Return these elements and then the other's."""
        return Elements(
            self.layout.followed_by(other.layout),
            np.r_[self.values, other.values],
            np.r_[self.codes, other.codes],
            np.r_[self.fixed, other.fixed],
        )

    def select(self, names: tuple[str, ...] | None) -> "Selection":
        """Return some variables or single elements; by default, all that were not fixed."""
        positions = np.flatnonzero(~self.fixed) if names is None else self.layout.select(names)
        return Selection(
            self.layout,
            positions,
            self.values[positions],
            self.codes[positions],
            self.fixed[positions],
            names,
        )


@dataclass(frozen=True)
class Selection:
    """The elements at ``positions`` in ``layout``. ``names`` is what was asked for, if anything."""

    layout: Layout
    positions: Array
    values: Array
    codes: Array
    fixed: Array
    names: tuple[str, ...] | None

    @property
    def labels(self) -> list[str]:
        """The chosen elements' labels."""
        return [self.layout.labels[k] for k in self.positions]

    @property
    def places(self) -> list[tuple[str, int]]:
        """Each chosen element's variable, and its flat index there."""
        return [self.layout.element_at(k) for k in self.positions]

    @property
    def profilable(self) -> Array:
        """Marks the elements that have a profile: those that are determined, and not fixed."""
        return (self.codes != UNIDENTIFIED) & ~self.fixed

    def without_fixed(self) -> "Selection":
        """Return those of the elements that were not fixed."""
        free = ~self.fixed
        return replace(
            self,
            positions=self.positions[free],
            values=self.values[free],
            codes=self.codes[free],
            fixed=self.fixed[free],
        )

    def require_some(self, usable: Array, what: str) -> None:
        """Raise if the selection, or any name that was asked for, has no usable element."""
        parts = [np.ones(len(usable), bool)]
        parts += [np.isin(self.positions, self.layout.select(name)) for name in self.names or ()]
        for part in parts:
            if not part.any():
                raise InputError(f"{what} needs at least one parameter, and there is none.")
            if not usable[part].any():
                raise self._refusal(int(part.argmax()), what)

    def require_all(self, usable: Array, what: str) -> None:
        """Raise if any element is not usable."""
        if not usable.all():
            raise self._refusal(int(usable.argmin()), what)

    def _refusal(self, k: int, what: str) -> InferenceError:
        if self.fixed[k]:
            reason = "it was fixed in this fit"
        else:
            reason = _REMEDIES[Status.from_code(self.codes[k])]
        return InferenceError(f"{what} has no meaning for {self.labels[k]}: {reason}.")
