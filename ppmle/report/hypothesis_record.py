"""The result of a test, as plain data."""

from dataclasses import dataclass

from ppmle.report import numbers, page


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """A statistic with its degrees of freedom and its p-value.

    Attributes
    ----------
    distribution
        What the statistic was referred to.
    note
        Anything that a reader should know of that choice.
    """

    name: str
    statistic: float
    df: int
    pvalue: float
    distribution: str
    note: str = ""

    def _blocks(self) -> list[page.Block]:
        figures = (
            f"statistic {self.statistic:.6g}   df {self.df}   p {numbers.p_value(self.pvalue)}"
        )
        lines = [figures, f"Referred to {self.distribution}. {self.note}"]
        return [page.Line(self.name, "title"), *(page.Line(line, indent=2) for line in lines)]

    def __repr__(self) -> str:
        return page.to_text(self._blocks())

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks())
