"""The variables, and the single elements, that a user holds constant."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppmle.core.arguments import read_elements
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array, Point
from ppmle.errors import InputError
from ppmle.reader.partial_maps import can_be_given_in_part
from ppmle.reader.roles import Roles
from ppmle.reader.spec import Variable

_SAME_SUM = 1e-6  # shares that are typed to seven digits are taken as meant


def read_fixed(
    given: Any, free: Sequence[Variable], roles: Roles, coords: Mapping[str, Any]
) -> tuple[Point, Point]:
    """Check the user's ``fixed=``.

    Return the variables that are held whole, and the parameters that are held in part, with NaN for
    their free elements.
    """
    labelled = {dim: labels for dim, labels in coords.items() if labels is not None}
    values = read_elements({} if given is None else given, Layout.of(free, labelled), "fixed")
    whole = {}
    in_part = {}
    for variable in free:
        name = variable.name
        if name not in values:
            continue
        if name in roles.latent:
            raise InputError(f"{name} is latent, so it cannot be fixed. Leave it out of latent=.")
        held = values[name]
        if np.isnan(held).any():
            held = _with_implied(variable, held)
        if not np.isnan(held).any():
            whole[name] = held
        elif name in roles.needed:
            in_part[name] = held
    return whole, in_part


def _with_implied(variable: Variable, held: Array) -> Array:
    """Check some elements against the ties among them all, and add those that they determine."""
    name = variable.name
    kind = variable.support.kind
    if not can_be_given_in_part(variable):
        raise InputError(
            f"The elements of {name} are tied together, so fixed= can hold only all of them. Give "
            f"a value for the whole of {name}, or declare it from its free parts."
        )
    if kind == "integer" and (np.nan_to_num(held) % 1).any():
        raise InputError(f"{name} is an integer, so its fixed elements must be whole numbers.")
    rows = held.reshape(-1, held.shape[-1]).copy()
    for row in rows:
        is_free = np.isnan(row)
        if kind == "ordered" and (np.diff(row[~is_free]) < 0).any():
            raise InputError(f"{name} is ordered, so its fixed elements must not decrease.")
        if kind == "simplex":
            _complete_simplex(name, row)
        if kind == "zero_sum":
            _complete_sum(name, row, 0.0)
    return rows.reshape(held.shape)


def _complete_simplex(name: str, row: Array) -> None:
    left = 1 - np.nansum(row)
    if (row < 0).any() or left < -_SAME_SUM:
        raise InputError(
            f"{name} is a simplex, so its fixed elements cannot be negative or sum to more than 1."
        )
    if left <= 0:
        row[np.isnan(row)] = 0.0
    _complete_sum(name, row, 1.0)


def _complete_sum(name: str, row: Array, total: float) -> None:
    """Fill in the last free element of a vector that has a known total."""
    is_free = np.isnan(row)
    left = total - np.nansum(row)
    if is_free.sum() == 1:
        row[is_free] = left
    elif not is_free.any() and abs(left) > _SAME_SUM * np.abs(row).max():
        raise InputError(
            f"The elements of {name} must sum to {total:g}, and the fixed ones do not."
        )
