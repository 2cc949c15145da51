"""The numbers behind ``fit.plot()``."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.predictions.conditioning import scope_of
from ppmle.inference.predictions.goodness import observed_named, probabilities
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.rows import moments
from ppmle.reader.rows.distribution import TracedRows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ppmle.inference.fits.result import Fit

_MOST_POINTS, _MOST_BARS, _CURVE = 2000, 50, 300


def plot(
    fit: "Fit", var_name: str | None = None, *, axes: "Sequence[Axes] | None" = None
) -> "Figure":
    """Draw the data against the fit, beside a Q-Q plot.

    A sample is drawn as a histogram, and a regression against its fitted values. Where the rows
    have no distribution of their own, as in a series, the estimates are drawn instead.

    Parameters
    ----------
    var_name
        The observed variable; by default, the first.
    axes
        Two matplotlib axes to draw in.
    """
    from ppmle.report.fit_plot import draw_fit

    return draw_fit(plot_data(fit, var_name), axes)


def plot_data(fit: "Fit", var_name: str | None = None) -> dict[str, Array]:
    """Return what ``report.fit_plot`` draws, as a flat dict of small arrays."""
    if fit.fitted is None and var_name is None and "plot" in fit.stored:
        return dict(fit.stored["plot"])
    if var_name is not None:
        fitted = fit.require_model("A plot of one variable")
        observed = observed_named(fitted.objective.spec, var_name, "A plot")
        fit.require_maximum("A plot of the fitted distribution")
        scope, at = scope_of(fitted)
        return _against_data(fitted, TracedRows(scope, observed), at, fit.record.seed)
    for observed in fit.fitted.objective.spec.observed if fit.fitted else ():
        with suppress(InferenceError):
            return plot_data(fit, observed.name)
    record = fit.record
    shown = np.flatnonzero(record.roles != "fixed")
    return {
        "labels": np.array(record.layout.labels, str)[shown],
        "estimates": record.values[shown],
        "errors": standard_errors(record.root)[shown],
        "status": np.array(str(fit.status)),
    }


def _against_data(fitted: Fitted, marginal: TracedRows, u: Array, seed: int) -> dict[str, Array]:
    observed, rng = marginal.observed, np.random.default_rng(seed)
    counts = np.ones(observed.values.shape) if observed.weights is None else observed.weights
    rows, y, counts = np.flatnonzero(counts), observed.values.ravel(), counts.ravel()
    smooth = not marginal.integer and not (marginal.atoms(u) == y.reshape(-1, marginal.size)).any()
    p = probabilities(fitted, marginal, u, observed.values[None], rng)[0]
    if np.isnan(p[rows]).any():
        raise InferenceError(f"The density of {observed.name} does not integrate to one.")
    result = {"name": np.array(observed.name), "whole": np.array(marginal.integer)}

    # Every point is drawn in the tails, and ever fewer towards the middle of a large sample.
    n = max(counts.sum(), len(rows))
    ranks = np.arange(round(n)) if n <= _MOST_POINTS else _thinned(n)
    levels = (ranks + 0.5) / round(n)
    on_data_scale = marginal.size == 1 and smooth
    sample = y if on_data_scale else ndtri(p)
    if marginal.size == 1 and not smooth and counts.max() > 1:  # a table: spread each row out
        again = np.repeat(y, np.ceil(counts * min(1.0, 1e6 / n)).astype(int))
        sample = ndtri(probabilities(fitted, marginal, u, again[None], rng)[0])
        result["empirical"] = np.quantile(sample, levels, method="inverted_cdf")
    else:
        result["empirical"] = np.quantile(
            sample[rows], levels, method="inverted_cdf", weights=counts[rows]
        )
    result["theoretical"] = ndtri(levels)
    if on_data_scale:
        result["theoretical"] = marginal.quantile(u, levels[:, None])[0, :, 0]
    result["residual"] = np.array(not on_data_scale)

    if marginal.size > 1:
        if mean := marginal.integer or not marginal.has_cdf:
            centre = moments.mean(marginal, u[0], np.zeros((u.shape[1], 0)))[0]
        else:
            centre = marginal.quantile(u, np.array([[0.5]]))[0, 0]
        if np.unique(centre[rows].astype(np.float32), return_counts=True)[1].max() <= len(rows) / 2:
            some = np.sort(rng.permutation(rows)[:_MOST_POINTS])
            return result | {"fitted": centre[some], "observed": y[some], "mean": np.array(mean)}
    return result | _histogram(marginal, u, y, counts, smooth)


def _thinned(n: float) -> Array:
    tail = np.unique(np.geomspace(1, n / 2, _MOST_POINTS // 4).astype(int)) - 1
    return np.union1d(tail, round(n) - 1 - tail)


def _histogram(
    marginal: TracedRows, u: Array, y: Array, counts: Array, smooth: bool
) -> dict[str, Array]:
    """Return the bins with their observed and expected counts, and a curve if there is one."""
    seen, total = y[counts > 0], counts.sum()
    low, high = seen.min(), seen.max()
    logarithmic = bool(
        smooth and low > 0 and high - low > 15 * (np.median(seen) - low) and high > 5 * low
    )
    bars = int(np.clip(2 * total ** (1 / 3), 5, _MOST_BARS))
    if marginal.integer:
        width = np.ceil((high - low + 1) / _MOST_BARS)
        edges = low - 0.5 + width * np.arange((high - low) // width + 2)
    elif logarithmic:
        edges = np.geomspace(low, high, bars + 1)
    else:
        # A few wild values would leave all the rest in one bar; the Q-Q plot shows them.
        first, third = np.quantile(seen, [0.25, 0.75])
        reach = 8 * (third - first) or np.inf
        edges = np.histogram_bin_edges(seen[(seen > first - reach) & (seen < third + reach)], bars)
    each = marginal.arranged(counts[None]).sum(1)[0]

    def across(points: Array) -> Array:
        return np.broadcast_to(points[:, None], (1, len(points), marginal.size))

    # Like the histogram's, each bin holds its left edge, and the last holds its right edge too.
    cuts = np.floor(edges) if marginal.integer else edges
    pieces = np.array_split(cuts, max(1, min(len(cuts), len(cuts) * marginal.size // 200_000)))
    below, upto = np.hstack(
        [np.array(marginal.cdf_range(u, across(x)))[:, 0] @ each for x in pieces]
    )
    result = {
        "edges": edges,
        "counts": np.histogram(y, edges, weights=counts)[0],
        "expected": np.diff(upto if marginal.integer else np.r_[below[:-1], upto[-1]]),
        "logarithmic": np.array(logarithmic),
    }
    if smooth and marginal.size == 1:
        grid = (np.geomspace if logarithmic else np.linspace)(edges[0], edges[-1], _CURVE)
        width = grid * np.log(edges[1] / edges[0]) if logarithmic else edges[1] - edges[0]
        density = np.exp(marginal.log_density(u, across(grid))[0, :, 0])
        result |= {"grid": grid, "curve": total * width * density}
    return result
