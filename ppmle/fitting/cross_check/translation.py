"""A model's objective in ``scipy.stats``'s terms."""

from typing import Protocol

from ppmle.core.likelihood import Point
from ppmle.core.model import Model
from ppmle.engines import scipy as scipy_engine
from ppmle.fitting.cross_check.restricted import RestrictedCheck


class Transcribed(Exception):
    """Names a term whose formula comes from the model, so that a translation cannot check it."""


class Translation(Protocol):
    """Called with a point, gives the objective there.

    Attributes
    ----------
    quick
        Whether it is quick enough to search with.
    remark
        What it has left unchecked so far, to follow the check's message.
    """

    quick: bool
    remark: str

    def __call__(self, point: Point) -> float: ...


class _ScipyDensity:
    """The translation of a model with no latent variables."""

    remark = ""

    def __init__(self, model: Model) -> None:
        description = model.describer().objective()
        if description.transcribed:
            raise Transcribed(description.transcribed[0])
        self.quick = not description.has_loops
        self._loglik = scipy_engine.objective(description)

    def __call__(self, point: Point) -> float:
        return self._loglik(point)


def translate(model: Model) -> Translation:
    """Return the objective, or raise ``Untranslatable`` or ``Transcribed``."""
    from ppmle.fitting.cross_check.integral import ScipyIntegral

    ordinary = _ScipyDensity(model) if model.latent is None else ScipyIntegral(model, model.latent)
    if model.restricted is None:
        return ordinary
    return RestrictedCheck(model, model.restricted, ordinary)
