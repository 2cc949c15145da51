"""The variables and calls of a Bambi formula, evaluated in new rows as in the model's own."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ppmle.core.likelihood import Array
from ppmle.errors import InputError

_EXAMPLE_ROWS = 10
_ROUNDING = 1e-9  # relative to a column's largest value
_MOST_NAMED = 5  # levels in a message


@dataclass(frozen=True)
class FormulaColumn:
    """One component of a term, such as ``x``, ``C(g, Sum)`` or ``bs(x, df=4)``.

    Attributes
    ----------
    call, environment
        The call with its remembered state, and what it names outside the table. Both are None for
        a plain variable.
    levels, contrasts
        Those of a factor, with a row of ``contrasts`` for each. A grouping factor has none.
    examples, expected
        A few of the model's rows, in the columns that are read, and the component's values there.
    every_level
        A row for each level of a factor or an indicator that a call makes. Such a call may insist
        on seeing them all.
    """

    name: str
    call: Any
    environment: Any
    levels: pd.Index | None
    contrasts: Array | None
    examples: pd.DataFrame
    expected: Array
    every_level: pd.DataFrame | None

    @classmethod
    def of(cls, component: Any, own: pd.DataFrame, *, grouping: bool = False) -> "FormulaColumn":
        """Copy a component of formulae's, which was evaluated in the table ``own``."""
        call = deepcopy(getattr(component, "call", None))
        environment = None if call is None else _private_environment(component, own)
        read = own[[name for name in own if name in component.var_names]]
        few = np.unique(np.linspace(0, len(own) - 1, _EXAMPLE_ROWS).astype(int))
        levels = None
        contrasts = None
        every_level = None
        if component.kind == "categoric":
            levels = pd.Index(component.levels, dtype=object)
            if not grouping:
                contrasts = np.array(component.contrast_matrix.matrix, float)
            raw = np.asarray(_unboxed(component._intermediate_data), object)
            codes = levels.get_indexer(raw)
            expected = codes[few]
            if call is not None:
                every_level = read.iloc[np.unique(codes, return_index=True)[1]].copy()
        else:
            values = np.array(component.value, float).reshape(len(own), -1)
            expected = values[few]
            if call is not None and np.isin(values, (0, 1)).all():
                every_level = read.iloc[np.unique(values, return_index=True, axis=0)[1]].copy()
        examples = read.iloc[few].copy()
        name = component.name
        return cls(name, call, environment, levels, contrasts, examples, expected, every_level)

    def matrix(self, table: pd.DataFrame) -> Array:
        """Return the component's columns (rows, c) of the design."""
        if self.contrasts is not None:
            return self.contrasts[self.codes(table, "Use one of the levels that were fitted.")]
        self._require_row_by_row()
        numbers = self._numbers(table)
        if not np.isfinite(numbers).all():
            raise InputError(f"{self.name} is not a finite number in every new row.")
        return numbers

    def codes(self, table: pd.DataFrame, remedy: str) -> Array:
        """Return the position of each row's level among those of the model's own data."""
        assert self.levels is not None
        self._require_row_by_row()
        labels = self._labels(table)
        codes = self.levels.get_indexer(labels)
        if (codes < 0).any():
            unseen = list(dict.fromkeys(labels[codes < 0]))[:_MOST_NAMED]
            raise InputError(
                f"{self.name} has levels that the model's data did not: {unseen}. {remedy}"
            )
        return codes

    def _values(self, table: pd.DataFrame) -> Any:
        rows = complete_columns(table, list(self.examples), self.name)
        try:
            return _unboxed(self._evaluate(rows))
        except InputError:
            if self.every_level is None:
                raise
        padded = pd.concat([rows, self.every_level], ignore_index=True)
        return np.asarray(_unboxed(self._evaluate(padded)))[: len(table)]

    def _labels(self, table: pd.DataFrame) -> Array:
        return np.asarray(self._values(table), object)

    def _numbers(self, table: pd.DataFrame) -> Array:
        found = self._values(table)
        if hasattr(found, "set_size"):  # an offset, which may be one number
            found.set_size(len(table))
            found = found.eval()
        try:
            numbers = np.array(found, float)
        except (TypeError, ValueError):
            raise InputError(f"{self.name} must be numbers, as in the model's data.") from None
        if numbers.shape[:1] != (len(table),):
            raise InputError(f"{self.name} does not have a value for each new row.")
        return numbers.reshape(len(table), -1)

    def _evaluate(self, rows: pd.DataFrame) -> Any:
        if self.call is None:
            return rows.iloc[:, 0]
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")  # a value that is no number is refused later
                return self.call.eval(rows, self.environment)
        except Exception as error:  # the call may be to any function
            raise InputError(f"{self.name} cannot be evaluated in the new rows: {error}") from None

    def _require_row_by_row(self) -> None:
        """Refuse a call such as ``I(x - x.mean())``, which means something else in new rows."""
        if self.call is None:
            return
        every = np.arange(len(self.examples))
        with suppress(InputError):
            if all(self._is_reproduced(some) for some in (every, *every[:, None])):
                return
        raise InputError(
            f"The term {self.name} reads the whole of a column, or an array outside the table, so "
            "it would mean something else in new rows. Use center(x) or scale(x), which remember "
            "their numbers, or compute the column beforehand."
        )

    def _is_reproduced(self, positions: Array) -> bool:
        rows = self.examples.iloc[positions]
        expected = self.expected[positions]
        if self.levels is not None:
            return np.array_equal(self.levels.get_indexer(self._labels(rows)), expected)
        found = self._numbers(rows)
        allowed = _ROUNDING * np.abs(self.expected).max(0)
        return found.shape == expected.shape and bool((np.abs(found - expected) <= allowed).all())


def complete_columns(table: pd.DataFrame, names: Sequence[Hashable], reader: str) -> pd.DataFrame:
    """Return the columns that ``reader`` needs, each of which must have a value in every row."""
    for name in names:
        if name not in table:
            raise InputError(f"The new rows have no column {name!r}, which {reader} needs.")
        if table[name].isna().any():
            raise InputError(f"The column {name!r} must have a value in every new row.")
    return table[list(names)].reset_index(drop=True)


def term_matrix(columns: Sequence[FormulaColumn], table: pd.DataFrame) -> Array:
    """Return every product of the components' columns, those of the last varying fastest."""
    product = np.ones((len(table), 1))
    for column in columns:
        product = (product[:, :, None] * column.matrix(table)[:, None]).reshape(len(table), -1)
    return product


def _unboxed(values: Any) -> Any:
    """Return the labels that ``C`` has wrapped together with their coding."""
    return values.data if hasattr(values, "contrast") else values


def _private_environment(component: Any, own: pd.DataFrame) -> Any:
    """Copy what a call names in the user's scope. A column's namesake must not stand for it."""
    from formulae.environment import Environment

    scope = component.env.namespace
    kept = {}
    for name in _names_in(component.call):
        if name in scope and (name not in own or callable(scope[name])):
            is_data = isinstance(scope[name], np.ndarray | pd.Series | list | dict)
            kept[name] = deepcopy(scope[name]) if is_data else scope[name]
    cloudpickle.dumps(kept)  # a fit must stay picklable, so whatever is not raises here
    return Environment([kept])


def _names_in(expression: Any) -> Iterator[str]:
    """Yield the variables, functions and modules that part of a call looks up."""
    if hasattr(expression, "callee"):
        yield expression.callee.split(".")[0]
    elif hasattr(expression, "name"):
        yield expression.name
    for part in (*getattr(expression, "args", ()), *getattr(expression, "kwargs", {}).values()):
        yield from _names_in(part)
