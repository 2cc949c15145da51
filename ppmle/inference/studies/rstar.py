"""r* at the truth in a study's replicates, from which its intervals' coverage follows."""

from dataclasses import dataclass

import numpy as np

from ppmle.core.status import OK
from ppmle.inference.rstar.modified_root import Hypotheses, ModifiedRoot
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.sources import Purpose


@dataclass(frozen=True)
class RStarAtTruth(Statistic):
    """The signed ``rstar`` of each true element, in the first ``count`` replicates.

    It is positive where the estimate is too high, and NaN where the maximum is not regular.
    """

    count: int

    def __call__(self, replicates: Replicates) -> Columns:
        experiment = replicates.experiment
        top = replicates.solution[: max(self.count - replicates.start, 0)]
        truth = experiment.true_values
        found = np.full((len(top.u), len(truth)), np.nan)
        members = np.flatnonzero(top.status == OK)
        elements = np.flatnonzero(experiment.pilot.varies)
        if not members.size or not elements.size:
            return {"rstar": found}

        modified_root = ModifiedRoot(
            experiment.model,
            replicates.problem[members],
            top[members],
            [experiment.estimands.scalars[j] for j in elements],
            lambda k: replicates.stream(Purpose.statistic, int(members[k])),
        )
        member, which = np.divmod(np.arange(members.size * elements.size), elements.size)
        tested = Hypotheses(member, which, truth[elements[which]], top.u[members[member]])
        found[members[member], elements[which]] = modified_root(tested)[0]
        return {"rstar": found}
