"""What a loop needs of the interpreter."""

from collections.abc import Sequence
from typing import Any, Protocol

from lark import Tree

from ppmle.errors import ModelError
from ppmle.importers.stan.state import RunState
from ppmle.importers.stan.values import StanValue


class LimitReached(ModelError):
    """The program runs for too long. No other way of running it is tried."""


class StatementRunner(Protocol):
    """Evaluates expressions and runs statements, on a state."""

    state: RunState

    def value(self, tree: Tree) -> StanValue: ...

    def run(self, statements: Sequence[Tree]) -> Any: ...
