"""Keeps track of which densities a value is the sum of, through sums, multiples and mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from ppmle.importers.stan.densities import DensityRows, lane_totals, mixed
from ppmle.importers.stan.indexing import index
from ppmle.importers.stan.library import call_builtin, stack
from ppmle.importers.stan.operators import binary
from ppmle.importers.stan.rounding import rounded
from ppmle.importers.stan.values import Lanes, Names, StanValue, compute, literal, spread, total

MOST_COMPONENTS = 30  # of a named mixture, each of which is a graph of its own


@dataclass(frozen=True)
class TargetTerm:
    """A part of ``target``: the sum of a value over its elements and the lanes of its frame.

    Attributes
    ----------
    rows
        The density that it is, if it is one.
    selected_by
        The data that decided, by a branch or a multiple, whether it was added.
    statement
        Where in the program's text the statement that added it starts.
    purpose
        "jacobian", "constraint" or "prior" where the program says so, and "normaliser" for the
        logarithm of the sum of a mixture's weights.
    """

    value: StanValue
    frame: Lanes
    rows: DensityRows | None = None
    selected_by: Names = frozenset()
    statement: int = 0
    purpose: str = ""


def addends_of(value: StanValue, frame: Lanes) -> tuple[TargetTerm, ...]:
    return value.addends or (TargetTerm(spread(value, frame.lanes), frame),)


def density_value(rows: DensityRows, frame: Lanes) -> StanValue:
    """Return the value of a call, which knows its rows."""
    value = lane_totals(rows, frame.lanes)
    return replace(value, addends=(TargetTerm(value, frame, rows),))


def pass_totals(addends: Sequence[TargetTerm]) -> StanValue:
    """Return what some terms of one loop add in each of its passes, or in all of them alike."""
    totals = [_in_each_pass(addend) for addend in addends] or [literal(0.0)]
    return reduce(partial(binary, "+"), totals)


def passes_of(addends: Sequence[TargetTerm]) -> np.ndarray:
    """Return the passes of their loop in which any of some terms is added."""
    return np.unique(np.concatenate([x.frame.within(x.frame.loop) for x in addends]))


def _in_each_pass(addend: TargetTerm) -> StanValue:
    loop = addend.frame.loop
    own = total(addend.value.before_spread or addend.value)
    if addend.frame is not loop:
        passes = addend.frame.within(loop)
        shape = (loop.count,)
        return compute(
            lambda xp, x: xp.zeros(shape)[passes].inc(x), [own], "real", laned=True, shape=shape
        )
    rows = addend.rows
    if rows is None or not rows.form.is_named or rows.variate.full_shape != (loop.count,):
        return own
    y = rows.variate
    is_one_number = y.is_constant and (y.known == y.known[0]).all() and (rows.weights == 1).all()
    # Without a copy of that number for each pass, the term serves new data of any length.
    return rows.log_value_at(y.known[0]) if is_one_number else own


def element(vector: StanValue, position: int) -> StanValue:
    return vector.parts.get(position) or index(vector, literal(position + 1))


def operate(operator: str, a: StanValue, b: StanValue, frame: Lanes) -> StanValue:
    """Return ``a operator b``, with its addends."""
    result = binary(operator, a, b)
    if operator == "+" and (a.parts or b.parts) and a.shape == b.shape:
        parts = {k: operate("+", element(a, k), element(b, k), frame) for k in {*a.parts, *b.parts}}
        return replace(result, parts=parts)
    if not (a.addends or b.addends):
        return result
    if operator in ("+", "-") and a.shape == b.shape:
        second = addends_of(b, frame)
        second = second if operator == "+" else _multiples(second, literal(-1))
        return replace(result, addends=addends_of(a, frame) + second)
    factor, other = (b, a) if a.addends else (a, b)
    is_multiple = operator == "*" and factor.known is not None and not factor.shape
    is_aligned = factor.lanes is None or all(addend.frame is frame for addend in other.addends)
    if is_multiple and is_aligned:
        return replace(result, addends=_multiples(other.addends, factor))
    return result


def _multiples(addends: Sequence[TargetTerm], factor: StanValue) -> tuple[TargetTerm, ...]:
    scaled = []
    for addend in addends:
        rows = addend.rows
        if rows is not None:
            weights = np.repeat(factor.known, rows.count // factor.known.size)
            rows = replace(rows, weights=rows.weights * weights)
        value = binary("*", factor, addend.value)
        selected_by = addend.selected_by | factor.reads
        scaled.append(replace(addend, value=value, rows=rows, selected_by=selected_by))
    return tuple(scaled)


def call_keeping_addends(name: str, arguments: Sequence[StanValue], frame: Lanes) -> StanValue:
    """Return the value of a built-in function, with its addends if they can be followed."""
    if name == "log_mix":
        return _log_mix(arguments, frame)
    result = call_builtin(name, arguments)
    if name == "sum":
        return replace(result, addends=arguments[0].addends)
    if name == "log_diff_exp":
        return _as_rounded(result, arguments, frame)
    if name != "log_sum_exp" or result.shape:
        return result
    if len(arguments) == 2:
        return _as_mixture(result, arguments, frame)
    (vector,) = arguments
    if vector.shape != (len(vector.parts),):
        return result
    return _as_mixture(result, [vector.parts[k] for k in range(vector.shape[0])], frame)


def _as_rounded(result: StanValue, tails: Sequence[StanValue], frame: Lanes) -> StanValue:
    """Give a difference of two tails its rows, if it is the probability of a rounded value."""
    own = [x.addends[0].rows for x in tails if len(x.addends) == 1 and x.addends[0].frame is frame]
    each = [rows for rows in own if rows is not None and rows.count == frame.count]
    rows = rounded(*each) if len(each) == 2 else None
    return result if rows is None else replace(result, addends=(TargetTerm(result, frame, rows),))


def _log_mix(arguments: Sequence[StanValue], frame: Lanes) -> StanValue:
    weights, *logs = arguments
    log_weights = call_builtin("log", [weights])
    if len(logs) == 1:
        return call_keeping_addends(
            "log_sum_exp", [operate("+", log_weights, logs[0], frame)], frame
        )
    shares = [log_weights, call_builtin("log1m", [weights])]
    terms = [operate("+", share, log, frame) for share, log in zip(shares, logs)]
    return call_keeping_addends("log_sum_exp", terms, frame)


def _as_mixture(result: StanValue, terms: Sequence[StanValue], frame: Lanes) -> StanValue:
    """Give log Σ exp(terms) its addends, if each term is one row of a density and a log-weight."""
    components = []
    log_weights = []
    for term in terms:
        densities = [x for x in term.addends if x.rows is not None and x.rows.variate.reads]
        others = [x for x in term.addends if all(x is not density for density in densities)]
        is_aligned = all(x.frame is frame and not x.value.shape for x in term.addends)
        if len(densities) != 1 or not is_aligned or densities[0].rows.count != frame.count:
            return result
        components.append(densities[0].rows)
        log_weight = literal(0.0)
        for other in others:
            log_weight = binary("+", log_weight, other.value.before_spread or other.value)
        log_weights.append(log_weight)
    weights = stack(log_weights, "vector")
    rows = mixed(components, weights)
    # Weights that are densities of other data, as in a filter, make no mixture of this row.
    if rows is None or len(terms) > MOST_COMPONENTS or any(weights.variates):
        return result
    normaliser = call_builtin("log_sum_exp", [weights])
    own = TargetTerm(binary("-", result, normaliser), frame, rows)
    rest = TargetTerm(spread(normaliser, frame.lanes), frame, purpose="normaliser")
    return replace(result, addends=(own, rest))
