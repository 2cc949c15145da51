"""The expected information of a linear mixed model, exactly.

The Hessian is then quadratic in the data, and the data are linear in standard normal values e. So
its mean is its value at e = 0, plus half its second difference along each element of e. Independent
groups add up, so one data set serves for an element of every group.
"""

from math import ceil

import numpy as np

from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import Array
from ppmle.core.model import Model
from ppmle.numerics.integration.joint import occurrence_numbers
from ppmle.reader.latent.joint_terms import JointTerms
from ppmle.reader.pytensor_ops import op_name
from ppmle.reader.tracing import trace

_GAUSSIAN = ("NormalRV", "MvNormalRV", "ZeroSumNormalRV")  # each has standard normal coordinates
_VALUES_AT_ONCE = 1_000_000  # in one batch of data sets


def linear_mixed_information(model: Model, joint: JointTerms, u: Array, basis: Array) -> Array:
    """Return the information (B, p, p) along ``basis``; NaN unless the model is of this kind."""
    moments = _conditional_moments(model, joint)
    if moments is None or joint.integrand is None:
        return np.full(basis.shape, np.nan)
    observations = model.observations
    effect_turns = occurrence_numbers(joint.integrand.structure.group)
    row_turns = occurrence_numbers(
        np.concatenate([model.units[each.name].ravel() for each in observations])
    )
    # Each of e's elements gets a turn: first those behind the effects, then the rows' own.
    turns = 1 + np.r_[effect_turns, effect_turns.max() + 1 + row_turns]
    every_turn = np.arange(1, turns.max() + 1)
    # Data set 0 has e = 0, and data sets ±t have ±1 in the elements whose turn is t.
    steps = np.r_[0, every_turn, -every_turn]
    coefficients = np.where(steps == 0, 1 - turns.max(), 0.5)
    ends = np.cumsum([len(effect_turns), *(each.values.size for each in observations)])
    batches = np.array_split(np.arange(len(steps)), ceil(len(steps) * len(turns) / _VALUES_AT_ONCE))

    information = np.zeros(basis.shape)
    for member, point in enumerate(u):
        for batch in batches:
            count = len(batch)
            e = np.where(np.abs(steps[batch, None]) == turns, np.sign(steps[batch, None]), 0.0)
            z, *errors = np.split(e, ends[:-1], 1)
            found = moments(point, z)
            data = {}
            for each, error, mean, scale in zip(observations, errors, found[::2], found[1::2]):
                data[each.name] = mean + scale * error.reshape(count, *each.values.shape)
            hessians = model.likelihood_of("values", data).curvature(
                np.tile(point, (count, 1)), np.arange(count), np.tile(basis[member], (count, 1, 1))
            )
            information[member] -= np.tensordot(coefficients[batch], hessians, 1)
    return information


def _conditional_moments(model: Model, joint: JointTerms) -> Program | None:
    """Return each observed variable's mean and scale given (u, z), if the model is Gaussian."""
    spec = joint.spec
    hierarchy = joint.hierarchy
    gaussian = all(op_name(v.rv.owner.op) in _GAUSSIAN for v in spec.latents)
    linear = joint.integrand is not None and joint.integrand.quadratic
    weighted = any(each.has_frequencies for each in model.observations)
    if not (gaussian and linear and model.takes_batches) or weighted:
        return None
    parameters = joint.u.symbols
    moments = []
    for observed in spec.observed:
        node = observed.rv.owner
        if op_name(node.op) != "NormalRV":
            return None
        mean, scale = (
            trace(observed.name, x, hierarchy.known)[0] for x in node.op.dist_params(node)
        )
        if not (scale.symbols <= parameters and mean.symbols <= parameters | hierarchy.z.symbols):
            return None
        moments += [broadcast(x, observed.values.shape) for x in (mean, scale)]
    return Program(moments, [joint.u, hierarchy.z])
