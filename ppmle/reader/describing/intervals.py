"""Describes interval censoring by the censoring and truncation that every engine has.

P(a ≤ X ≤ b) is P(X ≥ a), which is censoring at a, times P(X ≤ b | X ≥ a), which is censoring at b
of what is truncated at a.
"""

from dataclasses import replace

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr
from ppmle.description.records import Addend, Censored, Distribution, Truncated
from ppmle.reader.describing.distributions import distribution
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.interval_censoring import interval_ends
from ppmle.reader.spec import Observed


def interval_terms(observed: Observed, translate: Translator) -> list[Addend]:
    """Return addends for the exact rows and for each kind of end, weighted to pick their rows."""
    name = observed.name
    base = distribution(observed.rv.owner.inputs[0], translate)
    values = translate(observed.rv).value
    start, end = interval_ends(observed)
    is_censored = start < end
    has_start = is_censored & np.isfinite(start)
    has_end = is_censored & np.isfinite(end)

    def at(limit: Array, rows: Array, label: str) -> Expr:
        """The other rows have no weight, and repeat one that has, so as to stay finite."""
        return ex.data(np.where(rows, limit, limit[rows.argmax()]).astype(values.dtype), label)

    parts: list[tuple[str, Expr, Distribution, Array]] = []
    if not is_censored.all():
        parts.append((name, translate(observed.rv), base, ~is_censored))
    if has_start.any():
        low = at(start, has_start, f"{name} start")
        parts.append((f"{name} from", low, Censored(base, None, low), has_start))
    if (rows := has_end & ~has_start).any():
        high = at(end, rows, f"{name} open end")
        parts.append((f"{name} below", high, Censored(base, high, None), rows))
    if (rows := has_end & has_start).any():
        high = at(end, rows, f"{name} end")
        beyond = _truncated_at(base, at(start, rows, f"{name} closed start"))
        parts.append((f"{name} to", high, Censored(beyond, high, None), rows))
    return [
        Addend(label, value, family, rows * observed.frequencies)
        for label, value, family, rows in parts
    ]


def _truncated_at(base: Distribution, lower: Expr) -> Truncated:
    """An interval lies within any limits of truncation, so its start replaces the lower one."""
    if isinstance(base, Truncated):
        return replace(base, lower=lower)
    return Truncated(base, lower, None)
