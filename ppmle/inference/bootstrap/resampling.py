"""Which rows are drawn together, when cases or clusters are resampled."""

from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, own_data
from ppmle.core.model import Model
from ppmle.core.observations import Observations
from ppmle.errors import InferenceError
from ppmle.inference.covariances.clusters import cluster_numbers
from ppmle.replication.sources import Resampled, Stratum


def with_weights_on_every_row(model: Model) -> Model:
    """Return the same likelihood with explicit weights, which each replicate then replaces."""
    remedy = 'Use kind="parametric".'
    if model.variables.potentials:
        raise InferenceError(
            f"The rows of the Potential {model.variables.potentials[0]} cannot be resampled. Write "
            "it as an observed CustomDist."
        )
    for observed in model.observations:
        if observed.time_axis == 0:
            raise InferenceError(
                f"{observed.name} is a series, whose steps depend on each other, so they cannot be "
                f"resampled. {remedy}"
            )
        if observed.rows < 2:
            raise InferenceError(
                f"{observed.name} is one draw, such as a whole vector, and has no rows to "
                f"resample. {remedy}"
            )
    if model.variables.latent:
        return model  # whole groups are resampled, and each row keeps its weight
    return model.with_data("weights", {each.name: each.frequencies for each in model.observations})


def _cases(observed: Observations) -> int:
    return len(observed.values if observed.kept is None else observed.kept)


def by_case(model: Model) -> Resampled:
    """Resample the first axis.

    Variables of one length share their cases, which is safe even if they are separate samples.
    Variables of different lengths are resampled apart.
    """
    if model.variables.latent:
        raise InferenceError(
            "Rows that share a latent variable cannot be resampled one by one. Pass groups= with a "
            'label for each row, to resample whole groups, or use kind="parametric".'
        )
    by_length: dict[int, list[Observations]] = {}
    for observed in model.observations:
        by_length.setdefault(_cases(observed), []).append(observed)
    return Resampled(tuple(_stratum(*item) for item in by_length.items()))


def _stratum(cases: int, observations: list[Observations]) -> Stratum:
    units = {each.name: each.per_row(np.arange(cases), "The cases") for each in observations}
    frequencies = np.zeros(cases)
    for observed in observations:
        np.maximum.at(frequencies, units[observed.name], observed.frequencies)
    if not np.allclose(frequencies, np.rint(frequencies)):
        raise InferenceError(
            "Resampling cases needs weights that are whole numbers of cases. To keep each "
            'row\'s weight with it, use kind="cluster" with a label of its own for each row.'
        )
    divisors = np.maximum(frequencies, 1)
    shares = {each.name: each.frequencies / divisors[units[each.name]] for each in observations}
    return Stratum(frequencies, units, shares)


def by_cluster(model: Model, groups: Any) -> Resampled:
    """Resample whole clusters, whose rows keep their weights."""
    numbers = cluster_numbers(model, groups)
    units = {
        each.name: _of_rows(each, numbers[model.units[each.name]]) for each in model.observations
    }
    shares = {each.name: each.frequencies for each in model.observations}
    if not model.variables.latent:
        return Resampled((Stratum(np.ones(numbers.max() + 1), units, shares),))
    present = {name: 1.0 * (share > 0) for name, share in shares.items()}
    return Resampled((Stratum(np.ones(numbers.max() + 1), units, present),), "copies")


def _of_rows(observed: Observations, clusters: Array) -> Array:
    """Return the cluster of each row, given that of each of its terms: the steps of a series."""
    by_row = clusters.reshape(*observed.row_shape, -1)
    if (by_row != by_row[..., :1]).any():
        raise InferenceError(f"groups cuts a series of {observed.name}, which is resampled whole.")
    return by_row[..., 0]


def unit_scores(source: Resampled, model: Model, u: Array) -> tuple[Array, Array]:
    """Add up the scores at ``u`` (1, p) by unit; return them, centred, with the frequencies."""
    scores = model.likelihood.scores(u, own_data())[0]
    if source.part == "copies":
        scores = scores * model.likelihood.weights(own_data())[0, :, None]
    totals = []
    for stratum in source.strata:
        # Rows that share a latent variable share a score too, which is counted once.
        unit_of_score = np.zeros(len(scores), int)
        share_of_score = np.zeros(len(scores))
        for name, units in stratum.units.items():
            present = stratum.shares[name] > 0
            terms = model.units[name][present].reshape(present.sum(), -1)  # one for each step
            unit_of_score[terms] = units[present][:, None]
            share_of_score[terms] = stratum.shares[name][present][:, None]
        total = np.zeros((len(stratum.frequencies), scores.shape[1]))
        counted = share_of_score > 0
        np.add.at(total, unit_of_score[counted], scores[counted] * share_of_score[counted, None])
        totals.append(total - np.average(total, 0, stratum.frequencies))
    return np.vstack(totals), np.concatenate([stratum.frequencies for stratum in source.strata])
