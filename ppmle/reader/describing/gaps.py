"""Describes partly missing multivariate rows as one term for each pattern of gaps."""

import numpy as np

from ppmle.description import expressions as ex
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Addend, Named
from ppmle.reader.describing.distributions import distribution
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.pytensor_ops import positions
from ppmle.reader.spec import Observed

_MOST_PATTERNS = 500  # each is a statement of the printed program, and a call of scipy.stats


def terms_with_gaps(observed: Observed, translate: Translator) -> list[Addend]:
    """Return the addends of a normal or Student t variable, whose last arguments are cut down."""
    whole = distribution(observed.rv, translate)
    assert isinstance(whole, Named)
    assert observed.present is not None
    *others, mean, matrix = map(ex.unbroadcast, whole.args)
    size = observed.values.shape[-1]
    if np.prod(matrix.shape) > size**2 or any(np.prod(x.shape) > 1 for x in others):
        raise Untranslatable("partly missing rows that differ in more than their means")
    patterns, which = np.unique(observed.present.reshape(-1, size), axis=0, return_inverse=True)
    if len(patterns) > _MOST_PATTERNS:
        raise Untranslatable("so many patterns of missing values")

    values = observed.values.reshape(-1, size)
    places = np.broadcast_to(positions(mean.shape), observed.values.shape).reshape(-1, size)
    terms = []
    for number, pattern in enumerate(patterns):
        rows = np.flatnonzero(which == number)
        columns = np.flatnonzero(pattern)
        name = f"{observed.name} pattern {number + 1}"
        cells = np.ix_(rows, columns)
        own_matrix = ex.gather(matrix, size * columns[:, None] + columns)
        family = Named(whole.family, (*others, ex.gather(mean, places[cells]), own_matrix))
        weights = None if observed.weights is None else observed.weights.ravel()[rows]
        terms.append(Addend(name, ex.data(values[cells], name), family, weights))
    return terms
