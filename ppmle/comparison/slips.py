"""The usual slips in a port: other readings of its parameters, and terms that it may have added."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import special

from ppmle.core.abilities import Describer
from ppmle.core.likelihood import Array, Point
from ppmle.description import expressions
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Parameter
from ppmle.engines import scipy as scipy_engine

Change = Callable[[Point], Point]
_Function = Callable[[Array], Array]

# What the port takes, in terms of what it was given. The common ones are also tried in pairs.
_COMMON: dict[str, _Function] = {
    "the reciprocal of {} (a scale for a rate, or the reverse)": lambda x: 1 / x,
    "the square of {} (a variance for a standard deviation)": np.square,
    "the square root of {} (a standard deviation for a variance)": np.sqrt,
}
_READINGS: dict[str, _Function] = {
    **_COMMON,
    "the reciprocal of the square of {} (a precision for a standard deviation)": lambda x: x**-2.0,
    "the reciprocal of the square root of {} (a standard deviation for a precision)": lambda x: (
        x**-0.5
    ),
    "the logarithm of {}": np.log,
    "the exponential of {}": np.exp,
    "the logit of {}": special.logit,
    "one minus {}": lambda x: 1 - x,
    "minus {}": np.negative,
}
_LONGEST_PACKED = 6  # a vector this short may be several parameters in one
_MOST_PAIRED = 4  # parameters: the number of pairs of slips grows as its square


def and_also(*phrases: str) -> str:
    """Join the phrases that are not empty."""
    return ", and ".join(filter(None, phrases))


def reparameterisations(point: Point) -> Iterator[tuple[str, Change]]:
    """Yield each way in which the port may read its parameters, simplest first."""
    slots: dict[str, tuple[str, Any]] = {name: (name, ...) for name in point}
    for name, x in point.items():
        if x.ndim == 1 and 1 < len(x) <= _LONGEST_PACKED:
            slots |= {f"element {i + 1} of {name}": (name, i) for i in range(len(x))}

    def read(given: Point, slot: str) -> Array:
        name, index = slots[slot]
        return np.asarray(given[name], float)[index]

    def change(rules: dict[str, tuple[_Function, str]]) -> Change:
        """Return the change that puts into each slot a function of another."""

        def changed(given: Point) -> Point:
            result = {name: np.array(x, float) for name, x in given.items()}
            for target, (function, source) in rules.items():
                name, index = slots[target]
                result[name][index] = function(read(given, source))
            return result

        return changed

    for slot, (wording, function) in product(slots, _READINGS.items()):
        yield f"it takes {wording.format(slot)}", change({slot: (function, slot)})
    common = list(_COMMON.items()) if len(slots) <= _MOST_PAIRED else []
    for a, b in combinations(slots, 2):
        if np.shape(read(point, a)) == np.shape(read(point, b)):
            swapped = f"it has {a} and {b} swapped"
            yield swapped, change({a: (np.copy, b), b: (np.copy, a)})
            for (wording, function), (target, source) in product(common, [(a, b), (b, a)]):
                rules: dict[str, tuple[_Function, str]]
                rules = {target: (function, source), source: (np.copy, target)}
                yield f"{swapped}, and takes {wording.format(source)}", change(rules)
        for (first, of_a), (second, of_b) in product(common, repeat=2):
            said = f"it takes {first.format(a)} and {second.format(b)}"
            yield said, change({a: (of_a, a), b: (of_b, b)})


@np.errstate(all="ignore")
def extra_terms(describer: Describer, points: Sequence[Point]) -> tuple[dict[str, Array], set[str]]:
    """Return each likely extra term with its values at the points, and those that are only priors.

    The first term is none at all.
    """
    jacobians = {}
    priors = {}
    for parameter in describer.parameters().parameters:
        name = parameter.symbol.name
        jacobians[name] = np.array([_log_jacobian(parameter, point) for point in points])
        try:
            prior = scipy_engine.objective(describer.prior(name))
            priors[name] = np.array([prior(point) for point in points])
        except Untranslatable:
            continue

    prior_terms = {"": np.zeros(len(points))}
    for names, values in _singly_and_together(priors).items():
        prior_terms[f"it has the prior of {names} left in"] = values
    jacobian_terms = {"": np.zeros(len(points))}
    for verb, sign in (("adds", 1), ("subtracts", -1)):
        for names, values in _singly_and_together(jacobians).items():
            jacobian_terms[f"it {verb} the log Jacobian of the transform of {names}"] = (
                sign * values
            )
    terms = {
        and_also(prior_phrase, jacobian_phrase): prior_terms[prior_phrase] + values
        for prior_phrase in prior_terms
        for jacobian_phrase, values in jacobian_terms.items()
    }
    return terms, set(prior_terms) - {""}


def _singly_and_together(terms: dict[str, Array]) -> dict[str, Array]:
    """Return each term that varies, and the sum of them all."""
    varying = {name: x for name, x in terms.items() if np.isfinite(x).all() and np.ptp(x) > 0}
    if len(varying) > 1:
        varying[" and ".join(varying)] = np.sum(list(varying.values()), axis=0)
    return varying


def _log_jacobian(parameter: Parameter, point: Point) -> float:
    """Of the map from unconstrained values that Stan, NumPyro and PyMC share, less a constant."""
    x = point[parameter.symbol.name]
    if parameter.kind == "simplex":
        return float(np.log(x).sum())
    total = 0.0
    if parameter.kind == "ordered":
        total = np.log(np.diff(x)).sum()
        x = x[..., 0]
    limits = []
    for bound in filter(None, (parameter.lower, parameter.upper)):
        symbols = {s: point[s.name] for s in expressions.walk(bound) if s.op == "symbol"}
        limits.append(expressions.evaluate(bound, symbols))
    total += sum(np.log(np.abs(x - limit)).sum() for limit in limits)
    if len(limits) == 2:
        total -= np.log(np.broadcast_to(limits[1] - limits[0], np.shape(x))).sum()
    return float(total)
