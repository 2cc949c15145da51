"""The expected information of a linear mixed model, exactly.

The Hessian is then quadratic in the data, and the data are linear in standard normal values e. So
its mean is its value at e = 0, plus half its second difference along each element of e. Independent
groups add up, so one data set serves for an element of every group.
"""

import numpy as np

from ppmle.algebra.program import Program
from ppmle.algebra.views import broadcast
from ppmle.core.likelihood import Array
from ppmle.numerics.integration.joint import ranks
from ppmle.reader.densities import trace
from ppmle.reader.latent.objective import MarginalObjective
from ppmle.reader.objective import Objective
from ppmle.reader.terms import data_symbol

_GAUSSIAN = ("NormalRV", "MvNormalRV", "ZeroSumNormalRV")  # each has standard normal coordinates
_AT_ONCE = 1_000_000  # data values


def mixed_information(objective: Objective, u: Array, basis: Array) -> Array:
    """Return the information (B, p, p) along ``basis``; NaN unless the model is of this kind."""
    found = np.full(basis.shape, np.nan)
    if not isinstance(objective, MarginalObjective) or (moments := _moments(objective)) is None:
        return found
    assert objective.joint is not None
    observed, group = objective.spec.observed, objective.joint.structure.group
    units = np.concatenate([objective.units[o.name].ravel() for o in observed])
    # Each of e's elements gets a turn: first those behind the effects, then the rows' own.
    turns = np.r_[ranks(group), ranks(group).max() + 1 + ranks(units)]
    steps = np.r_[0, np.arange(1, turns.max() + 2), -np.arange(1, turns.max() + 2)]
    shares = np.where(steps == 0, -turns.max(), 0.5)
    ends = np.cumsum([len(group), *(o.values.size for o in observed)])
    for member, point in enumerate(u):
        found[member] = 0.0
        for some in np.array_split(np.arange(len(steps)), -(-len(steps) * len(turns) // _AT_ONCE)):
            e = np.sign(steps[some, None]) * (np.abs(steps[some, None]) == 1 + turns)
            z, *errors = np.split(1.0 * e, ends[:-1], 1)
            both = moments(point, z)
            data = {
                data_symbol(o): mean + scale * error.reshape(len(some), *o.values.shape)
                for o, error, mean, scale in zip(observed, errors, both[::2], both[1::2])
            }
            copies = [np.repeat(x[member][None], len(some), 0) for x in (u, basis)]
            hessians = objective.bind(data).curvature(copies[0], np.arange(len(some)), copies[1])
            found[member] -= np.tensordot(shares[some], hessians, 1)
    return found


def _moments(objective: MarginalObjective) -> Program | None:
    """Return each observed variable's mean and scale given (u, z), if the model is Gaussian."""
    spec, hierarchy, joint = objective.spec, objective.hierarchy, objective.joint
    gaussian = all(type(v.rv.owner.op).__name__ in _GAUSSIAN for v in spec.latents)
    if joint is None or not (joint.quadratic and gaussian and objective.replaceable):
        return None
    moments = []
    for observed in spec.observed:
        node, weights = observed.rv.owner, observed.weights
        repeated = weights is not None and not np.isin(weights, (0, 1)).all()
        if type(node.op).__name__ != "NormalRV" or repeated:
            return None
        mean, scale = (
            trace(observed.name, x, hierarchy.known)[0] for x in node.op.dist_params(node)
        )
        own = objective.u.symbols
        if not (scale.symbols <= own and mean.symbols <= own | hierarchy.z.symbols):
            return None
        moments += [broadcast(x, observed.values.shape) for x in (mean, scale)]
    return Program(moments, [objective.u, hierarchy.z])
