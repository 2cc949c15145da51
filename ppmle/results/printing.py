"""Results that print as text in a terminal, and as HTML in a notebook."""

from abc import ABC, abstractmethod

from ppmle.report import page


class Printable(ABC):
    """Both forms are made from the same blocks, so they say the same."""

    @abstractmethod
    def _blocks(self) -> list[page.Block]: ...

    def __repr__(self) -> str:
        return page.to_text(self._blocks())

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks())
