"""Refuses a density that has a jump or a corner in a continuous latent variable.

Both the Laplace approximation and Gauss-Hermite quadrature would give it a wrong integral.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.program import evaluate
from ppmle.errors import ModelError

_ROUNDING = frozenset({"floor", "ceil", "trunc", "rint", "mod"})


class Smoothness:
    """Checks expressions in ``z``.

    ``naming`` lists the latent variables that an expression reads, and ``positive`` says whether
    an expression is known not to be negative.
    """

    def __init__(
        self, z: Node, naming: Callable[[Node], str], positive: Callable[[Node], bool]
    ) -> None:
        self.z, self.naming, self.positive = z, naming, positive

    def _reads(self, node: Node) -> bool:
        return self.z.symbols <= node.symbols

    def _numeric(self, outputs: Sequence[Node]) -> list[Node]:
        """List the nodes that read z, other than those that only a test needs."""
        tests = {node for node in walk(outputs) if node.boolean}
        return [node for node in walk(outputs, tests) if self._reads(node)]

    def _refuse(self, node: Node, reason: str, remedy: str) -> NoReturn:
        raise ModelError(f"{self.naming(node)} cannot be integrated out: {reason}. {remedy}")

    def check_density(self, name: str, density: Node) -> None:
        for node in self._numeric([density]):
            cornered = node.op in ("abs", "sign") and not self.positive(node.args[0])
            if cornered or node.op in _ROUNDING:
                self._refuse(
                    node,
                    f"the density of {name} has a {'corner' if node.op == 'abs' else 'jump'} in it "
                    f"({node.op})",
                    "Use a smooth family or function, such as a Student t in place of a Laplace.",
                )

    def check_guard(self, guard: Guard, data: frozenset[str]) -> None:
        sides = guard.condition.args if guard.condition.op in ("ge", "gt") else ()
        for a, b in (sides, sides[::-1]) if sides else ():
            if self._reads(a) and not self._reads(b) and b.symbols & data:
                self._refuse(
                    a,
                    f"it sets an edge of the support of {guard.name}, where the density jumps",
                    "Use a distribution whose support does not move with it.",
                )

    def check_switches(self, name: str, written: Sequence[Node]) -> None:
        """Look for jumps in what the user wrote. PyMC's own densities have none."""
        for node in self._numeric(written):
            test = node.args[0] if node.op in ("where", "float") else None
            if test is not None and self._reads(test) and not self._joins(node):
                self._refuse(
                    test,
                    f"the density of {name} jumps as it passes a threshold",
                    "Smooth the switch, or use a discrete latent variable.",
                )

    def _joins(self, node: Node) -> bool:
        """Whether a switch's branches meet at its threshold, as a clip's do."""
        test = node.args[0]
        if not any(x.op in ("ge", "gt") and self._reads(x) for x in walk([test])):
            return True
        if node.op != "where" or test.op not in ("ge", "gt"):
            return False
        moving, level = test.args if self._reads(test.args[0]) else test.args[::-1]
        # Put the moving side on the threshold; where it meets many, on each of a few in turn.
        rng = np.random.default_rng(0)
        values = {x: rng.uniform(0.2, 0.8, x.shape) for x in walk([node]) if x.op == "symbol"}
        levels = np.broadcast_to(evaluate([level], values)[0], test.shape)
        for threshold in rng.choice(levels.ravel(), 3):
            met = {**values, moving: np.full(moving.shape, threshold)}
            a, b = evaluate(node.args[1:], met)
            if not (np.isclose(a, b, equal_nan=True) | (levels != threshold)).all():
                return False
        return True
