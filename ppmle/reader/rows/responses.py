"""The distribution of further values of an observed variable, where it is not that of the data."""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed, Spec
from ppmle.reader.tracing import Tracer

_COUNTS_OF_CATEGORIES = ("MultinomialRV", "DirichletMultinomialRV")


def is_censored(observed: Observed) -> bool:
    """Whether a variable is a ``pm.Censored``."""
    return op_name(observed.rv.owner.op) == "CensoredRV"


def without_censoring(observed: Observed) -> Observed:
    """Return the variable that was censored."""
    while is_censored(observed):
        observed = replace(observed, rv=observed.rv.owner.inputs[0])
    return observed


def without_imputed_censoring(observed: Observed) -> Observed:
    """Drop the upper limits that the catalogue makes up, for the rows whose event was seen."""
    rv = observed.rv
    if not getattr(rv.tag, "censoring_is_imputed", False) or not is_censored(observed):
        return observed
    base, lower, _ = rv.owner.inputs
    return replace(observed, rv=base if _is_endless(lower) else pm.Censored.dist(base, lower, None))


def without_own_limits(observed: Observed, given: Collection[TensorVariable]) -> Observed:
    """Drop censoring limits that differ between the model's rows, unless new ones are ``given``."""
    if not is_censored(observed):
        return observed
    base, *limits = observed.rv.owner.inputs
    kept = [None if _is_by_row(limit, given) else limit for limit in limits]
    if all(limit is not None for limit in kept):
        return observed
    if all(limit is None or _is_endless(limit) for limit in kept):
        return replace(observed, rv=base)
    return replace(observed, rv=pm.Censored.dist(base, *kept))


def _is_by_row(limit: TensorVariable, given: Collection[TensorVariable]) -> bool:
    if not set(ancestors([limit])).isdisjoint(given):
        return False
    node = Tracer({})(limit)
    return node.op == "constant" and node.number is None


def _is_endless(limit: TensorVariable) -> bool:
    return Tracer({})(limit).number in (-np.inf, np.inf)


def counts_categories(observed: Observed) -> bool:
    """Whether each row holds a count for each of some categories."""
    return op_name(observed.rv.owner.op) in _COUNTS_OF_CATEGORIES


def single_trial(observed: Observed) -> Observed:
    """Return the category of one trial in each row of such counts."""
    node = observed.rv.owner
    shares = node.op.dist_params(node)[1]
    rv = pm.Categorical.dist(shares / shares.sum(-1, keepdims=True))
    commonest = observed.values.argmax(-1).astype(float)
    return replace(observed, rv=rv, values=commonest, dims=observed.dims[:-1], event_axes=0)


def category_labels(spec: Spec, observed: Observed, count: int) -> tuple[Hashable, ...]:
    """Return the names of a variable's categories, or else their codes."""
    named = () if spec.design is None else spec.design.categories
    if not named and counts_categories(observed):
        named = spec.coords.get(observed.dims[-1], ())
    return tuple(named if len(named) == count else range(count))
