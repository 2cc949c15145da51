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

_STEP_FUNCTIONS = frozenset({"floor", "ceil", "trunc", "rint", "mod"})
_INEQUALITIES = ("ge", "gt")
_TEST_RANGE = (0.2, 0.8)  # of random test values: valid as a scale and as a probability
_THRESHOLDS_TESTED = 3  # for a switch with many; each costs an evaluation of both branches


class Smoothness:
    """Checks expressions in the latent coordinates. Each check raises ``ModelError`` if it fails.

    Parameters
    ----------
    z
        The symbol for the coordinates.
    latents_in
        Names the latent variables that an expression reads.
    never_negative
        Says whether an expression is known not to be negative.
    """

    def __init__(
        self, z: Node, latents_in: Callable[[Node], str], never_negative: Callable[[Node], bool]
    ) -> None:
        self.z = z
        self.latents_in = latents_in
        self.never_negative = never_negative

    def check_density(self, name: str, density: Node) -> None:
        """Refuse a step function of z, and the absolute value or the sign of what may cross 0."""
        for node in self._numeric_nodes([density]):
            breaks_at_zero = node.op in ("abs", "sign") and not self.never_negative(node.args[0])
            if breaks_at_zero or node.op in _STEP_FUNCTIONS:
                flaw = "corner" if node.op == "abs" else "jump"
                self._refuse(
                    node,
                    f"the density of {name} has a {flaw} in it ({node.op})",
                    "Use a smooth family or function, such as a Student t in place of a Laplace.",
                )

    def check_guard(self, guard: Guard, data: frozenset[str]) -> None:
        """Refuse an inequality between a function of z and one of the symbols in ``data``."""
        if guard.condition.op not in _INEQUALITIES:
            return
        sides = guard.condition.args
        for edge, other in (sides, sides[::-1]):
            if self._reads_z(edge) and not self._reads_z(other) and other.symbols & data:
                self._refuse(
                    edge,
                    f"it sets an edge of the support of {guard.name}, where the density jumps",
                    "Use a distribution whose support does not move with it.",
                )

    def check_switches(self, name: str, written: Sequence[Node]) -> None:
        """Refuse a jump at a threshold in what the user wrote. PyMC's own densities have none."""
        for node in self._numeric_nodes(written):
            if node.op not in ("where", "float"):
                continue
            test = node.args[0]
            if self._reads_z(test) and not self._is_continuous(node):
                self._refuse(
                    test,
                    f"the density of {name} jumps as it passes a threshold",
                    "Smooth the switch, or use a discrete latent variable.",
                )

    def _reads_z(self, node: Node) -> bool:
        return self.z.symbols <= node.symbols

    def _numeric_nodes(self, outputs: Sequence[Node]) -> list[Node]:
        """List the nodes that read z, other than those that only a test needs."""
        tests = {node for node in walk(outputs) if node.boolean}
        return [node for node in walk(outputs, tests) if self._reads_z(node)]

    def _refuse(self, node: Node, reason: str, remedy: str) -> NoReturn:
        raise ModelError(f"{self.latents_in(node)} cannot be integrated out: {reason}. {remedy}")

    def _is_continuous(self, switch: Node) -> bool:
        """Whether a switch has no threshold in z, or its branches meet there, as a clip's do."""
        test = switch.args[0]
        has_threshold = any(x.op in _INEQUALITIES and self._reads_z(x) for x in walk([test]))
        if not has_threshold:
            return True
        if switch.op != "where" or test.op not in _INEQUALITIES:
            return False
        if self._reads_z(test.args[0]):
            varying, threshold = test.args
        else:
            threshold, varying = test.args

        # Put the varying side on the threshold; where it meets many, on each of a few in turn.
        rng = np.random.default_rng(0)
        symbols = [x for x in walk([switch]) if x.op == "symbol"]
        values = {x: rng.uniform(*_TEST_RANGE, x.shape) for x in symbols}
        thresholds = np.broadcast_to(evaluate([threshold], values)[0], test.shape)
        for tested in rng.choice(thresholds.ravel(), _THRESHOLDS_TESTED):
            on_threshold = {**values, varying: np.full(varying.shape, tested)}
            if_true, if_false = evaluate(switch.args[1:], on_threshold)
            branches_meet = np.isclose(if_true, if_false, equal_nan=True)
            if not (branches_meet | (thresholds != tested)).all():
                return False
        return True
