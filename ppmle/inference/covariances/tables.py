"""Standard errors and covariances of a fit's elements, with their labels.

The default covariance of the reported elements is in the fit's record, and so needs no model.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import VarNames
from ppmle.core.likelihood import Array
from ppmle.core.sizes import may_be_dense, require_dense
from ppmle.core.wording import listed
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.outcome import FitOutcome, recorded_errors
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.information import EXACT
from ppmle.inference.covariances.kinds import (
    KINDS,
    check_kind,
    coordinate_root,
    information_method,
    small_sample_factor,
)
from ppmle.inference.covariances.sparse import affordable_variables, sparse_root
from ppmle.numerics.sparse.covariance import chunks
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.fit import FitRecord

_MOST_DRAWN = 100_000_000  # numbers, from a fit with very many effects: 800 MB
_MOST_SUMMARISED = 5_000_000  # numbers: ArviZ and pandas make several copies of them


def element_root(
    fit: FitOutcome, chosen: Selection, kind: str = "hessian", groups: Any = None
) -> Array:
    """Return R with RR' the covariance of some elements; a row is NaN where there is none."""
    check_kind(kind, groups)
    if kind == "hessian" and _has_recorded_root(fit, chosen):
        return fit.record.root[chosen.positions]
    maximum = fit.require_model(f"The {kind} covariance")
    if fit.record.errors is not None and not maximum.exists:
        return np.full((len(chosen.positions), 1), np.nan)
    root = sparse_root(maximum, chosen, kind, groups)
    if root is not None:
        return root
    return maximum.selected_root(chosen, coordinate_root(maximum, kind, groups))


def require_few(fit: FitOutcome, chosen: Selection, what: str) -> None:
    """Refuse a square array over most of a fit's very many effects."""
    if fit.record.errors is not None:
        require_dense(len(chosen.positions), what, "Name fewer elements.")


def record_to_save(fit: FitOutcome) -> FitRecord:
    """Return the record, with the root of all its elements unless that is too large."""
    maximum = fit.maximum
    if maximum is None or maximum.sparse_covariance is None or not may_be_dense(maximum.u.size):
        return fit.record
    return replace(fit.record, root=maximum.reported_root(maximum.solution.root[0]))


def _is_recorded(fit: FitOutcome, chosen: Selection) -> bool:
    return chosen.layout.size == fit.record.layout.size


def _has_recorded_root(fit: FitOutcome, chosen: Selection) -> bool:
    """Whether the record has a row of its root for each of the elements that has an error."""
    record = fit.record
    if not _is_recorded(fit, chosen):
        return False
    if record.errors is None:
        return True
    has_row = np.isfinite(record.root[chosen.positions]).all(-1)
    return bool((has_row | np.isnan(record.errors[chosen.positions])).all())


def element_errors(
    fit: FitOutcome, chosen: Selection, kind: str = "hessian", groups: Any = None
) -> Array:
    """Return some elements' standard errors, with no more of their covariance than that takes."""
    check_kind(kind, groups)
    if kind != "hessian":
        return standard_errors(element_root(fit, chosen, kind, groups))
    errors = recorded_errors(fit.record)
    if not _is_recorded(fit, chosen):
        errors = np.r_[errors, fit.require_model("A standard error").per_row_errors()]
    return errors[chosen.positions]


def element_degrees(fit: FitOutcome, chosen: Selection, kind: str = "hessian") -> Array:
    """Return the degrees of freedom of some elements' errors; infinite where the normal serves."""
    degrees = fit.record.degrees
    if degrees is None or kind != "hessian":
        return np.full(len(chosen.positions), np.inf)
    if not _is_recorded(fit, chosen):
        degrees = np.r_[degrees, fit.require_model("A t interval").element_degrees(per_row=True)]
    return degrees[chosen.positions]


def _inflation(fit: FitOutcome, groups: Any, correction: bool) -> float:
    if not correction:
        return 1.0
    return small_sample_factor(fit.require_model("correction=True").model, fit.record.df, groups)


def _remark(fit: FitOutcome, kind: str) -> str | None:
    """Say that the expected information was simulated, if it was."""
    if kind != "expected" or fit.maximum is None:
        return None
    method = information_method(fit.maximum)
    return None if method == EXACT else f"expected information {method}"


def _affordable_errors(
    fit: FitOutcome, every: Selection, kind: str, groups: Any
) -> tuple[Array, str | None]:
    """Return all the elements' errors, and a remark if some variables' would cost too much."""
    names = every.layout.names
    affordable = names if fit.maximum is None else affordable_variables(fit.maximum, every, kind)
    if len(affordable) == len(names):
        return element_errors(fit, every, kind, groups), None
    errors = np.full(every.layout.size, np.nan)
    chosen = fit.select(affordable)
    errors[chosen.positions] = element_errors(fit, chosen, kind, groups)
    left_out = listed([name for name in names if name not in affordable])
    return errors, f"too many elements for {kind} errors in {left_out}: name some in cov()"


def error_dataset(
    fit: FitOutcome, kind: str, groups: Any, correction: bool, saved_rows: xr.Dataset | None
) -> xr.Dataset:
    """Return every variable's standard errors. ``saved_rows`` serve a fit with no model."""
    check_kind(kind, groups)
    per_row = None if fit.maximum is None else fit.maximum.per_row
    layouts = [fit.record.layout] if per_row is None else [fit.record.layout, per_row.layout]
    every = fit.select([name for layout in layouts for name in layout.names])
    flat, left_out = _affordable_errors(fit, every, kind, groups)
    errors = layouts[0].dataset(flat[: layouts[0].size])
    if per_row is not None:
        errors = errors.assign(per_row.layout.dataset(flat[layouts[0].size :]))
    elif saved_rows is not None:
        errors = errors.assign(saved_rows)
    errors = errors * np.sqrt(_inflation(fit, groups, correction))
    remark = left_out or _remark(fit, kind)
    return errors if remark is None else errors.assign_attrs(note=remark)


def covariance_table(
    fit: FitOutcome, var_names: VarNames, kind: str, groups: Any, correction: bool
) -> pd.DataFrame:
    """Return the covariance of some elements; by default, of the free parameters'."""
    record = fit.record
    if var_names is None:
        is_free = np.isin(record.roles, ["parameter", "integer"])
        names = [name for name, span in record.layout.spans.items() if is_free[span].any()]
        chosen = fit.select(names).without_fixed()
    else:
        chosen = fit.select(var_names)
    require_few(fit, chosen, "This covariance")
    root = element_root(fit, chosen, kind, groups)
    covariance = root @ root.T * _inflation(fit, groups, correction)
    table = pd.DataFrame(covariance, chosen.labels, chosen.labels)
    return table.rename_axis(columns=_remark(fit, kind))


def errors_by_kind(fit: FitOutcome, var_names: VarNames, groups: Any) -> pd.DataFrame:
    """Return the estimates beside each kind of standard error."""
    chosen = fit.select(var_names)
    table = pd.DataFrame({"estimate": chosen.values}, chosen.labels)
    unavailable = {}
    for kind in KINDS:
        if kind == "cluster" and groups is None:
            continue
        try:
            table[kind] = element_errors(fit, chosen, kind, groups if kind == "cluster" else None)
        except InferenceError as error:
            table[kind] = np.nan
            unavailable[kind] = str(error)
    table.attrs["unavailable"] = unavailable
    remark = None if "expected" in unavailable else _remark(fit, "expected")
    return table.rename_axis(columns=remark)


def normal_draws(fit: FitOutcome, chosen: Selection, count: int, seed: int) -> tuple[Array, Array]:
    """Return draws (count, m) from the normal approximation, and the exact standard errors."""
    rng = np.random.default_rng(seed)
    size = len(chosen.positions)
    if fit.record.errors is not None and count * size > _MOST_DRAWN:
        raise InputError(
            f"{count:,} draws of {size:,} elements would fill the memory. Pass "
            f"draws={_MOST_DRAWN // size} or fewer."
        )
    if fit.record.errors is not None and not _has_recorded_root(fit, chosen):
        errors = element_errors(fit, chosen)
        draws = _draws_with_effects(fit, chosen, count, rng)
        draws[:, np.isnan(errors)] = np.nan
        return draws, errors
    root = element_root(fit, chosen)
    z = rng.standard_normal((count, root.shape[1]))
    return chosen.values + z @ root.T, standard_errors(root)


def _draws_with_effects(
    fit: FitOutcome, chosen: Selection, count: int, rng: np.random.Generator
) -> Array:
    """Draw the coordinates from their sparse covariance, and carry the draws to some elements."""
    maximum = fit.require_model("A joint draw of the effects")
    draws = np.full((count, len(chosen.positions)), np.nan)
    covariance = maximum.sparse_covariance
    if covariance is None:
        return draws
    quantities = maximum.model.quantities(chosen.layout.names)
    for some in chunks(np.arange(count), max(chosen.layout.size, covariance.size)):
        steps = covariance.draws(len(some), rng)
        slopes = quantities.slopes(maximum.u, maximum.problem.data_index, steps[None])[0]
        draws[some] = chosen.values + slopes[chosen.positions].T
    return draws


def marginal_draws(
    fit: FitOutcome, chosen: Selection, count: int, seed: int
) -> tuple[Array, Array]:
    """Return draws for a summary of each element by itself, and the exact standard errors.

    They are ``normal_draws`` (count, m) if those are few, and the fit has few effects.
    Otherwise they are one standard normal sample (count,), to be shifted and scaled for each.
    """
    if count * len(chosen.positions) <= _MOST_SUMMARISED and fit.record.errors is None:
        return normal_draws(fit, chosen, count, seed)
    return np.random.default_rng(seed).standard_normal(count), element_errors(fit, chosen)
