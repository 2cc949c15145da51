"""Reads a null hypothesis, however it is given, as a restriction of a full model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ppmle.core.arguments import read_names, read_numbers
from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.core.model import Model
from ppmle.core.sizes import require_dense
from ppmle.errors import InferenceError, InputError
from ppmle.fitting.estimands import Estimands
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.outcome import FitOutcome
from ppmle.fitting.selection import Selection
from ppmle.inference.hypotheses.comparable import height_tolerance
from ppmle.inference.profiles.profiler import Profiler
from ppmle.numerics.optimise.equalities import Equalities

# A variance has no slope in its standard deviation at zero, so slopes are taken this share of the
# way from the null's estimate to the full one.
_BESIDE_THE_NULL = 1e-9


@dataclass(frozen=True)
class Restriction:
    """The null model within the full one.

    Attributes
    ----------
    u, loglik
        The null's estimate in the full model's coordinates (p,), and its log-likelihood.
    slopes
        The derivatives (r, p) of the restricted quantities there.
    df
        How many of the restrictions are independent.
    targets, equalities
        The restricted quantities and their constraints, if the hypothesis was stated.
    """

    u: Array
    loglik: float
    slopes: Array
    df: int
    targets: Sequence[Quantities] = ()
    equalities: Equalities | None = None

    def within(self, view: Maximum) -> "Restriction":
        """Return the restriction in the coordinates of a view that has all those which it reads."""
        return replace(self, u=self.u[view.kept], slopes=self.slopes[:, view.kept])


def stated_values(fit: FitOutcome, hypothesis: Any) -> tuple[Selection, Array]:
    """Read a dict of values by name, or names alone, which stand for zero."""
    if hypothesis is None:
        raise InputError('Give a hypothesis: a name, a dict such as {"beta": 0}, or another fit.')
    names = read_names(hypothesis) or ()
    given = list(hypothesis.values()) if isinstance(hypothesis, Mapping) else [0.0] * len(names)
    chosen = fit.select(names)
    values: dict[int, float] = {}
    for name, value in zip(names, given):
        positions = chosen.layout.select(name)
        numbers = read_numbers(value, f"The value of {name}")
        if len(numbers) not in (1, len(positions)):
            raise InputError(f"{name} has {len(positions)} elements, not {len(numbers)}.")
        if values.keys() & set(positions):
            raise InputError(f"The hypothesis gives {name} more than one value.")
        values |= dict(zip(positions, np.broadcast_to(numbers, len(positions))))
    if not values:
        raise InputError("The hypothesis needs at least one parameter, and there is none.")
    return chosen, np.array([values[k] for k in chosen.positions])


def reads_coefficients(fit: FitOutcome, hypothesis: Any) -> bool:
    """Whether a stated hypothesis is about coefficients that REML integrates out."""
    maximum = fit.maximum
    restricted = None if maximum is None else maximum.model.restricted
    if maximum is None or restricted is None:
        return False
    chosen, _ = stated_values(fit, hypothesis)
    slopes = maximum.model.gradients(chosen.layout, chosen.positions, maximum.u[0])
    return bool(np.nan_to_num(slopes[:, restricted.coefficients]).any())


def stated_restriction(fit: FitOutcome, hypothesis: Any, what: str) -> Restriction:
    """Maximise the fit's likelihood under a stated hypothesis."""
    maximum = fit.require_model(what)
    chosen, values = stated_values(fit, hypothesis)
    chosen.require_all(chosen.profilable, what)
    profiler = Profiler(maximum)
    targets = [maximum.model.element(*place) for place in chosen.places]
    (u,), (height,) = profiler.heights(targets, values[None])
    if np.isnan(height):
        raise InferenceError(
            f"No point of the model was found with {', '.join(chosen.labels)} at those values. "
            "They may be out of range, at odds with each other, or ruled out by the data's support."
        )
    beside = u + _BESIDE_THE_NULL * (maximum.u - u)
    slopes = np.vstack([each.slopes(beside, own_data(), np.eye(len(u)))[0] for each in targets])
    equalities = profiler.joint_equalities(targets)
    return Restriction(u, float(height), slopes, equalities.metric.shape[1], targets, equalities)


def embedded(null: FitOutcome, full: Model, what: str) -> tuple[Restriction, dict[str, float]]:
    """Place the null fit within the full model by matching labels, with zeros for the rest.

    Return the restriction, and the values that it gives to the full model's elements.
    """
    record = null.record
    layout = full.layout(full.variables.parameters)
    null_values = {}
    null_free = set()
    for label, value, role in zip(record.layout.labels, record.values, record.roles):
        if role != "derived":
            null_values[label] = value
        if role in ("parameter", "integer"):
            null_free.add(label)
    values = np.array([null_values.get(label, 0.0) for label in layout.labels])
    is_free = ~Estimands(full, full.variables.parameters).fixed
    u = full.coordinates.locate(layout.split(values))
    height = full.likelihood_alone.value(u[None], own_data())[0]
    is_same_height = abs(height - record.loglik) < height_tolerance(null)
    if not (null_free <= set(compress(layout.labels, is_free)) and is_same_height):
        raise InferenceError(
            f"{what} must find the smaller model within the larger, but it is not the larger one "
            "with the same names and with zero for the other parameters. State the hypothesis, "
            'as in (full_fit, {"beta": 0}), or use lr_test.'
        )
    is_shared = np.array([label in null_free for label in layout.labels])
    positions = np.flatnonzero(is_free & ~is_shared)
    require_dense(len(positions), f"{what} of so many elements", "Use lr_test.")
    stated = {layout.labels[k]: values[k] for k in positions}
    slopes = full.gradients(layout, positions, u)
    return Restriction(u, record.loglik, slopes, len(u) - record.df), stated
