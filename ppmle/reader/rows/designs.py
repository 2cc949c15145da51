"""How a model that was made from a formula reads a table of new rows."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.reader.rows.new_data import NewData
from ppmle.reader.spec import Spec


class TableDesign(Protocol):
    """A private copy of a model's formula, with its levels, centres and knots."""

    @property
    def categories(self) -> tuple[Hashable, ...]:
        """The names of the response's categories, if it has any."""

    def own_rows(self, spec: Spec) -> Spec:
        """Return the model of further values in the model's own rows."""

    def new_rows(
        self, spec: Spec, name: str, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> tuple[Spec, dict[str, Any]]:
        """Return the model of the variable ``name`` in a table's rows, and its containers' values.

        The groups of the ``unfitted`` latents do not matter, and need not be in the table.
        """


def read_design(given: Any, model: pm.Model) -> TableDesign | None:
    """Return the design of a Bambi model or of a catalogue regression, whose PyMC model it is."""
    if not isinstance(given, pm.Model):
        from ppmle.reader.rows.bambi_design import BambiDesign

        try:
            return BambiDesign.of(given)
        except Exception as error:  # the fit needs no design, and must not fail for the lack of one
            return _UnreadableDesign(repr(error))
    for container in model.data_vars:
        if hasattr(container.tag, "design_info"):
            return _CatalogueDesign(container.tag.design_info)
    return None


@dataclass(frozen=True)
class _CatalogueDesign:
    """The catalogue keeps its data in containers, and leaves on one the means to refill them."""

    info: Any
    categories = ()

    def own_rows(self, spec: Spec) -> Spec:
        return spec

    def new_rows(
        self, spec: Spec, name: str, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> tuple[Spec, dict[str, Any]]:
        # A user may have added containers of their own to the model.
        needed = NewData(spec, name, {}).containers
        added = {column: table[column] for column in needed if column in table}
        return spec, added | self.info.new_data(needed, table)


@dataclass(frozen=True)
class _UnreadableDesign:
    reason: str
    categories = ()

    def own_rows(self, spec: Spec) -> Spec:
        return spec

    def new_rows(
        self, spec: Spec, name: str, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> tuple[Spec, dict[str, Any]]:
        raise InputError(
            f"ppmle could not read this Bambi model's formula ({self.reason}). For new rows, use "
            "model.predict(fit.to_arviz(), data=table)."
        )
