"""Reads a variable's support from its transforms, which is the only place PyMC states it."""

import warnings
from functools import reduce
from typing import Any

import pytensor.tensor as pt
from pymc.distributions import transforms

from ppmle.reader.spec import Support

_FIXED_LIMITS = {
    "LogTransform": (0.0, None),
    "LogExpM1": (0.0, None),
    "LogOddsTransform": (0.0, 1.0),
}


def natural_transform(rv: Any) -> Any:
    """Return the transform that the variable's distribution has by default."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a mixture warns when it has none
        return transforms._default_transform(rv.owner.op, rv)


def limits(transform: Any, rv: Any) -> tuple[Any, Any] | None:
    """Return the two limits of an elementwise transform, or None for any other."""
    if hasattr(transform, "args_fn"):
        return transform.args_fn(*rv.owner.inputs)
    return _FIXED_LIMITS.get(type(transform).__name__)


def _tightest(choose: Any, candidates: Any) -> Any:
    given = [pt.as_tensor_variable(x) for x in dict.fromkeys(candidates) if x is not None]
    return reduce(choose, given) if given else None


def read_support(rv: Any, declared: Any) -> Support:
    """Return the support of ``rv``, with the default transform restored where it was turned off."""
    if not rv.dtype.startswith("float"):
        return Support("integer")
    chain = [] if declared is None else list(getattr(declared, "transform_list", [declared]))
    natural = natural_transform(rv)
    restored = natural is not None and not any(type(t) is type(natural) for t in chain)
    elementwise = [t for t in chain if limits(t, rv) is not None]
    if restored and limits(natural, rv) is None:
        chain = chain if any(t not in elementwise for t in chain) else [natural]
    ranges = [found for t in [*elementwise, natural] if (found := limits(t, rv)) is not None]
    lower = _tightest(pt.maximum, (_graph(low) for low, _ in ranges[: 1 + restored]))
    upper = _tightest(pt.minimum, (_graph(high) for _, high in ranges[: 1 + restored]))
    others = [t for t in chain if limits(t, rv) is None]
    if not others and len(elementwise) <= 1:
        return Support("interval", lower, upper)
    last, name = chain[-1], type(chain[-1]).__name__
    if name == "Ordered" and last.ascending and others == [last] and len(elementwise) <= 1:
        if not last.positive:
            return Support("ordered", lower, upper)
        if not elementwise:
            return Support("ordered", _tightest(pt.maximum, [lower, 0.0]), upper)
    if len(chain) == 1:
        if name == "SimplexTransform":
            return Support("simplex")
        if name == "ZeroSumTransform":
            return Support("zero_sum", axes=len(last.zerosum_axes))
        if name == "CholeskyCovPacked":
            return Support("cholesky")
    return Support("transform", transform=transforms.Chain(chain) if len(chain) > 1 else last)


def _graph(limit: Any) -> Any:
    return (
        limit if limit is None or hasattr(limit, "owner") else pt.constant(limit, dtype="float64")
    )
