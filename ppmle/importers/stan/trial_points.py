"""Values of a program's expressions at arbitrary parameters, to test identities between them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from scipy import special

from ppmle.importers.draft import Substitution
from ppmle.importers.stan.declarations import Declaration
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.values import StanValue
from ppmle.reader.point_values import traced_function

# On the unconstrained scale. The least keeps a large covariate from saturating a probability, and
# the greatest moves mass far into a tail.
_SPREADS = (1e-4, 0.01, 1.0, 4.0)
# In a log-density: the rounding of a sum of terms, each of which may have lost some digits.
_IDENTITY = 1e-9
_SIMPLEX_AXES = {"simplex": -1, "row_stochastic_matrix": -1, "column_stochastic_matrix": -2}


def arbitrary_point(run: StanRun) -> dict[Any, np.ndarray]:
    """Return values of the parameters with no special relation, other than a simplex's."""
    rng = np.random.default_rng(0)
    point: dict[Any, np.ndarray] = {}
    for owner in run.parameters.values():
        x = np.asarray(rng.uniform(0.1, 0.4, owner.declared.shape))
        axis = _SIMPLEX_AXES.get(owner.declared.constraint or "")
        point[owner.value.tensor] = x if axis is None else x / x.sum(axis, keepdims=True)
    return point


@np.errstate(all="ignore")
def trial_values(
    run: StanRun,
    values: Sequence[StanValue],
    lanes: int,
    data: Mapping[Any, np.ndarray] | None = None,
) -> np.ndarray:
    """Return scalars (values, points, lanes) at points all over the parameters' domain.

    They are NaN where some distribution's arguments are not valid. ``data`` has other numbers for
    some placeholders.
    """
    numbers = {**run.placeholders(), **(data or {})}
    with_data = Substitution({blank: pytensor.shared(x) for blank, x in numbers.items()})
    owners = run.parameters.values()
    shapes = {owner.value.tensor: owner.declared.shape for owner in owners}
    function = traced_function([with_data(value.tensor) for value in values], shapes)
    rng = np.random.default_rng(0)
    found = []
    for spread in _SPREADS:
        normals = [rng.normal(size=shape) for shape in shapes.values()]
        for step in (spread, -spread):
            point = [_within(x.declared, step * z) for x, z in zip(owners, normals)]
            results = function(*point) or [np.array(np.nan)] * len(values)
            found.append([np.broadcast_to(x, lanes) for x in results])
    return np.swapaxes(found, 0, 1)


def is_identity(left: np.ndarray, right: np.ndarray | float) -> bool:
    """Whether two sides (points, lanes) agree wherever both are finite, as each lane's must be."""
    is_finite = np.isfinite(left) & np.isfinite(right)
    is_close = np.isclose(left, right, rtol=_IDENTITY, atol=_IDENTITY)
    return bool(is_finite.any(0).all() and is_close[is_finite].all())


def _within(declared: Declaration, u: np.ndarray) -> np.ndarray:
    """Map any numbers into a parameter's constant bounds, its order or its simplex."""
    if declared.constraint in _SIMPLEX_AXES:
        return special.softmax(u, _SIMPLEX_AXES[declared.constraint])
    if declared.constraint in ("ordered", "positive_ordered"):
        return np.exp(u).cumsum(-1)
    lower, upper = (_finite(bound) for bound in (declared.lower, declared.upper))
    if lower is None:
        return u if upper is None else upper - np.exp(u)
    return lower + np.exp(u) if upper is None else lower + (upper - lower) * special.expit(u)


def _finite(bound: StanValue | None) -> np.ndarray | None:
    if bound is None or bound.known is None or not np.isfinite(bound.known).all():
        return None
    return bound.known
