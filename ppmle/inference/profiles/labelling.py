"""Keeps to the estimate's labelling of a mixture's components, or to its sign for a factor.

Each relabelling of the estimate is a maximum as high. An interval that took them all in would give
every component the same limits, and say nothing of any.
"""

from functools import cached_property

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.fitting.estimands import Estimands
from ppmle.fitting.labels import find_relabellings
from ppmle.fitting.maximum import Maximum
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.profiles.ellipsoids import Ellipsoids
from ppmle.numerics.relabelling import Relabelling, align
from ppmle.numerics.search.refitting import plan_starts
from ppmle.numerics.verdict.elements import standard_errors


class Labelling:
    """The relabellings of one fit's parameters. They are looked for only once they are needed."""

    def __init__(self, maximum: Maximum, ellipsoid: Ellipsoids) -> None:
        self._maximum = maximum
        self._ellipsoid = ellipsoid

    @cached_property
    def _group(self) -> tuple[Relabelling, ...]:
        maximum = self._maximum
        problem = maximum.problem
        rng = np.random.default_rng(maximum.seed)
        top = maximise(problem, self._ellipsoid.centre)
        plan = plan_starts(problem, top.u, top, maximum.model.start_scales, lambda _: rng)
        return find_relabellings(maximum.model, problem, plan)

    def aligned(self, u: Array) -> Array:
        """Return the points (B, p), each relabelled to be as near to the estimate as it can."""
        if not len(u) or not self._group:
            return u
        model = self._maximum.model
        parameters = Estimands(model, model.variables.parameters)
        centre = self._ellipsoid.centre
        slopes = parameters.quantities.slopes(
            centre, self._maximum.problem.data_index, self._ellipsoid.axes
        )
        errors = standard_errors(slopes[0])
        values = parameters.values(u)
        nearest = align(
            values, self._group, parameters.values(centre)[0], np.where(errors > 0, errors, 1.0)
        )
        relabelled = model.coordinates.locate(parameters.layout.split(nearest))
        is_changed = (nearest != values).any(-1) & np.isfinite(relabelled).all(-1)
        return np.where(is_changed[:, None], relabelled, u)
