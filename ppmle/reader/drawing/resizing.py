"""The same model for a sample of another size, where its rows are independent and alike."""

from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors

from ppmle.errors import InputError, ModelError
from ppmle.reader.drawing.simulator import Simulator, with_size
from ppmle.reader.spec import Observed, Spec

_REMEDY = "Pass a function from n to a model in place of the model."


def resized(spec: Spec, n: int) -> Spec:
    """Return the spec with ``n`` rows in each observed variable. Its data are mere placeholders.

    Raises
    ------
    InputError
        If the rows are not independent and alike.
    """
    _require_independent_rows(spec)
    try:
        # Building a simulator checks the shapes. Two lengths cannot both match a covariate's, as
        # n alone might by chance.
        Simulator(_with_rows(spec, n + 1))
        Simulator(_with_rows(spec, n + 2))
        return _with_rows(spec, n)
    except (ValueError, TypeError, NotImplementedError, AssertionError) as error:
        if isinstance(error, ModelError) and spec.potentials:
            raise
        raise InputError(
            "n can resize only a sample whose rows are alike, and these have covariates or limits "
            f"of their own. {_REMEDY}"
        ) from None


def _require_independent_rows(spec: Spec) -> None:
    if spec.latents:
        raise InputError(f"n cannot resize a model with latent variables. {_REMEDY}")
    for observed in spec.observed:
        if not observed.row_shape and observed.event_axes:
            raise InputError(f"n cannot resize {observed.name}, one series or vector. {_REMEDY}")
        if observed.conditional:
            raise InputError(f"n cannot resize {observed.name}, which depends on data. {_REMEDY}")


def _with_rows(spec: Spec, n: int) -> Spec:
    """Resize the observed variables, and drop the Deterministics that depend on them."""
    observed_rvs = {observed.rv for observed in spec.observed}
    unaffected = [v for v in spec.deterministics if observed_rvs.isdisjoint(ancestors([v.rv]))]
    return replace(
        spec,
        observed=tuple(_observed_with_rows(observed, n) for observed in spec.observed),
        deterministics=tuple(unaffected),
    )


def _observed_with_rows(observed: Observed, n: int) -> Observed:
    """Resize one variable. Its complete rows are recycled, so that its data are in the support."""
    values = observed.values
    dims = observed.dims
    if not values.ndim:
        values = values[None]
        dims = (f"{observed.name}_dim_0",)
    elif observed.weights is not None:
        complete = observed.weights.reshape(len(values), -1).all(1)
        if complete.any():
            values = values[complete]
    rv = with_size(observed.rv, (n, *observed.row_shape[1:]))
    return observed.with_rows(rv, values[np.arange(n) % len(values)], dims)
