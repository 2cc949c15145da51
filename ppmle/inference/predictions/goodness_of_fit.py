"""Tests of whether the quantile residuals are normal, by the parametric bootstrap.

Refitting each replicate allows for the estimated parameters, as the tables of these statistics do
not (Stute, González Manteiga and Presedo Quindimil, Metrika 40, 1993).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ppmle.core.abilities import RowDistribution
from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.core.recipes import Recipe
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.predictions.residuals import ProbabilityTransform
from ppmle.inference.predictions.rows import observed_named
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.parametric import (
    drawable_maximum,
    require_most_refitted,
    simulate_statistic,
    simulated_p_value,
)
from ppmle.replication.resources import Resources
from ppmle.replication.sources import Purpose

_TESTS = ["ks", "anderson_darling"]


def _distances_from_uniform(p: Array) -> Array:
    """Return Kolmogorov's D and Anderson and Darling's A² (B, 2) for samples ``p`` (B, n)."""
    p = np.sort(p, -1)
    n = p.shape[-1]
    rank = np.arange(1, n + 1)
    kolmogorov = np.maximum(rank / n - p, p - (rank - 1) / n).max(-1)
    logs = np.log(p) + np.log1p(-p[:, ::-1])
    anderson_darling = -n - logs @ (2 * rank - 1) / n
    return np.stack([kolmogorov, anderson_darling], -1)


@dataclass(frozen=True, eq=False)
class _Distances(Recipe, Statistic):
    """The statistics of the variable ``name``, over its ``present`` rows; NaN if a fit is lost."""

    model: Model
    name: str
    present: Array
    transform: ProbabilityTransform

    @cached_property
    def _rows(self) -> RowDistribution:
        return self.model.row_model().distribution(self.name, own_past=True)

    def of(self, u: Array, data: Array, uniform: Array) -> Array:
        return _distances_from_uniform(
            self.transform(self._rows, u, data, uniform)[:, self.present]
        )

    def __call__(self, replicates: Replicates) -> Columns:
        distances = np.full((len(replicates), len(_TESTS)), np.nan)
        found = np.flatnonzero(~replicates.lost)
        if found.size:
            size = len(self.present)
            uniform = np.array(
                [replicates.stream(Purpose.statistic, k).random(size) for k in found.tolist()]
            )
            data = replicates.data[self.name][found]
            distances[found] = self.of(replicates.solution.u[found], data, uniform)
        return {"distances": distances}


def goodness_of_fit(
    maximum: Maximum,
    var_name: str | None,
    *,
    count: int,
    seed: int,
    starts: int | None,
    resources: Resources,
) -> pd.DataFrame:
    """Return each test's ``statistic``, and its ``pvalue`` among ``count`` replicates."""
    what = "A goodness-of-fit test"
    name = observed_named(maximum.model, var_name, what).name
    maximum = drawable_maximum(maximum, what)
    observed = observed_named(maximum.model, name, what)
    if observed.conditional:
        raise InferenceError(
            f"{name} depends on another observed variable. To test it given those "
            "values, pass them to its distribution as plain data."
        )
    present = observed.counts > 0
    statistic = _Distances(maximum.model, name, present, ProbabilityTransform.of(maximum, observed))
    uniform = np.random.default_rng(seed).random((1, observed.values.size))
    own = statistic.of(maximum.u, observed.values[None], uniform)[0]
    if np.isnan(own).any():
        raise InferenceError(f"The density of {name} does not integrate to one.")
    simulated = simulate_statistic(
        maximum, statistic, what, count=count, seed=seed, starts=starts, resources=resources
    )["distances"]
    require_most_refitted(np.asarray(np.isnan(simulated).any(-1)), what)
    return pd.DataFrame({"statistic": own, "pvalue": simulated_p_value(own, simulated)}, _TESTS)
