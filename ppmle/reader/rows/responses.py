"""The distribution of further values of an observed variable, where it is not that of the data."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.graph.basic import Constant

from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.spec import Observed, Spec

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
    is_uncensored = isinstance(lower, Constant) and (lower.data == -np.inf).all()
    return replace(observed, rv=base if is_uncensored else pm.Censored.dist(base, lower, None))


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
