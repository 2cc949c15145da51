"""Some elements of a fit, chosen by name: what intervals, tests and profiles are asked about."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ppmle.algebra.node import Node
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.core.status import Status
from ppmle.errors import InferenceError, InputError
from ppmle.reader.objective import Objective
from ppmle.reader.targets import element

Names = str | Iterable[str] | None

_REMEDIES = {
    Status.boundary: 'it is on an edge. Use confint(method="profile") or lr_test',
    Status.unidentified: "the data do not determine it. Declare a combination that they do "
    "determine as a pm.Deterministic, or hold a parameter with fixed=",
    Status.no_maximum: 'it has no finite estimate. Use confint(method="profile") or lr_test',
    Status.failed: "no maximum was found. Refit with start= values nearer the answer",
}


@dataclass(frozen=True)
class Selection:
    """Elements at ``positions`` in ``layout``. ``names`` holds what was asked for, if anything.

    ``per_row`` says that the layout goes on past the tabled variables, to those with a value for
    each row.
    """

    layout: Layout
    positions: Array
    values: Array
    codes: Array
    fixed: Array
    names: tuple[str, ...] | None
    per_row: bool

    @property
    def labels(self) -> list[str]:
        return [self.layout.labels[k] for k in self.positions]

    def nodes(self, objective: Objective) -> list[Node]:
        """Return each element as an expression in the coordinates."""
        variables = {v.name: v for v in (*objective.reported, *objective.per_row)}
        found: dict[int, Node] = {}
        for name, span in self.layout.spans.items():
            if inside := [k for k in self.positions.tolist() if span.start <= k < span.stop]:
                whole = objective.expression(variables[name])
                found |= {k: element(whole, k - span.start) for k in inside}
        return [found[k] for k in self.positions]

    def insist(self, usable: Array, what: str, *, every: bool = False) -> None:
        """Raise if any name, or else the whole selection, has no usable element.

        With ``every``, raise if any element is not usable.
        """
        wholes = [np.ones(len(usable), bool)]
        wholes += [np.isin(self.positions, self.layout.select(name)) for name in self.names or ()]
        for part in wholes:
            if not (usable[part].all() if every else usable[part].any()):
                if not part.any():
                    raise InputError(f"{what} needs at least one parameter, and there is none.")
                k = np.flatnonzero(part & ~usable)[0]
                reason = _REMEDIES.get(
                    Status.from_code(self.codes[k]),
                    'it has no standard error. Use confint(method="profile")',
                )
                reason = "it was fixed in this fit" if self.fixed[k] else reason
                raise InferenceError(f"{what} has no meaning for {self.labels[k]}: {reason}.")


def read_names(var_names: Names) -> tuple[str, ...] | None:
    if var_names is None:
        return None
    single = isinstance(var_names, str) or not isinstance(var_names, Iterable)
    given: Any = [var_names] if single else var_names
    return tuple(name if isinstance(name, str) else getattr(name, "name", name) for name in given)


def read_numbers(given: Any, what: str) -> Array:
    """Return one finite number or several, as a flat array."""
    try:
        numbers = np.array(given, float).ravel()
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{what} must be one finite number or several, but it is {given!r}.")
    return numbers


def check_level(level: Any) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, but it is {level!r}.")


def check_count(count: Any, what: str, least: int) -> None:
    if not isinstance(count, int | np.integer) or count < least:
        raise InputError(f"{what} must be a whole number, at least {least}, but it is {count!r}.")


def generator(seed: Any, default: int) -> np.random.Generator:
    """Return a generator from the user's seed, or failing that from the fit's."""
    check_count(default if seed is None else seed, "seed", 0)
    return np.random.default_rng(default if seed is None else seed)
