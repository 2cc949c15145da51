"""Choose, for one engine, between its own functions and ones written out for it."""

import ast
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.operations import ELEMENTWISE
from ppmle.description.parsing import parse
from ppmle.description.records import Named
from ppmle.engines.densities import edges, inside, where
from ppmle.engines.families import Family, family

# Definitions, in x and y, for the languages that lack these.
_FUNCTIONS = {
    "softplus": "logaddexp(0, x)",
    "log1mexp": "log(-expm1(x))",
    "logaddexp": "where(x == y, x + log(2), maximum(x, y) + log1p(exp(-abs(x - y))))",
    "xlogy": "where(x == 0, 0, x * log(y))",
    "erf": "sign(x) * gammainc(0.5, x ** 2)",
    "erfc": "2 * ndtr(-sqrt(2) * x)",
    "sign": "(x > 0) - (x < 0)",
}
# Their own distributions return -inf outside the support; Stan's and NumPyro's may not.
_KNOW_SUPPORT = ("scipy", "r")


@dataclass(frozen=True)
class Native:
    """The detail of a call to a framework's own distribution; the first argument is the value.

    ``keywords``, ``ranks`` and ``integers`` have an entry for each argument.
    """

    name: str
    kind: str
    row: Family
    keywords: tuple[str, ...]
    ranks: tuple[int, ...]
    integers: tuple[bool, ...]


class Resolver:
    """Replaces each ``density`` by a ``native``, a ``call`` or a formula.

    Attributes
    ----------
    definitions
        The arguments and body of each function that is called, after those that it calls itself.
    """

    def __init__(self, engine: str, functions: Container[str]) -> None:
        self._engine = engine
        self._functions = functions
        self._done: dict[Expr, Expr] = {}
        self.definitions: dict[str, tuple[list[Expr], Expr]] = {}

    def __call__(self, root: Expr, guard: bool = True) -> Expr:
        for x in ex.walk(root):
            if x in self._done:
                continue
            args = tuple(self._done[arg] for arg in x.args)
            result = x if all(a is b for a, b in zip(args, x.args)) else replace(x, args=args)
            if x.op == "density":
                result = self._density(result, guard)
            elif x.op in ELEMENTWISE and x.op not in self._functions:
                names = ["x", "y"][: len(args)]
                result = self._call(x.op, names, _FUNCTIONS[x.op], result)
            self._done[x] = self._done[result] = result
        return self._done[root]

    def term(self, root: Expr) -> Expr:
        """Resolve a whole term. If it is one of Stan's own densities, Stan minds the support."""
        if self._engine == "stan" and root.op == "density" and family(root.detail[0]).stan:
            return self._density(replace(root, args=tuple(map(self, root.args))), guard=False)
        return self(root)

    def _density(self, x: Expr, guard: bool) -> Expr:
        name, kind = x.detail
        row = family(name)
        spelling = getattr(row, self._engine)
        if kind != "logpdf" and self._engine in ("numpyro", *row.formula_tails):
            spelling = ""

        def inner(y: Expr) -> Expr:
            at = replace(x, args=(y, *x.args[1:]))
            return self._native(at, row, spelling) if spelling else self._formula(at, row)

        if not guard or (spelling and self._engine in _KNOW_SUPPORT):
            return inner(x.args[0])
        y, (lower, upper) = x.args[0], edges(Named(name, x.args[1:]))
        if kind == "logpdf":
            valid = inside(y, lower, upper)
            outside = ex.number(-np.inf)
        else:
            low = _test("lt" if row.discrete else "le", y, lower)
            high = _test("ge", y, upper)
            valid = ex.apply("not", where(low, ex.number(1), high))
            ends = [ex.number(-np.inf), ex.number(0)]
            outside = where(low, *(ends if kind == "logcdf" else ends[::-1]))
        if self._engine == "numpyro" and valid.value is not None and valid.value.any():
            # JAX differentiates both branches, so the unused one gets a value inside the support.
            stand_in = np.broadcast_to(y.value, valid.shape)[valid.value > 0] if valid.args else []
            y = where(valid, y, ex.number(stand_in[0])) if len(stand_in) else y
        result = where(valid, inner(y), ex.loosen(outside))
        return self(ex.broadcast(result, x.shape), guard=False)

    def _native(self, x: Expr, row: Family, spelling: str) -> Expr:
        call = ast.parse(spelling, mode="eval").body
        assert isinstance(call, ast.Call)
        keywords = {word.arg or "": word.value for word in call.keywords}
        parts = [("", keywords.pop("y", ast.Name("y"))), *(("", arg) for arg in call.args)]
        parts += keywords.items()
        given = dict(zip(row.names, x.args))
        args, ranks, integers = [], [], []
        for _, tree in parts:
            args.append(self(parse(ast.unparse(tree), given), guard=False))
            words = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)}
            used = [i for i, word in enumerate(row.names) if word in words]
            ranks.append(max((row.ranks[i] for i in used), default=0))
            integers.append(all(row.integers[i] for i in used))
        labels = tuple(word for word, _ in parts)
        name = ast.unparse(call.func)
        detail = Native(name, x.detail[1], row, labels, tuple(ranks), tuple(integers))
        shape = np.broadcast_shapes(*(a.shape[: a.ndim - r] for a, r in zip(args, ranks)))
        return ex.broadcast(Expr("native", tuple(args), shape, detail), x.shape)

    def _formula(self, x: Expr, row: Family) -> Expr:
        kind = x.detail[1]
        formula = getattr(row, kind)
        other = {"logcdf": "logsf", "logsf": "logcdf"}.get(kind)
        if not formula and other and getattr(row, other):
            formula = f"log1mexp({row.name}.{other}({', '.join(row.names)}))"
        elif not formula:
            raise Untranslatable(f"the tail probability of {row.name}")
        elif not any(row.ranks) and not _is_short(formula):
            return self._call(f"{row.name}_{kind}", row.names, formula, x)
        inline = parse(formula, dict(zip(row.names, x.args)))
        return self(ex.broadcast(inline, x.shape), guard=False)

    def _call(self, name: str, names: list[str], formula: str, x: Expr) -> Expr:
        if name not in self.definitions:
            symbols = [ex.symbol(word) for word in names]
            body = self(parse(formula, dict(zip(names, symbols))), guard=False)
            self.definitions[name] = (symbols, body)
        return Expr("call", x.args, x.shape, name)


def _test(op: str, y: Expr, edge: Expr | None) -> Expr:
    return ex.number(0) if edge is None else ex.apply(op, y, edge)


def _is_short(formula: str) -> bool:
    """Whether a formula is one call: another family in other terms, or a choice."""
    match ast.parse(formula).body:
        case [ast.Expr(ast.Call(ast.Attribute() | ast.Name("where")))]:
            return len(formula) < 70
    return False
