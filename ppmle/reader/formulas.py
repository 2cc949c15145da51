"""A derived quantity as a formula in the model's names, which a file can hold as it cannot code.

The formula is in the neutral description. Saved fits hold the names of its operations, so those in
this module's tables never change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.algebra.node import symbol
from ppmle.description import expressions as ex
from ppmle.description.expressions import Expr, Untranslatable
from ppmle.errors import InputError
from ppmle.reader.deriving import named_tensors
from ppmle.reader.describing.tensors import Translator
from ppmle.reader.spec import Spec
from ppmle.reader.terms import constants
from ppmle.reader.tracing import Tracer

_AS_IN_PYTENSOR = (
    *("lt", "le", "gt", "ge", "eq", "isinf", "isnan", "maximum", "minimum"),
    *("add", "sub", "mul", "pow", "neg", "abs", "sign", "floor", "ceil", "sqrt"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "expit", "softplus", "log1mexp"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "logaddexp", "dot"),
    *("gamma", "digamma", "erf", "erfc", "gammainc", "gammaincc", "betainc"),
)
_FUNCTIONS: dict[str, Callable[..., TensorVariable]] = {
    **{name: getattr(pt, name) for name in _AS_IN_PYTENSOR},
    **{f"a{name}": getattr(pt, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(pt, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "ne": pt.neq,
    "and": lambda x, y: pt.neq(x, 0) & pt.neq(y, 0),
    "or": lambda x, y: pt.neq(x, 0) | pt.neq(y, 0),
    "not": lambda x: pt.eq(x, 0),
    "div": pt.true_div,
    "where": pt.switch,
    "logit": pm.math.logit,
    "xlogy": lambda x, y: pt.switch(pt.eq(x, 0), 0.0, x * pt.log(y)),
    "lgamma": pt.gammaln,
    "ndtr": pm.math.invprobit,
    "log_ndtr": lambda x: pm.logcdf(pm.Normal.dist(), x, warn_rvs=False),
    "ndtri": pm.math.probit,
    "log_i0": lambda x: pt.log(pt.i0(x)),
    "cholesky": pt.linalg.cholesky,
    "inverse": pt.linalg.inv,
    "det": pt.linalg.det,
    "logdet": lambda x: pt.log(pt.abs(pt.linalg.det(x))),
    "covariance": lambda x: x,
    "named": lambda x: x,
    "stack": lambda *parts: pt.stack(parts, -1),
    "concatenate": lambda *parts: pt.concatenate(parts, -1),
}
_ALONG_LAST_AXIS: dict[str, Callable[..., TensorVariable]] = {
    **{name: getattr(pt, name) for name in ("sum", "prod", "max", "min", "cumsum", "cumprod")},
    "logsumexp": pt.logsumexp,
    "softmax": pt.special.softmax,
}
_REARRANGEMENTS = ("index", "reshape", "broadcast", "transpose")
_LEAVES = ("symbol", "number", "constant", "arange", "data")
OPERATIONS = frozenset([*_FUNCTIONS, *_ALONG_LAST_AXIS, *_REARRANGEMENTS, *_LEAVES])


def formula_of(spec: Spec, name: str) -> Expr | None:
    """Return a Deterministic in terms of the other named variables; None if it has no such form."""
    tensors = named_tensors(spec)
    own = tensors.pop(name)
    free = {v.rv: symbol(f"free {v.name}", v.shape) for v in (*spec.parameters, *spec.latents)}
    tracer = Tracer(constants(spec) | free)
    read = set(ancestors([own], blockers=tensors.values()))
    known = {}
    for other, tensor in tensors.items():
        if tensor not in read:
            continue
        if other in spec.data:  # which may index, and so must be known
            known[tensor] = ex.data(tensor.get_value(), other)
        else:
            known[tensor] = ex.symbol(other, tracer.shape(tensor))
    try:
        formula = Translator(known, {})(own)
    except Untranslatable:
        return None
    return formula if all(x.op in OPERATIONS for x in ex.walk(formula)) else None


def restorable(formulas: Mapping[str, Expr | None]) -> dict[str, Expr]:
    """Return the formulas that there are, less those that read a quantity which has none."""
    kept = {}
    lost = set()
    for name, formula in formulas.items():
        if formula is None or any(x.op == "symbol" and x.name in lost for x in ex.walk(formula)):
            lost.add(name)
        else:
            kept[name] = formula
    return kept


def as_tensor(formula: Expr, tensors: Mapping[str, TensorVariable]) -> TensorVariable:
    """Build a formula's graph, given a tensor for each name."""
    made: dict[Expr, TensorVariable] = {}
    for x in ex.walk(formula):
        made[x] = _step(x, [made[arg] for arg in x.args], tensors)
    return made[formula]


def _step(x: Expr, args: list[Any], tensors: Mapping[str, TensorVariable]) -> TensorVariable:
    if x.op not in OPERATIONS:
        raise InputError(f"A saved formula has the unknown operation {x.op!r}. Upgrade ppmle.")
    match x.op:
        case "symbol":
            return pt.specify_shape(tensors[x.name], x.shape)
        case "index":  # None in the key stands for the next array of positions
            positions = iter(arg.astype("int64") for arg in args[1:])
            return args[0][tuple(next(positions) if part is None else part for part in x.detail)]
        case "reshape":
            return pt.reshape(args[0], x.shape)
        case "broadcast":
            return pt.broadcast_to(args[0], x.shape)
        case "transpose":
            return pt.transpose(args[0], x.detail)
    if x.op in _LEAVES:
        return pt.as_tensor(np.asarray(x.value))
    if x.op in _ALONG_LAST_AXIS:
        return _ALONG_LAST_AXIS[x.op](args[0], axis=-1)
    return _FUNCTIONS[x.op](*args)
