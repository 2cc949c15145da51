"""A model as an importer describes it, and the builder that makes it a ``pm.Model``.

A draft's graphs read placeholders. The builder declares each variable once all that it reads has
been declared, and puts it in its placeholder's place.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

from ppmle.reader.marks import mark


@dataclass(frozen=True)
class Law:
    """A PyMC distribution with its keywords: tensors, settings, other laws, or lists of those."""

    family: Any
    keywords: Mapping[str, Any] = field(default_factory=dict)
    positional: tuple[Any, ...] = ()

    def tensors(self) -> Iterator[TensorVariable]:
        """Yield every graph that the distribution reads."""
        yield from _tensors([*self.positional, *self.keywords.values()])

    def replaced(self, tensors: Mapping[Any, Any]) -> "Law":
        """Return the same law with other tensors for its own."""

        def swapped(x: Any) -> Any:
            if isinstance(x, list):
                return [swapped(each) for each in x]
            if isinstance(x, Law):
                return x.replaced(tensors)
            return tensors[x] if isinstance(x, Variable) else x

        keywords = {key: swapped(x) for key, x in self.keywords.items()}
        return Law(self.family, keywords, tuple(map(swapped, self.positional)))

    def distribution(self, copy: Callable[[Any], Any] = lambda x: x) -> TensorVariable:
        """Return it as a variable of no model."""
        positional, keywords = self.arguments(copy)
        return self.family.dist(*positional, **keywords)

    def arguments(self, copy: Callable[[Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return what to call the family with, given the function that fills in placeholders."""

        def made(x: Any) -> Any:
            if isinstance(x, list):
                return [made(each) for each in x]
            if isinstance(x, Law):
                return x.distribution(copy)
            return copy(x) if isinstance(x, Variable) else x

        return made(list(self.positional)), {key: made(x) for key, x in self.keywords.items()}


def _tensors(x: Any) -> Iterator[TensorVariable]:
    if isinstance(x, list):
        for each in x:
            yield from _tensors(each)
    elif isinstance(x, Law):
        yield from x.tensors()
    elif isinstance(x, Variable):
        yield x


@dataclass(frozen=True)
class DraftVariable:
    """A random variable.

    Attributes
    ----------
    placeholder
        What stands for it in the draft's graphs, if anything does.
    options
        Keywords for the declaration alone, such as ``observed``, ``shape`` or ``initval``.
    marks
        What ppmle could not tell from the graph: see ``reader/marks.py``.
    """

    name: str
    law: Law
    placeholder: TensorVariable | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    marks: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DraftData:
    """Data, which become a ``pm.Data`` if new values can take their place, and else stay hidden."""

    name: str
    placeholder: TensorVariable
    values: np.ndarray
    is_replaceable: bool = True


@dataclass
class Draft:
    """All of a model. A Potential's role is "likelihood", "prior", or None if it is in doubt.

    ``nobs`` is the number of observations in the Potentials, where their rows do not tell it.
    """

    data: list[DraftData] = field(default_factory=list)
    variables: list[DraftVariable] = field(default_factory=list)
    potentials: dict[str, tuple[TensorVariable, str | None]] = field(default_factory=dict)
    deterministics: dict[str, TensorVariable] = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)
    dims: dict[str, tuple[str | None, ...]] = field(default_factory=dict)
    nobs: int | None = None

    def unused_name(self, name: str) -> str:
        """Return the name, with a number if a variable or a Potential already has it."""
        taken = {variable.name for variable in self.variables}
        taken |= {*self.potentials, *self.deterministics}
        numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
        return name if name not in taken else next(x for x in numbered if x not in taken)

    def add_potential(self, name: str, tensor: TensorVariable, role: str | None) -> None:
        self.potentials[self.unused_name(name)] = (tensor, role)


def descendants(name: str, parents: Mapping[str, frozenset[str]]) -> frozenset[str]:
    """Return a variable with all those whose declarations read it, at any remove."""
    found = frozenset([name])
    while more := {child for child, own in parents.items() if own & found} - found:
        found |= more
    return found


class Substitution:
    """Copies graphs with some variables replaced. What two graphs share, their copies share."""

    def __init__(self, replacements: Mapping[Variable, Variable]) -> None:
        self.copies = dict(replacements)

    def __call__(self, graph: Variable) -> Variable:
        copies = self.copies
        for node in [] if graph in copies else toposort([graph], blockers=copies):
            inputs = [copies.get(x, x) for x in node.inputs]
            outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
            for old, new in zip(node.outputs, outputs):
                copies.setdefault(old, new)
        return copies.get(graph, graph)


def build(draft: Draft) -> pm.Model:
    """Return the model that a draft describes."""
    reads = {variable.name: _inputs(_graphs(variable)) for variable in draft.variables}
    others = [*draft.deterministics.values(), *(x for x, _ in draft.potentials.values())]
    used = _inputs(others).union(*reads.values())
    taken = {*reads, *draft.deterministics, *draft.potentials, *draft.coords}
    copy = Substitution({})
    with pm.Model(coords=draft.coords, model=None) as model:
        for data in draft.data:
            if data.placeholder not in used:
                continue
            if data.is_replaceable and data.name not in taken and not _has_gaps(data.values):
                made = pm.Data(data.name, data.values, dims=draft.dims.get(data.name))
            else:
                made = pytensor.shared(data.values)  # a constant's type would state its lengths
            copy.copies[data.placeholder] = made.astype(data.placeholder.dtype)
        for variable in _in_order(draft.variables, reads):
            rv = _declare(variable, draft.dims.get(variable.name), copy)
            if variable.placeholder is not None:
                own = variable.placeholder.type
                copy.copies[variable.placeholder] = own.filter_variable(rv.astype(own.dtype))
        for name, tensor in draft.deterministics.items():
            pm.Deterministic(name, copy(tensor), dims=draft.dims.get(name))
        for name, (tensor, role) in draft.potentials.items():
            mark(pm.Potential(name, copy(tensor).copy()), role=role or "doubtful", nobs=draft.nobs)
    return model


def _has_gaps(values: np.ndarray) -> bool:
    return bool(np.isnan(values).any())  # which pm.Data refuses


def _graphs(variable: DraftVariable) -> list[TensorVariable]:
    return [*variable.law.tensors(), *_tensors(list(variable.options.values()))]


def _inputs(graphs: list[TensorVariable]) -> set[Variable]:
    return {x for x in ancestors(graphs) if x.owner is None}


def _in_order(
    variables: list[DraftVariable], reads: Mapping[str, set[Variable]]
) -> Iterator[DraftVariable]:
    """Yield the variables as they were listed, but each after those that it reads."""
    by_name = {variable.name: variable for variable in variables}
    parents = {
        name: [other.name for other in variables if other.placeholder in reads[name]]
        for name in by_name
    }
    sorter = TopologicalSorter(parents)
    sorter.prepare()
    ready: set[str] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        first = next(name for name in by_name if name in ready)
        ready.remove(first)
        sorter.done(first)
        yield by_name[first]


def _declare(variable: DraftVariable, dims: Any, copy: Substitution) -> TensorVariable:
    positional, keywords = variable.law.arguments(copy)
    _, options = Law(None, variable.options).arguments(copy)
    rv = variable.law.family(variable.name, *positional, **keywords, **options, dims=dims)
    mark(rv, **variable.marks)
    return rv
