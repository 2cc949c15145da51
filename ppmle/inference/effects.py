"""The latent variables of a fit, given the data."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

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
    on_edges = maximum.estimate
    attained = np.isfinite(maximum.problem.value(on_edges[None])[0])
    given = model.latent.given_data(on_edges if attained else maximum.u[0])
    root = maximum.solution.root[0]
    effects = given.effects(wanted, (root * maximum.free[:, None])[:, root.any(0)])
    tables = [
        pd.DataFrame({name: x for name, x in asdict(each).items() if x is not None})
        for each in effects.values()
    ]
    return pd.concat(tables).set_axis(model.layout(list(effects)).labels)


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
