"""Counts the observations of a likelihood that has no rows, such as a hidden Markov model's."""

from collections.abc import Sequence

import numpy as np

from ppmle.importers.stan.addends import TargetTerm, passes_of
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.sorting import rows_in
from ppmle.importers.stan.values import NO_CELL, StanValue, cells_of


def count_observations(run: StanRun, likelihood: Sequence[TargetTerm]) -> int | None:
    """Return the number of data left of a bar; or else of densities; or else of the data's rows.

    Return None if the Potentials' own rows are the observations, or if there is no telling.
    """
    arrays = {each.name: each.values for each in run.data if each.values.ndim}
    terms = [x for x in likelihood if run.parameters_in(x.value) and x.value.reads & arrays.keys()]
    with_rows = [term for term in terms if _has_rows(term)]
    if len(with_rows) == len(terms):
        return None
    left_of_bar = frozenset().union(*(term.value.variates for term in terms))
    variates = [x for x in run.interpreter.state.variates if x.reads in left_of_bar]
    if variates and all(term.value.variates for term in with_rows):
        cells = np.concatenate([_one_cell_for_each_row(variate) for variate in variates])
        if NO_CELL not in cells:
            return len(np.unique(cells))
    if all(term.rows is not None for term in terms):
        loops = {x.frame.loop for x in terms if x.frame.loop.is_loop}
        passes = sum(len(passes_of([x for x in terms if x.frame.loop is loop])) for loop in loops)
        return passes + sum(rows_in(x).count for x in terms if not x.frame.loop.is_loop)
    read = frozenset().union(*(term.value.reads for term in terms)) & arrays.keys()
    lengths = {len(arrays[name]) for name in read}
    has_vector = any(arrays[name].ndim == 1 for name in read)
    return lengths.pop() if len(lengths) == 1 and has_vector and not with_rows else None


def _has_rows(term: TargetTerm) -> bool:
    if term.frame.loop.is_loop:
        return True
    return bool(term.value.shape) if term.rows is None else term.rows.count > 1


def _one_cell_for_each_row(variate: StanValue) -> np.ndarray:
    """A vector in each of several rows is one observation, and a lone vector counts its length."""
    cells = cells_of(variate)
    if cells.ndim > 1 and len(cells) > 1:
        return cells.reshape(len(cells), -1)[:, :1].ravel()
    return cells.ravel()
