"""Which fits can be set against each other, and their ranking by information criteria."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ppmle.core.options import REML
from ppmle.core.wording import listed
from ppmle.errors import InferenceError
from ppmle.fitting.outcome import FitOutcome

CRITERIA = ("aic", "aicc", "bic")

# How closely two fits' log-likelihoods must agree to count as one.
_SAME_HEIGHT = 1e-4
_SAME_HEIGHT_RELATIVE = 1e-10


def height_tolerance(fit: FitOutcome) -> float:
    """Return the largest difference from a fit's log-likelihood that does not count."""
    return _SAME_HEIGHT + _SAME_HEIGHT_RELATIVE * abs(fit.record.loglik)


def require_testable(fit: FitOutcome, what: str) -> None:
    """Raise unless this is a maximum-likelihood fit that reached a maximum."""
    fit.require_no_priors(what)
    fit.require_success(what)


def require_same_data(fits: Mapping[Any, FitOutcome], what: str) -> None:
    """Raise unless all are maximum-likelihood fits, with a maximum, of the same observations."""
    for name, fit in fits.items():
        fit.require_no_priors(what)
        fit.require_unadjusted(what)
        fit.require_success(f"{what} of {name}")
    records = {name: fit.record for name, fit in fits.items()}
    (first, one), *others = records.items()
    for name, other in others:
        if other.fingerprint != one.fingerprint or other.nobs != one.nobs:
            raise InferenceError(
                f"{what} needs fits of the same data, but those of {first} (n = {one.nobs:.15g}) "
                f"and {name} (n = {other.nobs:.15g}) differ. Use the same rows and weights, with "
                "the response on the same scale."
            )
    by_measure = {record.measure: name for name, record in records.items()}
    if "probability" in by_measure and "density" in by_measure:
        raise InferenceError(
            f"{what} cannot set the probabilities of {by_measure['probability']} against the "
            f"density of {by_measure['density']}, whose height depends on the units. Compare "
            "models of one kind."
        )
    _require_all_restricted_or_none(fits, what)
    _require_same_flat_design(fits, what)


def _require_all_restricted_or_none(fits: Mapping[Any, FitOutcome], what: str) -> None:
    """Raise if a REML fit is beside one of another kind."""
    by_kind = {fit.record.estimator == REML: name for name, fit in fits.items()}
    if len(by_kind) > 1:
        raise InferenceError(
            f"{what} cannot set {by_kind[True]} against {by_kind[False]}, as only one is by REML: "
            "the restricted likelihood is that of the residuals, and not of the data. Fit "
            'both with estimator="ml", or with "reml" if their fixed effects are the same.'
        )


def _require_same_flat_design(fits: Mapping[Any, FitOutcome], what: str) -> None:
    """Raise unless all the fits integrate out the same flat-prior terms, or all of them none."""
    if len(fits) < 2:
        return
    (first, one), *others = [(name, fit.flat_design) for name, fit in fits.items()]
    for name, other in others:
        if one is None and other is None:
            continue
        if one is None or other is None:
            restricted, design = (name, other) if one is None else (first, one)
            assert design is not None
            how = f"only {restricted} integrates out {listed(design.names)} under a flat prior"
        elif one.is_like(other):
            continue
        else:
            names = listed(list(dict.fromkeys(one.names + other.names)))
            how = f"both integrate out {names} under a flat prior, with different designs or links"
        is_named = fits[first].record.estimator == REML
        remedy = 'estimator="ml"' if is_named else "those left out of latent="
        raise InferenceError(
            f"{what} cannot set {first} against {name}: {how}. The height of such a restricted "
            "(REML) likelihood depends on the units of those terms. Give both the same fixed "
            f"effects, or refit both by maximum likelihood, with {remedy}."
        )


def null_and_full(one: FitOutcome, other: FitOutcome, what: str) -> tuple[FitOutcome, FitOutcome]:
    """Return the smaller of two nested fits and then the larger, in whichever order they came."""
    require_same_data({"the first": one, "the second": other}, what)
    null, full = sorted([one, other], key=lambda fit: fit.record.df)
    if null.record.df == full.record.df:
        raise InferenceError(
            f"{what} needs one model nested in the other, but both have df {full.record.df}. "
            "Compare them with ic_table."
        )
    shortfall = null.record.loglik - full.record.loglik
    if shortfall > height_tolerance(null):
        raise InferenceError(
            f"The larger model fits worse, by {shortfall:.4g} in log-likelihood. "
            "Either the models are not nested, so use ic_table, or its fit is only a local "
            "maximum, so refit it with start= near the smaller one's estimates."
        )
    return null, full


def criteria_table(fits: Mapping[Any, FitOutcome], by: str) -> pd.DataFrame:
    """Return each fit's AIC, AICc and BIC, with its Akaike weight, the best first."""
    require_same_data(fits, "A comparison")
    records = [fit.record for fit in fits.values()]
    rows = [(record.loglik, record.df) for record in records]
    table = pd.DataFrame(rows, list(fits), ["loglik", "df"])
    n = records[0].nobs or np.nan
    df = table["df"]
    table["aic"] = 2 * df - 2 * table["loglik"]
    table["aicc"] = table["aic"] + 2 * df * (df + 1) / np.maximum(n - df - 1, 0)
    table["bic"] = df * np.log(n) - 2 * table["loglik"]
    if not np.isfinite(table[by]).any():
        raise InferenceError(f"There are too few observations for the {by} of any of these fits.")
    table["delta"] = table[by] - table[by].min()
    table["weight"] = softmax(-table["delta"].to_numpy() / 2)
    table["status"] = [str(record.status) for record in records]
    return table.sort_values(by, kind="stable")
