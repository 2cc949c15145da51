"""What studies and bootstraps measure in every replicate: estimates, errors and scores."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ppmle.core.restricted import Restricted
from ppmle.core.status import OK
from ppmle.fitting.enumeration import enumerated_coordinates
from ppmle.inference.covariances.kinds import covariance_roots
from ppmle.numerics.satterthwaite import Satterthwaite
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.sources import stream


class Estimates(Statistic):
    """The estimands' ``estimates``, and their status ``codes``."""

    def __call__(self, replicates: Replicates) -> Columns:
        values, codes = replicates.estimates
        return {"estimates": values, "codes": codes.astype(np.int8)}


@dataclass(frozen=True, eq=False)
class StandardErrors(Statistic):
    """One kind of standard error, as ``se_<kind>``; NaN where it has no meaning."""

    kind: str
    groups: Any = None

    @property
    def takes_row_scores(self) -> bool:
        return self.kind != "hessian"

    def __call__(self, replicates: Replicates) -> Columns:
        experiment = replicates.experiment
        problem = replicates.problem
        solution = replicates.solution
        seed = int(stream(experiment.key).integers(2**62))  # one for all, whatever the chunks
        roots, _ = covariance_roots(
            experiment.model, problem, solution, self.kind, self.groups, seed
        )
        carried = experiment.estimands.quantities.slopes(solution.u, problem.data_index, roots)
        errors = standard_errors(carried)
        _, codes = replicates.estimates
        usable = (codes == OK) & (errors > 0) & np.isfinite(roots).all((1, 2))[:, None]
        return {f"se_{self.kind}": np.where(usable, errors, np.nan)}


class DegreesOfFreedom(Statistic):
    """The ``degrees`` of freedom of REML's errors in a linear model; infinite for a variance."""

    def __call__(self, replicates: Replicates) -> Columns:
        solution = replicates.solution
        data_index = replicates.problem.data_index
        restricted = cast(Restricted, replicates.problem.likelihood)
        satterthwaite = Satterthwaite.at(restricted, solution.u, data_index, solution.root)
        quantities = replicates.experiment.estimands.quantities
        slopes = quantities.slopes(solution.u, data_index, np.nan_to_num(solution.root))
        return {"degrees": satterthwaite.degrees(slopes)}


class ScoresAtTruth(Statistic):
    """The ``scores`` at the truth, and the diagonal of the observed ``information`` there."""

    def __call__(self, replicates: Replicates) -> Columns:
        experiment = replicates.experiment
        problem = replicates.unrestricted
        to_declared = experiment.pilot.to_declared
        truth = np.tile(experiment.pilot.truth, (len(problem), 1))
        gradient, hessian = problem.likelihood.derivatives(truth, problem.data_index)
        scores = np.nan_to_num(gradient, posinf=0, neginf=0) @ to_declared
        information = -((np.nan_to_num(hessian) @ to_declared) * to_declared).sum(1)

        moves = to_declared != 0
        no_slope = ~np.isfinite(gradient) | enumerated_coordinates(experiment.model)
        no_score = ~np.isfinite(problem.value(truth))[:, None] | (no_slope @ moves)
        no_curvature = no_score | (problem.likelihood.nonsmooth @ moves)
        return {
            "scores": np.where(no_score, np.nan, scores),
            "information": np.where(no_curvature, np.nan, information),
        }
