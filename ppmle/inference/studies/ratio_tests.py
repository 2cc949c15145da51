"""Likelihood-ratio tests in every replicate: refit with some elements held."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ppmle.core.likelihood import Array
from ppmle.core.status import FAILED, OK
from ppmle.fitting.edges import decided_by_support
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.sources import Purpose

# By default a study spends this many fits on coverage, over no fewer and no more replicates than
# these. Holding a function of several coordinates takes several fits.
_FITS_FOR_COVERAGE = 5000
_FEWEST_PROFILED = 100
_MOST_PROFILED = 2000
_FITS_PER_FUNCTION = 5


def affordable_replicates(estimands: Estimands) -> int:
    """Return how many replicates should test every element, unless the user says."""
    fits = np.where(estimands.same_coordinate == NO_COORDINATE, _FITS_PER_FUNCTION, 1).sum()
    return int(np.clip(_FITS_FOR_COVERAGE // fits, _FEWEST_PROFILED, _MOST_PROFILED))


@dataclass(frozen=True)
class TruthTests(Statistic):
    """The p-value ``lr`` of each true element, in the first ``count`` replicates.

    A profile interval covers the truth at any level above 1 - p.
    """

    count: int

    def __call__(self, replicates: Replicates) -> Columns:
        experiment = replicates.experiment
        tester = _Tester(replicates, slice(max(self.count - replicates.start, 0)))
        pvalues = np.full(tester.codes.shape, np.nan)
        if not len(pvalues):
            return {"lr": pvalues}
        truth = experiment.true_values
        first_with: dict[int, int] = {}  # equal elements are one object, and are tested once
        for j, scalar in enumerate(experiment.estimands.scalars):
            first = first_with.setdefault(id(scalar), j)
            if first < j:
                pvalues[:, j] = pvalues[:, first]
            elif experiment.pilot.varies[j]:
                pvalues[:, j] = tester.pvalues(np.array([j]), truth[[j]])
        return {"lr": pvalues}


@dataclass(frozen=True, eq=False)
class NullTest(Statistic):
    """The p-value, ``null``, of the hypothesis that some elements have these values."""

    elements: Array
    values: Array

    def __call__(self, replicates: Replicates) -> Columns:
        return {"null": _Tester(replicates, slice(None)).pvalues(self.elements, self.values)}


class _Tester:
    """Tests hypotheses in the first of some replicates."""

    def __init__(self, replicates: Replicates, first: slice) -> None:
        self.replicates = replicates
        self.experiment = replicates.experiment
        self.pilot = replicates.experiment.pilot
        self.unrestricted = replicates.unrestricted[first]
        self.problem = replicates.problem[first]
        self.top = replicates.solution[first]
        self.codes = replicates.estimates[1][first]

    def pvalues(self, elements: Array, values: Array) -> Array:
        """Return the p-value (B,) of the hypothesis that some elements have these values."""
        coordinates = self.experiment.estimands.same_coordinate[elements]
        if (coordinates == NO_COORDINATE).any():
            heights = self._with_functions_held(elements, values)
        else:
            heights = self._with_coordinates_fixed(coordinates, values)
        statistic = 2 * np.maximum(self.top.value - heights, 0.0)
        statistic[self.top.status == FAILED] = np.nan
        # Where the density jumps at the estimate, an element has two degrees of freedom.
        on_support = decided_by_support(self.problem, self.top, self.pilot.slopes, self.codes)
        return chdtrc(len(elements) + on_support[:, elements].sum(-1), statistic)

    def _with_coordinates_fixed(self, coordinates: Array, values: Array) -> Array:
        top = self.top
        null = self.pilot.start.copy()
        null[coordinates] = values
        tested = np.isin(np.arange(len(null)), coordinates)
        within_bounds = (self.unrestricted.lower <= null) & (null <= self.unrestricted.upper)
        problem = self.unrestricted.fix(tested, null)

        # The normal approximation predicts how the other coordinates follow.
        root = np.nan_to_num(top.root)
        in_errors = np.linalg.pinv(root[:, tested]) @ (null - top.u)[:, tested, None]
        predicted = top.u + (root @ in_errors)[..., 0]
        starts = np.stack([predicted, np.broadcast_to(null, top.u.shape)], 1)
        starts = np.clip(starts, problem.lower[:, None], problem.upper[:, None])
        first = starts[np.arange(len(starts)), problem.value(starts).argmax(1)]

        if (enumerated_coordinates(self.experiment.model) & ~tested).any():
            refits = self.experiment.estimator.refit(
                problem,
                first,
                self.pilot.multistart,
                lambda member: self.replicates.stream(Purpose.starts, member),
            )
            heights = refits.solution.value
        else:
            heights = maximise(problem, first).value
        return np.where(within_bounds[:, tested].all(-1), heights, -np.inf)

    def _with_functions_held(self, elements: Array, values: Array) -> Array:
        """Return NaN for a maximum that rests against a constraint on several coordinates."""
        heights = np.full(len(self.problem), np.nan)
        members = ~self.top.constrained.any(-1)
        if not members.any():
            return heights
        problem = self.problem[members]
        top = self.top[members]
        count = len(problem)
        centre = np.tile(values, (count, 1))
        metric = np.tile(np.diag(1 / self.pilot.scale[elements]), (count, 1, 1))
        equalities = Equalities(np.tile(elements, (count, 1)), centre, metric)
        # A search cannot come back from far along a ridge, so that one starts from the truth.
        truth = np.clip(self.pilot.start, problem.lower, problem.upper)
        from_truth = (top.status > OK) & np.isfinite(problem.value(truth))
        start = np.where(from_truth[:, None], truth, top.u)
        scalars = self.experiment.estimands.scalars
        _, heights[members] = maximise_constrained(problem, scalars, equalities, centre, start)
        return heights
