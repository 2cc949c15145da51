"""Choose, for one framework, between its own functions and ones written out for it.

Resolving replaces each ``density`` node, and each function that the framework lacks, by one of:

- a ``native`` node, which calls the framework's own distribution;
- a ``call`` node, which calls a helper function that the program defines;
- the formula itself, where it is short or works on vectors.
"""

import ast
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.description.operations import ELEMENTWISE
from ppmle.description.parsing import parse
from ppmle.description.records import Named, Parameter
from ppmle.engines.densities import OTHER_TAIL, batch_shape, is_between, support_edges, where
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
_LOOPS = {"loop": "the operation Scan", "ode": "a differential equation"}
# Their own distributions return -inf outside the support; Stan's and NumPyro's may not.
_KNOW_SUPPORT = ("scipy", "r")
_SHORT = 70  # characters: a single call of this length or more reads better as a function


@dataclass(frozen=True)
class Native:
    """The detail of a call to a framework's own distribution; the first argument is the value.

    Attributes
    ----------
    name
        The framework's name for the distribution.
    kind
        ``logpdf``, ``logcdf`` or ``logsf``.
    keywords
        For each argument, its keyword, or "" if it is passed by position.
    ranks
        For each argument, how many of its last axes belong to one draw.
    integers
        For each argument, whether Stan needs integers.
    """

    name: str
    kind: str
    family: Family
    keywords: tuple[str, ...]
    ranks: tuple[int, ...]
    integers: tuple[bool, ...]

    @property
    def is_mass(self) -> bool:
        """Whether this is the probability of a discrete value."""
        return self.kind == "logpdf" and self.family.discrete


class Resolver:
    """Rewrites expressions in terms of what one framework has.

    Parameters
    ----------
    engine
        The framework's name, as a column of ``families``.
    functions
        The elementwise operations and the kinds of loop that it has.
    bounded
        The parameters whose bounds the program itself imposes, so that they need no test.

    Attributes
    ----------
    definitions
        The arguments and body of each function that is called, after those that it calls itself.
    """

    def __init__(
        self, engine: str, functions: Container[str], bounded: Sequence[Parameter] = ()
    ) -> None:
        self._bounded = {parameter.symbol: parameter for parameter in bounded}
        self._engine = engine
        self._functions = functions
        self._resolved: dict[Expr, Expr] = {}
        self.definitions: dict[str, tuple[list[Expr], Expr]] = {}

    def resolve(self, root: Expr, *, guard: bool = True) -> Expr:
        """Rewrite an expression. With ``guard``, its densities hold outside their supports too."""
        for x in ex.walk(root):
            if x in self._resolved:
                continue
            args = tuple(self._resolved[arg] for arg in x.args)
            result = x if args == x.args else replace(x, args=args)
            if x.op == "density":
                result = self._density(result, guard=guard)
            elif self._bounded and self._is_certain(result):
                result = ex.broadcast(ex.number(1), x.shape)
            elif self._bounded and x.op == "where" and ex.unbroadcast(args[0]).equals(1):
                result = ex.broadcast(args[1], x.shape)
            elif x.op in _LOOPS:
                if x.op not in self._functions:
                    raise Untranslatable(_LOOPS[x.op])
                result = replace(result, detail=x.detail.rewritten(self.resolve))
            elif x.op in ELEMENTWISE and x.op not in self._functions:
                if x.op not in _FUNCTIONS:
                    raise Untranslatable(f"the function {x.op}")
                names = ["x", "y"][: len(args)]
                result = self._call(x.op, names, _FUNCTIONS[x.op], result)
            self._resolved[x] = result
            self._resolved[result] = result
        return self._resolved[root]

    def _is_certain(self, x: Expr) -> bool:
        """Whether ``x`` is a test that a parameter passes by its declaration."""
        if x.op == "and":
            return all(ex.unbroadcast(arg).equals(1) for arg in x.args)
        if x.op not in ("ge", "le") or x.args[0] not in self._bounded:
            return False
        parameter = self._bounded[x.args[0]]
        bound = parameter.lower if x.op == "ge" else parameter.upper
        limit = x.args[1]
        if bound is None or bound.value is None or limit.value is None:
            return bound is limit
        return bool(ELEMENTWISE[x.op](bound.value, limit.value).all())

    def term(self, root: Expr) -> Expr:
        """Resolve a whole term. If it is one of Stan's own densities, Stan minds the support."""
        if self._engine == "stan" and root.op == "density" and family(root.detail[0]).stan:
            args = tuple(self.resolve(arg) for arg in root.args)
            return self._density(replace(root, args=args), guard=False)
        return self.resolve(root)

    def _spelling(self, x: Expr) -> str:
        """Return the framework's own call for a ``density`` node, or "" if it has no good one."""
        name, kind = x.detail
        row = family(name)
        lacks_tails = self._engine in ("numpyro", "tmb") or self._engine in row.formula_tails
        if kind != "logpdf" and lacks_tails:
            return ""
        return getattr(row, self._engine)

    def _density(self, x: Expr, *, guard: bool) -> Expr:
        guards_itself = self._engine in _KNOW_SUPPORT and self._spelling(x) != ""
        if not guard or guards_itself:
            return self._unguarded(x)
        y, *parameters = x.args
        in_support, outside = _support_guard(x)
        if self._engine == "numpyro":
            y = _moved_into_support(y, in_support)
        inside = self._unguarded(replace(x, args=(y, *parameters)))
        result = where(in_support, inside, ex.unbroadcast(outside))
        return self.resolve(ex.broadcast(result, x.shape), guard=False)

    def _unguarded(self, x: Expr) -> Expr:
        spelling = self._spelling(x)
        return self._native(x, spelling) if spelling else self._formula(x)

    def _native(self, x: Expr, spelling: str) -> Expr:
        name, kind = x.detail
        row = family(name)
        function, arguments = _parse_call(spelling)
        given = dict(zip(row.names, x.args))
        args = []
        ranks = []
        integers = []
        for _, tree in arguments:
            args.append(self.resolve(parse(ast.unparse(tree), given), guard=False))
            words = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            used = [i for i, word in enumerate(row.names) if word in words]
            ranks.append(max((row.ranks[i] for i in used), default=0))
            integers.append(all(row.integers[i] for i in used))
        keywords = tuple(keyword for keyword, _ in arguments)
        detail = Native(function, kind, row, keywords, tuple(ranks), tuple(integers))
        native = Expr("native", tuple(args), batch_shape(args, ranks), detail)
        return ex.broadcast(native, x.shape)

    def _formula(self, x: Expr) -> Expr:
        name, kind = x.detail
        row = family(name)
        formula = getattr(row, kind)
        if not formula:
            formula = _complement(row, kind)
        elif not any(row.ranks) and not _is_short(formula):
            return self._call(f"{row.name}_{kind}", row.names, formula, x)
        inline = parse(formula, dict(zip(row.names, x.args)))
        return self.resolve(ex.broadcast(inline, x.shape), guard=False)

    def _call(self, name: str, argument_names: list[str], formula: str, x: Expr) -> Expr:
        """Replace ``x`` by a call to a helper function, which is defined at its first use."""
        if name not in self.definitions:
            symbols = [ex.symbol(word) for word in argument_names]
            body = self.resolve(parse(formula, dict(zip(argument_names, symbols))), guard=False)
            self.definitions[name] = (symbols, body)
        return Expr("call", x.args, x.shape, name)


def _support_guard(x: Expr) -> tuple[Expr, Expr]:
    """Return where the formula of a ``density`` node holds, and the node's value elsewhere."""
    name, kind = x.detail
    y = x.args[0]
    lower, upper = support_edges(Named(name, x.args[1:]))
    impossible = ex.number(-np.inf)
    if kind == "logpdf":
        return is_between(y, lower, upper), impossible

    certain = ex.number(0)
    below = _passes(y, "lt" if family(name).discrete else "le", lower)
    above = _passes(y, "ge", upper)
    in_support = ex.apply("not", where(below, ex.number(1), above))
    if kind == "logcdf":
        return in_support, where(below, impossible, certain)
    return in_support, where(below, certain, impossible)


def _passes(y: Expr, comparison: str, edge: Expr | None) -> Expr:
    return ex.number(0) if edge is None else ex.apply(comparison, y, edge)


def _moved_into_support(y: Expr, in_support: Expr) -> Expr:
    """Replace the data that lie outside the support by a value that lies inside.

    JAX differentiates both branches of a choice, so a NaN in the unused one spoils the gradient.
    """
    is_test_of_data = bool(in_support.args) and in_support.value is not None
    if not is_test_of_data or not in_support.value.any():
        return y
    valid = np.broadcast_to(y.value, in_support.shape)[in_support.value > 0]
    return where(in_support, y, ex.number(valid[0]))


def _parse_call(spelling: str) -> tuple[str, list[tuple[str, ast.expr]]]:
    """Return a distribution's name, and its arguments with their keywords, the value first."""
    tree = ast.parse(spelling, mode="eval").body
    assert isinstance(tree, ast.Call)
    keywords = {keyword.arg or "": keyword.value for keyword in tree.keywords}
    value = keywords.pop("y", ast.Name("y"))
    positional = [("", argument) for argument in (value, *tree.args)]
    return ast.unparse(tree.func), [*positional, *keywords.items()]


def _complement(row: Family, kind: str) -> str:
    """Return a formula for one tail in terms of the other."""
    other = OTHER_TAIL.get(kind)
    if other is None or not getattr(row, other):
        raise Untranslatable(f"the tail probability of {row.name}")
    return f"log1mexp({row.name}.{other}({', '.join(row.names)}))"


def _is_short(formula: str) -> bool:
    """Whether a formula is one short call: another family in other terms, or a choice."""
    match ast.parse(formula).body:
        case [ast.Expr(ast.Call(ast.Attribute() | ast.Name("where")))]:
            return len(formula) < _SHORT
    return False
