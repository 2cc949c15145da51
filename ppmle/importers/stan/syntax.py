"""Stan's grammar, and a program's text with its includes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lark import Lark, Tree, UnexpectedInput, UnexpectedToken

from ppmle.errors import InputError, ModelError

MOST_CHARACTERS = 1_000_000  # with includes; a program that brms writes has a hundredth of this
_MOST_INCLUDES = 200  # enough for any library, and an end to files that include each other
_INCLUDE = re.compile(r"""\s*#include\s+["<']?([^\s">']+)""")
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_BLOCKS = [
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
]

_GRAMMAR = r"""
start: (functions | section)*
functions: "functions" "{" function* "}"
section: SECTION "{" _statement* "}"
function: unsized NAME "(" formals ")" (block | ";")
formals: (formal ("," formal)*)?
formal: "data"? unsized NAME
!unsized: "array" "[" ","* "]" unsized | TYPE ("[" ","* "]")? | "void"
    | "tuple" "(" unsized ("," unsized)* ")"

_statement: declare | assign | tilde | increment | loop | each | repeat | branch | block | perform
    | leave | jump | nothing
declare: ["array" sizes] (TYPE | tuple) [bounds] [sizes] declared ("," declared)* ";"
tuple: "tuple" "(" member ("," member)* ")"
member: ["array" sizes] (TYPE | tuple) [bounds] [sizes]
declared: NAME [sizes] ["=" expression]
sizes: "[" expression ("," expression)* "]"
bounds: "<" bound ("," bound)* ">"
bound: NAME "=" additive
assign: expression assigner expression ";"
!assigner: "=" | "+=" | "-=" | "*=" | "/=" | ".*=" | "./="
tilde: expression "~" NAME "(" arguments ")" [truncation] ";"
truncation: "T" "[" [expression] "," [expression] "]"
increment: "target" "+=" expression ";"
loop: "for" "(" NAME "in" expression ":" expression ")" _statement
each: "for" "(" NAME "in" expression ")" _statement
repeat: "while" "(" expression ")" _statement
branch: "if" "(" expression ")" _statement ("else" _statement)?
block: ("profile" "(" _STRING ")")? "{" _statement* "}"
perform: expression ";"
leave: "return" [expression] ";"
!jump: ("break" | "continue") ";"
nothing: ";"

?expression: either | either "?" expression ":" expression -> choice
!?either: both | either "||" both -> binary
!?both: equality | both "&&" equality -> binary
!?equality: order | equality ("==" | "!=") order -> binary
!?order: additive | order ("<" | "<=" | ">" | ">=") additive -> binary
!?additive: product | additive ("+" | "-") product -> binary
!?product: quotient | product ("*" | "/" | "%" | ".*" | "./") quotient -> binary
!?quotient: signed | quotient ("\\" | "%/%") signed -> binary
!?signed: power | ("-" | "+" | "!") signed -> unary
!?power: postfix | postfix ("^" | ".^") signed -> binary
?postfix: atom | postfix "'" -> transposed | postfix "[" _index ("," _index)* "]" -> indexed
    | postfix NUMBER -> unsupported
_index: expression | span | whole
span: [expression] ":" [expression]
whole:
?atom: NUMBER -> number | NAME -> name | _STRING -> text | NAME "(" arguments ")" -> call
    | "(" expression ")" | "{" arguments "}" -> array | "[" arguments "]" -> row
    | "(" expression ("," expression)+ ")" -> unsupported | "target" "(" ")" -> unsupported
arguments: (expression ("|" | (("," | "|") expression)+)?)?

SECTION: /(transformed\s+)?(data|parameters)|model|generated\s+quantities/
TYPE.2: /(int|real|(complex_)?((row_)?vector|matrix)|complex|simplex|(positive_)?ordered)\b/
    | /(unit_vector|sum_to_zero_(vector|matrix)|cholesky_factor_(corr|cov))\b/
    | /(corr|cov|(row|column)_stochastic)_matrix\b/
NAME: /[A-Za-z][A-Za-z0-9_]*/
NUMBER: /(\d[\d_]*\.?[\d_]*|\.\d+)([eE][+-]?\d+)?/
_STRING: /"[^"\n]*"/
%ignore /\s+/
"""


class StanError(Exception):
    """A fault in a program or its data, which the statement that meets it reports with its line."""


@dataclass(frozen=True)
class StanProgram:
    """A program without its comments, the place that each line came from, and its blocks."""

    text: str
    places: list[str]
    blocks: dict[str, Tree]

    def statements(self, block: str) -> list[Tree]:
        """Return what a block holds; nothing if it is absent."""
        children = self.blocks[block].children if block in self.blocks else []
        return [child for child in children if isinstance(child, Tree)]

    def place_of(self, position: int) -> str:
        """Return the file and the line of a position in the text."""
        return self.places[self.text.count("\n", 0, position)]

    @contextmanager
    def at(self, line: int, error: type[Exception] = ModelError) -> Iterator[None]:
        """Report a fault as one in this line."""
        try:
            yield
        except StanError as fault:
            raise error(f"{self.places[line - 1]}: {fault}") from None
        except RecursionError:
            raise ModelError(f"{self.places[line - 1]}: this is nested too deeply.") from None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True, maybe_placeholders=True)


def read_text(path: Path) -> str:
    """Return a file's text. Only comments and strings may hold what is not ASCII."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot read {str(path)!r}: {cause}.") from None


def parse_program(source: str | Path) -> StanProgram:
    """Parse a file, or a program's text."""
    if isinstance(source, Path):
        lines = _lines(read_text(source), f"{source.name}, line", source.resolve().parent, [])
    else:
        lines = _lines(source, "Line", None, [])
    text = "\n".join(line for line, _ in lines)
    places = [place for _, place in lines]
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        found = error.token if isinstance(error, UnexpectedToken) else text[error.pos_in_stream]
        cause = f"{str(found)!r} is not expected here" if found else "the program ends too soon"
        raise InputError(f"{places[max(error.line, 1) - 1]}: syntax error: {cause}.") from None
    blocks: dict[str, Tree] = {}
    for block in tree.children:
        name = "functions" if block.data == "functions" else " ".join(block.children[0].split())
        if any(_BLOCKS.index(name) <= _BLOCKS.index(earlier) for earlier in blocks):
            raise InputError(f"{places[block.meta.line - 1]}: the {name} block is out of order.")
        blocks[name] = block
    return StanProgram(text, places, blocks)


def _lines(text: str, label: str, folder: Path | None, seen: list[Path]) -> list[tuple[str, str]]:
    """Return each line with its place, and each included file's lines instead of its directive."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"A Stan program may have at most {MOST_CHARACTERS:,} characters.")
    text = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        place = f"{label} {number}"
        directive = _INCLUDE.match(line)
        if directive is None:
            lines.append((line, place))
            continue
        if folder is None:
            raise InputError(f"{place}: #include needs the program to be given as a file.")
        path = (folder / directive[1]).resolve()
        if not path.is_relative_to(folder) or not path.is_file():
            raise InputError(f"{place}: {directive[1]!r} is not a file in the program's folder.")
        seen.append(path)
        if len(seen) > _MOST_INCLUDES:
            raise InputError(f"{place}: there are over {_MOST_INCLUDES} includes, or a circle.")
        lines += _lines(read_text(path), f"{directive[1]}, line", folder, seen)
        if sum(len(each) for each, _ in lines) > MOST_CHARACTERS:
            raise InputError(f"{place}: the program has over {MOST_CHARACTERS:,} characters.")
    return lines
