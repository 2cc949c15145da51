"""A finished fit with further quantities, or with fewer. Its maximum stays as it was."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.errors import InputError
from ppmle.fitting.estimands import Estimands
from ppmle.fitting.outcome import FitOutcome
from ppmle.records.fit import FitRecord


def with_derived(fit: FitOutcome, functions: Mapping[str, Any]) -> FitOutcome:
    """Return the fit of the same model with a Deterministic for each function."""
    if not functions:
        raise InputError('derive needs a named function, as in ratio=lambda p: p["a"] / p["b"].')
    earlier = fit.require_model("derive")
    model = earlier.model.with_derived(functions)
    maximum = earlier.of(model)
    record = fit.record
    # The earlier elements keep their recorded figures, which a loaded fit finds only to rounding.
    added = np.s_[record.layout.size :]
    values = np.r_[record.values, maximum.reported.values[added]]
    codes = np.r_[record.codes, maximum.reported.codes[added]].astype(record.codes.dtype)
    maximum = replace(maximum, saved=replace(maximum.reported, values=values, codes=codes))
    root, errors = maximum.recorded_covariance()
    names = model.reported[len(record.layout.names) :]
    extended = replace(
        record,
        layout=maximum.reported.layout,
        values=values,
        roles=Estimands(model, model.reported).roles,
        codes=codes,
        root=root,
        errors=errors,
        degrees=maximum.element_degrees(),
        testable=np.concatenate([record.testable, *map(model.spans_zero, names)]),
        other_values=maximum.reported_at(np.vstack([maximum.u, maximum.others]))[1:],
    )
    return replace(fit, record=extended, maximum=maximum)


def without_variables(record: FitRecord, names: Sequence[str]) -> FitRecord:
    """Return the record less some of its variables."""
    others = [name for name in record.layout.names if name not in names]
    kept = record.layout.select(others)
    return replace(
        record,
        layout=record.layout.subset(others),
        values=record.values[kept],
        roles=record.roles[kept],
        codes=record.codes[kept],
        root=record.root[kept],
        errors=None if record.errors is None else record.errors[kept],
        degrees=None if record.degrees is None else record.degrees[kept],
        testable=record.testable[kept],
        other_values=record.other_values[:, kept],
    )
