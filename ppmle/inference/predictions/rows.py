"""What predictions, quantiles and residuals share: the rows, their labels, and which are known."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.abilities import PredictedRows, PredictedVariable, RowModel
from ppmle.core.conditional import EffectChoice, LatentConditional
from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.core.observations import Observations
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.profiles.cutoffs import MINOR_EDGE

# A value is the same at two points if it differs by less than the sum of these.
_SAME_IN_ERRORS = 1e-2
_SAME_RELATIVE = 1e-8
_SAME_ABSOLUTE = 1e-12
_ROUNDING = 1e-13  # relative: a smaller standard error belongs to a constant
_EDGE_STEP = 0.01  # of an edge's standard deviation: for the slope of a value there


@dataclass(frozen=True)
class FittedRows:
    """The rows' distributions at a fit.

    Attributes
    ----------
    u
        The estimate (1, q) of their coordinates: the parameters', and then any random effects'.
    given
        Those effects given the data, if there are any.
    """

    rows: RowModel
    u: Array
    given: LatentConditional | None = None

    @classmethod
    def of(cls, maximum: Maximum, effects: EffectChoice = "fitted") -> "FittedRows":
        """Return the rows, with any random effects at their modes."""
        model = maximum.model
        if model.latent is None:
            if isinstance(effects, Mapping) and effects:
                raise InputError(
                    f"effects names {list(effects)}, but the fit has no latent variable."
                )
            return cls(model.row_model(), maximum.u)
        given = model.latent.given_data(maximum.u[0])
        return cls(given.row_model(effects), np.hstack([maximum.u, given.z[None]]), given)

    def root(self, parameters: Array) -> Array:
        """Extend a root (p, p) of the parameters' covariance to ``u``, as the modes follow them."""
        columns = parameters[:, parameters.any(0)]
        if self.given is None:
            return columns
        return np.vstack([columns, self.given.following(columns)])


def is_variable(model: Model, name: str | None) -> bool:
    """Whether a name is that of a parameter or a Deterministic."""
    variables = model.variables
    return isinstance(name, str) and name in (*variables.parameters, *variables.deterministics)


def observed_named(model: Model, name: str | None, what: str) -> Observations:
    """Return the observed variable with this name, or by default the only one."""
    by_name = {observed.name: observed for observed in model.observations}
    if not by_name:
        raise InferenceError(f"{what} needs an observed variable, and a Potential is none.")
    if name is None and len(by_name) == 1:
        return model.observations[0]
    if not isinstance(name, str) or name not in by_name:
        raise InputError(
            f"{what} needs var_name= to be one of {list(by_name)}, but it is {name!r}."
        )
    return by_name[name]


def require_numbers(predicted: PredictedRows, what: str) -> None:
    """Refuse a variable whose rows are counts of categories."""
    if predicted.is_one_trial:
        raise InferenceError(
            f"{what} needs rows that are single numbers, and each of these is a whole vector of "
            "counts. predict() gives the categories' probabilities."
        )


def labelled(
    columns: Mapping[str, Array],
    predicted: PredictedRows | PredictedVariable,
    row_model: RowModel,
    *,
    new: bool,
    by: pd.Index | None = None,
) -> pd.DataFrame:
    """Return a table with a row for each predicted one; or for each of those, for each of ``by``.

    A table of new data keeps its index, even if its rows all have one distribution.
    """
    shape = predicted.rows.shape if isinstance(predicted, PredictedRows) else predicted.shape
    positions = np.arange(prod(shape)).reshape(shape)
    if predicted.index is None:
        index = row_index(predicted.dims, shape, row_model.coords, new=new)
    else:
        positions = np.broadcast_to(positions, (len(predicted.index), *shape[1:]))
        index = predicted.index
        if len(shape) > 1:
            others = row_index(predicted.dims[1:], shape[1:], row_model.coords, new=False)
            index = _crossed(index, others)
    if by is not None:
        positions = np.arange(len(by))[:, None] * prod(shape) + positions.ravel()
        index = _crossed(by, index) if len(index) > 1 else by
    return pd.DataFrame({name: x[positions.ravel()] for name, x in columns.items()}, index)


def _crossed(outer: pd.Index, inner: pd.Index) -> pd.MultiIndex:
    slow = outer.repeat(len(inner))
    fast = inner[np.tile(np.arange(len(inner)), len(outer))]
    levels = [x.get_level_values(k) for x in (slow, fast) for k in range(x.nlevels)]
    return pd.MultiIndex.from_arrays(levels)


def row_index(
    dims: Sequence[str], shape: Sequence[int], coords: Mapping[str, Sequence[Any]], *, new: bool
) -> pd.Index:
    """Return the labels of the rows: the model's own, unless the data are new."""
    names: Sequence[str | None] = dims if len(dims) == len(shape) else [None] * len(shape)
    levels = []
    for axis, (dim, length) in enumerate(zip(names, shape)):
        labels = coords.get(dim or "", ())
        still_apply = len(labels) == length and not (new and axis == 0)
        levels.append(labels if still_apply else range(length))
    if not levels:
        return pd.RangeIndex(1)
    if len(levels) == 1:
        return pd.Index(levels[0], name=names[0], tupleize_cols=False)
    return pd.MultiIndex.from_product(levels, names=names)


def determined(
    maximum: Maximum, u: Array, function: Callable[[Array], Array], values: Array, errors: Array
) -> tuple[Array, Array]:
    """Return which values the data determine, and the standard errors that have a meaning.

    ``function`` gives the values near ``u`` (q,). One is determined if it is the same at the other
    points that fit as well. Its error is no guide if an edge of the support adds much to it.
    """
    allowed = (
        _SAME_IN_ERRORS * np.nan_to_num(errors) + _SAME_RELATIVE * np.abs(values) + _SAME_ABSOLUTE
    )
    same = np.ones(values.shape, bool)
    for _, point in maximum.solution.equivalent_points[0] or ():
        there = function(np.r_[point, u[len(point) :]])
        same &= ~(np.abs(there - values) > allowed)

    usable = same & (errors > _ROUNDING * np.abs(values))
    problem = maximum.problem
    for j in np.flatnonzero(maximum.support_edges):
        # The distance from the edge is exponential, at the rate of the log-likelihood's slope.
        rate = problem.likelihood.gradient(maximum.u, problem.data_index)[0, j]
        inside = u.copy()
        inside[j] -= _EDGE_STEP / rate
        edge_errors = np.abs(function(inside) - values) / _EDGE_STEP
        usable &= edge_errors < MINOR_EDGE * errors
    return same, np.where(usable, errors, np.nan)
