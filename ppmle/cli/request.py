"""What a command was asked to work on: a file, its models, and the likelihood's options."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ppmle
from ppmle.cli.files.settings import FileSettings
from ppmle.cli.messages import say_once
from ppmle.cli.model_functions import (
    ModelFunction,
    find_model_function,
    has_own_option,
    limit_names,
    option_for,
    source_path,
)
from ppmle.cli.stan_programs import is_stan, json_column
from ppmle.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pymc as pm

    from ppmle.cli.files.table import DataTable

_NUMERIC_KINDS = "biuf"  # NumPy's codes for booleans, integers and floats


@dataclass(frozen=True)
class ModelRequest:
    """MODEL, FILE and the options that define the likelihood. The file is read when first needed.

    Attributes
    ----------
    names
        Each MODEL, as it was typed.
    file
        A path, or ``-`` for standard input.
    settings
        How to read the file.
    arguments
        Keywords for the models' functions, from ``--formula``, ``--set`` and their like.
    column, fixed, weights, latent, potentials, quadrature
        The options of those names; ``fixed`` is ``--fix``.
    """

    names: tuple[str, ...]
    file: str
    settings: FileSettings
    arguments: dict[str, Any]
    column: str | None
    fixed: dict[str, Any]
    weights: str | None
    latent: str | None
    potentials: str | None
    quadrature: int | None

    @property
    def inputs(self) -> list[Path]:
        """The files that the command reads, and so must not write."""
        sources = [Path(name) if is_stan(name) else source_path(name) for name in self.names]
        return [Path(self.file), *(path for path in sources if path is not None)]

    @cached_property
    def table(self) -> DataTable:
        """The table in the file."""
        from ppmle.cli.files.reading import read_table

        table = read_table(self.file, self.settings)
        say_once("Note", table.notes)
        return table

    def build_models(self) -> dict[str, pm.Model]:
        """Return a model for each name."""
        if any(map(is_stan, self.names)):
            return self._import_programs()
        table = self.table  # first, as a wrong file should not have to wait for PyMC to load
        functions = [find_model_function(name) for name in self.names]
        self._check_choice(functions)
        self._check_arguments(functions)
        models = {}
        try:
            for function in functions:
                models[function.name] = self._build(function)
        except InputError as error:
            prefix = f"{function.name}: " if len(functions) > 1 else ""
            raise InputError(f"{prefix}{error}") from error
        finally:
            say_once("Note", table.notes)  # using a column can add a note about it
        return models

    def _import_programs(self) -> dict[str, pm.Model]:
        """Return the model of each Stan program, for which FILE holds the data as JSON."""
        if not all(map(is_stan, self.names)):
            raise InputError("A Stan program reads JSON, so it can be ranked only with others.")
        if len(set(self.names)) < len(self.names):
            raise InputError("A model is named twice.")
        options = [option_for(name) for name in self.arguments]
        options += ["--column"] if self.column is not None else []
        options += ["The options for reading a table"] if self.settings != FileSettings() else []
        if options:
            raise InputError(f"{options[0]} cannot be used with a Stan program.")
        if self.file == "-":
            raise InputError("Give a Stan program's data as a JSON file, not on standard input.")
        return {name: ppmle.from_stan(Path(name), Path(self.file)) for name in self.names}

    def build_model(self) -> pm.Model:
        """Return the model of a command that takes one."""
        (model,) = self.build_models().values()
        return model

    def likelihood_options(self, model: pm.Model) -> dict[str, Any]:
        """Return those of the options that define a likelihood which were given."""
        options: dict[str, Any] = {}
        if self.fixed:
            options["fixed"] = self.fixed
        if self.weights is not None:
            weights = self.aligned_column(self.weights, model)
            if weights.dtype.kind not in _NUMERIC_KINDS:
                raise InputError(f"The weights in {self.weights!r} must be numbers.")
            options["weights"] = weights
        if self.latent is not None:
            options["latent"] = [name.strip() for name in self.latent.split(",") if name.strip()]
        if self.potentials is not None:
            options["potentials"] = self.potentials
        if self.quadrature is not None:
            options["quadrature"] = self.quadrature
        return options

    def aligned_column(self, name: str, model: pm.Model) -> np.ndarray:
        """Return a column's values in the rows that ``model`` kept."""
        if any(map(is_stan, self.names)):
            return json_column(Path(self.file), name)
        values = self.table[name]
        say_once("Note", self.table.notes)
        rows = ppmle.models.rows_used(model)
        # A user's function may have given a catalogue model rows that are labelled in another way.
        if rows is not None and rows.name == values.index.name:
            values = values.loc[rows]
        missing = values.isna()
        if missing.any():
            place = f"{values.index.name} {missing.idxmax()}"
            raise InputError(f"Column {name!r} needs a value in every row, but {place} has none.")
        return values.to_numpy()

    def _check_choice(self, functions: list[ModelFunction]) -> None:
        """Refuse a model that is named twice, and a ``--column`` that no model would use."""
        if len({function.name for function in functions}) < len(functions):
            raise InputError("A model is named twice.")
        if self.column is not None and all(function.takes_table for function in functions):
            raise InputError(f"--column does not apply: {functions[0].name} is given the table.")

    def _check_arguments(self, functions: list[ModelFunction]) -> None:
        """Refuse an argument that the models do not take, and the lack of one that they need."""
        for name in self.arguments:
            lacking = [function.name for function in functions if not function.takes(name)]
            taken_by_none = len(lacking) == len(functions)
            # Censoring changes what the data mean, so models that are ranked must all have it.
            needed_by_all = name in limit_names()
            if taken_by_none or (lacking and needed_by_all):
                raise InputError(f"{lacking[0]} does not take {option_for(name)}.")
        for function in functions:
            for name, required in function.arguments.items():
                if required and name not in self.arguments:
                    raise InputError(f"{function.name} needs {option_for(name)}.")

    def _build(self, function: ModelFunction) -> pm.Model:
        arguments = {name: value for name, value in self.arguments.items() if function.takes(name)}
        if function.takes_table:
            return function.build(self.table.copy(), arguments)

        # A one-sample model never sees the table, so the columns that it needs are looked up here.
        used_columns = []
        for name, value in arguments.items():
            if isinstance(value, str) and has_own_option(name):
                column = self.table[value]
                arguments[name] = column
                used_columns.append(column.name)
        if self.weights is not None:
            used_columns.append(self.table[self.weights].name)
        return function.build(self._sample_column(used_columns), arguments)

    def _sample_column(self, used_columns: list[Hashable]) -> pd.Series:
        """Return the column that was named, or else the only one that can be meant."""
        from ppmle.cli.files.table import quote_names

        table = self.table
        if self.column is not None:
            return table[self.column]

        unused = {name: values for name, values in table.items() if name not in used_columns}
        # A column of numbers with a bad cell still counts: its error is better than a wrong choice.
        numeric = [name for name in unused if name in table.faults or _has_numbers(unused[name])]
        headed = [name for name in numeric if name not in table.unnamed]
        candidates = headed or numeric or list(unused)
        if len(candidates) != 1:
            choices = quote_names(headed or numeric or table.columns)
            raise InputError(f"Choose a column with --column: {choices}.")
        (name,) = candidates
        if len(unused) > 1:
            table.notes.append(f"Used the column {name!r}.")
        return table[name]


def _has_numbers(values: pd.Series) -> bool:
    return values.dtype.kind in _NUMERIC_KINDS and values.notna().any()
