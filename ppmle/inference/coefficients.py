"""The table of a paper: each estimate with its standard error, its interval and a test of zero."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.covariances.tables import element_degrees, element_errors
from ppmle.inference.intervals import likelihood_ratio_intervals, t_intervals
from ppmle.numerics.satterthwaite import t_of_ratio
from ppmle.numerics.student import two_sided_p


def wald_table(
    fit: FitOutcome, chosen: Selection, level: float, kind: str, groups: Any
) -> pd.DataFrame:
    """Return the table with Wald intervals and tests, from one kind of covariance."""
    errors = element_errors(fit, chosen, kind, groups)
    degrees = element_degrees(fit, chosen, kind)
    return _t_table(fit, chosen, errors, degrees, t_intervals(chosen, errors, degrees, level))


def z_table(
    fit: FitOutcome, chosen: Selection, errors: Array, limits: pd.DataFrame
) -> pd.DataFrame:
    """Return the table with these errors and limits, and the z tests that the errors give."""
    return _t_table(fit, chosen, errors, np.full(len(errors), np.inf), limits)


def _t_table(
    fit: FitOutcome, chosen: Selection, errors: Array, degrees: Array, limits: pd.DataFrame
) -> pd.DataFrame:
    is_tested = _testable(fit, chosen) & (errors > 0)
    t = chosen.values / np.where(is_tested, errors, np.nan)
    return _table(chosen, errors, limits, t, degrees, two_sided_p(t, degrees))


def profile_table(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the table with profile intervals and likelihood-ratio tests. A MAP has no tests."""
    from ppmle.inference.hypotheses.likelihood_ratio import lr_test
    from ppmle.inference.hypotheses.nulls import reads_coefficients, stated_restriction

    limits = likelihood_ratio_intervals(fit, chosen, level)
    roots = np.full(len(limits), np.nan)
    pvalues = np.full(len(limits), np.nan)
    degrees = element_degrees(fit, chosen)
    labels = chosen.labels
    is_tested = _testable(fit, chosen) & chosen.profilable & (fit.record.logpost is None)
    for k in np.flatnonzero(is_tested):
        hypothesis = [labels[k]]
        try:
            if reads_coefficients(fit, hypothesis):
                drop = fit.record.loglik - stated_restriction(fit, hypothesis, "A test").loglik
                size = t_of_ratio(np.maximum(2 * drop, 0.0), degrees[k])
                pvalues[k] = two_sided_p(size, degrees[k])
            else:
                test = lr_test(fit, hypothesis, may_simulate=False)
                size = np.sqrt(test.statistic)
                pvalues[k] = test.pvalue
        except InferenceError:  # it cannot be zero, or another parameter then drops out
            continue
        roots[k] = np.sign(chosen.values[k]) * size
    return _table(chosen, element_errors(fit, chosen), limits, roots, degrees, pvalues)


def rstar_table(fit: FitOutcome, chosen: Selection, level: float) -> pd.DataFrame:
    """Return the table with the intervals and the tests that r* gives."""
    from ppmle.inference.rstar.analyses import rstar_intervals, signed_rstar

    limits = rstar_intervals(fit, chosen, level)
    roots = np.full(len(limits), np.nan)
    for k in np.flatnonzero(_testable(fit, chosen) & chosen.profilable):
        with suppress(InferenceError):  # it cannot be zero, or r* has no meaning there
            roots[k], _ = signed_rstar(fit, [chosen.labels[k]])
    degrees = np.full(len(roots), np.inf)
    errors = element_errors(fit, chosen)
    return _table(chosen, errors, limits, roots, degrees, two_sided_p(roots, degrees))


def _testable(fit: FitOutcome, chosen: Selection) -> Array:
    """Mark the elements that have zero inside their range."""
    marks = [fit.record.testable]
    for name in chosen.layout.names[len(fit.record.layout.names) :]:
        marks.append(fit.require_model("A table").model.spans_zero(name))
    return np.concatenate(marks)[chosen.positions]


def _table(
    chosen: Selection,
    errors: Array,
    limits: pd.DataFrame,
    statistics: Array,
    degrees: Array,
    pvalues: Array,
) -> pd.DataFrame:
    columns = {
        "estimate": chosen.values,
        "se": errors,
        "lower": limits["lower"].to_numpy(float),
        "upper": limits["upper"].to_numpy(float),
        "statistic": statistics,
        "df": np.where(np.isnan(statistics), np.nan, degrees),
        "p": pvalues,
    }
    return pd.DataFrame(columns, chosen.labels)
