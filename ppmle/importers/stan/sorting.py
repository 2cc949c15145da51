"""Sorts the addends of ``target`` by the variable that stands left of the bar."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pymc as pm
from pytensor.graph.basic import equal_computations

from ppmle.importers.arrays import evaluate
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.densities import DensityRows
from ppmle.importers.stan.operators import binary
from ppmle.importers.stan.running import Owner, StanRun
from ppmle.importers.stan.trial_points import arbitrary_point, is_identity, trial_values
from ppmle.importers.stan.values import (
    Lanes,
    Names,
    StanValue,
    cells_of,
    compute,
    join_lanes,
    literal,
    take_lanes,
)

_UNIT_SUM = 1e-12  # in the logarithm: weights that sum to one do so to within rounding
_MOST_REPEATS = 1_000_000  # of a censored row that is multiplied by a count


@dataclass
class SortedTarget:
    """The densities of each parameter and of each data variable, and everything else.

    ``roots`` holds, for each of the latter, the data that it is made from.
    """

    priors: dict[str, list[TargetTerm]] = field(default_factory=lambda: defaultdict(list))
    outcomes: dict[str, list[TargetTerm]] = field(default_factory=lambda: defaultdict(list))
    roots: dict[str, Names] = field(default_factory=dict)
    others: list[TargetTerm] = field(default_factory=list)


def rows_in(addend: TargetTerm) -> DensityRows:
    assert addend.rows is not None
    return addend.rows


def sort_target(run: StanRun) -> SortedTarget:
    """Give each row of each density to the variable that it is a density of."""
    found = SortedTarget()
    target = [_whole_unless_a_sum(run, addend) for addend in _without_zeros(run)]
    for addend in _with_truncations(target):
        if addend.rows is None:
            found.others.append(addend)
            continue
        rows = addend.rows
        if not rows.count:
            continue
        cells = cells_of(rows.variate).reshape(rows.count, -1)
        owners = run.owners_of(cells)
        owners = np.where((owners == owners[:, :1]).all(1), owners[:, 0], -1)
        for number in np.unique(owners[rows.weights != 0]):
            own = _part(addend, np.flatnonzero((owners == number) & (rows.weights != 0)))
            _file(found, run, own, None if number < 0 else run.owners[number])
    return found


def _file(found: SortedTarget, run: StanRun, addend: TargetTerm, owner: Owner | None) -> None:
    rows = rows_in(addend)
    weights = rows.weights
    is_once = bool((weights == 1).all())
    if owner is not None and owner.declared.name in run.parameters:
        is_prior = is_once and rows.kind == "lpdf"
        (found.priors[owner.declared.name] if is_prior else found.others).append(addend)
        return
    if owner is not None:
        known = owner.value.known.ravel()[rows.variate.cells - owner.start]
        rows = replace(rows, variate=replace(rows.variate, known=known))
        name, roots = owner.declared.name, owner.value.reads
    else:
        roots = rows.variate.reads
        name = _name_of(run, rows.variate)
    is_datum = rows.variate.known is not None and (owner is not None or bool(roots))
    is_count = (weights > 0).all() and not (weights % 1).any() and weights.sum() <= _MOST_REPEATS
    is_tail = rows.kind != "lpdf"
    if not is_datum or not (is_once or (is_tail and is_count)):
        found.others.append(addend)
    elif is_tail and not run.parameters_in(*rows.arguments):
        found.others.append(addend)  # the constant that renormalises a prior
    else:
        found.outcomes[name].append(replace(addend, rows=rows))
        found.roots[name] = roots


def _name_of(run: StanRun, variate: StanValue) -> str:
    """Name a function of the data, which may give back the very numbers of one variable."""
    name = "_".join(sorted(variate.reads))
    is_same = name in run.given and np.array_equal(run.given[name].ravel(), variate.known)
    return name if is_same else f"{name}_transformed"


def _part(addend: TargetTerm, chosen: np.ndarray) -> TargetTerm:
    """Return some of the rows of a density, as an addend."""
    whole = rows_in(addend)
    if len(chosen) == whole.count:
        return addend
    rows = whole.take(chosen)
    frame = Lanes(addend.frame, chosen // (whole.count // addend.frame.count))
    return replace(addend, value=rows.weighted_values(), frame=frame, rows=rows)


def _whole_unless_a_sum(run: StanRun, addend: TargetTerm) -> TargetTerm:
    """Take away the rows of a density of a whole vector, unless it is the sum of theirs."""
    rows = addend.rows
    if rows is None or not rows.is_split:
        return addend
    lanes = addend.frame.count
    by_lane = compute(
        lambda xp, x: x.reshape((lanes, -1)).sum(-1), [rows.weighted_values()], "real"
    )
    whole, summed = trial_values(run, [addend.value, by_lane], lanes)
    return addend if is_identity(whole, summed) else replace(addend, rows=None)


def _without_zeros(run: StanRun) -> list[TargetTerm]:
    """Return the target without the normalisers of mixtures whose weights already sum to one."""
    normalisers = [addend for addend in run.target if addend.purpose == "normaliser"]
    if not normalisers:
        return run.target
    graphs = [addend.value.tensor for addend in normalisers]
    values = evaluate(graphs, run.placeholders() | arbitrary_point(run))
    zeros = {id(x) for x, value in zip(normalisers, values) if np.all(np.abs(value) < _UNIT_SUM)}
    return [addend for addend in run.target if id(addend) not in zeros]


def _with_truncations(target: Sequence[TargetTerm]) -> list[TargetTerm]:
    """Fold each tail that is subtracted from its own density into a truncated distribution."""
    addends = dict(enumerate(target))
    tails = [i for i, x in addends.items() if x.rows and x.rows.kind != "lpdf"]
    tails = [i for i in tails if (rows_in(addends[i]).weights < 0).all()]
    for i, j in product(tails, range(len(target))):
        if i not in addends or j not in addends or not _normalises(addends[i], addends[j]):
            continue
        tail, rows = rows_in(addends.pop(i)), rows_in(addends[j])
        side = "lower" if tail.kind == "lccdf" else "upper"
        bound = tail.variate.before_spread or tail.variate
        if side == "lower" and rows.form.family.support is None:
            bound = binary("+", bound, literal(1))  # a count's lccdf leaves out the bound itself
        form = rows.form.bounded(pm.Truncated, [side])
        rows = replace(rows, form=form, arguments=(*rows.arguments, bound))
        value = rows.log_values()
        frame = Lanes(
            addends[j].frame, np.arange(rows.count) // (rows.count // addends[j].frame.count)
        )
        addends[j] = replace(addends[j], rows=rows, value=value, frame=frame)
    return list(addends.values())


def _normalises(subtracted: TargetTerm, addend: TargetTerm) -> bool:
    tail, rows = rows_in(subtracted), addend.rows
    if rows is None or rows.kind != "lpdf" or rows.form != tail.form or (rows.weights != 1).any():
        return False
    is_each = subtracted.frame is addend.frame and np.array_equal(tail.weights, -rows.weights)
    is_all = tail.count == 1 and tail.weights[0] == -rows.count
    y, bound = rows.variate.known, tail.variate.known
    if not (is_each or is_all) or y is None or bound is None:
        return False
    is_strict = rows.form.family.support is None
    is_within = y <= bound if tail.kind == "lcdf" else y > bound if is_strict else y >= bound
    graphs = [[x.tensor for x in each.arguments] for each in (tail, rows)]
    return bool(is_within.all()) and equal_computations(*graphs)


def joined_arguments(every: Sequence[DensityRows], order: np.ndarray) -> list[StanValue]:
    """Return the arguments of several sets of rows of one form, with their rows in this order."""
    counts = [rows.count for rows in every]
    joined = []
    for values in zip(*(rows.arguments for rows in every)):
        values = tuple(value.before_spread or value for value in values)
        first = values[0]
        is_shared = all(
            x.lanes is None and equal_computations([x.tensor], [first.tensor]) for x in values
        )
        whole = first if is_shared or len(values) == 1 else join_lanes(values, counts)
        joined.append(take_lanes(whole, order))
    return joined


def shaped(value: StanValue, shape: tuple[int, ...]) -> object:
    """Return an argument's tensor, with its rows in a variable's shape."""
    if value.lanes is None or len(shape) == 1:
        return value.tensor
    return value.tensor.reshape((*shape, *value.shape), ndim=len(shape) + len(value.shape))
