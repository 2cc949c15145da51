"""Runs each engine and each port against ppmle's own fit."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ppmle.comparison.baseline import Baseline
from ppmle.comparison.hierarchies import HierarchyCheck
from ppmle.comparison.points import SharedPoints
from ppmle.comparison.ports import Port, check_port
from ppmle.core.likelihood import Point, own_data
from ppmle.core.model import Model
from ppmle.core.sizes import require_dense
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.engines.engine import Engine
from ppmle.engines.registry import ENGINES, engine_named
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.estimators import MaximumLikelihood
from ppmle.fitting.fit import fit_and_warn
from ppmle.fitting.outcome import recorded_errors
from ppmle.inference.evaluation import loglik_at
from ppmle.records.comparison import UNTRANSLATABLE, EngineResult


def choose_engines(names: Sequence[str] | None) -> tuple[dict[str, Engine], dict[str, str]]:
    """Return the engines to run, and how to install those that are left out for want of that."""
    wanted = [names] if isinstance(names, str) else names
    chosen = {}
    absent = {}
    for framework in map(engine_named, ENGINES if wanted is None else wanted):
        remedy = framework.missing()
        if not remedy:
            chosen[framework.name] = framework
        elif wanted is None:
            absent[framework.name] = remedy
        else:
            raise InputError(f"The engine {framework.name} is not installed: {remedy}.")
    return chosen, absent


def fit_baseline(model: Model, description: Description, start: Point, seed: int) -> Baseline:
    """Fit the model with ppmle, and choose the points around the optimum."""
    names = model.variables.parameters
    if not names:
        raise InputError("The model has no free parameter for another framework to fit.")
    require_dense(model.coordinates.size, "A comparison of frameworks", "Use fewer groups.")
    began = time.perf_counter()
    fit = fit_and_warn(MaximumLikelihood(model), start, check=False, seed=seed)
    record = fit.record
    layout = record.layout.subset(names)
    estimates = record.values[: layout.size]
    errors = recorded_errors(record)[: layout.size]
    seconds = time.perf_counter() - began
    if not np.isfinite(record.loglik):
        raise InferenceError("ppmle found no point with a finite likelihood. Try start=.")
    result = EngineResult(
        str(record.status),
        estimates=layout.dataset(estimates),
        se=layout.dataset(errors),
        loglik=record.loglik,
        optimiser="L-BFGS-B, Newton",
        fit_time=seconds,
    )
    maximum = fit.require_model("compare")
    fitted = maximum.model  # which has any correction to the Laplace approximation
    shared = SharedPoints(
        description,
        partial(_objective_at, fitted),
        layout.split(estimates),
        layout.split(errors),
        [layout.split(column) for column in record.root[: layout.size].T],
        seed,
    )
    return Baseline(fitted, result, shared, bool(maximum.solution.nonsmooth[0]))


def _objective_at(model: Model, point: Point) -> float:
    if not model.priors:
        return loglik_at(model, point)
    return float(model.likelihood.value(model.coordinates.from_point(point)[None], own_data())[0])


def fit_described(model: Model, start: Point, seed: int) -> Baseline:
    """Fit a model whether or not it has a description."""
    try:
        description = model.describer().whole()
    except Untranslatable:
        description = model.describer().parameters()
    return fit_baseline(model, description, start, seed)


def run_comparison(
    model: Model,
    engines: Mapping[str, Engine],
    ports: Mapping[str, Port],
    *,
    by_laplace: Callable[[], Model],
    start: Point,
    seed: int,
    timeout: float,
) -> tuple[Baseline, dict[str, EngineResult]]:
    """Return ppmle's own fit, and the result of each engine and each port.

    ``by_laplace`` gives the same model with the plain Laplace approximation for its integral.
    """
    baseline = fit_described(model, start, seed)

    def fit_laplace() -> Baseline:
        return fit_described(by_laplace(), baseline.shared.estimates, seed)

    try:
        description = model.describer().whole()
    except Untranslatable as error:
        results = dict.fromkeys(engines, _untranslatable(error))
    else:
        judge: Callable[[Engine, float], EngineResult] = partial(_fitted, description, baseline)
        if description.latent and engines:
            judge = HierarchyCheck(description, baseline, fit_laplace, seed).result
        results = {name: _run(judge, x, description, timeout) for name, x in engines.items()}
    results |= {name: check_port(port, baseline, timeout) for name, port in ports.items()}
    return baseline, results


def _untranslatable(error: Untranslatable) -> EngineResult:
    return EngineResult(UNTRANSLATABLE, f"it has no translation of {error}")


def _fitted(
    description: Description, baseline: Baseline, framework: Engine, timeout: float
) -> EngineResult:
    shared = baseline.shared
    outcome = framework.for_fitting().run(description, shared.region, shared.points, timeout)
    return baseline.judge(outcome)


def _run(
    judge: Callable[[Engine, float], EngineResult],
    framework: Engine,
    description: Description,
    timeout: float,
) -> EngineResult:
    try:
        result = judge(framework, timeout)
    except Untranslatable as error:
        return _untranslatable(error)
    if not description.transcribed:
        return result
    caveat = f"it was given the model's own formula for {', '.join(description.transcribed)}"
    return replace(result, message=f"{result.message}; {caveat}" if result.message else caveat)
