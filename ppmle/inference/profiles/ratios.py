"""The likelihood ratio for the truth, in each of some simulated data sets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Quantities
from ppmle.numerics.optimise.equalities import Equalities, maximise_constrained
from ppmle.replication.experiment import Columns, Replicates, Statistic


@dataclass(frozen=True, eq=False)
class RatioAtTruth(Statistic):
    """Twice the drop in the profile of some ``targets`` at their true values, as ``ratio``.

    It is NaN where that is lost. ``equalities`` is a batch of one, whose centre is not used.
    """

    targets: Sequence[Quantities]
    equalities: Equalities

    def __call__(self, replicates: Replicates) -> Columns:
        truth = np.tile(replicates.experiment.pilot.truth, (len(replicates), 1))
        equalities = self.equalities[np.zeros(len(truth), int)]
        values = equalities.values(self.targets, truth)
        problems = [replicates.problem]
        if replicates.problem.fixed.any():  # the enumerated parameters may do better when true
            problems.append(replicates.unrestricted.fix(replicates.problem.fixed, truth))
        heights = np.full(len(truth), np.nan)
        for problem in problems:
            start = np.where(problem.fixed, problem.lower, truth)
            _, found = maximise_constrained(problem, self.targets, equalities, values, start)
            heights = np.fmax(heights, found)
        return {
            "ratio": np.where(replicates.lost, np.nan, 2 * (replicates.solution.value - heights))
        }
