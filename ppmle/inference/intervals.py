"""Confidence intervals for a fit's elements, as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.arguments import check_choice
from ppmle.core.likelihood import Array
from ppmle.errors import InputError
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.tables import element_degrees, element_errors
from ppmle.numerics.profiles import End
from ppmle.numerics.student import t_quantile


def check_method(method: Any, methods: Sequence[str], kind: Any, groups: Any) -> None:
    """Require one of ``methods``, and no choice of covariance for one that uses none."""
    check_choice(method, methods, "method")
    if method in ("profile", "rstar") and (kind != "hessian" or groups is not None):
        raise InputError(
            'Another kind of covariance changes Wald intervals only: add method="wald".'
        )


def plain_intervals(lower: Array, upper: Array) -> pd.DataFrame:
    """Return limits that took no search, with the columns of profile intervals."""
    ends = np.where(np.isnan(lower), "", End.found.name)
    columns = {"lower": lower, "upper": upper, "lower_end": ends, "upper_end": ends}
    pairs = zip(lower.tolist(), upper.tolist())
    pieces = [[] if np.isnan(low) else [(low, high)] for low, high in pairs]
    return pd.DataFrame(columns).assign(cutoff=np.nan, pieces=pieces)


def wald_intervals(
    fit: FitOutcome, chosen: Selection, level: float, kind: str, groups: Any
) -> pd.DataFrame:
    """Return the estimates ± t standard errors."""
    errors = element_errors(fit, chosen, kind, groups)
    return t_intervals(chosen, errors, element_degrees(fit, chosen, kind), level)


def t_intervals(chosen: Selection, errors: Array, degrees: Array, level: float) -> pd.DataFrame:
    """Do the same, given the standard errors and their degrees of freedom."""
    chosen.require_some(np.isfinite(errors), "A Wald interval")
    half_width = t_quantile((1 + level) / 2, degrees) * errors
    return plain_intervals(chosen.values - half_width, chosen.values + half_width)


def likelihood_ratio_intervals(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the profile intervals; NaN for an element that has no profile."""
    from ppmle.inference.profiles.limits import profile_intervals
    from ppmle.inference.profiles.profiler import Profiler

    maximum = fit.require_model("A profile")
    chosen.require_some(chosen.profilable, "A profile interval")
    usable = np.flatnonzero(chosen.profilable)
    labels = np.array(chosen.labels, object)[usable]
    places = [chosen.layout.element_at(k) for k in chosen.positions[usable]]
    parts = []
    for view, members in maximum.foci(places):
        targets = [view.model.profile_target(*places[k]) for k in members]
        part = profile_intervals(Profiler(view), targets, labels[members].tolist(), level)
        parts.append(part.set_axis(usable[members]))
    table = pd.concat(parts).reindex(range(len(chosen.positions)))
    table["pieces"] = [pieces if isinstance(pieces, list) else [] for pieces in table["pieces"]]
    return table.fillna({"lower_end": "", "upper_end": ""})
