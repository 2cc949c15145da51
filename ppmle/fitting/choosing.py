"""The estimator that a model was read for."""

from ppmle.core.model import Model
from ppmle.core.options import FIRTH, REML
from ppmle.fitting.estimators import Estimator, MaximumLikelihood
from ppmle.fitting.restricted import RestrictedMaximumLikelihood


def estimator_of(model: Model) -> Estimator:
    """Return the rule that ``model.estimator`` names, for a fit and for all its refits."""
    if model.estimator == REML:
        return RestrictedMaximumLikelihood(model)
    if model.estimator == FIRTH:
        from ppmle.fitting.firth.estimator import Firth  # a plain fit need not load it

        return Firth(model)
    return MaximumLikelihood(model)
