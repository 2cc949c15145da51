"""Ports: is a version of the model that was written by hand the same model?"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ppmle.engines.porting import KINDS, evaluate_port, port_kind
from ppmle.engines.processes import EngineError
from ppmle.engines.registry import ENGINES
from ppmle.errors import InputError
from ppmle.inference.frameworks.comparison import FAILED, EngineResult
from ppmle.inference.frameworks.diagnosing import Diagnosis
from ppmle.inference.frameworks.judging import Judge
from ppmle.inference.frameworks.surroundings import Point
from ppmle.reader.spec import Spec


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
    if isinstance(ports, Mapping):
        pairs = [(str(name), _checked(port)) for name, port in ports.items()]
    else:
        listed = [] if ports is None else ports if isinstance(ports, list) else [ports]
        pairs = [(_name(port), port) for port in map(_checked, listed)]
    names = [*taken, *(name for name, _ in pairs)]
    for name, _ in pairs:
        if names.count(name) > 1:
            raise InputError(f"Two rows would be called {name!r}. Give ports as {{name: port}}.")
    return dict(pairs)


def _name(port: Port) -> str:
    if callable(port.source):
        return getattr(port.source, "__name__", "port")
    return Path(port.source).name


def _checked(given: Any) -> Port:
    port = (
        given
        if isinstance(given, Port)
        else Port(*given)
        if isinstance(given, tuple)
        else Port(given)
    )
    kind = port.kind or port_kind(port.source)
    if kind not in KINDS or callable(port.source) != (kind in ("numpyro", "python")):
        raise InputError(
            f"A port is a .stan file, an .R file, a NumPyro model or a function, not {given!r}."
        )
    if not callable(port.source) and not Path(port.source).is_file():
        raise InputError(f"The port's file {str(port.source)!r} does not exist.")
    if not isinstance(port.parameters, Mapping | None) or not isinstance(port.data, Mapping | None):
        raise InputError("A port's parameters and data must be mappings from the port's names.")
    if kind in ENGINES and (how := ENGINES[kind].missing()):
        raise InputError(f"The port {_name(port)} needs {kind}, which is not installed: {how}.")
    return replace(port, kind=kind)


def check_port(port: Port, spec: Spec, judge: Judge, timeout: float) -> EngineResult:
    """Compare a port's log-likelihood with the model's, and explain any difference."""
    data = _offered(spec) | {name: np.asarray(x) for name, x in (port.data or {}).items()}
    for name, x in data.items():
        if x.dtype.kind not in "biuf":
            raise InputError(f"The port's data {name!r} must be numbers.")

    def evaluate(points: Sequence[Point], lenient: bool) -> np.ndarray:
        values = evaluate_port(
            port.kind, port.source, port.function, data, points, timeout, lenient
        )
        return np.where(np.isfinite(values), -values if port.negative else values, -np.inf)

    began = time.perf_counter()
    try:
        result = Diagnosis(spec, judge, lambda point: _mapped(port, point), evaluate).result()
    except EngineError as error:
        return EngineResult(FAILED, str(error))
    return replace(result, setup_time=time.perf_counter() - began)


def _offered(spec: Spec) -> dict[str, np.ndarray]:
    data = {name: np.asarray(container.get_value()) for name, container in spec.data.items()}
    data = {name: x for name, x in data.items() if x.dtype.kind in "biuf"}
    data |= {variable.name: value for variable, value in spec.fixed}
    for observed in spec.observed:
        values = observed.values
        if observed.missing and observed.weights is not None:
            values = np.where((observed.weights > 0).T, values.T, np.nan).T
        elif not observed.rv.dtype.startswith("float"):
            values = values.astype(int)
        data[observed.name] = values
    if spec.observed and "N" not in {*data, *(variable.name for variable in spec.parameters)}:
        data["N"] = np.asarray(len(np.atleast_1d(spec.observed[0].values)))
    return data


def _mapped(port: Port, point: Point) -> Point:
    """Return a point under the port's names."""
    renamed = set()

    def value(name: str, rule: Any) -> np.ndarray:
        if callable(rule):
            return np.asarray(rule(dict(point)), float)
        if isinstance(rule, list | tuple):
            return np.concatenate([np.ravel(value(name, part)) for part in rule])
        if not isinstance(rule, str) or rule not in point:
            known = ", ".join(point)
            raise InputError(f"The port's {name} is mapped to {rule!r}, but the model has {known}.")
        renamed.add(rule)
        return point[rule]

    mapped = {name: value(name, rule) for name, rule in (port.parameters or {}).items()}
    return {name: x for name, x in point.items() if name not in renamed} | mapped
