"""Which rows are drawn together, when cases or clusters are resampled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.inference.analysis.covariances import clusters
from ppmle.inference.studies.sources import Resampled, Stratum
from ppmle.reader.objective import Objective
from ppmle.reader.observations import per_term, term_shape
from ppmle.reader.spec import Observed, Spec


def with_unit_weights(spec: Spec) -> Spec:
    """Return the spec with weights on every row, which a replicate then replaces."""
    remedy = 'Use kind="parametric".'
    if spec.latents:
        raise InferenceError(f"Rows that share a latent variable cannot be resampled. {remedy}")
    if spec.potentials:
        raise InferenceError(
            f"The rows of the Potential {spec.potentials[0].name} cannot be resampled. Write it as "
            "an observed CustomDist."
        )
    for observed in spec.observed:
        if np.prod(term_shape(observed)) < 2:
            raise InferenceError(
                f"{observed.name} is one draw, such as a whole series, and has no rows to "
                f"resample. {remedy}"
            )
    return replace(spec, observed=tuple(replace(o, weights=_weights(o)) for o in spec.observed))


def _weights(observed: Observed) -> Array:
    return np.ones(term_shape(observed)) if observed.weights is None else observed.weights


def _rows(observed: Observed) -> int:
    return len(observed.values if observed.kept is None else observed.kept)


def by_case(spec: Spec) -> Resampled:
    """Resample the first axis. Variables of one length share their cases, which is safe even if
    they are separate samples; variables of different lengths are resampled apart.
    """
    strata = []
    for length in dict.fromkeys(map(_rows, spec.observed)):
        together = [o for o in spec.observed if _rows(o) == length]
        units = {o.name: per_term(o, np.arange(length), "The cases") for o in together}
        frequencies = np.zeros(length)
        for o in together:
            np.maximum.at(frequencies, units[o.name], _weights(o))
        if not np.allclose(frequencies, np.rint(frequencies)):
            raise InferenceError(
                "Resampling cases needs weights that are whole numbers of cases. To keep each "
                'row\'s weight with it, use kind="cluster" with a label of its own for each row.'
            )
        shares = {o.name: _weights(o) / np.maximum(frequencies, 1)[units[o.name]] for o in together}
        strata.append(Stratum(frequencies, units, shares))
    return Resampled(tuple(strata))


def by_cluster(objective: Objective, groups: Any) -> Resampled:
    numbers, observed = clusters(objective, groups), objective.spec.observed
    units = {o.name: numbers[objective.units[o.name]] for o in observed}
    shares = {o.name: _weights(o) for o in observed}
    return Resampled((Stratum(np.ones(numbers.max() + 1), units, shares),))


def unit_scores(source: Resampled, scores: Array, rows: Mapping[str, Array]) -> tuple[Array, Array]:
    """Add up the rows' scores (rows, p) for each unit; return them, centred, with the frequencies.

    ``rows`` gives the row of ``scores`` that each term of each variable has.
    """
    totals = []
    for stratum in source.strata:
        total = np.zeros((len(stratum.frequencies), scores.shape[1]))
        for name, units in stratum.units.items():
            present = stratum.shares[name] > 0
            weighted = scores[rows[name][present]] * stratum.shares[name][present][:, None]
            np.add.at(total, units[present], weighted)
        totals.append(total - np.average(total, 0, stratum.frequencies))
    return np.vstack(totals), np.concatenate([stratum.frequencies for stratum in source.strata])
