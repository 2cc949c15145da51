"""Maximum likelihood for PyMC models: judged, cross-checked and simulated."""

from importlib import import_module

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use (Scientific Python
# SPEC 1). PyMC takes seconds to load, and `ppmle --help` should not wait for it.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("ppmle")
    return _load(name)
