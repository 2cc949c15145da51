"""Why a port's log-likelihood is not the model's: the usual slips, tried one after another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import special

from ppmle.comparison.baseline import Baseline, shared_digits, without_value
from ppmle.comparison.slips import Change, and_also, extra_terms, reparameterisations
from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.fitting.cross_check.noise import NOISE_MULTIPLE
from ppmle.records.comparison import CONSTANT, DIFFERENT, SAME, WITH_PRIORS, EngineResult

_TRIAL_POINTS = 4  # for each reading of the parameters: a constant and a factor use up two
# A weak prior changes by less than the ordinary tolerance, but is to be found all the same.
_FINE_SHARE = 1e-4  # of that tolerance
_SINGLE_PRECISION = 1e-7  # of the range of the log-likelihood over the points


class Diagnosis:
    """Compares one port with the model.

    Parameters
    ----------
    renamed
        Gives a point of the model under the port's names.
    evaluate
        The port's log-likelihood at such points. Its second argument says that all of them may be
        outside the port's support, so that errors are to be expected.
    with_copies
        The same, given that many copies of each row of the data.
    """

    def __init__(
        self,
        model: Model,
        baseline: Baseline,
        renamed: Change,
        evaluate: Callable[[Sequence[Point], bool], Array],
        with_copies: Callable[[Sequence[Point], int], Array],
    ) -> None:
        points = baseline.shared.points
        self._model = model
        self._baseline = baseline
        self._evaluate = evaluate
        self._with_copies = with_copies
        self._points = points
        # The first point with one parameter at a time from the last shows where differences lie.
        self._one_moved = {name: {**points[0], name: x} for name, x in points[-1].items()}
        self._given = [renamed(point) for point in [*points, *self._one_moved.values()]]
        self._fine_tolerance = (
            _FINE_SHARE * baseline.tolerance
            + NOISE_MULTIPLE * baseline.noise
            + _SINGLE_PRECISION * np.ptp(baseline.heights)
        )
        self._extra_terms, self._own_priors = extra_terms(model.describer(), points)

    def result(self) -> EngineResult:
        """Return the verdict on the port, with the cause of any difference."""
        heights = self._baseline.heights
        tolerance = self._baseline.tolerance
        values, with_one_moved = np.split(self._evaluate(self._given, False), [len(heights)])
        at_estimate = self._points[0] is self._baseline.shared.estimates
        result = EngineResult(
            DIFFERENT,
            loglik=float(values[0]) if at_estimate else np.nan,
            density_digits=shared_digits(values, heights, 1.0),
        )
        gaps = values - heights
        cause = self._explanation(values)
        if not cause and np.abs(gaps).max() <= tolerance:
            return replace(result, verdict=SAME, constant=0.0)
        if not cause and np.isfinite(gaps).all() and np.ptp(gaps) <= tolerance:
            constant = float(gaps.mean())
            message = f"it adds {constant:.10g}{self._name_of_constant(constant)}"
            return replace(result, verdict=CONSTANT, message=message, constant=constant)
        if cause and cause in self._own_priors:
            return replace(result, verdict=WITH_PRIORS, message=cause)
        if cause is None and self._has_own_priors(values):
            message = "it adds a term that does not depend on the data, as a prior does"
            return replace(result, verdict=WITH_PRIORS, message=message)
        cause = cause or self._reparameterisation() or self._location(gaps, with_one_moved)
        return replace(result, message=cause)

    def _has_own_priors(self, values: Array) -> bool:
        """Whether the part of the port that comes from the data is the model's log-likelihood.

        A term in the parameters alone may be a prior, or may be a slip such as a missing
        n log(sigma). Only a prior stays as it is when the rows are removed, or are doubled.
        """
        if not np.isfinite(values).all():
            return False
        for copies in (0, 2):
            changed = self._with_copies(self._given[: len(values)], copies)
            gaps = (changed - values) / (copies - 1) - self._baseline.heights
            if np.isfinite(gaps).all() and np.ptp(gaps) <= self._baseline.tolerance:
                return True
        return False

    def _explanation(self, values: Array) -> str | None:
        """Return what turns the model's log-likelihood into ``values``, constants aside.

        The answer is "" if nothing is needed, and None if nothing known will do.
        """
        if not np.isfinite(values).all():
            return None
        count = len(values)
        rows = max(self._baseline.rows, 2)
        factors = {
            "": 1.0,
            "it returns the negative log-likelihood (pass negative=True)": -1.0,
            "it returns the deviance, -2 times the log-likelihood": -2.0,
            "it returns the mean log-likelihood, not the sum": 1 / rows,
            "it returns the negative of the mean log-likelihood": -1 / rows,
        }
        for (scaled, factor), (added, extra) in product(factors.items(), self._extra_terms.items()):
            rest = values / factor - self._baseline.heights[:count] - extra[:count]
            if np.ptp(rest) <= self._fine_tolerance:
                return and_also(scaled, added)
        return None

    def _reparameterisation(self) -> str:
        """Say how the port reads its parameters, if one of the usual slips explains it."""
        points = self._given[: min(_TRIAL_POINTS, len(self._points))]
        trials = {}
        for phrase, change in reparameterisations(points[0]):
            with np.errstate(all="ignore"):
                changed = [change(point) for point in points]
            if all(np.isfinite(x).all() for point in changed for x in point.values()):
                trials[phrase] = changed
        values = self._evaluate([point for changed in trials.values() for point in changed], True)
        for phrase, row in zip(trials, values.reshape(len(trials), len(points))):
            also = self._explanation(row)
            if also is not None:
                return and_also(phrase, also)
        return ""

    def _location(self, gaps: Array, with_one_moved: Array) -> str:
        """Say which parameters an unexplained difference depends on."""
        if not np.isfinite(gaps).all():
            return without_value(gaps)
        summary = f"it differs by {gaps.min():.4g} to {gaps.max():.4g} at the shared points"
        ours = np.array([self._baseline.shared.loglik(x) for x in self._one_moved.values()])
        if not np.isfinite([ours, with_one_moved]).all():
            return summary
        changes = with_one_moved - ours - gaps[0]
        matters = np.abs(changes) > self._fine_tolerance
        names = ", ".join(name for name, kept in zip(self._one_moved, matters) if kept)
        interaction = changes.sum() - (gaps[-1] - gaps[0])
        if abs(interaction) <= self._fine_tolerance * len(changes):
            return f"{summary}; it has a separate extra term in {names}, such as a prior left in"
        return f"{summary}; the difference depends on {names}, and is none of the usual slips"

    def _name_of_constant(self, constant: float) -> str:
        """Name a constant that is a normalising term of the data."""
        y = np.concatenate([[], *(each.values.ravel() for each in self._model.observations)])
        with np.errstate(all="ignore"):
            known = {
                "n log(2 pi) / 2": len(y) * np.log(2 * np.pi) / 2,
                "n log 2": len(y) * np.log(2),
                "the sum of log y": np.log(y).sum(),
                "the sum of log y!": special.gammaln(y + 1).sum(),
            }
        for name, value in known.items():
            if abs(abs(constant) - abs(value)) <= self._baseline.tolerance:
                return f", which is minus {name}" if constant * value < 0 else f", which is {name}"
        return ""
