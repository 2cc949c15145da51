"""The data of a Stan program, checked against their declarations."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.errors import InputError
from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.syntax import StanError

_ROUNDING = 1e-8  # how far Stan lets a sum or a symmetry be from exact
_LARGEST_INT = 2**31 - 1


def read_data(data: Any) -> Mapping[str, Any]:
    """Return the variables in a mapping, or in a JSON file."""
    if data is None:
        return {}
    if isinstance(data, Mapping):
        return data
    if not isinstance(data, str | PathLike):
        raise InputError(f"data must be a dict or a JSON file's path, not {type(data).__name__}.")
    try:
        found = json.loads(Path(data).read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read {str(data)!r}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{Path(data).name} is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise InputError(f"{Path(data).name} must hold one object, with a key for each variable.")
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"it gives {name} twice")
        found[name] = value
    return found


def declared_values(declared: Declaration, data: Mapping[str, Any]) -> np.ndarray:
    """Return one variable's numbers, which must be of its type and size."""
    name = declared.name
    if name not in data and 0 not in declared.shape:
        raise StanError(f"the data have no {name}.")
    given = data.get(name, [])
    try:
        if np.iscomplexobj(given) or np.ma.is_masked(given):
            raise TypeError
        values = np.array(given, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise StanError(f"{name} must hold only real numbers, in rows of one length.") from None
    if np.isnan(values).any() and None in np.array(given, dtype=object).ravel().tolist():
        raise StanError(f"{name} has a null. Stan's data cannot have missing values.")
    if not values.size and 0 in declared.shape:
        values = values.reshape(declared.shape)
    if values.shape != declared.shape:
        raise StanError(f"{name} is declared with the size {declared.shape}, not {values.shape}.")
    if declared.kind != "int":
        return values
    is_int = (values == np.round(values)) & (np.abs(values) <= _LARGEST_INT)
    _require(is_int, declared, values, "an int")
    return values.astype("int64")


def check_constraints(declared: Declaration, values: np.ndarray) -> None:
    """Raise if known values break the bounds or the type that they are declared with."""
    if declared.lower is not None:
        _require(values >= declared.lower.known, declared, values, "at least its lower bound")
    if declared.upper is not None:
        _require(values <= declared.upper.known, declared, values, "at most its upper bound")
    if declared.constraint is not None and values.size and not _is_of(declared.constraint, values):
        raise StanError(f"{declared.name} is not a valid {declared.constraint}.")


def _require(holds: np.ndarray, declared: Declaration, values: np.ndarray, what: str) -> None:
    if np.all(holds):
        return
    place = np.unravel_index(np.argmin(holds), values.shape)
    label = declared.name + (f"[{', '.join(str(i + 1) for i in place)}]" if place else "")
    raise StanError(f"{label} is {values[place]:g}, but must be {what}.")


def _is_of(constraint: str, x: np.ndarray) -> bool:
    def is_near(a: np.ndarray, b: Any) -> bool:
        return bool(np.all(np.abs(a - b) <= _ROUNDING))

    match constraint:
        case "simplex" | "row_stochastic_matrix":
            return is_near(x.sum(-1), 1) and x.min() >= 0
        case "column_stochastic_matrix":
            return is_near(x.sum(-2), 1) and x.min() >= 0
        case "ordered" | "positive_ordered":
            return bool((np.diff(x) > 0).all()) and (constraint == "ordered" or x.min() >= 0)
        case "unit_vector":
            return is_near((x**2).sum(-1), 1)
        case "sum_to_zero_vector":
            return is_near(x.sum(-1), 0)
        case "sum_to_zero_matrix":
            return is_near(x.sum(-1), 0) and is_near(x.sum(-2), 0)
    diagonal = np.diagonal(x, axis1=-2, axis2=-1)
    if constraint.startswith("cholesky"):
        is_factor = not np.triu(x, 1).any() and diagonal.min() > 0
        return is_factor and (constraint.endswith("cov") or is_near((x**2).sum(-1), 1))
    is_definite = is_near(x, x.mT) and np.linalg.eigvalsh(x).min() > 0
    return is_definite and (constraint == "cov_matrix" or is_near(diagonal, 1))
