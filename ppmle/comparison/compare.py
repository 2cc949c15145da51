"""Runs each engine and each port against ppmle's own fit."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ppmle.comparison.baseline import Baseline
from ppmle.comparison.points import SharedPoints
from ppmle.comparison.ports import Port, check_port
from ppmle.core.likelihood import Point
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
    shared = SharedPoints(
        description,
        lambda point: loglik_at(model, point),
        layout.split(estimates),
        layout.split(errors),
        seed,
    )
    nonsmooth = bool(fit.require_model("compare").solution.nonsmooth[0])
    return Baseline(result, shared, model.data_size, nonsmooth)


def run_comparison(
    model: Model,
    engines: Mapping[str, Engine],
    ports: Mapping[str, Port],
    *,
    start: Point,
    seed: int,
    timeout: float,
) -> tuple[EngineResult, dict[str, EngineResult]]:
    """Return ppmle's own result, and that of each engine and each port."""
    try:
        description = model.describer().objective()
    except Untranslatable as error:
        baseline = fit_baseline(model, model.describer().parameters(), start, seed)
        results = dict.fromkeys(engines, _untranslatable(error))
    else:
        baseline = fit_baseline(model, description, start, seed)
        results = {name: _run(x, description, baseline, timeout) for name, x in engines.items()}
    results |= {name: check_port(port, model, baseline, timeout) for name, port in ports.items()}
    return baseline.result, results


def _untranslatable(error: Untranslatable) -> EngineResult:
    return EngineResult(UNTRANSLATABLE, f"it has no translation of {error}")


def _run(
    framework: Engine, description: Description, baseline: Baseline, timeout: float
) -> EngineResult:
    shared = baseline.shared
    try:
        outcome = framework.run(description, shared.region, shared.points, timeout)
    except Untranslatable as error:
        return _untranslatable(error)
    result = baseline.judge(outcome)
    if not description.transcribed:
        return result
    caveat = f"it was given the model's own formula for {', '.join(description.transcribed)}"
    return replace(result, message=f"{result.message}; {caveat}" if result.message else caveat)
