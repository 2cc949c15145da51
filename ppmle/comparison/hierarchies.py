"""A model with latent variables in the engines: the joint density in all, and TMB's integral."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppmle.comparison.baseline import Baseline, Heights, shared_digits
from ppmle.core.likelihood import Point
from ppmle.core.model import Model
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.engines.engine import Engine, SearchRegion
from ppmle.records import comparison as verdicts
from ppmle.records.comparison import EngineResult

_JOINT = "the same joint density of the data and the latent variables"


def with_latents(model: Model, point: Point, rng: np.random.Generator) -> Point:
    """Add to the parameters a draw of the latents, from about their distribution given the data."""
    if model.latent is None:
        return point
    given = model.latent.given_data(model.coordinates.from_point(point))
    if not len(given.z):  # all are discrete
        return point
    (step,) = given.steps(rng.normal(size=(1, len(given.z))))
    values, _ = given.declared(given.z + step, 0)
    return {**point, **values}


def region_with_latents(baseline: Baseline, seed: int) -> SearchRegion:
    """Return the engines' region, with a start for any latent variables."""
    region = baseline.shared.region
    start = with_latents(baseline.model, region.start, np.random.default_rng(seed))
    return replace(region, start=start)


class HierarchyCheck:
    """Judges engines on one model with continuous latent variables.

    Parameters
    ----------
    fit_laplace
        Fits the model by the plain Laplace approximation, which is all that TMB has.
    """

    def __init__(
        self,
        description: Description,
        baseline: Baseline,
        fit_laplace: Callable[[], Baseline],
        seed: int,
    ) -> None:
        model = baseline.model
        rng = np.random.default_rng(seed)
        self._description = description
        self._baseline = baseline
        self._fit_laplace = fit_laplace
        self._seed = seed
        self._points = [with_latents(model, point, rng) for point in baseline.shared.points]
        self._joint = Heights(model.describer().joint_density(), self._points, baseline.rows)

    @cached_property
    def _laplace(self) -> Baseline:
        model = self._baseline.model
        approximations = None if model.latent is None else model.latent.approximations()
        is_plain = approximations is not None and approximations.laplace is model.likelihood
        if is_plain and model.options.correction is None:
            return self._baseline
        return self._fit_laplace()

    def result(self, framework: Engine, timeout: float) -> EngineResult:
        """Compare the joint density, and then the marginal fit if the engine can make one."""
        region = region_with_latents(self._baseline, self._seed)
        outcome = framework.run(self._description, region, self._points, timeout, optimise=False)
        if outcome.densities is None:
            return EngineResult(verdicts.FAILED, outcome.error)
        digits = shared_digits(outcome.densities, self._joint.heights, 1.0)
        joint = EngineResult(verdicts.AGREES, density_digits=digits, setup_time=outcome.setup_time)
        difference = self._joint.difference(outcome.densities)
        if difference:
            message = f"for the data and the latent variables together, {difference}"
            return replace(joint, verdict=verdicts.ANOTHER_DENSITY, message=message)
        try:
            obstacle = framework.cannot_integrate(self._description)
        except Untranslatable as error:
            obstacle = f"its integrator has no translation of {error}"
        if obstacle:
            return replace(joint, message=f"{_JOINT}; no fit was compared, as {obstacle}")
        return self._marginal(framework, timeout)

    def _marginal(self, framework: Engine, timeout: float) -> EngineResult:
        laplace = self._laplace
        region = region_with_latents(laplace, self._seed)
        outcome = framework.run(self._description, region, laplace.shared.points, timeout)
        result = laplace.judge(outcome)
        said = f"{_JOINT}; its fit is by the Laplace approximation"
        if laplace is not self._baseline:
            height = laplace.result.loglik
            said += f", so it was compared with ppmle's at quadrature=1 (log L {height:.10g})"
        return replace(result, message=f"{said}: {result.message}" if result.message else said)
