"""A program that has been run, as the draft of a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ppmle.errors import InputError
from ppmle.importers.draft import Draft, DraftVariable, descendants
from ppmle.importers.stan.addends import TargetTerm, pass_totals, passes_of
from ppmle.importers.stan.jacobians import find_jacobians
from ppmle.importers.stan.outcome_cases import name_outcome_cases
from ppmle.importers.stan.outcomes import adopt_censored_rows, is_whole, observe
from ppmle.importers.stan.priors import DeclaredPrior, bounds_of, choose_prior
from ppmle.importers.stan.residuals import name_residuals
from ppmle.importers.stan.roles import CONSTANT, RoleFinder
from ppmle.importers.stan.running import StanRun
from ppmle.importers.stan.sample_size import count_observations
from ppmle.importers.stan.sorting import SortedTarget, rows_in, sort_target
from ppmle.importers.stan.syntax import StanProgram
from ppmle.importers.stan.values import Lanes, spread, take_lanes


def translate(program: StanProgram, run: StanRun) -> Draft:
    """Return the draft, in which as much of ``target`` as possible belongs to named variables."""
    name_outcome_cases(run)
    name_residuals(run)
    found = sort_target(run)
    adopt_censored_rows(found, run)
    priors = _priors(run, found)
    named = [addend for own in found.outcomes.values() for addend in own]
    finder = RoleFinder(run, found.others, named, frozenset().union(*found.roots.values()))
    terms = _with_roles(run, found.others, finder)

    draft = Draft([replace(x, is_replaceable=x.name not in run.frozen) for x in run.data])
    draft.deterministics = {name: value.tensor for name, value in run.derived.items()}
    for name, prior in priors.items():
        has_mass = prior.log_mass is not None and bool(prior.hyperparameters)
        options = {"shape": run.parameters[name].declared.shape, **prior.options}
        marks = {"latent": name in finder.latent or has_mass}
        placeholder = run.parameters[name].value.tensor
        draft.variables.append(DraftVariable(name, prior.law, placeholder, options, marks))
        if prior.log_mass is not None:
            draft.add_potential(
                f"{name}_mass", prior.log_mass, "likelihood" if has_mass else "prior"
            )

    # Rows in Potentials are not counted beside observed variables, so all are named or none.
    rest = [x for x, role in terms if role == "likelihood" and run.parameters_in(x.value)]
    has_unnamed_rows = not all(map(finder.is_of_parameters, rest))
    _check_finite(program, found)
    if has_unnamed_rows or not all(is_whole(x, found.roots[y]) for y, x in found.outcomes.items()):
        terms += [(addend, "likelihood") for addend in named]
    else:
        for name, own in found.outcomes.items():
            observe(draft, run, name, own, finder.outcomes)
    _add_potentials(draft, program, run, terms)
    draft.nobs = count_observations(run, [x for x, role in terms if role == "likelihood"])
    return draft


def _check_finite(program: StanProgram, found: SortedTarget) -> None:
    for name, own in found.outcomes.items():
        for addend in own:
            if not np.isfinite(rows_in(addend).variate.known).all():
                place = program.place_of(addend.statement)
                raise InputError(f"{place}: {name} holds a value that is NaN or infinite.")


def _with_roles(
    run: StanRun, others: Sequence[TargetTerm], finder: RoleFinder
) -> list[tuple[TargetTerm, str | None]]:
    terms = [(addend, finder.role(addend)) for addend in others]
    doubtful = [addend for addend, role in terms if role is None]
    jacobians = find_jacobians(run, doubtful, [x for x, role in terms if role == "prior"])
    return [
        (x, "prior" if role is None and x.statement in jacobians else role) for x, role in terms
    ]


def _priors(run: StanRun, found: SortedTarget) -> dict[str, DeclaredPrior]:
    """Choose priors that read each other in no circle. The densities left over join the others."""
    parents = {
        name: run.parameters_in(*filter(None, bounds_of(owner)))
        for name, owner in run.parameters.items()
    }
    priors = {}
    for name, owner in run.parameters.items():
        own = found.priors[name]
        prior = choose_prior(run, owner, own, descendants(name, parents))
        parents[name] |= prior.hyperparameters
        used = {id(addend) for addend in prior.addends}
        found.others += [addend for addend in own if id(addend) not in used]
        priors[name] = prior
    return priors


def _add_potentials(
    draft: Draft, program: StanProgram, run: StanRun, terms: Sequence[tuple[TargetTerm, str | None]]
) -> None:
    """Add a Potential for the likelihood in each loop, and for the rest in each statement."""
    groups: dict[tuple[str | None, Lanes | int, bool], list[TargetTerm]] = defaultdict(list)
    for addend, role in terms:
        loop = addend.frame.loop
        if role != CONSTANT:
            is_by_pass = loop.is_loop and role == "likelihood"
            place = loop if is_by_pass else addend.statement
            groups[role, place, addend.purpose == "constraint"].append(addend)
    for (role, place, _), addends in groups.items():
        tensor = _statement_rows(addends) if isinstance(place, int) else _pass_rows(addends)
        if not run.parameters_in(*(addend.value for addend in addends)):
            tensor = tensor.sum()
        line = program.place_of(min(addend.statement for addend in addends)).split()[-1]
        draft.add_potential(f"line_{line}", tensor, role)


def _pass_rows(addends: Sequence[TargetTerm]) -> TensorVariable:
    """Return a row for each pass that adds something. One that skips a missing value has none."""
    every = spread(pass_totals(addends), addends[0].frame.loop.count)
    return take_lanes(every, passes_of(addends)).tensor


def _statement_rows(addends: Sequence[TargetTerm]) -> TensorVariable:
    """Return the rows of one statement: a density's or a vector's, or else a single one."""
    pieces = []
    for addend in addends:
        rows = addend.rows
        pieces.append(addend.value if rows is None else rows.weighted_values())
    if len({piece.full_shape for piece in pieces}) == 1:
        return sum((piece.tensor for piece in pieces[1:]), pieces[0].tensor)
    return pt.add(*(piece.tensor.sum() for piece in pieces))
