"""The result of a test."""

from ppmle.records.hypotheses import HypothesisRecord
from ppmle.report import page
from ppmle.report.analysis_text import hypothesis_blocks
from ppmle.results.printing import Printable


class HypothesisTest(HypothesisRecord, Printable):
    """A ``statistic`` with its ``df`` and its ``pvalue``, and the ``distribution`` behind that."""

    def _blocks(self) -> list[page.Block]:
        return hypothesis_blocks(self)


def printable_test(record: HypothesisRecord) -> HypothesisTest:
    """Return a test's record as the user gets it."""
    return HypothesisTest(**vars(record))
