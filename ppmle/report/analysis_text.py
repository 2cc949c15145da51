"""The printed results of the smaller analyses: tests, profiles, bootstraps and spot checks."""

import numpy as np
import pandas as pd

from ppmle.core.status import Status
from ppmle.records.bootstrap import BootstrapRecord
from ppmle.records.hypotheses import HypothesisRecord
from ppmle.records.profiles import ContourRecord, ProfileRecord
from ppmle.report.numbers import p_value, plain, with_error
from ppmle.report.page import Block, Line, Table

_BIAS_DIGITS = 3
_LOGLIK_DIGITS = 9  # enough to show where two searches differ


def hypothesis_blocks(test: HypothesisRecord) -> list[Block]:
    """Return the report of a test."""
    figures = f"statistic {test.statistic:.6g}   df {test.df}   p {p_value(test.pvalue)}"
    reference = f"Referred to {test.distribution}. {test.note}"
    return [Line(test.name, "title"), Line(figures, indent=2), Line(reference, indent=2)]


def profile_text(profile: ProfileRecord) -> str:
    """Return a profile's estimate and its interval."""
    lower = plain(profile.lower) or "NaN"
    upper = plain(profile.upper) or "NaN"
    text = (
        f"Profile of {profile.name}: estimate {plain(profile.estimate)}\n"
        f"{100 * profile.level:g}% interval from {lower} ({profile.lower_end}) to {upper} "
        f"({profile.upper_end}); cut-off {profile.cutoff:.4g}"
    )
    if len(profile.pieces) == 1:
        return text
    pieces = [f"{plain(low) or 'NaN'} to {plain(high) or 'NaN'}" for low, high in profile.pieces]
    return f"{text}\nIt is in {len(pieces)} pieces: {', '.join(pieces)}"


def contour_text(contour: ContourRecord) -> str:
    """Return what a contour is of."""
    levels = ", ".join(f"{100 * level:g}%" for level in contour.levels)
    return f"Profile contours of {contour.names[0]} and {contour.names[1]}, at {levels}"


def bootstrap_blocks(record: BootstrapRecord, overview: pd.DataFrame) -> list[Block]:
    """Return the report of a bootstrap, given the summary with each element's 95% interval."""
    title = f"{record.kind.capitalize()} bootstrap: {record.replicates:,} replicates"
    counts = np.bincount(record.statuses, minlength=len(Status))
    tally = ", ".join(f"{count:,} {status}" for status, count in zip(Status, counts) if count)
    rows = []
    refusals = []
    for label, row in overview.iterrows():
        estimate, error = with_error(row["estimate"], row["se"])
        limits = [with_error(row[end], row["se"])[0] for end in ("lower", "upper")]
        bias = plain(row["bias"], _BIAS_DIGITS)
        rows.append([label, estimate, bias, error, *limits, row["method"]])
        if row["refusal"]:
            refusals.append(Line(f"{label} has no interval: {row['refusal']}.", "alarm"))
    return [
        Line(f"{title}, seed {record.seed}", "title"),
        Line(f"Fits: {tally}."),
        Table(["", "estimate", "bias", "se", "2.5%", "97.5%", "method"], rows),
        *refusals,
    ]


def spot_check_blocks(table: pd.DataFrame, *, missed_maximum: bool) -> list[Block]:
    """Return the report of replicates that were refitted one at a time."""
    title = f"{len(table)} replicates refitted with find_MAP and scipy"
    wrong = int((~table["agrees"]).sum())
    rows = []
    for index, row in table.iterrows():
        status = row.status if row.refitted == row.status else f"{row.status} / {row.refitted}"
        heights = [plain(x, _LOGLIK_DIGITS) for x in (row.loglik, row.find_map, row.scipy)]
        rows.append([*map(str, index), status, *heights, "yes" if row.agrees else "NO"])
    header = [*table.index.names, "status", "log L", "find_MAP", "scipy", "agree"]
    if wrong:
        headline = Line(f"{title}: {wrong} DISAGREE", "alarm")
    else:
        headline = Line(f"{title}: all agree", "title")
    blocks: list[Block] = [headline, Table(header, rows, ())]
    if missed_maximum:
        blocks.append(Line("A higher maximum was missed. Simulate with more starts=."))
    return blocks
