"""Names the outcome of a likelihood that is written for its residuals.

``y - m ~ normal(0, s)`` is ``y ~ normal(m, s)``, provided that each m reads only earlier values of
y, as in an ARMA model. That is tested by moving the data.
"""

from dataclasses import replace

import numpy as np

from ppmle.importers.arrays import as_tensor
from ppmle.importers.draft import Substitution
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.densities import DensityRows
from ppmle.importers.stan.families import FAMILIES
from ppmle.importers.stan.operators import binary
from ppmle.importers.stan.roles import RoleFinder
from ppmle.importers.stan.running import Owner, StanRun
from ppmle.importers.stan.trial_points import is_identity, trial_values
from ppmle.importers.stan.values import StanValue, move, symbolic

# The position of the location among each such family's arguments.
_LOCATIONS = {
    FAMILIES["normal"]: 0,
    FAMILIES["student_t"]: 1,
    FAMILIES["cauchy"]: 0,
    FAMILIES["double_exponential"]: 0,
    FAMILIES["logistic"]: 0,
    FAMILIES["gumbel"]: 0,
    FAMILIES["skew_normal"]: 0,
}


def name_residuals(run: StanRun) -> None:
    """Replace densities of residuals by those of the data, if that names the whole likelihood."""
    if not any(map(_may_be_residuals, run.target)):
        return
    finder = RoleFinder(run, run.target, [], frozenset())
    target = []
    for term in run.target:
        is_of_data = term.rows is not None and term.rows.variate.known is not None
        is_unnamed = not is_of_data and not finder.is_of_parameters(term)
        if not (is_unnamed and run.parameters_in(term.value) and finder.role(term) == "likelihood"):
            target.append(term)
        elif _may_be_residuals(term) and (named := _of_outcome(run, term)) is not None:
            target.append(named)
        else:
            return
    run.target = target


def _may_be_residuals(term: TargetTerm) -> bool:
    rows = term.rows
    if rows is None or rows.kind != "lpdf" or rows.variate.known is not None:
        return False
    return rows.form.wrapper is None and rows.form.family in _LOCATIONS and rows.count > 1


def _of_outcome(run: StanRun, term: TargetTerm) -> TargetTerm | None:
    rows = term.rows
    assert rows is not None
    read = [x for x in run.owners if x.declared.name in rows.variate.reads & run.given.keys()]
    vectors = [x for x in read if x.value.kind != "int" and len(x.value.shape) == 1]
    found = [x for x in (_shifted(run, rows, owner) for owner in vectors) if x is not None]
    if len(found) != 1:
        return None
    (shifted,) = found
    value = replace(term.value, variates=frozenset([shifted.variate.reads]))
    return replace(term, value=value, rows=shifted)


def _shifted(run: StanRun, rows: DensityRows, owner: Owner) -> DensityRows | None:
    """Return the rows as densities of a vector's last elements, if they are their residuals."""
    whole = owner.value
    skipped = whole.known.size - rows.count  # as an autoregression leaves out its first values
    if skipped < 0:
        return None
    residuals = rows.variate
    (before,) = trial_values(run, [residuals], rows.count)
    steps = np.random.default_rng(0).uniform(1, 2, whole.known.size) * (1 + np.abs(whole.known))

    def after_moving(first: int) -> np.ndarray:
        moved = np.where(np.arange(len(steps)) >= first, whole.known + steps, whole.known)
        return trial_values(run, [residuals], rows.count, {whole.tensor: moved})[0]

    for row in {0, rows.count // 2, rows.count - 1}:
        expected = before[:, : row + 1].copy()
        expected[:, row] += steps[skipped + row]
        if not is_identity(after_moving(skipped + row)[:, : row + 1], expected):
            return None
    y = replace(move(lambda xp, x: x[skipped:], whole, "real"), shape=(), lanes=rows.count)
    is_regression = is_identity(after_moving(0), before + steps[skipped:])
    if is_regression and owner.declared.name not in run.frozen:
        fitted = _without(residuals, whole)
    else:
        fitted = binary("-", y, residuals)
    arguments = list(rows.arguments)
    place = _LOCATIONS[rows.form.family]
    arguments[place] = binary("+", arguments[place], fitted)
    return replace(rows, variate=y, arguments=tuple(arguments))


def _without(residuals: StanValue, outcome: StanValue) -> StanValue:
    """Return m from y - m, as a graph that does not read y."""
    at_zero = Substitution({outcome.tensor: as_tensor(np.zeros(outcome.shape))})(residuals.tensor)
    return symbolic(-at_zero, residuals, reads=residuals.reads - outcome.reads)
