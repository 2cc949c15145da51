"""The latent variables of a fit, given the data."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from ppmle.core.arguments import VarNames, read_names
from ppmle.core.conditional import LatentConditional
from ppmle.core.latent import LatentVariables
from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import Maximum

_MOST_DRAWN = 100_000_000  # numbers: 800 MB
RANGE_COLUMNS = ["least", "greatest"]  # which only the plot reads
_NON_CENTRED = "_offset"  # what Bambi adds to an effect's name, for its standardised form


def conditional_modes(maximum: Maximum, wanted: Sequence[str]) -> pd.DataFrame:
    """Return a row for each element of the latents, and of the Deterministics that read them.

    Long Deterministics are left out, unless they are ``wanted``. The table has ``RANGE_COLUMNS``.
    """
    effects = _given_data(maximum, _require_latent(maximum)).effects(wanted, _free_root(maximum))
    tables = [
        pd.DataFrame({name: x for name, x in asdict(each).items() if x is not None})
        for each in effects.values()
    ]
    return pd.concat(tables).set_axis(maximum.model.layout(list(effects)).labels)


def _require_latent(maximum: Maximum) -> LatentVariables:
    latent = maximum.model.latent
    if latent is None:
        raise InferenceError(
            "The fit has no latent variable. Name the random effects with latent=."
        )
    if not maximum.exists:
        raise InferenceError(
            "The fit found no maximum to take the latent variables at. Follow its printed remedy."
        )
    return latent


def _given_data(maximum: Maximum, latent: LatentVariables) -> LatentConditional:
    return latent.given_data(_attained_estimate(maximum))


def _attained_estimate(maximum: Maximum) -> Array:
    on_edges = maximum.estimate
    attained = np.isfinite(maximum.problem.value(on_edges[None])[0])
    return on_edges if attained else maximum.u[0]


def _free_root(maximum: Maximum) -> Array:
    root = maximum.solution.root[0]
    return (root * maximum.free[:, None])[:, root.any(0)]


def joint_draws(
    maximum: Maximum, wanted: bool | VarNames, count: int, seed: int
) -> tuple[Layout, Array] | None:
    """Return draws (count, m) of the reported elements and of some effects; None if of no effect.

    ``wanted`` names the effects, or is True for the usual ones. Those that the model's framework
    needs in order to predict are always among them.
    """
    model = maximum.model
    names: tuple[str, ...] | None
    if isinstance(wanted, bool | np.bool_):
        names = None if wanted else ()
    else:
        names = read_names(wanted) or ()
    if names == () and (model.latent is None or not maximum.exists):
        return None
    _require_latent(maximum)
    sampler = model.effect_sampler(_attained_estimate(maximum))
    sizes = sampler.sizes(names) | sampler.sizes(sampler.needed_to_predict())
    if not sizes:
        return None
    size = sum(sizes.values())
    if count * size > _MOST_DRAWN:
        raise InputError(
            f"{count:,} draws of {size:,} effects would fill the memory. Pass "
            f"draws={_MOST_DRAWN // size} or fewer."
        )
    rng = np.random.default_rng(seed)
    reported = maximum.reported
    carried = maximum.reported_root(maximum.solution.root[0])
    carried[reported.fixed] = 0.0
    normals = rng.standard_normal((count, carried.shape[1]))
    root = _free_root(maximum)
    effects = sampler.draws(list(sizes), root, normals[:, : root.shape[1]], rng)
    layout = model.layout([*reported.layout.names, *sizes])
    return layout, np.hstack([reported.values + normals @ carried.T, effects])


def without_standardised(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out of a table of conditional modes the standardised forms of effects that it has."""
    names = table.index.str.partition("[").get_level_values(0)
    repeats = {f"{name}{_NON_CENTRED}" for name in names}
    return table[~names.isin(repeats)]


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
