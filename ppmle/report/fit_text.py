"""The printed fit: the verdict, the coefficients, -2 log L and the cross-check."""

import math

import numpy as np

from ppmle.core.options import FIRTH, REML
from ppmle.core.status import OK, Status
from ppmle.core.wording import listed
from ppmle.numerics.student import two_sided_p
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.fit import CrossCheck, FitRecord
from ppmle.report import numbers
from ppmle.report.page import Block, Line, Table

_MOST_ROWS = 60  # about a screenful
_LARGEST_FIXED_Z = 1e5  # a larger one would widen its column
_FIRTH_MEANINGS = {
    Status.ok: "a root of the adjusted score",
    Status.boundary: "the estimate is on an edge",
    Status.failed: "no root could be established",
}


def fit_blocks(record: FitRecord, cross_check: CrossCheck | None) -> list[Block]:
    """Return the report of a fit."""
    blocks: list[Block] = [_verdict(record)]
    for finding in record.problems:
        blocks += [Line(finding.text, indent=2), Line(f"Remedy: {finding.remedy}", indent=2)]
    table = _coefficients(record)
    blocks.append(table)
    hidden = len(record.values) - len(table.rows)
    if hidden:
        blocks.append(_what_is_hidden(record, hidden))
    blocks += [_figures(record), *map(Line, record.notes)]
    if cross_check is None:
        blocks.append(Line("scipy cross-check: not run"))
    else:
        text = f"scipy cross-check: {cross_check.message}"
        blocks.append(Line(text, "plain" if cross_check.agrees else "alarm"))
    return blocks


def _verdict(record: FitRecord) -> Line:
    status = record.status
    title = "Maximum likelihood" if record.logpost is None else "Maximum a posteriori"
    if record.estimator == REML:
        title = "REML"
    meaning = status.meaning
    if record.estimator == FIRTH:
        title = "Firth's bias reduction"
        meaning = _FIRTH_MEANINGS.get(status, meaning)
    if status is Status.ok:
        return Line(f"{title}: {status} ({meaning})", "title")
    return Line(f"{title}: {status.upper()} ({meaning})", "alarm")


def _what_is_hidden(record: FitRecord, hidden: int) -> Line:
    text = f"{hidden:,} more {'element is' if hidden == 1 else 'elements are'} in summary()"
    names = record.long_deterministics
    return Line(f"Not shown: {listed(names)}. {text}." if names else f"{text}.")


def _shown(record: FitRecord) -> np.ndarray:
    """Return the elements to print: if they are many, each variable's first and the irregular."""
    candidates = np.flatnonzero(record.in_overview)
    if len(candidates) <= _MOST_ROWS:
        return candidates
    spans = record.layout.spans.values()
    place_in_variable = np.concatenate([np.arange(span.stop - span.start) for span in spans])
    rank = np.where(record.codes == OK, place_in_variable, 0)[candidates]
    return np.sort(candidates[np.argsort(rank, kind="stable")[:_MOST_ROWS]])


def _coefficients(record: FitRecord) -> Table:
    errors = standard_errors(record.root) if record.errors is None else record.errors
    rows = []
    for k in _shown(record):
        value = float(record.values[k])
        error = float(errors[k])
        test = _wald_test(value / error) if record.testable[k] and error > 0 else ["", ""]
        if record.degrees is not None:
            test = _t_test(test, value, error, float(record.degrees[k]))
        label = record.layout.labels[k]
        rows.append([label, *numbers.with_error(value, error), *test, _remark(record, k)])
    tests = ["z", "p"] if record.degrees is None else ["t", "df", "p"]
    return Table(["", "estimate", "SE", *tests, ""], rows, left=(0, 3 + len(tests)))


def _t_test(z_test: list[str], value: float, error: float, degrees: float) -> list[str]:
    """Return the cells of a z test with the degrees of freedom, and the p-value that they give."""
    if not z_test[0]:
        return ["", "", ""]
    p = two_sided_p(np.array(value / error), np.array(degrees))
    return [z_test[0], f"{degrees:.1f}", numbers.p_value(float(p))]


def _wald_test(z: float) -> list[str]:
    if math.isnan(z):
        return ["", ""]
    shown = f"{z:z.2f}" if abs(z) < _LARGEST_FIXED_Z else f"{z:.2g}"
    return [shown, numbers.p_value(math.erfc(abs(z) / math.sqrt(2)))]


def _remark(record: FitRecord, k: int) -> str:
    role = str(record.roles[k])
    if record.codes[k] != OK and role != "fixed":
        return Status.from_code(record.codes[k]).upper()
    return "" if role == "parameter" else role


def _figures(record: FitRecord) -> Line:
    criterion = "REML criterion" if record.estimator == REML else "-2 log L"
    figures = [f"{criterion} {-2 * record.loglik:z.3f}"]
    if record.logpost is not None:
        figures.append(f"log posterior {record.logpost:z.3f}")
    elif record.estimator != FIRTH and record.status not in (Status.failed, Status.no_maximum):
        figures.append(f"AIC {2 * record.df - 2 * record.loglik:z.3f}")
    if record.nobs > 0:
        figures.append(f"n {record.nobs:,.10g}")
    figures.append(f"df {record.df}")
    return Line("   ".join(figures))
