"""``Fit.bootstrap``: a simulation study whose truth is the estimate."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.core.status import BOUNDARY
from ppmle.errors import InferenceError, InputError
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.selection import check_count
from ppmle.inference.studies import resampling
from ppmle.inference.studies.bootstrapped import Bootstrap
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.piloting import pilot
from ppmle.inference.studies.replicating import Columns, Job
from ppmle.inference.studies.running import MEMORY, Resources, check_room, open_checkpoint, run
from ppmle.inference.studies.sources import Drawn, Resampled, Source
from ppmle.numerics.bootstrap import acceleration
from ppmle.numerics.verdict.elements import reported_point
from ppmle.reader.drawing.resizing import drawable, sample_size

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

KINDS = ("parametric", "case", "cluster")


def bootstrap(
    fit: "Fit",
    kind: str | None = None,
    *,
    groups: Any = None,
    replicates: int = 1999,
    seed: int | None = None,
    starts: int | None = None,
    executor: Any = None,
    checkpoint: Any = None,
    memory: int = MEMORY,
    progress: bool = True,
) -> Bootstrap:
    """Refit the model to many data sets like the one observed.

    Parameters
    ----------
    kind
        "parametric" draws from the fitted model, and is the default. "case" resamples rows, and
        so does not trust the model's distribution. "cluster" resamples the clusters in ``groups``,
        and is the default when they are given.
    groups
        A label for each row, as for ``cov``.
    seed
        By default, the fit's.
    starts, executor, checkpoint, memory, progress
        As for ``ppmle.simulate``.
    """
    kind = kind or ("parametric" if groups is None else "cluster")
    if kind not in KINDS:
        raise InputError(f"Unknown kind of bootstrap {kind!r}. Choose from {', '.join(KINDS)}.")
    if (kind == "cluster") != (groups is not None):
        raise InputError('groups= and kind="cluster" go together, with a label for each row.')
    seed, resources = read_seed(fit, seed, replicates), Resources(executor, memory, progress)
    fitted = fit.require_model("The bootstrap")
    fit.require_maximum("The bootstrap")
    source: Source
    if kind == "parametric":
        source = fitted_source(fitted)
        estimator = Estimator(source.spec)
    else:
        estimator = Estimator(resampling.with_unit_weights(fitted.objective.spec))
        source = (
            resampling.by_case(estimator.spec)
            if kind == "case"
            else resampling.by_cluster(estimator.objective, groups)
        )
    job = replace(
        refitting_job(estimator, source, fitted, seed, starts), scored=kind == "parametric"
    )
    check_room(replicates, 4 * estimator.layout.size)
    settings = {"seed": seed, "kind": kind}
    folder = None if checkpoint is None else open_checkpoint(checkpoint, [job], settings)
    return _result(fit, fitted, job, run([job], replicates, resources, folder)[0], kind, seed)


def read_seed(fit: "Fit", seed: int | None, replicates: int) -> int:
    """Check the seed and the number of replicates, and return the seed to use."""
    check_count(replicates, "replicates", 2)
    check_count(seed := fit.record.seed if seed is None else seed, "seed", 0)
    return int(seed)


def fitted_source(fitted: Fitted) -> Drawn:
    """Return the model at its estimate, as a source of data."""
    try:
        spec = drawable(fitted.objective.spec)
    except InputError as error:
        raise InferenceError(f'{error} Or resample them, with kind="case".') from None
    point = fitted.objective.coordinates.to_point(_estimate(fitted))
    return Drawn.into(spec, spec, point)


def _estimate(fitted: Fitted) -> Array:
    return reported_point(fitted.problem, fitted.solution)[0]


def refitting_job(
    estimator: Estimator, source: Source, fitted: Fitted, seed: int, starts: int | None
) -> Job:
    """Return the job that fits each of the source's data sets, from the fit's estimate."""
    key = (seed, 0, sample_size(estimator.spec))
    trial = pilot(estimator, source, key, _estimate(fitted), starts)
    return Job(estimator, source, key, trial, scored=False)


def _acceleration(fitted: Fitted, job: Job, columns: Columns) -> Array:
    """Return BCa's acceleration for each element, from the scores' effect on it."""
    root, slopes = np.nan_to_num(fitted.solution.root[0]), np.nan_to_num(job.pilot.slopes)
    effect = (root * fitted.free[:, None]) @ (slopes @ root).T
    if isinstance(job.source, Resampled):
        objective = job.estimator.objective
        rows = objective.likelihood.scores(fitted.solution.u, fitted.problem.data_index)[0]
        scores, counts = resampling.unit_scores(job.source, rows, objective.units)
        return np.nan_to_num(acceleration(np.where(fitted.free, scores, 0.0) @ effect, counts))
    # The skewness of one whole data set's score, which the replicates are a sample of.
    scores = np.nan_to_num(columns["scores"]) @ slopes[: job.estimator.parameters.size]
    counts = np.full(len(scores), 1 / len(scores))
    return np.nan_to_num(acceleration((scores - scores.mean(0)) @ effect, counts))


def _on_support(fitted: Fitted) -> Array:
    """Mark the coordinates that an edge of the data's support stops."""
    objective, solution = fitted.objective, fitted.solution
    sides = solution.direction[0] * (solution.causes[0] == BOUNDARY) * ~objective.integer
    edges = [side != 0 and objective.edge(j, side) == "support" for j, side in enumerate(sides)]
    return solution.constrained[0] | np.array(edges, bool)


def _result(
    fit: "Fit", fitted: Fitted, job: Job, columns: Columns, kind: str, seed: int
) -> Bootstrap:
    estimator, record = job.estimator, fit.record
    own = record.layout.select(list(estimator.layout.shapes))
    codes, direct = record.codes[own], estimator.direct
    coordinates = fitted.objective.coordinates
    ranges = np.array([coordinates.lower[direct], coordinates.upper[direct]])
    return Bootstrap(
        kind=kind,
        seed=seed,
        layout=estimator.layout,
        values=columns["estimates"],
        codes=columns["codes"],
        verdicts=columns["status"],
        estimate=record.values[own],
        own_codes=codes,
        omitted=tuple(np.delete(record.layout.labels, own).tolist()),
        on_support=(_on_support(fitted) @ (job.pilot.slopes != 0).T) & (codes == BOUNDARY),
        acceleration=_acceleration(fitted, job, columns),
        ranges=np.where(direct >= 0, ranges, [[-np.inf], [np.inf]]),
    )
