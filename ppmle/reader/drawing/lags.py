"""Notices a series whose own past is among its covariates, and would stay fixed in a draw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor import TensorVariable

from ppmle.core.likelihood import Array
from ppmle.errors import ModelError
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Spec

_LONGEST_LAG = 24  # two years of months; longer lags are rare, and go unnoticed
_ROWS_COMPARED = 200
_MOST_COLUMNS = 500
# With fewer distinct values or fewer turns than these, a covariate could match by chance.
_FEWEST_VALUES = 8
_FEWEST_TURNS = 6
_MOST_ROWS = 0.7  # the share that matches in a panel, whose units each start afresh
_COLLINEAR = 1 - 1e-10  # a correlation


def refuse_lagged_covariates(spec: Spec) -> None:
    """Raise if some covariate is a lagged copy of an observed series, or a function of one."""
    for observed in spec.observed:
        if observed.time_axis is not None and not observed.is_series:
            raise ModelError(
                f"A scan computes the distribution of {observed.name} from its own observed "
                f"values, which would stay fixed while {observed.name} was drawn. Write it as a "
                "CustomDist of a scan that draws each step, or use ppmle.models."
            )
        if observed.reads_outcome:
            raise ModelError(
                f"The distribution of {observed.name} is computed from observed values, which "
                "would stay fixed while new ones were drawn. Write the model in PyMC, with pm.AR, "
                "a scan or one observed variable as the other's argument."
            )
        if observed.values.ndim != 1:
            continue
        series = observed.values[:_ROWS_COMPARED]
        for leaf in graph_inputs(observed.rv.owner.inputs):
            value = _stored_value(leaf)
            is_table = isinstance(value, np.ndarray) and value.ndim in (1, 2)
            if is_table and len(value) == len(observed.values) and _holds_lag_of(series, value):
                raise ModelError(
                    f"Past values of {observed.name} are among its covariates, and would stay "
                    f"fixed while {observed.name} was drawn, which hides the bias of a time "
                    "series. Write it with pm.AR or a scan, or with ppmle.models.ar."
                )


def filters_own_values(rv: TensorVariable, values: Array) -> bool:
    """Whether a scan reads a variable's values, or lags of them, as a Kalman filter does."""
    above = ancestors(rv.owner.inputs)
    scans = {x.owner for x in above if x.owner and op_name(x.owner.op) == "Scan"}
    if not scans or not values.ndim:
        return False
    series = np.nan_to_num(values.reshape(len(values), -1)[:_ROWS_COMPARED, 0])
    for leaf in graph_inputs([x for scan in scans for x in scan.inputs]):
        value = _stored_value(leaf)
        if not isinstance(value, np.ndarray) or not value.ndim or value.dtype.kind not in "fiu":
            continue
        if abs(len(value) - len(values)) > _LONGEST_LAG or len(value) < _FEWEST_VALUES:
            continue
        columns = np.nan_to_num(value.reshape(len(value), -1)[:, :_MOST_COLUMNS].T.astype(float))
        if any(_follows(*pair).any() for pair in _shifted(columns, series)):
            return True
    return False


def _shifted(columns: Array, series: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the parts of some columns (K, n) and a series that overlap, at each short shift."""
    for shift in range(-_LONGEST_LAG, _LONGEST_LAG + 1):
        later = columns[:, max(shift, 0) :]
        own = series[max(-shift, 0) :]
        length = min(later.shape[1], len(own))
        if length >= _FEWEST_VALUES:
            yield later[:, :length], own[:length]


def _stored_value(leaf: TensorVariable) -> Any:
    """Return the value of a constant or a shared variable, and None for any other."""
    if hasattr(leaf, "data"):
        return leaf.data
    if hasattr(leaf, "get_value"):
        return leaf.get_value(borrow=True)
    return None


def _holds_lag_of(series: Array, table: Array) -> bool:
    columns = table.reshape(len(table), -1)[: len(series), :_MOST_COLUMNS].T.astype(float)
    # The series itself may be there to set the shape, and a trend matches a trend at every lag.
    columns = columns[~_follows(columns, series)]
    lags = range(1, min(_LONGEST_LAG, len(series) - _FEWEST_VALUES) + 1)
    return any(_follows(columns[:, lag:], series[:-lag]).any() for lag in lags)


@np.errstate(all="ignore")
def _follows(columns: Array, series: Array) -> Array:
    """Mark the columns (K, n) that copy the series, or rise and fall in step with it."""
    is_varied = len(np.unique(series)) >= _FEWEST_VALUES
    steps = np.sign(np.diff(series))
    has_turns = np.count_nonzero(np.diff(steps[steps != 0])) >= _FEWEST_TURNS

    centred = columns - columns.mean(1, keepdims=True)
    own = series - series.mean()
    correlation = centred @ own / np.linalg.norm(centred, axis=1) / np.linalg.norm(own)
    is_copy = (np.abs(correlation) > _COLLINEAR) | ((columns == series).mean(1) > _MOST_ROWS)

    order = np.argsort(series, kind="stable")
    rises = np.sign(np.diff(columns[:, order]))
    expected = np.sign(np.diff(series[order]))
    is_monotone = (rises == expected).all(1) | (rises == -expected).all(1)
    return (is_varied & is_copy) | (has_turns & is_monotone & (len(series) >= 2 * _FEWEST_VALUES))
