"""Reads what a user gives as new data: values for containers, or a table of rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from ppmle.core.likelihood import Array
from ppmle.errors import InputError
from ppmle.reader.pytensor_ops import READ_OPS, op_name
from ppmle.reader.spec import Observed, Spec, Variable
from ppmle.reader.tracing import trace


@dataclass(frozen=True)
class NewData:
    """New values for the containers of ``spec``, from which the variable ``name`` is predicted.

    ``spec`` may be the model written again for these rows. ``index`` labels those of a table.
    ``advice`` is added to the message if the values turn out not to fit.
    """

    spec: Spec
    name: str
    values: Mapping[str, Any]
    index: pd.Index | None = None
    advice: str = ""

    @classmethod
    def read(
        cls, spec: Spec, name: str, data: Any, unfitted: Collection[TensorVariable] = ()
    ) -> "NewData":
        """Sort out what was given. The groups of the ``unfitted`` latents need not be named."""
        values = {} if data is None else _as_mapping(data)
        is_table = isinstance(data, pd.DataFrame)
        if is_table and not (len(data) and data.columns.is_unique):
            raise InputError("The new data need at least one row, and no two columns of one name.")
        if spec.design is not None and not is_table and not values:
            return cls(spec.design.own_rows(spec), name, {})
        if spec.design is not None and (is_table or values.keys().isdisjoint(spec.data)):
            table = data if is_table else _as_table(values)
            spec, values = spec.design.new_rows(spec, name, table, unfitted)
            return cls(spec, name, values, table.index)
        if not is_table:
            return cls(spec, name, values)._with_numbers_repeated()
        read = cls(spec, name, {}).containers
        named = {column: data[column].to_numpy() for column in read if column in data}
        if read and not named and not unfitted:
            raise InputError(f"No column of the new data is named for a pm.Data among {read}.")
        return cls(spec, name, named, data.index)

    @property
    def target(self) -> Observed | Variable:
        """The variable that is predicted."""
        spec = self.spec
        every: list[Observed | Variable] = [*spec.observed, *spec.parameters, *spec.deterministics]
        return next(each for each in every if each.name == self.name)

    @property
    def is_new(self) -> bool:
        """Whether any data were given."""
        return bool(self.values) or self.index is not None

    @property
    def containers(self) -> list[str]:
        """The names of the containers that the target depends on."""
        read = set(ancestors([self.target.rv]))
        return [name for name, container in self.spec.data.items() if container in read]

    def own_value(self, name: str) -> Array:
        """Return what a container holds in the model."""
        return _own_value(self.spec, name)

    def with_observed(self, observed: Observed) -> "NewData":
        """Return the same data, with another form of an observed target."""
        every = tuple(observed if x.name == self.name else x for x in self.spec.observed)
        return replace(self, spec=replace(self.spec, observed=every))

    def with_graph(self, rv: TensorVariable) -> "NewData":
        """Return the same data, with another graph for the target."""
        target = self.target
        spec = self.spec
        observed = tuple(replace(x, rv=rv) if x is target else x for x in spec.observed)
        derived = tuple(replace(x, rv=rv) if x is target else x for x in spec.deterministics)
        return replace(self, spec=replace(spec, observed=observed, deterministics=derived))

    def _with_numbers_repeated(self) -> "NewData":
        """Let one number stand for a container's every row: the new rows, or else the model's."""
        vectors = [x for x in self.values if x in self.spec.data and self.spec.data[x].ndim == 1]
        lengths = new_lengths(self.spec, self.values)
        repeated = {}
        for name in vectors:
            if np.isscalar(self.values[name]):
                own = len(self.own_value(name))
                repeated[name] = np.full(lengths.get(own, own), self.values[name])
        return replace(self, values={**self.values, **repeated})

    def mismatch(self, problem: object) -> InputError:
        """Return the error for values that do not fit the model, or each other."""
        left = [name for name in self.containers if name not in self.values]
        hint = f" None were given for {left}." if left else ""
        remedy = "Give new values for every pm.Data that has a value for each row."
        return InputError(f"{problem} {remedy}{hint} {self.advice}".strip())


def _as_mapping(data: Any) -> dict[Any, Any]:
    if not hasattr(data, "items"):
        raise InputError(
            "data must map names of pm.Data to values, or be a pandas DataFrame, but it is a "
            f"{type(data).__name__}."
        )
    return dict(data.items())


def _as_table(columns: Mapping[str, Any]) -> pd.DataFrame:
    is_one_row = all(np.isscalar(values) for values in columns.values())
    try:
        table = pd.DataFrame(columns, index=[0] if is_one_row else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"The new data do not form a table: {error}.") from None
    if not len(table):
        raise InputError("The new data need at least one row.")
    return table


def _own_value(spec: Spec, name: str) -> Array:
    return trace(name, spec.data[name], {})[0].value


def new_lengths(spec: Spec, values: Mapping[str, Any]) -> dict[int, int]:
    """Return the new length of each of the containers' axes that changes, by its old one."""
    lengths = {}
    for name in values.keys() & spec.data.keys():
        shape = np.asarray(values[name], object).shape
        for before, after in zip(_own_value(spec, name).shape, shape):
            if before != after:
                lengths[before] = after
    return lengths


def index_arrays(graph: TensorVariable, indexed: Collection[TensorVariable]) -> set[TensorVariable]:
    """Return the leaves of the indices with which a graph picks from functions of ``indexed``."""
    derived = set(indexed)
    indices = []
    for node in toposort([graph]):
        if op_name(node.op) in READ_OPS and node.inputs[0] in derived:
            indices += node.inputs[1:]
        if not derived.isdisjoint(node.inputs):
            derived.update(node.outputs)
    leaves = [x for x in ancestors(indices) if x.owner is None]
    return {x for x in leaves if isinstance(x, TensorVariable) and x.ndim}


def read_covariates(spec: Spec, data: Any) -> dict[str, Array]:
    """Check new values for ``pm.Data`` containers."""
    if data is None:
        return {}
    return {name: _read_covariate(spec, name, value) for name, value in _as_mapping(data).items()}


def _read_covariate(spec: Spec, name: str, given: Any) -> Array:
    if name not in spec.data:
        raise InputError(f"data names {name!r}, but the model's pm.Data are {list(spec.data)}.")
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"data[{name!r}] must be numbers.") from None
    own = _own_value(spec, name)
    if values.ndim != own.ndim or not values.size:
        raise InputError(
            f"data[{name!r}] has shape {values.shape}, unlike the model's {own.shape}."
        )
    if np.isnan(values).any():
        raise InputError(f"data[{name!r}] has a missing value.")
    if not spec.data[name].dtype.startswith("float") and (values % 1).any():
        raise InputError(f"data[{name!r}] must be whole numbers, as the model's are.")
    return values


def refuse_negative_indices(new: NewData, covariates: Mapping[str, Array]) -> None:
    """Pandas codes a level that it has not seen as -1, which would pick the last group."""
    negative = [name for name, values in covariates.items() if (values < 0).any()]
    if not negative:
        return
    free = [variable.rv for variable in (*new.spec.parameters, *new.spec.latents)]
    indices = index_arrays(new.target.rv, free)
    for name in negative:
        container = new.spec.data[name]
        is_index = container in indices and "int" in container.dtype
        if is_index and (new.own_value(name) >= 0).all():
            raise new.mismatch(f"data[{name!r}] is an index, and has a negative value.")
