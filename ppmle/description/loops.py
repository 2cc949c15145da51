"""The expressions that repeat a body: a recursion, and a differential equation.

A body is written in symbols of its own, and may also hold data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ppmle.description.expressions import Expr


@dataclass(frozen=True)
class Loop:
    """The detail of a ``loop``, whose arguments give the values of its symbols, in this order.

    Attributes
    ----------
    states
        Symbols that start at their arguments, and after each step take the values of ``updates``.
    rows
        Symbols for the current row of their arguments.
    shared
        Symbols for their whole arguments.
    recorded
        What is kept of each step. A ``result`` of the loop is one of these, for all the steps.
    """

    steps: int
    states: tuple[Expr, ...]
    rows: tuple[Expr, ...]
    shared: tuple[Expr, ...]
    updates: tuple[Expr, ...]
    recorded: tuple[Expr, ...]

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> "Loop":
        """Return the loop with each expression of its body rewritten."""
        updates = tuple(map(rewrite, self.updates))
        return replace(self, updates=updates, recorded=tuple(map(rewrite, self.recorded)))

    def results(self, args: Sequence[Expr]) -> list[Expr]:
        """Return each recorded expression at all the steps, along a new first axis."""
        loop = Expr("loop", tuple(args), detail=self)
        return [
            Expr("result", (loop,), (self.steps, *x.shape), k, integer=x.integer)
            for k, x in enumerate(self.recorded)
        ]


@dataclass(frozen=True)
class Equation:
    """The detail of an ``ode``: y' = slope(t, y, theta), whose arguments are y0 and theta.

    ``times`` holds the initial time, and then those of the rows of the result.
    """

    t: Expr
    y: Expr
    theta: Expr
    slope: Expr
    times: Expr

    def rewritten(self, rewrite: Callable[[Expr], Expr]) -> "Equation":
        """Return the equation with its slope rewritten."""
        return replace(self, slope=rewrite(self.slope))

    def solution(self, y0: Expr, theta: Expr) -> Expr:
        """Return the solution at the later times."""
        return Expr("ode", (y0, theta), (self.times.shape[0] - 1, *self.y.shape), self)
