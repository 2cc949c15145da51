"""``ppmle.compare`` and ``ppmle.export``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm

from ppmle.comparison.baseline import Baseline
from ppmle.comparison.compare import choose_engines, fit_baseline, fit_described, run_comparison
from ppmle.comparison.hierarchies import region_with_latents
from ppmle.comparison.ports import read_ports
from ppmle.comparison.posteriors import CHAINS, TARGET_ACCEPT, compare_posteriors
from ppmle.core.arguments import check_count, read_seed
from ppmle.core.likelihood import Point
from ppmle.core.options import LikelihoodOptions
from ppmle.description.expressions import Untranslatable
from ppmle.engines import registry
from ppmle.engines.engine import Engine, PosteriorDraws, Sampling, data_path
from ppmle.engines.processes import EngineError
from ppmle.errors import InputError, ModelError
from ppmle.fitting.fit import read_start
from ppmle.reader.model import read_model
from ppmle.records.comparison import ComparisonRecord, PosteriorRecord
from ppmle.results.comparison import Comparison

_FEWEST_DRAWS = 100  # any fewer cannot tune a chain, nor show whether it has converged
_SEEDS = 2**31  # that every sampler takes


def compare(
    model: pm.Model,
    engines: Sequence[str] | None = None,
    ports: Any = None,
    *,
    posterior: bool = False,
    draws: int = 1000,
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
    posterior
        Whether to add the MAP, and the NUTS posterior from PyMC and from those of the engines that
        sample, which are NumPyro and Stan.
    draws
        In each of the four chains, after as many steps of tuning.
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
    chosen, absent = choose_engines(engines)
    by_hand = read_ports(ports, taken=["ppmle", *chosen])
    _check_switch(posterior, "posterior")
    check_count(draws, "draws", _FEWEST_DRAWS)
    if not chosen and not by_hand and not posterior:
        raise InputError("There is nothing to compare with: give engines or ports.")
    options = LikelihoodOptions(
        fixed=fixed, weights=weights, potentials=potentials, latent=latent, quadrature=quadrature
    )
    read = read_model(model, options)
    seed = read_seed(seed)
    baseline, results = run_comparison(
        read,
        chosen,
        by_hand,
        by_laplace=lambda: read_model(model, replace(options, quadrature=1)),
        start=read_start(start, read),
        seed=seed,
        timeout=timeout,
    )
    sampled = None
    if posterior:
        sampling = Sampling(draws, CHAINS, seed % _SEEDS, TARGET_ACCEPT)
        sampled = _posteriors(model, options, baseline, chosen, sampling, timeout)
    ranges = baseline.model.ranges(baseline.model.variables.parameters)
    return Comparison(ComparisonRecord(baseline.result, results, absent, sampled, ranges))


def _check_switch(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def _posteriors(
    model: pm.Model,
    options: LikelihoodOptions,
    baseline: Baseline,
    engines: Mapping[str, Engine],
    sampling: Sampling,
    timeout: float,
) -> PosteriorRecord:
    from ppmle.reader.sampling import sample_posterior
    from ppmle.report.comparison_posterior import summarise_chains

    # The same variables are integrated out, so that the MAP differs by the priors alone.
    variables = baseline.model.variables
    read = read_model(model, replace(options, priors=True, latent=variables.latent))
    mode = fit_described(read, baseline.shared.region.start, sampling.seed)

    def in_pymc(start: Point) -> PosteriorDraws:
        try:
            return PosteriorDraws(*sample_posterior(model, read.spec, start, **vars(sampling)))
        except Untranslatable:
            raise
        except ModelError as error:
            raise EngineError(str(error)) from None

    layout = baseline.model.layout(variables.parameters)
    return compare_posteriors(mode, layout, in_pymc, engines, summarise_chains, sampling, timeout)


def export(
    model: pm.Model,
    engine: str,
    path: str | PathLike[str] | None = None,
    *,
    priors: bool = False,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    weights: Any = None,
    potentials: str | Mapping[str, str] | None = None,
    latent: Sequence[str] | None = None,
    quadrature: int | None = None,
    seed: int = 0,
) -> str:
    """Return the source of a program that fits the model without PyMC or ppmle.

    Parameters
    ----------
    engine
        ``"scipy"``, ``"numpyro"``, ``"stan"`` or ``"r"``. It need not be installed.
    path
        Where to write the program. Its data file is written beside it, under the same name with
        ``.json`` added, and holds starting values about two standard errors from ppmle's fit.
    priors
        Whether to write the Bayesian model. Stan and NumPyro then sample it, and report the
        Deterministics; scipy and R find its mode.
    start, fixed, weights, potentials, latent, quadrature
        As for ``fit``.

    Raises
    ------
    ModelError
        Naming the part of the model that the engine cannot express.
    """
    framework = registry.engine_named(engine)
    target = Path(f"model{framework.suffix}" if path is None else path)
    if path is not None and (target.is_dir() or not target.parent.is_dir()):
        raise InputError(f"path must name a file in a folder that exists, not {str(target)!r}.")
    _check_switch(priors, "priors")
    options = LikelihoodOptions(
        priors=priors,
        fixed=fixed,
        weights=weights,
        potentials=potentials,
        latent=latent,
        quadrature=quadrature,
    )
    read = read_model(model, options)
    try:
        description = read.describer().whole()
        program = framework.translate(description, data_path(target).name)
    except Untranslatable as error:
        raise ModelError(f"The engine {framework.name} has no translation of {error}.") from None
    if path is not None:
        seed = read_seed(seed)
        baseline = fit_baseline(read, description, read_start(start, read), seed)
        framework.write(description, region_with_latents(baseline, seed), target)
    return program.source
