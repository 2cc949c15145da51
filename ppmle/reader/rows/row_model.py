"""A spec's ability to give the distributions of its rows, for its own covariates or new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Constant

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node
from ppmle.algebra.passes.elements import peel
from ppmle.core.abilities import PredictedVariable, RowDistribution
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.rows import closed_forms, moments
from ppmle.reader.rows.distribution import TracedRows, known_with
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


class _RowsWithMean(TracedRows):
    """The whole of ``RowDistribution``."""

    def mean(self, u: Array, basis: Array) -> tuple[Array, Array, Array]:
        return moments.mean(self, u, basis)


@dataclass(frozen=True)
class TracedRowModel:
    """The ``RowModel`` of a PyMC model. ``known`` has its variables as expressions in ``u``."""

    spec: Spec
    u: Node
    known: Known

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return self.spec.coords

    def _observed(self, name: str) -> Observed:
        return next(each for each in self.spec.observed if each.name == name)

    def distribution(self, name: str, *, own_past: bool = False) -> RowDistribution:
        return _RowsWithMean(self, self._observed(name), own_past=own_past)

    def prediction(self, name: str, data: Any) -> RowDistribution:
        observed = _without_imputed_censoring(self._observed(name))
        covariates = read_covariates(self.spec, data)
        if covariates and observed.kept is not None:
            raise InferenceError(
                f"PyMC has tied {name} to the rows that were not missing. Drop the others "
                "from the model, or predict a Deterministic with var_name=."
            )
        try:
            return _RowsWithMean(self, observed, covariates)
        except ModelError as error:
            raise _mismatch(error) from None

    def variable(self, name: str, data: Any, lower: Array) -> PredictedVariable:
        spec = self.spec
        variable = next(v for v in (*spec.parameters, *spec.deterministics) if v.name == name)
        known = known_with(self, read_covariates(spec, data))
        try:
            node = trace(name, variable.rv, known)[0]
        except ModelError as error:
            raise _mismatch(error) from None
        inner, outer = peel(node, self.u, lower)

        def inverse_link(flat: Array) -> Array:
            return outer(flat.reshape(len(flat), *inner.shape)).reshape(len(flat), -1)

        return PredictedVariable(
            node.shape,
            variable.dims,
            values=Expressions([node], self.u, Data({})),
            linear_predictor=Expressions([inner], self.u, Data({})),
            inverse_link=inverse_link,
        )

    def information(self, u: Array, basis: Array) -> Array:
        """Return the expected information (B, k, k) along ``basis``; NaN if it is not known."""
        total = np.zeros((len(u), basis.shape[-1], basis.shape[-1]))
        for observed in self.spec.observed:
            total += self._information_of(observed, u, basis)
        return total

    def _information_of(self, observed: Observed, u: Array, basis: Array) -> Array | float:
        if observed.is_series:  # the past is random too, so it must be simulated
            return np.nan
        found = closed_forms.information(observed, known_with(self, {}), self.u, u, basis)
        if found is not None:
            return found
        try:
            return moments.information(TracedRows(self, observed), u, basis)
        except InferenceError:  # its rows are not single numbers
            return np.nan


def _without_imputed_censoring(observed: Observed) -> Observed:
    """Drop the upper limits that the catalogue makes up, for the rows whose event was seen."""
    rv = observed.rv
    if not getattr(rv.tag, "censoring_is_imputed", False) or op_name(rv.owner.op) != "CensoredRV":
        return observed
    base, lower, _ = rv.owner.inputs
    is_uncensored = isinstance(lower, Constant) and (lower.data == -np.inf).all()
    return replace(observed, rv=base if is_uncensored else pm.Censored.dist(base, lower, None))


def _mismatch(error: ModelError) -> InputError:
    return InputError(f"{error} Give new values for every pm.Data that has a value for each row.")


def read_covariates(spec: Spec, data: Any) -> dict[str, Array]:
    """Check new values for ``pm.Data`` containers."""
    if data is None:
        return {}
    if not hasattr(data, "items"):
        raise InputError(
            f"data must map names of pm.Data to values, not be a {type(data).__name__}."
        )
    return {name: _read_covariate(spec, name, value) for name, value in data.items()}


def _read_covariate(spec: Spec, name: str, given: Any) -> Array:
    if name not in spec.data:
        raise InputError(
            f"data names {name!r}, but the model's pm.Data are {list(spec.data)}. For a "
            "regression from ppmle.models, pass ppmle.models.new_data(model, table)."
        )
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"data[{name!r}] must be numbers.") from None
    container = spec.data[name]
    own = trace(name, container, {})[0]
    if values.ndim != own.ndim or not values.size:
        raise InputError(
            f"data[{name!r}] has shape {values.shape}, unlike the model's {own.shape}."
        )
    if np.isnan(values).any():
        raise InputError(f"data[{name!r}] has a missing value.")
    if not container.dtype.startswith("float") and (values % 1).any():
        raise InputError(f"data[{name!r}] must be whole numbers, as the model's are.")
    return values
