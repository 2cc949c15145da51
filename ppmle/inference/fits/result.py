"""The result of ``ppmle.fit``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppmle.core.layout import Layout
from ppmle.core.status import NO_MAXIMUM, Status
from ppmle.errors import InferenceError, InputError
from ppmle.inference.analysis import curves, intervals, misspecification, uncertainty
from ppmle.inference.analysis.covariances import check_kind, covariance_root
from ppmle.inference.files import saving
from ppmle.inference.fits import effects
from ppmle.inference.fits.fitted import Elements, Fitted
from ppmle.inference.fits.reference import Reference
from ppmle.inference.fits.selection import Names, Selection, check_count, generator, read_names
from ppmle.inference.predictions import goodness, plotting, prediction, quantiles
from ppmle.inference.studies import bootstrapping
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.reader.reading import read_values
from ppmle.records.fit import Finding, FitRecord
from ppmle.report import page
from ppmle.report.draws import container, summarise
from ppmle.report.fit_text import fit_blocks


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A maximum-likelihood or MAP estimate, with its verdict.

    Attributes
    ----------
    reference
        The scipy cross-check, or None if it was skipped.
    """

    record: FitRecord
    reference: Reference | None = None
    fitted: Fitted | None = None
    # What was computed from the likelihood before saving, for a fit loaded without it.
    stored: Mapping[str, Any] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        """The worst status of any element."""
        return self.record.status

    @property
    def problems(self) -> tuple[Finding, ...]:
        """What keeps the fit from being regular, each with its ``names`` and its ``remedy``."""
        return self.record.problems

    @property
    def statuses(self) -> pd.Series:
        """The status of each element."""
        return pd.Series(
            list(map(Status.from_code, self.record.codes)), self.record.layout.labels, object
        )

    @property
    def loglik(self) -> float:
        """The log-likelihood, with its constants, and with no prior or Jacobian."""
        return self.record.loglik

    @property
    def logpost(self) -> float:
        """The log-likelihood plus the log priors, with no Jacobian."""
        if self.record.logpost is None:
            raise InferenceError("logpost needs a fit with priors=True.")
        return self.record.logpost

    @property
    def nobs(self) -> int | float:
        """The number of observations, or the sum of their weights."""
        return int(self.record.nobs) if float(self.record.nobs).is_integer() else self.record.nobs

    @property
    def df(self) -> int:
        """The number of free dimensions."""
        return self.record.df

    @property
    def aic(self) -> float:
        """2 df - 2 log L."""
        self.require_likelihood_fit("AIC")
        return 2 * self.df - 2 * self.loglik

    @property
    def bic(self) -> float:
        """df log n - 2 log L."""
        self.require_likelihood_fit("BIC")
        if not self.nobs:
            raise InferenceError(
                "BIC needs a number of observations, and a Potential of one value has none."
            )
        return self.df * float(np.log(self.nobs)) - 2 * self.loglik

    def require_likelihood_fit(self, what: str) -> None:
        """Raise unless this is a maximum-likelihood fit."""
        if self.record.logpost is not None:
            raise InferenceError(
                f"{what} needs a maximum-likelihood fit. Refit without priors=True."
            )

    def require_maximum(self, what: str) -> None:
        """Raise unless the fit reached a maximum, or a finite limit of one."""
        codes = self.record.codes[self.record.roles != "fixed"]
        if self.fitted is not None:
            hopeless = bool(self.fitted.solution.unbounded[0])
        else:
            hopeless = codes.size > 0 and bool((codes == NO_MAXIMUM).all())
        if hopeless or self.status is Status.failed:
            raise InferenceError(
                f"{what} has no meaning, as the fit's status is {self.status}. {self.problems[0]}"
            )

    def require_model(self, what: str) -> Fitted:
        """Return the maximum with its likelihood, which a fit loaded on its own lacks."""
        if self.fitted is None:
            raise InferenceError(
                f"{what} needs the model. Pass it to ppmle.load(path, model=model)."
            )
        return self.fitted

    @cached_property
    def _tabled(self) -> Elements:
        objective = (fitted := self.require_model("This")).objective
        return fitted.elements(objective.reported, objective.declared)

    @cached_property
    def per_row(self) -> tuple[Layout, Elements] | None:
        """The Deterministics that are too long for the tables, if there are any."""
        if self.fitted is None or not (variables := self.fitted.objective.per_row):
            return None
        return Layout.of(variables, self.fitted.objective.spec.coords), self.fitted.elements(
            variables
        )

    @property
    def estimates(self) -> xr.Dataset:
        """The parameters and the Deterministics, on the declared scale."""
        rows = self.stored.get("row estimates", {})
        if self.per_row is not None:
            rows = self.per_row[0].dataset(self.per_row[1].values)
        return self.record.layout.dataset(self.record.values).assign(rows)

    def select(self, var_names: Names = None) -> Selection:
        """Return some elements by name; by default, the tabled ones that were not fixed."""
        record, names = self.record, read_names(var_names)
        layout, values, codes, fixed = (
            record.layout,
            record.values,
            record.codes,
            record.roles == "fixed",
        )
        reported = {*layout.dims, *layout.labels}
        per_row = any(name not in reported for name in map(str, names or ())) and self.per_row
        if per_row:
            rows, elements = per_row
            layout = Layout(
                {**layout.dims, **rows.dims},
                {**layout.shapes, **rows.shapes},
                {**layout.coords, **rows.coords},
            )
            values, codes = np.r_[values, elements.values], np.r_[codes, elements.codes]
            fixed = np.r_[fixed, elements.known]
        at = np.flatnonzero(~fixed) if names is None else layout.select(names)
        return Selection(layout, at, values[at], codes[at], fixed[at], names, bool(per_row))

    @cached_property
    def _kept_roots(self) -> dict[str, tuple[np.ndarray, str]]:
        return {}

    def coordinate_root(self, kind: str, groups: Any = None) -> tuple[np.ndarray, str]:
        """Return a root of the covariance of the search's coordinates, and how it was found."""
        check_kind(kind, groups)
        if groups is not None or kind not in self._kept_roots:
            fitted = self.require_model(f"The {kind} covariance")
            self._kept_roots[kind] = covariance_root(fitted, kind, groups, self.record.seed)
        return self._kept_roots[kind] if groups is None else self._kept_roots.pop(kind)

    def carried_root(self, kind: str, groups: Any, *, per_row: bool = False) -> np.ndarray:
        """Return a root of the covariance of all the tabled elements, or of all the others."""
        check_kind(kind, groups)
        if kind == "hessian" and not per_row:
            return self.record.root
        elements = self.per_row[1] if per_row and self.per_row else None
        root = self.coordinate_root(kind, groups)[0]
        return self.require_model("This").carry(elements or self._tabled, root)

    def covariance_root(
        self, chosen: Selection, kind: str = "hessian", groups: Any = None
    ) -> np.ndarray:
        """Return R with RR' the covariance of some elements; a row is NaN where there is none."""
        parts = [
            self.carried_root(kind, groups, per_row=rows)
            for rows in (False, True)[: 1 + chosen.per_row]
        ]
        return np.vstack(parts)[chosen.positions]

    se = uncertainty.se
    cov = uncertainty.cov
    se_table = uncertainty.se_table
    confint = intervals.confint
    bootstrap = bootstrapping.bootstrap
    profile = curves.profile
    contour = curves.contour
    plot_profiles = curves.plot_profiles
    predict = prediction.predict
    quantile = quantiles.quantile
    information_test = misspecification.information_test
    residuals = goodness.residuals
    goodness_of_fit = goodness.goodness_of_fit
    plot = plotting.plot
    conditional_modes = effects.conditional_modes
    save = saving.save

    def maxima(self) -> pd.DataFrame:
        """Return the estimates and the height of this maximum, and of the lower ones found."""
        record = self.record
        table = pd.DataFrame([record.values, *record.other_values], columns=record.layout.labels)
        table.insert(0, "loglik", [record.loglik, *record.other_logliks], allow_duplicates=True)
        return table

    def _locate(self, point: Mapping[str, Any], what: str) -> tuple[Fitted, np.ndarray]:
        fitted = self.require_model(what)
        spec = fitted.objective.spec
        ignored = {v.name for v in spec.deterministics}
        given = (
            {k: v for k, v in point.items() if k not in ignored}
            if hasattr(point, "items")
            else point
        )
        values = read_values(given, [*spec.parameters, *(v for v, _ in spec.fixed)], "point")
        for variable, value in spec.fixed:
            if not np.array_equal(values.get(variable.name, value), value):
                raise InputError(
                    f"{variable.name} was fixed in this fit, so point cannot change it."
                )
        return fitted, fitted.objective.coordinates.from_point(values)[None]

    def loglik_at(self, point: Mapping[str, Any]) -> float:
        """Return the log-likelihood at a value for every parameter; -inf outside the support."""
        fitted, u = self._locate(point, "loglik_at")
        return float(fitted.objective.plain.value(u, fitted.problem.data_index)[0])

    def score_at(self, point: Mapping[str, Any]) -> xr.Dataset:
        """Return the gradient of the log-likelihood in the declared parameters.

        For a variable whose elements are tied together, such as a simplex, it is the part of the
        gradient that respects the tie. It is NaN outside the support, and for an integer.
        """
        fitted, u = self._locate(point, "score_at")
        objective, data_index = fitted.objective, fitted.problem.data_index
        score = objective.declared_scores(objective.plain, u, data_index)[0]
        return Layout.of(objective.spec.parameters, objective.spec.coords).dataset(score)

    def _draws(
        self, count: int, seed: int | None, var_names: Names = None
    ) -> tuple[np.ndarray, ...]:
        check_count(count, "draws", 2)
        chosen = self.select(self.record.layout.dims if var_names is None else var_names)
        root, rng = self.covariance_root(chosen), generator(seed, self.record.seed)
        sample = chosen.values + rng.standard_normal((count, root.shape[1])) @ root.T
        return np.array(chosen.labels, object), chosen.values, standard_errors(root), sample

    def to_arviz(self, draws: int = 10_000, *, seed: int | None = None) -> Any:
        """Return draws from the normal approximation, as the ``posterior`` of an ArviZ container.

        They are normal on the declared scale, so their mean and SD are the estimate and its
        standard error. An element with no standard error has NaN draws.
        """
        sample = self._draws(draws, seed)[-1]
        leading = {"chain": [0], "draw": np.arange(draws)}
        return container({"posterior": self.record.layout.dataset(sample[None], leading)})

    def summary(
        self, var_names: Names = None, *, draws: int = 10_000, seed: int | None = None
    ) -> pd.DataFrame:
        """Return each exact ``estimate`` and ``se``, beside ArviZ's summary of the draws."""
        labels, values, errors, sample = self._draws(draws, seed, var_names)
        table = summarise(pd.DataFrame(sample)).set_axis(list(labels))
        return table.assign(estimate=values, se=errors)[["estimate", "se", *table.columns]]

    def _blocks(self) -> list[page.Block]:
        check = self.reference
        return fit_blocks(
            self.record, None if check is None else check.message, check is None or check.agrees
        )

    def __repr__(self) -> str:
        return page.to_text(self._blocks())

    def _repr_html_(self) -> str:
        return page.to_html(self._blocks())
