"""Stan's ODE solvers, all as ``pm.ode.DifferentialEquation``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppmle.importers.arrays import placeholder
from ppmle.importers.draft import Substitution
from ppmle.importers.stan.syntax import StanError
from ppmle.importers.stan.values import NeedsOrder, StanValue, compute, literal, symbolic

_METHODS = ("rk45", "bdf", "adams", "ckrk")
# Where the arguments for the user's function are, among those that follow the times.
SOLVERS = {
    "integrate_ode": slice(3),
    **{f"integrate_ode_{method}": slice(3) for method in _METHODS},
    **{f"ode_{method}": slice(None) for method in _METHODS},
    **{f"ode_{method}_tol": slice(3, None) for method in _METHODS},
}


@dataclass(frozen=True, eq=False)
class _RightHandSide:
    """The right-hand side, as a graph of the state, the time and the parameters."""

    inputs: Sequence[Any]
    output: Any

    def __call__(self, *given: Any) -> Any:
        return Substitution(dict(zip(self.inputs, given)))(self.output)


def solve(
    name: str, slope: Callable[[Sequence[StanValue]], StanValue], arguments: Sequence[StanValue]
) -> StanValue:
    """Return the state at each time. The choice of solver and of tolerances is ignored."""
    if any(argument.lanes is not None for argument in arguments):
        raise NeedsOrder
    if len(arguments) < 3 or len(arguments[0].shape) != 1 or len(arguments[2].shape) != 1:
        raise StanError(f"{name} takes a function, the first state, the first time and the times.")
    state, start, times, *rest = arguments
    t0 = float(start.uniform("the first time"))
    moments = times.uniform("a time")
    if not moments.size or moments[0] <= t0 or (np.diff(moments) < 0).any():
        raise StanError("the times must be in order, and after the first time.")
    y, t, theta = placeholder("y", 1), placeholder("t", 0), placeholder("theta", 1)
    given = [symbolic(t, literal(0.0)), symbolic(y, state)]
    unknown = []
    used = 0
    for argument in rest[SOLVERS[name]]:
        if argument.known is not None:
            given.append(replace(argument, graph=None))
            continue
        size = prod(argument.shape)
        piece = theta[used : used + size].reshape(argument.shape) if argument.shape else theta[used]
        given.append(symbolic(piece, argument))
        unknown.append(argument)
        used += size
    derivative = slope(given)
    if derivative.shape != state.shape:
        raise StanError("the derivative must have the size of the state.")
    equation = pm.ode.DifferentialEquation(
        _RightHandSide([y, t, theta], derivative.tensor),
        times=moments,
        n_states=state.shape[0],
        n_theta=max(used, 1),
        t0=t0,
    )

    def formula(xp: Any, y0: Any, *others: Any) -> Any:
        parameters = pt.concatenate([x.ravel() for x in others]) if others else pt.zeros(1)
        y0 = pt.specify_shape(y0, state.shape)
        parameters = pt.specify_shape(parameters, [max(used, 1)])
        return equation(y0=[y0[i] for i in range(state.shape[0])], theta=list(parameters))

    kind = "vector" if state.kind == "vector" else "real"
    solution = compute(formula, [state, *unknown], kind, shape=(len(moments), *state.shape))
    fixed = frozenset().union(*(x.reads for x in arguments[1:] if x.known is not None))
    return replace(solution, reads=solution.reads | fixed, frozen=solution.frozen | fixed)
