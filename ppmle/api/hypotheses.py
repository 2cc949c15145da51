"""Tests and rankings of fits.

Each test takes two fits, of which one is nested in the other, or a fit and a hypothesis about it.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import pandas as pd

from ppmle.core.arguments import check_choice, check_count, read_seed
from ppmle.errors import InputError
from ppmle.inference.hypotheses import likelihood_ratio, score, wald
from ppmle.inference.hypotheses.comparable import CRITERIA, criteria_table, null_and_full
from ppmle.replication.resources import MEMORY, Resources
from ppmle.results.fit import Fit, outcome_of
from ppmle.results.hypotheses import HypothesisTest, printable_test

Hypothesis = Fit | str | Iterable[str] | Mapping[str, Any]


def _unwrapped(other: Hypothesis | None, what: str) -> Any:
    return outcome_of(other, what) if isinstance(other, Fit) else other


def lr_test(fit: Fit, other: Hypothesis, /, *, method: str = "profile") -> HypothesisTest:
    """Test by twice the gain in log-likelihood.

    The statistic is χ², with a degree of freedom for each restriction. Where the null is on a
    boundary, as a Poisson is of a negative binomial, that is detected and the mixture of χ²
    distributions is used; the result names it. Where a parameter drops out under the null, as a
    bump's position does when its height is zero, the null is simulated from the fit's seed. That
    the models are nested is up to the caller.

    Parameters
    ----------
    fit, other
        Two fits of the same data, in either order. Or a fit and a hypothesis about its parameters
        or Deterministics: a dict of values by name, or names alone, which stand for zero.
    method
        "rstar" corrects the test of one restriction for a small sample, as in ``Fit.confint``. The
        statistic is then the square of r*.
    """
    what = "A likelihood-ratio test"
    check_choice(method, ("profile", "rstar"), "method")
    if method == "rstar":
        from ppmle.inference.rstar.analyses import rstar_test

        return printable_test(rstar_test(outcome_of(fit, what), _unwrapped(other, what)))
    return printable_test(likelihood_ratio.lr_test(outcome_of(fit, what), _unwrapped(other, what)))


def wald_test(
    fit: Fit, other: Hypothesis, /, *, kind: str = "hessian", groups: Any = None, matrix: Any = None
) -> HypothesisTest:
    """Test by how many standard errors the estimates are from the null.

    Parameters
    ----------
    fit, other
        As for ``lr_test``. Of two fits, the smaller must be the larger with ``fixed=``, or with
        the same labels and zero for its other parameters.
    kind, groups
        The covariance, as for ``Fit.cov``.
    matrix
        Test R (θ - θ₀) = 0, where R has a column for each element that is named.
    """
    what = "A Wald test"
    record = wald.wald_test(outcome_of(fit, what), _unwrapped(other, what), kind, groups, matrix)
    return printable_test(record)


def score_test(
    fit: Fit, other: Hypothesis | None = None, /, *, kind: str = "expected", groups: Any = None
) -> HypothesisTest:
    """Test by the slope of the full model's log-likelihood at the null's estimate (Rao).

    Parameters
    ----------
    fit, other
        As for ``wald_test``. Or one fit made with ``fixed=``, to test those values without ever
        fitting the full model.
    kind, groups
        The information, as for ``Fit.cov``, at the null's estimate. The observed one ("hessian")
        need not be positive there. "sandwich" and "cluster" give the robust test.
    """
    what = "A score test"
    record = score.score_test(outcome_of(fit, what), _unwrapped(other, what), kind, groups)
    return printable_test(record)


def bootstrap_lr_test(
    fit: Fit,
    other: Fit,
    /,
    *,
    replicates: int = 999,
    seed: int | None = None,
    starts: int | None = None,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    memory: int = MEMORY,
    progress: bool = True,
) -> HypothesisTest:
    """Test two nested fits of the same data, by fitting both to data drawn from the smaller.

    It needs no χ² limit, so it serves small samples, boundaries and the number of a mixture's
    components. With k of R replicates at least as extreme as the data, p is (k + 1) / (R + 1). The
    options are those of ``Fit.bootstrap``.
    """
    what = "A bootstrap likelihood-ratio test"
    null, full = null_and_full(outcome_of(fit, what), outcome_of(other, what), what)
    check_count(replicates, "replicates", 2)
    record = likelihood_ratio.bootstrap_lr_test(
        null,
        full,
        count=replicates,
        seed=read_seed(seed, null.record.seed),
        starts=starts,
        resources=Resources(executor, memory, progress),
        checkpoint=checkpoint,
    )
    return printable_test(record)


def ic_table(*fits: Fit | Mapping[Any, Fit] | Iterable[Fit], by: str = "aic") -> pd.DataFrame:
    """Rank fits of the same data by AIC, AICc or BIC.

    Parameters
    ----------
    fits
        A dict of fits by name, a list of them, or the fits themselves.
    by
        The criterion that sets the order, ``delta`` and ``weight``.

    Returns
    -------
    DataFrame
        ``loglik``, ``df``, ``aic``, ``aicc``, ``bic``; ``delta``, the excess over the best;
        ``weight``, proportional to exp(-delta / 2); and each fit's ``status``. AICc is AIC plus
        2 df (df + 1) / (n - df - 1), and infinite unless n > df + 1.
    """
    if by not in CRITERIA:
        raise InputError(f"by must be one of {', '.join(CRITERIA)}, not {by!r}.")
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], Iterable) else fits
    named = given if isinstance(given, Mapping) else {f"fit {k}": x for k, x in enumerate(given)}
    if not named:
        raise InputError("ic_table needs at least one fit.")
    return criteria_table({name: outcome_of(x, "A comparison") for name, x in named.items()}, by)
