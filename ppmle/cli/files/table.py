"""A data frame whose columns answer to their names as a person would type them."""

import re
import unicodedata
from typing import Any, ClassVar

import pandas as pd

from ppmle.errors import InputError


class _NoColumn(InputError, KeyError):
    """A KeyError too, which ``DataFrame.get`` and its like expect."""

    __str__ = InputError.__str__


class DataTable(pd.DataFrame):
    """The table of a file, indexed by line.

    ``table["body_mass"]`` finds a column headed "Body Mass". A column that could not be read
    stays text, and raises its error only when it is asked for: a spoilt column that no model uses
    stops nothing.

    Attributes
    ----------
    headings
        For each column, every name that the file gives it.
    unnamed
        The columns with an empty heading, as row numbers written by pandas or R have.
    faults
        Why a column could not be read.
    cautions
        What to tell the user if a column is used.
    notes
        What to tell the user: how the file was read, and the cautions so far.
    """

    _metadata: ClassVar = ["headings", "unnamed", "faults", "cautions", "notes"]  # type: ignore[misc]
    headings: dict[str, list[str]]
    unnamed: set[str]
    faults: dict[str, str]
    cautions: dict[str, list[str]]
    notes: list[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.headings, self.unnamed, self.faults, self.cautions, self.notes = {}, set(), {}, {}, []

    @property
    def _constructor(self) -> type:  # copies and selections of rows stay tables
        return DataTable

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self.columns, pd.MultiIndex):
            return super().__getitem__(key)
        if isinstance(key, str):
            key = self._usable(key)
        elif isinstance(key, list) and all(isinstance(name, str) for name in key):
            return super().__getitem__([self._usable(name) for name in key]).set_axis(key, axis=1)
        return super().__getitem__(key)

    def _usable(self, wanted: str) -> str:
        known = {name: self.headings.get(name, [str(name)]) for name in self.columns}
        name = find_column(wanted, known)
        if name in self.faults:
            raise InputError(self.faults[name])
        self.notes.extend(self.cautions.pop(name, []))
        return name


def find_column(wanted: str, headings: dict[str, list[str]]) -> str:
    """Return the one column that ``wanted`` names, exactly or else loosely."""
    found = [name for name, given in headings.items() if wanted == given[0]]
    if not found and wanted in headings:
        return wanted
    key = _loose(wanted)
    found = found or [name for name, given in headings.items() if key in map(_loose, given)]
    if len(found) > 1:
        raise InputError(f"{wanted!r} could mean any of the columns {listed(found)}.")
    if not found:
        raise _NoColumn(f"There is no column {wanted!r}. The columns are {listed(headings)}.")
    return found[0]


def listed(names: Any) -> str:
    """Return names for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:30]) + (f" and {len(quoted) - 30} more" if len(quoted) > 30 else "")


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
