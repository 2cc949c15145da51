"""Information criteria, side by side."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ppmle.errors import InferenceError, InputError
from ppmle.inference.fits.result import Fit

CRITERIA = ("aic", "aicc", "bic")


def require_same_data(fits: Mapping[Any, Fit], what: str) -> None:
    """Raise unless all are maximum-likelihood fits, with a maximum, of the same observations."""
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise InputError(f"{what} takes results of ppmle.fit, not a {type(fit).__name__}.")
        fit.require_likelihood_fit(what)
        fit.require_maximum(f"{what} of {name}")
    (first, one), *others = fits.items()
    for name, other in others:
        if (other.record.fingerprint, other.nobs) != (one.record.fingerprint, one.nobs):
            raise InferenceError(
                f"{what} needs fits of the same data, but those of {first} (n = {one.nobs}) and "
                f"{name} (n = {other.nobs}) differ. Use the same rows and weights, with the "
                "response on the same scale."
            )
    by_measure = {fit.record.measure: name for name, fit in fits.items()}
    if {"probability", "density"} <= by_measure.keys():
        discrete, continuous = by_measure["probability"], by_measure["density"]
        raise InferenceError(
            f"{what} cannot set the probabilities of {discrete} against the density of "
            f"{continuous}, whose height depends on the units. Compare models of one kind."
        )


def ic_table(*fits: Fit | Mapping[Any, Fit] | Iterable[Fit], by: str = "aic") -> pd.DataFrame:
    """Rank fits of the same data by AIC, AICc or BIC.

    Parameters
    ----------
    fits
        A dict of fits by name, a list of them, or the fits themselves.
    by
        The criterion that sets the order, ``delta`` and ``weight``.

    Returns
    -------
    DataFrame
        ``loglik``, ``df``, ``aic``, ``aicc``, ``bic``; ``delta``, the excess over the best;
        ``weight``, proportional to exp(-delta / 2); and each fit's ``status``. AICc is AIC plus
        2 df (df + 1) / (n - df - 1), and infinite unless n > df + 1.
    """
    if by not in CRITERIA:
        raise InputError(f"by must be one of {', '.join(CRITERIA)}, not {by!r}.")
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], Iterable) else fits
    named = given if isinstance(given, Mapping) else {f"fit {k}": f for k, f in enumerate(given)}
    if not named:
        raise InputError("ic_table needs at least one fit.")
    require_same_data(named, "A comparison")
    rows = [(fit.loglik, fit.df, fit.aic) for fit in named.values()]
    table = pd.DataFrame(rows, list(named), ["loglik", "df", "aic"])
    n, df = next(iter(named.values())).nobs or np.nan, table["df"]
    table["aicc"] = table["aic"] + 2 * df * (df + 1) / np.maximum(n - df - 1, 0)
    table["bic"] = df * np.log(n) - 2 * table["loglik"]
    if not np.isfinite(table[by]).any():
        raise InferenceError(f"There are too few observations for the {by} of any of these fits.")
    table["delta"] = table[by] - table[by].min()
    table["weight"] = softmax(-table["delta"].to_numpy() / 2)
    table["status"] = [str(fit.status) for fit in named.values()]
    return table.sort_values(by, kind="stable")
