"""Gives each parameter its support, and its prior where the program names one.

A bound in Stan cuts a prior without renormalising it. So a cut prior becomes a truncated one, and
where the mass that is left depends on parameters, a Potential puts it back.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.tensor import TensorVariable

from ppmle.importers.arrays import as_tensor, evaluate
from ppmle.importers.domains import ParameterDomain, flat_prior, ordering
from ppmle.importers.draft import Law
from ppmle.importers.stan.addends import TargetTerm
from ppmle.importers.stan.densities import Form
from ppmle.importers.stan.families import FAMILIES, POSITIVE, REAL
from ppmle.importers.stan.running import Owner, StanRun
from ppmle.importers.stan.sorting import joined_arguments, rows_in, shaped
from ppmle.importers.stan.values import Names, StanValue, as_real

# The families that have a half with a name, each with the keyword of its location.
_HALVES = {
    pm.Normal: (pm.HalfNormal, "mu"),
    pm.Cauchy: (pm.HalfCauchy, "alpha"),
    pm.StudentT: (pm.HalfStudentT, "mu"),
}


@dataclass(frozen=True)
class DeclaredPrior:
    """A parameter's law, and the addends that it stands for.

    ``log_mass`` is what the law's density lacks of theirs, if that depends on parameters.
    ``hyperparameters`` are those that the law's arguments read, other than in its bounds.
    """

    law: Law
    options: dict[str, Any] = field(default_factory=dict)
    log_mass: TensorVariable | None = None
    addends: Sequence[TargetTerm] = ()
    hyperparameters: Names = frozenset()


def bounds_of(owner: Owner) -> list[StanValue | None]:
    """Return a parameter's lower and upper bound; None for one that is absent or infinite."""
    ends = (owner.declared.lower, owner.declared.upper)
    return [
        None
        if end is None or (end.known is not None and np.isinf(end.known).all())
        else as_real(end)
        for end in ends
    ]


def _tensor(bound: StanValue | None) -> Any:
    if bound is None:
        return None
    return bound.tensor if bound.known is None else as_tensor(bound.known)


def _domain(owner: Owner) -> ParameterDomain:
    declared = owner.declared
    return ParameterDomain(
        declared.constraint or "interval", declared.shape, *map(_tensor, bounds_of(owner))
    )


def choose_prior(
    run: StanRun, owner: Owner, own: Sequence[TargetTerm], barred: Names
) -> DeclaredPrior:
    """Return a named prior that reads none of the ``barred`` parameters, or else a flat one."""
    by_form: dict[object, list[TargetTerm]] = defaultdict(list)
    for addend in own:
        by_form[rows_in(addend).form, rows_in(addend).variate.shape].append(addend)
    for addends in [*by_form.values(), *([addend] for addend in own)]:
        named = _named(run, owner, addends, barred)
        if named is not None:
            return named
    domain = _domain(owner)
    law, options = flat_prior(domain)
    is_moving = run.parameters_in(*filter(None, bounds_of(owner)))
    if law.family is pm.Uniform and is_moving:
        return DeclaredPrior(law, options, _everywhere(pt.log(domain.upper - domain.lower), domain))
    return DeclaredPrior(law, options)


def _everywhere(x: TensorVariable, domain: ParameterDomain) -> TensorVariable:
    return pt.broadcast_to(x, domain.shape) if domain.shape else x


def _named(
    run: StanRun, owner: Owner, addends: Sequence[TargetTerm], barred: Names
) -> DeclaredPrior | None:
    every = [rows_in(addend) for addend in addends]
    form = every[0].form
    cells = np.concatenate([rows.variate.cells for rows in every])
    order = np.argsort(cells.reshape(len(cells), -1)[:, 0], kind="stable")
    domain = _domain(owner)
    rank = len(domain.shape) - (cells.ndim - 1)
    covers = np.array_equal(cells[order].ravel(), owner.value.cells.ravel())
    reads = run.parameters_in(*(x for rows in every for x in rows.arguments))
    if not covers or domain.shape[rank:] != cells.shape[1:] or not form.is_named or reads & barred:
        return None
    arguments = joined_arguments(every, order)
    law = form.law(shaped(argument, domain.shape[:rank]) for argument in arguments)
    prior = DeclaredPrior(law, addends=addends, hyperparameters=reads)
    if form.family is FAMILIES["dirichlet"]:
        return prior if domain.kind in ("simplex", "row_stochastic_matrix") else None
    support = _support(form, arguments)
    if domain.kind in ("ordered", "positive_ordered"):
        if reads or form.wrapper is not None or law.family is pm.Uniform:
            return None
        is_positive = domain.kind != "ordered" or support == POSITIVE
        options = ordering(domain, positive=is_positive, centre=_centre(run, law))
        return replace(prior, options=options) if support in (REAL, POSITIVE) else None
    if domain.kind != "interval":
        return None
    lower, upper = bounds_of(owner)
    if lower is not None and lower.known is not None and np.all(lower.known <= support[0]):
        lower = None
    if upper is not None and upper.known is not None and np.all(upper.known >= support[1]):
        upper = None
    if lower is None and upper is None:
        return prior
    if form.family.ranks[0] or form.wrapper is not None:
        return None
    is_moving = bool(reads or run.parameters_in(*filter(None, (lower, upper))))
    return _cut(
        prior, ParameterDomain("interval", domain.shape, _tensor(lower), _tensor(upper)), is_moving
    )


def _centre(run: StanRun, law: Law) -> float:
    """Return where PyMC would start a variable of a law that reads no parameter."""
    (point,) = evaluate([support_point(law.distribution())], run.placeholders())
    return float(np.nan_to_num(point.mean(), posinf=0, neginf=0))


def _support(form: Form, arguments: Sequence[StanValue]) -> tuple[float, float]:
    """Return an interval outside which the density is surely zero."""
    least, greatest = form.family.support or REAL
    if form.wrapper is pm.Mixture:
        supports = np.array([part.family.support for part in form.parts])
        return supports.min(), supports.max()
    sides = form.sides or (("lower", "upper") if form.family is FAMILIES["uniform"] else ())
    for side, end in zip(reversed(sides), reversed(arguments)):
        if end.known is not None and side == "lower":
            least = max(least, end.known.min())
        elif end.known is not None:
            greatest = min(greatest, end.known.max())
    return least, greatest


def _is_zero(x: Any) -> bool:
    return not np.any(x if isinstance(x, float) else getattr(x, "data", 1))


def _cut(prior: DeclaredPrior, cuts: ParameterDomain, is_moving: bool) -> DeclaredPrior | None:
    """Return a prior that is confined between two bounds, if PyMC can truncate it."""
    law = prior.law
    lower, upper = cuts.lower, cuts.upper
    half, location = _HALVES.get(law.family, (None, ""))
    if half is not None and upper is None and _is_zero(lower) and _is_zero(law.keywords[location]):
        keywords = {key: x for key, x in law.keywords.items() if key != location}
        return replace(prior, law=Law(half, keywords))
    base = law.distribution()
    try:
        log_mass = pm.logccdf(base, lower) if upper is None else pm.logcdf(base, upper)
        if lower is not None and upper is not None:
            log_mass = log_mass + pt.log1mexp(pm.logcdf(base, lower) - log_mass)
    except NotImplementedError:
        return None
    if law.family is pm.Uniform:
        ends = law.keywords
        lower = ends["lower"] if lower is None else pt.maximum(lower, ends["lower"])
        upper = ends["upper"] if upper is None else pt.minimum(upper, ends["upper"])
        cut = Law(pm.Uniform, {"lower": lower, "upper": upper})
    else:
        cut = Law(pm.Truncated, {"dist": law, "lower": lower, "upper": upper})
    return replace(prior, law=cut, log_mass=_everywhere(log_mass, cuts) if is_moving else None)
