"""The expected (Fisher) information, given the covariates: exact where it can be, or simulated."""

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InferenceError, ModelError
from ppmle.inference.analysis.mixed_information import mixed_information
from ppmle.numerics.covariances import score_information
from ppmle.numerics.spectrum import diagonal
from ppmle.reader.drawing.simulator import Simulator
from ppmle.reader.objective import Objective
from ppmle.reader.rows import closed_forms, moments
from ppmle.reader.rows.distribution import TracedRows, known_with
from ppmle.reader.spec import Observed
from ppmle.reader.terms import data_symbol

EXACT = "exact"
# The Monte Carlo error sought in a standard error: 1% is then four standard deviations away.
_RELATIVE_ERROR = 0.0025
_FEWEST, _MOST = 200, 1_000_000
_MOST_ELEMENTS = 2_000_000


def expected_information(
    objective: Objective, u: Array, basis: Array, seed: int
) -> tuple[Array, str]:
    """Return the information (B, p, p) along ``basis`` (B, p, p), and how it was found."""
    if objective.spec.potentials:
        raise InferenceError(
            "The expected information needs the distribution of the data, which a Potential does "
            "not give. Use the hessian or opg kind."
        )
    total, how = _exact(objective, u, basis), EXACT
    for k in np.flatnonzero(~np.isfinite(total).all((1, 2))):
        try:
            total[k], count = _simulated(objective, u[k], basis[k], np.random.default_rng(seed))
        except ModelError as error:
            raise InferenceError(
                f"The expected information would have to be simulated. {error} Or use the hessian "
                "or opg kind."
            ) from None
        how = f"simulated from {count:,} data sets, to within 1%"
    return total, how


def _exact(objective: Objective, u: Array, basis: Array) -> Array:
    """Add up the observed variables' informations; NaN where some variable's is not known."""
    total, usable = np.zeros(basis.shape), basis.any((1, 2))
    if usable.any():
        u, basis, observed = u[usable], basis[usable], objective.spec.observed
        if objective.spec.latents:
            total[usable] = mixed_information(objective, u, basis)
        else:
            total[usable] = sum(_of_one(objective, each, u, basis) for each in observed)
    return total


def _of_one(objective: Objective, observed: Observed, u: Array, basis: Array) -> Array | float:
    found = closed_forms.information(observed, known_with(objective, {}), objective.u, u, basis)
    try:
        return (
            moments.information(TracedRows(objective, observed), u, basis)
            if found is None
            else found
        )
    except InferenceError:  # its rows are not single numbers
        return np.nan


def _simulated(
    objective: Objective, u: Array, basis: Array, rng: np.random.Generator
) -> tuple[Array, int]:
    """Average the observed information of new data sets until the standard errors have settled."""
    spec, used = objective.spec, basis.any(0)
    if not objective.replaceable:
        raise ModelError("But the data of this model decide its shapes, so cannot be replaced.")
    simulator, point = Simulator(spec), objective.coordinates.to_point(u)
    size = sum(observed.values.size for observed in spec.observed)
    most = int(np.clip(_MOST_ELEMENTS // max(size, len(u) ** 2), 1, 5000))
    total, count, probes = np.zeros(basis.shape), 0, None
    sums = squares = np.zeros(1)
    while count < _MOST:
        batch = min(most, max(_FEWEST // 2, count // 2))
        drawn = simulator.draw(point, batch, rng)
        likelihood = objective.bind({data_symbol(o): drawn[o.name] for o in spec.observed})
        problem, at = Problem.of(likelihood), np.tile(u, (batch, 1))
        bases = np.broadcast_to(basis, (batch, *basis.shape))
        # The Hessian varies less than the scores do, but misses what a kink contributes.
        if likelihood.nonsmooth.any():
            each = score_information(problem, at, bases)[0]
        else:
            each = -likelihood.curvature(at, problem.data_index, bases)
        if not np.isfinite(each).all():
            break
        total, count = total + each.sum(0), count + batch
        if probes is None:  # each coordinate's variance changes as the information along these
            probes = np.linalg.pinv(total, hermitian=True) @ basis[basis.any(1)].T
            probes = np.hstack([probes, np.eye(len(u))[:, used]])
        along = diagonal(probes.T @ each @ probes)
        sums, squares = sums + along.sum(0), squares + (along**2).sum(0)
        variance = np.maximum(squares / sums**2 - 1 / count, 0.0).max()
        if count >= _FEWEST and np.sqrt(variance) / 2 < _RELATIVE_ERROR:
            return (total + total.T) / (2 * count), count
    raise InferenceError(
        f"The expected information did not settle over {count:,} simulated data sets, and may be "
        "infinite. Use the hessian kind, or confint()."
    )
