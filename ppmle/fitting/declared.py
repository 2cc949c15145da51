"""Makes a verdict describe the declared variables, and not the search's coordinates for them."""

import numpy as np

from ppmle.core.likelihood import Problem
from ppmle.core.model import Model
from ppmle.core.reasons import Reason
from ppmle.core.status import UNIDENTIFIED
from ppmle.numerics.verdict.elements import reported_point
from ppmle.numerics.verdict.judge import Solution


@np.errstate(all="ignore")
def on_declared_scale(model: Model, problem: Problem, solution: Solution) -> Solution:
    """Return ``solution``, with each ridge that moves no declared value counted as an edge.

    Once one share of a simplex has taken everything, the coordinates that divide up the rest are
    flat. But the simplex itself is determined, at a vertex.
    """
    is_flat = (solution.causes == UNIDENTIFIED) & np.isfinite(problem.lower) & ~problem.fixed
    on_edge = (solution.reasons == Reason.on_bound).any(-1)
    members = np.flatnonzero(is_flat.any(-1) & on_edge & solution.is_answer)
    if not members.size:
        return solution
    some = solution[members]
    u = reported_point(problem[members], some)
    parameters = model.quantities(model.variables.parameters)
    slopes = parameters.slopes(u, problem.data_index[members], np.eye(u.shape[1]))
    is_idle = is_flat[members] & ~slopes.any(1)
    some.reasons[is_idle] = Reason.on_bound
    some.direction[is_idle] = -1
    some.reason = some.reasons.max(-1)
    solution[members] = some
    return solution
