"""A spec's ability to give the distributions of its rows, for its own covariates or new ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.algebra.evaluation import Data, Expressions
from ppmle.algebra.node import Node
from ppmle.algebra.passes.elements import peel
from ppmle.algebra.program import evaluate
from ppmle.algebra.views import broadcast, flatten
from ppmle.core.abilities import PredictedRows, PredictedVariable, RowDistribution, RowEffects
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError, ModelError
from ppmle.reader.rows import moments, responses
from ppmle.reader.rows.distribution import TracedRows, known_with
from ppmle.reader.rows.expected_loglik import ExpectedLoglik, has_formula
from ppmle.reader.rows.new_data import NewData, read_covariates, refuse_negative_indices
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.terms import Known
from ppmle.reader.tracing import trace


class RowsWithMean(TracedRows):
    """The whole of ``RowDistribution``."""

    def mean(self, u: Array, basis: Array) -> tuple[Array, Array, Array]:
        return moments.mean(self, u, basis)

    def means(self, u: Array) -> Array:
        return moments.means(self, u)

    def censoring(self, u: Array) -> Array | None:
        if not responses.is_censored(self.observed):
            return None
        limits = [
            trace(self.observed.name, x, self.known)[0] for x in self.observed.rv.owner.inputs[1:]
        ]
        return np.array(evaluate([flatten(broadcast(x, self.shape)) for x in limits], {self.u: u}))


@dataclass(frozen=True)
class TracedRowModel:
    """The ``RowModel`` of a PyMC model. ``known`` has its variables as expressions in ``u``."""

    spec: Spec
    u: Node
    known: Known

    @property
    def coords(self) -> Mapping[str, Sequence[Any]]:
        return self.spec.coords

    def distribution(self, name: str, *, own_past: bool = False) -> RowDistribution:
        observed = next(each for each in self.spec.observed if each.name == name)
        return RowsWithMean(self, observed, own_past=own_past)

    def prediction(self, name: str, data: Any, *, uncensored: bool = False) -> PredictedRows:
        new = self._read(name, data)
        declared = new.target
        assert isinstance(declared, Observed)
        if new.values and declared.kept is not None:
            raise InferenceError(
                f"PyMC has tied {name} to the rows that were not missing. Drop the others "
                "from the model, or predict a Deterministic with var_name=."
            )
        is_counts = responses.counts_categories(declared)
        if is_counts:
            observed = responses.single_trial(declared)
        elif uncensored:
            observed = responses.without_censoring(declared)
        else:
            observed = responses.without_imputed_censoring(declared)
        if new.is_new:
            given = [container for key, container in new.spec.data.items() if key in new.values]
            observed = responses.without_own_limits(observed, given)
        with _as_mismatch(new):
            rows, effects = self._rows(new.with_observed(observed))
        if new.index is not None and rows.shape[:1] not in ((), (1,), (len(new.index),)):
            raise new.mismatch(
                f"{name} has {rows.shape[0]:,} rows, and the table {len(new.index):,}."
            )
        categories = responses.category_labels(self.spec, declared, rows.categories)
        return PredictedRows(rows, observed.dims, new.index, categories, is_counts, effects)

    def variable(self, name: str, data: Any, lower: Array) -> PredictedVariable:
        new = self._read(name, data)
        with _as_mismatch(new):
            node, u, effects = self._expression(new)
        inner, outer = peel(node, u, np.r_[lower, np.full(u.size - len(lower), -np.inf)])

        def inverse_link(flat: Array) -> Array:
            return outer(flat.reshape(len(flat), *inner.shape)).reshape(len(flat), -1)

        has_rows = new.index is not None and node.shape[:1] == (len(new.index),)
        return PredictedVariable(
            node.shape,
            new.target.dims,
            values=Expressions([node], u, Data({})),
            linear_predictor=Expressions([inner], u, Data({})),
            inverse_link=inverse_link,
            index=new.index if has_rows else None,
            effects=effects,
        )

    # What a model with latent variables does otherwise.

    def _read(self, name: str, data: Any) -> NewData:
        return NewData.read(self.spec, name, data)

    def _rows(self, new: NewData) -> tuple[RowDistribution, RowEffects | None]:
        assert isinstance(new.target, Observed)
        scope = TracedRowModel(new.spec, self.u, self.known)
        return RowsWithMean(scope, new.target, checked_covariates(new)), None

    def _expression(self, new: NewData) -> tuple[Node, Node, RowEffects | None]:
        """Return the target as an expression, and the symbol for its coordinates."""
        known = known_with(TracedRowModel(new.spec, self.u, self.known), checked_covariates(new))
        return trace(new.name, new.target.rv, known)[0], self.u, None

    def information(self, u: Array, basis: Array) -> Array:
        """Return the expected information (B, k, k) along ``basis``; NaN if it is not known."""
        total = np.zeros((len(u), basis.shape[-1], basis.shape[-1]))
        for observed in self.spec.observed:
            total += self._information_of(observed, u, basis)
        return total

    def _information_of(self, observed: Observed, u: Array, basis: Array) -> Array | float:
        if observed.is_series:  # the past is random too, so it must be simulated
            return np.nan
        if observed.present is not None:  # the closed forms are for whole rows
            return np.nan
        if has_formula(observed):
            expected = ExpectedLoglik(observed, known_with(self, {}), self.u)
            return expected.information(u, basis, observed.frequencies.reshape(1, -1))
        try:
            return moments.information(TracedRows(self, observed), u, basis)
        except InferenceError:  # its rows are not single numbers
            return np.nan


def checked_covariates(new: NewData) -> dict[str, Array]:
    """Return the new values of the containers as arrays, or say what is wrong with them."""
    covariates = read_covariates(new.spec, new.values)
    refuse_negative_indices(new, covariates)
    return covariates


@contextmanager
def _as_mismatch(new: NewData) -> Iterator[None]:
    """The model was traced with its own data, so what fails now is the fault of the new."""
    try:
        yield
    except ModelError as error:
        raise new.mismatch(error) from None
