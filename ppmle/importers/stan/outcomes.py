"""Gathers the densities of each data variable into observed variables."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pymc as pm

from ppmle.importers.arrays import as_tensor
from ppmle.importers.draft import Draft, DraftVariable
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.densities import DensityRows, Form
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.sorting import SortedTarget, joined_arguments, rows_in, shaped
from ppmle.importers.stan.values import NO_CELL, Names, cells_of

_SIDES = {"lcdf": "lower", "lccdf": "upper"}


def adopt_censored_rows(found: SortedTarget, run: StanRun) -> None:
    """Give each outcome the tails that stand for some of its rows.

    Those are in another branch of the same loop, or are all there is of a data variable: a limit
    of detection, say, or a list of censoring times. They have the outcome's family.
    """
    loose = [name for name, own in found.outcomes.items() if all(map(_is_tail, own))]
    waiting = [x for name in loose for x in found.outcomes.pop(name)]
    waiting += [x for x in found.others if _is_tail(x) and (rows_in(x).weights == 1).all()]
    found.others = [x for x in found.others if all(x is not other for other in waiting)]
    for addend in waiting:
        rows = rows_in(addend)
        alike = [
            (name, x)
            for name, own in found.outcomes.items()
            for x in own
            if rows_in(x).form == rows.form and not _is_tail(x)
        ]
        beside = {name for name, x in alike if x.frame.loop is addend.frame.loop and x.selected_by}
        is_datum = rows.variate.reads or rows.variate.cells is not None
        names = beside if beside and addend.selected_by else {name for name, _ in alike}
        is_plain = rows.variate.known is not None and run.parameters_in(*rows.arguments)
        if is_plain and len(names) == 1 and (is_datum or (beside and addend.selected_by)):
            found.outcomes[min(names)].append(addend)
        else:
            found.others.append(addend)


def _is_tail(addend: TargetTerm) -> bool:
    return addend.rows is not None and addend.rows.kind != "lpdf"


def is_whole(own: Sequence[TargetTerm], roots: Names) -> bool:
    """Whether each of an outcome's densities and tails is all that is said about its row.

    They are not if the outcome's own value chooses between families, or if a tail multiplies a
    row's density, as in a skew-normal that is written out.
    """
    if len({rows_in(x).form for x in own if x.selected_by & roots}) > 1:
        return False
    tails = [x for x in own if _is_tail(x)]
    densities = [x for x in own if not _is_tail(x)]
    return not any(_share_a_row(tail, density) for tail in tails for density in densities)


def _share_a_row(a: TargetTerm, b: TargetTerm) -> bool:
    loop = a.frame.loop
    if loop.is_loop and loop is b.frame.loop:
        return bool(np.isin(a.frame.within(loop), b.frame.within(loop)).any())
    cells = cells_of(rows_in(a).variate)
    return bool(np.isin(cells[cells != NO_CELL], cells_of(rows_in(b).variate)).any())


def observe(
    draft: Draft, run: StanRun, name: str, own: Sequence[TargetTerm], outcomes: Names
) -> None:
    """Add an observed variable for each family that a data variable's rows have."""
    by_form: dict[tuple[Form, object], list[TargetTerm]] = defaultdict(list)
    for addend in own:
        rows = rows_in(addend)
        by_form[rows.form, tuple(x.shape for x in (rows.variate, *rows.arguments))].append(addend)
    for addends in by_form.values():
        draft.variables.append(_observed(draft.unused_name(name), run, addends, outcomes))


def _observed(name: str, run: StanRun, own: Sequence[TargetTerm], outcomes: Names) -> DraftVariable:
    every = [_repeated(rows_in(addend)) for addend in own]
    form = every[0].form
    order = _order(run, own, every)
    values = np.concatenate([rows.variate.known for rows in every])[order]
    kinds = np.concatenate([[rows.kind] * rows.count for rows in every])[order]
    shape = _shape(run, every, order)
    arguments = joined_arguments(every, order)
    tensors = [shaped(argument, shape) for argument in arguments]
    if form.family.support is None:
        values = values + (kinds == "lccdf")  # a count is censored at the least that it may be
    sides = [kind for kind in _SIDES if (kinds == kind).any()]
    if sides:
        form = form.bounded(pm.Censored, [_SIDES[kind] for kind in sides])
        tensors += [_limits(values, kinds, kind, shape) for kind in sides]
    observed = (values - form.family.first).reshape((*shape, *values.shape[1:]))
    law = form.law(iter(tensors))
    options = {"observed": observed}
    if law.family in (pm.OrderedLogistic, pm.OrderedProbit):
        options["compute_p"] = False
    reads_outcome = any(argument.reads & outcomes for argument in arguments)
    return DraftVariable(name, law, options=options, marks={"reads_outcome": reads_outcome})


def _repeated(rows: DensityRows) -> DensityRows:
    """Return each row as many times as its weight says."""
    if (rows.weights == 1).all():
        return rows
    return rows.take(np.repeat(np.arange(rows.count), rows.weights.astype(int)))


def _first_cells(every: Sequence[DensityRows]) -> np.ndarray:
    return np.concatenate([cells_of(x.variate).reshape(x.count, -1)[:, 0] for x in every])


def _order(run: StanRun, own: Sequence[TargetTerm], every: Sequence[DensityRows]) -> np.ndarray:
    """Return the order of the rows in the data: that of their cells, or else of a loop's passes."""
    cells = _first_cells(every)
    if len(np.unique(run.owners_of(cells))) == 1:
        return np.argsort(cells, kind="stable")
    loop = own[0].frame.loop
    if all(x.frame.loop is loop and rows.count == x.frame.count for x, rows in zip(own, every)):
        return np.argsort(np.concatenate([x.frame.within(loop) for x in own]), kind="stable")
    return np.arange(len(cells))


def _shape(run: StanRun, every: Sequence[DensityRows], order: np.ndarray) -> tuple[int, ...]:
    """Return the shape of the rows: the data variable's, if they are just its elements."""
    cells = np.concatenate([cells_of(rows.variate) for rows in every])[order]
    owner = run.owners[run.owners_of(cells.ravel()[0])]
    shape = owner.declared.shape
    rank = len(shape) - (cells.ndim - 1)
    is_variable = np.array_equal(cells.ravel(), owner.value.cells.ravel())
    return shape[:rank] if is_variable and shape[rank:] == cells.shape[1:] else (len(cells),)


def _limits(values: np.ndarray, kinds: np.ndarray, kind: str, shape: tuple[int, ...]) -> object:
    """Return where each row is censored on one side.

    A limit that all the censored rows share, and no other row reaches, is every row's.
    """
    sign = 1 if kind == "lccdf" else -1
    is_censored = kinds == kind
    limits = np.unique(values[is_censored])
    if len(limits) == 1 and (sign * values[~is_censored] < sign * limits[0]).all():
        return as_tensor(limits[0])
    return as_tensor(np.where(is_censored, values, sign * np.inf).reshape(shape))
