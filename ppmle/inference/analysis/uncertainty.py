"""Standard errors and covariances, with their labels."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.errors import InferenceError
from ppmle.inference.analysis.covariances import KINDS, small_sample_factor
from ppmle.inference.analysis.information import EXACT
from ppmle.inference.fits.selection import Names
from ppmle.numerics.verdict.elements import standard_errors

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit


def _inflation(fit: "Fit", kind: str, groups: Any, correction: bool) -> float:
    if not correction:
        return 1.0
    return small_sample_factor(fit.require_model("correction=True"), fit.df, kind, groups)


def _remark(fit: "Fit", kind: str) -> str | None:
    how = fit.coordinate_root(kind)[1] if kind == "expected" else EXACT
    return None if how == EXACT else f"expected information {how}"


def se(
    fit: "Fit", kind: str = "hessian", groups: Any = None, *, correction: bool = False
) -> xr.Dataset:
    """Return standard errors, shaped like ``estimates``; NaN where one has no meaning.

    Parameters
    ----------
    kind, groups, correction
        As for ``cov``.
    """
    errors = fit.record.layout.dataset(standard_errors(fit.carried_root(kind, groups)))
    rows = fit.stored.get("row errors", {}) if kind == "hessian" else {}
    if fit.per_row is not None:
        rows = fit.per_row[0].dataset(standard_errors(fit.carried_root(kind, groups, per_row=True)))
    errors = errors.assign(rows) * np.sqrt(_inflation(fit, kind, groups, correction))
    return errors.assign_attrs({"note": remark} if (remark := _remark(fit, kind)) else {})


def cov(
    fit: "Fit",
    kind: str = "hessian",
    groups: Any = None,
    *,
    var_names: Names = None,
    correction: bool = False,
) -> pd.DataFrame:
    """Return the covariance of the free parameters' elements, or of those in ``var_names``.

    Parameters
    ----------
    kind
        With H the observed information and B the sum of the scores' outer products:
        "hessian" is H⁻¹; "expected" the inverse of the Fisher information; "opg" B⁻¹ (BHHH);
        "sandwich" H⁻¹BH⁻¹; and "cluster" the same, with the scores first summed by group.
        Where the Fisher information has to be simulated, the result says so.
    groups
        For "cluster": a label for each row, or a dict of such arrays by observed variable.
    correction
        Multiply by n / (n - df), or for G clusters by G (n - 1) / ((G - 1) (n - df)).
    """
    record = fit.record
    free = dict.fromkeys(
        name
        for name, span in record.layout.spans.items()
        if np.isin(record.roles[span], ["parameter", "integer"]).any()
    )
    chosen = fit.select(free if var_names is None else var_names)
    root = fit.covariance_root(chosen, kind, groups)
    cov = root @ root.T * _inflation(fit, kind, groups, correction)
    return pd.DataFrame(cov, chosen.labels, chosen.labels).rename_axis(columns=_remark(fit, kind))


def se_table(fit: "Fit", var_names: Names = None, *, groups: Any = None) -> pd.DataFrame:
    """Return the estimates beside each kind of standard error; "cluster" needs ``groups``.

    A kind that this model does not have is NaN, and ``attrs["unavailable"]`` says why.
    ``information_test`` tells whether the kinds differ by more than chance.
    """
    chosen, unavailable = fit.select(var_names), {}
    table = pd.DataFrame({"estimate": chosen.values}, chosen.labels)
    for kind in KINDS[: -1 if groups is None else None]:
        try:
            root = fit.covariance_root(chosen, kind, groups if kind == "cluster" else None)
            table[kind] = standard_errors(root)
        except InferenceError as error:
            table[kind], unavailable[kind] = np.nan, str(error)
    table.attrs["unavailable"] = unavailable
    return table.rename_axis(
        columns=None if "expected" in unavailable else _remark(fit, "expected")
    )
