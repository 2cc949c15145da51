"""The Wald test: by how many standard errors the estimates are from the null."""

from itertools import compress
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from ppmle.core.arguments import read_numbers
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.maximum import along_every_column
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference.covariances.tables import element_degrees, element_root, require_few
from ppmle.inference.hypotheses.comparable import null_and_full, require_testable
from ppmle.inference.hypotheses.dropping_out import (
    dropped_out,
    onto_hypothesis,
    require_none_dropped,
)
from ppmle.inference.hypotheses.nulls import embedded, stated_values
from ppmle.numerics.satterthwaite import pooled_degrees
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.hypotheses import HypothesisRecord

_REDUNDANT = 1e-7  # a singular value of the correlations' root that counts as zero
_INCONSISTENT = 1e-4  # in standard errors: how far redundant restrictions may disagree


def quadratic_form_test(name: str, gap: Array, root: Array) -> HypothesisRecord:
    """Test that ``gap`` is zero, given a root of its covariance. Redundant rows count once."""
    errors = standard_errors(root)
    errors = np.where(errors > 0, errors, 1.0)
    vectors, sizes, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    vectors = vectors[:, sizes > _REDUNDANT]
    sizes = sizes[sizes > _REDUNDANT]
    z = gap / errors
    unexplained = np.abs(z - vectors @ (z @ vectors)).max()
    if not sizes.size or unexplained > _INCONSISTENT * (1 + np.abs(z).max()):
        raise InferenceError(
            "The covariance of what is tested is singular: the restrictions are at odds with each "
            "other, or outnumber the parameters or the clusters. Test fewer of them."
        )
    statistic = float(((z @ vectors / sizes) ** 2).sum())
    df = len(sizes)
    return HypothesisRecord(name, statistic, df, float(chdtrc(df, statistic)), f"chi-squared({df})")


def wald_test(fit: FitOutcome, other: Any, kind: str, groups: Any, matrix: Any) -> HypothesisRecord:
    """Test a stated hypothesis, or the smaller of two fits; or ``matrix`` times either."""
    what = "A Wald test"
    require_testable(fit, what)
    hypothesis = other
    if isinstance(other, FitOutcome):
        null, fit = null_and_full(fit, other, what)
        _, hypothesis = embedded(null, fit.require_model(what).model, what)
    chosen, values = stated_values(fit, hypothesis)
    require_few(fit, chosen, what)
    root = element_root(fit, chosen, kind, groups)
    contrasts = _read_matrix(matrix, chosen.labels)
    used = np.asarray(contrasts.any(0))
    chosen.require_all(np.isfinite(root).all(-1) | ~used, what)
    if fit.maximum is not None:
        places = list(compress(chosen.places, used))
        view = fit.maximum.focused(places)
        targets = [view.model.element(*place) for place in places]
        null_point = onto_hypothesis(view, targets, contrasts[:, used], values[used])
        require_none_dropped(view.model, dropped_out(view, null_point), what)
    gap = contrasts[:, used] @ (chosen.values - values)[used]
    name = f"Wald test ({kind} covariance)"
    carried = contrasts[:, used] @ root[used]
    test = quadratic_form_test(name, gap, carried)
    degrees = element_degrees(fit, chosen, kind)[used]
    if np.isinf(degrees).any():
        return test
    denominator = degrees[0] if len(degrees) == 1 else _denominator(fit, carried, test.df)
    statistic = test.statistic / test.df
    pvalue = float(fdtrc(test.df, denominator, statistic))
    return HypothesisRecord(name, statistic, test.df, pvalue, f"F({test.df}, {denominator:.4g})")


def _denominator(fit: FitOutcome, carried: Array, rank: int) -> float:
    """Return Satterthwaite's degrees of freedom for contrasts with this root, as lmerTest does."""
    maximum = fit.require_model("An F test of several coefficients")
    independent = np.linalg.svd(carried, full_matrices=False)[2][:rank]
    slopes = along_every_column(independent, maximum.solution.root[0])
    return float(pooled_degrees(maximum.degrees(slopes)))


def _read_matrix(matrix: Any, labels: list[str]) -> Array:
    if matrix is None:
        return np.eye(len(labels))
    numbers = read_numbers(matrix, "matrix")
    if np.ndim(matrix) not in (1, 2) or np.shape(matrix)[-1] != len(labels):
        raise InputError(f"matrix needs a column for each of {', '.join(labels)}.")
    return numbers.reshape(-1, len(labels))
