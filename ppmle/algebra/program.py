"""Evaluation: a list of NumPy calls, each result dropped once nothing needs it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppmle.algebra.node import Kernel, Node, walk
from ppmle.algebra.primitives.primitive import PRIMITIVES
from ppmle.core.likelihood import Array

# The slots that one call reads, the slot that it writes, and the slots that it is the last to read.
Wiring = tuple[list[int], int, list[int]]

# glibc hands freed memory back to the system, and faults it in again for the next array, until it
# has once freed a block that large. That would double the time of a batch, so free one now. Its
# pages are never touched, and 32 MB is the most that glibc heeds.
np.empty(30_000_000, np.uint8)


class Program:
    """Evaluates ``outputs`` from the values of ``inputs``, which need not be symbols.

    Attributes
    ----------
    nodes
        The nodes that are computed, in order: neither the inputs nor the constants.
    """

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.outputs = list(outputs)
        self.inputs = list(inputs)
        self.nodes: list[Node] = []
        self._slots: list[Any] = [None] * len(inputs)
        slot = {node: k for k, node in enumerate(inputs)}
        for node in walk(outputs, set(inputs)):
            if node in slot:
                continue
            if node.op == "symbol":
                raise ValueError(f"no value for the symbol {node.attr!r}")
            slot[node] = len(self._slots)
            if node.op == "constant":
                self._slots.append(node.value)
            else:
                self._slots.append(None)
                self.nodes.append(node)
        self._wiring = self._wire(slot)
        self._results = [slot[node] for node in outputs]
        self._kernels: dict[bool, list[Kernel]] = {}

    def _wire(self, slot: Mapping[Node, int]) -> list[Wiring]:
        last_reader = {arg: node for node in self.nodes for arg in node.args}
        kept = set(self.outputs)
        wiring = []
        for node in self.nodes:
            read = [slot[arg] for arg in node.args]
            freed = [slot[arg] for arg in node.args if last_reader[arg] is node and arg not in kept]
            wiring.append((read, slot[node], freed))
        return wiring

    def __call__(self, *values: Any, absorbing: bool = False) -> list[Array]:
        """Return the outputs, given a value for each input, with any leading batch axes.

        With ``absorbing``, zero times anything is zero, which is slower.
        """
        if absorbing not in self._kernels:
            self._kernels[absorbing] = [_kernel(node, absorbing) for node in self.nodes]
        slots = self._slots.copy()
        slots[: len(values)] = values
        with np.errstate(all="ignore"):
            for kernel, (read, written, freed) in zip(self._kernels[absorbing], self._wiring):
                slots[written] = kernel(*[slots[k] for k in read])
                for k in freed:
                    slots[k] = None
        return [np.asarray(slots[k]) for k in self._results]


def _kernel(node: Node, absorbing: bool) -> Kernel:
    primitive = PRIMITIVES[node.op]
    return primitive.absorbing_kernel(node) if absorbing else primitive.kernel(node)


def evaluate(outputs: Sequence[Node], values: Mapping[Node, Any]) -> list[Array]:
    """Evaluate once, given the values of some nodes."""
    return Program(outputs, list(values))(*map(np.asarray, values.values()))


def hoisted(outputs: Sequence[Node], varying: frozenset[str]) -> list[Node]:
    """List the largest subexpressions that need symbols, but none of those named ``varying``.

    They can be computed once, outside a loop in which only those symbols change.
    """
    changing = [node for node in walk(outputs) if node.symbols & varying]
    used = [*outputs, *(arg for node in changing for arg in node.args)]
    return [node for node in dict.fromkeys(used) if node.symbols and not node.symbols & varying]
