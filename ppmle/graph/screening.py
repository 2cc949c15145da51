"""Refuses data that no value of the parameters could have produced, naming the row."""

from typing import NoReturn

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.node import Node, walk
from ppmle.algebra.program import evaluate
from ppmle.errors import InputError
from ppmle.graph.guards import Guard
from ppmle.graph.likelihood import TermLikelihood
from ppmle.graph.observations import term_shape
from ppmle.graph.spec import Spec


def _rows(spec: Spec, name: str, bad: np.ndarray) -> str:
    """Describe the first marked observation, by its position in the data as given."""
    observed = next((o for o in spec.observed if o.name == name), None)
    if observed is None or bad.size not in (observed.values.size, np.prod(term_shape(observed))):
        return f"A value of {name}"
    bad = bad.reshape(
        observed.values.shape if bad.size == observed.values.size else term_shape(observed)
    )
    place = tuple(np.argwhere(bad)[0])
    value = np.array2string(observed.values[place], formatter={"all": "{:g}".format}, threshold=6)
    if observed.kept is not None:
        place = (*np.argwhere(observed.kept)[place[0]], *place[1:])
    more = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
    index = f"[{', '.join(map(str, place))}]" if place else ""
    return f"{name}{index} = {value}{more}"


def _broken(guard: Guard) -> Node:
    return apply("and", guard.mask, apply("not", guard.condition))


def screen_data(spec: Spec, likelihood: TermLikelihood) -> None:
    """Raise if a covariate is not a number, or if the data break a guard on their own."""
    formula, data = likelihood.formula, likelihood.data
    for name, container in spec.data.items():
        value = container.get_value(borrow=True) if hasattr(container, "get_value") else None
        observed = any(np.shape(value) == o.values.shape and o.missing for o in spec.observed)
        if isinstance(value, np.ndarray) and not observed and _used(value, likelihood):
            place = ", ".join(map(str, np.argwhere(np.isnan(value))[0]))
            raise InputError(f"{name}[{place}] is NaN. Drop the rows where a covariate is missing.")
    for guard in formula.guards:
        if (
            not guard.condition.symbols & formula.u.symbols
            and (bad := data[[_broken(guard)]][0]).any()
        ):
            raise InputError(
                f"{_rows(spec, guard.name, bad)} is outside the support of its distribution."
            )


def _used(value: np.ndarray, likelihood: TermLikelihood) -> bool:
    if value.dtype.kind != "f" or not np.isnan(value).any():
        return False
    constants = [n for n in walk([likelihood.routines.total]) if n.op == "constant"]
    unweighted = all(term.weight is None for term in likelihood.formula.terms)
    return unweighted and any(np.isnan(node.attr).any() for node in constants)


def _infinite_rows(spec: Spec, likelihood: TermLikelihood, points: np.ndarray) -> str | None:
    """Name the rows whose log-density is not finite at any of the points."""
    bad = ~np.isfinite(likelihood.row_values(points, np.zeros(len(points), int))).any(0)
    sizes = [term.body.size for term in likelihood.formula.terms]
    for term, part in zip(likelihood.formula.terms, np.split(bad, np.cumsum(sizes))):
        if part.any():
            return _rows(spec, term.name, part)
    return None


def screen_start(
    spec: Spec, likelihood: TermLikelihood, u: np.ndarray, movable: np.ndarray
) -> None:
    """Raise if the likelihood is finite at the start only by coincidence, as 0 log 0 is."""
    shift = 1e-7 * np.where(u == 0, 1.0, u) * movable * [[-1], [1]]
    points = np.clip(u + shift, likelihood.lower, likelihood.upper)
    if not np.isfinite(likelihood.value(points, np.zeros(2, int))).any():
        if (rows := _infinite_rows(spec, likelihood, points)) is not None:
            raise InputError(
                f"{rows} is at the end of its distribution's support, where the density is zero or "
                "infinite. Drop such rows, or model them as censored or with a hurdle."
            )


def refuse_infeasible(spec: Spec, likelihood: TermLikelihood, u: np.ndarray) -> NoReturn:
    """Say why the likelihood is zero at ``u``, as it was everywhere else that was tried."""
    formula, data = likelihood.formula, likelihood.data
    values = {formula.u: u, **dict(zip(data.symbols, data[data.symbols]))}
    culprit = None
    for guard in formula.guards:
        if (bad := evaluate([_broken(guard)], values)[0]).any():
            culprit = (
                _rows(spec, guard.name, bad)
                if f"data {guard.name}" in guard.condition.symbols
                else None
            )
            culprit = culprit or f"A parameter of {guard.name}"
            break
    culprit = culprit or _infinite_rows(spec, likelihood, u[None]) or "Some value"
    missing = any(
        n.op == "constant" and np.isnan(n.attr).any() and n.size > 1
        for n in walk([likelihood.routines.total])
    )
    cause = (
        "a covariate is NaN"
        if missing
        else "it is outside the support, or a covariate is not finite"
    )
    raise InputError(
        f"{culprit} has no likelihood at any of the parameter values tried: {cause}. Check the "
        "data, the priors' ranges and fixed=, or give start= a point where the likelihood is positive."
    )
