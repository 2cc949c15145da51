"""Evaluation: a list of NumPy calls, each result dropped once nothing needs it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppmle.algebra.kernels import kernel
from ppmle.algebra.node import Node, walk


class Program:
    """Evaluates ``outputs`` from the values of ``inputs``, which need not be symbols."""

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.outputs, self.inputs = list(outputs), list(inputs)
        slot = {node: i for i, node in enumerate(inputs)}
        self.nodes = []
        self._slots: list[Any] = [None] * len(inputs)
        for node in walk(outputs, set(inputs)):
            if node in slot:
                continue
            if node.op == "symbol":
                raise ValueError(f"no value for the symbol {node.attr!r}")
            slot[node] = len(self._slots)
            self._slots.append(node.value if node.op == "constant" else None)
            if node.op != "constant":
                self.nodes.append(node)
        last = {arg: node for node in self.nodes for arg in node.args}
        kept = set(outputs)
        self._wiring = [
            (
                [slot[arg] for arg in node.args],
                slot[node],
                [slot[arg] for arg in node.args if last[arg] is node and arg not in kept],
            )
            for node in self.nodes
        ]
        self._results = [slot[node] for node in outputs]
        self._kernels: dict[bool, list[Any]] = {}

    def __call__(self, *values: Any, absorbing: bool = False) -> list[np.ndarray]:
        """Run the program. With ``absorbing``, zero times anything is zero, which is slower."""
        if absorbing not in self._kernels:
            self._kernels[absorbing] = [kernel(node, absorbing=absorbing) for node in self.nodes]
        slots = self._slots.copy()
        slots[: len(values)] = values
        with np.errstate(all="ignore"):
            for run, (args, result, dead) in zip(self._kernels[absorbing], self._wiring):
                slots[result] = run(*[slots[i] for i in args])
                for i in dead:
                    slots[i] = None
        return [np.asarray(slots[i]) for i in self._results]


def evaluate(outputs: Sequence[Node], values: Mapping[Node, Any]) -> list[np.ndarray]:
    """Evaluate once."""
    return Program(outputs, list(values))(*map(np.asarray, values.values()))


def hoisted(outputs: Sequence[Node], varying: frozenset[str]) -> list[Node]:
    """List the largest subexpressions that need symbols, but none of those named ``varying``."""
    moving = [node for node in walk(outputs) if node.symbols & varying]
    used = [*outputs, *(arg for node in moving for arg in node.args)]
    return [node for node in dict.fromkeys(used) if node.symbols and not node.symbols & varying]
