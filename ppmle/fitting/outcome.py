"""A finished fit: its record, and its maximum for as long as the model is at hand."""

from dataclasses import dataclass

from ppmle.core.arguments import VarNames, read_names
from ppmle.core.flat_design import FlatDesign
from ppmle.core.likelihood import Array
from ppmle.core.options import FIRTH
from ppmle.core.status import NO_MAXIMUM, Status
from ppmle.errors import InferenceError
from ppmle.fitting.maximum import Maximum
from ppmle.fitting.selection import Elements, Selection
from ppmle.numerics.verdict.elements import standard_errors
from ppmle.records.fit import CrossCheck, FitRecord


def recorded_elements(record: FitRecord) -> Elements:
    """Return the reported elements of a fit's record."""
    return Elements(record.layout, record.values, record.codes, record.roles == "fixed")


def recorded_errors(record: FitRecord) -> Array:
    """Return their default standard errors."""
    return standard_errors(record.root) if record.errors is None else record.errors


@dataclass(frozen=True, eq=False)
class FitOutcome:
    """What an analysis takes if it can also serve a fit that was loaded without its model.

    Wald intervals and the comparison of two heights need only the record. All else asks for the
    ``Maximum``. In each method, ``what`` names the analysis, to begin a refusal with.
    """

    record: FitRecord
    cross_check: CrossCheck | None = None
    maximum: Maximum | None = None
    saved_design: FlatDesign | None = None

    @property
    def flat_design(self) -> FlatDesign | None:
        """How the variables that are integrated out under flat priors enter, if there are any."""
        return self.saved_design if self.maximum is None else self.maximum.model.flat_design

    def select(self, var_names: VarNames = None) -> Selection:
        """Return some elements by name; by default, the reported ones that were not fixed."""
        if self.maximum is not None:
            return self.maximum.select(var_names)
        return recorded_elements(self.record).select(read_names(var_names))

    def require_no_priors(self, what: str) -> None:
        """Raise unless this is a maximum-likelihood fit."""
        if self.record.logpost is not None:
            raise InferenceError(
                f"{what} needs a maximum-likelihood fit. Refit without priors=True."
            )

    def require_unadjusted(self, what: str) -> None:
        """Raise for Firth's estimate, at which the likelihood is not at its maximum."""
        if self.record.estimator == FIRTH:
            raise InferenceError(
                f"{what} needs the maximum of the likelihood, and Firth's estimate is not there. "
                'Refit with estimator="ml", or state a hypothesis, as in wald_test(fit, "beta").'
            )

    def require_success(self, what: str) -> None:
        """Raise unless the fit reached a maximum, or a finite limit of one."""
        record = self.record
        if self.maximum is None:
            codes = record.codes[record.roles != "fixed"]
            unbounded = codes.size > 0 and bool((codes == NO_MAXIMUM).all())
        else:
            unbounded = bool(self.maximum.solution.unbounded[0])
        if unbounded or record.status is Status.failed:
            raise InferenceError(
                f"{what} has no meaning, as the fit's status is {record.status}. "
                f"{record.problems[0]}"
            )

    def require_model(self, what: str) -> Maximum:
        """Return where the search ended, with the model, which a fit loaded on its own lacks."""
        if self.maximum is None:
            raise InferenceError(
                f"{what} needs the model. Pass it to ppmle.load(path, model=model)."
            )
        return self.maximum

    def require_maximum(self, what: str) -> Maximum:
        """Return the maximum of a fit that reached one, with its model."""
        self.require_success(what)
        return self.require_model(what)
