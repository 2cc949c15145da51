"""Reads what a user's estimator returns, and computes the Deterministics from it."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ppmle.core.arguments import name_of
from ppmle.core.likelihood import Array
from ppmle.core.wording import listed
from ppmle.errors import InputError
from ppmle.fitting.estimands import Estimands

_ROUND_TRIP = 1e-6  # relative to a variable's largest element: a simplex may be in single precision


class Answer(NamedTuple):
    """The estimates and standard errors (m,) from one call, NaN where there are none.

    It ``is_complete`` if it holds some estimate, and all that it holds are finite.
    """

    estimates: Array
    errors: Array
    is_complete: bool


def read_answer(returned: Any, estimands: Estimands, name: str) -> Answer:
    """Read a mapping of estimates, a pair of that and one of standard errors, or a bare NaN."""
    estimates = returned
    errors = None
    if isinstance(returned, tuple | list) and len(returned) == 2:
        estimates, errors = returned
    values, given = _flattened(estimates, estimands, f"The estimator {name!r}")
    spreads = np.full(len(values), np.nan)
    if errors is not None:
        spreads, _ = _flattened(errors, estimands, f"For its standard errors, {name!r}")
    return Answer(values, spreads, bool(given.any() and np.isfinite(values[given]).all()))


def _flattened(returned: Any, estimands: Estimands, who: str) -> tuple[Array, Array]:
    """Return a mapping's values (m,), and marks for those that it has."""
    layout = estimands.layout
    values = np.full(layout.size, np.nan)
    given = np.zeros(layout.size, bool)
    if _is_nan(returned):
        return values, given
    if not hasattr(returned, "items"):
        raise InputError(
            f"{who} returned {type(returned).__name__}. An estimator must return a dict such as "
            f"{{{layout.names[0]!r}: ...}}, or a pair of them: estimates and standard errors."
        )
    for key, value in returned.items():
        name = name_of(key)
        owner = layout.owner_of(name)
        if name in layout.spans:
            place = layout.spans[name]
            shape = layout.shapes[name]
        elif _is_not_studied(name, estimands):
            continue
        elif owner is not None:
            position = layout.spans[owner].start + layout.index_in(owner, name, who)
            place = slice(position, position + 1)
            shape = ()
        else:
            raise InputError(
                f"{who} returned {name!r}, but the study estimates {listed(layout.names)}."
            )
        values[place] = _numbers(value, shape, f"{who} returned {name}")
        given[place] = True
    if len(returned) and not given.any():
        raise InputError(
            f"{who} returned none of what the study estimates: {listed(layout.names)}."
        )
    return values, given


def _is_nan(value: Any) -> bool:
    return isinstance(value, Real) and bool(np.isnan(float(value)))


def _is_not_studied(name: Any, estimands: Estimands) -> bool:
    """Whether a name is the model's, so that a fit's estimates or a posterior may hold it."""
    variables = estimands.model.variables
    others = (variables.fixed, variables.deterministics, variables.latent, variables.dropped)
    return any(name in names for names in others)


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """Return a variable's values, flat. One NaN stands for all of them."""
    try:
        is_real = not np.iscomplexobj(value)
        numbers: Array | None = (
            np.ma.filled(np.ma.asarray(value, float), np.nan) if is_real else None
        )
    except (TypeError, ValueError):
        numbers = None
    if numbers is None:
        raise InputError(f"{what} as {type(value).__name__}, which is not real numbers.")
    is_single = numbers.size == 1 and (np.prod(shape) == 1 or np.isnan(numbers).all())
    if numbers.shape != shape and not is_single:
        raise InputError(f"{what} with shape {numbers.shape}, but its shape is {shape}.")
    return numbers.ravel()


def with_deterministics(values: Array, estimands: Estimands, truth: Array) -> Array:
    """Fill in those Deterministics (B, m) that are NaN, from the parameters that they read.

    The model's formulas take coordinates. So a Deterministic stays NaN where a parameter that it
    reads has none: where that is missing, or breaks its form, as a simplex with another sum does.
    The coordinates ``truth`` stand in for what is missing.
    """
    model = estimands.model
    layout = estimands.layout
    parameters = layout.subset(model.variables.parameters)
    derived = [name for name in layout.names if name not in parameters.shapes]
    if not derived:
        return values
    size = parameters.size
    true = estimands.values(truth[None])[:, :size]
    given = values[:, :size]
    given = np.where(np.isnan(given) & estimands.fixed[:size], true, given)
    u = model.coordinates.locate(parameters.split(np.where(np.isfinite(given), given, true)))
    computed = estimands.values(np.where(np.isnan(u), truth, u))

    survived = {}
    for name, span in parameters.spans.items():
        gap = np.abs(computed[:, span] - given[:, span]).max(1, initial=0)
        largest = np.abs(computed[:, span]).max(1, initial=0)
        survived[name] = gap <= _ROUND_TRIP * largest
    filled = values.copy()
    for name in derived:
        span = layout.spans[name]
        is_known = np.ones(len(values), bool)
        for parameter in model.parameters_of(name):
            is_known &= survived[parameter]
        is_wanted = is_known[:, None] & np.isnan(values[:, span])
        filled[:, span] = np.where(is_wanted, computed[:, span], values[:, span])
    return filled
