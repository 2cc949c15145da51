"""What a fit says, in a form that scipy can check."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import aslinearoperator

from ppmle.core.likelihood import Array, Point
from ppmle.core.model import Model
from ppmle.core.status import NO_MAXIMUM, OK
from ppmle.fitting.cross_check.neighbourhood import Objective
from ppmle.fitting.cross_check.subspace import Root
from ppmle.numerics import tolerances
from ppmle.numerics.optimise.precision import rounding_noise
from ppmle.numerics.search.choice import SearchResult
from ppmle.numerics.search.starts import inside, natural_point
from ppmle.numerics.verdict.judge import solve

_AGREED = 0.7  # the share of the starts which, on reaching a regular maximum, leaves little doubt


@dataclass(frozen=True)
class Claim:
    """That no point is higher than ``u`` (p,), within the bounds ``lower`` and ``upper``.

    Attributes
    ----------
    basis
        Steps (p, k) of about one standard error, in the directions worth searching.
    objective
        The fit's own objective.
    shortfall
        How much higher another point may be: a search stops short of a limit.
    starts
        Points (p,) that owe nothing to the search.
    is_doubtful
        Whether the likelihood showed signs of other maxima, so that scipy should search from those.
    noise_at
        Gives the objective's rounding error at a point, by the fit's own analysis.
    leads_to_spike
        Says whether a point is on the side of a spike, which contradicts nothing.
    gradient
        Gives the objective's gradient (p,) at a point, by the fit's own derivatives.
    """

    u: Array
    basis: Root
    lower: Array
    upper: Array
    objective: Objective
    shortfall: float = 0.0
    starts: tuple[Array, ...] = ()
    is_doubtful: bool = False
    noise_at: Objective = lambda _: 0.0
    leads_to_spike: Callable[[Array], bool] = lambda _: False
    gradient: Callable[[Array], Array] = np.zeros_like

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, search: SearchResult, start: Point) -> "Claim":
        """Return the claim that a search from the user's ``start`` makes."""
        problem = search.problem
        solution = search.best
        status = solution.status[0]
        guess = inside(problem, model.first_guess(start))
        shortfall = tolerances.WITHIN_NOISE * solution.noise[0]
        return cls(
            solution.u[0],
            _moving_only(solution.root[0], solution.causes[0] == OK),
            problem.lower[0],
            problem.upper[0],
            objective=lambda u: float(problem.value(u[None])[0]),
            shortfall=shortfall + (tolerances.FALL if status == NO_MAXIMUM else 0.0),
            starts=(guess, natural_point(problem, guess, model.start_scales)),
            is_doubtful=search.starts > 1
            and (status != OK or search.reached < _AGREED * search.starts),
            noise_at=lambda u: float(rounding_noise(problem, u[None], problem.value(u[None]))[0]),
            leads_to_spike=lambda u: bool(solve(problem, u[None]).unbounded[0]),
            gradient=lambda u: problem.likelihood.gradient(u[None], problem.data_index)[0],
        )


def _moving_only(root: Root, moved: Array) -> Root:
    """Return a root (p, k) whose rows are zero but for those marked as ``moved`` (p,)."""
    if isinstance(root, np.ndarray):
        kept = np.nan_to_num(root) * moved[:, None]
        return kept[:, kept.any(0)]
    return aslinearoperator(diags_array(moved.astype(float))) @ aslinearoperator(root)
