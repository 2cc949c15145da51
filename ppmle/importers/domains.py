"""Free variables with a given support, and either a named prior or a flat one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV
from pymc.distributions.transforms import Interval, Ordered, ZeroSumTransform
from pytensor.tensor import TensorVariable

from ppmle.importers import transforms
from ppmle.importers.draft import Law


@dataclass(frozen=True)
class ParameterDomain:
    """A support: an "interval", either of whose bounds may be None; or a type of Stan's."""

    kind: str
    shape: tuple[int, ...]
    lower: Any = None  # a tensor
    upper: Any = None


class _BoundedFlatRV(FlatRV):
    name = "bounded_flat"
    signature = "(),()->()"


class _BoundedFlat(pm.Continuous):
    """The flat density above a bound if ``side`` is 1, and below it if that is -1.

    The bound is an argument, and its transform reads it from there, so that it may be random.
    """

    rv_op = _BoundedFlatRV()

    @classmethod
    def dist(cls, bound: TensorVariable, side: float, **keywords: Any) -> TensorVariable:
        return super().dist([bound, side], **keywords)

    def logp(value: TensorVariable, bound: TensorVariable, side: Any) -> TensorVariable:
        return pt.where(side * (value - bound) >= 0, 0.0, -np.inf)

    def support_point(rv: TensorVariable, size: Any, bound: Any, side: Any) -> TensorVariable:
        return pt.zeros(size) + bound + side


def _above(*inputs: TensorVariable) -> tuple[Any, Any]:
    return inputs[-2], None


def _below(*inputs: TensorVariable) -> tuple[Any, Any]:
    return None, inputs[-2]


def ordering(domain: ParameterDomain, *, positive: bool, centre: float = 0.0) -> dict[str, Any]:
    """Return the options that keep a variable in increasing order, and start it near a centre."""
    size = domain.shape[-1]
    if positive:
        start = np.linspace(1 / size, 1, size) * (centre if centre > 0 else 1.0)
    else:
        start = centre + np.arange(size) - (size - 1) / 2
    return {
        "default_transform": Ordered(positive=positive),
        "initval": np.broadcast_to(start, domain.shape).copy(),
    }


def flat_prior(domain: ParameterDomain) -> tuple[Law, dict[str, Any]]:
    """Return a law with no shape of its own over the domain, and the options that it needs.

    Between two bounds it is a ``Uniform``, and so is divided by their distance.
    """
    lower, upper = domain.lower, domain.upper
    if domain.kind in ("ordered", "positive_ordered"):
        return Law(pm.Flat), ordering(domain, positive=domain.kind == "positive_ordered")
    if domain.kind in ("simplex", "row_stochastic_matrix"):
        return Law(pm.Dirichlet, {"a": np.ones(domain.shape[-1])}), {}
    if domain.kind != "interval":
        transform, start = _joint(domain)
        initial = np.broadcast_to(start, domain.shape).copy()
        return Law(pm.Flat), {"default_transform": transform, "initval": initial}
    if lower is not None and upper is not None:
        return Law(pm.Uniform, {"lower": lower, "upper": upper}), {}
    if upper is not None:
        options = {"default_transform": Interval(bounds_fn=_below)}
        return Law(_BoundedFlat, {"bound": upper, "side": -1.0}), options
    if lower is None:
        return Law(pm.Flat), {}
    if not np.any(getattr(lower, "data", 1)):
        return Law(pm.HalfFlat), {}
    options = {"default_transform": Interval(bounds_fn=_above)}
    return Law(_BoundedFlat, {"bound": lower, "side": 1.0}), options


def _joint(domain: ParameterDomain) -> tuple[Any, Any]:
    """Return the transform onto a domain that ties elements together, and a point of it."""
    size = domain.shape[-1]
    match domain.kind:
        case "sum_to_zero_vector":
            return ZeroSumTransform([-1]), 0.0
        case "sum_to_zero_matrix":
            return ZeroSumTransform([-2, -1]), 0.0
        case "unit_vector":
            return transforms.Stereographic(), np.eye(1, size, size - 1)[0]
        case "column_stochastic_matrix":
            return transforms.SimplexColumns(), 1 / domain.shape[-2]
        case "cholesky_factor_corr":
            return transforms.CorrelationFactor(size), np.eye(size)
        case "cholesky_factor_cov":
            return transforms.CovarianceFactor(*domain.shape[-2:]), np.eye(domain.shape[-2], size)
        case "corr_matrix":
            return transforms.FactorSquared(transforms.CorrelationFactor(size)), np.eye(size)
    return transforms.FactorSquared(transforms.CovarianceFactor(size, size)), np.eye(size)
