"""The table of a paper: each estimate with its standard error, its interval and a test of zero."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.tables import element_errors
from ppmle.inference.intervals import likelihood_ratio_intervals, normal_intervals


def wald_table(
    fit: FitOutcome, chosen: Selection, level: float, kind: str, groups: Any
) -> pd.DataFrame:
    """Return the table with Wald intervals and z tests, from one kind of covariance."""
    errors = element_errors(fit, chosen, kind, groups)
    return z_table(fit, chosen, errors, normal_intervals(chosen, errors, level))


def z_table(
    fit: FitOutcome, chosen: Selection, errors: Array, limits: pd.DataFrame
) -> pd.DataFrame:
    """Return the table with these errors and limits, and the z tests that the errors give."""
    is_tested = _testable(fit, chosen) & (errors > 0)
    z = chosen.values / np.where(is_tested, errors, np.nan)
    return _table(chosen, errors, limits, z, 2 * ndtr(-np.abs(z)))


def profile_table(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the table with profile intervals and likelihood-ratio tests. A MAP has no tests."""
    from ppmle.inference.hypotheses.likelihood_ratio import lr_test

    limits = likelihood_ratio_intervals(fit, chosen, level)
    roots = np.full(len(limits), np.nan)
    pvalues = np.full(len(limits), np.nan)
    labels = chosen.labels
    is_tested = _testable(fit, chosen) & chosen.profilable & (fit.record.logpost is None)
    for k in np.flatnonzero(is_tested):
        try:
            test = lr_test(fit, [labels[k]], may_simulate=False)
        except InferenceError:  # it cannot be zero, or another parameter then drops out
            continue
        roots[k] = np.sign(chosen.values[k]) * np.sqrt(test.statistic)
        pvalues[k] = test.pvalue
    return _table(chosen, element_errors(fit, chosen), limits, roots, pvalues)


def rstar_table(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the table with the intervals and the tests that r* gives."""
    from ppmle.inference.rstar.analyses import rstar_intervals, signed_rstar

    limits = rstar_intervals(fit, chosen, level)
    roots = np.full(len(limits), np.nan)
    for k in np.flatnonzero(_testable(fit, chosen) & chosen.profilable):
        with suppress(InferenceError):  # it cannot be zero, or r* has no meaning there
            roots[k], _ = signed_rstar(fit, [chosen.labels[k]])
    return _table(chosen, element_errors(fit, chosen), limits, roots, 2 * ndtr(-np.abs(roots)))


def _testable(fit: FitOutcome, chosen: Selection) -> Array:
    """Mark the elements that have zero inside their range."""
    marks = [fit.record.testable]
    for name in chosen.layout.names[len(fit.record.layout.names) :]:
        marks.append(fit.require_model("A table").model.spans_zero(name))
    return np.concatenate(marks)[chosen.positions]


def _table(
    chosen: Selection, errors: Array, limits: pd.DataFrame, statistics: Array, pvalues: Array
) -> pd.DataFrame:
    columns = {
        "estimate": chosen.values,
        "se": errors,
        "lower": limits["lower"].to_numpy(float),
        "upper": limits["upper"].to_numpy(float),
        "statistic": statistics,
        "df": np.where(np.isnan(statistics), np.nan, np.inf),
        "p": pvalues,
    }
    return pd.DataFrame(columns, chosen.labels)
