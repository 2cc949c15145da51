"""Evaluates Stan's expressions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from lark import Tree
from pymc.logprob.utils import ParameterValueError

from ppmle.importers.arrays import evaluate
from ppmle.importers.stan import equations
from ppmle.importers.stan.addends import addends_of, call_keeping_addends, density_value, operate
from ppmle.importers.stan.densities import (
    draw,
    is_family,
    lane_totals,
    read_call,
)
from ppmle.importers.stan.indexing import Subscript, span
from ppmle.importers.stan.library import call_builtin, stack
from ppmle.importers.stan.operators import binary, transpose
from ppmle.importers.stan.state import RunState
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.user_densities import UserDensity
from ppmle.importers.stan.values import (
    Lanes,
    StanValue,
    join_lanes,
    literal,
    select,
    take_lanes,
)

_DENSITY = re.compile(r"(\w+)_(lu?p[dm]f|lcdf|lccdf|cdf)")
_LARGEST_INT = 2**31 - 1


class ExpressionRunner(ABC):
    """The half of the interpreter that gives values."""

    def __init__(self, functions: dict[str, list[Tree]]) -> None:
        self.functions = functions
        self.state = RunState()
        self.needs_numbers = True  # until the transformed data are done

    @abstractmethod
    def call_user(self, name: str, arguments: Sequence[StanValue]) -> Any:
        """Run one of the program's functions."""

    def value(self, tree: Tree) -> StanValue:
        """Return an expression's value in the current frame."""
        parts = tree.children
        match tree.data:
            case "number":
                return _number(str(parts[0]))
            case "name":
                return self.state.read(str(parts[0]))
            case "binary":
                return self._binary(*parts)
            case "unary":
                return self._unary(parts[0], self.value(parts[1]))
            case "transposed":
                return transpose(self.value(parts[0]))
            case "indexed":
                return self._indexed(parts[0], parts[1:])
            case "choice":
                yes, no = (lambda: self.value(parts[1])), (lambda: self.value(parts[2]))
                return self.either(self.value(parts[0]), yes, no)
            case "array":
                return stack(self.values(parts[0]))
            case "row":
                items = self.values(parts[0])
                return stack(items, "matrix" if items and items[0].shape else "row_vector")
            case "call":
                result = self.call(str(parts[0]), parts[1].children)
                if result is None:
                    raise StanError(f"{parts[0]} returns no value.")
                return result
        raise StanError("tuples, strings as values and target() are not supported.")

    def values(self, arguments: Tree) -> list[StanValue]:
        return [self.value(child) for child in arguments.children]

    def _unary(self, operator: str, x: StanValue) -> StanValue:
        if operator == "!":
            return binary("==", x, literal(0))
        return operate("*", literal(-1), x, self.state.frame) if operator == "-" else x

    def _binary(self, left: Tree, operator: str, right: Tree) -> StanValue:
        a = self.value(left)
        if operator not in ("&&", "||") or a.known is None:
            return operate(str(operator), a, self.value(right), self.state.frame)

        def second() -> StanValue:
            return binary("!=", self.value(right), literal(0))

        if operator == "&&":
            return self.either(a, second, lambda: literal(0))
        return self.either(a, lambda: literal(1), second)

    def indices(self, trees: Sequence[Tree], shape: Sequence[int]) -> list[StanValue | None]:
        """Return the indices in one pair of brackets, for a container of this shape."""
        if len(trees) > len(shape):
            raise StanError(f"there are {len(trees)} indices for {len(shape)} dimensions.")
        indices: list[StanValue | None] = []
        for tree, length in zip(trees, shape):
            if tree.data == "whole" or (tree.data == "span" and not any(tree.children)):
                indices.append(None)
            elif tree.data == "span":
                first, last = tree.children
                start = self.value(first) if first else literal(1)
                indices.append(span(start, self.value(last) if last else literal(length)))
            else:
                indices.append(self.value(tree))
        return indices

    def _indexed(self, base: Tree, trees: Sequence[Tree]) -> StanValue:
        # x[i][j] is read as x[i, j] where they mean the same, so that only that element is touched.
        if base.data == "indexed" and base.children[0].data == "name":
            name = str(base.children[0].children[0])
            shape = self.state.slot(name).value.shape
            outer = self.indices(base.children[1:], shape)
            if all(index is not None and not index.shape for index in outer):
                return self.state.read(name, outer + self.indices(trees, shape[len(outer) :]))
        if base.data == "name":
            name = str(base.children[0])
            return self.state.read(name, self.indices(trees, self.state.slot(name).value.shape))
        container = self.value(base)
        return Subscript(container, self.indices(trees, container.shape)).read(container)

    def each_way(self, test: StanValue, branches: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run two branches, each where it applies. Return the result and the lanes of those run."""
        state = self.state
        if test.shape:
            raise StanError("a condition must be a scalar.")
        results: list[Any] = []
        if test.known is None:
            for operator, branch in zip(("!=", "=="), branches):
                with state.under(binary(operator, test, literal(0))):
                    results.append((branch(), None))
            return results
        holds = np.broadcast_to(test.known != 0, state.frame.count)
        with state.selecting(test):
            for applies, branch in zip((holds, ~holds), branches):
                if applies.any():
                    part = Lanes(state.frame, np.flatnonzero(applies))
                    with state.changed(frame=state.frame if applies.all() else part):
                        results.append((branch(), state.frame))
        return results

    def merged(self, test: StanValue, results: Sequence[tuple[StanValue, Any]]) -> StanValue:
        """Return one value from those that ``each_way`` gave."""
        values = [value for value, _ in results]
        if test.known is None:
            return select(test, *values)
        frames = [frame for _, frame in results]
        joined = values[0]
        addends = joined.addends
        if len(values) > 1:
            order = np.argsort(np.concatenate([frame.origins for frame in frames]))
            joined = take_lanes(join_lanes(values, [frame.count for frame in frames]), order)
            has_addends = any(value.addends for value in values)
            addends = sum(map(addends_of, values, frames), ()) if has_addends else ()
        addends = tuple(replace(x, selected_by=x.selected_by | test.reads) for x in addends)
        return replace(joined, reads=joined.reads | test.reads, addends=addends)

    def either(self, test: StanValue, *branches: Callable[[], StanValue]) -> StanValue:
        return self.merged(test, self.each_way(test, branches))

    def call(self, name: str, trees: Sequence[Tree]) -> StanValue | None:
        """Return the value of any function."""
        if name in equations.SOLVERS or name in ("reduce_sum", "reduce_sum_static"):
            if len(trees) < 3 or trees[0].data != "name":
                raise StanError(f"{name} takes a function, and then its arguments.")
            function = str(trees[0].children[0])
            return self._higher_order(name, function, [self.value(tree) for tree in trees[1:]])
        arguments = [self.value(tree) for tree in trees]
        density = _DENSITY.fullmatch(name)
        if density is not None and arguments and self.has_density(*density.groups()):
            return self.density(density[1], density[2], arguments)
        if name in self.functions:
            return self.call_user(name, arguments)
        if self.state.may_draw and name.endswith("_rng"):
            return draw(name.removesuffix("_rng"), arguments, self.state.frame.count)
        return call_keeping_addends(name, arguments, self.state.frame)

    def _higher_order(self, name: str, function: str, arguments: list[StanValue]) -> StanValue:
        function = re.sub(r"_lup([dm]f)$", r"_lp\1", function)
        if name.startswith("reduce_sum"):
            whole, _grain, *shared = arguments
            return self.call_user(function, [whole, literal(1), literal(whole.shape[0]), *shared])

        def slope(values: Sequence[StanValue]) -> StanValue:
            with self.state.changed(frame=Lanes(), condition=None, target=[]):
                return self.call_user(function, values)

        return equations.solve(name, slope, arguments)

    def _own_density(self, family: str) -> str | None:
        return next((x for x in (f"{family}_lpdf", f"{family}_lpmf") if x in self.functions), None)

    def has_density(self, family: str, suffix: str) -> bool:
        is_own = suffix.endswith(("pdf", "pmf")) and self._own_density(family) is not None
        return is_own or (is_family(family) and f"{family}_{suffix}" not in self.functions)

    def density(self, family: str, suffix: str, arguments: Sequence[StanValue]) -> StanValue:
        """Return the value of ``family_suffix(arguments)``."""
        kind = {"cdf": "lcdf", "lcdf": "lcdf", "lccdf": "lccdf"}.get(suffix, "lpdf")
        own = self._own_density(family)
        if own is not None and kind == "lpdf":
            return self._user_density(own, arguments)
        frame = self.state.frame
        rows = read_call(family, kind, arguments, frame.lanes)
        self.state.note_variate(rows.variate)
        value = density_value(rows, frame)
        if self.needs_numbers and all(argument.known is not None for argument in arguments):
            constants = [replace(argument, graph=None) for argument in arguments]
            value = _computed(
                lane_totals(read_call(family, kind, constants, frame.lanes), frame.lanes)
            )
        return call_builtin("exp", [value]) if suffix == "cdf" else value

    def _user_density(self, name: str, arguments: Sequence[StanValue]) -> StanValue:
        """Call a user's density. Unless it only wraps built-in ones, it is a family of its own."""
        value = self.call_user(name, arguments)
        if self.state.opens_densities:
            return value
        variate = arguments[0]
        inner = [x.rows for x in value.addends if x.rows is not None or x.value.reads]
        if inner and all(rows is not None and rows.variate.cells is not None for rows in inner):
            return value
        self.state.note_variate(variate)
        rows = UserDensity(self.state, self.call_user, name, arguments).rows()
        value = replace(value, variates=frozenset([variate.reads]), addends=())
        if rows is None:
            return value
        (addend,) = addends_of(value, self.state.frame)
        return replace(value, addends=(replace(addend, rows=rows),))


def _computed(value: StanValue) -> StanValue:
    """Give a density of known arguments its numbers."""
    try:
        (numbers,) = evaluate([value.tensor], {})
    except ParameterValueError as error:
        raise StanError(f"this distribution needs {str(error).splitlines()[0]}.") from None
    return replace(value, known=numbers, graph=None, frozen=value.reads, variates=frozenset())


def _number(text: str) -> StanValue:
    text = text.replace("_", "")
    if not text.isdigit():
        return literal(float(text))
    if float(text) > _LARGEST_INT:
        raise StanError(f"an int may be at most {_LARGEST_INT}.")
    return literal(int(text))
