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
    """Return the number of rows that are present in the first observed variable, or its length."""
    observed = spec.observed[0]
    if observed.weights is None or not observed.weights.ndim:
        return len(np.atleast_1d(observed.values))
    return round(observed.weights.reshape(len(observed.weights), -1).max(1).sum())


def has_frequencies(spec: Spec) -> bool:
    """Whether some row stands for more, or less, than one observation."""
    return any(
        o.weights is not None and not np.isin(o.weights, (0, 1)).all() for o in spec.observed
    )


def resized(spec: Spec, n: int) -> Spec:
    """Return the spec with n rows in each observed variable. Its data are mere stand-ins."""
    if spec.latents:
        raise InputError(f"n cannot resize a model with latent variables. {_REMEDY}")
    for observed in spec.observed:
        if not term_shape(observed) and event_axes(observed.rv):
            raise InputError(f"n cannot resize {observed.name}, one series or vector. {_REMEDY}")
        if {o.rv for o in spec.observed} & set(ancestors(observed.rv.owner.inputs)):
            raise InputError(f"n cannot resize {observed.name}, which depends on data. {_REMEDY}")
    try:
        # Two lengths cannot both match a covariate, as n alone might by chance.
        for rows in (n + 1, n + 2):
            Simulator(_with_rows(spec, rows))
        return _with_rows(spec, n)
    except (ValueError, TypeError, NotImplementedError, AssertionError) as error:
        if isinstance(error, ModelError) and spec.potentials:
            raise
        raise InputError(
            "n can resize only a sample whose rows are alike, and these have covariates or limits "
            f"of their own. {_REMEDY}"
        ) from None


def _with_rows(spec: Spec, n: int) -> Spec:
    olds = {observed.rv for observed in spec.observed}
    return replace(
        spec,
        observed=tuple(_resized(observed, n) for observed in spec.observed),
        deterministics=tuple(v for v in spec.deterministics if olds.isdisjoint(ancestors([v.rv]))),
    )


def _resized(observed: Observed, n: int) -> Observed:
    values, dims = observed.values, observed.dims
    if not values.ndim:
        values, dims = values[None], (f"{observed.name}_dim_0",)
    elif observed.weights is not None:
        present = observed.weights.reshape(len(values), -1).all(1)
        values = values[present] if present.any() else values
    rv = with_size(observed.rv, (n, *term_shape(observed)[1:]))
    return Observed(observed.name, rv, values[np.arange(n) % len(values)], dims)


def drawable(spec: Spec) -> Spec:
    """Return a spec in which every observation has a row of its own, to be drawn into."""
    if spec.potentials:
        raise ModelError(
            f"The Potential {spec.potentials[0].name} is part of the likelihood, and no data can "
            "be drawn for it. Write it as an observed CustomDist with a random=."
        )
    if not has_frequencies(spec):
        return spec
    sizes = {float(o.weights.sum()) if o.weights is not None else -1.0 for o in spec.observed}
    if sizes == {sample_size(spec)}:
        with suppress(InputError):
            return resized(spec, sample_size(spec))
    raise InputError(
        "A row with a weight stands for several observations, which would each need a draw of "
        "their own. Repeat the rows in place of weights=."
    )
