"""Models built from a file, as the command line describes them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ppmle
from ppmle.cli.definitions import Definition, find_definition, source_path
from ppmle.cli.files.settings import Settings
from ppmle.cli.outcome import say_once
from ppmle.errors import InputError


@dataclass(frozen=True)
class Task:
    """MODEL, FILE and the options that define the likelihood, read when first needed."""

    names: tuple[str, ...]
    file: str
    settings: Settings
    arguments: dict[str, Any]
    column: str | None
    fixed: dict[str, Any]
    weights: str | None
    latent: str | None
    potentials: str | None

    @property
    def inputs(self) -> list[Path]:
        """The files that the command reads, and so must not write."""
        sources = (source_path(name) for name in self.names)
        return [Path(self.file), *(path for path in sources if path)]

    @cached_property
    def table(self) -> Any:
        from ppmle.cli.files.reading import read_table

        table = read_table(self.file, self.settings)
        say_once("Note", table.notes)
        return table

    def models(self) -> dict[str, Any]:
        """Return a ``pm.Model`` for each name."""
        table = self.table  # first, as a wrong file should not have to wait for PyMC to load
        definitions = [find_definition(name) for name in self.names]
        self._check_arguments(definitions)
        try:
            models = {}
            for definition in definitions:
                models[definition.name] = self._build(definition)
            return models
        except InputError as error:
            raise InputError(f"{definition.name}: {error}" if definitions[1:] else error) from error
        finally:
            say_once("Note", table.notes)

    def model(self) -> Any:
        """Return the model of a command that takes one."""
        (model,) = self.models().values()
        return model

    def likelihood(self, model: Any) -> dict[str, Any]:
        """Return those of ``fixed``, ``weights``, ``latent`` and ``potentials`` that were given."""
        options: dict[str, Any] = {}
        if self.fixed:
            options["fixed"] = self.fixed
        if self.weights is not None:
            options["weights"] = self.beside(model, self.weights)
            if options["weights"].dtype.kind not in "biuf":
                raise InputError(f"The weights in {self.weights!r} must be numbers.")
        if self.latent is not None:
            options["latent"] = [name.strip() for name in self.latent.split(",") if name.strip()]
        if self.potentials is not None:
            options["potentials"] = self.potentials
        return options

    def beside(self, model: Any, name: str) -> Any:
        """Return a column's values in the rows that ``model`` kept."""
        values = self.table[name]
        say_once("Note", self.table.notes)
        rows = ppmle.models.rows_used(model)
        if rows is not None and rows.name == values.index.name:
            values = values.loc[rows]
        if values.isna().any():
            place = f"{values.index.name} {values.isna().idxmax()}"
            raise InputError(f"Column {name!r} needs a value in every row, but {place} has none.")
        return values.to_numpy()

    def _check_arguments(self, definitions: list[Definition]) -> None:
        if len({definition.name for definition in definitions}) < len(definitions):
            raise InputError("A model is named twice.")
        if self.column is not None and all(d.takes_table for d in definitions):
            raise InputError(f"--column does not apply: {definitions[0].name} is given the table.")
        for name in self.arguments:
            lacking = [d.name for d in definitions if not d.takes(name)]
            # Censoring changes what the data mean, so models that are ranked must all have it.
            needed_by_all = name in ppmle.models.Limits.__annotations__
            if len(lacking) == len(definitions) or (lacking and needed_by_all):
                raise InputError(f"{lacking[0]} does not take {flag(name)}.")
        for definition in definitions:
            for name, required in definition.arguments.items():
                if required and name not in self.arguments:
                    raise InputError(f"{definition.name} needs {flag(name)}.")

    def _build(self, definition: Definition) -> Any:
        arguments = {k: v for k, v in self.arguments.items() if definition.takes(k)}
        if definition.takes_table:
            return definition.build(self.table.copy(), arguments)
        for name, value in arguments.items():
            if isinstance(value, str) and _has_option(name):
                arguments[name] = self.table[value]
        taken = [getattr(value, "name", None) for value in arguments.values()]
        if self.weights is not None:
            taken.append(self.table[self.weights].name)
        return definition.build(self._sample(taken), arguments)

    def _sample(self, taken: list[Any]) -> Any:
        """Return the column that was named, or else the only one that can be meant."""
        from ppmle.cli.files.table import listed

        table = self.table
        if self.column is not None:
            return table[self.column]
        free = {name: values for name, values in table.items() if name not in taken}
        candidates = [
            name
            for name, values in free.items()
            if name in table.faults or (values.dtype.kind in "biuf" and values.notna().any())
        ]
        candidates = [name for name in candidates if name not in table.unnamed] or candidates
        if len(candidates or free) != 1:
            raise InputError(f"Choose a column with --column: {listed(candidates or table)}.")
        (name,) = candidates or free
        if len(free) > 1:
            table.notes.append(f"Used the column {name!r}.")
        return table[name]


def flag(argument: str) -> str:
    """Return how an argument of a model's function is given on the command line."""
    return f"--{argument.replace('_', '-')}" if _has_option(argument) else f"--set {argument}=VALUE"


def _has_option(argument: str) -> bool:
    return argument in ("formula", "trials", *ppmle.models.Limits.__annotations__)
