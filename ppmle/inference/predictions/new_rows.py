"""What predictions and quantiles share: the new data, their labels, and which are determined."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ppmle.algebra.node import Shape
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.inference.analysis.cutoffs import MINOR, support_edges
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.predictions.goodness import observed_named
from ppmle.reader.densities import trace
from ppmle.reader.rows.distribution import Scope, TracedRows
from ppmle.reader.spec import Observed, Spec, Variable


def read_data(spec: Spec, data: Any) -> dict[str, Array]:
    """Check new values for ``pm.Data`` containers."""
    if data is not None and not hasattr(data, "items"):
        raise InputError(
            f"data must map names of pm.Data to values, not be a {type(data).__name__}."
        )
    found = {}
    for name, value in ({} if data is None else data).items():
        if name not in spec.data:
            raise InputError(
                f"data names {name!r}, but the model's pm.Data are {list(spec.data)}. For a "
                "regression from ppmle.models, pass ppmle.models.new_data(model, table)."
            )
        try:
            found[name] = array = np.array(value, float)
        except (TypeError, ValueError):
            raise InputError(f"data[{name!r}] must be numbers.") from None
        old = trace(name, spec.data[name], {})[0]
        if array.ndim != old.ndim or not array.size:
            raise InputError(
                f"data[{name!r}] has shape {array.shape}, unlike the model's {old.shape}."
            )
        if np.isnan(array).any():
            raise InputError(f"data[{name!r}] has a missing value.")
        if not spec.data[name].dtype.startswith("float") and (array % 1).any():
            raise InputError(f"data[{name!r}] must be whole numbers, as the model's are.")
    return found


def marginal_at(scope: Scope, var_name: str | None, data: Any, what: str) -> TracedRows:
    """Return the distribution of an observed variable at the new data."""
    observed, new = observed_named(scope.spec, var_name, what), read_data(scope.spec, data)
    if new and observed.kept is not None:
        raise InferenceError(
            f"PyMC has tied {observed.name} to the rows that were not missing. Drop the others "
            "from the model, or predict a Deterministic with var_name=."
        )
    try:
        return TracedRows(scope, observed, new)
    except ModelError as error:
        raise mismatch(error) from None


def mismatch(error: ModelError) -> InputError:
    return InputError(f"{error} Give new values for every pm.Data that has a value for each row.")


def row_index(variable: Observed | Variable, shape: Shape, spec: Spec, *, new: bool) -> pd.Index:
    """Return the labels of the rows: the model's own, unless the data are new."""
    dims = variable.dims if len(variable.dims) == len(shape) else (None,) * len(shape)
    levels = []
    for axis, (dim, length) in enumerate(zip(dims, shape)):
        labels = spec.coords.get(dim or "", ())
        levels.append(
            labels if len(labels) == length and not (new and axis == 0) else range(length)
        )
    if len(levels) > 1:
        return pd.MultiIndex.from_product(levels, names=dims)
    return pd.Index(levels[0], name=dims[0], tupleize_cols=False) if levels else pd.RangeIndex(1)


def screen(
    fitted: Fitted, at: Array, function: Callable[[Array], Array], values: Array, errors: Array
) -> tuple[Array, Array]:
    """Return which values the data determine, and the standard errors that have a meaning.

    ``function`` gives the values near ``at``. One is determined if it is the same at the other
    points that fit as well. Its error is no guide if an edge of the support adds much to it.
    """
    solution, same = fitted.solution, np.ones(values.shape, bool)
    for _, point in solution.equivalent_points[0] or ():
        limit = 1e-2 * np.nan_to_num(errors) + 1e-8 * np.abs(values) + 1e-12
        same &= ~(np.abs(function(np.r_[point, at[len(point) :]]) - values) > limit)
    usable = same & (errors > 1e-13 * np.abs(values))
    for j in np.flatnonzero(support_edges(fitted)):
        slope = fitted.problem.likelihood.gradient(solution.u, fitted.problem.data_index)[0, j]
        inside = at - (np.arange(len(at)) == j) * 0.01 / slope
        usable &= np.abs(function(inside) - values) / 0.01 < MINOR * errors
    return same, np.where(usable, errors, np.nan)
