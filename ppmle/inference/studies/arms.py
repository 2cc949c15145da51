"""The arms of a study: for each estimator, the work to do on one cell's data sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.core.options import ML
from ppmle.fitting.choosing import estimator_of
from ppmle.inference.studies.ratio_tests import NullTest, TruthTests
from ppmle.inference.studies.statistics import (
    DegreesOfFreedom,
    Estimates,
    ScoresAtTruth,
    StandardErrors,
)
from ppmle.inference.studies.truths import Truth
from ppmle.records.study import FUNCTION, MAP
from ppmle.replication.experiment import Experiment, Statistic, study_estimands
from ppmle.replication.functions import FunctionExperiment
from ppmle.replication.sources import Key

# The model as it was read for an estimator, at each sample size; or the user's function.
Rule: TypeAlias = Mapping[int, Model] | Callable[..., Any]
Arm: TypeAlias = Experiment | FunctionExperiment


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What to take from each fit, wherever its estimator allows. ``simulate`` explains each.

    Attributes
    ----------
    groups
        The clusters' labels, or None, at each sample size.
    null
        The values to test, by the elements' labels.
    """

    kinds: tuple[str, ...]
    groups: Mapping[int, Any]
    null: Mapping[str, float]
    profiled: int
    rstar: bool

    def statistics(self, model: Model, n: int) -> list[Statistic]:
        """Return those that have a meaning for the estimator that ``model`` was read for."""
        statistics: list[Statistic] = [Estimates()]
        for kind in self.kinds:
            if _has_covariance(model, kind):
                groups = self.groups[n] if kind == "cluster" else None
                statistics.append(StandardErrors(kind, groups))
        if model.restricted is not None and model.restricted.is_gaussian:
            statistics.append(DegreesOfFreedom())
        if rule_of(model) == ML:
            statistics.append(ScoresAtTruth())
            if self.rstar:
                statistics.append(_rstar_at_truth(model, self.profiled))
        if model.priors or not estimator_of(model).maximises:
            return statistics
        if self.profiled:
            statistics.append(TruthTests(self.profiled))
        layout = study_estimands(model).layout
        if self.null and set(self.null) <= set(layout.labels):
            values = np.array(list(self.null.values()))
            statistics.append(NullTest(layout.select(list(self.null)), values))
        return statistics


def _has_covariance(model: Model, kind: str) -> bool:
    """Whether a fit by this estimator offers that kind."""
    if model.priors:
        return kind == "hessian"
    return kind != "expected" or model.restricted is None


def _rstar_at_truth(model: Model, count: int) -> Statistic:
    """Few studies ask for r*, and it is slow to load."""
    from ppmle.inference.rstar.analyses import require_rstar
    from ppmle.inference.studies.rstar import RStarAtTruth

    require_rstar(model)
    return RStarAtTruth(count)


def experiment_of(arm: Arm) -> Experiment:
    """Return the experiment that makes an arm's data sets."""
    return arm.experiment if isinstance(arm, FunctionExperiment) else arm


def rule_of(model: Model) -> str:
    """Return the name by which ``simulate`` knows the estimator that a model was read for."""
    return MAP if model.priors else model.estimator


def rule_name(rule: Rule) -> str:
    """Return that name, or ``FUNCTION``."""
    return FUNCTION if callable(rule) else rule_of(next(iter(rule.values())))


def plan_fits(
    model: Model,
    declared: Model,
    truth: Truth,
    statistics: Sequence[Statistic],
    key: Key,
    starts: int | None,
) -> Experiment:
    """Return the experiment that fits ``model``. The truth is in ``declared``'s coordinates."""
    u = truth.u
    limit = truth.limit
    if model is not declared:
        u = _carried(u, declared, model)
        limit = None if limit is None else _carried(limit, declared, model)
    return Experiment.plan(
        truth.source, estimator_of(model), statistics, key=key, truth=u, limit=limit, starts=starts
    )


def _carried(u: Array, declared: Model, model: Model) -> Array:
    """Return the same point in the coordinates of another reading of the model."""
    if np.isnan(u).any():
        return np.full(model.coordinates.size, np.nan)
    point = declared.coordinates.to_point(u)
    wanted = model.coordinates.shapes
    shared = {name: value for name, value in point.items() if name in wanted}
    if len(shared) < len(wanted):  # a variable on which only the priors depend has no truth
        return model.first_guess(shared)
    return model.coordinates.locate(shared)
