"""A spec's ability to describe itself to other frameworks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppmle.core.likelihood import Array, Point
from ppmle.description.records import Description
from ppmle.reader.describing.description import (
    describe,
    describe_parameters,
    describe_prior,
    describe_whole,
)
from ppmle.reader.spec import Observed, Spec


@dataclass(frozen=True)
class SpecDescriber:
    """The ``Describer`` of a PyMC model."""

    spec: Spec

    def objective(self) -> Description:
        return describe(self.spec)

    def whole(self) -> Description:
        return describe_whole(self.spec)

    def joint_density(self) -> Callable[[Point], float]:
        from ppmle.reader.joint_density import joint_log_density

        return joint_log_density(self.spec)

    def parameters(self) -> Description:
        return describe_parameters(self.spec)

    def prior(self, name: str) -> Description:
        variable = next(each for each in self.spec.parameters if each.name == name)
        return describe_prior(self.spec, variable)

    def inputs(self) -> dict[str, Array]:
        spec = self.spec
        contents = {name: np.asarray(each.get_value()) for name, each in spec.data.items()}
        covariates = {name: x for name, x in contents.items() if x.dtype.kind in "biuf"}
        fixed = {variable.name: value for variable, value in spec.fixed}
        observed = {each.name: _as_declared(each) for each in spec.observed}
        return covariates | fixed | observed


def _as_declared(observed: Observed) -> Array:
    """Return the values with NaN for those that are missing, or as integers if they are counts."""
    if observed.missing and observed.weights is not None:
        return np.where((observed.weights > 0).T, observed.values.T, np.nan).T
    if observed.rv.dtype.startswith("float"):
        return observed.values
    return observed.values.astype(int)
