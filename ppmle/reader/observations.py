"""Reads the observed variables: their data, what is missing from it, and its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.errors import InputError, ModelError
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import Tracer


def event_axes(rv: Any) -> int:
    """Return the number of axes that one draw of ``rv`` spans."""
    return getattr(rv.owner.op, "ndim_supp", 0) or 0


def term_shape(observed: Observed) -> tuple[int, ...]:
    """Return the shape of the log-density: that of the data, less the axes of one draw."""
    return observed.values.shape[: observed.values.ndim - event_axes(observed.rv)]


def _is_count(rv: Any) -> bool | None:
    """Whether ``rv`` takes whole numbers, looking through censoring; None if it does not say."""
    op = rv.owner.op
    if "int" in rv.dtype or "int" in str(getattr(getattr(op, "base_rv_op", None), "dtype", "")):
        return True
    if type(op).__name__ == "CensoredRV":
        return _is_count(rv.owner.inputs[0])
    return None if type(op).__name__.startswith("CustomDist") else False


def measure(observed: Sequence[Observed]) -> str:
    """Say whether a likelihood is a "probability" or a "density", which cannot be compared."""
    kinds = {_is_count(variable.rv) for variable in observed}
    return "probability" if kinds == {True} else "density" if kinds == {False} else ""


def read_observed(
    name: str, rv: Any, data: Any, dims: tuple[str, ...], joined: Any, tracer: Tracer
) -> Observed:
    """Check one variable's data. ``joined`` is PyMC's imputed whole, if values were missing."""
    traced = tracer(data)
    if traced.op != "constant":
        raise ModelError(f"The data of {name} are random. Observe fixed values.")
    values, kept = np.array(traced.value, float), None
    if type(rv.owner.op).__name__ == "PartialObservedRV":
        rv, mask = rv.owner.inputs[:2]
        present = ~tracer(mask).value
        values, given = np.full(present.shape + values.shape[1:], np.nan), values
        values[present] = given
    elif joined is not None:
        while type(joined.owner.op).__name__ == "ViewOp":
            joined = joined.owner.inputs[0]
        kept = _kept(joined, rv, tracer)
        dims = tuple(f"{name}_dim_{axis}" for axis in range(values.ndim))
    if np.isinf(values).any():
        place = ", ".join(map(str, np.argwhere(np.isinf(values))[0]))
        raise InputError(f"The data of {name} hold an infinite value, at position [{place}].")
    if not rv.dtype.startswith("float") and (np.nan_to_num(values) % 1).any():
        raise InputError(f"{name} takes whole numbers, but its data hold fractions.")
    observed = _without_missing(Observed(name, rv, values, dims, kept=kept))
    return observed if kept is None else replace(observed, missing=int((~kept).sum()))


def _kept(joined: Any, rv: Any, tracer: Tracer) -> np.ndarray:
    """Find where PyMC puts the observed values back among the imputed ones."""
    empty, _, *indices = joined.owner.inputs
    shape = tracer.shape(empty)
    kept = np.zeros(shape[: len(shape) - event_axes(rv)], bool)
    values = [tracer(index) for index in indices]
    kept[tuple(v.value if v.boolean else v.value.astype(int) for v in values)] = True
    return kept


def _without_missing(observed: Observed) -> Observed:
    values, name = observed.values, observed.name
    gaps = np.isnan(values)
    if gaps.all():
        problem = "are all missing" if values.size or observed.kept is not None else "are empty"
        raise InputError(f"The data of {name} {problem}, so there is nothing to fit.")
    if not gaps.any():
        return observed
    event = tuple(range(len(term_shape(observed)), values.ndim))
    absent = gaps.all(event)
    if (gaps.any(event) != absent).any():
        raise ModelError(
            f"{name} is missing part of a multivariate observation or of a series, and ppmle "
            "cannot integrate that part out. Drop the incomplete rows, or observe each pattern "
            "of missing values as a variable of its own."
        )
    filled = values.copy()
    filled[absent] = values[~absent][0]
    return replace(observed, values=filled, weights=1.0 * ~absent, missing=int(absent.sum()))


def per_term(observed: Observed, values: np.ndarray, what: str) -> np.ndarray:
    """Spread one value for each row of the data as given over the terms of the log-density."""
    terms = term_shape(observed)
    given = terms if observed.kept is None else observed.kept.shape
    if values.ndim == 0 or values.shape != given[: values.ndim]:
        raise InputError(
            f"{what} has shape {values.shape}, but needs one value for each observation of "
            f"{observed.name}: shape {given}."
        )
    spread = np.broadcast_to(
        values.reshape(values.shape + (1,) * (len(given) - values.ndim)), given
    )
    return spread if observed.kept is None else spread[observed.kept].reshape(terms)


def with_weights(observed: Sequence[Observed], weights: Any) -> tuple[Observed, ...]:
    """Apply frequency weights: one array for every variable, or arrays by name."""
    names = [variable.name for variable in observed]
    by_name = weights if isinstance(weights, Mapping) else dict.fromkeys(names, weights)
    for name in by_name.keys() - set(names):
        raise InputError(f"weights names {name!r}, but the observed variables are {names}.")
    result = []
    for variable in observed:
        if variable.name in by_name:
            try:
                given = np.asarray(by_name[variable.name], float)
            except (TypeError, ValueError) as error:
                raise InputError(f"weights must be numbers: {error}") from None
            if not (np.isfinite(given) & (given >= 0)).all():
                raise InputError("weights are frequencies: they must be finite and not negative.")
            present = 1.0 if variable.weights is None else variable.weights
            variable = replace(variable, weights=present * per_term(variable, given, "weights"))
        result.append(variable)
    if not any(v.weights is None or v.weights.any() for v in result):
        raise InputError("Every weight is zero, so there is nothing to fit.")
    return tuple(result)
