"""Runs Stan's statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from lark import Tree

from ppmle.importers.stan.addends import density_value, operate
from ppmle.importers.stan.declarations import Declaration, read_declarations
from ppmle.importers.stan.densities import read_call, truncated
from ppmle.importers.stan.expressions import ExpressionRunner
from ppmle.importers.stan.indexing import index
from ppmle.importers.stan.library import call_builtin
from ppmle.importers.stan.loops import ForLoop
from ppmle.importers.stan.runner import LimitReached
from ppmle.importers.stan.state import Slot, converted
from ppmle.importers.stan.syntax import StanError, StanProgram
from ppmle.importers.stan.trees import jumps, split_indices
from ppmle.importers.stan.values import (
    RANKS,
    Lanes,
    NeedsOrder,
    Ragged,
    StanValue,
    as_real,
    literal,
)

MOST_STATEMENTS = 200_000  # that are run one at a time, which takes some seconds
MOST_GRAPH_STATEMENTS = 5_000  # of those, on parameters: no later step could cope with more
_LOG_PRIOR = Tree("name", ["lprior"])  # where brms, and ppmle's own export, gather the priors


@dataclass(frozen=True)
class Jump:
    """How some statements were left: by "break", "continue", or "return" with its value."""

    kind: str
    value: Any = None


class StanInterpreter(ExpressionRunner):
    """Runs a program's blocks on one ``state``."""

    def __init__(self, program: StanProgram) -> None:
        functions: dict[str, list[Tree]] = {}
        for function in program.statements("functions"):
            if len(function.children) == 4:  # otherwise it is declared ahead of its body
                functions.setdefault(str(function.children[1]), []).append(function)
        super().__init__(functions)
        self.program = program
        self._statements = 0
        self._graph_statements = 0
        self._line = 1

    def run(self, statements: Sequence[Tree]) -> Jump | None:
        """Run statements until their end or a jump."""
        waiting = list(reversed(statements))
        while waiting:
            tree = waiting.pop()
            self._line = getattr(tree.meta, "line", self._line)
            self._count()
            if tree.data == "block":
                waiting += reversed(tree.children)
                continue
            with self.program.at(self._line):
                if tree.data == "branch" and jumps(tree):
                    # What follows a branch that may jump is run as a part of each of its arms.
                    return self._branch(tree, waiting[::-1])
                added = len(self.state.target)
                try:
                    jump = getattr(self, f"_{tree.data}")(tree)
                except Ragged as ragged:
                    del self.state.target[added:]
                    return self._by_size(ragged, [tree, *reversed(waiting)])
            if jump is not None:
                return jump
        return None

    def run_block(self, name: str) -> None:
        """Run one of the program's blocks, which may not change what earlier ones declared."""
        with self.state.changed(read_only=frozenset(self.state.variables)):
            self.run(self.program.statements(name))

    def _by_size(self, ragged: Ragged, statements: Sequence[Tree]) -> Jump | None:
        """Run statements once for each size that the first of them needs."""
        state = self.state
        ragged.met_in = ragged.met_in or state.frame
        sizes = ragged.sizes.known
        is_simple = statements[0].data in ("declare", "assign", "tilde", "increment")
        if ragged.met_in is not state.frame or not is_simple or any(map(jumps, statements)):
            raise ragged
        for size in np.unique(sizes):
            frame = Lanes(state.frame, np.flatnonzero(sizes == size))
            with state.selecting(ragged.sizes), state.changed(frame=frame):
                self.run(statements)
        return None

    def _count(self, *, builds_graph: bool = False) -> None:
        if builds_graph:
            self._graph_statements += 1
        else:
            self._statements += 1
        if self._statements > MOST_STATEMENTS or self._graph_statements > MOST_GRAPH_STATEMENTS:
            raise LimitReached(
                f"{self.program.places[self._line - 1]}: this loop runs past the limit of "
                f"{MOST_STATEMENTS:,} statements that run one at a time, or "
                f"{MOST_GRAPH_STATEMENTS:,} of them on parameters."
            )

    def declarations(self, tree: Tree) -> list[Declaration]:
        return list(read_declarations(tree, self.value))

    def _nothing(self, tree: Tree) -> None:
        pass

    def _declare(self, tree: Tree) -> None:
        for declared in self.declarations(tree):
            value = declared.blank()
            if declared.initial is not None:
                value = converted(self.value(declared.initial), value)
            self.state.declare(declared.name, value)

    def _assign(self, tree: Tree) -> None:
        left, assigner, right = tree.children
        operator = assigner.children[0][:-1]
        name, brackets = split_indices(left)
        state = self.state
        if name == "jacobian" and name not in state.variables:
            state.increment(self.value(right), tree.meta.start_pos, "jacobian")
            return
        if not operator and right.data == "binary" and right.children[:2] == [left, "+"]:
            operator, right = "+", right.children[2]
        shape = state.slot(name).value.shape
        indices: list[StanValue | None] = []
        for trees in brackets:
            if any(each is None or each.shape for each in indices):
                raise StanError("on the left, only the last brackets may hold a range.")
            indices += self.indices(trees, shape[len(indices) :])
        new = self.value(right)
        if new.known is None:
            self._count(builds_graph=True)
            indices = [self._as_size(each) for each in indices]
        if operator == "-":
            operator, new = "+", operate("*", literal(-1), new, state.frame)
        if operator not in ("", "+"):
            new = operate(operator, state.read(name, indices), new, state.frame)
        state.write(name, indices, new, add=operator == "+")

    def _as_size(self, index: StanValue | None) -> StanValue | None:
        """Fix a position that summarises the data, as in ``b[sum(m)] = -sum(free)``.

        It is a size, like a lone int, and does not make what is written there a function of data.
        """
        if index is None or index.known is None or index.known.ndim or index.cells is not None:
            return index
        self.state.frozen |= index.reads
        return literal(index.known)

    def _increment(self, tree: Tree) -> None:
        self._count(builds_graph=True)
        (added,) = tree.children
        purpose = "prior" if added == _LOG_PRIOR else ""
        self.state.increment(self.value(added), tree.meta.start_pos, purpose)

    def _tilde(self, tree: Tree) -> None:
        self._count(builds_graph=True)
        variate, family, given, truncation = tree.children
        if not self.has_density(family, "lpdf"):
            raise StanError(f"the distribution {family} is not defined, or not supported.")
        arguments = [self.value(variate), *self.values(given)]
        ends = zip(("lower", "upper"), truncation.children if truncation else ())
        bounds = {side: self.value(end) for side, end in ends if end is not None}
        frame = self.state.frame
        if not bounds:
            self.state.increment(self.density(str(family), "lpdf", arguments), tree.meta.start_pos)
            return
        if f"{family}_lpdf" in self.functions or f"{family}_lpmf" in self.functions:
            raise StanError("T[,] is not supported for a distribution of the program's own.")
        rows = truncated(
            read_call(str(family), "lpdf", arguments, frame.lanes), bounds, frame.lanes
        )
        self.state.note_variate(rows.variate)
        self.state.increment(density_value(rows, frame), tree.meta.start_pos)

    def _perform(self, tree: Tree) -> None:
        (call,) = tree.children
        if call.data != "call":
            raise StanError("an expression alone is not a statement.")
        name, arguments = call.children
        if name not in ("reject", "fatal_error"):
            if name != "print":
                self.call(str(name), arguments.children)
        elif self.state.condition is None:
            raise StanError(f"the program calls {name} with these data.")
        else:
            self.state.increment(literal(-np.inf), tree.meta.start_pos, "constraint")

    def _jump(self, tree: Tree) -> Jump:
        return Jump(str(tree.children[0]))

    def _leave(self, tree: Tree) -> Jump:
        (result,) = tree.children
        return Jump("return", None if result is None else self.value(result))

    def _branch(self, tree: Tree, rest: Sequence[Tree] = ()) -> Jump | None:
        condition, *arms = tree.children
        test = self.value(condition)
        bodies = [[*arms[:1], *rest], [*arms[1:], *rest]]
        results = self.each_way(test, [partial(self.run, body) for body in bodies])
        kinds = {"continue" if jump is None else jump.kind for jump, _ in results}
        values = [(jump.value, frame) for jump, frame in results if jump and jump.value]
        if len(values) == len(results):
            return Jump("return", self.merged(test, values))
        if len(results) == 1 or kinds == {"continue"}:
            return results[0][0] if len(results) == 1 else None
        if test.known is not None:
            raise NeedsOrder
        if len(values) == 1 and kinds == {"return", "continue"} and self._rejects(arms):
            return Jump("return", values[0][0])
        raise StanError("a break or a return from a loop must not depend on a parameter.")

    def _rejects(self, arms: Sequence[Tree]) -> bool:
        """Whether an arm ends in ``reject``, and so need not return a value."""
        lasts = [arm.children[-1] if arm.data == "block" and arm.children else arm for arm in arms]
        calls = [last.children[0] for last in lasts if last.data == "perform"]
        return any(call.children[0] in ("reject", "fatal_error") for call in calls)

    def _loop(self, tree: Tree) -> Jump | None:
        name, first, last, body = tree.children
        return ForLoop(self, str(name), self.value(first), self.value(last), body).run()

    def _each(self, tree: Tree) -> Jump | None:
        name, container, body = tree.children
        items = self.value(container)
        if not items.shape:
            raise StanError("a loop needs a range or a container.")
        if not items.arrays:
            items = call_builtin("to_vector", [items])
        counter = f"the position of {name}"

        def bind() -> None:
            self.state.declare(str(name), index(self.state.seen(slot), self.state.read(counter)))

        slot = Slot(items, self.state.frame)
        return ForLoop(self, counter, literal(1), literal(items.shape[0]), body, bind).run()

    def _repeat(self, tree: Tree) -> Jump | None:
        condition, body = tree.children
        while True:
            test = self.value(condition)
            if not test.uniform("the condition of a while loop"):
                return None
            with self.state.selecting(test):
                jump = self.run([body])
            if jump is not None and jump.kind != "continue":
                return jump if jump.kind == "return" else None

    def call_user(self, name: str, arguments: Sequence[StanValue]) -> Any:
        matching = [f for f in self.functions.get(name, []) if _accepts(f, arguments) is not None]
        if not matching:
            raise StanError(f"no function {name} takes these arguments.")
        function = min(matching, key=lambda each: _accepts(each, arguments) or 0)
        returns, _, formals, body = function.children
        state = self.state
        variables = {}
        for formal, value in zip(formals.children, arguments):
            value = as_real(value) if _type(formal.children[0])[0] == "real" else value
            variables[str(formal.children[1])] = Slot(value, state.frame, state.condition)
        line = self._line
        with state.changed(variables=variables, watches=(), read_only=frozenset(variables)):
            jump = self.run([body])
        self._line = line
        kind, _ = _type(returns)
        if kind == "void":
            return None
        if jump is None or jump.value is None:
            raise StanError(f"{name} ends without returning a value.")
        return as_real(jump.value) if kind == "real" else jump.value


def _type(unsized: Tree) -> tuple[str, int]:
    """Return the kind of a function's argument or result, and the number of its arrays' axes."""
    parts = unsized.children
    arrays = parts.count(",") + 1 if "[" in parts else 0
    return (_type(parts[-1])[0] if parts[0] == "array" else str(parts[0])), arrays


def _accepts(function: Tree, arguments: Sequence[StanValue]) -> int | None:
    """Return how many arguments a function would promote to real, or None if they do not fit."""
    types = [_type(formal.children[0]) for formal in function.children[2].children]
    if len(types) != len(arguments):
        return None
    promoted = 0
    for (kind, arrays), argument in zip(types, arguments):
        if kind not in RANKS or arrays != argument.arrays:
            return None
        if (argument.kind, kind) == ("int", "real"):
            promoted += 1
        elif argument.kind != kind:
            return None
    return promoted
