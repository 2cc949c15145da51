"""Reads a null hypothesis, however it is given, as values for some elements of a full model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from ppmle.core.layout import Layout
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError
from ppmle.inference.analysis.criteria import require_same_data
from ppmle.inference.fits.result import Fit
from ppmle.inference.fits.selection import Selection, read_names, read_numbers
from ppmle.reader.building import build_objective
from ppmle.reader.objective import Objective


@dataclass(frozen=True)
class Restriction:
    """The null model within the full one: its estimate ``u``, and the labels of what it holds."""

    u: Array
    fixed: dict[str, float]


def check_fit(fit: Any, what: str) -> None:
    if not isinstance(fit, Fit):
        raise InputError(f"{what} takes a result of ppmle.fit, not a {type(fit).__name__}.")
    fit.require_likelihood_fit(what)
    fit.require_maximum(what)


def ordered(one: Fit, other: Fit, what: str) -> tuple[Fit, Fit]:
    """Return the null fit and the full one, in whichever order they were given."""
    require_same_data({"the first": one, "the second": other}, what)
    null, full = sorted([one, other], key=lambda fit: fit.df)
    if null.df == full.df:
        raise InferenceError(
            f"{what} needs one model nested in the other, but both have df {full.df}. Compare "
            "them with ic_table."
        )
    if full.loglik < null.loglik - tolerance(null):
        raise InferenceError(
            f"The larger model fits worse, by {null.loglik - full.loglik:.4g} in log-likelihood. "
            "Either the models are not nested, so use ic_table, or its fit is only a local "
            "maximum, so refit it with start= near the smaller one's estimates."
        )
    return null, full


def tolerance(fit: Fit) -> float:
    """Return how closely two log-likelihoods must agree to count as one."""
    return 1e-4 + 1e-10 * abs(fit.loglik)


def stated(fit: Fit, hypothesis: Any) -> tuple[Selection, Array]:
    """Read a dict of values by name, or names alone, which stand for zero."""
    if hypothesis is None:
        raise InputError('Give a hypothesis: a name, a dict such as {"beta": 0}, or another fit.')
    names = read_names(hypothesis) or ()
    given = list(hypothesis.values()) if isinstance(hypothesis, Mapping) else [0.0] * len(names)
    chosen, values = fit.select(names), dict[int, float]()
    for name, value in zip(names, given):
        positions, numbers = chosen.layout.select(name), read_numbers(value, f"The value of {name}")
        if len(numbers) not in (1, len(positions)):
            raise InputError(f"{name} has {len(positions)} elements, not {len(numbers)}.")
        if values.keys() & set(positions):
            raise InputError(f"The hypothesis gives {name} more than one value.")
        values |= dict(zip(positions, np.broadcast_to(numbers, len(positions))))
    return chosen, np.array([values[k] for k in chosen.positions])


def released(fit: Fit, what: str) -> Objective:
    """Return the fit's objective with its fixed parameters set free."""
    spec = fit.require_model(what).objective.spec
    if not spec.fixed:
        raise InputError(f"{what} needs a hypothesis, a second fit, or a fit made with fixed=.")
    # A bound may use another variable, which must then come first; that one has fewer ancestors.
    variables = [*spec.parameters, *(variable for variable, _ in spec.fixed)]
    variables.sort(key=lambda variable: len(list(ancestors([variable.rv]))))
    return build_objective(replace(spec, parameters=tuple(variables), fixed=()))


def restriction(null: Fit, full: Objective, what: str) -> Restriction:
    """Place the null fit within the full model by matching labels, and zeros for the rest."""
    layout, record = Layout.of(full.spec.parameters, full.spec.coords), null.record
    own = {
        k: v
        for k, v, role in zip(record.layout.labels, record.values, record.roles)
        if role != "derived"
    }
    free = {
        k for k, role in zip(record.layout.labels, record.roles) if role in ("parameter", "integer")
    }
    values = np.array([own.get(label, 0.0) for label in layout.labels])
    point = {name: array.values for name, array in layout.dataset(values).items()}
    u = full.coordinates.locate(point)  # type: ignore[arg-type]
    height = full.plain.value(u[None], np.zeros(1, int))[0]
    if not (free <= set(layout.labels) and abs(height - null.loglik) < tolerance(null)):
        raise InferenceError(
            f"{what} must find the smaller model within the larger, but it is not the larger one "
            "with the same names and with zero for the other parameters. State the hypothesis, "
            'as in (full_fit, {"beta": 0}), or use lr_test.'
        )
    return Restriction(u, {k: v for k, v in zip(layout.labels, values) if k not in free})
