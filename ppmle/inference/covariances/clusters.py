"""The independent units of a likelihood, and the user's clusters of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.errors import InferenceError, InputError


def require_independent_rows(model: Model, kind: str) -> None:
    """Refuse a covariance from the scores where the rows are not independent units."""
    for observed in model.observations:
        if observed.event_axes and model.units[observed.name].size == 1:
            raise InferenceError(
                f"The {kind} covariance needs independent rows, but {observed.name} is one draw "
                "of a whole series or vector. Use the hessian or expected kind, or the "
                "parametric bootstrap."
            )


def cluster_numbers(model: Model, groups: Any) -> Array:
    """Turn the user's labels into a cluster's number for each row of the likelihood's scores."""
    names = list(model.units)
    by_name = groups if isinstance(groups, Mapping) else dict.fromkeys(names, groups)
    if set(by_name) != set(names):
        raise InputError(f"groups must have labels for each of {names}, not {list(by_name)}.")
    labelled = [_labelled_units(model, name, by_name[name]) for name in names]
    codes = pd.factorize(np.concatenate([labels for labels, _ in labelled]))[0]
    units = np.concatenate([units for _, units in labelled])
    if (codes < 0).any():
        raise InputError("groups has a missing label. Every row must belong to a cluster.")
    if codes.max() == 0:
        raise InputError("groups has one label only, and at least two clusters are needed.")
    numbers = np.zeros(model.likelihood.rows, int)
    numbers[units] = codes
    if (numbers[units] != codes).any():
        raise InputError(
            "groups puts rows that share a latent variable into different clusters. Each cluster "
            "must hold whole groups of the model."
        )
    return numbers


def _labelled_units(model: Model, name: str, given: Any) -> tuple[Array, Array]:
    """Return the label and the unit of each of one term's rows that is not missing."""
    labels = np.asarray(given, object)
    units = model.units[name]
    present = np.ones(units.shape, bool)
    for observed in model.observations:
        if observed.name == name:
            steps = units.shape if observed.time_axis is not None else None
            labels = observed.per_row(labels, "groups", steps)
            present = np.broadcast_to((observed.frequencies > 0).T, labels.T.shape).T
    if labels.size != units.size:
        raise InputError(
            f"groups has {labels.size} labels, but the logp of {name} has {units.size} rows."
        )
    return labels.ravel()[present.ravel()], units.ravel()[present.ravel()]
