"""``ppmle.simulate``."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pymc as pm

from ppmle.core.arguments import check_choice, check_count, named_values, read_point, read_seed
from ppmle.core.model import Model
from ppmle.core.options import ESTIMATORS, ML, LikelihoodOptions
from ppmle.errors import InputError, warn
from ppmle.inference.covariances.kinds import check_kind
from ppmle.inference.studies.arms import Rule
from ppmle.inference.studies.study import StudyDesign, run_study
from ppmle.reader.model import read_model
from ppmle.records.study import MAP
from ppmle.replication.functions import check_signature
from ppmle.replication.resources import MEMORY, Resources
from ppmle.replication.sources import drawable
from ppmle.results.study import Study

Design: TypeAlias = pm.Model | Callable[[int], pm.Model]
Estimators: TypeAlias = str | Sequence[str] | Mapping[str, str | Callable[..., Any]]

_NAMED = (*ESTIMATORS, MAP)
_LARGEST_N = 50_000_000  # one data set then takes 400 MB


def simulate(
    model: Design,
    truth: Any,
    *,
    estimators: Estimators | None = None,
    n: int | Iterable[int] | None = None,
    replicates: int = 1000,
    seed: int = 0,
    kinds: str | Sequence[str] = ("hessian",),
    groups: Any = None,
    generator: Design | None = None,
    null: Mapping[str, Any] | None = None,
    profiled: int | None = None,
    rstar: bool = False,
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
    estimators
        Several to compare on the same data sets, under names of your choice. Each is "ml", "map",
        "reml", "firth" or a function; a list of the first four will do. A function takes
        ``{observed name: array}``, with NaN where a value is missing, and returns
        ``{parameter name: estimate}``, or a pair of that and the standard errors. If it has an
        argument ``rng``, it gets the replicate's own ``numpy.random.Generator``. If it raises, the
        replicate counts as failed. The results gain an ``estimator`` dimension.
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
    rstar
        Whether those replicates also measure the coverage of the MLE's intervals from r*.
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
    chosen = None if estimators is None else _read_estimators(estimators)
    if priors and chosen is not None:
        raise InputError('With estimators=, name "map" among them in place of priors=True.')
    if rstar and (priors or profiled == 0 or (chosen is not None and ML not in chosen.values())):
        raise InputError('rstar=True needs the estimator "ml", and some profiled replicates.')
    options = LikelihoodOptions(
        priors=priors,
        fixed=fixed,
        weights=weights,
        potentials=potentials,
        latent=latent,
        quadrature=quadrature,
    )

    declared = _built_once(model)
    models = _read_models(declared, _read_sizes(n), options)
    rules = None if chosen is None else _read_rules(chosen, declared, models, options)
    generators = models
    if generator is not None:
        sizes = None if n is None and not _is_function(generator) else list(models)
        made = _at_each_size(generator, sizes, lambda x: _read_generator(x, truths[0], options))
        generators = dict(zip(models, made.values()))
    generators = {size: _able_to_draw(each, truths) for size, each in generators.items()}
    design = StudyDesign(
        models=models,
        generators=generators,
        estimators=rules,
        truths=truths,
        several=several,
        replicates=replicates,
        seed=seed,
        kinds=kinds,
        groups={size: groups(size) if callable(groups) else groups for size in models},
        null=null,
        profiled=profiled,
        rstar=bool(rstar),
        starts=starts,
    )
    study = Study(*run_study(design, resources, checkpoint))
    if study.problems:
        warn(" ".join(study.problems))
    return study


def _read_estimators(given: Any) -> dict[str, Any]:
    """Return each estimator by the user's name for it."""
    if hasattr(given, "items"):
        pairs = list(given.items())
    else:
        is_list = np.iterable(given) and not isinstance(given, str)
        pairs = [(getattr(x, "__name__", x), x) for x in (given if is_list else [given])]
    names = [name for name, _ in pairs]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise InputError(
            'estimators must give each estimator a name, as in {"ml": "ml", "mine": function}.'
        )
    if len(set(names)) < len(names):
        raise InputError(f"The estimators need different names, but they have {names}.")
    for name, rule in pairs:
        if callable(rule):
            check_signature(rule, name)
        else:
            check_choice(rule, _NAMED, "estimator")
    return {str(name): rule for name, rule in pairs}


def _read_rules(
    chosen: Mapping[str, Any], design: Design, models: Mapping[int, Model], plain: LikelihoodOptions
) -> dict[str, Rule]:
    """Read the model again for each named estimator. ``models`` are the MLE's."""
    rules: dict[str, Rule] = {}
    for name, rule in chosen.items():
        if callable(rule):
            rules[name] = rule
        elif rule == ML:
            rules[name] = models
        else:
            options = replace(plain, priors=True) if rule == MAP else replace(plain, estimator=rule)
            rules[name] = _read_models(design, list(models), options)
    return rules


def _read_models(
    design: Design, sizes: Sequence[int] | None, options: LikelihoodOptions
) -> dict[int, Model]:
    return _at_each_size(design, sizes, lambda each: read_model(each, options))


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


def _built_once(design: Design) -> Design:
    """A function may draw its covariates at random, and every estimator needs the same ones."""
    return cache(design) if _is_function(design) else design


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
