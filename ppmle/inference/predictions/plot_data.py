"""The numbers behind ``fit.plot()``: flat dicts of small arrays, which a saved fit keeps."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ppmle.core.likelihood import Array
from ppmle.core.observations import Observations
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.outcome import FitOutcome, recorded_errors
from ppmle.inference.predictions.delta import DeltaMethod
from ppmle.inference.predictions.residuals import ProbabilityTransform
from ppmle.inference.predictions.rows import FittedRows, observed_named
from ppmle.inference.predictions.survival import fitted_survival, kaplan_meier

PlotData = dict[str, Array]

_MOST_POINTS = 2000  # more cannot be told apart in one panel
_FEWEST_BARS = 5
_MOST_BARS = 50
_CURVE_POINTS = 300
_SURVIVAL_POINTS = 80  # each takes a pass over the rows for each parameter
_MOST_REPEATED = 1e6  # rows that a frequency table is spread out to
_VALUES_AT_ONCE = 200_000  # of the distribution function
_WILD = 8  # in interquartile ranges beyond the quartiles: such values are left to the Q-Q plot
# A sample is drawn on a log scale if its range is this many times its lower half's, and its
# greatest value this many times its least.
_SKEWED = 15
_SPREAD = 5


def plot_data(fit: FitOutcome, var_name: str | None = None) -> PlotData:
    """Return one observed variable against the fit: by default the first that can be drawn so.

    If there is none, return the estimates.
    """
    if var_name is not None:
        maximum = fit.require_model("A plot of one variable")
        observed = observed_named(maximum.model, var_name, "A plot")
        fit.require_success("A plot of the fitted distribution")
        return _SamplePlot(maximum, observed).data()
    for observed in () if fit.maximum is None else fit.maximum.model.observations:
        try:
            return plot_data(fit, observed.name)
        except InferenceError:
            continue
    return _estimates(fit)


def _estimates(fit: FitOutcome) -> PlotData:
    record = fit.record
    shown = np.flatnonzero((record.roles != "fixed") & record.in_overview)
    data = {
        "labels": np.array(record.layout.labels, str)[shown],
        "estimates": record.values[shown],
        "errors": recorded_errors(record)[shown],
        "status": np.array(str(record.status)),
    }
    if fit.maximum is not None:
        data["ranges"] = fit.maximum.model.ranges(record.layout.names)[shown]
    return data


class _SamplePlot:
    """One observed variable beside its fitted distribution."""

    def __init__(self, maximum: Maximum, observed: Observations) -> None:
        fitted = FittedRows.of(maximum)
        self.maximum = maximum
        self.name = observed.name
        self.title = observed.title or observed.name
        self.rows = fitted.rows.distribution(observed.name)
        self.u = fitted.u
        self.y = observed.values.ravel()
        self.counts = observed.counts
        self.is_one_series = observed.time_axis is not None and observed.values.ndim == 1
        self.step_labels = observed.step_labels
        self.present = np.flatnonzero(self.counts)
        self.transform = ProbabilityTransform.of(maximum, observed)
        self.rng = np.random.default_rng(maximum.seed)
        on_atom = self.rows.atoms(self.u) == self.y.reshape(-1, self.rows.size)
        self.continuous = not self.rows.integer and not on_atom.any()

    def data(self) -> PlotData:
        """Return the Q-Q plot, with a series, a survival curve, fitted values or a histogram."""
        labels = {"name": np.array(self.title), "integer": np.array(self.rows.integer)}
        quantiles = self._quantiles()
        if self.is_one_series:
            return labels | quantiles | self._steps()
        return labels | quantiles | (self._survival() or self._fitted_values() or self._histogram())

    def _quantiles(self) -> PlotData:
        rows = self.rows
        p = self.transform.of_sample(rows, self.u, self.y, self.rng)
        if np.isnan(p[self.present]).any():
            raise InferenceError(f"The density of {self.name} does not integrate to one.")
        n = max(self.counts.sum(), len(self.present))
        levels = (_plotted_ranks(n) + 0.5) / round(n)
        on_data_scale = rows.size == 1 and self.continuous
        if rows.size == 1 and not self.continuous and self.counts.max() > 1:
            # Each row of a frequency table is spread out across its jump.
            repeats = np.ceil(self.counts * min(1.0, _MOST_REPEATED / n)).astype(int)
            p = self.transform.of_sample(rows, self.u, np.repeat(self.y, repeats), self.rng)
            empirical = np.quantile(ndtri(p), levels, method="inverted_cdf")
        else:
            sample = self.y if on_data_scale else ndtri(p)
            weights = self.counts[self.present]
            empirical = np.quantile(
                sample[self.present], levels, method="inverted_cdf", weights=weights
            )
        if on_data_scale:
            theoretical = rows.quantile(self.u, levels[:, None])[0, :, 0]
        else:
            theoretical = ndtri(levels)
        return {
            "empirical": empirical,
            "theoretical": theoretical,
            "residual": np.array(not on_data_scale),
        }

    def _steps(self) -> PlotData:
        """Return a series, with each step's median and 95% limits given the steps before it."""
        limits = self.rows.quantile(self.u, np.array([[0.025], [0.5], [0.975]]))[0]
        steps = np.arange(len(self.y))[-_MOST_POINTS:]
        lower, median, upper = np.broadcast_to(limits, (3, len(self.y)))[:, steps]
        values = {"observed": self.y[steps], "lower": lower, "fitted": median, "upper": upper}
        labels = self.step_labels
        if labels is None or not _is_timeline(labels) or len(labels) != len(self.y):
            return {"steps": steps} | values
        is_dated = isinstance(labels, pd.DatetimeIndex)
        times = labels.tz_localize(None) if is_dated else labels
        step_name = np.array(str(labels.name or ("date" if is_dated else "step")))
        return {"steps": times.to_numpy()[steps], "step_name": step_name} | values

    def _survival(self) -> PlotData | None:
        """Return the fitted survival curve and the Kaplan-Meier estimate, if a row is censored."""
        rows = self.rows
        limits = rows.censoring(self.u[0])
        if limits is None:
            return None
        by_row = self.y.reshape(-1, rows.size)
        at_most = (by_row <= limits[0]).ravel()[self.present]
        at_least = (by_row >= limits[1]).ravel()[self.present]
        if not (at_most | at_least).any():
            return None
        y = self.y[self.present]
        counts = self.counts[self.present]
        times, survival = kaplan_meier(y, counts, at_most, at_least, integer=rows.integer)
        shown = np.unique(np.linspace(0, len(times) - 1, _MOST_POINTS).astype(int))

        delta = DeltaMethod(self.maximum, "fitted", "hessian", None)
        predicted = delta.fitted.rows.prediction(self.name, None, uncensored=True)
        # A time is drawn from zero, unless that would leave the data in a corner, or they say
        # nothing of where the least values lie.
        from_zero = 0 < times[0] < times[-1] / 2 and not at_most.any()
        start = 0.0 if from_zero else times[0]
        grid = np.linspace(start, times[-1], _SURVIVAL_POINTS)
        if rows.integer:
            grid = np.unique(np.floor(grid))
        weights = predicted.rows.by_distinct_row(self.counts[None]).sum(1)[0]
        estimate = {"times": times[shown], "survival": survival[shown], "grid": grid}
        return estimate | fitted_survival(delta, predicted, grid, weights)

    def _fitted_values(self) -> PlotData | None:
        """Return the data against their means or medians, unless most of those are the same."""
        rows = self.rows
        if rows.size == 1:
            return None
        use_mean = rows.integer or not rows.has_cdf
        if use_mean:
            centres = rows.mean(self.u[0], np.zeros((self.u.shape[1], 0)))[0]
        else:
            centres = rows.quantile(self.u, np.array([[0.5]]))[0, 0]
        _, ties = np.unique(centres[self.present].astype(np.float32), return_counts=True)
        if ties.max() > len(self.present) / 2:
            return None
        shown = np.sort(self.rng.permutation(self.present)[:_MOST_POINTS])
        return {"fitted": centres[shown], "observed": self.y[shown], "mean": np.array(use_mean)}

    def _bin_edges(self) -> tuple[Array, bool]:
        """Return the bins' edges, and whether they are on a log scale."""
        seen = self.y[self.present]
        low = seen.min()
        high = seen.max()
        if self.rows.integer:
            width = np.ceil((high - low + 1) / _MOST_BARS)
            return low - 0.5 + width * np.arange((high - low) // width + 2), False
        rice_rule = 2 * self.counts.sum() ** (1 / 3)
        bars = int(np.clip(rice_rule, _FEWEST_BARS, _MOST_BARS))
        is_skewed = high - low > _SKEWED * (np.median(seen) - low)
        if self.continuous and low > 0 and is_skewed and high > _SPREAD * low:
            return np.geomspace(low, high, bars + 1), True
        first, third = np.quantile(seen, [0.25, 0.75])
        reach = _WILD * (third - first) or np.inf
        tame = seen[(seen > first - reach) & (seen < third + reach)]
        return np.histogram_bin_edges(tame, bars), False

    def _for_each_row(self, points: Array) -> Array:
        return np.broadcast_to(points[:, None], (1, len(points), self.rows.size))

    def _expected_counts(self, edges: Array) -> Array:
        rows = self.rows
        weights = rows.by_distinct_row(self.counts[None]).sum(1)[0]
        cuts = np.floor(edges) if rows.integer else edges
        pieces = int(np.clip(len(cuts) * rows.size // _VALUES_AT_ONCE, 1, len(cuts)))
        totals = [
            np.array(rows.cdf_range(self.u, self._for_each_row(some)))[:, 0] @ weights
            for some in np.array_split(cuts, pieces)
        ]
        below, upto = np.hstack(totals)
        # Like the histogram's, each bin holds its left edge, and the last its right edge too.
        return np.diff(upto if rows.integer else np.r_[below[:-1], upto[-1]])

    def _histogram(self) -> PlotData:
        """Return the bins with their observed and expected counts, and a curve if there is one."""
        edges, logarithmic = self._bin_edges()
        histogram = {
            "edges": edges,
            "counts": np.histogram(self.y, edges, weights=self.counts)[0],
            "expected": self._expected_counts(edges),
            "logarithmic": np.array(logarithmic),
        }
        if not self.continuous or self.rows.size > 1:
            return histogram
        if logarithmic:
            grid = np.geomspace(edges[0], edges[-1], _CURVE_POINTS)
            bin_width = grid * np.log(edges[1] / edges[0])
        else:
            grid = np.linspace(edges[0], edges[-1], _CURVE_POINTS)
            bin_width = edges[1] - edges[0]
        density = np.exp(self.rows.log_density(self.u, self._for_each_row(grid))[0, :, 0])
        return histogram | {"grid": grid, "curve": self.counts.sum() * bin_width * density}


def _is_timeline(labels: pd.Index) -> bool:
    """Say whether the labels of a series are numbers or dates that can serve as an axis."""
    return labels.dtype.kind in "iufM" and labels.is_monotonic_increasing and labels.is_unique


def _plotted_ranks(n: float) -> Array:
    """Return every rank in the tails, and ever fewer towards the middle of a large sample."""
    if n <= _MOST_POINTS:
        return np.arange(round(n))
    lower_half = np.unique(np.geomspace(1, n / 2, _MOST_POINTS // 4).astype(int)) - 1
    return np.union1d(lower_half, round(n) - 1 - lower_half)
