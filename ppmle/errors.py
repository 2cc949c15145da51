"""Everything that ppmle raises or warns."""

import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Warning filters and PyTensor's flags belong to the whole process. If two threads each changed and
# restored them, the last to finish would restore the other's change.
_SETTINGS = threading.RLock()


class PpmleError(Exception):
    """Base of every error that ppmle raises."""


class InputError(PpmleError, ValueError):
    """An argument, a file or the data is wrong; the message names the cause."""


class ModelError(PpmleError, ValueError):
    """The model has no likelihood that ppmle can maximise; the message gives the remedy."""


class InferenceError(PpmleError):
    """The interval, test or prediction asked for has no meaning for this result."""


class PpmleWarning(UserWarning):
    """Every warning that ppmle gives."""


@contextmanager
def changed_settings() -> Iterator[None]:
    """Let one thread at a time change the process's settings. The warning filters are restored."""
    with _SETTINGS, warnings.catch_warnings():
        yield


def warn(message: str) -> None:
    """Give a warning that points at the line of the user's code which called ppmle."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ppmle."):
        frame = frame.f_back
        level += 1
    with _SETTINGS:  # so that another thread's filter cannot swallow it
        warnings.warn(message, PpmleWarning, stacklevel=level)
