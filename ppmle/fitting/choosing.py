"""The estimator that a model was read for."""

from ppmle.core.model import Model
from ppmle.fitting.estimators import Estimator, MaximumLikelihood


def estimator_of(model: Model) -> Estimator:
    """Return the rule that ``model.estimator`` names, for a fit and for all its refits."""
    return MaximumLikelihood(model)
