"""Holds a fit by the Laplace approximation to the exact likelihood, unless the user chose it."""

from dataclasses import replace
from typing import cast

import numpy as np

from ppmle.core.model import Model
from ppmle.core.reasons import Reason
from ppmle.fitting.declared import on_declared_scale
from ppmle.numerics.search.choice import SearchResult


def corrected_search(model: Model, search: SearchResult, seed: int) -> tuple[Model, SearchResult]:
    """Return the model and its maximum, corrected if need be; or a failure, if they cannot be.

    A finite limit has no maximum to correct, so its error is only measured.
    """
    approximations = None if model.latent is None else model.latent.approximations()
    if approximations is None or not approximations.unchecked:
        return model, search
    if not search.best.is_answer[0]:
        return model, search
    from ppmle.numerics.integration.correcting import correct, error_at_limit
    from ppmle.numerics.integration.marginal import MarginalLikelihood

    laplace = cast(MarginalLikelihood, approximations.laplace)
    if search.best.reason[0] == Reason.finite_limit:
        error = error_at_limit(search.problem, laplace, search.best, seed)
        return model, replace(search, laplace_error=error)
    found = correct(search.problem, laplace, search.best, seed)
    if found is None:
        return model, replace(search, best=replace(search.best, reason=np.array([Reason.inexact])))
    if found.correction is None:
        return model, search
    model = model.with_correction(found.correction)
    problem = replace(search.problem, likelihood=model.likelihood)
    best = on_declared_scale(model, problem, found.solution)
    # The correction holds near the estimate, so it cannot rank another maximum against this one.
    return model, replace(search, problem=problem, best=best, ties=(), others=())
