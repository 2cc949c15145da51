"""Everything that ppmle raises or warns."""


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
