"""Further Deterministics for a spec, from a user's functions of its variables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import symbol
from ppmle.core.arguments import name_of
from ppmle.core.layout import Layout
from ppmle.core.wording import listed
from ppmle.errors import InputError, PpmleError
from ppmle.reader.copying import copy_graphs
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Spec, Variable
from ppmle.reader.terms import constants
from ppmle.reader.tracing import trace
from ppmle.reader.tracing.tracer import is_random

Dims = tuple[str | None, ...]


def labelled_variables(spec: Spec) -> list[Variable]:
    """Return the variables whose elements have labels."""
    fixed = [variable for variable, _ in spec.fixed]
    return [*spec.parameters, *fixed, *spec.latents, *spec.deterministics]


def named_tensors(spec: Spec) -> dict[str, TensorVariable]:
    """Return all that a function may read, by name."""
    variables = {variable.name: variable.rv for variable in labelled_variables(spec)}
    return variables | {observed.name: observed.rv for observed in spec.observed} | spec.data


class _Tensors(Mapping[str, TensorVariable]):
    """The ``p`` of a user's function, which also gives single elements by their labels."""

    def __init__(self, spec: Spec, reader: str) -> None:
        self._spec = spec
        self._tensors = named_tensors(spec)
        self._reader = reader

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __contains__(self, key: object) -> bool:
        return key in self._tensors

    def __getitem__(self, key: Any) -> TensorVariable:
        name = name_of(key)
        if name in self._tensors:
            return self._tensors[name]
        what = f"The function for {self._reader}"
        if name in self._spec.dropped:
            raise InputError(
                f"{what} reads {name}, which has no estimate, as the likelihood does not depend "
                "on it."
            )
        layout = Layout.of(labelled_variables(self._spec), self._spec.coords)
        owner = layout.owner_of(name)
        if owner is None:
            raise InputError(f"{what} names {name!r}, but the variables are {', '.join(self)}.")
        index = layout.subset([owner]).index_in(owner, name, what)
        place = np.unravel_index(index, layout.shapes[owner])
        return self._tensors[owner][tuple(map(int, place))]


def with_derived(
    spec: Spec, functions: Mapping[str, Any], dims: Mapping[str, tuple[str, ...]]
) -> Spec:
    """Return the spec with a Deterministic for each function, which may read the earlier ones.

    A quantity that is not in ``dims`` keeps those of the variables that it follows elementwise.
    """
    for name, function in functions.items():
        _check_name(spec, name)
        tensor = _called(spec, name, function)
        shape = _shape(spec, name, tensor)
        own_dims = dims.get(name) or _dims(spec, name, tensor, shape)
        variable = Variable(name, tensor.astype("float64").copy(name=name), shape, own_dims)
        spec = replace(
            spec, deterministics=(*spec.deterministics, variable), derived=(*spec.derived, name)
        )
    return spec


def _check_name(spec: Spec, name: str) -> None:
    variables = labelled_variables(spec)
    terms = [variable.name for variable in (*spec.potentials, *spec.penalties)]
    if name in {*named_tensors(spec), *terms, *spec.dropped}:
        raise InputError(f"The fit already has a variable called {name}. Choose another name.")
    if name in {*spec.lengths, *(dim for variable in variables for dim in variable.dims)}:
        raise InputError(f"{name} is a dimension of the model. Choose another name.")
    if not name or Layout.of(variables, spec.coords).owner_of(name) is not None:
        raise InputError(f"{name!r} would be taken for an element's label. Choose another name.")


def _called(spec: Spec, name: str, function: Any) -> TensorVariable:
    """Return a private copy of the graph that the function builds."""
    if not callable(function):
        raise InputError(
            f'{name} must be a function of the variables, as in {name}=lambda p: 2 * p["mu"], not '
            f"a {type(function).__name__}."
        )
    try:
        result = function(_Tensors(spec, name))
    except PpmleError:
        raise
    except Exception as error:  # it is the user's code
        raise InputError(
            f"The function for {name} raised {type(error).__name__}: {error}. It is given one "
            "argument, a mapping from names to tensors. Compute with pm.math or pytensor.tensor, "
            "and use pm.math.switch in place of an if."
        ) from error
    tensor = _as_tensor(name, result)
    own = {x: x for x in named_tensors(spec).values()}
    foreign = [x for x in ancestors([tensor], blockers=own) if x not in own and x.owner]
    drawn = [x.name or "a random draw" for x in foreign if is_random(x.owner)]
    if drawn:
        raise InputError(
            f"The function for {name} uses {listed(list(dict.fromkeys(drawn)))}, which is random. "
            "Take each of the model's variables from the function's argument, as in p[\"mu\"]."
        )
    return copy_graphs([tensor], own)(tensor)


def _as_tensor(name: str, result: Any) -> TensorVariable:
    if isinstance(result, np.ndarray) and result.dtype == object:
        result = result.tolist()
    try:
        is_list = isinstance(result, list | tuple)
        tensor = pt.stacklists(result) if is_list else pt.as_tensor(result)
    except Exception:  # PyTensor refuses with many kinds
        tensor = None
    if not isinstance(tensor, TensorVariable) or np.dtype(tensor.dtype).kind not in "biuf":
        raise InputError(
            f"The function for {name} must return a tensor of real numbers, or a list of tensors "
            f"of one shape, but it returned {result!r}."
        )
    return tensor


def _shape(spec: Spec, name: str, tensor: TensorVariable) -> tuple[int, ...]:
    free = {v.rv: symbol(f"free {v.name}", v.shape) for v in (*spec.parameters, *spec.latents)}
    try:
        node, _ = trace(name, tensor, constants(spec) | free)
    except (ValueError, IndexError, AssertionError) as error:
        raise InputError(f"The function for {name} cannot be evaluated: {error}") from None
    if not node.size:
        raise InputError(f"The function for {name} returns no elements.")
    return node.shape


def _dims(spec: Spec, name: str, tensor: TensorVariable, shape: tuple[int, ...]) -> tuple[str, ...]:
    known: dict[TensorVariable, Dims] = {}
    for variable in labelled_variables(spec):
        known[variable.rv] = tuple(dim if dim in spec.lengths else None for dim in variable.dims)
    followed = _followed_dims(tensor, known)
    return tuple(dim or f"{name}_dim_{axis}" for axis, dim in zip(range(len(shape)), followed))


def _followed_dims(root: TensorVariable, known: dict[TensorVariable, Dims]) -> Dims:
    """Return the dim that each axis has kept on its way from the ``known`` variables, or None."""
    # A stack, since a long sum is deeper than Python's recursion limit.
    stack = [root]
    while stack:
        x = stack[-1]
        op = None if x.owner is None else x.owner.op
        if x in known:
            stack.pop()
        elif op_name(op) not in ("Elemwise", "DimShuffle"):
            known[x] = (None,) * x.ndim
        elif waiting := [each for each in x.owner.inputs if each not in known]:
            stack += waiting
        elif op_name(op) == "DimShuffle":
            source = known[x.owner.inputs[0]]
            known[x] = tuple(None if axis == "x" else source[axis] for axis in x.owner.op.new_order)
        else:
            by_axis = [set(dims) - {None} for dims in zip(*map(known.get, x.owner.inputs))]
            known[x] = tuple(dims.pop() if len(dims) == 1 else None for dims in by_axis)
    return known[root]
