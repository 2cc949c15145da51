"""Standard errors and covariances of a fit's elements, with their labels.

The default covariance of the reported elements is in the fit's record, and so needs no model.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.arguments import VarNames
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.information import EXACT
from ppmle.inference.covariances.kinds import (
    KINDS,
    check_kind,
    coordinate_root,
    information_method,
    small_sample_factor,
)
from ppmle.numerics.verdict.elements import standard_errors


def element_root(
    fit: FitOutcome, chosen: Selection, kind: str = "hessian", groups: Any = None
) -> Array:
    """Return R with RR' the covariance of some elements; a row is NaN where there is none."""
    check_kind(kind, groups)
    if kind == "hessian" and chosen.layout.size == fit.record.layout.size:
        return fit.record.root[chosen.positions]
    maximum = fit.require_model(f"The {kind} covariance")
    return maximum.selected_root(chosen, coordinate_root(maximum, kind, groups))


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


def error_dataset(
    fit: FitOutcome, kind: str, groups: Any, correction: bool, saved_rows: xr.Dataset | None
) -> xr.Dataset:
    """Return every variable's standard errors. ``saved_rows`` serve a fit with no model."""
    layout = fit.record.layout
    maximum = fit.maximum
    reported = element_root(fit, fit.select(layout.names), kind, groups)
    errors = layout.dataset(standard_errors(reported))
    if maximum is not None and maximum.per_row is not None:
        rows = maximum.per_row_root(coordinate_root(maximum, kind, groups))
        errors = errors.assign(maximum.per_row.layout.dataset(standard_errors(rows)))
    elif saved_rows is not None:
        errors = errors.assign(saved_rows)
    errors = errors * np.sqrt(_inflation(fit, groups, correction))
    remark = _remark(fit, kind)
    return errors if remark is None else errors.assign_attrs(note=remark)


def covariance_table(
    fit: FitOutcome, var_names: VarNames, kind: str, groups: Any, correction: bool
) -> pd.DataFrame:
    """Return the covariance of some elements; by default, of the free parameters'."""
    record = fit.record
    if var_names is None:
        is_free = np.isin(record.roles, ["parameter", "integer"])
        var_names = [name for name, span in record.layout.spans.items() if is_free[span].any()]
    chosen = fit.select(var_names)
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
            root = element_root(fit, chosen, kind, groups if kind == "cluster" else None)
            table[kind] = standard_errors(root)
        except InferenceError as error:
            table[kind] = np.nan
            unavailable[kind] = str(error)
    table.attrs["unavailable"] = unavailable
    remark = None if "expected" in unavailable else _remark(fit, "expected")
    return table.rename_axis(columns=remark)


def normal_draws(fit: FitOutcome, chosen: Selection, count: int, seed: int) -> tuple[Array, Array]:
    """Return draws (count, m) from the normal approximation, and the exact standard errors."""
    root = element_root(fit, chosen)
    z = np.random.default_rng(seed).standard_normal((count, root.shape[1]))
    return chosen.values + z @ root.T, standard_errors(root)
