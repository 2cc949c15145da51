"""The printed fit: the verdict, the coefficients, -2 log L and the cross-check."""

import math

import numpy as np

from ppmle.core.status import OK, Status
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.fit import FitRecord
from ppmle.report import numbers
from ppmle.report.page import Block, Line, Table

_MOST_ROWS = 60


def coefficient_table(record: FitRecord) -> Table:
    errors, rows = standard_errors(record.root), []
    shown = np.arange(len(errors))
    if len(shown) > _MOST_ROWS:  # each variable's first elements, and those with a problem
        rank = np.concatenate([np.arange(s.stop - s.start) for s in record.layout.spans.values()])
        shown = np.sort(np.argsort(rank * (record.codes == OK), kind="stable")[:_MOST_ROWS])
    for k in shown:
        value, se = float(record.values[k]), float(errors[k])
        z = value / se if record.testable[k] and se > 0 else math.nan
        remark = str(record.roles[k]) if record.roles[k] != "parameter" else ""
        if record.codes[k] != OK and record.roles[k] != "fixed":
            remark = Status.from_code(record.codes[k]).upper()
        tests = (
            ["", ""]
            if math.isnan(z)
            else [
                f"{z:z.2f}" if abs(z) < 1e5 else f"{z:.2g}",
                numbers.p_value(math.erfc(abs(z) / math.sqrt(2))),
            ]
        )
        rows.append([record.layout.labels[k], *numbers.with_error(value, se), *tests, remark])
    return Table(["", "estimate", "SE", "z", "p", ""], rows, left=(0, 5))


def fit_blocks(record: FitRecord, check: str | None, agrees: bool) -> list[Block]:
    """Return the report; ``check`` is the cross-check's message, or None if it was not run."""
    status, regular = record.status, record.status is Status.ok
    title = "Maximum likelihood" if record.logpost is None else "Maximum a posteriori"
    verdict = f"{title}: {status if regular else status.upper()} ({status.meaning})"
    blocks: list[Block] = [Line(verdict, "title" if regular else "alarm")]
    for finding in record.problems:
        blocks += [Line(finding.text, indent=2), Line(f"Remedy: {finding.remedy}", indent=2)]
    blocks.append(table := coefficient_table(record))
    if (hidden := len(record.values) - len(table.rows)) > 0:
        blocks.append(Line(f"{hidden:,} more elements are in summary()."))
    figures = [f"-2 log L {-2 * record.loglik:z.3f}"]
    if record.logpost is not None:
        figures.append(f"log posterior {record.logpost:z.3f}")
    elif status not in (Status.failed, Status.no_maximum):
        figures.append(f"AIC {2 * record.df - 2 * record.loglik:z.3f}")
    figures += [f"n {record.nobs:,.10g}"] * (record.nobs > 0) + [f"df {record.df}"]
    blocks += [Line("   ".join(figures)), *map(Line, record.notes)]
    blocks.append(Line(f"scipy cross-check: {check or 'not run'}", "plain" if agrees else "alarm"))
    return blocks
