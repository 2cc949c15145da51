"""The latent variables of a fit, given the data."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from ppmle.core.conditional import LatentConditional
from ppmle.core.latent import LatentVariables
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import Maximum


def conditional_modes(maximum: Maximum, wanted: Sequence[str]) -> pd.DataFrame:
    """Return a row for each element of the latents, and of the Deterministics that read them.

    Long Deterministics are left out, unless they are ``wanted``.
    """
    model = maximum.model
    if model.latent is None:
        raise InferenceError(
            "The fit has no latent variable. Name the random effects with latent=."
        )
    if not maximum.exists:
        raise InferenceError(
            "The fit found no maximum to take the latent variables at. Follow its printed remedy."
        )
    effects = _given_data(maximum, model.latent).effects(wanted, _free_root(maximum))
    tables = [
        pd.DataFrame({name: x for name, x in asdict(each).items() if x is not None})
        for each in effects.values()
    ]
    return pd.concat(tables).set_axis(model.layout(list(effects)).labels)


def _given_data(maximum: Maximum, latent: LatentVariables) -> LatentConditional:
    on_edges = maximum.estimate
    attained = np.isfinite(maximum.problem.value(on_edges[None])[0])
    return latent.given_data(on_edges if attained else maximum.u[0])


def _free_root(maximum: Maximum) -> Array:
    root = maximum.solution.root[0]
    return (root * maximum.free[:, None])[:, root.any(0)]


def group_effect_draws(maximum: Maximum, count: int, seed: int) -> tuple[Layout, Array] | None:
    """Return draws (count, m) of a Bambi model's group effects, to go with ``normal_draws``.

    Each effect follows the parameters' draws, and is otherwise independent of the others.
    """
    latent = maximum.model.latent
    if latent is None or not maximum.exists:
        return None
    root = _free_root(maximum)
    effects = _given_data(maximum, latent).group_effects(root)
    if not effects:
        return None
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((count, max(root.shape[1], 1)))[:, : root.shape[1]]
    parts = [
        each.mode + shared @ slopes.T + each.sd * rng.standard_normal((count, len(each.sd)))
        for each, slopes in effects.values()
    ]
    return maximum.model.layout(list(effects)), np.hstack(parts)


def rows_named(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the rows of that table for some variables or elements; by default, all."""
    if not wanted:
        return table
    positions = []
    for name in wanted:
        rows = np.flatnonzero((table.index == name) | table.index.str.startswith(f"{name}["))
        if not rows.size:
            known = ", ".join(dict.fromkeys(label.split("[")[0] for label in table.index))
            raise InputError(f"{name!r} depends on no latent variable. Choose from {known}.")
        positions.append(rows)
    return table.iloc[np.concatenate(positions)]
