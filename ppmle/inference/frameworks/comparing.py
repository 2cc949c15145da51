"""``compare``: one model fitted by ppmle and by other frameworks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.engines.engine import Engine
from ppmle.engines.registry import ENGINES, engine
from ppmle.errors import InferenceError, InputError
from ppmle.inference.fits.fitting import fit
from ppmle.inference.frameworks.comparison import UNTRANSLATABLE, Comparison, EngineResult
from ppmle.inference.frameworks.judging import Judge
from ppmle.inference.frameworks.ports import check_port, read_ports
from ppmle.inference.frameworks.surroundings import Surroundings
from ppmle.reader.describing.description import describe, describe_parameters
from ppmle.reader.reading import read
from ppmle.reader.spec import Spec


def compare(
    model: pm.Model,
    engines: Sequence[str] | None = None,
    ports: Any = None,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
    timeout: float = 600.0,
    seed: int = 0,
) -> Comparison:
    """Fit a model in other frameworks, and say whether they agree with ppmle and why not.

    Each engine gets a translation into its own distributions. Its log-likelihood is compared at
    shared points; then its own optimiser starts about two standard errors from ppmle's estimate.

    Parameters
    ----------
    engines
        Any of ``"scipy"``, ``"numpyro"``, ``"stan"`` and ``"r"``. By default, those installed.
    ports
        Versions of the model written by hand, to be checked: a ``Port`` or its source, a list of
        them, or a mapping from names to them.
    start, fixed, weights, potentials, latent, quadrature
        As for ``fit``.
    timeout
        Seconds that each run of another program may take, compiling included.

    Raises
    ------
    InputError
        If an engine that was asked for is not installed. One that fails is a row of the result.
    """
    if not (isinstance(timeout, int | float) and 0 < timeout < np.inf):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    chosen, absent = _choose(engines)
    by_hand = read_ports(ports, taken=["ppmle", *chosen])
    if not chosen and not by_hand:
        raise InputError("There is nothing to compare with: give engines or ports.")
    options = {"fixed": fixed, "weights": weights, "potentials": potentials, "latent": latent}
    options["quadrature"] = quadrature
    spec = read(model, **options)
    try:
        description, obstacle = describe(spec), None
    except Untranslatable as error:
        description, obstacle = describe_parameters(spec), error
    judge = fit_baseline(model, spec, description, options, start, seed)
    around = judge.around

    def run(framework: Engine) -> EngineResult:
        try:
            if obstacle is not None:
                raise obstacle
            outcome = framework.run(description, around.search, around.points, timeout)
        except Untranslatable as error:
            return EngineResult(UNTRANSLATABLE, f"it has no translation of {error}")
        result = judge.engine(outcome)
        if names := ", ".join(description.transcribed):
            caveat = f"it was given the model's own formula for {names}"
            return replace(result, message="; ".join(filter(None, [result.message, caveat])))
        return result

    results = {name: run(framework) for name, framework in chosen.items()}
    results |= {name: check_port(port, spec, judge, timeout) for name, port in by_hand.items()}
    return Comparison(judge.baseline, results, absent)


def _choose(names: Sequence[str] | None) -> tuple[dict[str, Engine], dict[str, str]]:
    """Return the engines to run, and how to install those that are left out."""
    wanted = ENGINES if names is None else [names] if isinstance(names, str) else names
    chosen = {framework.name: framework for framework in map(engine, wanted)}
    absent = {name: how for name, framework in chosen.items() if (how := framework.missing())}
    for name, how in absent.items():
        if names is not None:
            raise InputError(f"The engine {name} is not installed: {how}.")
        del chosen[name]
    return chosen, absent


def fit_baseline(
    model: pm.Model,
    spec: Spec,
    description: Description,
    options: Mapping[str, Any],
    start: Mapping[str, Any] | None,
    seed: int,
) -> Judge:
    """Fit the model with ppmle, and look around the optimum."""
    if not spec.parameters:
        raise InputError("The model has no free parameter for another framework to fit.")
    began = time.perf_counter()
    ours = fit(model, start=start, check=False, seed=seed, **options)
    names = [variable.name for variable in spec.parameters]
    estimates, se = ours.estimates[names], ours.se()[names]
    seconds = time.perf_counter() - began
    if not np.isfinite(ours.loglik):
        raise InferenceError("ppmle found no point with a finite likelihood. Try start=.")
    baseline = EngineResult(
        str(ours.status),
        "",
        estimates,
        se,
        ours.loglik,
        optimiser="L-BFGS-B, Newton",
        fit_time=seconds,
    )
    values, errors = ({name: x[name].to_numpy() for name in names} for x in (estimates, se))
    around = Surroundings(description, ours.loglik_at, values, errors, seed)
    rows = sum(observed.values.size for observed in spec.observed)
    nonsmooth = bool(ours.require_model("compare").solution.nonsmooth[0])
    return Judge(baseline, around, rows, nonsmooth)
