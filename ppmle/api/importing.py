"""``ppmle.from_stan`` and ``ppmle.from_numpyro``."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import pymc as pm

from ppmle.errors import InputError


def from_stan(
    source: str | PathLike[str], data: Mapping[str, Any] | str | PathLike[str] | None = None
) -> pm.Model:
    """Translate a Stan program into a PyMC model. No compiler is needed.

    The model has the program's names, supports and priors. Its density is compared with Stan's at a
    few points, or else a warning says that it was not.

    Parameters
    ----------
    source
        The path of a program, or its text.
    data
        The variables of its data block, or the path of a JSON file of them.

    Returns
    -------
    pm.Model
        Data that stand left of ``~`` are observed variables, other data are ``pm.Data``, and
        transformed parameters are Deterministics. Generated quantities are left out.

    Raises
    ------
    InputError
        If the program has a syntax error, or the data break their declarations.
    ModelError
        If the program has a fault or an unsupported feature, or the two densities differ.
    """
    from ppmle.importers.stan.importing import import_stan

    if not isinstance(source, str | PathLike):
        raise InputError(f"source must be a path or a program's text, not {type(source).__name__}.")
    is_text = isinstance(source, str) and "{" in source and not source.endswith(".stan")
    program = str(source) if is_text else Path(source)
    return import_stan(program, data, _ask_cmdstan)


def _ask_cmdstan(text: str, data: Mapping[str, Any], points: Sequence[Any]) -> list[float]:
    from ppmle.engines.porting import evaluate_stan_text

    return evaluate_stan_text(text, data, points)


def from_numpyro(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> pm.Model:
    """Translate a NumPyro model into a PyMC model, and check its density against NumPyro's.

    Parameters
    ----------
    model
        The function that calls ``numpyro.sample``.
    *args, **kwargs
        Its arguments, with the observations among them.

    Returns
    -------
    pm.Model
        Sites keep their names, plates are dims, and array arguments are ``pm.Data``. A ``param``
        has a flat prior, and a discrete latent site is summed out by ``fit``.

    Raises
    ------
    ModelError
        If the model fails or has an unsupported feature, or the two densities differ.
    """
    if find_spec("numpyro") is None:
        raise InputError("from_numpyro needs NumPyro, which `pip install 'ppmle[numpyro]'` brings.")
    from ppmle.importers.numpyro.importing import import_numpyro

    return import_numpyro(model, args, kwargs)
