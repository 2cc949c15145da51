"""Checks of the arguments that many public functions share. Each raises ``InputError``."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError

VarNames = str | Iterable[str] | None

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


def read_point(
    given: Any, shapes: Mapping[str, tuple[int, ...]], what: str, ignored: Iterable[str] = ()
) -> Point:
    """Check that ``given`` maps some of the names in ``shapes`` to finite values of those shapes.

    Entries for the ``ignored`` names are passed over, so that a fit's estimates can be given whole.
    """
    if not hasattr(given, "items"):
        raise InputError(
            f"{what} must map variable names to values, not be {type(given).__name__}."
        )
    passed_over = set(ignored)
    point = {}
    for key, value in given.items():
        name = name_of(key)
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
