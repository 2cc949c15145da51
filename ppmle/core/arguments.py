"""Checks of the arguments that many public functions share. Each raises ``InputError``."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ppmle.core.layout import Layout, is_label_of
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError

VarNames = str | Iterable[str] | None

DERIVED = "derived"  # the attribute that marks an estimate as that of a ``Fit.derive`` quantity

_SEED_LIMIT = 2**63  # a saved file holds the seed as a 64-bit integer


def name_of(variable: Any) -> str:
    """Return a name that was given as text, or as the model's variable itself."""
    if isinstance(variable, str):
        return variable
    return getattr(variable, "name", variable)


def read_names(var_names: VarNames) -> tuple[str, ...] | None:
    """Return one name or several as a tuple. None, which asks for the default, stays None."""
    if var_names is None:
        return None
    if isinstance(var_names, str) or not isinstance(var_names, Iterable):
        return (name_of(var_names),)
    return tuple(map(name_of, var_names))


def read_numbers(given: Any, what: str) -> Array:
    """Return one finite number or several, as a flat array."""
    try:
        numbers = np.array(given, float).ravel()
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{what} must be one finite number or several, but it is {given!r}.")
    return numbers


def named_values(given: Any, what: str) -> dict[str, Any]:
    """Return a mapping's values by name, less the derived quantities among a fit's estimates."""
    if not hasattr(given, "items"):
        raise InputError(
            f"{what} must map variable names to values, not be {type(given).__name__}."
        )
    return {
        name_of(key): value
        for key, value in given.items()
        if DERIVED not in getattr(value, "attrs", ())
    }


def read_point(
    given: Any, shapes: Mapping[str, tuple[int, ...]], what: str, ignored: Iterable[str] = ()
) -> Point:
    """Check that ``given`` maps some of the names in ``shapes`` to finite values of those shapes.

    Entries for the ``ignored`` names are passed over, so that a fit's estimates can be given whole.
    """
    passed_over = set(ignored)
    point = {}
    for name, value in named_values(given, what).items():
        if name in passed_over:
            continue
        if name not in shapes:
            raise InputError(f"{what} names {name!r}, but the parameters are {', '.join(shapes)}.")
        try:
            point[name] = np.broadcast_to(np.asarray(value, float), shapes[name]).copy()
        except (TypeError, ValueError):
            raise InputError(
                f"{what}[{name!r}] must be numbers, of shape {shapes[name]}."
            ) from None
        if not np.isfinite(point[name]).all():
            raise InputError(f"{what}[{name!r}] must be finite.")
    return point


def read_elements(given: Any, layout: Layout, what: str, ignored: Iterable[str] = ()) -> Point:
    """Read values for whole variables, and for single elements by label, which take precedence.

    The elements that get no value, in a variable of which some do, are NaN.
    """
    passed_over = tuple(ignored)
    whole = {}
    single = {}
    for name, value in named_values(given, what).items():
        owner = None if name in passed_over else layout.owner_of(name)
        if owner is not None:
            single[name] = (owner, value)
        elif name in layout.shapes or not any(is_label_of(name, x) for x in passed_over):
            whole[name] = value
    point = read_point(whole, layout.shapes, what, passed_over)
    for label, (owner, value) in single.items():
        index = layout.index_in(owner, label, what)
        number = read_numbers(value, f"{what}[{label!r}]")
        if number.size > 1:
            raise InputError(f"{what}[{label!r}] is one element, and so takes one number.")
        values = point.setdefault(owner, np.full(layout.shapes[owner], np.nan))
        values.flat[index] = number[0]
    return point


def check_choice(given: Any, choices: Sequence[str], what: str) -> None:
    """Require one of a few words."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"Unknown {what} {given!r}. Choose from {', '.join(choices)}.")


def check_level(level: Any) -> None:
    """Require a confidence level."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, but it is {level!r}.")


def check_count(count: Any, what: str, least: int) -> None:
    """Require a whole number that is at least ``least``."""
    if not isinstance(count, int | np.integer) or count < least:
        raise InputError(f"{what} must be a whole number, at least {least}, but it is {count!r}.")


def read_seed(seed: Any, default: int | None = None) -> int:
    """Return the user's seed, or ``default`` if there is one and the seed is None."""
    if seed is None:
        seed = default
    if not isinstance(seed, int | np.integer) or not 0 <= seed < _SEED_LIMIT:
        raise InputError(f"seed must be a whole number, not negative, but it is {seed!r}.")
    return int(seed)
