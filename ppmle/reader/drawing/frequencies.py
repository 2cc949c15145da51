"""A frequency table written out as its rows, each of which can then have a draw of its own."""

from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors

from ppmle.errors import InputError
from ppmle.reader.drawing.simulator import Simulator, with_size
from ppmle.reader.spec import Observed, Spec

_REFUSAL = (
    "A row with a weight stands for several observations, which would each need a draw of their "
    "own. Repeat the rows in place of weights=."
)


def with_rows_repeated(spec: Spec) -> Spec:
    """Return the same likelihood with each row repeated as often as it occurs.

    The frequencies must be whole numbers, and the rows must be independent and alike.
    """
    if spec.latents or any(each.conditional for each in spec.observed):
        raise InputError(_REFUSAL)
    repeated = []
    replaced = set()
    for observed in spec.observed:
        if not observed.has_frequencies:
            repeated.append(observed)
            continue
        is_whole = observed.present is None and not (observed.frequencies % 1).any()
        if not (is_whole and _rows_are_alike(spec, observed)):
            raise InputError(_REFUSAL)
        repeated.append(_repeated(observed, observed.frequencies.ravel().astype(int)))
        replaced.add(observed.rv)
    unaffected = [v for v in spec.deterministics if replaced.isdisjoint(ancestors([v.rv]))]
    return replace(spec, observed=tuple(repeated), deterministics=tuple(unaffected))


def _repeated(observed: Observed, counts: np.ndarray) -> Observed:
    """Return the variable with all its rows along the first axis, each ``counts`` times."""
    row_axes = max(len(observed.row_shape), 1)
    row_shape = (int(counts.sum()), *[1] * (row_axes - 1))
    event_shape = observed.values.shape[len(observed.row_shape) :]
    values = np.repeat(observed.values.reshape(-1, *event_shape), counts, axis=0)
    values = values.reshape(row_shape + event_shape)
    dims = tuple(f"{observed.name}_dim_{axis}" for axis in range(values.ndim))
    return observed.with_rows(with_size(observed.rv, row_shape), values, dims)


def _rows_are_alike(spec: Spec, observed: Observed) -> bool:
    """Whether the variable can be drawn at two other lengths, which no covariate could both fit."""
    for extra in (1, 2):
        counts = np.ones(observed.rows, int)
        counts[0] += extra
        try:
            trial = _repeated(observed, counts)
            shapes = Simulator(replace(spec, observed=(trial,))).shapes
        except (ValueError, TypeError, NotImplementedError, AssertionError):
            return False
        if shapes[trial.name] != trial.values.shape:
            return False
    return True
