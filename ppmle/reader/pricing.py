"""Prices a user's own Op by timing it, so that a costly one gets fewer starts."""

import time
from collections.abc import Callable

import numpy as np

from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.node import Node, walk
from ppmle.core.likelihood import Array, own_data
from ppmle.reader.tracing.opaque import OpFunction

_ADDITIONS_A_SECOND = 1e9  # the unit of a likelihood's cost
# A quicker Op than this is not priced, so that the starts of a seed seldom depend on the clock.
_COSTLY_SECONDS = 3e-4
_TRIALS = 3  # the first may compile or fill a cache
_LONG_ENOUGH = 1.0  # seconds, after which one trial will do


def price(likelihood: TermLikelihood, point: Callable[[], Array]) -> float:
    """Return what the Ops that run in Python add to the cost of one value, timed at a ``point``.

    A gradient by differences calls an Op many times, so the price is scaled by the calls that the
    gradient makes. It is rounded to a power of ten.
    """
    compiled = likelihood.compiled
    calls = _calls(compiled.value.outputs)
    if not calls:
        return 0.0
    u = point()
    seconds = np.inf
    for _ in range(_TRIALS):
        began = time.perf_counter()
        likelihood.value(u[None], own_data())
        seconds = min(seconds, time.perf_counter() - began)
        if seconds > _LONG_ENOUGH:
            break
    if seconds < _COSTLY_SECONDS + likelihood.cost / _ADDITIONS_A_SECOND:
        return 0.0
    repeats = max(_calls(compiled.gradient.outputs) / calls, 1.0)
    return 10.0 ** round(np.log10(seconds * repeats * _ADDITIONS_A_SECOND))


def _calls(outputs: list[Node]) -> int:
    nodes = [node.attr.output if node.op == "map" else node for node in walk(outputs)]
    return sum(isinstance(node.attr, OpFunction) and node.attr.is_users for node in nodes)
