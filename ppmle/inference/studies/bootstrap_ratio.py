"""The likelihood-ratio test whose reference distribution is simulated."""

from typing import Any

import numpy as np

from ppmle.core.status import FAILED
from ppmle.errors import InferenceError
from ppmle.inference.analysis import nulls
from ppmle.inference.fits.result import Fit
from ppmle.inference.studies.bootstrapping import fitted_source, read_seed, refitting_job
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.running import MEMORY, Resources, check_room, open_checkpoint, run
from ppmle.inference.studies.sources import Drawn
from ppmle.numerics.monte_carlo import share
from ppmle.reader.drawing.resizing import drawable
from ppmle.report.hypothesis_record import HypothesisTest

_TIED = 1e-6


def bootstrap_lr_test(
    fit: Fit,
    other: Fit,
    /,
    *,
    replicates: int = 999,
    seed: int | None = None,
    starts: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
    memory: int = MEMORY,
    progress: bool = True,
) -> HypothesisTest:
    """Test two nested fits of the same data, by fitting both to data drawn from the smaller.

    It needs no χ² limit, so it serves small samples, boundaries and the number of a mixture's
    components. With k of R replicates at least as extreme as the data, p is (k + 1) / (R + 1). The
    options are those of ``Fit.bootstrap``.
    """
    what = "A bootstrap likelihood-ratio test"
    for given in (fit, other):
        nulls.check_fit(given, what)
    null, full = nulls.ordered(fit, other, what)
    seed, resources = read_seed(null, seed, replicates), Resources(executor, memory, progress)
    made, jobs = fitted_source(null.require_model(what)), []
    for fitted in (null.require_model(what), full.require_model(what)):
        estimator = Estimator(drawable(fitted.objective.spec))
        source = Drawn.into(estimator.spec, made.spec, made.point)
        jobs.append(refitting_job(estimator, source, fitted, seed, starts))
    check_room(replicates, 2 * sum(job.estimator.layout.size for job in jobs))
    folder = None if checkpoint is None else open_checkpoint(checkpoint, jobs, {"seed": seed})
    low, high = run(jobs, replicates, resources, folder)

    statistic = 2 * max(full.loglik - null.loglik, 0.0)
    lost = (low["status"] == FAILED) | (high["status"] == FAILED)
    if lost.mean() > 0.5:
        raise InferenceError(f"{what} has no answer: {lost.sum():,} of {replicates:,} fits failed.")
    with np.errstate(invalid="ignore"):
        # A replicate that failed might have been extreme, so it counts against rejecting.
        extreme = lost | (2 * np.maximum(high["loglik"] - low["loglik"], 0) >= statistic - _TIED)
    note = f"The Monte Carlo error of p is {share(extreme)[1]:.2g}."
    if lost.any():
        note += f" {lost.sum():,} replicates failed, and count as extreme."
    return HypothesisTest(
        "Bootstrap likelihood-ratio test",
        statistic,
        full.df - null.df,
        float((extreme.sum() + 1) / (replicates + 1)),
        f"{replicates:,} data sets drawn from the smaller model",
        note,
    )
