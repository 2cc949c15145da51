"""``ppmle.simulate``."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pymc as pm

from ppmle.errors import InputError, PpmleWarning
from ppmle.inference.analysis.covariances import check_kind
from ppmle.inference.fits.fitting import check_seed
from ppmle.inference.fits.selection import check_count
from ppmle.inference.studies import piloting, recording
from ppmle.inference.studies.estimator import Estimator
from ppmle.inference.studies.replicating import Job
from ppmle.inference.studies.restricting import affordable
from ppmle.inference.studies.running import MEMORY, Resources, check_room, open_checkpoint, run
from ppmle.inference.studies.sources import Drawn, Key
from ppmle.inference.studies.study import Study
from ppmle.inference.studies.truths import as_list, locate, read_null, read_truth
from ppmle.reader.drawing.resizing import drawable, resized, sample_size
from ppmle.reader.drawing.simulator import lagged_covariate
from ppmle.reader.guesses import first_guess
from ppmle.reader.reading import read
from ppmle.reader.spec import Spec

Design: TypeAlias = pm.Model | Callable[[int], pm.Model]

MOST_VALUES = 50_000_000  # in one data set


def simulate(
    model: Design,
    truth: Any,
    *,
    n: int | Iterable[int] | None = None,
    replicates: int = 1000,
    seed: int = 0,
    kinds: str | Sequence[str] = ("hessian",),
    groups: Any = None,
    generator: Design | None = None,
    null: Mapping[str, Any] | None = None,
    profiled: int | None = None,
    starts: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    memory: int = MEMORY,
    progress: bool = True,
    priors: bool = False,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
) -> Study:
    """Draw many data sets at known values, fit each, and see how the estimates behave.

    Parameters
    ----------
    model
        A model, whose covariates and missing rows are kept and whose observed values are drawn
        afresh; or a function from n to a model.
    truth
        A value for every parameter, by name; or a fit; or a list of either, for power curves.
    n
        One or more sample sizes. They resize a sample whose rows are alike, or go to the function.
    kinds, groups
        The covariances to take standard errors from, as in ``Fit.se``. ``groups`` may be a
        function of n.
    generator
        Another model, or function, to draw from. ``truth`` then holds its parameters. One of the
        fitted model's is compared with the value of the same name, or else with its own limit.
    null
        Values for some elements, which each replicate tests by likelihood ratio: see ``power``.
    profiled
        How many replicates measure the coverage of likelihood-ratio intervals. Each costs one more
        fit for each element, so the default is 2,000 for a small model, and falls to 100.
    starts
        How many starts each fit has, the truth included. By default a trial on a few data sets
        decides: one, unless it finds that the likelihood has several maxima.
    executor
        A ``concurrent.futures.Executor`` or a ``dask.distributed.Client``. By default, threads on
        every core. The result is the same.
    checkpoint
        A folder that keeps finished chunks. The same call, with as many replicates or more,
        resumes from it.
    memory
        About how many bytes the chunks in flight may take here, and a chunk on any worker.
    priors, fixed, weights, potentials, latent, quadrature
        As for ``fit``.

    Returns
    -------
    Study
        With one warning if the simulator disagrees with the likelihood, or many fits failed.
    """
    check_seed(seed)
    check_count(replicates, "replicates", 1)
    check_count(profiled or 0, "profiled", 0)
    resources, (truths, several) = Resources(executor, memory, progress), as_list(truth)
    kinds = _read_kinds(kinds, groups, priors=priors, tested=null is not None)
    options = {"priors": priors, "fixed": fixed, "weights": weights, "potentials": potentials}
    options.update(latent=latent, quadrature=quadrature)
    specs = _specs(model, _read_sizes(n), lambda made: read(made, **options))
    makers = specs
    if generator is not None:
        asked = [None] if n is None and not _is_function(generator) else list(specs)
        made = _specs(generator, asked, lambda made: _read_generator(made, truths[0], options))
        makers = dict(zip(specs, made.values()))
    estimators = {size: Estimator(spec) for size, spec in specs.items()}
    layout = recording.shared_layout(list(estimators.values()))
    check_room(
        replicates, len(truths) * sum(e.layout.size * (4 + len(kinds)) for e in estimators.values())
    )
    tested = (
        {} if null is None else {layout.labels[j]: x for j, x in read_null(null, layout).items()}
    )

    profiled = min(map(affordable, estimators.values())) if profiled is None else profiled
    jobs, misspecified = [], generator is not None
    for k, values in enumerate(truths):
        for size, estimator in estimators.items():
            key = (int(seed), k, size)
            source, centre, limit = _aim(estimator, makers[size], values, key)
            misspecified |= source.spec is not estimator.spec
            places = estimator.layout.select(list(tested))
            job = Job(
                estimator,
                source,
                key,
                piloting.pilot(estimator, source, key, centre, starts, limit),
                kinds,
                groups(size) if callable(groups) else groups,
                profiled=0 if priors else int(profiled),
                null=(places, np.array(list(tested.values()))) if tested else None,
                scored=not priors,
            )
            jobs.append(job)
    settings = {"seed": int(seed), "kinds": " ".join(kinds), "null": json.dumps(tested)}
    settings.update(several=int(several), misspecified=int(misspecified))
    folder = (
        None
        if checkpoint is None
        else open_checkpoint(checkpoint, jobs, {**settings, "n": list(specs)})
    )
    settings.update(lagged=lagged_covariate(next(iter(makers.values()))) or "")
    results = run(jobs, replicates, resources, folder)
    study = Study(recording.record(jobs, results, layout, list(specs), settings), tuple(jobs))
    if study.problems:
        warnings.warn(" ".join(study.problems), PpmleWarning, stacklevel=2)
    return study


def _read_kinds(kinds: Any, groups: Any, *, priors: bool, tested: bool) -> tuple[str, ...]:
    kinds = tuple(dict.fromkeys([kinds] if isinstance(kinds, str) else kinds or ()))
    if not kinds:
        raise InputError('kinds must name a covariance, such as "hessian".')
    for kind in kinds:
        check_kind(kind, groups if kind == "cluster" or "cluster" not in kinds else None)
    if priors and (tested or kinds != ("hessian",)):
        raise InputError("With priors=True there is only the hessian covariance, and no test.")
    return kinds


def _read_sizes(n: Any) -> list[int | None]:
    if n is None:
        return [None]
    sizes = list(n) if np.iterable(n) and not isinstance(n, str) else [n]
    for size in sizes:
        check_count(size, "n", 1)
    if not sizes or len(set(sizes)) < len(sizes):
        raise InputError(f"n must be one or more different sample sizes, but it is {sizes}.")
    if max(sizes) > MOST_VALUES:
        raise InputError(f"n is {max(sizes):,}, and the limit is {MOST_VALUES:,}.")
    return list(map(int, sizes))


def _is_function(design: Design) -> bool:
    return callable(design) and not isinstance(design, pm.Model)


def _specs(
    design: Design, sizes: Sequence[int | None], reader: Callable[[Any], Spec]
) -> dict[int, Spec]:
    """Return the spec at each sample size; None stands for the model's own."""
    if _is_function(design):
        if sizes[0] is None:
            raise InputError("A function from n to a model needs n=.")
        return {size: drawable(reader(design(size))) for size in sizes if size}
    spec = reader(design)
    if sizes[0] is None or not spec.observed:
        return {sample_size(drawable(spec)): drawable(spec)}
    own = sample_size(spec)
    return {size: drawable(spec if size == own else resized(spec, size)) for size in sizes if size}


def _read_generator(model: pm.Model, truth: Mapping[str, Any], options: Mapping[str, Any]) -> Spec:
    """Read a model to draw from. It takes those of the fit's options that name its variables."""
    names = {rv.name for rv in getattr(model, "free_RVs", ())}
    fixed = {name: x for name, x in (options["fixed"] or {}).items() if name in names}
    latent = [name for name in options["latent"] or () if name in names and name not in truth]
    return read(model, fixed=fixed, potentials=options["potentials"], latent=latent or None)


def _aim(
    estimator: Estimator, maker: Spec, truth: Mapping[str, Any], key: Key
) -> tuple[Drawn, np.ndarray, np.ndarray]:
    """Return the source of data, and the coordinates of the truth and of the estimates' limit."""
    spec, coordinates = estimator.spec, estimator.objective.coordinates
    maker, point, named = read_truth(truth, spec, maker)
    source = Drawn.into(spec, maker, point)
    if maker is spec:
        centre = locate(coordinates, point)
        return source, centre, centre
    limit = piloting.find_limit(estimator, source, key, first_guess(spec, coordinates, named))
    if limit is None and len(named) < len(spec.parameters):
        absent = ", ".join(v.name for v in spec.parameters if v.name not in named)
        raise InputError(
            f"truth needs a value for {absent}, since the estimates tend to no limit. Check that "
            "the generator's data lie within the support of the model."
        )
    if limit is None:
        return source, locate(coordinates, named), np.full(coordinates.size, np.nan)
    return source, locate(coordinates, {**coordinates.to_point(limit), **named}), limit
