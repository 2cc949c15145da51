"""A loop whose passes read what earlier ones wrote, as a ``scan``.

An array that is indexed only at the counter plus constants is carried as a short window, which
slides along it. The body runs twice. Inside the scan it gives the state before each step. With
those states known the passes no longer depend on each other, so it then runs for all of them at
once, which gives the rows of its densities and checks its indices.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from lark import Token, Tree

from ppmle.importers.stan.runner import StatementRunner
from ppmle.importers.stan.trees import names_declared, names_read, names_written, subtrees
from ppmle.importers.stan.values import Lanes, NeedsOrder, StanValue, literal, symbolic

_MOST_HISTORY = 5_000_000  # elements of state, over all the steps


@dataclass(frozen=True)
class _Carried:
    """A variable that the body assigns to. ``window`` is its least and greatest offset, if any."""

    name: str
    before: StanValue
    window: tuple[int, int] | None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of what the body sees."""
        if self.window is None:
            return self.before.shape
        return (self.window[1] - self.window[0] + 1, *self.before.shape[1:])


class StanRecursion:
    """So many steps of a body, with the counter starting from ``first``."""

    def __init__(
        self, runner: StatementRunner, counter: str, first: int, steps: int, body: Tree
    ) -> None:
        self._runner = runner
        self._counter = counter
        self._first = first
        self._steps = steps
        self._changing = names_written(body) | names_declared(body) | {counter}
        written = sorted(names_written(body) & runner.state.variables.keys())
        self._carried = [self._carry(name, body) for name in written]
        self._body = self._through_windows(body)
        is_counting = any(each.before.kind == "int" for each in self._carried)
        if is_counting or steps * sum(prod(each.shape) for each in self._carried) > _MOST_HISTORY:
            raise NeedsOrder
        self._history: list[StanValue] = [each.before for each in self._carried]

    def _offset(self, index: Tree) -> int | None:
        """Return c if an index is the counter plus a constant c."""
        if index == Tree("name", [self._counter]):
            return 0
        if index.data != "binary" or index.children[1] not in ("+", "-"):
            return None
        left, operator, right = index.children
        inner = self._offset(left)
        if inner is None or names_read(right) & self._changing:
            return None
        shift = self._runner.value(right)
        if shift.known is None or shift.shape:
            return None
        return inner + int(shift.known) if operator == "+" else inner - int(shift.known)

    def _carry(self, name: str, body: Tree) -> _Carried:
        before = self._runner.state.variables[name].value
        own = Tree("name", [name])
        uses = [each for each in subtrees(body, "indexed") if each.children[0] == own]
        offsets: list[Any] = [self._offset(use.children[1]) for use in uses]
        mentions = sum(each == own for each in subtrees(body, "name"))
        if None in offsets or mentions != len(uses):
            return _Carried(name, before, None)
        low, high = min(offsets), max(offsets)
        is_inside = (
            self._first + low >= 1 and self._first + self._steps - 1 + high <= before.shape[0]
        )
        return _Carried(name, before, (low, high) if is_inside else None)

    def _through_windows(self, tree: Any) -> Any:
        """Return a copy of a tree in which each index into a window is a constant."""
        if not isinstance(tree, Tree):
            return tree
        children = [self._through_windows(child) for child in tree.children]
        for each in self._carried:
            if each.window and tree.data == "indexed" and children[0] == Tree("name", [each.name]):
                place = (self._offset(tree.children[1]) or 0) - each.window[0] + 1
                children[1] = Tree("number", [Token("NUMBER", str(place))])
        return Tree(tree.data, children, tree.meta)

    def run(self) -> None:
        """Leave the variables and ``target`` as the loop would."""
        state = self._runner.state
        starts = []
        arrivals = []
        for each in self._carried:
            tensor = each.before.tensor
            if each.window is not None:
                low, high = (self._first - 1 + offset for offset in each.window)
                arrivals.append(tensor[high : high + self._steps])
                # The window is carried as the last step left it, so its first row is spare.
                tensor = pt.concatenate([pt.zeros((1, *each.shape[1:])), tensor[low:high]])
            starts.append(pt.specify_shape(tensor, each.shape))
        counters = np.arange(self._first, self._first + self._steps)
        with state.changed(variables=dict(state.variables), target=[]):
            after = pytensor.scan(
                self._step,
                sequences=[pt.constant(counters, dtype="int64"), *arrivals],
                outputs_info=starts,
                return_updates=False,
            )
        histories = after if isinstance(after, list) else [after]
        self._all_steps(counters, starts, arrivals, histories)
        for each, history in zip(self._carried, histories):
            final = history[-1]
            if each.window is not None:
                low = self._first - 1 + each.window[0]
                rows = pt.concatenate([history[:, 0], history[-1, 1:]])
                final = each.before.tensor[low : low + self._steps + each.shape[0] - 1].set(rows)
            state.declare(each.name, self._value(final, each.before))

    def _value(self, tensor: Any, like: StanValue, **changes: Any) -> StanValue:
        """Return a tensor as a value that depends on whatever any carried variable does."""
        merged = {
            name: frozenset().union(*(getattr(value, name) for value in self._history))
            for name in ("reads", "frozen", "variates")
        }
        return symbolic(tensor, like, **merged, **changes)

    def _step(self, counter: Any, *tensors: Any) -> list[Any]:
        state = self._runner.state
        arrivals = iter(tensors[: -len(self._carried)])
        state.declare(self._counter, symbolic(counter, literal(0)))
        for each, tensor in zip(self._carried, tensors[-len(self._carried) :]):
            if each.window is not None:
                tensor = pt.concatenate([tensor[1:], next(arrivals)[None]])
            state.declare(each.name, self._value(tensor, each.before, shape=each.shape))
        self._runner.run([self._body])
        after = [state.variables[each.name].value for each in self._carried]
        self._history += after
        return [pt.specify_shape(value.tensor, value.shape) for value in after]

    def _all_steps(self, counters: np.ndarray, starts: Any, arrivals: Any, histories: Any) -> None:
        state = self._runner.state
        frame = Lanes(state.frame, np.zeros(self._steps, int), is_loop=True)
        remaining = iter(arrivals)
        with state.changed(variables=dict(state.variables), frame=frame):
            state.declare(self._counter, literal(counters, laned=True))
            for each, start, history in zip(self._carried, starts, histories):
                tensor = pt.concatenate([start[None], history[:-1]])
                if each.window is not None:
                    tensor = pt.concatenate([tensor[:, 1:], next(remaining)[:, None]], axis=1)
                value = self._value(tensor, each.before, shape=each.shape, lanes=self._steps)
                state.declare(each.name, value)
            self._runner.run([self._body])
