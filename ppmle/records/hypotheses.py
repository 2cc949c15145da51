"""The result of a test, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class HypothesisRecord:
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
