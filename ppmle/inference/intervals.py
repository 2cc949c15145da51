"""Confidence intervals for a fit's elements, as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.arguments import check_choice
from ppmle.core.likelihood import Array
from ppmle.core.wording import listed
from ppmle.errors import InputError, warn
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.tables import element_root
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.fit import FitRecord


def check_method(method: Any, methods: Sequence[str], kind: Any, groups: Any) -> None:
    """Require one of ``methods``, and no choice of covariance if that is the profile."""
    check_choice(method, methods, "method")
    if method == "profile" and (kind != "hessian" or groups is not None):
        raise InputError(
            'Another kind of covariance changes Wald intervals only: add method="wald".'
        )


def plain_intervals(lower: Array, upper: Array) -> pd.DataFrame:
    """Return limits that took no search, with the columns of profile intervals."""
    ends = np.where(np.isnan(lower), "", End.found.name)
    columns = {"lower": lower, "upper": upper, "lower_end": ends, "upper_end": ends}
    return pd.DataFrame(columns).assign(cutoff=np.nan)


def wald_intervals(
    fit: FitOutcome, chosen: Selection, level: float, kind: str, groups: Any
) -> pd.DataFrame:
    """Return the estimates ± z standard errors."""
    errors = standard_errors(element_root(fit, chosen, kind, groups))
    chosen.require_some(np.isfinite(errors), "A Wald interval")
    half_width = ndtri((1 + level) / 2) * errors
    return plain_intervals(chosen.values - half_width, chosen.values + half_width)


def likelihood_ratio_intervals(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the profile intervals; NaN for an element that has no profile."""
    from ppmle.inference.profiles.limits import profile_intervals
    from ppmle.inference.profiles.profiler import Profiler

    maximum = fit.require_model("A profile")
    chosen.require_some(chosen.profilable, "A profile interval")
    usable = np.flatnonzero(chosen.profilable)
    labels = [chosen.labels[k] for k in usable]
    positions = chosen.positions[usable]
    targets = [maximum.model.profile_target(*chosen.layout.element_at(k)) for k in positions]
    table = profile_intervals(Profiler(maximum), targets, labels, level)
    _mention_other_maxima(fit.record, positions, table)
    table = table.set_axis(usable).reindex(range(len(chosen.positions)))
    return table.fillna({"lower_end": "", "upper_end": ""})


def _mention_other_maxima(record: FitRecord, positions: Array, table: pd.DataFrame) -> None:
    """Warn where the values that the data allow are not all in the one interval."""
    if record.logpost is not None or not len(record.other_logliks):
        return
    reported = positions < record.layout.size
    lower, upper, cutoff = table[["lower", "upper", "cutoff"]].to_numpy()[reported].T
    others = record.other_values[:, positions[reported]]
    accepted = 2 * (record.loglik - record.other_logliks)[:, None] < cutoff
    left_out = (accepted & ((others < lower) | (others > upper))).any(0)
    if left_out.any():
        names = listed([record.layout.labels[k] for k in positions[reported][left_out]])
        warn(
            f"Another maximum fits nearly as well, yet lies outside the interval for {names}, "
            "which covers only the values around the best one. See maxima()."
        )
