"""Joins the verdicts on the common coordinates and on the effects into one ``Solution``."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array, Problem, own_data
from ppmle.core.reasons import Reason
from ppmle.core.sizes import require_dense
from ppmle.core.status import OK, UNIDENTIFIED
from ppmle.numerics.optimise.maximise import maximise
from ppmle.numerics.search.choice import tie_margin
from ppmle.numerics.sparse.climbing import Climb, Slope
from ppmle.numerics.sparse.concentrated import Concentrated
from ppmle.numerics.sparse.covariance import SparseCovariance
from ppmle.numerics.sparse.judging import FAR_ALONG_RIDGE, EffectFindings, judge_effects
from ppmle.numerics.sparse.structure import EffectStructure
from ppmle.numerics.verdict.judge import Solution


@dataclass(frozen=True)
class SparseParts:
    """What stands in for a solution's root.

    Attributes
    ----------
    common
        The solution of the concentrated likelihood; None if there is no answer.
    covariance
        That of all the coordinates; None if there is no answer.
    structure
        That of the likelihood. It is not pickled, as the model can give it again.
    remark
        What a reader should know of the effects, such as why they have no verdict.
    """

    common: Solution | None = None
    covariance: SparseCovariance | None = None
    structure: EffectStructure | None = None
    remark: str = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseParts, (self.common, self.covariance, None, self.remark)


class SparseSolution(Solution):
    """One point with its verdict. ``root`` is formed only on request, if it is not too large."""

    def __init__(self, parts: SparseParts | None = None, **verdict: Any) -> None:
        self.parts = parts or SparseParts()
        vars(self).update(verdict)

    @cached_property
    def root(self) -> Array:  # type: ignore[override]
        """R (1, p, p), for the analyses that need all of it."""
        size = self.u.shape[1]
        require_dense(size, "This analysis")
        if self.parts.covariance is None:
            return np.full((1, size, size), np.nan)
        return self.parts.covariance.dense_root()[None]

    def _verdict(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(Solution) if x.name != "root"}

    def with_root(self, root: Any) -> Solution:
        """Return a plain solution with these columns (1, p, k) for its root."""
        return Solution(**self._verdict(), root=root)

    def dense(self, what: str, remedy: str) -> Solution:
        """Return a plain solution, or raise if there are too many coordinates for ``what``."""
        require_dense(self.u.shape[1], what, remedy)
        return self.with_root(self.root)

    def failed(self, reason: Reason) -> "SparseSolution":
        """Return the same point, with a reason why it is no answer."""
        return SparseSolution(SparseParts(), **self._verdict() | {"reason": np.array([reason])})

    def __getitem__(self, members: Any) -> Any:
        return self.with_root(self.root)[members]

    def __repr__(self) -> str:
        return f"SparseSolution({self._verdict()})"


def _blank(structure: EffectStructure, u: Array, reason: Reason) -> SparseSolution:
    """Return a point at which no coordinate has been found irregular."""
    shape = (1, structure.size)
    return SparseSolution(
        reason=np.array([reason]),
        reasons=np.full(shape, Reason.regular),
        direction=np.zeros(shape, int),
        u=u[None].copy(),
        value=structure.likelihood.value(u[None], own_data()),
        noise=structure.likelihood.noise(u[None], own_data()),
        nonsmooth=np.zeros(1, bool),
        constrained=np.zeros(shape, bool),
        equivalent_points=np.full(1, None, object),
    )


def unsettled(structure: EffectStructure, u: Array, remark: str) -> SparseSolution:
    """Return a point (p,) that is not known to be a maximum, with the reason in words."""
    solution = _blank(structure, u, Reason.not_converged)
    solution.parts = SparseParts(remark=remark)
    return solution


@np.errstate(all="ignore")
def on_spike(structure: EffectStructure, climb: Climb) -> SparseSolution:
    """Return the end of a climb whose effects rise without limit."""
    solution = _blank(structure, climb.u, Reason.spike)
    slope = Slope.at(structure, climb.u, climb.spiking)
    solution.reasons[0, structure.effects[climb.spiking]] = Reason.spike
    solution.direction[0, structure.effects] = np.sign(slope.gradient)
    return solution


def joined(likelihood: Concentrated, common: Solution, origin: Array) -> SparseSolution:
    """Judge the effects at the solution of their concentrated likelihood.

    Raises
    ------
    Undecided
        If the common coordinates have an answer, and the effects have none.
    """
    structure = likelihood.structure
    climb = likelihood.climb(common.u[0])
    if climb.spiking.any():
        return on_spike(structure, climb)
    findings = judge_effects(structure, climb, origin) if common.is_answer[0] else None
    solution = _blank(structure, climb.u if findings is None else findings.u, common.reason[0])
    solution.noise = common.noise
    solution.nonsmooth = common.nonsmooth
    solution.reasons[:, structure.common] = common.reasons
    solution.direction[:, structure.common] = common.direction
    if findings is None:
        return solution

    solution.reasons[0, structure.effects] = findings.reasons
    solution.direction[0, structure.effects] = findings.direction
    solution.reason = np.maximum(common.reason, solution.reasons.max(-1))
    shared = _carried(structure, findings, common.root[0])
    listed = [*(common.equivalent_points[0] or ()), *_along_ridges(likelihood, common)]
    equivalents = [(code, likelihood.climb(c).u) for code, c in listed]
    solution.equivalent_points[0] = [*equivalents, *findings.equivalent_points] or None
    colours = structure.form.colours
    covariance = SparseCovariance(shared, structure.effects, colours, findings.factors)
    solution.parts = SparseParts(common, covariance, structure)
    return solution


@np.errstate(all="ignore")
def _along_ridges(likelihood: Concentrated, common: Solution) -> list[tuple[int, Array]]:
    """Return points (k,) on each ridge of the common coordinates, far enough to move the effects.

    A coordinate that the effects absorb has no curvature to size a probe by. If it is near zero
    as well, the probe hardly moves it. So it is moved here, in its errors with the effects held.
    """
    flat = np.flatnonzero(common.causes[0] == UNIDENTIFIED)
    if not flat.size:
        return []
    problem = Problem.of(likelihood)[np.zeros(3 * len(flat), int)]
    c = common.u[0]
    steps = np.diag(np.nan_to_num(likelihood.held_errors(c), posinf=0))[flat]
    starts = np.clip(
        c + np.vstack([-steps, steps, FAR_ALONG_RIDGE * steps]), problem.lower, problem.upper
    )
    found = maximise(problem.fix(common.causes != OK, starts), starts)
    is_level = np.abs(found.value - common.value) < tie_margin(common.noise)
    return [(UNIDENTIFIED, point) for point in found.u[is_level]]


@np.errstate(all="ignore")
def _carried(structure: EffectStructure, findings: EffectFindings, root: Array) -> Array:
    """Return the common coordinates' root (k, k) as steps (p, k), with the regular effects'."""
    steps = np.zeros((structure.size, len(root)))
    steps[structure.common] = root
    _, products = structure.likelihood.hessian_times(findings.u[None], own_data(), steps)
    steps[structure.effects] = findings.factors.solve(products[0, structure.effects])
    return steps
