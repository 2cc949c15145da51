"""The same model for a sample of another size, where its rows are independent and alike."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors

from ppmle.errors import InputError, ModelError
from ppmle.reader.drawing.simulator import Simulator, with_size
from ppmle.reader.observations import event_axes, term_shape
from ppmle.reader.spec import Observed, Spec

_REMEDY = "Pass a function from n to a model in place of the model."


def sample_size(spec: Spec) -> int:
    """Return the number of observations in the first observed variable, along its first axis.

    A row counts as often as its frequency weight says, and a missing one does not count.
    """
    observed = spec.observed[0]
    weights = observed.weights
    if weights is None or not weights.ndim:
        return len(np.atleast_1d(observed.values))
    row_weights = weights.reshape(len(weights), -1).max(1)
    return round(row_weights.sum())


def has_frequencies(spec: Spec) -> bool:
    """Return whether some row that is present stands for more, or less, than one observation."""
    return any(
        o.weights is not None and not np.isin(o.weights, (0, 1)).all() for o in spec.observed
    )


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
    observed_rvs = {observed.rv for observed in spec.observed}
    for observed in spec.observed:
        if not term_shape(observed) and event_axes(observed.rv):
            raise InputError(f"n cannot resize {observed.name}, one series or vector. {_REMEDY}")
        if not observed_rvs.isdisjoint(ancestors(observed.rv.owner.inputs)):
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
    rv = with_size(observed.rv, (n, *term_shape(observed)[1:]))
    return Observed(observed.name, rv, values[np.arange(n) % len(values)], dims)


def drawable(spec: Spec) -> Spec:
    """Return a spec in which every observation has a row of its own, to be drawn into.

    Raises
    ------
    ModelError
        If the likelihood holds a Potential.
    InputError
        If rows have frequency weights, and cannot be expanded into a sample whose rows are alike.
    """
    if spec.potentials:
        raise ModelError(
            f"The Potential {spec.potentials[0].name} is part of the likelihood, and no data can "
            "be drawn for it. Write it as an observed CustomDist with a random=."
        )
    if not has_frequencies(spec):
        return spec
    n = sample_size(spec)
    if all(o.weights is not None and o.weights.sum() == n for o in spec.observed):
        with suppress(InputError):
            return resized(spec, n)
    raise InputError(
        "A row with a weight stands for several observations, which would each need a draw of "
        "their own. Repeat the rows in place of weights=."
    )
