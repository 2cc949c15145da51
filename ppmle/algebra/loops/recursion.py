"""Builds loops, leaving in each only the work that must be done in order.

Whatever a step computes without reading the state is computed for all the steps at once, outside
the loop. So is a state that does not feed back into itself, such as a lagged copy of the data.
The derivative of a loop is therefore a loop that only multiplies and adds.
"""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import count

import numpy as np
from scipy import sparse

from ppmle.algebra.arithmetic import number
from ppmle.algebra.loops.body import Body, closed
from ppmle.algebra.node import Node, Shape, constant, make, symbol
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast, concat, positions, reshape, subscript, take

_SERIAL_NUMBERS = count()


def fresh_symbol(shape: Shape) -> Node:
    """Return a symbol that is like no other, even inside another loop."""
    return symbol(f"step value {next(_SERIAL_NUMBERS)}", shape)


def before_each_step(history: Node, *, backwards: bool) -> Node:
    """Return the rows of a state's history that the steps start from."""
    return subscript(history, np.s_[1:] if backwards else np.s_[:-1])


class Recursion:
    """A computation of ``steps`` steps, in each of which some states get new values.

    Make the symbols with ``row`` and ``state``, write one step in them and in any other
    expressions, and pass it to ``solve``. Then ``history`` and ``over_time`` give the results.
    """

    def __init__(self, steps: int, *, backwards: bool = False) -> None:
        self.steps = steps
        self._backwards = backwards
        self._rows: dict[Node, Node] = {}  # for each symbol, its values at all the steps
        self._initial: dict[Node, Node] = {}
        self._histories: dict[Node, Node] = {}
        self._clock: Node | None = None

    def row(self, sequence: Node) -> Node:
        """Return the symbol for the current row of a sequence (steps, ...)."""
        if sequence.number is not None:
            return constant(sequence.number, sequence.shape[1:])
        current = fresh_symbol(sequence.shape[1:])
        self._rows[current] = number(sequence)
        return current

    def state(self, initial: Node) -> Node:
        """Return the symbol for the value that a state has as a step begins."""
        current = fresh_symbol(initial.shape)
        self._initial[current] = number(initial)
        return current

    def inputs(self, body: Body, args: Sequence[Node]) -> list[Node]:
        """Return what a body's inputs are at the current step, given its node's arguments."""
        return [self.row(x) if by_row else x for x, by_row in zip(args, body.by_row, strict=True)]

    def clock(self) -> Node:
        """Return a state that counts the steps.

        What reads it is computed once in each step, and in turn, as a random draw must be.
        """
        self._clock = self._clock or self.state(constant(0.0))
        return self._clock

    @property
    def has_clock(self) -> bool:
        """Whether there is a clock. Then a result must be a state, or it is computed again."""
        return self._clock is not None

    def solve(self, updates: dict[Node, Node]) -> None:
        """Give each state its value at the end of a step."""
        updates = {x: broadcast(number(value), x.shape) for x, value in updates.items()}
        if self._clock is not None:
            updates[self._clock] = self._clock + 1.0
        for states in [list(updates)] if self.has_clock else _in_order(updates):
            own = frozenset().union(*(x.symbols for x in states))
            if any(updates[x].symbols & own for x in states):
                histories = self._loop(states, [updates[x] for x in states])
            else:
                histories = [self._without_loop(x, updates[x]) for x in states]
            for x, history in zip(states, histories):
                self._histories[x] = history
                self._rows[x] = before_each_step(history, backwards=self._backwards)

    def history(self, state: Node) -> Node:
        """Return a state's values (steps + 1, ...) in the order of the rows, the initial included."""
        return self._histories[state]

    def over_time(self, expressions: Sequence[Node]) -> list[Node]:
        """Return the values (steps, ...) that some expressions have at each step."""
        if not self._rows:
            return [broadcast(x, (self.steps, *x.shape)) for x in expressions]
        return stack(expressions, self._rows)

    def varies(self, expression: Node) -> bool:
        """Whether an expression can differ from step to step."""
        return any(x.symbols <= expression.symbols for x in (*self._rows, *self._initial))

    def _without_loop(self, state: Node, update: Node) -> Node:
        parts = [self._initial[state], *self.over_time([update])]
        joined = concat(parts[::-1] if self._backwards else parts)
        return reshape(joined, (self.steps + 1, *state.shape))

    def _loop(self, states: Sequence[Node], updates: Sequence[Node]) -> list[Node]:
        """Return the histories of states that feed each other. The loop has them in one vector."""
        initial = concat([self._initial[x] for x in states])
        joined = fresh_symbol(initial.shape)
        starts = np.cumsum([0] + [x.size for x in states])
        places = [start + positions(x.shape) for start, x in zip(starts, states)]
        parts = {x: take(joined, place) for x, place in zip(states, places)}
        output, inputs, outside = closed(concat(substitute(updates, parts)), [joined])
        by_row = [self.varies(x) for x in outside]
        stacked = iter(self.over_time([x for x, varies in zip(outside, by_row) if varies]))
        args = [next(stacked) if varies else x for x, varies in zip(outside, by_row)]
        body = Body(output, tuple(inputs), (False, *by_row), self._backwards)
        history = make("loop", [initial, *args], (self.steps + 1, initial.size), body)
        return [subscript(history, np.s_[:, place]) for place in places]


def _in_order(updates: dict[Node, Node]) -> list[list[Node]]:
    """Group the states that feed each other, and put each group after those that it reads."""
    if len(updates) < 2:
        return [[x] for x in updates]
    from scipy.sparse.csgraph import connected_components  # slow to load

    reads = np.array([[x.symbols <= y.symbols for x in updates] for y in updates.values()])
    groups, group = connected_components(sparse.csr_array(reads), connection="strong")
    earlier = {g: set(group[reads[group == g].any(0)].tolist()) - {g} for g in range(groups)}
    order = TopologicalSorter(earlier).static_order()
    return [[x for x, own in zip(updates, group) if own == g] for g in order]
