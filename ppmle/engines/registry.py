"""The engines, by name."""

from ppmle.engines.engine import Engine
from ppmle.engines.numpyro.engine import NumPyroEngine
from ppmle.engines.r.engine import REngine
from ppmle.engines.scipy.engine import ScipyEngine
from ppmle.engines.stan.engine import StanEngine
from ppmle.errors import InputError

ENGINES: dict[str, Engine] = {
    engine.name: engine for engine in (ScipyEngine(), NumPyroEngine(), StanEngine(), REngine())
}


def engine_named(name: str) -> Engine:
    """Return the engine that the user has named, in any case of letters."""
    if not isinstance(name, str) or name.lower() not in ENGINES:
        raise InputError(f"There is no engine {name!r}. The engines are {', '.join(ENGINES)}.")
    return ENGINES[name.lower()]
