"""The body of a loop or a map: an expression in placeholders, which stand for a node's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scipy import sparse

from ppmle.algebra.arithmetic import number, truth
from ppmle.algebra.loops.tape import Tape, write_tape
from ppmle.algebra.node import Node, Shape, symbol
from ppmle.algebra.passes.sparsity import Sparsity
from ppmle.algebra.program import Program, hoisted
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import broadcast, unbroadcast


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


def closed(output: Node, own: Sequence[Node]) -> tuple[Node, list[Node], list[Node]]:
    """Take out of an expression all that does not depend on the symbols ``own``.

    Returns
    -------
    output
        The expression in placeholders alone.
    inputs
        The placeholders: one for each of ``own``, and then one for each of ``outside``.
    outside
        The expressions that were taken out, as numbers.
    """
    inputs = [placeholder(k, x.shape) for k, x in enumerate(own)]
    replacements = dict(zip(own, inputs))
    places: dict[Node, Node] = {}
    for part in hoisted([output], frozenset().union(*(x.symbols for x in own))):
        core = number(unbroadcast(part))
        if core not in places:
            places[core] = placeholder(len(inputs), core.shape)
            inputs.append(places[core])
        inside = truth(places[core]) if part.boolean else places[core]
        replacements[part] = broadcast(inside, part.shape)
    return substitute([output], replacements)[0], inputs, list(places)
