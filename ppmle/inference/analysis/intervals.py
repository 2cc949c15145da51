"""Confidence intervals."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.likelihood import Array
from ppmle.core.status import UNIDENTIFIED
from ppmle.core.wording import listed
from ppmle.errors import InputError, PpmleWarning
from ppmle.inference.analysis.cutoffs import cutoffs
from ppmle.inference.analysis.profiler import Profiler
from ppmle.inference.fits.progress import showing_progress
from ppmle.inference.fits.selection import Names, Selection, check_level
from ppmle.numerics.profiles import End
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.targets import Target, target

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

METHODS = ("profile", "wald", "bootstrap")
_DETAILS = ["estimate", "lower", "upper", "lower_end", "upper_end", "cutoff"]


def confint(
    fit: "Fit",
    var_names: Names = None,
    *,
    level: float = 0.95,
    method: str = "profile",
    kind: str = "hessian",
    groups: Any = None,
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Return confidence intervals, as the columns ``lower`` and ``upper``.

    An element for which the interval has no meaning gets NaN. If it was asked for by name, that
    is an error, which gives the remedy.

    Parameters
    ----------
    var_names
        Parameters, Deterministics or single elements such as ``"beta[age]"``. By default, all
        those of the printed fit that were not fixed.
    method
        "profile" inverts the likelihood-ratio test. "wald" is the estimate ± z standard errors.
        "bootstrap" is ``fit.bootstrap(kind, groups=groups, **options).confint()``.
    kind, groups
        The covariance for Wald intervals, as for ``cov``; or the kind of bootstrap.
    details
        Add the ``estimate``; ``lower_end`` and ``upper_end``, each "found", "bound", "infinite" or
        "failed"; and the ``cutoff`` for twice the drop in the log-likelihood.
    """
    check_level(level)
    check_method(method, METHODS, kind, groups)
    if options and method != "bootstrap":
        raise InputError(f"{next(iter(options))}= is not an option of method={method!r}.")
    fit.require_maximum("A confidence interval")
    chosen = fit.select(var_names)
    if method == "profile":
        table = _profiled(fit, chosen, level)
    elif method == "wald":
        errors = standard_errors(fit.covariance_root(chosen, kind, groups))
        chosen.insist(np.isfinite(errors), "A Wald interval")
        half = ndtri((1 + level) / 2) * errors
        table = _plain(chosen.values - half, chosen.values + half)
    else:
        resampled = fit.bootstrap(None if kind == "hessian" else kind, groups=groups, **options)
        found = resampled.confint(chosen.labels, level=level)
        table = _plain(found["lower"].to_numpy(), found["upper"].to_numpy())
    table = table.set_axis(chosen.labels).assign(estimate=chosen.values)
    return table[_DETAILS if details else ["lower", "upper"]]


def check_method(method: Any, methods: Sequence[str], kind: Any, groups: Any) -> None:
    if not isinstance(method, str) or method not in methods:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(methods)}.")
    if method == "profile" and (kind != "hessian" or groups is not None):
        raise InputError(
            'Another kind of covariance changes Wald intervals only: add method="wald".'
        )


def _plain(lower: Array, upper: Array) -> pd.DataFrame:
    ends = np.where(np.isnan(lower), "", End.found.name)
    return pd.DataFrame(
        dict(lower=lower, upper=upper, lower_end=ends, upper_end=ends, cutoff=np.nan)
    )


def profilable(chosen: Selection) -> Array:
    return (chosen.codes != UNIDENTIFIED) & ~chosen.fixed


def _profiled(fit: "Fit", chosen: Selection, level: float) -> pd.DataFrame:
    fitted, usable = fit.require_model("A profile"), profilable(chosen)
    chosen.insist(usable, "A profile interval")
    nodes = [node for node, use in zip(chosen.nodes(fitted.objective), usable) if use]
    labels = [label for label, use in zip(chosen.labels, usable) if use]
    targets = [target(fitted.objective, node) for node in nodes]
    table = profile_intervals(fit, Profiler(fitted), targets, labels, level)
    _mention_other_maxima(fit, chosen.positions[usable], labels, table)
    table = table.set_axis(np.flatnonzero(usable)).reindex(range(len(usable)))
    return table.fillna({"lower_end": "", "upper_end": ""})


def profile_intervals(
    fit: "Fit", profiler: Profiler, targets: Sequence[Target], labels: Sequence[str], level: float
) -> pd.DataFrame:
    """Return the limits of each target, how each was reached, and the cut-off."""
    inner = [each.inner for each in targets]
    with showing_progress("Profiling"):
        cutoff = cutoffs(profiler.fitted, inner, profiler.steps, level, fit.record.seed)
        limits = profiler.limits(inner, cutoff / 2)
    values, ends = limits.values.reshape(-1, 2), limits.end.reshape(-1, 2)
    for k, each in enumerate(targets):
        centre = each.inner.value(profiler.fitted.solution.u, np.zeros(1, int))[0]
        values[k] = each.outer(values[k])
        low, high = np.where(np.isnan(values[k]), each.outer(centre), values[k])
        if low > high:  # the outer function is decreasing
            values[k], ends[k] = values[k, ::-1].copy(), ends[k, ::-1].copy()
    # The exponential of an endless range ends at zero, and the logarithm of a bounded one does not.
    ends[(ends == End.infinite) & np.isfinite(values)] = End.bound
    ends[np.isinf(values)] = End.infinite
    for end, why in (
        (End.failed, "the search along the profile did not converge"),
        (End.higher, "the profile leads to where the likelihood is higher, but has no maximum"),
    ):
        if lost := [label for label, pair in zip(labels, ends) if end in pair]:
            message = f"A limit of {listed(lost)} is NaN: {why}. Try a lower level, or bootstrap()."
            warnings.warn(message, PpmleWarning, stacklevel=4)
    names = np.array([end.name for end in End])[np.minimum(ends, End.failed)]
    table = pd.DataFrame(values, columns=["lower", "upper"])
    return table.assign(lower_end=names[:, 0], upper_end=names[:, 1], cutoff=cutoff)


def _mention_other_maxima(
    fit: "Fit", positions: Array, labels: Sequence[str], table: pd.DataFrame
) -> None:
    """Warn where the values that the data allow are not all in the one interval."""
    record, reported = fit.record, positions < len(fit.record.values)
    if record.logpost is not None or not len(record.other_logliks):
        return
    lower, upper, cutoff = table[["lower", "upper", "cutoff"]].to_numpy()[reported].T
    others = record.other_values[:, positions[reported]]
    plausible = 2 * (record.loglik - record.other_logliks)[:, None] < cutoff
    if (outside := (plausible & ((others < lower) | (others > upper))).any(0)).any():
        names = listed(np.array(labels)[reported][outside].tolist())
        warnings.warn(
            f"Another maximum fits nearly as well, yet lies outside the interval for {names}, "
            "which covers only the values around the best one. See maxima().",
            PpmleWarning,
            stacklevel=4,
        )
