"""``ppmle.simulate``."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pymc as pm

from ppmle.core.arguments import check_count, named_values, read_point, read_seed
from ppmle.core.model import Model
from ppmle.core.options import LikelihoodOptions
from ppmle.errors import InputError, warn
from ppmle.inference.covariances.kinds import check_kind
from ppmle.inference.studies.study import StudyDesign, run_study
from ppmle.reader.model import read_model
from ppmle.replication.resources import MEMORY, Resources
from ppmle.replication.sources import drawable
from ppmle.results.study import Study

Design: TypeAlias = pm.Model | Callable[[int], pm.Model]

_LARGEST_N = 50_000_000  # one data set then takes 400 MB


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
    seed = read_seed(seed)
    check_count(replicates, "replicates", 1)
    check_count(profiled or 0, "profiled", 0)
    resources = Resources(executor, memory, progress)
    several = isinstance(truth, Sequence) and not isinstance(truth, str)
    truths = _read_truths(truth if several else [truth])
    kinds = _read_kinds(kinds, groups)
    if priors and (null is not None or kinds != ("hessian",)):
        raise InputError("With priors=True there is only the hessian covariance, and no test.")
    options = LikelihoodOptions(
        priors=priors,
        fixed=fixed,
        weights=weights,
        potentials=potentials,
        latent=latent,
        quadrature=quadrature,
    )

    models = _at_each_size(model, _read_sizes(n), lambda each: read_model(each, options))
    generators = models
    if generator is not None:
        sizes = None if n is None and not _is_function(generator) else list(models)
        made = _at_each_size(generator, sizes, lambda x: _read_generator(x, truths[0], options))
        generators = dict(zip(models, made.values()))
    generators = {size: _able_to_draw(each, truths) for size, each in generators.items()}
    design = StudyDesign(
        models=models,
        generators=generators,
        truths=truths,
        several=several,
        replicates=replicates,
        seed=seed,
        kinds=kinds,
        groups={size: groups(size) if callable(groups) else groups for size in models},
        null=null,
        profiled=profiled,
        starts=starts,
    )
    study = Study(*run_study(design, resources, checkpoint))
    if study.problems:
        warn(" ".join(study.problems))
    return study


def _read_truths(given: Sequence[Any]) -> list[Mapping[str, Any]]:
    """Return each truth as a mapping. A fit stands for its estimates."""
    truths = [x if hasattr(x, "items") else getattr(x, "estimates", x) for x in given]
    if not truths or not all(hasattr(x, "items") for x in truths):
        raise InputError(
            "truth must map the parameters' names to values, or be a list of such maps."
        )
    return [named_values(x, "truth") for x in truths]


def _able_to_draw(generator: Model, truths: Sequence[Mapping[str, Any]]) -> Model:
    """Free the generator's fixed elements, if a truth gives one of them another value."""
    for truth in truths:
        for name, held in generator.variables.fixed_elements.items():
            given = read_point({name: truth.get(name, 0)}, {name: held.shape}, "truth")[name]
            if name in truth and (~np.isnan(held) & (given != held)).any():
                return generator.with_fixed(generator.variables.fixed)
    return generator


def _read_kinds(given: str | Sequence[str], groups: Any) -> tuple[str, ...]:
    kinds = tuple(dict.fromkeys([given] if isinstance(given, str) else given or ()))
    if not kinds:
        raise InputError('kinds must name a covariance, such as "hessian".')
    for kind in kinds:
        are_for_another = kind != "cluster" and "cluster" in kinds
        check_kind(kind, None if are_for_another else groups)
    return kinds


def _read_sizes(n: Any) -> list[int] | None:
    if n is None:
        return None
    sizes = list(n) if np.iterable(n) and not isinstance(n, str) else [n]
    for size in sizes:
        check_count(size, "n", 1)
    if not sizes or len(set(sizes)) < len(sizes):
        raise InputError(f"n must be one or more different sample sizes, but it is {sizes}.")
    if max(sizes) > _LARGEST_N:
        raise InputError(f"n is {max(sizes):,}, and the limit is {_LARGEST_N:,}.")
    return list(map(int, sizes))


def _is_function(design: Design) -> bool:
    return callable(design) and not isinstance(design, pm.Model)


def _at_each_size(
    design: Design, sizes: Sequence[int] | None, read: Callable[[pm.Model], Model]
) -> dict[int, Model]:
    """Return the model at each sample size; by default, at its own."""
    if _is_function(design):
        if sizes is None:
            raise InputError("A function from n to a model needs n=.")
        return {size: drawable(read(design(size))) for size in sizes}
    model = read(design)
    if sizes is None or not model.observations:
        model = drawable(model)
        return {model.sample_size: model}
    own = model.sample_size
    return {size: drawable(model if size == own else model.with_size(size)) for size in sizes}


def _read_generator(model: pm.Model, truth: Mapping[str, Any], fitted: LikelihoodOptions) -> Model:
    """Read a model to draw from. It takes those of the fit's options that name its variables."""
    names = {rv.name for rv in getattr(model, "free_RVs", ())}
    fixed = {name: value for name, value in (fitted.fixed or {}).items() if name in names}
    latent = [name for name in fitted.latent or () if name in names and name not in truth]
    options = LikelihoodOptions(fixed=fixed, potentials=fitted.potentials, latent=latent or None)
    return read_model(model, options)
