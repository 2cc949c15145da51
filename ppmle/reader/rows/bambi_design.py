"""A Bambi model's distribution for a table of new rows.

Bambi builds its data into the graph as constants, so no container can be refilled. Instead each
linear predictor is written again from the model's own coefficients, and is handed to the family's
own link and distribution.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.gp.hsgp_approx import calc_eigenvalues
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.core.likelihood import Array
from ppmle.errors import InputError
from ppmle.reader.compat import no_compiler
from ppmle.reader.rows.bambi_columns import FormulaColumn, complete_columns, term_matrix
from ppmle.reader.rows.loosening import with_placeholders
from ppmle.reader.rows.new_data import NewData
from ppmle.reader.spec import Spec

Graphs = Mapping[str, TensorVariable]  # the model's variables, by name

_ROWS = "the new rows"  # a container that says only how many there are
_NEW_GROUP = 'For a group that was not fitted, pass effects="new" or effects="zero".'


def _label(term: Any) -> str:
    return term.alias or term.name


def _columns(term: Any, own: pd.DataFrame, *, grouping: bool = False) -> tuple[FormulaColumn, ...]:
    components = getattr(term, "components", ())  # an intercept has none
    return tuple(FormulaColumn.of(each, own, grouping=grouping) for each in components)


@dataclass(frozen=True)
class _LinearTerm:
    """Columns times coefficients. An offset has no ``name``; a group-specific term has a factor."""

    name: str | None
    columns: tuple[FormulaColumn, ...]
    factor: tuple[FormulaColumn, ...] = ()

    def value(
        self, graphs: Graphs, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> TensorVariable:
        """Return its part (rows, r) of the predictor, where r is one but for a category."""
        matrix = term_matrix(self.columns, table)
        if self.name is None:
            return pt.as_tensor(matrix)
        coefficients = graphs[self.name]
        if not self.factor:
            return pt.dot(matrix, coefficients.reshape((matrix.shape[1], -1)))
        group = np.zeros(len(table), int)
        if set(ancestors([coefficients])).isdisjoint(unfitted):
            for column in self.factor:
                assert column.levels is not None
                group = group * len(column.levels) + column.codes(table, _NEW_GROUP)
        by_group = coefficients.reshape((coefficients.shape[0], matrix.shape[1], -1))
        return (by_group[group] * matrix[:, :, None]).sum(1)


@dataclass(frozen=True)
class _SmoothTerm:
    """An HSGP: sines on a box, for each level of its ``by``.

    An input lies at (x - centre) / unit, within ± ``half_width``. The arrays are (levels, inputs).
    """

    name: str
    inputs: FormulaColumn
    centre: Array
    unit: float
    half_width: Array
    counts: tuple[int, ...]
    drop_first: bool

    @classmethod
    def of(cls, term: Any, own: pd.DataFrame) -> "_SmoothTerm":
        level = np.zeros(len(own), int) if term.by is None else term.by
        by_level = [term.data[level == k] for k in range(term.groups_n)]
        return cls(
            _label(term),
            FormulaColumn.of(term.term.components[0], own),
            centre=np.array([(x.min(0) + x.max(0)) / 2 for x in by_level]),
            unit=float(term.maximum_distance) if term.scale_predictors else 1.0,
            half_width=np.array(term.L, float),
            counts=tuple(term.m),
            drop_first=term.drop_first,
        )

    def value(self, graphs: Graphs, table: pd.DataFrame) -> TensorVariable:
        """Return its part (rows, r) of the predictor."""
        levels, inputs = self.centre.shape
        given = self.inputs.matrix(table)
        level = given[:, -1].astype(int) if given.shape[1] > inputs else np.zeros(len(table), int)
        if (level < 0).any():
            raise InputError(f"The by= of {self.name} has a level that the model's data did not.")
        x = (given[:, :inputs] - self.centre[level]) / self.unit
        half_width = self.half_width[level]
        if (np.abs(x) > half_width).any():
            raise InputError(
                f"A new row lies beyond the boundary of {self.name}. Refit with a larger c or L."
            )
        frequencies = np.sqrt([calc_eigenvalues(each, self.counts) for each in self.half_width])
        sines = np.sin(frequencies[level] * (x + half_width)[:, None])
        basis = (sines / np.sqrt(half_width)[:, None]).prod(-1)[:, int(self.drop_first) :]
        matrix = (basis[:, :, None] * np.eye(levels)[level][:, None]).reshape(len(table), -1)
        return pt.dot(matrix, graphs[f"{self.name}_weights"].reshape((matrix.shape[1], -1)))


@dataclass(frozen=True)
class _LinkedParameter:
    """A parameter of the family that has a formula. ``name`` is that of its Deterministic."""

    name: str
    linear: tuple[_LinearTerm, ...]
    smooth: tuple[_SmoothTerm, ...]
    inverse_link: Callable[[TensorVariable], TensorVariable]

    @classmethod
    def of(cls, component: Any, inverse_link: Callable[..., Any]) -> "_LinkedParameter":
        design = component.design
        matrices = [each for each in (design.common, design.group) if each is not None]
        own = matrices[0].data if matrices else pd.DataFrame()
        linear = [
            _LinearTerm(_label(t), _columns(t.term, own)) for t in component.common_terms.values()
        ]
        if component.intercept_term is not None:
            linear.append(_LinearTerm(_label(component.intercept_term), ()))
        linear += [
            _LinearTerm(None, _columns(t.term, own)) for t in component.offset_terms.values()
        ]
        for term in component.group_specific_terms.values():
            factor = _columns(term.term.factor, own, grouping=True)
            linear.append(_LinearTerm(_label(term), _columns(term.term.expr, own), factor))
        smooth = tuple(_SmoothTerm.of(term, own) for term in component.hsgp_terms.values())
        return cls(_label(component), tuple(linear), smooth, inverse_link)


@dataclass(frozen=True)
class _BambiResponse:
    """How the family's parameters make the response's distribution.

    Attributes
    ----------
    to_predictor, to_arguments
        The family's own changes to the main predictor, and to the distribution's arguments.
    width
        The number of columns in the response's data; 0 if it is a vector.
    trials
        A binomial's number of trials, or the name of its column.
    limits
        The truncation that all rows share. As in the catalogue, no other applies to new rows.
    is_by_row
        Whether the model's own rows are censored or weighted, which further values are not.
    """

    distribution: Any
    to_predictor: Callable[..., TensorVariable] | None
    to_arguments: Callable[..., dict[str, Any]] | None
    width: int
    trials: str | float | None
    limits: dict[str, float]
    is_by_row: bool

    @classmethod
    def of(cls, term: Any, family: Any) -> "_BambiResponse":
        from bambi.backend.utils import get_distribution_from_likelihood

        data = np.asarray(term.data)
        limits = {}
        if term.is_truncated or term.is_constrained:
            for side, limit in zip(("lower", "upper"), data.T[1:]):
                if np.isfinite(limit[0]) and (limit == limit[0]).all():
                    limits[side] = float(limit[0])
        trials = None
        component = term.term.components[0]
        if component.kind == "proportion":
            is_constant = component._intermediate_data.trials_type == "constant"
            trials = float(data[0, 1]) if is_constant else str(component.call.args[1])
        return cls(
            get_distribution_from_likelihood(family.likelihood),
            getattr(family, "transform_backend_eta", None),
            getattr(family, "transform_backend_kwargs", None),
            width=data.shape[1] if data.ndim > 1 else 0,
            trials=trials,
            limits=limits,
            is_by_row=term.is_censored or term.is_weighted,
        )

    def stand_in(self, table: pd.DataFrame) -> Array:
        """Return data from which the family reads only the rows' number, and their trials."""
        data = np.ones((len(table), self.width) if self.width else len(table))
        if isinstance(self.trials, str):
            column = complete_columns(table, [self.trials], "the number of trials").iloc[:, 0]
            trials = pd.to_numeric(column, errors="coerce").to_numpy(float)
            if not (np.isfinite(trials) & (trials >= 0) & (trials == trials.round())).all():
                raise InputError(f"The trials in {self.trials!r} must be whole numbers.")
            data[:, 1] = trials
        elif self.trials is not None:
            data[:, 1] = self.trials
        return data

    def rv(self, parameters: Mapping[str, Any], stand_in: Array) -> TensorVariable:
        """Return the response as a random variable."""
        arguments = {**parameters, "observed": stand_in}
        with no_compiler(), pm.Model(model=None):
            if self.to_arguments is not None:
                arguments = self.to_arguments(arguments)
            del arguments["observed"]
            if hasattr(self.distribution, "dist"):
                rv = self.distribution.dist(**arguments)
            else:  # a user's own likelihood may be a function that only declares a variable
                rv = self.distribution("response", **arguments)
            return pm.Truncated.dist(rv, **self.limits) if self.limits else rv


@dataclass(frozen=True)
class BambiDesign:
    """The ``TableDesign`` of a Bambi model.

    ``linked`` and ``constant`` hold the family's parameters, of which ``parent`` is the main one.
    A constant one is a number, or the name of a variable.
    """

    name: str
    response: _BambiResponse
    linked: dict[str, _LinkedParameter]
    constant: dict[str, str | float]
    parent: str
    categories: tuple[Hashable, ...]
    has_vector_predictor: bool

    @classmethod
    def of(cls, model: Any) -> "BambiDesign":
        """Copy what is needed from a built model."""
        from bambi.backend.utils import get_linkinv
        from bambi.families.multivariate import MultivariateFamily
        from bambi.families.univariate import Categorical

        backend = model.backend
        family = model.family
        term = getattr(model, "response_term", None) or model.response_component.term
        linked = {
            name: _LinkedParameter.of(x.component, get_linkinv(family.link[name], backend.INVLINKS))
            for name, x in backend.distributional_components.items()
        }
        return cls(
            _label(term),
            _BambiResponse.of(term, family),
            linked,
            {
                k: getattr(x.output, "name", x.output)
                for k, x in backend.constant_components.items()
            },
            family.likelihood.parent,
            categories=tuple(() if term.levels is None else term.levels),
            has_vector_predictor=isinstance(family, MultivariateFamily | Categorical),
        )

    def own_rows(self, spec: Spec) -> Spec:
        if not self.response.is_by_row:
            return spec
        graphs = _graphs(spec)
        parameters = {name: graphs[each.name] for name, each in self.linked.items()}
        rv = self.response.rv(self._constants(graphs) | parameters, spec.observed[0].values)
        return self._with_graphs(spec, {self.name: rv})

    def new_rows(
        self, spec: Spec, name: str, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> tuple[Spec, dict[str, Any]]:
        graphs = _graphs(spec)
        read = set(ancestors([NewData(spec, name, {}).target.rv]))
        new = {}
        for key, each in self.linked.items():
            if name == self.name or graphs[each.name] in read:
                new[each.name] = self._parameter(key, graphs, table, unfitted)
            for term in each.smooth:
                if graphs[term.name] in read:
                    new[term.name] = self._as_predictor(term.value(graphs, table))
        if name == self.name:
            parameters = {key: new[each.name] for key, each in self.linked.items()}
            stand_in = self.response.stand_in(table)
            new[name] = self.response.rv(self._constants(graphs) | parameters, stand_in)
        elif new and name not in new:  # a user's own function of these
            replacements = {graphs[label]: graph for label, graph in new.items()}
            free = [variable.rv for variable in (*spec.parameters, *spec.latents)]
            new[name] = with_placeholders(graphs[name], replacements, free)
        rows = np.zeros(len(table))
        spec = replace(spec, data=spec.data | {_ROWS: pt.as_tensor(rows)})
        return self._with_graphs(spec, new), {_ROWS: rows}

    def _parameter(
        self, key: str, graphs: Graphs, table: pd.DataFrame, unfitted: Collection[TensorVariable]
    ) -> TensorVariable:
        linked = self.linked[key]
        parts = [term.value(graphs, table, unfitted) for term in linked.linear]
        parts += [term.value(graphs, table) for term in linked.smooth]
        predictor = self._as_predictor(sum(parts, pt.zeros((len(table), 1))))
        if key == self.parent and self.response.to_predictor is not None:
            others = self._constants(graphs) | {"observed": np.zeros(len(table))}
            predictor = self.response.to_predictor(predictor, others)
        return linked.inverse_link(predictor)

    def _as_predictor(self, columns: TensorVariable) -> TensorVariable:
        return columns if self.has_vector_predictor else columns[:, 0]

    def _constants(self, graphs: Graphs) -> dict[str, Any]:
        return {k: graphs[x] if isinstance(x, str) else x for k, x in self.constant.items()}

    @staticmethod
    def _with_graphs(spec: Spec, new: Graphs) -> Spec:
        return replace(
            spec,
            observed=tuple(replace(x, rv=new.get(x.name, x.rv)) for x in spec.observed),
            deterministics=tuple(replace(x, rv=new.get(x.name, x.rv)) for x in spec.deterministics),
        )


def _graphs(spec: Spec) -> Graphs:
    fixed = [variable for variable, _ in spec.fixed]
    every = (*spec.parameters, *fixed, *spec.latents, *spec.deterministics)
    return {variable.name: variable.rv for variable in every}
