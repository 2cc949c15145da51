"""The expected (Fisher) information, given the covariates: exact where it can be, or simulated.

The simulation averages the observed information, at the one point, of data drawn there. Nothing is
refitted.
"""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.core.model import Model
from ppmle.errors import InferenceError, ModelError
from ppmle.numerics.covariances import score_information
from ppmle.numerics.spectrum import diagonal

EXACT = "exact"

# The Monte Carlo error sought in a standard error: 1% is then four standard deviations away.
_RELATIVE_ERROR = 0.0025
_FEWEST_DATA_SETS = 200  # before that error's own estimate is trusted
_MOST_DATA_SETS = 1_000_000
_NUMBERS_IN_BATCH = 2_000_000
_DATA_SETS_IN_BATCH = 5000


def expected_information(model: Model, u: Array, basis: Array, seed: int) -> tuple[Array, str]:
    """Return the information (B, p, p) along ``basis`` (B, p, p), and how it was found."""
    if model.variables.potentials:
        raise InferenceError(
            "The expected information needs the distribution of the data, which a Potential does "
            "not give. Use the hessian or opg kind."
        )
    if model.restricted is not None:
        raise InferenceError(
            "A REML fit has no expected kind of covariance. Use the default kind, which for the "
            "coefficients of a linear model is already from the expected information."
        )
    information = np.zeros(basis.shape)
    has_direction = basis.any((1, 2))
    if has_direction.any():
        information[has_direction] = model.exact_information(u[has_direction], basis[has_direction])
    method = EXACT
    for k in np.flatnonzero(~np.isfinite(information).all((1, 2))):
        try:
            information[k], count = _simulated(model, u[k], basis[k], np.random.default_rng(seed))
        except ModelError as error:
            raise InferenceError(
                f"The expected information would have to be simulated. {error} Or use the hessian "
                "or opg kind."
            ) from None
        method = f"simulated from {count:,} data sets, to within 1%"
    return information, method


def _observed_informations(
    model: Model, u: Array, basis: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return the information (count, p, p) at ``u`` of data sets drawn there."""
    data = model.generator().draw(model.coordinates.to_point(u), count, rng)
    problem = Problem.of(model.likelihood_of("values", data))
    points = np.tile(u, (count, 1))
    bases = np.broadcast_to(basis, (count, *basis.shape))
    # The Hessian varies less than the scores do, but misses what a kink contributes.
    if problem.likelihood.nonsmooth.any():
        return score_information(problem, points, bases)[0]
    return -problem.likelihood.curvature(points, problem.data_index, bases)


def _simulated(model: Model, u: Array, basis: Array, rng: np.random.Generator) -> tuple[Array, int]:
    """Average over new data sets until the standard errors have settled; return the count too."""
    if not model.takes_batches:
        raise ModelError("But the data of this model decide its shapes, so cannot be replaced.")
    numbers_each = max(model.data_size, len(u) ** 2)
    largest_batch = int(np.clip(_NUMBERS_IN_BATCH // numbers_each, 1, _DATA_SETS_IN_BATCH))
    total = np.zeros(basis.shape)
    count = 0
    directions = None
    sums = squares = np.zeros(1)
    while count < _MOST_DATA_SETS:
        batch = min(largest_batch, max(_FEWEST_DATA_SETS, count) // 2)
        each = _observed_informations(model, u, basis, batch, rng)
        if not np.isfinite(each).all():
            break
        total = total + each.sum(0)
        count += batch
        if directions is None:  # each coordinate's variance changes as the information along these
            sensitive = np.linalg.pinv(total, hermitian=True) @ basis[basis.any(1)].T
            directions = np.hstack([sensitive, np.eye(len(u))[:, basis.any(0)]])
        along = diagonal(directions.T @ each @ directions)
        sums = sums + along.sum(0)
        squares = squares + (along**2).sum(0)
        relative_variance = np.maximum(squares / sums**2 - 1 / count, 0.0).max()
        if count >= _FEWEST_DATA_SETS and np.sqrt(relative_variance) / 2 < _RELATIVE_ERROR:
            return (total + total.T) / (2 * count), count
    raise InferenceError(
        f"The expected information did not settle over {count:,} simulated data sets, and may be "
        "infinite. Use the hessian kind, or confint()."
    )
