"""White's information-matrix test (Econometrica 50, 1982).

If the model is right, the observed information H and the scores' outer product B agree. The test's
χ² limit is far off in samples of any ordinary size, so both the covariance of the differences and
the p-value come from refitting data drawn from the fit.
"""

from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.inference.covariances.kinds import coordinate_root
from ppmle.numerics.covariances import score_information
from ppmle.records.hypotheses import HypothesisRecord
from ppmle.replication.experiment import Columns, Replicates, Statistic
from ppmle.replication.parametric import (
    require_most_refitted,
    simulate_statistic,
    simulated_p_value,
)
from ppmle.replication.resources import Resources

_MEAN_DEVIATION_TO_SD = np.sqrt(np.pi / 2)
_NO_SPREAD = 1e-7  # an indicator that varies less is zero by algebra, as in an exponential family
_REPLICATES_PER_COLUMN = 4  # with so few, the correlations are shrunk halfway to zero
_DOUBTFUL = 0.05  # the p-value below which the result advises the sandwich


def _indicators(problem: Problem, u: Array, root: Array) -> Array:
    """Return the distinct elements of H^-½ B H^-½ - I, in the basis ``root`` (p, p)."""
    used = np.flatnonzero(root.any(0))
    basis = np.broadcast_to(root, (len(u), *root.shape))
    outer = score_information(problem, u, basis[..., used])[0]
    observed = -problem.likelihood.curvature(u, problem.data_index, basis)[:, used[:, None], used]
    values, vectors = np.linalg.eigh(np.nan_to_num(observed))
    inverse_root = (vectors / np.sqrt(np.where(values > 0, values, np.nan))[:, None]) @ vectors.mT
    difference = inverse_root @ outer @ inverse_root - np.eye(len(used))
    return difference[:, *np.triu_indices(len(used))]


@dataclass(frozen=True)
class _Indicators(Statistic):
    """Each replicate's indicators, and whether its fit was lost."""

    root: Array

    @property
    def takes_row_scores(self) -> bool:
        return True

    def __call__(self, replicates: Replicates) -> Columns:
        found = np.flatnonzero(~replicates.lost)
        size = np.count_nonzero(self.root.any(0))
        indicators = np.full((len(replicates), size * (size + 1) // 2), np.nan)
        if found.size:
            u = replicates.solution.u[found]
            indicators[found] = _indicators(replicates.problem[found], u, self.root)
        return {"indicators": indicators, "lost": replicates.lost}


def _distances(indicators: Array) -> tuple[Array, int]:
    """Return each row's squared Mahalanobis distance among them all, and how many columns vary.

    The correlations are shrunk towards zero, since there may be more columns than rows.
    """
    # Robust scales keep one wild row from hiding itself, and treat all the rows alike.
    centred = indicators - np.median(indicators, axis=0)
    spread = _MEAN_DEVIATION_TO_SD * np.abs(centred).mean(0)
    varies = spread > _NO_SPREAD
    standardised = centred[:, varies] / spread[varies]
    rows, columns = standardised.shape
    left, sizes, _ = np.linalg.svd(standardised, full_matrices=False)
    shrinkage = columns / (columns + rows / _REPLICATES_PER_COLUMN)
    variances = (1 - shrinkage) * sizes**2 / rows + shrinkage
    return left**2 @ (sizes**2 / variances), columns


def information_test(
    maximum: Maximum, *, count: int, seed: int, starts: int | None, resources: Resources
) -> HypothesisRecord:
    """Test whether H and B differ by more than they do in ``count`` data sets from the fit."""
    what = "The information-matrix test"
    coordinate_root(maximum, "sandwich")  # raises, with the reason, if there is nothing to compare
    root = maximum.solution.root[0]
    columns = simulate_statistic(
        maximum, _Indicators(root), what, count=count, seed=seed, starts=starts, resources=resources
    )
    # The data have a curvature, so they are compared with the replicates that have one too.
    defined = np.asarray(np.isfinite(columns["indicators"]).all(-1))
    require_most_refitted(~defined, what)
    own = _indicators(maximum.problem, maximum.u, root)
    distances, df = _distances(np.vstack([own, columns["indicators"][defined]]))
    if not df:
        raise InferenceError(f"{what} has nothing to test: in this model the two always agree.")
    lost = int(columns["lost"].sum())
    simulated = np.r_[distances[1:], np.full(lost, np.nan)]
    pvalue = float(simulated_p_value(distances[0], simulated))
    notes = []
    if pvalue < _DOUBTFUL:
        notes.append("The model is in doubt: prefer the sandwich standard errors.")
    if lost:
        notes.append(f"{lost:,} replicates failed, and count as extreme.")
    return HypothesisRecord(
        "Information-matrix test",
        float(distances[0]),
        df,
        pvalue,
        f"{len(simulated):,} data sets simulated from the fit",
        " ".join(notes),
    )
