"""Quantile residuals, Φ⁻¹(F(y)), which are standard normal if the model is right.

For a count or a censored value, F is drawn uniformly across its jump (Dunn and Smyth, Journal of
Computational and Graphical Statistics 5, 1996).
"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import xarray as xr
from scipy.special import ndtri

from ppmle.core.abilities import RowDistribution
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.core.observations import Observations
from ppmle.fitting.maximum import Maximum
from ppmle.inference.predictions.rows import FittedRows, observed_named

_ON_THE_EDGE = 1e-9  # a probability this near to 0 or 1 is that of the value which sets the edge
# The probabilities furthest out whose normal quantiles are finite.
_LEAST = 1e-300
_GREATEST = 1 - 1e-16


@dataclass(frozen=True)
class ProbabilityTransform:
    """Takes an observed variable's values to F(y).

    A fit puts an edge of the support on a data point, whose F is then 0 or 1 however good the
    model is. Such a point gets ``edge_probability`` instead, which is 0 if there is no edge.
    """

    edge_probability: float

    @classmethod
    def of(cls, maximum: Maximum, observed: Observations) -> "ProbabilityTransform":
        """Return the transform for one of a fit's observed variables."""
        has_edge = maximum.support_edges.any() or maximum.solution.constrained.any()
        return cls(0.5 / np.count_nonzero(observed.counts) if has_edge else 0.0)

    def __call__(self, rows: RowDistribution, u: Array, data: Array, uniform: Array) -> Array:
        """Return F(y) for data sets (B, ...) as (B, n). ``uniform`` places each in its jump."""
        below, upto = (x.reshape(len(u), -1) for x in rows.cdf_range(u, rows.by_distinct_row(data)))
        p = below + uniform * (upto - below)
        if self.edge_probability:
            p = np.where(p < _ON_THE_EDGE, self.edge_probability, p)
            p = np.where(p > 1 - _ON_THE_EDGE, 1 - self.edge_probability, p)
        return np.clip(p, _LEAST, _GREATEST)

    def of_sample(
        self, rows: RowDistribution, u: Array, values: Array, rng: np.random.Generator
    ) -> Array:
        """Return F(y) (n,) for one data set."""
        return self(rows, u, values[None], rng.random((1, values.size)))[0]


def quantile_residuals(maximum: Maximum, var_name: str | None, seed: int) -> xr.DataArray:
    """Return the residuals, shaped like the data as given, with NaN for a missing row."""
    observed = observed_named(maximum.model, var_name, "A residual")
    fitted = FittedRows.of(maximum)
    p = ProbabilityTransform.of(maximum, observed).of_sample(
        fitted.rows.distribution(observed.name),
        fitted.u,
        observed.values,
        np.random.default_rng(seed),
    )
    residuals = np.where(observed.counts > 0, ndtri(p), np.nan)
    shape = observed.values.shape
    if observed.kept is not None:
        shape = observed.kept.shape
        in_place = np.full(observed.kept.size, np.nan)
        in_place[observed.kept.ravel()] = residuals
        residuals = in_place
    dims = observed.dims
    if len(dims) != len(shape):
        dims = tuple(f"{observed.name}_dim_{axis}" for axis in range(len(shape)))
    variable = SimpleNamespace(name=observed.name, dims=dims, shape=shape)
    return Layout.of([variable], fitted.rows.coords).dataset(residuals)[observed.name]
