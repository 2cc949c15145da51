"""Recognises the Jacobian that a program adds for a prior on a function of a parameter.

``target += -log(sigma)`` could be anything. Beside ``log(sigma) ~ normal(0, 1)`` it is that
transform's log-determinant, which is tested here by differences, and so it belongs to the prior.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy.optimize import approx_fprime

from ppmle.importers.arrays import plain_function
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.families import FAMILIES
from ppmle.importers.stan.running import Owner, StanRun
from ppmle.importers.stan.sorting import rows_in
from ppmle.importers.stan.trial_points import arbitrary_point

_MOST_ELEMENTS = 100  # of a parameter, each of which costs an evaluation
_MOST_PAIRS = 50  # of a term and a prior, beyond which the terms are left in doubt
_DIFFERENCING = 1e-5  # in the log-determinant: a hundred times a forward difference's error


def find_jacobians(
    run: StanRun, doubtful: Sequence[TargetTerm], priors: Sequence[TargetTerm]
) -> set[int]:
    """Return the statements of those ``doubtful`` terms that are the Jacobian of some prior."""
    transformed = [x for x in priors if x.rows is not None and x.rows.variate.known is None]
    if len(doubtful) * len(transformed) > _MOST_PAIRS:
        return set()
    return {
        term.statement
        for term in doubtful
        for prior in transformed
        for name in run.parameters_in(rows_in(prior).variate)
        if _is_jacobian(run, term, prior, run.parameters[name])
    }


def _is_jacobian(run: StanRun, term: TargetTerm, prior: TargetTerm, parameter: Owner) -> bool:
    rows = rows_in(prior)
    variate, shape = rows.variate.tensor, rows.variate.full_shape
    if rows.form.family is FAMILIES["dirichlet"]:  # whose last share is not free
        variate, shape = variate[..., :-1], (*shape[:-1], shape[-1] - 1)
    size = prod(parameter.declared.shape)
    if parameter.declared.constraint or prod(shape) != size or size > _MOST_ELEMENTS:
        return False
    point = run.placeholders() | arbitrary_point(run)
    blank = parameter.value.tensor
    function = plain_function([variate.ravel(), term.value.tensor.sum()], list(point))

    def moved(x: np.ndarray) -> np.ndarray:
        return function(*(point | {blank: x.reshape(parameter.declared.shape)}).values())[0]

    with np.errstate(all="ignore"):
        slopes = approx_fprime(point[blank].ravel(), moved).reshape(size, size)
        gap = np.linalg.slogdet(slopes)[1] - function(*point.values())[1]
    return bool(abs(gap) < _DIFFERENCING)
