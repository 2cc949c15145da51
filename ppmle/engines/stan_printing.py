"""Statements in Stan: declarations, loops, and additions to the target."""

from ppmle.description.expressions import Expr, Shape
from ppmle.engines.printing import Code
from ppmle.engines.stan_expressions import HELD, ONE, StanExpressions, at, plus

Loop = tuple[Shape, list[str]]


class StanPrinter(StanExpressions):
    def declaration(self, shape: Shape, whole: bool = False, bounds: str = "") -> str:
        """Print the type of an array."""
        sizes = [self.size(n) for n in shape]
        outer, inner = (sizes, []) if whole else (sizes[:-2], sizes[-2:])
        kind = ["int" if whole else "real", "vector", "matrix"][len(inner)] + bounds
        kind += f"[{', '.join(inner)}]" if inner else ""
        return f"array[{', '.join(outer)}] {kind}" if outer else kind

    def counters(self, ndim: int) -> list[Code]:
        return [Code(self.names.give(("loop", axis), "ijklm"[axis % 5])) for axis in range(ndim)]

    def loop(self, shape: Shape, *statements: str) -> None:
        """Add statements, within a loop over each axis of ``shape``."""
        heads = [
            f"for ({i.text} in 1:{self.size(n)}) {{"
            for i, n in zip(self.counters(len(shape)), shape)
        ]
        self.lines += ["  " * depth + head for depth, head in enumerate(heads)]
        self.lines += ["  " * len(shape) + statement for statement in statements]
        self.lines += ["  " * depth + "}" for depth in reversed(range(len(shape)))]

    def increment(self, x: Expr) -> None:
        """Add the statements that add the sum of ``x`` to the target."""
        if x.op == "native" and x.ndim == 1 and self._takes_vectors(x):
            pairs = zip(x.args, x.detail.integers)
            parts = [self.code(a) if whole and a.whole else self.container(a) for a, whole in pairs]
            self.loop((), f"target += {self._native(x, parts).text};")
        else:
            self.loop(x.shape, f"target += {self.element(x, self.counters(x.ndim)).text};")

    def _takes_vectors(self, x: Expr) -> bool:
        if any(x.detail.ranks) or all(x.detail.integers) or x.args[0].shape != x.shape:
            return False
        return all(
            a.shape in ((), x.shape)
            and (a.op in ("data", "number") if whole else self._is_at_hand(a))
            for a, whole in zip(x.args, x.detail.integers)
        )

    def assign(self, name: str, x: Expr, renaming: bool) -> None:
        head, index = f"{self.declaration(x.shape, x.whole)} {name}", self.counters(x.ndim)
        if not x.shape:
            self.loop((), f"{head} = {(self.code(x) if renaming else self._formula(x, [])).text};")
        elif not x.whole and (self._is_at_hand(x) if renaming else self._vectorises(x)):
            self.loop((), f"{head} = {(self.container(x) if renaming else self._whole(x)).text};")
        else:
            loops: list[Loop]
            if x.op in HELD and not renaming:
                loops = self._pieces(name, x, index)
            else:
                value = self.element(x, index) if renaming else self._formula(x, index)
                loops = [(x.shape, [f"{at(name, index).text} = {value.text};"])]
            self.loop((), f"{head};")
            for shape, statements in loops:
                self.loop(shape, *statements)

    def _pieces(self, name: str, x: Expr, index: list[Code]) -> list[Loop]:
        """Return the loops that fill an array which is built along its last axis."""
        *outer, last = index

        def put(position: Code, value: Code) -> str:
            return f"{at(name, [*outer, position]).text} = {value.text};"

        if x.op == "stack":
            parts = [put(Code(str(k + 1)), self.element(a, outer)) for k, a in enumerate(x.args)]
            return [(x.shape[:-1], parts)]
        if x.op == "concatenate":
            loops, start = [], 0
            for part in x.args:
                i, shape = (ONE, part.shape[:-1]) if part.shape[-1] == 1 else (last, part.shape)
                loops.append((shape, [put(plus(i, start), self.element(part, [*outer, i]))]))
                start += part.shape[-1]
            return loops
        row = self._along(x.op, self.row(x.args[0], outer))
        return [(x.shape[:-1], [f"{at(name, outer).text} = {row.text}';"])]
