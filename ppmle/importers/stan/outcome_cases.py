"""Names the distribution that a loop spells out case by case, for each value of its outcome.

A hurdle, a zero-inflated count, or ``target += log(p[y[n]])`` says what a row adds only for the
value that it has. Running the model block again, with the outcome set to each case in turn, gives
what every row would add. If those probabilities sum to one, and give back what the program adds for
the true data, then they are the outcome's distribution. Otherwise the terms stay as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from scipy import special

from ppmle.errors import ModelError
from ppmle.importers.stan.addends import MOST_COMPONENTS, TargetTerm, pass_totals
from ppmle.importers.stan.constraints import greatest_value
from ppmle.importers.stan.densities import DensityRows, Form, with_zeros
from ppmle.importers.stan.families import FAMILIES, categories_from
from ppmle.importers.stan.library import call_builtin, stack
from ppmle.importers.stan.operators import binary
from ppmle.importers.stan.running import Owner, StanRun
from ppmle.importers.stan.trial_points import trial_values
from ppmle.importers.stan.values import Lanes, StanValue, cells_of, compute, literal

# In a log-probability: the rounding of a few dozen terms, each of which may have lost some digits.
_IDENTITY = 1e-9


def name_outcome_cases(run: StanRun) -> None:
    """Replace the terms of each such loop by one density of its outcome."""
    for owner in run.owners:
        loop = _loop_over(run, owner)
        if loop is None:
            continue
        try:
            rows = _zero_modified(loop) or _categorical(loop)
        except ModelError:  # the program cannot be run on one of the cases
            continue
        if rows is not None:
            statement = min(term.statement for term in loop.terms)
            named = TargetTerm(rows.log_values(), loop.frame, rows, statement=statement)
            run.target = [*loop.unrelated, named]


@dataclass(frozen=True)
class _OutcomeLoop:
    """The ``terms`` of ``target`` that depend on a data variable, which are all in one loop."""

    run: StanRun
    outcome: Owner
    frame: Lanes
    terms: list[TargetTerm]
    unrelated: list[TargetTerm]

    def terms_if(self, number: float) -> list[TargetTerm]:
        """Return the loop's terms if every element of the outcome were this number."""
        others = {term.statement for term in self.unrelated}
        target = self.run.target_if(self.outcome, number)
        terms = [term for term in target if term.statement not in others]
        if any(term.frame.loop.count != self.frame.count for term in terms):
            raise ModelError("The outcome decides how often the loop runs.")
        return terms

    def rows_at(self, cells: np.ndarray) -> StanValue:
        """Return some elements of the outcome, one in each lane."""
        places = cells - self.outcome.start
        whole = self.outcome.value
        return compute(lambda xp, x: x.ravel()[places], [whole], "real", moves=1, laned=True)


def _loop_over(run: StanRun, owner: Owner) -> _OutcomeLoop | None:
    if owner.value.known is None or not owner.value.shape:
        return None
    roots = owner.value.reads
    statements = {
        term.statement
        for term in run.target
        if (term.value.reads | term.selected_by) & roots and term.purpose in ("", "normaliser")
    }
    terms = [term for term in run.target if term.statement in statements]
    loops = {term.frame.loop for term in terms}
    if len(loops) != 1 or all(map(_is_named, terms)):
        return None
    (frame,) = loops
    if not frame.is_loop or frame.count > owner.value.known.size:
        return None
    unrelated = [term for term in run.target if term.statement not in statements]
    return _OutcomeLoop(run, owner, frame, terms, unrelated)


def _is_named(term: TargetTerm) -> bool:
    if term.purpose == "normaliser":
        return True
    return term.rows is not None and term.rows.form.is_named and term.rows.variate.cells is not None


def _is_identity(left: np.ndarray, right: np.ndarray | float) -> bool:
    """Whether two sides (points, lanes) agree wherever both are finite, as each lane's must be."""
    is_finite = np.isfinite(left) & np.isfinite(right)
    is_close = np.isclose(left, right, rtol=_IDENTITY, atol=_IDENTITY)
    return bool(is_finite.any(0).all() and is_close[is_finite].all())


# Zeros that have a probability of their own


@np.errstate(all="ignore")
def _zero_modified(loop: _OutcomeLoop) -> DensityRows | None:
    """Find that a zero adds z, and any other y adds w + log f(y), with e^z + e^w (1 - f(0)) = 1."""
    known = loop.outcome.value.known
    if known.all() or not known.any():
        return None
    terms = loop.terms_if(known[known != 0][0])
    densities = [term for term in terms if _is_density_of(loop, term)]
    if len(densities) != 1:
        return None
    (density,) = densities
    assert density.rows is not None
    rows = replace(density.rows, variate=loop.rows_at(density.rows.variate.cells))
    factors = [term for term in terms if term is not density]
    log_weight = pass_totals(factors)
    log_zero = pass_totals(loop.terms_if(0))
    is_count = rows.form.family.support is None
    own_zero = rows.log_value_at(0) if is_count else literal(-np.inf)

    values = [pass_totals(loop.terms), log_zero, log_weight, own_zero, rows.log_values()]
    added, z, w, f_zero, f = trial_values(loop.run, values, rows.count)
    total = np.logaddexp(z, w + np.log(-np.expm1(f_zero)))
    rebuilt = np.where(rows.variate.known == 0, z, w + f)
    if not (_is_identity(total, 0.0) and _is_identity(added, rebuilt)):
        return None

    has_own_zeros = not np.isneginf(f_zero).all()
    if has_own_zeros and all(_is_probability(loop.run, term) for term in factors):
        log_inflation = call_builtin("log1m_exp", [log_weight])
        return with_zeros(rows, log_inflation, log_weight, is_hurdle=False)
    if has_own_zeros:
        if rows.form.wrapper is not None or rows.form.family is FAMILIES["discrete_range"]:
            return None  # truncating these at one would not leave out just the zeros
        log_weight = binary("+", log_weight, call_builtin("log1m_exp", [own_zero]))
        form = rows.form.bounded(pm.Truncated, ["lower"])
        rows = replace(rows, form=form, arguments=(*rows.arguments, literal(1)))
    return with_zeros(rows, log_zero, log_weight, is_hurdle=True)


def _is_density_of(loop: _OutcomeLoop, term: TargetTerm) -> bool:
    """Whether a term is a built-in density of one element of the outcome in every pass."""
    rows = term.rows
    if rows is None or rows.kind != "lpdf" or not rows.form.is_named or rows.form.family.first:
        return False
    is_each_pass = term.frame.is_loop and rows.variate.full_shape == (loop.frame.count,)
    is_outcome = np.isin(cells_of(rows.variate), loop.outcome.value.cells).all()
    return bool(is_each_pass and is_outcome and (rows.weights == 1).all())


def _is_probability(run: StanRun, term: TargetTerm) -> bool:
    """Whether a term is the logarithm of a probability, whatever the parameters."""
    if term.rows is not None and term.rows.form.family.support is None:
        return bool((term.rows.weights >= 0).all())
    return greatest_value(term.value, run.ranges()) <= 0


# Outcomes with a few values


@np.errstate(all="ignore")
def _categorical(loop: _OutcomeLoop) -> DensityRows | None:
    """Find that what a pass adds is a log-probability over the outcome's declared range."""
    outcome = loop.outcome
    numbers = _possible_values(outcome)
    variates = frozenset().union(*(x for term in loop.terms for x in term.value.variates))
    is_each_pass = outcome.value.known.size == loop.frame.count
    if not 2 <= len(numbers) <= MOST_COMPONENTS or not is_each_pass:
        return None
    if not variates <= outcome.value.reads:
        return None
    logs = [pass_totals(loop.terms_if(number)) for number in numbers]
    variate = loop.rows_at(outcome.value.cells.ravel())
    count = loop.frame.count

    added, *cases = trial_values(loop.run, [pass_totals(loop.terms), *logs], count)
    chosen = variate.known.astype(int) - numbers[0]
    rebuilt = np.array(cases)[chosen, :, np.arange(count)].T
    if not (_is_identity(special.logsumexp(cases, 0), 0.0) and _is_identity(added, rebuilt)):
        return None
    form = Form(categories_from(numbers[0]))
    return DensityRows(form, "lpdf", variate, (stack(logs, "vector"),), np.ones(count), (count,))


def _possible_values(outcome: Owner) -> Sequence[int]:
    """Return the range that an int is declared with. One that has none may still be binary."""
    declared = outcome.declared
    if declared.kind != "int":
        return ()
    if declared.lower is None or declared.upper is None:
        return range(2) if np.isin(outcome.value.known, [0, 1]).all() else ()
    return range(int(declared.lower.known.min()), int(declared.upper.known.max()) + 1)
