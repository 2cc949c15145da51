"""The base of every language's printer: names, local variables, literals and operators.

Printing has side effects. To print an expression may add the statements that assign its local
variables, and gives out identifiers in the order in which they are first needed.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.description import expressions as ex
from ppmle.description import records as d
from ppmle.description.expressions import Expr
from ppmle.engines.densities import contribution
from ppmle.engines.families import family
from ppmle.engines.printing.code import POWER, SUM, UNARY, Code, call, infix
from ppmle.engines.printing.names import Names, quoted
from ppmle.engines.printing.resolving import Resolver

# What a local variable is called after the operation that gives it, for want of a better name.
_NAMES_OF_RESULTS = {
    "dot": "product",
    "sum": "total",
    "concatenate": "joined",
    "index": "part",
    "loop": "history",
    "ode": "solution",
}
# Operations that add next to nothing to the text of their argument.
_TRIVIAL = {"reshape", "broadcast", "transpose", "neg"}


class Printer:
    """Prints one description. A subclass supplies the tables, and the operations on shapes.

    Attributes
    ----------
    engine, title
        The framework's name, as a column of ``families`` and as people write it.
    reserved
        The words that cannot be identifiers.
    name_ending
        What every identifier ends in, where those words are too many to list.
    functions
        For each elementwise function, its name, or a template of its arguments.
    operators
        For each operation that is written between its arguments, its symbol and precedence.
    loops
        The kinds of loop that it can print.
    samples
        Whether a Bayesian model is sampled, and not maximised.
    infinity, pi
        How these constants are spelt.
    names
        The program's identifiers.
    terms
        The arrays whose sums make the objective, in terms of what the framework has.
    derived
        The Deterministics that a sampler reports, in the same terms.
    lines
        The statements of the body being printed.
    used_data
        The data that the printed code refers to, by identifier.
    sizes
        The identifier of each length that is printed by name.
    """

    engine: ClassVar[str]
    title: ClassVar[str]
    reserved: ClassVar[set[str]]
    name_ending: ClassVar[str] = ""
    functions: ClassVar[dict[str, str]]
    operators: ClassVar[dict[str, tuple[str, int]]]
    loops: ClassVar[tuple[str, ...]] = ()
    samples: ClassVar[bool] = False
    infinity: ClassVar[str]
    pi: ClassVar[str]

    def __init__(self, description: d.Description) -> None:
        self.description = description
        self.names = Names(self.reserved, self.name_ending)
        known = {*self.functions, *self.operators, "neg", *self.loops}
        bounded = description.parameters if description.has_priors else ()
        self._resolver = Resolver(self.engine, known, bounded)
        self.terms = [self._resolver.term(contribution(term)) for term in description.terms]
        self.derived = [self.resolve(x) for x in description.derived if self.samples]
        self.lines: list[str] = []
        self.used_data: dict[str, Expr] = {}
        self.sizes: dict[int, str] = {}

        self._scope = self.names  # a helper function has identifiers of its own
        self._locals: dict[Expr, str] = {}  # those assigned so far in the current body
        self._shared: set[Expr] = set()  # what the current body uses more than once
        self._long_arguments: set[Expr] = set()  # of distributions; these get a line of their own
        self._suggested_names: dict[Expr, str] = {}
        self._original_names: dict[str, str] = {}  # by identifier, where the two differ

        nodes = list(ex.walk(*self.terms, *self.derived))
        self._data_lengths = {n for x in nodes if x.op == "data" for n in x.shape if n > 1}
        self._name_declared(nodes)
        self._name_helpers()
        self._name_arguments()

    def _name_declared(self, nodes: Sequence[Expr]) -> None:
        """Give the user's own variables the first choice of identifiers."""
        parameters = [parameter.symbol for parameter in self.description.parameters]
        data = [x for x in nodes if x.op == "data" and x.name]
        deterministics = [x for x in nodes if x.op == "named"]
        for x in parameters + data:
            name = self.names.give(x, x.name)
            if name != x.name:
                self._original_names[name] = x.name
        for x in self.derived:
            name = self.names.give(x, x.name)
            if name != x.name:
                self._original_names[name] = x.name
        for x in deterministics:
            self.names.give(x, x.name)

    def _name_helpers(self) -> None:
        for name in self._resolver.definitions:
            self.names.give(name, name)

    def resolve(self, x: Expr) -> Expr:
        """Put an expression in terms of what the framework has, before its helpers are printed."""
        return self._resolver.resolve(x)

    def _name_arguments(self) -> None:
        """Call what is passed to a distribution by the name of the parameter that it fills."""
        for term in self.description.terms:
            for argument, role in _arguments(term.distribution):
                x = ex.unbroadcast(argument)
                if x.op == "data":
                    self._suggested_names.setdefault(x, f"{term.name} {role}")
                elif x.args:
                    resolved = self._resolver.resolve(x)
                    self._suggested_names.setdefault(resolved, role)
                    if _count_operations(x) > 1:
                        self._long_arguments.add(resolved)

    def heading(self) -> str:
        """Return a sentence that says what the program is."""
        description = self.description
        if description.has_priors:
            job = "The Bayesian model" if self.samples else "The posterior mode"
        else:
            job = "Maximum likelihood"
        if description.latent and not self.uses_latents():
            job = "The joint density of a hierarchical model"
        return f"{job} with {self.title}, translated from PyMC by ppmle."

    def uses_latents(self) -> bool:
        """Whether the program can do more with latent variables than evaluate their density."""
        return self.samples and self.description.has_priors

    def remarks(self) -> list[str]:
        """Return a line for each name that had to change, and for whatever else may surprise."""
        description = self.description
        lines = []
        if description.latent and not self.uses_latents():
            symbols = [p.symbol for p in description.parameters[len(description.estimated) :]]
            lines.append(f"Latent: {', '.join(self.names[x] for x in symbols)}.")
            lines.append("The likelihood is the integral over those. Do not maximise this density.")
        renamed = self._original_names.items()
        lines += [f"{new} is {quoted(old)} in the PyMC model." for new, old in renamed]
        return lines + [f"{quoted(name)} is left out." for name in description.omitted]

    def begin(self, roots: Sequence[Expr]) -> None:
        """Start a body that will compute ``roots``."""
        uses = Counter(arg for x in ex.walk(*roots) for arg in x.args)
        self._shared = {x for x, count in uses.items() if count > 1 and not _is_trivial(x)}
        self.lines = []
        self._locals = {}

    @contextmanager
    def block(self, roots: Sequence[Expr], indent: str = "    ") -> Iterator[None]:
        """Indent the statements of an inner body, whose variables are not used after it."""
        lines, shared, assigned = self.lines, self._shared, self._locals
        self.begin(roots)
        self._locals = dict(assigned)
        yield
        lines += [indent + line for line in self.lines]  # in place: a caller may be holding it
        self.lines = lines
        self._shared = shared
        self._locals = assigned

    @contextmanager
    def braces(self, opening: str, roots: Sequence[Expr]) -> Iterator[None]:
        """Print an inner body between the line ``opening`` and a closing brace."""
        self.lines.append(opening)
        with self.block(roots, "  "):
            yield
        self.lines.append("}")

    @contextmanager
    def apart(self, roots: Sequence[Expr]) -> Iterator[list[str]]:
        """Yield the lines of a body that sees none of the current one's variables."""
        outer = (self.lines, self._shared, self._locals)
        self.begin(roots)
        body: list[str] = []
        yield body
        body += self.lines
        self.lines, self._shared, self._locals = outer

    def helper_functions(self, write: Callable[[str, list[str], Code], str]) -> list[str]:
        """Print the functions that the framework lacks.

        ``write`` prints the current body as a function, from its name, arguments and result.
        """
        self._name_helpers()
        definitions = self._resolver.definitions
        function_names = [self.names[name] for name in definitions]
        printed = []
        for name, (symbols, body) in definitions.items():
            self._scope = Names([*self.reserved, *function_names], self.name_ending)
            self.begin([body])
            arguments = [self._scope.give(x, x.name) for x in symbols]
            printed.append(write(self.names[name], arguments, self.code(body)))
        self._scope = self.names
        return printed

    def code(self, x: Expr) -> Code:
        """Print an expression, first assigning any local variables that it needs."""
        if not x.args:
            return self.leaf(x)
        if self.is_local(x):
            return Code(self.local(x))
        return self.operation(x)

    def is_local(self, x: Expr) -> bool:
        """Whether an expression is held in a variable, rather than written where it is used."""
        if x.op in ("named", *self.loops):
            return True
        return x in self._shared or x in self._long_arguments or x in self._locals

    def local(self, x: Expr) -> str:
        """Return the variable that holds ``x``, assigning it if this body has not yet done so."""
        if x in self._locals:
            return self._locals[x]
        name = self._scope.give(x, self._wanted_name(x))
        self._locals[x] = name
        if x.op == "named":
            self.assign(name, x.args[0], alias=True)
        else:
            self.assign(name, x, alias=False)
        return name

    def _wanted_name(self, x: Expr) -> str:
        if x.name:
            return x.name
        if x in self._suggested_names:
            return self._suggested_names[x]
        if x.op == "data":
            if x.ndim > 1:
                return "X"
            return "index" if x.integer and x.ndim == 1 else "x"
        if x.op in _NAMES_OF_RESULTS:
            return _NAMES_OF_RESULTS[x.op]
        holds_density = any(part.op == "native" for part in ex.walk(x))
        return "lp" if holds_density else "value"

    def assign(self, name: str, x: Expr, *, alias: bool) -> None:
        """Add the statements that store ``x`` in the variable ``name``.

        With ``alias``, ``x`` is printed as anywhere else, perhaps as another variable. Without,
        ``name`` is the very variable that stands for ``x``, so its operation is written out.
        """
        raise NotImplementedError

    def operation(self, x: Expr) -> Code:
        """Print the outermost operation of ``x``, even if a variable holds its result."""
        raise NotImplementedError

    def leaf(self, x: Expr) -> Code:
        """Print a number, a constant, a symbol or data."""
        if x.op == "number":
            return self.number(x.value)
        if x.op == "constant":
            return Code(self.pi)
        if x.op == "symbol":
            return Code(self._scope.give(x, x.name))
        name = self.names.give(x, self._wanted_name(x))
        self.used_data[name] = x
        return Code(name)

    def number(self, value: Array) -> Code:
        """Print a scalar, with the digits to be read back exactly."""
        if np.isnan(value):
            return Code(f"{self.infinity} - {self.infinity}", SUM)
        magnitude = self.infinity if np.isinf(value) else repr(abs(value.item()))
        return Code(f"-{magnitude}", UNARY) if value < 0 else Code(magnitude)

    def elementwise(self, x: Expr, args: list[Code]) -> Code:
        """Print an operator or a function from the tables, given its printed arguments."""
        if x.op == "call":
            return call(self.names[x.detail], *args)
        if x.op == "neg":
            return Code(f"-{args[0].operand(POWER)}", UNARY)
        if x.op in self.operators:
            symbol, precedence = self.operators[x.op]
            return infix(args[0], symbol, precedence, args[1])
        template = self.functions[x.op]
        if "{" not in template:
            return call(template, *args)
        return Code(template.format(*(arg.text for arg in args)))

    def size(self, length: int) -> str:
        """Print a length: by name where it is one of the data's, so that the code serves others."""
        if length not in self._data_lengths:
            return str(length)
        counts_rows = any(term.value.shape[:1] == (length,) for term in self.description.terms)
        self.sizes[length] = self.names.give(length, "N" if counts_rows else "K")
        return self.sizes[length]

    def data(self) -> dict[str, Array]:
        """Return the values that the code printed so far refers to, by identifier."""
        sizes = {name: np.asarray(length) for length, name in self.sizes.items()}
        return sizes | {name: x.value for name, x in self.used_data.items()}

    def mentioned_data(self, lines: Iterable[str]) -> list[str]:
        """Return the identifiers of the data that some lines of code mention."""
        words = set(re.findall(r"\w+", " ".join(lines)))
        return [name for name in self.data() if name in words]


def _arguments(dist: d.Distribution | None) -> Iterator[tuple[Expr, str]]:
    """Yield each argument of a distribution, or of one inside it, with the name of its role."""
    if dist is None:
        return
    if isinstance(dist, d.Named):
        yield from zip(dist.args, family(dist.family).names[1:])
        return
    for role, field in vars(dist).items():
        if isinstance(field, Expr):
            yield field, role
        elif isinstance(field, d.Distribution):
            yield from _arguments(field)
        elif isinstance(field, tuple):  # a mixture's components
            for component in field:
                yield from _arguments(component)


def _count_operations(x: Expr) -> int:
    return len([node for node in ex.walk(x) if node.args and node.op not in _TRIVIAL])


def _is_trivial(x: Expr) -> bool:
    """Whether repeating an expression reads better than naming it."""
    is_one_element = x.op == "index" and not x.shape
    if x.op in _TRIVIAL or is_one_element:
        return _is_trivial(x.args[0])
    if not x.args or x.op == "named":
        return True
    has_only_leaves = not any(arg.args for arg in x.args)
    return has_only_leaves and not x.shape
