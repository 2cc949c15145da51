"""Reads a variable's support from its transforms, which is the only place PyMC states it.

An *elementwise* transform, such as a logarithm, only says that each element lies between two
limits. Any other is *joint*: it ties the elements together, as an ordering or a simplex does.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.errors import changed_settings
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Support

Limit: TypeAlias = TensorVariable | float | None

_FIXED_LIMITS = {
    "LogTransform": (0.0, None),
    "LogExpM1": (0.0, None),
    "LogOddsTransform": (0.0, 1.0),
}


def natural_transform(rv: TensorVariable) -> Any:
    """Return the ``Transform`` that the variable's distribution has by default, or None."""
    with changed_settings():
        warnings.simplefilter("ignore")  # a mixture warns when it has none
        return transforms._default_transform(rv.owner.op, rv)


def limits(transform: Transform | None, rv: TensorVariable) -> tuple[Limit, Limit] | None:
    """Return the lower and upper limit of an elementwise transform, or None for any other."""
    if transform is not None and hasattr(transform, "args_fn"):
        return transform.args_fn(*rv.owner.inputs)
    return _FIXED_LIMITS.get(type(transform).__name__)


def is_argument(limit: TensorVariable | None, rv: TensorVariable) -> bool:
    """Whether a limit comes from the prior's arguments, as a Uniform's do."""
    return limit is not None and not set(ancestors([limit])).isdisjoint(rv.owner.inputs)


def read_support(rv: TensorVariable, declared: Transform | None) -> Support:
    """Return the support of ``rv``, with the default transform restored where it was turned off.

    ``declared`` is the transform, or the chain of them, that the model has for the variable.
    """
    if not rv.dtype.startswith("float"):
        return Support("integer")
    chain = [] if declared is None else list(getattr(declared, "transform_list", [declared]))
    elementwise = [t for t in chain if limits(t, rv) is not None]
    joint = [t for t in chain if limits(t, rv) is None]

    limiting = list(elementwise)
    natural = natural_transform(rv)
    turned_off = natural is not None and not any(type(t) is type(natural) for t in chain)
    if turned_off and limits(natural, rv) is not None:
        limiting.append(natural)
    elif turned_off and not joint:
        chain = [natural]
        joint = [natural]
    lower, upper = _intersection(rv, limiting)

    # A second elementwise transform acts on the scale of the first, so its limits are no bounds.
    if not joint and len(elementwise) <= 1:
        return Support("interval", lower, upper)
    last = chain[-1]
    is_ordered = type(last).__name__ == "Ordered" and last.ascending and joint == [last]
    if is_ordered and not last.positive and len(elementwise) <= 1:
        return Support("ordered", lower, upper)
    if is_ordered and last.positive and not elementwise:
        return Support("ordered", _tightest(pt.maximum, [lower, 0.0]), upper)
    return _joint_support(chain)


def _joint_support(chain: Sequence[Transform]) -> Support:
    """Return the support that is the image of these transforms, by name if it has one."""
    if len(chain) > 1:
        return Support("transform", transform=transforms.Chain(chain))
    (transform,) = chain
    match type(transform).__name__:
        case "SimplexTransform":
            return Support("simplex")
        case "ZeroSumTransform":
            return Support("zero_sum", axes=len(transform.zerosum_axes))
        case "CholeskyCovPacked":
            return Support("cholesky")
    return Support("transform", transform=transform)


def _intersection(
    rv: TensorVariable, elementwise: Sequence[Transform]
) -> tuple[TensorVariable | None, TensorVariable | None]:
    """Return the bounds of the values that are within the limits of all these transforms."""
    lowers = []
    uppers = []
    for transform in elementwise:
        lower, upper = limits(transform, rv) or (None, None)
        lowers.append(_as_graph(lower))
        uppers.append(_as_graph(upper))
    lower, upper = _unstated_limits(rv)
    lowers.append(_as_graph(lower))
    uppers.append(_as_graph(upper))
    return _tightest(pt.maximum, lowers), _tightest(pt.minimum, uppers)


def _unstated_limits(rv: TensorVariable) -> tuple[Limit, Limit]:
    """Return the limits of a distribution that its default transform leaves out."""
    op = rv.owner.op
    if op_name(op) == "TruncatedRV":
        base = op.base_rv_op.make_node(*rv.owner.inputs[:-2]).default_output()
        support = read_support(base, None)
        return support.lower, support.upper
    if op_name(op) == "WaldRV":
        _mu, _lam, shift = op.dist_params(rv.owner)
        return (None if isinstance(shift, Constant) and not shift.data.any() else shift), None
    return None, None


def _as_graph(limit: Limit) -> TensorVariable | None:
    if limit is None or hasattr(limit, "owner"):
        return limit
    return pt.constant(limit, dtype="float64")  # PyTensor would choose a narrower type


def _tightest(
    choose: Callable[..., TensorVariable], candidates: Iterable[Limit]
) -> TensorVariable | None:
    """Combine the distinct limits by ``pt.maximum`` or ``pt.minimum``; None if there are none."""
    given = [pt.as_tensor_variable(x) for x in dict.fromkeys(candidates) if x is not None]
    return reduce(choose, given) if given else None
