"""What the printers of all languages share: names, local variables and operators."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description import records as d
from ppmle.description.expressions import Expr
from ppmle.engines.densities import contribution
from ppmle.engines.families import family
from ppmle.engines.naming import Names, quoted
from ppmle.engines.resolving import Resolver

CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(9)
OPERATORS = {
    **{"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "div": ("/", PRODUCT)},
    **{"lt": ("<", COMPARISON), "le": ("<=", COMPARISON), "eq": ("==", COMPARISON)},
    **{"gt": (">", COMPARISON), "ge": (">=", COMPARISON), "ne": ("!=", COMPARISON)},
}
_STEMS = {"dot": "product", "sum": "total", "concatenate": "joined", "index": "part"}
_LIGHT = {"reshape", "broadcast", "transpose", "neg"}


class Code(NamedTuple):
    """Printed text, and how tightly its outermost operator binds."""

    text: str
    binding: int = ATOM

    def at(self, binding: int) -> str:
        """Return the text, bracketed if it binds less tightly than needed."""
        return self.text if self.binding >= binding else f"({self.text})"


def call(function: str, *args: Code | str) -> Code:
    return Code(f"{function}({', '.join(x if isinstance(x, str) else x.text for x in args)})")


def infix(left: Code, symbol: str, binding: int, right: Code) -> Code:
    # Powers and comparisons group differently from language to language.
    strict = binding in (POWER, COMPARISON)
    return Code(f"{left.at(binding + strict)} {symbol} {right.at(binding + 1)}", binding)


def wrapped(line: str, indent: str, anywhere: bool = True, width: int = 99) -> str:
    """Break a long line after commas and operators, the outermost that fit first.

    Python, unlike R and Stan, can break only within brackets, not ``anywhere``.
    """
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in line))
    breaks = [m.end() for m in re.finditer(r"(?:,| [-+*/|?:]) ", line)]
    breaks = [i for i in breaks if anywhere or depths[i - 1] > 0]
    lines, start, margin = [], 0, indent
    while len(margin) + len(line) - start > width:
        room = width - len(margin)
        fitting = [i for i in breaks if start + room // 3 < i <= start + room]
        later = [i for i in breaks if i > start + room]
        if not fitting and not later:
            break
        end = min(reversed(fitting), key=lambda i: depths[i - 1]) if fitting else later[0]
        lines.append(margin + line[start:end].rstrip())
        start, margin = end, indent + "    "
    return "\n".join([*lines, margin + line[start:]])


class Printer:
    """Prints one description. A subclass supplies the tables, and the operations on shapes.

    Attributes
    ----------
    functions
        For each elementwise function, its name, or a template of its arguments.
    terms
        The arrays whose sums make the objective, in terms of what the engine has.
    lines
        The statements of the body being printed.
    used
        The data that the printed code refers to, by identifier.
    """

    engine: ClassVar[str]
    title: ClassVar[str]
    reserved: ClassVar[set[str]]
    functions: ClassVar[dict[str, str]]
    operators: ClassVar[dict[str, tuple[str, int]]]
    infinity: ClassVar[str]
    pi: ClassVar[str]

    def __init__(self, description: d.Description) -> None:
        self.description = description
        self.names = Names(self.reserved)
        self.resolve = Resolver(self.engine, {*self.functions, *self.operators, "neg"})
        self.terms = [self.resolve.term(contribution(term)) for term in description.terms]
        self.lines: list[str] = []
        self.used: dict[str, Expr] = {}
        self.sizes: dict[int, str] = {}
        self.renamed: dict[str, str] = {}
        self._locals: dict[Expr, str] = {}
        self._shared: set[Expr] = set()
        self._hints: dict[Expr, str] = {}
        self._long: set[Expr] = set()
        self._scope = self.names
        nodes = list(ex.walk(*self.terms))
        self._lengths = [n for x in nodes if x.op == "data" for n in x.shape if n > 1]
        leaves = [x for x in nodes if x.op == "data" and x.name]
        deterministics = [x for x in nodes if x.op == "named"]
        for x in [*(p.symbol for p in description.parameters), *leaves, *deterministics]:
            if self.names.give(x, x.name) != x.name and not x.args:
                self.renamed[self.names[x]] = x.name
        for name in self.resolve.definitions:
            self.names.give(name, name)
        self._name_arguments()

    def _name_arguments(self) -> None:
        """Call what is passed to a distribution by the name of the parameter that it fills."""
        for term in self.description.terms:
            for x, role in _roles(term.distribution):
                x = ex.loosen(x)
                if x.op == "data":
                    self._hints.setdefault(x, f"{term.name} {role}")
                elif x.args:
                    self._hints.setdefault(self.resolve(x), role)
                    if sum(bool(y.args) and y.op not in _LIGHT for y in ex.walk(x)) > 1:
                        self._long.add(self.resolve(x))

    def glossary(self) -> list[str]:
        """Return a line for each name that had to change."""
        return [f"{new} is {quoted(old)} in the PyMC model." for new, old in self.renamed.items()]

    def begin(self, roots: Sequence[Expr]) -> None:
        """Start a body that will compute ``roots``."""
        counts = Counter(arg for x in ex.walk(*roots) for arg in x.args)
        self._shared = {x for x, n in counts.items() if n > 1 and not _is_light(x)}
        self.lines, self._locals = [], {}

    def definitions(self, write: Callable[[str, list[str], Code], str]) -> list[str]:
        """Print the functions that the engine lacks, each from its name, arguments and result."""
        printed = []
        called = [self.names[name] for name in self.resolve.definitions]
        for name, (symbols, body) in self.resolve.definitions.items():
            self._scope = Names([*self.reserved, *called])
            self.begin([body])
            arguments = [self._scope.give(x, x.name) for x in symbols]
            printed.append(write(self.names[name], arguments, self.result(body)))
        self._scope = self.names
        return printed

    def result(self, x: Expr) -> Code:
        return self.code(x)

    def code(self, x: Expr) -> Code:
        """Print an expression, first assigning any local variables that it needs."""
        if not x.args:
            return self.leaf(x)
        if self.is_local(x):
            return Code(self.local(x))
        return self.operation(x)

    def is_local(self, x: Expr) -> bool:
        return x.op == "named" or x in self._shared or x in self._long or x in self._locals

    def local(self, x: Expr) -> str:
        if x not in self._locals:
            wanted = _STEMS.get(x.op, "lp" if _holds_density(x) else "value")
            self._locals[x] = self._scope.give(x, x.name or self._hints.get(x, wanted))
            self.assign(self._locals[x], x.args[0] if x.op == "named" else x, x.op == "named")
        return self._locals[x]

    def assign(self, name: str, x: Expr, renaming: bool) -> None:
        """Add the statement that computes ``x``, which may have a name already if ``renaming``."""
        raise NotImplementedError

    def operation(self, x: Expr) -> Code:
        raise NotImplementedError

    def leaf(self, x: Expr) -> Code:
        if x.op == "number":
            return self.number(x.value)
        if x.op == "constant":
            return Code(self.pi)
        if x.op == "symbol":
            return Code(self._scope.give(x, x.name))
        kind = "index" if x.whole and x.ndim == 1 else "X" if x.ndim > 1 else "x"
        name = self.names.give(x, x.name or self._hints.get(x, kind))
        self.used[name] = x
        return Code(name)

    def number(self, value: Any) -> Code:
        if np.isnan(value):
            return Code(f"{self.infinity} - {self.infinity}", SUM)
        text = self.infinity if np.isinf(value) else repr(abs(value.item()))
        return Code(f"-{text}", UNARY) if value < 0 else Code(text)

    def elementwise(self, x: Expr, parts: list[Code]) -> Code:
        if x.op == "call":
            return call(self.names[x.detail], *parts)
        if x.op == "neg":
            return Code(f"-{parts[0].at(POWER)}", UNARY)
        if x.op in self.operators:
            return infix(parts[0], *self.operators[x.op], parts[1])
        template = self.functions[x.op]
        if "{" not in template:
            return call(template, *parts)
        return Code(template.format(*(part.text for part in parts)))

    def data(self) -> dict[str, np.ndarray]:
        """Return the values that the printed code refers to."""
        sizes = {name: np.asarray(length) for length, name in self.sizes.items()}
        return sizes | {name: x.value for name, x in self.used.items()}

    def size(self, length: int) -> str:
        """Print a length: by name where it is one of the data's, so that the code serves others."""
        if length not in self._lengths:
            return str(length)
        rows = any(term.value.shape[:1] == (length,) for term in self.description.terms)
        return self.sizes.setdefault(length, self.names.give(length, "N" if rows else "K"))

    def mentioned(self, lines: Iterable[str]) -> list[str]:
        """Return the identifiers of the data that some lines of code mention."""
        words = set(re.findall(r"\w+", " ".join(lines)))
        return [name for name in self.data() if name in words]


def _roles(dist: d.Distribution | None) -> Iterator[tuple[Expr, str]]:
    if isinstance(dist, d.Named):
        yield from zip(dist.args, family(dist.family).names[1:])
    elif dist is not None:
        for role, part in vars(dist).items():
            if isinstance(part, Expr):
                yield part, role
            for inner in part if isinstance(part, tuple) else [part]:
                if isinstance(inner, d.Distribution):
                    yield from _roles(inner)


def _holds_density(x: Expr) -> bool:
    return any(part.op == "native" for part in ex.walk(x))


def _is_light(x: Expr) -> bool:
    """Whether repeating an expression reads better than naming it."""
    if x.op in _LIGHT or (x.op == "index" and not x.shape):
        return _is_light(x.args[0])
    return not x.args or x.op == "named" or (not x.shape and not any(a.args for a in x.args))
