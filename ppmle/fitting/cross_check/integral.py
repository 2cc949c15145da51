"""The marginal likelihood by another route.

The densities are ``scipy.stats``'s, of the latent variables as they were declared. Small groups are
integrated by the trapezoid rule, for which ppmle's modes only place the grid. Its error falls
exponentially with the spacing (Trefethen and Weideman, SIAM Review 56, 2014). Otherwise the check
is of the Laplace approximation: differences of scipy's densities test the mode and the curvature,
and SuperLU gives the determinant.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.sparse.linalg import splu

from ppmle.core.conditional import LatentConditional, NormalApproximation
from ppmle.core.latent import LatentVariables
from ppmle.core.likelihood import Array, Point, own_data
from ppmle.core.model import Model
from ppmle.description.expressions import Untranslatable
from ppmle.engines.scipy import term_rows
from ppmle.numerics.integration.joint import occurrence_numbers

GroupDensity = Callable[[Array], Array]  # from z to the log-density of each unit, then the priors'

_ROW_BUDGET = 7e6  # the rows that one integral may evaluate: about a second's work
_ROWS_PER_CALL = 8000  # the overhead of one call of scipy.stats, in rows
_MOST_COMBINATIONS = 64  # of discrete latents: each needs a translation of its own
_SPACINGS = (1.4, 0.7, 0.35, 0.175, 0.0875)  # in conditional standard deviations
_NEGLIGIBLE = -24.0  # in log-density below the mode: where the grid stops growing
_TAIL_SCALE = 3.0  # in standard deviations: where the grid begins to spread
_ERROR_PER_ROW = 1e-8  # in log-likelihood: a tenth of what the check allows
_FEWEST_ROWS = 100
_ERROR_POWER = 1.75  # halving the spacing about squares the error; this leaves a margin
# In conditional standard deviations. A density with a sharp shoulder needs the shorter ones.
_DIFFERENCE_STEPS = (1e-2, 1e-3, 1e-4)
# A scale of zero has no density in scipy, so the comparison is made just inside a bound.
_INWARD_IN_ERRORS = 0.03
_INWARD_RELATIVE = 1e-3
_INWARD_SHARE_OF_RANGE = 0.1


class ScipyIntegral:
    """The ``Translation`` of a model with latent variables."""

    quick = False

    def __init__(self, model: Model, latent: LatentVariables) -> None:
        if latent.combinations > _MOST_COMBINATIONS:
            raise Untranslatable("a quick way to sum over so many combinations")
        self.remark = ""
        self._model = model
        self._latent = latent
        self._terms = [self._translated(k) for k in range(latent.combinations)]

    def _translated(self, combination: int) -> list[Callable[[Point], dict[str, Array]]]:
        descriptions = self._latent.describe_joint(combination)
        for description in descriptions:
            if description.transcribed:
                raise Untranslatable(f"the formula of {description.transcribed[0]}")
        return [term_rows(description) for description in descriptions]

    def __call__(self, point: Point) -> float:
        u = self._model.coordinates.locate(point)
        ours = self._model.likelihood.value(u[None], own_data())[0]
        return float(ours + self._gap(self._off_the_bounds(u)))

    def _off_the_bounds(self, u: Array) -> Array:
        likelihood = self._model.likelihood
        lower = likelihood.lower[0]
        upper = likelihood.upper[0]
        inward = np.select([u <= lower, u >= upper], [1.0, -1.0], 0.0)
        if not inward.any():
            return u
        curvature = np.abs(np.diag(likelihood.derivatives(u[None], own_data())[1][0]))
        has_curvature = np.isfinite(curvature) & (curvature > 0)
        step = np.where(has_curvature, _INWARD_IN_ERRORS / np.sqrt(curvature), _INWARD_RELATIVE)
        step = np.maximum(step, _INWARD_RELATIVE * np.abs(u))
        return u + inward * np.minimum(step, _INWARD_SHARE_OF_RANGE * (upper - lower))

    def _group_density(self, point: Point, given: LatentConditional, z: Array) -> Array:
        by_combination = []
        for combination, terms in enumerate(self._terms):
            values, jacobians = given.declared(z, combination)
            rows: dict[str, Array] = {}
            for term in terms:
                rows |= term(point | values)
            for name, jacobian in jacobians.items():
                rows[name] = rows[name] + jacobian
            by_combination.append(rows)
        return self._latent.group_totals(by_combination)

    def _gap(self, u: Array) -> float:
        """Return scipy's value less ppmle's."""
        model = self._model
        given = self._latent.given_data(u)
        density = partial(self._group_density, model.coordinates.to_point(u), given)
        ours = float(model.likelihood.value(u[None], own_data())[0])
        at_mode = density(given.z)
        approximations = self._latent.approximations()
        if approximations is None or not np.isfinite(at_mode).all():
            return float(at_mode.sum() - ours)

        normal = given.normal_approximation()
        if approximations.refinable and not self.remark:
            rows = model.data_size
            evaluations = int(_ROW_BUDGET / (rows + _ROWS_PER_CALL) / len(self._terms))
            rule = _TrapezoidRule(density, given.z, at_mode, normal)
            value = rule.integrate(_ERROR_PER_ROW * max(rows, _FEWEST_ROWS), evaluations)
            if value is not None:
                return value - ours
        if approximations.laplace is not model.likelihood:
            self.remark = " (checked up to the Laplace approximation)"
        steps = (1.0,) if approximations.exact else _DIFFERENCE_STEPS
        return _laplace(density, given.z, at_mode, normal, steps) - normal.laplace


class _TrapezoidRule:
    """One grid for all the groups at once, each in its own standardised coordinates x.

    The grid is even in t, where x = s sinh(t / s) reaches far into any tail. It grows outwards from
    the mode for as long as some group has weight.
    """

    def __init__(
        self, density: GroupDensity, mode: Array, at_mode: Array, normal: NormalApproximation
    ) -> None:
        self._density = density
        self._mode = mode
        self._at_mode = at_mode
        self._groups = normal.groups
        dimensions = np.bincount(normal.group, minlength=normal.groups)
        self._size = int(dimensions.max())
        # A smaller group gets further dimensions, standard normal and of no effect.
        self._padding = np.arange(self._size) >= dimensions[:, None]
        blocks = self._padding[..., None] * np.eye(self._size)
        slot = occurrence_numbers(normal.group)
        entries = normal.precision.tocoo()
        blocks[normal.group[entries.row], slot[entries.row], slot[entries.col]] = entries.data
        roots = np.linalg.inv(np.linalg.cholesky(blocks)).mT
        self._steps = roots[normal.group, slot]
        self._log_determinant = np.log(roots.diagonal(0, 1, 2)).sum()
        self._heights: dict[tuple[float, ...], Array] = {}

    def integrate(self, allowed_error: float, most_evaluations: int) -> float | None:
        """Halve the spacing until the sum settles; return None if that takes too long."""
        coarser = np.full(self._groups, np.inf)
        for spacing in _SPACINGS:
            logs = self._log_sums(spacing, most_evaluations)
            if logs is None:
                return None
            if (np.abs(logs - coarser) ** _ERROR_POWER).sum() < allowed_error:
                return float(self._at_mode.sum() + logs.sum() + self._log_determinant)
            coarser = logs
        return None

    def _log_sums(self, spacing: float, most_evaluations: int) -> Array | None:
        origin = (0,) * self._size
        axes = np.eye(self._size, dtype=int)
        waiting = [origin]
        seen = {origin}
        total = np.zeros(self._groups)
        while waiting:
            if len(self._heights) > most_evaluations:
                return None
            node = waiting.pop()
            heights = self._height(tuple(spacing * k for k in node))
            total += np.exp(heights)
            if heights.max() > _NEGLIGIBLE:
                neighbours = {tuple(node + sign * axis) for axis in axes for sign in (-1, 1)}
                waiting += sorted(neighbours - seen)
                seen |= neighbours
        return np.log(total * spacing**self._size)

    def _height(self, t: tuple[float, ...]) -> Array:
        """Return each group's log-integrand in t, less its value at the mode."""
        if t not in self._heights:
            scaled = np.array(t) / _TAIL_SCALE
            x = _TAIL_SCALE * np.sinh(scaled)
            change = self._density(self._mode + self._steps @ x) - self._at_mode
            padding = self._padding @ ((x**2 + np.log(2 * np.pi)) / 2)
            heights = change[-self._groups - 1 : -1] - padding
            heights = np.where(np.isnan(heights), -np.inf, heights)
            self._heights[t] = heights + np.log(np.cosh(scaled)).sum()
        return self._heights[t]


def _laplace(
    density: GroupDensity,
    mode: Array,
    at_mode: Array,
    normal: NormalApproximation,
    steps: Sequence[float],
) -> float:
    """Return the Laplace approximation, plus any error that scipy finds along a random line."""
    precision = normal.precision
    size = len(mode)
    sparsest_first = np.argsort(np.diff(precision.indptr), kind="stable")
    ordered = precision[sparsest_first][:, sparsest_first].tocsc()
    factors = splu(ordered, "NATURAL", diag_pivot_thresh=0)
    log_determinant = np.log(factors.U.diagonal()).sum()

    line = np.random.default_rng(0).choice([-1.0, 1.0], size) / np.sqrt(precision.diagonal())
    errors = []
    for step in steps:
        rises = [(density(mode + k * step * line) - at_mode).sum() for k in (-2, -1, 1, 2)]
        # Five-point differences, of the first derivative and of minus the second.
        slope = np.dot(rises, [1, -8, 8, -1]) / (12 * step)
        curvature = np.dot(rises, [1, -16, -16, 1]) / (12 * step**2)
        errors.append(abs(slope) + abs(curvature - line @ precision @ line) / 2)
        if errors[-1] < _ERROR_PER_ROW * size:
            break
    error = np.fmin.reduce(errors)
    return float(at_mode.sum() + (size * np.log(2 * np.pi) - log_determinant) / 2 + error)
