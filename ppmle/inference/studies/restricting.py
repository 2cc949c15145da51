"""Likelihood-ratio tests for a batch of replicates: refit with some elements held."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ppmle.core.likelihood import Array, Problem
from ppmle.core.status import BOUNDARY, FAILED, OK
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.piloting import Pilot
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.refitting import Streams
from ppmle.numerics.verdict.judge import Solution

# By default a study spends this many fits on coverage, over no fewer and no more replicates than
# these. Holding a function of several coordinates takes several fits.
_FITS, _FEWEST, _MOST, _TETHERED = 5000, 100, 2000, 5


def affordable(estimator: Estimator) -> int:
    """Return how many replicates should test every element, unless the user says."""
    fits = np.where(estimator.direct < 0, _TETHERED, 1).sum()
    return int(np.clip(_FITS // fits, _FEWEST, _MOST))


@dataclass(frozen=True)
class Maxima:
    """Fitted replicates. ``codes`` (B, m) are their elements' statuses."""

    estimator: Estimator
    pilot: Pilot
    problem: Problem
    top: Solution
    codes: Array
    streams: Streams

    def test_truth(self, truth: Array) -> Array:
        """Return the p-value of each true element: an interval covers it at levels above 1 - p."""
        found, nodes = np.full(self.codes.shape, np.nan), self.estimator.element_nodes
        for j, node in enumerate(nodes if len(found) else ()):
            if (first := nodes.index(node)) < j:
                found[:, j] = found[:, first]
            elif self.pilot.varies[j]:
                found[:, j] = self.test(np.array([j]), truth[[j]])
        return found

    def test(self, elements: Array, values: Array) -> Array:
        """Return the p-value of the hypothesis that some elements have these values."""
        columns, top = self.estimator.direct[elements], self.top
        heights = (
            self._tethered(elements, values) if (columns < 0).any() else self._held(columns, values)
        )
        statistic = np.where(top.status == FAILED, np.nan, 2 * np.maximum(top.value - heights, 0.0))
        # Where the density jumps at the estimate, an element has two degrees of freedom.
        return chdtrc(len(elements) + self._on_support()[:, elements].sum(-1), statistic)

    def _on_support(self) -> Array:
        """Mark the elements (B, m) that an edge of the data's support decides."""
        stopped = self.top.constrained | np.where(self.top.direction < 0, *self.pilot.edges)
        stopped &= (self.top.causes == BOUNDARY) & ~self.estimator.enumerated
        return (stopped @ (self.pilot.slopes != 0).T) & (self.codes == BOUNDARY)

    def _held(self, columns: Array, values: Array) -> Array:
        top, centre = self.top, self.pilot.start.copy()
        held, centre[columns] = np.isin(np.arange(len(centre)), columns), values
        allowed = ((self.problem.lower <= centre) & (centre <= self.problem.upper))[:, held].all(-1)
        problem = self.problem.fix(held, centre)
        # The normal approximation predicts how the other coordinates follow.
        root = np.nan_to_num(top.root)
        pull = np.linalg.pinv(root[:, held]) @ (centre - top.u)[:, held, None]
        starts = np.stack([top.u + (root @ pull)[..., 0], np.broadcast_to(centre, top.u.shape)], 1)
        starts = np.clip(starts, problem.lower[:, None], problem.upper[:, None])
        first = starts[np.arange(len(starts)), problem.value(starts).argmax(1)]
        if (self.estimator.enumerated & ~held).any():
            found = self.estimator.solve(problem, first, self.pilot.multistart, self.streams)[
                1
            ].value
        else:
            found = maximise(problem, first).value
        return np.where(allowed, found, -np.inf)

    def _tethered(self, elements: Array, values: Array) -> Array:
        """Hold functions of the coordinates; NaN for a maximum that lies against a wall."""
        heights, members = np.full(len(self.problem), np.nan), ~self.top.constrained.any(-1)
        if members.any():
            problem, top = (
                self.problem.fix(self.estimator.enumerated, self.top.u)[members],
                self.top[members],
            )
            metric = np.diag(1 / self.pilot.scale[elements])
            equalities = Equalities(
                *(np.repeat(x[None], len(problem), 0) for x in (elements, values, metric))
            )
            centre = np.clip(self.pilot.start, problem.lower, problem.upper)
            # A search cannot come back from far along a ridge, so that one starts from the truth.
            far = (top.status > OK) & np.isfinite(problem.value(centre))
            start = np.where(far[:, None], centre, top.u)
            heights[members] = maximise_constrained(
                problem, self.estimator.targets, equalities, equalities.centre, start
            )[1]
        return heights
