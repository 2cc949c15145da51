"""The likelihood-ratio test, against its limiting distribution or a simulated one."""

from typing import Any

import numpy as np

from ppmle.core.status import FAILED
from ppmle.errors import InferenceError
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference.hypotheses.boundaries import (
    ChiSquaredMixture,
    distribution_of_restriction,
    distribution_of_submodel,
)
from ppmle.inference.hypotheses.comparable import null_and_full, require_testable
from ppmle.inference.hypotheses.nulls import embedded, stated_restriction
from ppmle.numerics.monte_carlo import proportion
from ppmle.records.hypotheses import HypothesisRecord
from ppmle.replication.checkpoints import open_checkpoint
from ppmle.replication.parametric import drawable_maximum, fitted_source, refitting
from ppmle.replication.resources import Resources
from ppmle.replication.runner import check_room, replicate

_TIED = 1e-6  # in the statistic: a replicate on the boundary has zero, to this accuracy
_MOST_FAILED = 0.5  # of the replicates


def lr_test(fit: FitOutcome, other: Any) -> HypothesisRecord:
    """Test a stated hypothesis, or the smaller of two fits."""
    what = "A likelihood-ratio test"
    require_testable(fit, what)
    if isinstance(other, FitOutcome):
        null, full = null_and_full(fit, other, what)
        gain = full.record.loglik - null.record.loglik
        df = full.record.df - null.record.df
        distribution = _distribution(null, full, df, what)
    else:
        restriction = stated_restriction(fit, other, what)
        gain = fit.record.loglik - restriction.loglik
        df = restriction.df
        distribution = distribution_of_restriction(fit.require_model(what), restriction, df)
    statistic = 2 * max(gain, 0.0)
    pvalue = distribution.pvalue(statistic)
    return HypothesisRecord(
        "Likelihood-ratio test", statistic, df, pvalue, str(distribution), distribution.note
    )


def _distribution(null: FitOutcome, full: FitOutcome, df: int, what: str) -> ChiSquaredMixture:
    if null.maximum is None or full.maximum is None:
        return ChiSquaredMixture({df: 1.0}, "Without the models, a boundary cannot be detected.")
    try:
        restriction, _ = embedded(null, full.maximum.model, what)
    except InferenceError:  # the null has parameters of its own
        return distribution_of_submodel(null.maximum, full.maximum, df)
    return distribution_of_restriction(full.maximum, restriction, df)


def bootstrap_lr_test(
    null: FitOutcome,
    full: FitOutcome,
    *,
    count: int,
    seed: int,
    starts: int | None,
    resources: Resources,
    checkpoint: Any,
) -> HypothesisRecord:
    """Fit both models to ``count`` data sets that are drawn from the smaller."""
    what = "A bootstrap likelihood-ratio test"
    maxima = [drawable_maximum(fit.require_model(what), what) for fit in (null, full)]
    experiments = [
        refitting(maximum, fitted_source(maxima[0], maximum), [], seed, starts)
        for maximum in maxima
    ]
    check_room(count, 3 * len(experiments))
    folder = open_checkpoint(checkpoint, experiments, {"seed": seed})
    small, large = replicate(experiments, count, resources, folder)

    statistic = 2 * max(full.record.loglik - null.record.loglik, 0.0)
    failed = (small["status"] == FAILED) | (large["status"] == FAILED)
    if failed.mean() > _MOST_FAILED:
        raise InferenceError(f"{what} has no answer: {failed.sum():,} of {count:,} fits failed.")
    with np.errstate(invalid="ignore"):
        simulated = 2 * np.maximum(large["loglik"] - small["loglik"], 0)
        # A replicate that failed might have been extreme, so it counts against rejecting.
        extreme = failed | (simulated >= statistic - _TIED)
    note = f"The Monte Carlo error of p is {proportion(extreme)[1]:.2g}."
    if failed.any():
        note += f" {failed.sum():,} replicates failed, and count as extreme."
    return HypothesisRecord(
        "Bootstrap likelihood-ratio test",
        statistic,
        full.record.df - null.record.df,
        float((extreme.sum() + 1) / (count + 1)),
        f"{count:,} data sets drawn from the smaller model",
        note,
    )
