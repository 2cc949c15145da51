"""From a NumPyro model and its arguments to a checked model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import pymc as pm

from ppmle.errors import InputError, warn
from ppmle.importers.checking import compare_densities
from ppmle.importers.draft import build
from ppmle.importers.failures import translating
from ppmle.importers.numpyro.tracing import NumpyroCall
from ppmle.importers.numpyro.translation import SiteTranslator


def import_numpyro(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> pm.Model:
    """Import a model, in double precision whatever JAX is set to."""
    with translating("This NumPyro model"), jax.enable_x64(True):
        call = NumpyroCall(function, args, kwargs)
        try:
            model = build(SiteTranslator(call, call.first_run()).draft)
            unchecked = compare_densities(
                model, "NumPyro", lambda points: [call.log_density(x) for x in points]
            )
        except IndexError as error:
            raise InputError(
                f"In the model, {str(error).splitlines()[0]}. JAX would silently use the nearest "
                "element. Indices count from zero."
            ) from None
    if unchecked is not None:
        warn(f"The import was not checked against NumPyro: {unchecked}")
    return model
