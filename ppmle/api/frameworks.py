"""``ppmle.compare`` and ``ppmle.export``."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm

from ppmle.comparison.compare import choose_engines, fit_baseline, run_comparison
from ppmle.comparison.ports import read_ports
from ppmle.core.arguments import read_seed
from ppmle.core.model import Model
from ppmle.core.options import LikelihoodOptions
from ppmle.description.expressions import Untranslatable
from ppmle.engines import registry
from ppmle.engines.engine import data_path
from ppmle.errors import InputError, ModelError
from ppmle.fitting.fit import read_start
from ppmle.reader.model import read_model
from ppmle.records.comparison import ComparisonRecord
from ppmle.results.comparison import Comparison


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
    chosen, absent = choose_engines(engines)
    by_hand = read_ports(ports, taken=["ppmle", *chosen])
    if not chosen and not by_hand:
        raise InputError("There is nothing to compare with: give engines or ports.")
    options = LikelihoodOptions(
        fixed=fixed, weights=weights, potentials=potentials, latent=latent, quadrature=quadrature
    )
    read = _read_whole(model, options)
    baseline, results = run_comparison(
        read, chosen, by_hand, start=read_start(start, read), seed=read_seed(seed), timeout=timeout
    )
    return Comparison(ComparisonRecord(baseline, results, absent))


def export(
    model: pm.Model,
    engine: str,
    path: str | PathLike[str] | None = None,
    *,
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
    options = LikelihoodOptions(
        fixed=fixed, weights=weights, potentials=potentials, latent=latent, quadrature=quadrature
    )
    read = _read_whole(model, options)
    try:
        description = read.describer().objective()
        program = framework.translate(description, data_path(target).name)
    except Untranslatable as error:
        raise ModelError(f"The engine {framework.name} has no translation of {error}.") from None
    if path is not None:
        baseline = fit_baseline(read, description, read_start(start, read), read_seed(seed))
        framework.write(description, baseline.shared.region, target)
    return program.source


def _read_whole(model: pm.Model, options: LikelihoodOptions) -> Model:
    """Read a model for the engines, whose optimisers move every element of a parameter."""
    read = read_model(model, options)
    for name in read.variables.fixed_elements:
        raise InputError(f"Other frameworks cannot hold part of {name}. Fix all of it, or none.")
    return read
