"""The conditions that a graph asserts, each of which holds only where its result is used."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.algebra.arithmetic import apply, truth
from ppmle.algebra.node import Node, constant
from ppmle.algebra.reductions import every
from ppmle.algebra.views import reshape

_ALWAYS = constant(True)


@dataclass(frozen=True)
class Check:
    """``condition`` must hold throughout, unless the one truth value ``applies`` is false."""

    condition: Node
    applies: Node = _ALWAYS

    def as_condition(self, moving: frozenset[str]) -> Node:
        """Return what a search over the symbols ``moving`` must keep to."""
        if not self.applies.symbols & moving:
            return self.condition
        return apply("or", reshape(every(truth(self.condition)), ()), apply("not", self.applies))


Checks = tuple[Check, ...]


def merged(groups: Sequence[Checks]) -> Checks:
    """Return each check of the groups once. Most graphs have one group or none."""
    filled = [group for group in groups if group]
    if len(filled) == 1:
        return filled[0]
    return tuple(dict.fromkeys(check for group in filled for check in group))


def of_choice(choice: Sequence[Node], checks: Sequence[Checks]) -> Checks:
    """Return the checks of ``where(*choice)``, given those beneath each of its three arguments.

    A check in one branch applies only if that branch is taken, unless the other is impossible.
    """
    test = truth(choice[0])
    groups = [checks[0]]
    for own, other, is_untaken in ((1, 2, apply("not", test)), (2, 1, test)):
        if choice[other].number == -np.inf or not checks[own]:
            groups.append(checks[own])
            continue
        is_taken = apply("not", reshape(every(is_untaken), ()))
        if is_taken.number == 0:
            continue
        groups.append(
            tuple(
                check
                if check in checks[other]
                else Check(check.condition, apply("and", check.applies, is_taken))
                for check in checks[own]
            )
        )
    return merged(groups)
