"""Draws from the posterior of a user's model, by PyMC's own NUTS."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm

from ppmle.core.likelihood import Array, Point
from ppmle.description.expressions import Untranslatable
from ppmle.errors import ModelError, changed_settings
from ppmle.reader.bambi import centred_intercepts
from ppmle.reader.spec import Spec


def sample_posterior(
    given: Any,
    spec: Spec,
    start: Point,
    *,
    draws: int,
    chains: int,
    seed: int,
    target_accept: float,
) -> tuple[dict[str, Array], int, float]:
    """Return the parameters' draws (chains, draws, ...), the divergences and the seconds.

    Raises
    ------
    Untranslatable
        If ``spec``, which was read from ``given``, is not the model that PyMC would sample.
    ModelError
        If PyMC fails.
    """
    if list(centred_intercepts(given)):
        raise Untranslatable("an intercept that Bambi has centred")
    if spec.fixed_elements:
        raise Untranslatable("a parameter that is fixed in part")
    if any(each.weights is not None and not each.missing for each in spec.observed):
        raise Untranslatable("weights")
    model = (given if isinstance(given, pm.Model) else given.backend.model).root
    names = [variable.name for variable in spec.parameters]
    try:
        with _quietly():
            if spec.fixed:
                held = {v.name: np.asarray(value, v.rv.dtype) for v, value in spec.fixed}
                model = pm.do(_without_initial_values(model), held)
            found = pm.sample(
                draws,
                tune=draws,
                chains=chains,
                cores=1,
                random_seed=seed,
                target_accept=target_accept,
                nuts_sampler="pymc",
                initvals={rv.name: start[rv.name] for rv in model.free_RVs if rv.name in start},
                init="adapt_diag",  # a jitter would be in the parameters' own units
                var_names=names,
                progressbar=False,
                compute_convergence_checks=False,
                model=model,
            )
    except Exception as error:
        raise ModelError(f"{type(error).__name__}: {' '.join(str(error).split())}") from None
    statistics = found["sample_stats"]
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    values = {name: np.asarray(found["posterior"][name], float) for name in names}
    return values, divergences, float(statistics.attrs["sampling_time"])


def _without_initial_values(model: pm.Model) -> pm.Model:
    """Return a view of a model that PyMC will copy, which it refuses if there is an ``initval``."""
    view = object.__new__(type(model))
    vars(view).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.rvs_to_initial_values))
    return view


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back PyMC's running commentary, since the comparison reports on the chains itself."""
    logger = logging.getLogger("pymc")
    with changed_settings():
        warnings.simplefilter("ignore")
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)
