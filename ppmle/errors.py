"""Everything that ppmle raises or warns."""

import inspect
import warnings


class PpmleError(Exception):
    """Base of every error that ppmle raises."""


class InputError(PpmleError, ValueError):
    """An argument, a file or the data is wrong; the message names the cause."""


class ModelError(PpmleError, ValueError):
    """The model has no likelihood that ppmle can maximise; the message gives the remedy."""


class InferenceError(PpmleError):
    """The interval, test or prediction asked for has no meaning for this result."""


class PpmleWarning(UserWarning):
    """Base of every warning that ppmle gives."""


class FitWarning(PpmleWarning):
    """A fit is not ``ok``, or the cross-check disputes it. The result says the same."""


def warn(message: str, category: type[PpmleWarning] = PpmleWarning) -> None:
    """Give a warning that points at the line of the user's code which called ppmle."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ppmle."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
