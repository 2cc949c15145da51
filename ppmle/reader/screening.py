"""Refuses data that no value of the parameters could have produced, naming the row.

There are three moments to do so: before a search (``screen_data``), once it has a start
(``screen_start``), and when it has found no point with a positive likelihood
(``refuse_infeasible``).
"""

from math import prod
from typing import NoReturn

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.program import evaluate
from ppmle.core.likelihood import Array
from ppmle.errors import InputError, ModelError
from ppmle.reader.spec import Spec

# A start is moved this far each way, relative to its size: past rounding, and no further.
_NUDGE = 1e-7
# A bound this tight on a difference stands for an equality. To see whether that always holds, the
# coordinates are moved by this much of their size, or up to twice as much.
_EQUALITY = 1e-4
_APART = 0.1
# A longer vector is abbreviated in a message.
_MOST_PRINTED = 6


def screen_data(spec: Spec, likelihood: TermLikelihood) -> None:
    """Raise an ``InputError`` if the data break a guard that no parameter enters."""
    formula = likelihood.formula
    for guard in formula.guards:
        if guard.condition.symbols & formula.u.symbols:
            continue
        broken = likelihood.data[[_violation(guard)]][0]
        if not broken.any():
            continue
        if not guard.condition.symbols:
            raise InputError(
                f"A parameter of {guard.name} is outside the range that its distribution "
                "allows. Check fixed=, and the constants in the model."
            )
        rows = _describe_rows(spec, guard.name, broken)
        raise InputError(f"{rows} is outside the support of its distribution.")


def screen_start(spec: Spec, likelihood: TermLikelihood, u: Array, movable: Array) -> None:
    """Raise an ``InputError`` if the likelihood is finite at ``u`` by coincidence, as 0 log 0 is.

    ``movable`` marks those of the coordinates (p,) that may be nudged to find out.
    """
    _screen_equalities(likelihood, u, movable)
    nudge = np.where(movable, _NUDGE * np.where(u == 0, 1.0, u), 0.0)
    neighbours = np.clip([u - nudge, u + nudge], likelihood.lower, likelihood.upper)
    if np.isfinite(likelihood.value(neighbours, np.zeros(2, int))).any():
        return
    rows = _describe_infinite_rows(spec, likelihood, neighbours)
    if rows is not None:
        raise InputError(
            f"{rows} is at the end of its distribution's support, where the density is zero or "
            "infinite. Drop such rows, or model them as censored or with a hurdle."
        )


def refuse_infeasible(spec: Spec, likelihood: TermLikelihood, u: Array) -> NoReturn:
    """Raise an ``InputError`` saying why the likelihood is zero at ``u`` and all points tried."""
    _screen_covariates(likelihood)
    _screen_equalities(likelihood, u, np.ones(len(u), bool))
    culprit = (
        _describe_broken_guard(spec, likelihood, u)
        or _describe_infinite_rows(spec, likelihood, u[None])
        or "Some value"
    )
    raise InputError(
        f"{culprit} is outside the support, or has no finite density, at every parameter value "
        "tried. Check the data, the covariates, the priors' ranges and fixed=, or pass a start= at "
        "which the likelihood is positive."
    )


def _violation(guard: Guard) -> Node:
    """Return the expression that is true where a guard applies and does not hold."""
    return apply("and", guard.mask, apply("not", guard.condition))


def _screen_equalities(likelihood: TermLikelihood, u: Array, movable: Array) -> None:
    """Raise if a distribution demands an equality that the parameters are free to break.

    PyMC checks that probabilities sum to one to within a tolerance. A search would creep along the
    thin slab that this leaves, and so would a sampler.
    """
    formula = likelihood.formula
    data = likelihood.data
    shares = _APART * np.linspace(1, 2, len(u))
    moved = u + np.where(movable, shares * np.where(u == 0, 1.0, u), 0.0)
    points = np.clip([u, moved], likelihood.lower, likelihood.upper)
    values = {formula.u: points, **dict(zip(data.symbols, data[data.symbols]))}
    for guard, _ in formula.inequalities:
        if guard.condition.op != "ge" or guard.condition.args[1].op != "abs":
            continue
        tolerance, size = guard.condition.args
        if tolerance.number is None or tolerance.number > _EQUALITY:
            continue
        before, after = evaluate([size.args[0]], values)[0]
        if (np.abs(after - before) > tolerance.number).any():
            raise ModelError(
                f"{guard.name} needs an equality among its parameters, such as probabilities that "
                "sum to one, but they are declared as free of each other. Declare them with "
                "pm.Dirichlet, or compute one of them from the rest."
            )


def _screen_covariates(likelihood: TermLikelihood) -> None:
    for term in likelihood.formula.terms:
        conditions = [guard.condition for guard in term.guards]
        for node in walk([term.body, *conditions]):
            if node.op == "constant" and node.size > 1 and np.isnan(node.attr).any():
                row = np.argwhere(np.isnan(node.value.squeeze()))[0, 0]
                raise InputError(
                    f"A covariate of {term.name} is NaN in row {row}. Drop the rows where one is "
                    "missing."
                )


def _describe_broken_guard(spec: Spec, likelihood: TermLikelihood, u: Array) -> str | None:
    """Name what breaks the first guard that fails at ``u``: some rows, or else a parameter."""
    formula = likelihood.formula
    data = likelihood.data
    values = {formula.u: u, **dict(zip(data.symbols, data[data.symbols]))}
    for guard in formula.guards:
        broken = evaluate([_violation(guard)], values)[0]
        if not broken.any():
            continue
        if f"data {guard.name}" in guard.condition.symbols:
            return _describe_rows(spec, guard.name, broken)
        return f"A parameter of {guard.name}"
    return None


def _describe_infinite_rows(spec: Spec, likelihood: TermLikelihood, points: Array) -> str | None:
    """Name the rows whose log-density is not finite at any of the points (B, p)."""
    terms = likelihood.formula.terms
    row_values = likelihood.row_values(points, np.zeros(len(points), int))
    never_finite = ~np.isfinite(row_values).any(0)
    ends = np.cumsum([term.body.size for term in terms])
    for term, marked in zip(terms, np.split(never_finite, ends)):
        if marked.any():
            return _describe_rows(spec, term.name, marked)
    return None


def _describe_rows(spec: Spec, name: str, marked: Array) -> str:
    """Describe the marked observations, as in "y[3] = -1 (and 2 more)".

    ``marked`` has an element for each of a variable's values, or for each term of its density. The
    position is that in the data as the user gave them.
    """
    observed = next((o for o in spec.observed if o.name == name), None)
    if observed is None:
        return f"A value of {name}"
    if marked.size == observed.values.size:
        marked = marked.reshape(observed.values.shape)
    elif marked.size == prod(observed.row_shape):
        marked = marked.reshape(observed.row_shape)
    else:
        return f"A value of {name}"
    place = tuple(np.argwhere(marked)[0])
    value = np.array2string(
        observed.values[place], formatter={"all": "{:g}".format}, threshold=_MOST_PRINTED
    )
    if observed.kept is not None:
        place = (*np.argwhere(observed.kept)[place[0]], *place[1:])
    index = f"[{', '.join(map(str, place))}]" if place else ""
    others = marked.sum() - 1
    more = f" (and {others:,} more)" if others else ""
    return f"{name}{index} = {value}{more}"
