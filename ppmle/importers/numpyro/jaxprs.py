"""Translates a jaxpr, computing whatever is constant and nothing that is not needed."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import pytensor
import pytensor.tensor as pt
from jax.extend import core
from pytensor.tensor import TensorVariable

from ppmle.importers.arrays import as_tensor
from ppmle.importers.numpyro.primitives import RULES, WHOLE_FUNCTIONS, UnknownPrimitive

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat")
_DTYPES = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}


def translate_jaxpr(
    closed: Any, inputs: Sequence[Any], wanted: Sequence[int], done: dict[Any, Any] | None = None
) -> list[Any]:
    """Return the outputs in these positions, given the inputs; each an array or a tensor.

    ``done`` keeps what has been translated, for later calls on the same jaxpr and inputs.
    """
    jaxpr = getattr(closed, "jaxpr", closed)
    values = {} if done is None else done
    values |= dict(
        zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(closed, "consts", ()), *inputs])
    )
    outputs = [jaxpr.outvars[position] for position in wanted]

    def value(variable: Any) -> Any:
        return variable.val if isinstance(variable, core.Literal) else values.get(variable)

    steps, _ = _needed(jaxpr, wanted, values)
    for eqn, used in steps:
        results = _equation(eqn, [value(x) for x in eqn.invars], used)
        values |= {eqn.outvars[position]: result for position, result in zip(used, results)}
    return [value(x) for x in outputs]


def _needed(jaxpr: Any, wanted: Iterable[int], done: Container[Any]) -> tuple[list[Any], set[int]]:
    """Return the equations that some outputs need, each with its used results; and the inputs."""
    outputs = [jaxpr.outvars[position] for position in wanted]
    needed = {x for x in outputs if not isinstance(x, core.Literal)}
    steps = []
    for eqn in reversed(jaxpr.eqns):
        used = [i for i, x in enumerate(eqn.outvars) if x in needed and x not in done]
        if used:
            steps.append((eqn, used))
            needed |= {x for x in eqn.invars if not isinstance(x, core.Literal)}
    return steps[::-1], {i for i, x in enumerate(jaxpr.invars) if x in needed}


def tensor_for(x: Any, aval: Any) -> TensorVariable:
    """Return a value as a tensor, in double precision and with its axes of length one marked."""
    dtype = _DTYPES[np.dtype(aval.dtype).kind]
    if not isinstance(x, TensorVariable):
        return as_tensor(np.asarray(x, dtype))
    ones = [axis for axis, length in enumerate(aval.shape) if length == 1]
    return pt.specify_broadcastable(x.astype(dtype), *ones)


def _equation(eqn: Any, inputs: list[Any], used: list[int]) -> list[Any]:
    name = eqn.primitive.name
    is_constant = not any(isinstance(x, TensorVariable) for x in inputs)
    if name in _CALLS and (is_constant or eqn.params.get("name") not in WHOLE_FUNCTIONS):
        inner = eqn.params.get("jaxpr") or eqn.params["call_jaxpr"]
        return translate_jaxpr(inner, inputs, used)
    if is_constant:
        arrays = [
            x if _is_key(own.aval) else jax.numpy.asarray(x, own.aval.dtype)
            for x, own in zip(inputs, eqn.invars)
        ]
        results = eqn.primitive.bind(*arrays, **eqn.params)
        return [results[i] for i in used] if eqn.primitive.multiple_results else [results]
    tensors = [
        None if _is_key(own.aval) else tensor_for(x, own.aval) for x, own in zip(inputs, eqn.invars)
    ]
    if name in _CALLS:
        results = WHOLE_FUNCTIONS[eqn.params["name"]](*tensors)
    elif name in _CONTROL:
        results = _CONTROL[name](eqn, inputs, tensors, used)
    elif name in RULES:
        results = RULES[name](eqn, *tensors)
    else:
        raise UnknownPrimitive(f"JAX's operation {name}")
    results = results if isinstance(results, list | dict) else [results]
    return [tensor_for(results[i], eqn.outvars[i].aval) for i in used]


def _outputs(closed: Any, inputs: Sequence[Any], wanted: list[int]) -> list[TensorVariable]:
    outputs = getattr(closed, "jaxpr", closed).outvars
    results = translate_jaxpr(closed, inputs, wanted)
    return [tensor_for(x, outputs[i].aval) for x, i in zip(results, wanted)]


def _cond(eqn: Any, inputs: list[Any], tensors: list[Any], used: list[int]) -> dict[int, Any]:
    branches = [_outputs(branch, inputs[1:], used) for branch in eqn.params["branches"]]
    return {i: RULES["select_n"](eqn, tensors[0], *cases) for i, cases in zip(used, zip(*branches))}


def _is_key(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)


def _scan_counts(eqn: Any) -> tuple[int, int]:
    """Return how many of a scan's inputs are constant over its steps, and how many are carried."""
    if "num_consts" in eqn.params:
        return eqn.params["num_consts"], eqn.params["num_carry"]
    constant, carried, _ = eqn.params["ft_in"].unpack()
    return len(constant), len(carried)


def _scan(eqn: Any, inputs: list[Any], tensors: list[Any], used: list[int]) -> dict[int, Any]:
    fixed, carried = _scan_counts(eqn)
    order = slice(None, None, -1 if eqn.params["reverse"] else None)
    # Whatever these outputs do not need is left out, or they would seem to depend on it.
    body = getattr(eqn.params["jaxpr"], "jaxpr", eqn.params["jaxpr"])
    kept = [i for i in used if i < carried]
    for _ in range(carried + 1):
        _steps, read = _needed(body, [*used, *kept], ())
        kept = [i for i in range(carried) if i in kept or fixed + i in read]
    kept = [i for i in kept if tensors[fixed + i] is not None]  # a random key has no tensor
    scanned = [i for i in range(fixed + carried, len(inputs)) if i in read]
    emitted = [i for i in used if i >= carried]
    shapes = [eqn.outvars[i].aval.shape for i in kept]
    sequences = [tensors[i][order] for i in scanned]

    def step(*given: Any) -> list[TensorVariable]:
        own = dict(zip([*scanned, *(fixed + i for i in kept)], given))
        arguments = [*inputs[:fixed], *(own.get(i) for i in range(fixed, len(inputs)))]
        results = _outputs(eqn.params["jaxpr"], arguments, [*kept, *emitted])
        after = map(pt.specify_shape, results, shapes)
        return [x.copy() for x in (*after, *results[len(kept) :])]

    starts = [pt.specify_shape(tensors[fixed + i], shape) for i, shape in zip(kept, shapes)]
    histories = pytensor.scan(
        step,
        sequences=sequences,
        outputs_info=[*starts, *[None] * len(emitted)],
        n_steps=eqn.params["length"],
        return_updates=False,
    )
    histories = histories if isinstance(histories, list) else [histories]
    return {i: x[-1] if i < carried else x[order] for i, x in zip([*kept, *emitted], histories)}


_CONTROL: dict[str, Callable[..., dict[int, Any]]] = {"scan": _scan, "cond": _cond}
