"""Verdicts on an engine's answer: first its density, then its optimum, then its errors."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from ppmle.comparison.points import SharedPoints
from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.core.status import Status
from ppmle.engines.engine import Outcome
from ppmle.fitting.cross_check.noise import (
    CLEARLY_HIGHER,
    NOISE_MULTIPLE,
    negligible,
    rounding_noise,
)
from ppmle.records import comparison as verdicts
from ppmle.records.comparison import EngineResult

_SAME_ERRORS = 0.02  # relative: the engines' Hessians come from differences
_NOISE_POINTS = 3  # of the shared points, at which the rounding noise is measured
_MOST_DIGITS = 16  # that a double holds


def shared_digits(theirs: Array, ours: Array, floor: Array | float = 0.0) -> float:
    """Return the decimal digits that the worst pair shares, among those where ours is finite."""
    known = np.isfinite(ours)
    if not known.any():
        return np.nan
    with np.errstate(all="ignore"):
        error = np.where(theirs == ours, 0, np.abs(theirs - ours) / np.fmax(np.abs(ours), floor))
        worst = np.nan_to_num(error[known], nan=1).max()
        return float(np.clip(-np.log10(worst), 0, _MOST_DIGITS))


def without_value(gaps: Array) -> str:
    """Say at how many of the shared points the other log-likelihood is not finite."""
    return f"it has no value at {np.isinf(gaps).sum()} of the {len(gaps)} shared points"


class Heights:
    """One of ppmle's log-densities at some points, which another's is judged by.

    Attributes
    ----------
    heights
        Its values there.
    noise, tolerance
        How far rounding moves those, and the largest difference that does not count.
    """

    def __init__(self, density: Callable[[Point], float], points: list[Point], rows: int) -> None:
        self.heights = np.array([density(point) for point in points])
        rng = np.random.default_rng(0)
        self.noise = max(rounding_noise(density, point, rng) for point in points[:_NOISE_POINTS])
        self.tolerance = negligible(np.abs(self.heights).max(), rows) + NOISE_MULTIPLE * self.noise

    def difference(self, densities: Array) -> str:
        """Say how another's values differ, or return "" if they do not."""
        gaps = densities - self.heights
        if not np.isfinite(gaps).all():
            return without_value(gaps)
        if np.abs(gaps).max() <= self.tolerance:
            return ""
        if np.ptp(gaps) <= self.tolerance:
            return f"its log-likelihood differs by the constant {gaps.mean():.10g}"
        return f"its log-likelihood differs by up to {np.abs(gaps).max():.3g} at the shared points"


class Baseline(Heights):
    """ppmle's answer for ``model``, with its log-likelihood at the shared points."""

    def __init__(
        self, model: Model, result: EngineResult, shared: SharedPoints, nonsmooth: bool
    ) -> None:
        super().__init__(shared.loglik, shared.points, model.data_size)
        self.model = model
        self.result = result
        self.shared = shared
        self.rows = model.data_size
        self._nonsmooth = nonsmooth

    def judge(self, outcome: Outcome) -> EngineResult:
        """Return an engine's figures, with the verdict on them."""
        if outcome.densities is None:
            return EngineResult(verdicts.FAILED, outcome.error)
        result = EngineResult(
            verdicts.FAILED,
            f"the same density, but the fit failed: {outcome.error}",
            density_digits=shared_digits(outcome.densities, self.heights, 1.0),
        )
        if outcome.estimates:
            result = self.with_figures(result, outcome)
        difference = self.difference(outcome.densities)
        if difference:
            return replace(result, verdict=verdicts.ANOTHER_DENSITY, message=difference)
        if outcome.estimates:
            verdict, message = self._judge_optimum(outcome, result)
            return replace(result, verdict=verdict, message=message)
        return result

    def with_figures(self, result: EngineResult, outcome: Outcome) -> EngineResult:
        """Add to a result the estimates and errors of a fit, and the digits that they share."""
        template = self.result.estimates
        estimates = _like(template, outcome.estimates)
        errors = _like(template, outcome.se)
        our_estimates = _flat(template)
        our_errors = _flat(self.result.se)
        # The engines start two standard errors away, which gives a scale where we have none.
        start = _flat(_like(template, dict(self.shared.region.start)))
        scales = np.where(np.isnan(our_errors), np.abs(start - our_estimates) / 2, our_errors)
        has_errors = np.isfinite(_flat(errors)).any()
        return replace(
            result,
            estimates=estimates,
            se=errors,
            loglik=outcome.loglik,
            estimate_digits=shared_digits(_flat(estimates), our_estimates, scales),
            se_digits=shared_digits(_flat(errors), our_errors) if has_errors else np.nan,
            optimiser=outcome.optimiser,
            setup_time=outcome.setup_time,
            fit_time=outcome.fit_time,
        )

    def largest_shift(self, estimates: xr.Dataset) -> float:
        """Return how far other estimates are from ppmle's, in its standard errors if any."""
        shifts = np.abs(_flat(estimates) - _flat(self.result.estimates)) / _flat(self.result.se)
        return float(np.fmax.reduce(shifts))

    def _judge_optimum(self, outcome: Outcome, result: EngineResult) -> tuple[str, str]:
        """Judge an optimum by ppmle's log-likelihood there, which small differences cannot sway."""
        ours = self.result
        there = self.shared.loglik(outcome.estimates)
        if np.isinf(there) and abs(outcome.loglik - ours.loglik) <= self.tolerance:
            there = ours.loglik  # a rounding error beyond an edge of the support
        gain = there - ours.loglik
        margin = CLEARLY_HIGHER + NOISE_MULTIPLE * self.noise
        if ours.verdict == Status.no_maximum:
            return verdicts.AGREES, "the same density, which has no maximum to compare"
        if gain > margin:
            return verdicts.HIGHER, f"by {gain:.3g}; refit with its estimates as start="
        if np.isinf(gain):
            return verdicts.STOPPED_EARLY, "the same density, but it ended outside the support"
        if gain < -margin:
            return verdicts.STOPPED_EARLY, f"the same density, but it ended {-gain:.3g} lower"
        if ours.verdict == Status.unidentified:
            return verdicts.AGREES, "the same height; the estimates are not unique"
        if self._nonsmooth:
            return verdicts.AGREES, "the maximum is at a kink, where its Hessian has no meaning"
        if np.isnan(result.se_digits) and np.isfinite(_flat(ours.se)).any():
            return verdicts.AGREES, "it gives no standard errors here"
        if result.se_digits < -np.log10(_SAME_ERRORS):
            return verdicts.OTHER_ERRORS, (
                "the same density and optimum, but another Hessian; differences lose digits if it "
                "is near singular"
            )
        return verdicts.AGREES, ""


def _like(template: xr.Dataset, values: Point) -> xr.Dataset:
    return template.copy(data={name: values[str(name)] for name in template})


def _flat(values: xr.Dataset) -> Array:
    return np.concatenate([np.ravel(array) for array in values.values()])
