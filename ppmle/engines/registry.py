"""The engines, by name."""

from ppmle.engines.engine import Engine
from ppmle.engines.numpyro import NumPyro
from ppmle.engines.r import R
from ppmle.engines.scipy import Scipy
from ppmle.engines.stan import Stan
from ppmle.errors import InputError

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (Scipy(), NumPyro(), Stan(), R())}


def engine(name: str) -> Engine:
    if not isinstance(name, str) or name.lower() not in ENGINES:
        raise InputError(f"There is no engine {name!r}. The engines are {', '.join(ENGINES)}.")
    return ENGINES[name.lower()]
