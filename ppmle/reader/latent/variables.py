"""What a PyMC model shows of its latent variables: stand-ins, accuracy, and the joint density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ppmle.algebra.evaluation import Data
from ppmle.algebra.likelihood import Formula, TermLikelihood
from ppmle.algebra.passes.switches import coordinates_in
from ppmle.core.latent import Approximations
from ppmle.core.likelihood import Array, Likelihood, own_data
from ppmle.core.restricted import Restricted
from ppmle.description.expressions import Untranslatable
from ppmle.description.records import Description
from ppmle.numerics.integration.marginal import MarginalLikelihood
from ppmle.numerics.integration.peaks import missed_mass
from ppmle.reader.describing.description import describe, describe_prior
from ppmle.reader.latent.conditional import TracedConditional
from ppmle.reader.latent.hierarchy import list_names
from ppmle.reader.latent.joint_terms import JointTerms

_INACCURATE = 0.02  # in log-likelihood: an error that would matter
_AT_AN_EDGE = 1e-3  # in log-likelihood: rules differ by less where the density dies away smoothly
_SECOND_PEAK = 0.4  # in log-likelihood: what a second peak half as heavy as the first would add
# The gap between the last two quadrature rules, as a multiple of the gap at which they agree.
_GAP_TO_MENTION = 100
_GAP_TO_REFUSE = 1000


class TracedLatents:
    """The ``LatentVariables`` of a PyMC model. ``outside`` is the formula of ``joint.outside``."""

    def __init__(
        self,
        joint: JointTerms,
        outside: Formula,
        data: Data,
        likelihood: Likelihood,
        restricted: Restricted | None = None,
    ) -> None:
        self._joint = joint
        self._hierarchy = joint.hierarchy
        self._outside = outside
        self._data = data
        self._rows = likelihood.rows
        self._objective = likelihood
        self._restricted = restricted
        ordinary = likelihood if restricted is None else restricted.unrestricted
        self._marginal = ordinary if isinstance(ordinary, MarginalLikelihood) else None

    def approximations(self) -> Approximations | None:
        return self._approximations

    @cached_property
    def _approximations(self) -> Approximations | None:
        if self._marginal is None:
            return None
        if self._restricted is not None:
            own = self._objective
            exact = self._restricted.is_gaussian
            return Approximations(
                own, own, exact=exact, refinable=False, unchecked=False, in_use=not exact
            )
        spec = self._joint.spec
        is_settled = spec.quadrature is not None or spec.correction is not None
        is_approximate = self._joint.orders == (1,) and not self._marginal.joint.quadratic
        laplace = self._marginal.laplace()
        return Approximations(
            laplace,
            self._marginal.coarse(),
            exact=self._marginal.joint.quadratic,
            refinable=len(self._joint.orders) > 1,
            unchecked=is_approximate and not is_settled,
            in_use=laplace is self._marginal and not self._marginal.joint.quadratic,
        )

    def without_effects(self) -> tuple[Likelihood, Array]:
        likelihood = TermLikelihood(self._joint.without_effects(self._outside), self._data)
        return likelihood, ~coordinates_in([likelihood.compiled.total], self._joint.u)

    def inaccuracy(self, u: Array) -> str | None:
        marginal = self._marginal
        if marginal is None or self._joint.spec.quadrature is not None:
            return None  # a rule that the user chose is theirs to answer for
        refusal = f"{list_names(self._hierarchy.continuous)} cannot be integrated out"
        cut_off = self.cut_off(u)
        if cut_off is not None:
            return cut_off
        missed = missed_mass(marginal, u, own_data())
        claims_accuracy = len(self._joint.orders) > 1
        if missed.max() > _SECOND_PEAK or (claims_accuracy and missed.sum() > _INACCURATE):
            return (
                f"{refusal}: given the data it has several peaks far apart, and an integral about "
                "one would miss the others. Where classes shift it, make it the class's whole "
                "effect with a pm.Mixture distribution; where its sign is lost, make it positive."
            )
        gap = self.quadrature_gap(u)
        if gap > max(_INACCURATE, _GAP_TO_REFUSE * marginal.tolerance):
            return (
                f"{refusal}: at the estimate, the two finest quadrature rules differ by {gap:.2g} "
                "in log-likelihood. Its scale may have no finite estimate, as when each group is "
                "all zeros or all ones. Otherwise pass quadrature= to accept an approximation."
            )
        return None

    def cut_off(self, u: Array) -> str | None:
        integrand = self._joint.integrand
        if self._marginal is None or integrand is None or not integrand.has_constraint:
            return None
        doubt = self._marginal.integrate(u, own_data())[1].doubt[0]
        if self._joint.spec.quadrature is not None or not doubt > _AT_AN_EDGE:
            return None
        return (
            f"{list_names(self._hierarchy.continuous)} cannot be integrated out: the data's "
            "distribution allows only some of its values, as when a mean must be positive, and "
            "likely values reach that edge. Use a link that keeps the mean in range, such as exp, "
            "or give the effects a distribution that does."
        )

    def quadrature_gap(self, u: Array) -> float:
        if self._marginal is None:
            return 0.0
        return float(self._marginal.integrate(u, own_data())[1].gap[0])

    def notes(self, u: Array) -> tuple[str, ...]:
        """Say how each latent variable was removed, at the estimate ``u`` (1, p)."""
        hierarchy = self._hierarchy
        marginal = self._marginal
        notes = []
        if hierarchy.discrete:
            notes.append(f"Summed out exactly: {list_names(hierarchy.discrete)}.")
        if marginal is None:
            return tuple(notes)
        points = self._joint.orders[0]
        gap = 0.0
        if len(self._joint.orders) > 1:
            integral = marginal.integrate(u, own_data())[1]
            points = integral.points[0].max()
            gap = integral.gap[0]
        if marginal.joint.quadratic:
            method = "exactly, being Gaussian"
        elif self._joint.orders == (1,):
            method = "by the Laplace approximation"
        else:
            method = f"by adaptive Gauss-Hermite quadrature ({points} points)"
        notes.append(f"Integrated out {method}: {list_names(hierarchy.continuous)}.")
        correction = self._joint.spec.correction
        if correction is not None:
            notes.append(
                f"Its error was measured by Monte Carlo and removed, which moved the estimates by "
                f"up to {correction.moved:.1f} standard errors, and the log-likelihood by "
                f"{correction.level:.2f} ± {correction.level_error:.2f}."
            )
        if gap > _GAP_TO_MENTION * marginal.tolerance:
            notes.append(
                f"The last two quadrature rules differ by {gap:.2g} in log-likelihood. "
                "Set quadrature= higher, and see whether the estimates move."
            )
        return tuple(notes)

    def given_data(self, u: Array) -> TracedConditional:
        return TracedConditional(self._joint, self._marginal, self._data, u)

    @property
    def combinations(self) -> int:
        summation = self._hierarchy.summation
        return 1 if summation is None else len(summation.choices)

    def describe_joint(self, combination: int) -> list[Description]:
        spec = self._joint.spec
        hierarchy = self._hierarchy
        if any(observed.present is not None for observed in spec.observed):
            raise Untranslatable("partly missing rows beside latent variables")
        held = []
        if hierarchy.summation is not None:
            if not hierarchy.summation.is_by_row:
                raise Untranslatable("the steps of a chain whose density is one sum")
            choice = np.asarray(hierarchy.summation.choices[combination], int)
            held = [(v, np.asarray(choice[hierarchy.places[v.name]])) for v in hierarchy.discrete]
        joint = replace(
            spec,
            parameters=(*spec.parameters, *hierarchy.continuous),
            fixed=(*spec.fixed, *held),
            latents=(),
            priors=False,
        )
        with_densities = (*spec.latents, *spec.parameters) if spec.priors else spec.latents
        descriptions = [describe(joint)]
        descriptions += [describe_prior(joint, variable) for variable in with_densities]
        if spec.priors and spec.penalties:
            raise Untranslatable(f"the formula of {spec.penalties[0].name}")
        return descriptions

    @cached_property
    def _units(self) -> dict[str, Array]:
        return self._joint.units(self._outside)

    def group_totals(self, rows: Sequence[Mapping[str, Array]]) -> Array:
        terms = self._summed_out([self._by_step(each) for each in rows])
        priors = sum(x.sum() for name, x in terms.items() if name not in self._units)
        with_units = {name: x for name, x in terms.items() if name in self._units}
        return np.r_[_totals(with_units, self._units, self._rows), priors]

    def _by_step(self, rows: Mapping[str, Array]) -> Mapping[str, Array]:
        """Put the density of a series that was described whole in its last step."""
        spread = dict(rows)
        for observed in self._joint.spec.observed:
            name = observed.name
            if observed.is_series and rows[name].shape != self._units[name].shape:
                spread[name] = np.zeros(self._units[name].shape)
                spread[name][..., -1] = rows[name]
        return spread

    def _summed_out(self, rows: Sequence[Mapping[str, Array]]) -> Mapping[str, Array]:
        """Replace the terms that read a discrete latent by one term, their sum over its values."""
        hierarchy = self._hierarchy
        summation = hierarchy.summation
        if summation is None:
            return rows[0]
        groups = {term.name: units for term, units in zip(hierarchy.summed, summation.columns)}
        table = []
        for terms in rows:
            summed = {name: x for name, x in terms.items() if name in groups}
            table.append(_totals(summed, groups, summation.table.shape[1]))
        impossible = summation.spare | np.isnan(table)
        sums = summation.sums(np.where(impossible, -np.inf, table))
        others = {name: x for name, x in rows[0].items() if name not in groups}
        return others | {hierarchy.rows[-1].name: sums}


def _totals(rows: Mapping[str, Array], units: Mapping[str, Array], count: int) -> Array:
    total = np.zeros(count)
    for name, values in rows.items():
        each = np.broadcast_to(values, units[name].shape)
        total += np.bincount(units[name].ravel(), each.ravel(), count)
    return total
