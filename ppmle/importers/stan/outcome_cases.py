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
from ppmle.importers.stan.trial_points import is_identity, trial_values
from ppmle.importers.stan.values import Lanes, StanValue, cells_of, compute, literal


def name_outcome_cases(run: StanRun) -> None:
    """Replace the terms of each such loop by one density of its outcome."""
    loops = filter(None, (_loop_over(run, owner) for owner in run.owners))
    found = [(loop, rows) for loop in loops if (rows := _distribution(loop)) is not None]
    for loop, rows in found:
        # Terms that sum to one over either of two variables do not say which is the outcome.
        if any(other is not loop and other.statements & loop.statements for other, _ in found):
            continue
        named = TargetTerm(rows.log_values(), loop.frame, rows, statement=min(loop.statements))
        run.target = [*(x for x in run.target if x.statement not in loop.statements), named]


def _distribution(loop: "_OutcomeLoop") -> DensityRows | None:
    try:
        return _zero_modified(loop) or _categorical(loop)
    except ModelError:  # the program cannot be run on one of the cases
        return None


@dataclass(frozen=True)
class _OutcomeLoop:
    """The ``terms`` of ``target`` that depend on a data variable, all in loops of one length."""

    run: StanRun
    outcome: Owner
    frame: Lanes
    terms: list[TargetTerm]
    statements: set[int]

    def terms_if(self, number: float) -> list[TargetTerm]:
        """Return the loop's terms if every element of the outcome were this number."""
        others = {term.statement for term in self.run.target} - self.statements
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
    loops = [term.frame.loop for term in terms]
    if len({loop.count for loop in loops}) != 1 or all(map(_is_named, terms)):
        return None
    frame = loops[0]
    if not all(loop.is_loop for loop in loops) or frame.count > owner.value.known.size:
        return None
    return _OutcomeLoop(run, owner, frame, terms, statements)


def _is_named(term: TargetTerm) -> bool:
    if term.purpose == "normaliser":
        return True
    return term.rows is not None and term.rows.form.is_named and term.rows.variate.cells is not None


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
    if not (is_identity(total, 0.0) and is_identity(added, rebuilt)):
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
    if not (is_identity(special.logsumexp(cases, 0), 0.0) and is_identity(added, rebuilt)):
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
