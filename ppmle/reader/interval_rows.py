"""The rows of a model with interval-censored data."""

from ppmle.core.abilities import RowDistribution
from ppmle.reader.interval_censoring import refuse
from ppmle.reader.rows.row_model import TracedRowModel


class UncensoredRowModel(TracedRowModel):
    """The ``RowModel`` of an ``uncensored`` spec, which predicts but does not describe the data."""

    def distribution(self, name: str, *, own_past: bool = False) -> RowDistribution:
        refuse(name, "they have no residuals", "Compare families with ic_table.")
