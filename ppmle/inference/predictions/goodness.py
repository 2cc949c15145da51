"""Goodness of fit: quantile residuals, and tests of their distribution."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.traversal import ancestors
from scipy.special import ndtri

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.inference.analysis.cutoffs import support_edges
from ppmle.inference.analysis.replicas import replicas, simulated_p_value, unweighted
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.progress import showing_progress
from ppmle.inference.fits.selection import check_count, generator
from ppmle.inference.predictions.conditioning import scope_of
from ppmle.reader.rows.distribution import TracedRows
from ppmle.reader.spec import Observed, Spec, Variable

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

TESTS = ("ks", "anderson_darling")


def observed_named(spec: Spec, name: str | None, what: str) -> Observed:
    """Return the observed variable with this name, or by default the only one."""
    names = [observed.name for observed in spec.observed]
    if not names:
        raise InferenceError(f"{what} needs an observed variable, and a Potential is none.")
    if name not in names and (name is not None or len(names) > 1):
        raise InputError(f"{what} needs var_name= to be one of {names}, but it is {name!r}.")
    return spec.observed[names.index(name) if name else 0]


def present(observed: Observed) -> Array:
    """Mark the rows that the likelihood counts."""
    weights = observed.weights
    return np.ones(observed.values.size, bool) if weights is None else weights.ravel() > 0


def probabilities(
    fitted: Fitted, marginal: TracedRows, u: Array, data: Array, rng: np.random.Generator
) -> Array:
    """Return F(y) for data sets (B, ...) as (B, n), drawn uniformly across any jump of F at y."""
    below, upto = (x.reshape(len(u), -1) for x in marginal.cdf_range(u, marginal.arranged(data)))
    p = below + rng.random(upto.shape) * (upto - below)
    if support_edges(fitted).any() or fitted.solution.constrained.any():
        # The fit puts its edge on a data point, whose F is then 0 or 1 however good the model is.
        half = 0.5 / present(marginal.observed).sum()
        p = np.where(p < 1e-9, half, np.where(p > 1 - 1e-9, 1 - half, p))
    return np.clip(p, 1e-300, 1 - 1e-16)


def residuals(fit: "Fit", var_name: str | None = None, *, seed: int | None = None) -> xr.DataArray:
    """Return quantile residuals, Φ⁻¹(F(y)), which are standard normal if the model is right.

    For a count or a censored value, F is drawn uniformly across its jump (Dunn and Smyth, 1996).
    A missing row gets NaN. Random effects are taken at their modes, which leaves the residuals a
    little too small.

    Parameters
    ----------
    var_name
        The observed variable, if there are several.
    """
    fit.require_maximum(what := "A residual")
    fitted, rng = fit.require_model(what), generator(seed, fit.record.seed)
    spec = fitted.objective.spec
    observed = observed_named(spec, var_name, what)
    scope, at = scope_of(fitted)
    p = probabilities(fitted, TracedRows(scope, observed), at, observed.values[None], rng)[0]
    values, shape = np.where(present(observed), ndtri(p), np.nan), observed.values.shape
    if observed.kept is not None:
        shape, found, values = observed.kept.shape, values, np.full(observed.kept.size, np.nan)
        values[observed.kept.ravel()] = found
    return labelled(observed, shape, spec).dataset(values)[observed.name]


def labelled(observed: Observed, shape: tuple[int, ...], spec: Spec) -> Layout:
    """Return the layout of an observed variable's rows, with the model's labels where they fit."""
    dims = observed.dims
    if len(dims) != len(shape):
        dims = tuple(f"{observed.name}_dim_{axis}" for axis in range(len(shape)))
    return Layout.of([Variable(observed.name, observed.rv, shape, dims)], spec.coords)


def _statistics(p: Array) -> Array:
    """Return Kolmogorov's D and Anderson and Darling's A² for each row of ``p``."""
    p, n = np.sort(p, -1), p.shape[-1]
    rank = np.arange(1, n + 1)
    distance = np.maximum(rank / n - p, p - (rank - 1) / n).max(-1)
    logs = np.log(p) + np.log1p(-p[:, ::-1])
    return np.stack([distance, -n - logs @ (2 * rank - 1) / n], -1)


def goodness_of_fit(
    fit: "Fit", var_name: str | None = None, *, replicates: int = 999, seed: int | None = None
) -> pd.DataFrame:
    """Return the Kolmogorov-Smirnov and Anderson-Darling ``statistic`` and ``pvalue``.

    Both measure how far the quantile residuals are from normal. The p-values come from refitting
    data drawn from the fit, so they allow for the estimated parameters, as tables do not.
    """
    check_count(replicates, "replicates", 19)
    fit.require_maximum(what := "A goodness-of-fit test")
    fitted, rng = unweighted(fit.require_model(what), what), generator(seed, fit.record.seed)
    spec = fitted.objective.spec
    observed = observed_named(spec, var_name, what)
    if {other.rv for other in spec.observed} & set(ancestors(observed.rv.owner.inputs)):
        raise InferenceError(
            f"{observed.name} depends on another observed variable. To test it given those "
            "values, pass them to its distribution as plain data."
        )
    marginal, rows = TracedRows(fitted.objective, observed), present(observed)

    def statistics(u: Array, data: Array) -> Array:
        return _statistics(probabilities(fitted, marginal, u, data, rng)[:, rows])

    found = statistics(fitted.solution.u, observed.values[None])[0]
    if np.isnan(found).any():
        raise InferenceError(f"The density of {observed.name} does not integrate to one.")
    with showing_progress("Simulating"):
        simulated = [
            statistics(batch.solution.u, batch.data[observed.name])
            for batch in replicas(fitted, replicates, rng, what)
        ]
    pvalue = simulated_p_value(found, np.vstack([np.zeros((0, 2)), *simulated]), replicates, what)
    return pd.DataFrame({"statistic": found, "pvalue": pvalue}, list(TESTS))
