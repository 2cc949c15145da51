"""Maximum likelihood for PyMC models: judged, cross-checked and simulated."""

from importlib import import_module
from typing import Any

from ppmle.errors import InferenceError, InputError, ModelError, PpmleError, PpmleWarning

# Imported on first use: PyMC takes seconds to load, and `ppmle --help` should not wait for it.
_HOMES = {
    "Status": "core.status",
    "Fit": "inference.fits.result",
    "fit": "inference.fits.fitting",
    "lr_test": "inference.analysis.hypotheses",
    "wald_test": "inference.analysis.hypotheses",
    "score_test": "inference.analysis.hypotheses",
    "ic_table": "inference.analysis.criteria",
    "Study": "inference.studies.study",
    "simulate": "inference.studies.simulation",
    "Bootstrap": "inference.studies.bootstrapped",
    "bootstrap_lr_test": "inference.studies.bootstrap_ratio",
    "Comparison": "inference.frameworks.comparison",
    "compare": "inference.frameworks.comparing",
    "Port": "inference.frameworks.ports",
    "export": "inference.frameworks.exporting",
    "load": "inference.files.storage",
}

__all__ = ["InferenceError", "InputError", "ModelError", "PpmleError", "PpmleWarning"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("ppmle.models")
    if name == "__version__":
        return import_module("importlib.metadata").version("ppmle")
    if name not in _HOMES:
        raise AttributeError(f"module 'ppmle' has no attribute {name!r}")
    return getattr(import_module(f"ppmle.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "models"]
