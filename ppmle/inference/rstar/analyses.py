"""Intervals and tests from r*, for one fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ppmle.core.likelihood import Array, Quantities
from ppmle.core.model import Model, ProfileTarget
from ppmle.core.options import ML
from ppmle.core.status import Status
from ppmle.core.wording import listed
from ppmle.errors import InferenceError, warn
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.progress import showing_progress
from ppmle.fitting.regularity import require_regular
from ppmle.fitting.selection import Selection
from ppmle.inference.hypotheses.comparable import null_and_full
from ppmle.inference.hypotheses.nulls import embedded, stated_restriction, stated_values
from ppmle.inference.profiles.limits import on_declared_scale
from ppmle.inference.profiles.profiler import Profiler
from ppmle.inference.profiles.sets import confidence_sets
from ppmle.inference.rstar.limits import find_limits
from ppmle.inference.rstar.modified_root import Hypotheses, ModifiedRoot, coordinate_of
from ppmle.numerics.profiles import End, ProfileLimits
from ppmle.records.hypotheses import HypothesisRecord

_WHAT = "r*"
_REMEDY = 'use method="profile"'
_BREAKDOWNS = (
    "another parameter reaches an edge, the support of the data moves, or the likelihood is too "
    "far from having one smooth peak"
)


def require_rstar(model: Model) -> None:
    """Raise unless r* has a meaning for the model's regular maxima."""
    if model.priors or model.estimator != ML:
        raise InferenceError(
            f"{_WHAT} corrects the plain likelihood. Refit with no priors= or estimator=."
        )
    require_regular(model, _WHAT, _REMEDY)


def _regular_maximum(fit: FitOutcome) -> Maximum:
    maximum = fit.require_maximum(_WHAT).dense(_WHAT, f"{_REMEDY.capitalize()}.")
    require_rstar(maximum.model)
    if fit.record.status is not Status.ok:
        raise InferenceError(
            f"{_WHAT} needs a regular maximum, but the fit's status is {fit.record.status}. "
            f"{fit.record.problems[0].text} Hold that parameter with fixed=, or {_REMEDY}."
        )
    return maximum


def _modified_root(maximum: Maximum, targets: Sequence[Quantities]) -> ModifiedRoot:
    def streams(_: int) -> np.random.Generator:
        return np.random.default_rng(maximum.seed)

    return ModifiedRoot(maximum.model, maximum.problem, maximum.solution, targets, streams)


def rstar_intervals(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the values at which r* is within the normal quantiles, as for profile intervals."""
    maximum = _regular_maximum(fit)
    chosen.require_some(chosen.profilable, "An r* interval")
    profiler = Profiler(maximum)
    targets = [maximum.model.profile_target(*place) for place in chosen.places]
    quantile = float(ndtri((1 + level) / 2))
    with showing_progress("Profiling"):
        limits = _limits(profiler, [target.inner for target in targets], quantile)

    rows = []
    for k, target in enumerate(targets):
        rows.append(_row(profiler, target, limits[2 * k : 2 * k + 2], quantile))
    columns = ["lower", "upper", "lower_end", "upper_end", "cutoff", "pieces"]
    table = pd.DataFrame(rows, columns=columns)
    lost = table[["lower", "upper"]].isna().any(axis=1).to_numpy() & ~chosen.fixed
    if lost.any():
        names = listed(np.array(chosen.labels)[lost].tolist())
        warn(f"A limit of {names} is NaN: r* has no meaning where {_BREAKDOWNS}. There, {_REMEDY}.")
    table.loc[chosen.fixed, ["lower", "upper", "cutoff"]] = np.nan
    return table


def _limits(profiler: Profiler, targets: Sequence[Quantities], quantile: float) -> ProfileLimits:
    """Return each quantity's lower and upper limit. One that is constant keeps its profile's."""
    maximum = profiler.maximum
    sets = confidence_sets(profiler, targets, np.full(len(targets), quantile**2 / 2))
    ends = []
    for accepted in sets:
        outermost = ProfileLimits.joined(accepted.pieces)[[0, -1]]
        if len(accepted.pieces) > 1:
            outermost.end[:] = End.failed
        ends.append(outermost)
    limits = ProfileLimits.joined(ends)
    moving = np.flatnonzero(limits.values[::2, 0] != limits.values[1::2, 0])
    if moving.size:
        both = (2 * moving[:, None] + [0, 1]).ravel()
        some = [targets[k] for k in moving.tolist()]
        ranges = np.concatenate([_range(maximum, target) for target in some])
        limits[both] = find_limits(_modified_root(maximum, some), limits[both], ranges, quantile)
    return limits


def _range(maximum: Maximum, target: Quantities) -> Array:
    j = coordinate_of(target)
    if j is None:
        return np.array([-np.inf, np.inf])
    return np.array([maximum.problem.lower[0, j], maximum.problem.upper[0, j]])


def _row(
    profiler: Profiler, target: ProfileTarget, limits: ProfileLimits, quantile: float
) -> tuple[Any, ...]:
    (lower, upper), ends = on_declared_scale(profiler, target, limits)
    pieces = [] if np.isnan([lower, upper]).any() else [(float(lower), float(upper))]
    return lower, upper, End(ends[0]).name, End(ends[1]).name, quantile**2, pieces


def signed_rstar(fit: FitOutcome, hypothesis: Any) -> tuple[float, int]:
    """Return r* for one stated value, and the number of data sets that were simulated for it."""
    what = "A test by r*"
    maximum = _regular_maximum(fit)
    fit = replace(fit, maximum=maximum)
    chosen, values = stated_values(fit, hypothesis)
    if len(values) != 1:
        raise InferenceError(
            f"{what} is for one restriction, and this hypothesis has {len(values)}. Leave out "
            "method=, or use bootstrap_lr_test."
        )
    restriction = stated_restriction(fit, hypothesis, what)
    modified_root = _modified_root(maximum, restriction.targets)
    first = np.zeros(1, int)
    (rstar,), _, _ = modified_root(Hypotheses(first, first, values, restriction.u[None]))
    if not np.isfinite(rstar):
        raise InferenceError(
            f"{what} has no meaning at {chosen.labels[0]} = {values[0]:g}: that is an edge of its "
            f"range, or there {_BREAKDOWNS}. Leave out method=, or use bootstrap_lr_test."
        )
    return float(rstar), modified_root.covariances.data_sets


def rstar_test(fit: FitOutcome, other: Any) -> HypothesisRecord:
    """Test one restriction, stated or as the smaller of two fits. The statistic is r* squared."""
    hypothesis = other
    if isinstance(other, FitOutcome):
        what = "A test by r*"
        null, fit = null_and_full(fit, other, what)
        _, hypothesis = embedded(null, fit.require_model(what).model, what)
    rstar, data_sets = signed_rstar(fit, hypothesis)
    note = f"r* = {rstar:.4g}, which is standard normal under the null."
    if data_sets:
        note += f" Its correction comes from {data_sets:,} simulated data sets."
    pvalue = 2 * float(ndtr(-abs(rstar)))
    name = "Modified likelihood-ratio test"
    return HypothesisRecord(name, rstar**2, 1, pvalue, "chi-squared(1)", note)
