"""The body of a loop or a map: an expression in placeholders for its node's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

from ppmle.algebra.loops.tape import Tape, write_tape
from ppmle.algebra.node import Node, Shape, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import Program
from ppmle.algebra.rebuilding import substitute


def placeholder(position: int, shape: Shape) -> Node:
    """Return the symbol for an input. All bodies use the same names, so equal ones are one."""
    return symbol(f"body input {position}", shape)


@dataclass(frozen=True)
class Body:
    """What is done at each step.

    Attributes
    ----------
    output
        The result of one step. Its only symbols are the ``inputs``.
    inputs
        A placeholder for each of the node's arguments. A loop's first is its state.
    by_row
        Marks the arguments that have a first axis over the steps, of which a step reads one row.
    backwards
        Whether a loop runs from the last row to the first.
    """

    output: Node
    inputs: tuple[Node, ...]
    by_row: tuple[bool, ...]
    backwards: bool = False

    @cached_property
    def program(self) -> Program:
        """One step, by NumPy."""
        return Program([self.output], self.inputs)

    @cached_property
    def tape(self) -> Tape | None:
        """One step, for the interpreter; None if it must be left to NumPy."""
        return write_tape([self.output], self.inputs)

    def at(self, values: Sequence[Node], expressions: Sequence[Node]) -> list[Node]:
        """Return expressions in the inputs, with ``values`` in the inputs' places."""
        return substitute(expressions, dict(zip(self.inputs, values, strict=True)))

    def reads(self, position: int) -> sparse.csr_array:
        """Mark the elements of one input (columns) that each of the output's (rows) reads."""
        return Sparsity(self.inputs[position])(self.output).matrix()
