"""The likelihood-ratio test, against its limiting distribution or a simulated one."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.fitting.estimands import NO_COORDINATE, Estimands
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.outcome import FitOutcome
from ppmle.inference.hypotheses.boundaries import (
    ChiSquaredMixture,
    DropsOut,
    distribution_of_restriction,
    distribution_of_submodel,
)
from ppmle.inference.hypotheses.comparable import null_and_full, require_testable
from ppmle.inference.hypotheses.nulls import (
    embedded,
    reads_coefficients,
    stated_restriction,
    stated_values,
)
from ppmle.inference.hypotheses.simulated import (
    Ratios,
    ratios_of_hypothesis,
    ratios_of_two_fits,
    sequential_pvalue,
    simulated_pvalue,
)
from ppmle.inference.profiles.ratios import RatioAtTruth
from ppmle.records.hypotheses import HypothesisRecord
from ppmle.replication.resources import Resources

_WHAT = "A likelihood-ratio test"
_TO_SIMULATE = ("A simulated likelihood-ratio test", "Use fewer groups.")
_MANY_EFFECTS = "With so many effects tested, chi-squared holds only if each has many rows."


def lr_test(fit: FitOutcome, other: Any, *, may_simulate: bool = True) -> HypothesisRecord:
    """Test a stated hypothesis, or the smaller of two fits.

    Unless ``may_simulate``, a stated hypothesis whose statistic has no known limit is refused.
    """
    require_testable(fit, _WHAT)
    if isinstance(other, FitOutcome):
        return _of_two_fits(*null_and_full(fit, other, _WHAT))
    whole = fit.require_model(_WHAT)
    if reads_coefficients(fit, other):
        raise InferenceError(
            f"{_WHAT} of a coefficient has no meaning under REML, which integrates the "
            'coefficients out. Use wald_test or table(), or refit with estimator="ml".'
        )
    view = whole.focused(stated_values(fit, other)[0].places)
    restriction = stated_restriction(replace(fit, maximum=view), other, _WHAT)

    def ratios(what: str) -> Ratios:
        if not may_simulate:
            raise InferenceError(f"{what} must be simulated. Use lr_test.")
        full = whole.dense(*_TO_SIMULATE)
        null = restriction
        if full is not view:
            null = stated_restriction(replace(fit, maximum=full), other, _WHAT)
        assert null.equalities is not None
        return ratios_of_hypothesis(full, null.u, RatioAtTruth(null.targets, null.equalities), what)

    return _test(
        (whole.height if whole.is_penalised else fit.record.loglik) - restriction.loglik,
        restriction.df,
        lambda: distribution_of_restriction(view, restriction, restriction.df),
        ratios,
    )


def _of_two_fits(null: FitOutcome, full: FitOutcome) -> HypothesisRecord:
    df = full.record.df - null.record.df

    def limit() -> ChiSquaredMixture:
        if null.maximum is None or full.maximum is None:
            note = (
                "Without the models, neither a boundary nor a parameter that drops out is detected."
            )
            return ChiSquaredMixture({df: 1.0}, note)
        return _distribution(null, null.maximum, full.maximum, df)

    def ratios(what: str) -> Ratios:
        maxima = [fit.require_model(what).dense(*_TO_SIMULATE) for fit in (null, full)]
        return ratios_of_two_fits(maxima[0], maxima[1], what, seed=null.record.seed)

    return _test(full.record.loglik - null.record.loglik, df, limit, ratios)


def _distribution(fit: FitOutcome, null: Maximum, full: Maximum, df: int) -> ChiSquaredMixture:
    layout = full.model.layout(full.model.variables.parameters)
    shared = set(null.select(null.model.variables.parameters).without_fixed().labels)
    is_fixed = full.reported.fixed[: layout.size]
    extra = np.flatnonzero(np.array([label not in shared for label in layout.labels]) & ~is_fixed)
    places = [layout.element_at(k) for k in extra.tolist()]
    if not full.can_focus(places) and _are_unbounded(full, extra):
        return ChiSquaredMixture({df: 1.0}, _MANY_EFFECTS)
    view = full.focused(places)
    try:
        restriction, _ = embedded(fit, full.model, _WHAT)
    except InferenceError:  # the null has parameters of its own
        is_reduced = view.u.size < full.u.size
        return distribution_of_submodel(null.focused([]) if is_reduced else null, view, df)
    return distribution_of_restriction(view, restriction.within(view), df)


def _are_unbounded(full: Maximum, elements: Array) -> bool:
    """Whether each of some parameters' elements is a coordinate with no bound."""
    coordinates = Estimands(full.model, full.model.variables.parameters).same_coordinate[elements]
    has_bound = np.isfinite(full.problem.lower[0]) | np.isfinite(full.problem.upper[0])
    return not ((coordinates == NO_COORDINATE) | has_bound[coordinates]).any()


def _test(
    gain: float, df: int, limit: Callable[[], ChiSquaredMixture], ratios: Callable[[str], Ratios]
) -> HypothesisRecord:
    """Refer the statistic to its ``limit``, or if it has none that is known, to ``ratios``."""
    name = "Likelihood-ratio test"
    statistic = 2 * max(gain, 0.0)
    try:
        distribution = limit()
    except DropsOut as why:
        found = sequential_pvalue(statistic, ratios(f"{why}, so the test"), _WHAT)
        source = f"{found.count:,} data sets simulated under the null"
        note = f"{why}, so the ratio is not chi-squared. {found.note}"
        return HypothesisRecord(name, statistic, df, found.pvalue, source, note)
    pvalue = distribution.pvalue(statistic)
    return HypothesisRecord(name, statistic, df, pvalue, str(distribution), distribution.note)


def bootstrap_lr_test(
    null: FitOutcome,
    full: FitOutcome,
    *,
    count: int,
    seed: int,
    starts: int | None,
    resources: Resources,
    checkpoint: Any,
) -> HypothesisRecord:
    """Fit both models to ``count`` data sets that are drawn from the smaller."""
    what = "A bootstrap likelihood-ratio test"
    ratios = ratios_of_two_fits(
        null.require_model(what),
        full.require_model(what),
        what,
        seed=seed,
        starts=starts,
        resources=resources,
        checkpoint=checkpoint,
    )
    statistic = 2 * max(full.record.loglik - null.record.loglik, 0.0)
    found = simulated_pvalue(statistic, ratios, count, what)
    return HypothesisRecord(
        "Bootstrap likelihood-ratio test",
        statistic,
        full.record.df - null.record.df,
        found.pvalue,
        f"{count:,} data sets drawn from the smaller model",
        found.note,
    )
