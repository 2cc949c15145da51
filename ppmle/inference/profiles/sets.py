"""Confidence sets: all the values that a quantity takes within the confidence region.

The region is where the log-likelihood is within a given drop of the top. Following a profile from a
maximum gives a span of accepted values, and for a regular quantity of a regular fit that is all.
But the region may have several components, or several arms, and the quantity may have turning
points, plateaus, jumps and poles.

All of these are met in one way. Any point of the region is a *witness* that its value is accepted.
So points are gathered from wherever the spans may have missed something, and the profile is
followed from each witness whose value no span covers, until there is none left.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data
from ppmle.inference.profiles.branches import Branches
from ppmle.inference.profiles.follower import SIDES, Follower, Span, outermost
from ppmle.inference.profiles.gaps import split_at_gaps
from ppmle.inference.profiles.witnesses import Witnesses
from ppmle.numerics.optimise.equalities import Linear
from ppmle.numerics.profiles import End, ProfileLimits

_MOST_ROUNDS = 8  # each follows new branches, of which the witnesses seldom show more than three
_SAME_VALUE = 1e-4  # in standard errors: a smaller gap, or a smaller excess, is not told apart
_SAME_VALUE_RELATIVE = 1e-13


@dataclass(frozen=True)
class ConfidenceSet:
    """The accepted values of one quantity.

    Attributes
    ----------
    pieces
        Disjoint intervals in ascending order, each as its lower and its upper limit.
    spans
        What they were made from.
    """

    pieces: list[ProfileLimits]
    spans: list[Span]


def confidence_sets(
    follower: Follower, targets: Sequence[Quantities], drops: Array
) -> list[ConfidenceSet]:
    """Return the values of each quantity at which its profile is within its drop of the top."""
    witnesses = Witnesses(follower)
    branches = follower.branches(drops.max())
    spans, candidates = _first_spans(witnesses, targets, drops, branches)
    newest = [list(each) for each in spans]
    for _ in range(_MOST_ROUNDS):
        found = witnesses.around_limits(targets, drops, newest, [outermost(x) for x in spans])
        starts = []
        for k, target in enumerate(targets):
            points = np.vstack([candidates[k], found[k]])
            uncovered = witnesses.inside(points[~_is_covered(target, points, spans[k])], drops[k])
            uncovered = uncovered[~_is_covered(target, uncovered.u, spans[k])]  # once relabelled
            is_chosen = _one_for_each_gap(target, uncovered.u, spans[k])
            starts.append(uncovered[is_chosen])
            candidates[k] = uncovered.u[~is_chosen]
        if not any(len(each.u) for each in starts):
            break
        newest = follower.spans(targets, starts, drops)
        spans = [old + new for old, new in zip(spans, newest)]

    sets = []
    for target, own, drop in zip(targets, spans, drops):
        rejected = branches.u[~follower.is_inside(branches.height, drop)]
        parts = split_at_gaps(follower, target, own, drop)
        sets.append(ConfidenceSet(_pieces(parts, _values(target, rejected)), own))
    return sets


def _first_spans(
    witnesses: Witnesses, targets: Sequence[Quantities], drops: Array, branches: Branches
) -> tuple[list[list[Span]], list[Array]]:
    """Follow each quantity from the maxima, and return the first candidates for witnesses too.

    The limits of the coordinates mark out the region, and are found in the same batch.
    """
    follower = witnesses.follower
    wanted = [[(j, drop) for j in witnesses.guides(x, drop)] for x, drop in zip(targets, drops)]
    guides = list(dict.fromkeys(guide for own in wanted for guide in own))
    axes = np.eye(follower.u.size)
    every_target = [*targets, *(Linear(axes[j]) for j, _ in guides)]
    every_drop = np.r_[drops, [drop for _, drop in guides]]

    starts = []
    for target, drop in zip(targets, drops):
        maxima = branches[follower.is_inside(branches.height, drop)]
        starts.append(Branches.joined([maxima, witnesses.near_extremes(target, drop)]))
    for _, drop in guides:
        is_distinct = branches.is_remote | (np.arange(len(branches.u)) == branches.height.argmax())
        starts.append(branches[is_distinct & follower.is_inside(branches.height, drop)])
    spans = follower.spans(every_target, starts, every_drop)

    marks = dict(zip(guides, spans[len(targets) :]))
    rim = [span.limits.u[span.limits.end == End.found] for own in marks.values() for span in own]
    witnesses.landmarks = np.vstack([witnesses.landmarks, *rim])
    candidates = []
    for target, drop, own in zip(targets, drops, wanted):
        ends = [span.limits.u for guide in own for span in marks[guide]]
        candidates.append(np.vstack([follower.survey(target, drop).points, *ends]))
    return spans[: len(targets)], candidates


@np.errstate(all="ignore")
def _values(target: Quantities, u: Array) -> Array:
    return target.value(u, own_data(len(u)))[:, 0] if len(u) else np.zeros(0)


def _widened(span: Span) -> Array:
    """Return a span's limits, moved out by what is too little to tell."""
    margin = _SAME_VALUE * span.scale + _SAME_VALUE_RELATIVE * np.abs(span.values)
    return np.where(np.isfinite(span.values), span.values + SIDES * margin, span.values)


def _is_covered(target: Quantities, u: Array, spans: Sequence[Span]) -> Array:
    """Mark the points (K, p) that add nothing to the spans."""
    if not len(u):
        return np.zeros(0, bool)
    values = _values(target, u)[:, None]
    lower, upper = np.transpose([_widened(span) for span in spans])
    return ((lower <= values) & (values <= upper)).any(1) | ~np.isfinite(values[:, 0])


def _one_for_each_gap(target: Quantities, u: Array, spans: Sequence[Span]) -> Array:
    """Choose among witnesses (K, p): between each pair of spans, and beyond the outermost.

    The least and the greatest are taken, since what lies between them is most often one piece.
    """
    is_chosen = np.zeros(len(u), bool)
    if not len(u):
        return is_chosen
    values = _values(target, u)
    gaps = np.searchsorted(np.sort([span.values[0] for span in spans]), values)
    for gap in np.unique(gaps):
        members = np.flatnonzero(gaps == gap)
        is_chosen[members[[values[members].argmin(), values[members].argmax()]]] = True
    return is_chosen


def _pieces(spans: Sequence[Span], rejected: Array) -> list[ProfileLimits]:
    """Join the spans that touch.

    A quantity that moves only by jumps has no values between its steps. So its spans are joined
    unless one of the ``rejected`` values lies between them.
    """
    groups: list[list[Span]] = []
    reach = -np.inf
    for span in sorted(spans, key=lambda span: span.values[0]):
        lower, upper = _widened(span)
        is_next_step = span.scale == 0 and not ((reach < rejected) & (rejected < lower)).any()
        if groups and (lower <= reach or is_next_step):
            groups[-1].append(span)
        else:
            groups.append([span])
        reach = max(reach, upper)
    return [outermost(group) for group in groups]
