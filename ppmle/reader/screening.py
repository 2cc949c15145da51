"""Refuses data that no value of the parameters could have produced, naming the row."""

from typing import NoReturn

import numpy as np

from ppmle.algebra.arithmetic import apply
from ppmle.algebra.likelihood import TermLikelihood
from ppmle.algebra.node import Node, walk
from ppmle.algebra.passes.guards import Guard
from ppmle.algebra.program import evaluate
from ppmle.errors import InputError
from ppmle.reader.observations import term_shape
from ppmle.reader.spec import Spec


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
    """Raise if the data break a guard on their own."""
    formula = likelihood.formula
    for guard in formula.guards:
        if guard.condition.symbols & formula.u.symbols:
            continue
        if (bad := likelihood.data[[_broken(guard)]][0]).any():
            if not guard.condition.symbols:
                raise InputError(
                    f"A parameter of {guard.name} is outside the range that its distribution "
                    "allows. Check fixed=, and the constants in the model."
                )
            rows = _rows(spec, guard.name, bad)
            raise InputError(f"{rows} is outside the support of its distribution.")


def _screen_covariates(likelihood: TermLikelihood) -> None:
    for term in likelihood.formula.terms:
        for node in walk([term.body, *(guard.condition for guard in term.guards)]):
            if node.op == "constant" and node.size > 1 and np.isnan(node.attr).any():
                row = np.argwhere(np.isnan(node.value.squeeze()))[0, 0]
                raise InputError(
                    f"A covariate of {term.name} is NaN in row {row}. Drop the rows where one is "
                    "missing."
                )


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
    if np.isfinite(likelihood.value(points, np.zeros(2, int))).any():
        return
    if (rows := _infinite_rows(spec, likelihood, points)) is not None:
        _refuse_end(rows)


def _refuse_end(rows: str) -> NoReturn:
    raise InputError(
        f"{rows} is at the end of its distribution's support, where the density is zero or "
        "infinite. Drop such rows, or model them as censored or with a hurdle."
    )


def refuse_infeasible(spec: Spec, likelihood: TermLikelihood, u: np.ndarray) -> NoReturn:
    """Say why the likelihood is zero at ``u``, as it was everywhere else that was tried."""
    _screen_covariates(likelihood)
    formula, data = likelihood.formula, likelihood.data
    values = {formula.u: u, **dict(zip(data.symbols, data[data.symbols]))}
    culprit = _infinite_rows(spec, likelihood, u[None]) or "Some value"
    for guard in reversed(formula.guards):
        if (bad := evaluate([_broken(guard)], values)[0]).any():
            own = f"data {guard.name}" in guard.condition.symbols
            culprit = _rows(spec, guard.name, bad) if own else f"A parameter of {guard.name}"
    raise InputError(
        f"{culprit} is outside the support, or has no finite density, at every parameter value "
        "tried. Check the data, the covariates, the priors' ranges and fixed=, or pass a start= at "
        "which the likelihood is positive."
    )
