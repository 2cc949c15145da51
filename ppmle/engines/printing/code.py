"""Fragments of source code, joined with no more brackets than their operators need."""

import re
from typing import NamedTuple

# Levels of precedence, from the loosest to the tightest.
CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, UNARY, POWER, ATOM = range(9)

# The symbol and precedence of the operators that every language spells alike.
OPERATORS = {
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
    "lt": ("<", COMPARISON),
    "le": ("<=", COMPARISON),
    "eq": ("==", COMPARISON),
    "gt": (">", COMPARISON),
    "ge": (">=", COMPARISON),
    "ne": ("!=", COMPARISON),
}

_WIDTH = 99  # of a printed line, so that a program passes a linter set to 100 columns
_BREAK = r"(?:,| [-+*/|?:]) "  # a comma or an operator, with its spaces


class Code(NamedTuple):
    """Printed text, and the precedence of its outermost operator."""

    text: str
    precedence: int = ATOM

    def operand(self, precedence: int) -> str:
        """Return the text, in brackets if it binds less tightly than ``precedence``."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def listed(*items: Code | str) -> str:
    """Return the items with commas between them."""
    return ", ".join(item if isinstance(item, str) else item.text for item in items)


def call(function: str, *args: Code | str) -> Code:
    """Return ``function(args)``."""
    return Code(f"{function}({listed(*args)})")


def infix(left: Code, symbol: str, precedence: int, right: Code) -> Code:
    """Return ``left symbol right``, for an operator that groups from the left."""
    # Chains of powers or comparisons group differently from language to language.
    ambiguous = precedence in (POWER, COMPARISON)
    left_text = left.operand(precedence + 1 if ambiguous else precedence)
    right_text = right.operand(precedence + 1)
    return Code(f"{left_text} {symbol} {right_text}", precedence)


def wrapped(line: str, indent: str, *, only_in_brackets: bool = False) -> str:
    """Indent a statement, and break it after commas and operators if it is too long.

    Parameters
    ----------
    only_in_brackets
        For Python, where a break outside brackets ends the statement.
    """
    depths = _bracket_depths(line)
    breaks = {match.end(): depths[match.start()] for match in re.finditer(_BREAK, line)}
    if only_in_brackets:
        breaks = {position: depth for position, depth in breaks.items() if depth > 0}

    lines = []
    start = 0
    margin = indent
    while len(margin) + len(line) - start > _WIDTH:
        end = _next_break(breaks, start, room=_WIDTH - len(margin))
        if end is None:
            break
        lines.append(margin + line[start:end].rstrip())
        start = end
        margin = indent + "    "
    lines.append(margin + line[start:])
    return "\n".join(lines)


def _bracket_depths(line: str) -> list[int]:
    """Return how many brackets are open after each character."""
    depths = []
    depth = 0
    for character in line:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        depths.append(depth)
    return depths


def _next_break(breaks: dict[int, int], start: int, room: int) -> int | None:
    """Choose where a line ends, given the depth in brackets of each position that allows it."""
    earliest = start + room // 3  # a shorter line would gain too little
    latest = start + room
    fitting = [position for position in breaks if earliest < position <= latest]
    if fitting:  # the last of the outermost
        return min(reversed(fitting), key=lambda position: breaks[position])
    return min((position for position in breaks if position > latest), default=None)
