"""Likelihood-ratio tests in every replicate: refit with some elements held."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import chdtrc, fdtrc

from ppmle.core.likelihood import Array, Problem
from ppmle.core.restricted import Restricted
from ppmle.core.status import BOUNDARY, FAILED, OK
from ppmle.fitting.edges import decided_by_support
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.numerics.change_points import change_point_pvalue
from ppmle.numerics.optimise.ascent import Ascent
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles.ellipsoids import Ellipsoids, coordinates_read, nearest_beyond
from ppmle.numerics.satterthwaite import Satterthwaite, pooled_degrees, t_of_ratio
from ppmle.numerics.verdict.judge import Solution
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.sources import Purpose

# By default a study spends this many fits on coverage, over no fewer and no more replicates than
# these. Holding a function of several coordinates takes several fits.
_FITS_FOR_COVERAGE = 5000
_FEWEST_PROFILED = 100
_MOST_PROFILED = 2000
_FITS_PER_FUNCTION = 5
_FURTHEST = 4.0  # in standard errors: no usual level reaches further


def affordable_replicates(estimands: Estimands) -> int:
    """Return how many replicates should test every element, unless the user says."""
    fits = np.where(estimands.same_coordinate == NO_COORDINATE, _FITS_PER_FUNCTION, 1).sum()
    return int(np.clip(_FITS_FOR_COVERAGE // fits, _FEWEST_PROFILED, _MOST_PROFILED))


@dataclass(frozen=True)
class TruthTests(Statistic):
    """A p-value ``lr`` for each true element, in the first ``count`` replicates.

    The interval of ``confint`` covers the truth at any level above 1 - p. It spans all the values
    that are accepted, so p is the greatest p-value at the truth or anywhere beyond it.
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
                pvalues[:, j] = tester.interval_pvalues(j, truth[j])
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
        self.problem = replicates.problem[first]
        # The estimator may have added a penalty to the likelihood.
        self.unrestricted = replace(
            replicates.unrestricted[first], likelihood=self.problem.likelihood
        )
        self.top = replicates.solution[first]
        self.codes = replicates.estimates[1][first]

    def pvalues(self, elements: Array, values: Array) -> Array:
        """Return the p-value (B,) of the hypothesis that some elements have these values."""
        return self._from_heights(elements, self._restricted(elements, values)[1])

    def interval_pvalues(self, element: int, value: float) -> Array:
        """Return the greatest p-value (B,) of one element at ``value``, or beyond it."""
        elements = np.array([element])
        u, heights = self._restricted(elements, np.array([value]))
        coordinate = self.experiment.estimands.same_coordinate[element]
        if coordinate == NO_COORDINATE:
            beyond = self._function_beyond(element, value, u, heights)
        else:
            beyond = self._coordinate_beyond(coordinate, value, u)
        return self._from_heights(elements, np.fmax(heights, beyond))

    def _restricted(self, elements: Array, values: Array) -> tuple[Array, Array]:
        """Return the best points (B, p) where the elements have the values, with heights."""
        coordinates = self.experiment.estimands.same_coordinate[elements]
        if (coordinates == NO_COORDINATE).any():
            return self._with_functions_held(elements, values)
        return self._with_coordinates_fixed(coordinates, values)

    def _from_heights(self, elements: Array, heights: Array) -> Array:
        statistic = 2 * np.maximum(self.top.value - heights, 0.0)
        statistic[self.top.status == FAILED] = np.nan
        coordinates = self.experiment.estimands.same_coordinate[elements]
        if (
            len(elements) == 1
            and np.isin(coordinates, np.flatnonzero(self.experiment.model.stepped))[0]
        ):
            return change_point_pvalue(statistic)
        # Where the density jumps at the estimate, an element has two degrees of freedom.
        on_support = decided_by_support(self.problem, self.top, self.pilot.slopes, self.codes)
        pvalues = chdtrc(len(elements) + on_support[:, elements].sum(-1), statistic)
        if self._satterthwaite is None:
            return pvalues
        # REML's coefficients are referred to the F that gives confint its cut-off.
        degrees = self._degrees(self._satterthwaite, elements)
        mean_square = t_of_ratio(statistic, degrees) ** 2 / len(elements)
        return np.where(np.isinf(degrees), pvalues, fdtrc(len(elements), degrees, mean_square))

    @cached_property
    def _satterthwaite(self) -> Satterthwaite | None:
        restricted = self.experiment.model.restricted
        if restricted is None or not restricted.is_gaussian:
            return None
        of_replicates = cast(Restricted, self.problem.likelihood)
        return Satterthwaite.at(of_replicates, self.top.u, self.problem.data_index, self.top.root)

    def _degrees(self, satterthwaite: Satterthwaite, elements: Array) -> Array:
        """Return the denominator's degrees of freedom (B,) for a test of REML's coefficients."""
        quantities = self.experiment.estimands.quantities
        root = np.nan_to_num(self.top.root)
        slopes = quantities.slopes(self.top.u, self.problem.data_index, root)[:, elements]
        independent = np.linalg.svd(np.nan_to_num(slopes), full_matrices=False)[2]
        are_contrasts = np.isfinite(satterthwaite.degrees(slopes)).all(-1)
        return np.where(are_contrasts, pooled_degrees(satterthwaite.degrees(independent)), np.inf)

    def _refit(self, problem: Problem, first: Array) -> Solution:
        def streams(member: int) -> np.random.Generator:
            return self.replicates.stream(Purpose.starts, member)

        return self.experiment.estimator.refit(
            problem, first, self.pilot.multistart, streams
        ).solution

    def _coordinate_beyond(self, j: int, value: float, u: Array) -> Array:
        """Return the height of the best maximum with coordinate j beyond ``value``; NaN if none.

        Only a likelihood with rival maxima can have one, and a mere relabelling does not count.
        """
        has_rivals = (
            self.pilot.multistart.starts > 0 or enumerated_coordinates(self.experiment.model)[j]
        )
        if not has_rivals or self.pilot.relabellings:
            return np.full(len(u), np.nan)
        problem = self.unrestricted
        is_tested = np.arange(u.shape[1]) == j
        is_above = (self.top.u[:, [j]] < value) & is_tested
        lower = np.where(is_above, np.maximum(problem.lower, value), problem.lower)
        upper = np.where(is_tested & ~is_above, np.minimum(problem.upper, value), problem.upper)
        found = self._refit(replace(problem, lower=lower, upper=upper), u)
        return np.where(found.is_answer & (lower <= upper).all(-1), found.value, np.nan)

    def _function_beyond(self, element: int, value: float, u: Array, heights: Array) -> Array:
        """Do the same for a function, which may turn back or pass through a pole."""
        beyond = np.full(len(u), np.nan)
        target = self.experiment.estimands.scalars[element]
        problem = self.problem
        ellipsoids = Ellipsoids(
            self.top.u, np.nan_to_num(self.top.root), problem.lower, problem.upper
        )
        usable = np.flatnonzero(self.top.status <= BOUNDARY)
        if not usable.size:
            return beyond
        read = coordinates_read(ellipsoids[usable[:1]], target, _FURTHEST)
        if not read.any():
            return beyond
        radius = np.fmin(np.sqrt(2 * np.maximum(self.top.value - heights, 0.0)), _FURTHEST)
        members, points = nearest_beyond(
            ellipsoids[usable], target, read, value, u[usable], radius[usable]
        )
        members = usable[members]
        if members.size:
            beyond[members] = maximise(problem[members].fix(read, points), points).value
        return beyond

    def _with_coordinates_fixed(self, coordinates: Array, values: Array) -> tuple[Array, Array]:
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

        has_rivals = self.pilot.multistart.starts > 0 and not self.pilot.relabellings
        found: Ascent | Solution
        if has_rivals or (enumerated_coordinates(self.experiment.model) & ~tested).any():
            found = self._refit(problem, first)
        else:
            found = maximise(problem, first)
        return found.u, np.where(within_bounds[:, tested].all(-1), found.value, -np.inf)

    def _with_functions_held(self, elements: Array, values: Array) -> tuple[Array, Array]:
        """The height is NaN for a maximum that rests on a constraint on several coordinates."""
        u = self.top.u.copy()
        heights = np.full(len(self.problem), np.nan)
        members = ~self.top.constrained.any(-1)
        if not members.any():
            return u, heights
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
        u[members], heights[members] = maximise_constrained(
            problem, scalars, equalities, centre, start
        )
        return u, heights
