"""Reads the observed variables: their data, what is missing from it, and its weights.

Missing values arrive in three ways. They may be NaN in the data; PyMC may have split a multivariate
variable into an observed and an imputed part, with a mask; or it may have made two variables and a
Deterministic that joins them. In the first two cases the row stays, with a weight of zero. In the
third it is already gone, and ``Observed.kept`` records where the other rows were. A
row that is only partly missing keeps its weight, and ``Observed.present`` marks what it has.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.core.likelihood import Array
from ppmle.errors import InputError, ModelError
from ppmle.reader.drawing.lags import filters_own_values
from ppmle.reader.gaps import FAMILIES
from ppmle.reader.pytensor_ops import event_axes, op_name, op_names
from ppmle.reader.series.structure import is_series, time_axis
from ppmle.reader.spec import Observed
from ppmle.reader.tracing import Tracer

_WHOLE = 1e-12  # relative: a count such as 0.29 * 100 is short of whole only by rounding


def measure(observed: Sequence[Observed]) -> str:
    """Say whether a likelihood is a "probability" or a "density", which cannot be compared.

    The answer is "" where it is some of each, or cannot be told.
    """
    discrete = {_is_discrete(variable.rv) for variable in observed}
    if discrete == {True}:
        return "probability"
    if discrete == {False}:
        return "density"
    return ""


def _is_discrete(rv: TensorVariable) -> bool | None:
    """Return whether ``rv`` takes integers, looking through censoring; None if it does not say."""
    op = rv.owner.op
    untruncated = getattr(op, "base_rv_op", None)
    if "int" in rv.dtype or "int" in str(getattr(untruncated, "dtype", "")):
        return True
    if op_name(op) == "CensoredRV":
        return _is_discrete(rv.owner.inputs[0])
    if not {"CustomDistRV", "CustomSymbolicDistRV"}.isdisjoint(op_names(op)):
        return None  # its dtype is float unless the user says otherwise
    return False


# The data, and what is missing from them


def read_observed(
    name: str,
    rv: TensorVariable,
    data: TensorVariable,
    dims: tuple[str, ...],
    joined: TensorVariable | None,
    tracer: Tracer,
) -> Observed:
    """Read and check one variable's data.

    Parameters
    ----------
    name, rv, dims
        The variable's name, its graph, and the names of its axes.
    data
        The graph of its observed values.
    joined
        PyMC's Deterministic of the observed and the imputed values together, if it made one.
    tracer
        Computes the graphs' values and shapes.
    """
    data = _before_cast(data)
    traced = tracer(data)
    if traced.op != "constant":
        raise ModelError(f"The data of {name} are random. Observe fixed values.")
    values = np.array(traced.value, float)
    if not rv.dtype.startswith("float"):
        is_whole = np.isclose(values, values.round(), rtol=_WHOLE, atol=0)
        values = np.where(is_whole, values.round(), values)
    kept = None
    if op_name(rv.owner.op) == "PartialObservedRV":
        rv, mask = rv.owner.inputs[:2]
        values = _with_gaps(values, present=~tracer(mask).value)
    elif joined is not None:
        kept = _kept_terms(joined, rv, tracer)
        dims = tuple(f"{name}_dim_{axis}" for axis in range(values.ndim))
    _check_values(name, rv, values)
    as_given = Observed(name, values, dims, kept=kept, event_axes=event_axes(rv), rv=rv)
    if is_series(rv, tracer.known):
        axis = time_axis(rv, tracer.known) or 0
        spanned = max(event_axes(rv), values.ndim - axis)
        as_given = replace(as_given, event_axes=spanned, time_axis=axis)
    elif filters_own_values(rv, values):
        as_given = replace(as_given, time_axis=0)
    observed = _with_gaps_filled(as_given)
    if kept is None:
        return observed
    return replace(observed, missing=int((~kept).sum()))


def _before_cast(data: TensorVariable) -> TensorVariable:
    """Undo PyMC's conversion of the data's type, which would cut fractions off."""
    while data.owner is not None and op_name(getattr(data.owner.op, "scalar_op", None)) == "Cast":
        data = data.owner.inputs[0]
    return data


def _with_gaps(values: Array, present: Array) -> Array:
    """Put the values back in their places, with NaN in the others."""
    full = np.full(present.shape + values.shape[1:], np.nan)
    full[present] = values
    return full


def _kept_terms(joined: TensorVariable, rv: TensorVariable, tracer: Tracer) -> Array:
    """Mark where PyMC puts the observed values back among the imputed ones."""
    while op_name(joined.owner.op) == "ViewOp":
        joined = joined.owner.inputs[0]
    # The last step in joining them is `imputed[indices] = observed`.
    imputed, _, *indices = joined.owner.inputs
    shape = tracer.shape(imputed)
    key = []
    for index in map(tracer, indices):
        key.append(index.value if index.boolean else index.value.astype(int))
    kept = np.zeros(shape[: len(shape) - event_axes(rv)], bool)
    kept[tuple(key)] = True
    return kept


def _check_values(name: str, rv: TensorVariable, values: Array) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        place = ", ".join(map(str, np.argwhere(infinite)[0]))
        raise InputError(f"The data of {name} hold an infinite value, at position [{place}].")
    if not rv.dtype.startswith("float") and (np.nan_to_num(values) % 1).any():
        raise InputError(f"{name} takes whole numbers, but its data hold fractions.")


def _with_gaps_filled(observed: Observed) -> Observed:
    """Give each missing row a weight of zero, and another row's values, which are harmless."""
    name = observed.name
    values = observed.values
    gaps = np.isnan(values)
    if not values.size and observed.kept is None:
        raise InputError(f"The data of {name} are empty, so there is nothing to fit.")
    if gaps.all():
        raise InputError(f"The data of {name} are all missing, so there is nothing to fit.")
    if not gaps.any():
        return observed
    axes_of_one_draw = tuple(range(len(observed.row_shape), values.ndim))
    absent = gaps.all(axes_of_one_draw)
    filled = values.copy()
    present = None
    if (gaps.any(axes_of_one_draw) != absent).any():
        if op_name(observed.rv.owner.op) not in FAMILIES:
            raise ModelError(
                f"{name} is missing part of a multivariate observation or of a series, which can "
                "be integrated out only for MvNormal and MvStudentT. Drop the incomplete rows, or "
                "observe each pattern of missing values as a variable of its own."
            )
        present = ~gaps | absent[..., None]
        columns = np.ma.masked_invalid(values.reshape(-1, values.shape[-1]))
        filled = np.where(gaps, np.ma.median(columns, 0).filled(np.nanmedian(values)), values)
    if not absent.any():
        return replace(observed, values=filled, present=present)
    filled[absent] = filled[~absent][0]
    weights = np.where(absent, 0.0, 1.0)
    missing = int(absent.sum())
    return replace(observed, values=filled, weights=weights, missing=missing, present=present)


def marked_conditional(observed: Sequence[Observed]) -> list[Observed]:
    """Mark each variable whose distribution depends on the values of another of them."""
    every = {variable.rv for variable in observed}
    return [
        replace(variable, conditional=not every.isdisjoint(ancestors(variable.rv.owner.inputs)))
        for variable in observed
    ]


# Weights


def with_weights(
    observed: Sequence[Observed], weights: ArrayLike | Mapping[str, ArrayLike]
) -> tuple[Observed, ...]:
    """Apply frequency weights: one array for every variable, or arrays by name."""
    names = [variable.name for variable in observed]
    by_name = weights if isinstance(weights, Mapping) else dict.fromkeys(names, weights)
    unknown = [name for name in by_name if name not in names]
    if unknown:
        raise InputError(f"weights names {unknown[0]!r}, but the observed variables are {names}.")
    weighted = tuple(_weighted(v, by_name[v.name]) if v.name in by_name else v for v in observed)
    if all(v.weights is not None and not v.weights.any() for v in weighted):
        raise InputError("Every weight is zero, so there is nothing to fit.")
    return weighted


def _weighted(observed: Observed, weights: ArrayLike) -> Observed:
    try:
        frequencies = np.asarray(weights, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"weights must be numbers: {error}") from None
    if not (np.isfinite(frequencies) & (frequencies >= 0)).all():
        raise InputError("weights are frequencies: they must be finite and not negative.")
    present = 1.0 if observed.weights is None else observed.weights
    return replace(observed, weights=present * observed.per_row(frequencies, "weights"))
