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

from ppmle.algebra.arithmetic import number, truth
from ppmle.algebra.loops.body import Body, placeholder
from ppmle.algebra.node import Node, Shape, constant, make, symbol, walk
from ppmle.algebra.passes.stacking import stack
from ppmle.algebra.primitives.primitive import is_view
from ppmle.algebra.program import hoisted
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast, concat, positions, reshape, subscript, take, unbroadcast
from ppmle.core.likelihood import Array

_SERIAL_NUMBERS = count()
# NumPy takes many times as long for each element where its innermost axis is shorter than this.
_SHORT_AXIS = 16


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
        self._names: set[str] = set()  # of all those symbols
        self._has_loop = False
        self._clock: Node | None = None

    def row(self, sequence: Node) -> Node:
        """Return the symbol for the current row of a sequence (steps, ...)."""
        if sequence.number is not None:
            return constant(sequence.number, sequence.shape[1:])
        current = fresh_symbol(sequence.shape[1:])
        self._names |= current.symbols
        self._rows[current] = number(sequence)
        return current

    def state(self, initial: Node) -> Node:
        """Return the symbol for the value that a state has as a step begins."""
        current = fresh_symbol(initial.shape)
        self._names |= current.symbols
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
        """Return all a state's values (steps + 1, ...), in the order of the rows."""
        return self._histories[state]

    def over_time(self, expressions: Sequence[Node]) -> list[Node]:
        """Return the values (steps, ...) that some expressions have at each step."""
        if not self._rows:
            return [broadcast(x, (self.steps, *x.shape)) for x in expressions]
        return stack(expressions, self._rows)

    def in_one_pass(self, expressions: Sequence[Node]) -> list[Node]:
        """Do as ``over_time``, by a tape where that is quicker. Other passes see less of it."""
        results: dict[Node, Node] = {}
        for group in self._groups(expressions):
            mapped = self._mapped(concat([number(x) for x in group]))
            if mapped is None:
                results.update(zip(group, self.over_time(group)))
                continue
            for x, place in zip(group, _places(group)):
                own = subscript(mapped, np.s_[:, place])
                results[x] = truth(own) if x.boolean else own
        return [results[x] for x in expressions]

    def beside_loop(self, expressions: Sequence[Node]) -> list[Node]:
        """Do as ``in_one_pass`` if there is a loop, and so compiled code; else as ``over_time``."""
        return (self.in_one_pass if self._has_loop else self.over_time)(expressions)

    def varies(self, expression: Node) -> bool:
        """Whether an expression can differ from step to step."""
        return not self._names.isdisjoint(expression.symbols)

    def _without_loop(self, state: Node, update: Node) -> Node:
        parts = [self._initial[state], *self.over_time([update])]
        joined = concat(parts[::-1] if self._backwards else parts)
        return reshape(joined, (self.steps + 1, *state.shape))

    def _loop(self, states: Sequence[Node], updates: Sequence[Node]) -> list[Node]:
        """Return the histories of states that feed each other. The loop has them in one vector."""
        initial = concat([self._initial[x] for x in states])
        joined = fresh_symbol(initial.shape)
        places = _places(states)
        parts = {x: take(joined, place) for x, place in zip(states, places)}
        output = concat(substitute(updates, parts))
        inputs = _Inputs([joined], [initial])
        self._add_inputs(inputs, hoisted([output], joined.symbols))
        self._has_loop = True
        body = inputs.body(output, backwards=self._backwards)
        history = make("loop", inputs.args, (self.steps + 1, initial.size), body)
        return [subscript(history, np.s_[:, place]) for place in places]

    def _add_inputs(self, inputs: "_Inputs", parts: Sequence[Node]) -> None:
        """Compute some parts of a body outside it. Those with the same batch axes go together."""
        parts = list(dict.fromkeys(_viewed(x) if _is_a_copy(x) else x for x in parts))
        for part in parts:
            if not self.varies(part):
                inputs.add([part], number(unbroadcast(part)), by_row=False)
        for group in self._groups([part for part in parts if self.varies(part)]):
            cores = [number(unbroadcast(part)) for part in group]
            mapped = self._mapped(concat(cores))
            if mapped is not None:
                inputs.add(group, mapped, by_row=True)
                continue
            for part, sequence in zip(group, self.over_time(cores)):
                inputs.add([part], sequence, by_row=True)

    def _groups(self, expressions: Sequence[Node]) -> list[list[Node]]:
        """Group the expressions that can be computed together. A plain copy stands alone."""
        sources = self._sources(expressions)
        groups: dict[object, list[Node]] = {}
        for x in dict.fromkeys(expressions):
            is_alone = _is_a_copy(x) or not self.varies(x)
            groups.setdefault(x if is_alone else sources[x], []).append(x)
        return list(groups.values())

    def _sources(self, expressions: Sequence[Node]) -> dict[Node, frozenset[str]]:
        """Name the symbols outside the recursion that each node needs, and so its batch axes."""
        sources: dict[Node, frozenset[str]] = {}
        for x in walk(expressions):
            own = self._rows.get(x, x).symbols if x.op == "symbol" else frozenset()
            sources[x] = own.union(*(sources[arg] for arg in x.args))
        return sources

    def _mapped(self, expression: Node) -> Node | None:
        """Return an expression at every step as a map with a tape, or None if NumPy is quicker."""
        sources = self._sources([expression])
        varying = [x for x in sources if self.varies(x) and not _is_a_copy(x)]
        is_small = [1 < max(x.shape, default=1) < _SHORT_AXIS for x in varying if x.op != "concat"]
        if not any(is_small):
            return None
        # What needs fewer symbols is shared by members of a batch, as by the directions at a point.
        inside = {x for x in varying if sources[x] == sources[expression]}
        read = dict.fromkeys(arg for x in varying if x in inside for arg in x.args)
        parts = [x for x in read if x not in inside and x.symbols]
        inputs = _Inputs([], [])
        self._add_inputs(inputs, parts)
        body = inputs.body(number(expression))
        if body.tape is None:
            return None
        return make("map", inputs.args, (self.steps, *expression.shape), body)


def _places(parts: Sequence[Node]) -> list[Array]:
    """Return where the elements of each part are, once the parts are flattened and joined."""
    starts = np.cumsum([0] + [x.size for x in parts])
    return [start + positions(x.shape) for start, x in zip(starts, parts)]


def _viewed(x: Node) -> Node:
    """Return the array that ``x`` only picks fixed elements of."""
    while is_view(x) and not any(index.symbols for index in x.args[1:]):
        x = x.args[0]
    return x


def _is_a_copy(x: Node) -> bool:
    return _viewed(x).op == "symbol"


class _Inputs:
    """Collects a node's arguments, and what each stands for in its body."""

    def __init__(self, states: list[Node], initial: list[Node]) -> None:
        self.args = initial
        self._placeholders = [placeholder(k, x.shape) for k, x in enumerate(states)]
        self._by_row = [False] * len(states)
        self._inside = dict(zip(states, self._placeholders))

    def add(self, parts: Sequence[Node], value: Node, *, by_row: bool) -> None:
        """Add an argument, which holds the distinct elements of some parts of the body in turn."""
        whole = placeholder(len(self.args), value.shape[1:] if by_row else value.shape)
        self.args.append(value)
        self._placeholders.append(whole)
        self._by_row.append(by_row)
        for part, place in zip(parts, _places([unbroadcast(part) for part in parts])):
            own = take(whole, place)
            self._inside[part] = broadcast(truth(own) if part.boolean else own, part.shape)

    def body(self, output: Node, *, backwards: bool = False) -> Body:
        """Return the body that computes ``output`` from the arguments."""
        (inside,) = substitute([output], self._inside)
        return Body(inside, tuple(self._placeholders), tuple(self._by_row), backwards)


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
