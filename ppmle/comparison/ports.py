"""Ports: is a version of the model that was written by hand the same model?"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.comparison.baseline import Baseline
from ppmle.comparison.diagnosis import Diagnosis
from ppmle.comparison.port_fit import fit_port
from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.engines.engine import Outcome
from ppmle.engines.porting import KINDS, evaluate_port, port_kind
from ppmle.engines.processes import EngineError
from ppmle.engines.registry import ENGINES
from ppmle.errors import InputError
from ppmle.records.comparison import (
    CONSTANT,
    DIFFERENT,
    FAILED,
    HIGHER,
    SAME,
    STOPPED_EARLY,
    EngineResult,
)


@dataclass(frozen=True)
class Port:
    """A log-likelihood written by hand.

    Attributes
    ----------
    source
        A ``.stan`` file, an ``.R`` file that defines a function, a NumPyro model, or a Python
        function. Functions take parameters and data by name; values in an array are summed.
    parameters
        For each of the port's parameters that the model does not have by that name: the model's
        name for it, a list of such names, or a function of the model's parameters (as a dict).
    data
        By the port's names. The model's observed variables and ``pm.Data`` are offered under their
        own names, and the number of rows as ``N``.
    function
        The function to call in an R file that defines several.
    negative
        Whether it returns minus the log-likelihood, as for ``nlminb``.
    kind
        ``"stan"``, ``"r"``, ``"numpyro"`` or ``"python"``, if the source does not tell.
    """

    source: str | PathLike[str] | Callable[..., Any]
    parameters: Mapping[str, Any] | None = None
    data: Mapping[str, Any] | None = None
    function: str = ""
    negative: bool = False
    kind: str = ""


def read_ports(ports: Any, taken: Sequence[str]) -> dict[str, Port]:
    """Check what was given as ``ports``, and give each port a name and a kind."""
    if ports is None:
        return {}
    if isinstance(ports, Mapping):
        named = [(str(name), _checked(port)) for name, port in ports.items()]
    else:
        several = ports if isinstance(ports, list) else [ports]
        named = [(_name(port), port) for port in map(_checked, several)]
    names = [*taken, *(name for name, _ in named)]
    for name, _ in named:
        if names.count(name) > 1:
            raise InputError(f"Two rows would be called {name!r}. Give ports as {{name: port}}.")
    return dict(named)


def _name(port: Port) -> str:
    if callable(port.source):
        return getattr(port.source, "__name__", "port")
    return Path(port.source).name


def _as_port(given: Any) -> Port:
    if isinstance(given, Port):
        return given
    return Port(*given) if isinstance(given, tuple) else Port(given)


def _checked(given: Any) -> Port:
    port = _as_port(given)
    kind = port.kind or port_kind(port.source)
    if kind not in KINDS or callable(port.source) != (kind in ("numpyro", "python")):
        raise InputError(
            f"A port is a .stan file, an .R file, a NumPyro model or a function, not {given!r}."
        )
    if not callable(port.source) and not Path(port.source).is_file():
        raise InputError(f"The port's file {str(port.source)!r} does not exist.")
    if not isinstance(port.parameters, Mapping | None) or not isinstance(port.data, Mapping | None):
        raise InputError("A port's parameters and data must be mappings from the port's names.")
    remedy = ENGINES[kind].missing() if kind in ENGINES else None
    if remedy:
        raise InputError(f"The port {_name(port)} needs {kind}, which is not installed: {remedy}.")
    return replace(port, kind=kind)


def check_port(port: Port, baseline: Baseline, timeout: float) -> EngineResult:
    """Compare a port's log-likelihood with the model's, explain any difference, and fit it."""
    model = baseline.model
    data = _offered_data(model) | {name: np.asarray(x) for name, x in (port.data or {}).items()}
    for name, x in data.items():
        if x.dtype.kind not in "biuf":
            raise InputError(f"The port's data {name!r} must be numbers.")

    def evaluate(points: Sequence[Point], lenient: bool, copies: int = 1) -> Array:
        given = data if copies == 1 else _with_copies_of_rows(data, model, copies)
        values = evaluate_port(
            port.kind, port.source, port.function, given, points, timeout, lenient
        )
        return np.where(np.isfinite(values), -values if port.negative else values, -np.inf)

    def with_copies(points: Sequence[Point], copies: int) -> Array:
        try:
            return evaluate(points, True, copies)
        except EngineError:  # it need not work on any data but its own
            return np.full(len(points), -np.inf)

    def at_model_points(points: Sequence[Point]) -> Array:
        with np.errstate(all="ignore"):
            return evaluate([renamed(point) for point in points], True)

    renamed = partial(_renamed, port)
    began = time.perf_counter()
    try:
        result = Diagnosis(model, baseline, renamed, evaluate, with_copies).result()
    except EngineError as error:
        return EngineResult(FAILED, str(error))
    result = replace(result, setup_time=time.perf_counter() - began)
    try:
        outcome = fit_port(at_model_points, baseline.shared)
    except EngineError as error:
        outcome = Outcome(error=str(error))
    return _with_fit(result, outcome, baseline)


def _with_fit(result: EngineResult, outcome: Outcome, baseline: Baseline) -> EngineResult:
    """Add a port's own maximum to the verdict on its density."""

    def remarking(remark: str) -> EngineResult:
        return replace(result, message="; ".join(filter(None, [result.message, remark])))

    if not outcome.estimates:
        return remarking(f"it was not fitted, as {outcome.error}") if result.agrees else result
    result = replace(baseline.with_figures(result, outcome), setup_time=result.setup_time)
    if result.verdict in (SAME, CONSTANT):
        # Its maximum is one more point at which to compare the two, and may be far from the rest.
        as_engine = replace(
            outcome, densities=baseline.heights, loglik=outcome.loglik - result.constant
        )
        judged = baseline.judge(as_engine)
        if judged.verdict == HIGHER:
            return replace(remarking(judged.message), verdict=HIGHER)
        gap = as_engine.loglik - baseline.shared.loglik(outcome.estimates)
        if np.isfinite(gap) and abs(gap) > 2 * baseline.tolerance:  # the constant has its own error
            said = f"it differs by {gap:.4g} at its own maximum, though not at the shared points"
            return replace(result, verdict=DIFFERENT, message=said)
        return remarking(judged.message) if judged.verdict == STOPPED_EARLY else result
    shift = baseline.largest_shift(result.estimates)
    if np.isnan(shift):
        return result
    return remarking(f"its estimates are up to {shift:.2g} standard errors from ppmle's")


def _with_copies_of_rows(data: Mapping[str, Array], model: Model, copies: int) -> dict[str, Array]:
    """Return the data with every row repeated, or with none. Rows are known by their number."""
    counts = {len(np.atleast_1d(each.values)) for each in model.observations}
    changed = dict(data)
    for name, x in data.items():
        if x.ndim and len(x) in counts:
            changed[name] = np.concatenate([x[:0], *[x] * copies])
        elif not x.ndim and x.dtype.kind in "iu" and x.item() in counts:
            changed[name] = np.asarray(copies * x)
    return changed


def _offered_data(model: Model) -> dict[str, Array]:
    data = model.describer().inputs()
    if model.observations and "N" not in {*data, *model.variables.parameters}:
        data["N"] = np.asarray(len(np.atleast_1d(model.observations[0].values)))
    return data


def _renamed(port: Port, point: Point) -> Point:
    """Return a point under the port's names."""
    used = set()

    def value(name: str, rule: Any) -> Array:
        if callable(rule):
            return np.asarray(rule(dict(point)), float)
        if isinstance(rule, list | tuple):
            return np.concatenate([np.ravel(value(name, part)) for part in rule])
        if not isinstance(rule, str) or rule not in point:
            known = ", ".join(point)
            raise InputError(f"The port's {name} is mapped to {rule!r}, but the model has {known}.")
        used.add(rule)
        return point[rule]

    mapped = {name: value(name, rule) for name, rule in (port.parameters or {}).items()}
    return {name: x for name, x in point.items() if name not in used} | mapped
