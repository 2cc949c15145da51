"""Why a port's log-likelihood is not the model's: the usual slips, tried one after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import special

from ppmle.description import expressions as ex
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Parameter
from ppmle.engines import scipy as scipy_engine
from ppmle.inference.frameworks.comparison import CONSTANT, DIFFERENT, SAME, EngineResult
from ppmle.inference.frameworks.judging import Judge, digits
from ppmle.inference.frameworks.surroundings import Point
from ppmle.reader.describing.description import describe_parameters, describe_prior
from ppmle.reader.spec import Spec

Change = Callable[[Point], Point]

# What the port takes, in terms of what it was given. The first three are also tried in pairs.
_SLIPS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the reciprocal of {} (a scale for a rate, or the reverse)": lambda x: 1 / x,
    "the square of {} (a variance for a standard deviation)": np.square,
    "the square root of {} (a standard deviation for a variance)": np.sqrt,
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
_TRIAL_POINTS = 4


class Diagnosis:
    """Compares one port with the model.

    Parameters
    ----------
    mapped
        A point of the model under the port's names.
    evaluate
        The port's log-likelihood at such points. Its second argument says that all of them may be
        outside the port's support, so that errors are to be expected.
    """

    def __init__(
        self,
        spec: Spec,
        judge: Judge,
        mapped: Change,
        evaluate: Callable[[Sequence[Point], bool], np.ndarray],
    ) -> None:
        self._spec, self._judge, self._evaluate = spec, judge, evaluate
        self._points = points = judge.around.points
        # The first point with one parameter at a time from the last shows where differences lie.
        self._singly = {name: {**points[0], name: x} for name, x in points[-1].items()}
        self._given = [mapped(point) for point in [*points, *self._singly.values()]]
        # A weak prior changes by less than the ordinary tolerance, but is to be found all the same.
        self._fine = judge.tolerance * 1e-4 + 10 * judge.noise + 1e-7 * np.ptp(judge.heights)
        self._extras = dict(_extras(spec, points))

    def result(self) -> EngineResult:
        heights, tolerance = self._judge.heights, self._judge.tolerance
        values, singly = np.split(self._evaluate(self._given, False), [len(heights)])
        at_estimate = self._points[0] is self._judge.around.estimates
        result = EngineResult(
            DIFFERENT,
            loglik=float(values[0]) if at_estimate else np.nan,
            density_digits=digits(values, heights, 1.0),
        )
        gaps, cause = values - heights, self._explained(values)
        if not cause and np.abs(gaps).max() <= tolerance:
            return replace(result, verdict=SAME, constant=0.0)
        if not cause and np.isfinite(gaps).all() and np.ptp(gaps) <= tolerance:
            constant = float(gaps.mean())
            message = f"it adds {constant:.10g}{self._recognised(constant)}"
            return replace(result, verdict=CONSTANT, message=message, constant=constant)
        cause = cause or self._reparameterised() or self._located(gaps, singly)
        return replace(result, message=cause)

    def _explained(self, values: np.ndarray) -> str | None:
        """Return what turns the model's log-likelihood into ``values``, constants aside.

        The answer is "" if nothing is needed, and None if nothing known will do.
        """
        if not np.isfinite(values).all():
            return None
        count, rows = len(values), max(self._judge.rows, 2)
        factors = {
            "": 1.0,
            "it returns the negative log-likelihood (pass negative=True)": -1.0,
            "it returns the deviance, -2 times the log-likelihood": -2.0,
            "it returns the mean log-likelihood, not the sum": 1 / rows,
            "it returns the negative of the mean log-likelihood": -1 / rows,
        }
        for (scaled, factor), (added, extra) in product(factors.items(), self._extras.items()):
            rest = values / factor - self._judge.heights[:count] - extra[:count]
            if np.ptp(rest) <= self._fine:
                return ", and ".join(filter(None, [scaled, added]))
        return None

    def _reparameterised(self) -> str:
        trials = dict(_changes(self._given[0]))
        points = self._given[: min(_TRIAL_POINTS, len(self._points))]
        with np.errstate(all="ignore"):
            changed = {name: [change(point) for point in points] for name, change in trials.items()}
        usable = {
            name: batch
            for name, batch in changed.items()
            if all(np.isfinite(x).all() for point in batch for x in point.values())
        }
        values = self._evaluate([point for batch in usable.values() for point in batch], True)
        for name, row in zip(usable, values.reshape(len(usable), len(points))):
            if (also := self._explained(row)) is not None:
                return ", and ".join(filter(None, [name, also]))
        return ""

    def _located(self, gaps: np.ndarray, singly: np.ndarray) -> str:
        if not np.isfinite(gaps).all():
            return f"it has no value at {np.isinf(gaps).sum()} of the {len(gaps)} shared points"
        summary = f"it differs by {gaps.min():.4g} to {gaps.max():.4g} at the shared points"
        ours = np.array([self._judge.around.loglik(point) for point in self._singly.values()])
        if not np.isfinite([ours, singly]).all():
            return summary
        changes = singly - ours - gaps[0]
        names = ", ".join(n for n, change in zip(self._singly, changes) if abs(change) > self._fine)
        if abs(changes.sum() - (gaps[-1] - gaps[0])) <= self._fine * len(changes):
            return f"{summary}; it has a separate extra term in {names}, such as a prior left in"
        return f"{summary}; the difference depends on {names}, and is none of the usual slips"

    def _recognised(self, constant: float) -> str:
        """Name a constant that is a normalising term of the data."""
        y = np.concatenate([[], *(np.ravel(observed.values) for observed in self._spec.observed)])
        with np.errstate(all="ignore"):
            known = {
                "n log(2 pi) / 2": len(y) * np.log(2 * np.pi) / 2,
                "n log 2": len(y) * np.log(2),
                "the sum of log y": np.log(y).sum(),
                "the sum of log y!": special.gammaln(y + 1).sum(),
            }
        for name, value in known.items():
            if abs(abs(constant) - abs(value)) <= self._judge.tolerance:
                return f", which is {'minus ' * bool(constant * value < 0)}{name}"
        return ""


def _changes(point: Point) -> Iterator[tuple[str, Change]]:
    """Yield each way in which the port may read its parameters, simplest first."""
    slots: dict[str, tuple[str, Any]] = {name: (name, ...) for name in point}
    for name, x in point.items():
        if x.ndim == 1 and 1 < len(x) <= 6:  # perhaps several parameters in one vector
            slots |= {f"element {i + 1} of {name}": (name, i) for i in range(len(x))}

    def change(rules: dict[str, tuple[Callable, str]]) -> Change:
        def changed(given: Point) -> Point:
            result = {name: np.array(x, float) for name, x in given.items()}
            for target, (function, source) in rules.items():
                (name, key), (other, at) = slots[target], slots[source]
                result[name][key] = function(np.asarray(given[other], float)[at])
            return result

        return changed

    for slot, (wording, slip) in product(slots, _SLIPS.items()):
        yield f"it takes {wording.format(slot)}", change({slot: (slip, slot)})
    common = list(_SLIPS.items())[:3] if len(slots) <= 4 else []
    for a, b in combinations(slots, 2):
        if len({np.shape(point[name][key]) for name, key in (slots[a], slots[b])}) == 1:
            yield f"it has {a} and {b} swapped", change({a: (np.copy, b), b: (np.copy, a)})
            for (wording, slip), (c, d) in product(common, [(a, b), (b, a)]):
                said = f"it has {a} and {b} swapped, and takes {wording.format(d)}"
                yield said, change({c: (slip, d), d: (np.copy, c)})
        for (first, f), (second, g) in product(common, repeat=2):
            said = f"it takes {first.format(a)} and {second.format(b)}"
            yield said, change({a: (f, a), b: (g, b)})


def _extras(spec: Spec, points: Sequence[Point]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each likely extra term, with its values at the points; the first is none at all."""
    jacobians, priors = {}, {}
    for parameter, variable in zip(describe_parameters(spec).parameters, spec.parameters):
        with np.errstate(all="ignore"):
            jacobians[variable.name] = [_log_jacobian(parameter, point) for point in points]
            try:
                prior = scipy_engine.objective(describe_prior(spec, variable))
                priors[variable.name] = [prior(point) for point in points]
            except Untranslatable:
                continue
    added = _sums("it adds the log Jacobian of the transform of {}", jacobians)
    removed = {k.replace("adds", "subtracts", 1): -v for k, v in added.items()}
    nothing = {"": np.zeros(len(points))}
    left_in = _sums("it has the prior of {} left in", priors)
    for (a, x), (b, y) in product((nothing | left_in).items(), (nothing | added | removed).items()):
        yield ", and ".join(filter(None, [a, b])), x + y


def _sums(wording: str, terms: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Return each term that varies, and the sum of them all."""
    varying = {n: np.array(x) for n, x in terms.items() if np.isfinite(x).all() and np.ptp(x) > 0}
    if len(varying) > 1:
        varying[" and ".join(varying)] = np.sum(list(varying.values()), axis=0)
    return {wording.format(name): x for name, x in varying.items()}


def _log_jacobian(parameter: Parameter, point: Point) -> float:
    """Of the map from unconstrained values that Stan, NumPyro and PyMC share, less a constant."""
    x = point[parameter.symbol.name]
    if parameter.kind == "simplex":
        return float(np.log(x).sum())
    total = 0.0
    if parameter.kind == "ordered":
        total, x = np.log(np.diff(x)).sum(), x[..., 0]
    limits = []
    for bound in filter(None, (parameter.lower, parameter.upper)):
        symbols = {s: point[s.name] for s in ex.walk(bound) if s.op == "symbol"}
        limits.append(ex.evaluate(bound, symbols))
    total += sum(np.log(np.abs(x - limit)).sum() for limit in limits)
    if len(limits) == 2:
        total -= np.log(limits[1] - limits[0] + 0 * x).sum()
    return float(total)
