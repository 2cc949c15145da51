"""A hierarchical fit given its groups: the random effects join the parameters as coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppmle.algebra.node import Node, symbol
from ppmle.algebra.rebuilding import substitute
from ppmle.algebra.views import take
from ppmle.core.likelihood import Array
from ppmle.errors import InferenceError
from ppmle.inference.fits.fitted import Fitted
from ppmle.numerics.integration.elimination import Factor
from ppmle.reader.latent.conditional import Conditionals
from ppmle.reader.latent.objective import MarginalObjective
from ppmle.reader.rows.distribution import Scope
from ppmle.reader.spec import Spec

MOST_EFFECTS = 5000  # their covariance is dense


@dataclass(frozen=True)
class Conditioned:
    """A ``Scope`` whose coordinates are the parameters' and then the effects'."""

    spec: Spec
    u: Node
    known: dict[Any, Node]
    given: Conditionals

    def root(self, parameters: Array) -> Array:
        """Return a root of the joint covariance, given one (p, k) of the parameters' own.

        The modes follow the parameters, and the effects vary about their modes.
        """
        given, count = self.given, len(self.given.z)
        if count > MOST_EFFECTS:
            raise InferenceError(
                f"Predictions take at most {MOST_EFFECTS:,} random effects, and there are "
                f"{count:,}. Use conditional_modes(), which also takes a Deterministic."
            )
        factor = Factor(given.joint.structure.plan, given.modes.matrix)
        spread = np.linalg.cholesky(factor.solve(np.eye(count)[:, None])[:, 0])
        following = np.zeros((count, 0))
        if parameters.size:
            following = given.slopes(given.hierarchy.z, parameters)
        return np.block([[parameters, np.zeros((len(parameters), count))], [following, spread]])


def scope_of(fitted: Fitted) -> tuple[Scope, Array]:
    """Return what the rows' distributions are functions of, and its estimate as a batch of one."""
    objective, u = fitted.objective, fitted.solution.u
    if not isinstance(objective, MarginalObjective):
        return objective, u
    hierarchy = objective.hierarchy
    if hierarchy.discrete:
        raise InferenceError(
            f"The rows depend on {hierarchy.discrete[0].name}, which is summed out. Write the "
            "model with pm.Mixture, or use conditional_modes()."
        )
    given = Conditionals(objective, u[0])
    both = symbol("parameters and effects", (u.size + hierarchy.z.size,))
    places = np.split(np.arange(both.size), [u.size])
    parts = {old: take(both, at) for old, at in zip((objective.u, hierarchy.z), places)}
    known = dict(zip(hierarchy.known, substitute(list(hierarchy.known.values()), parts)))
    return Conditioned(objective.spec, both, known, given), np.hstack([u, given.z[None]])
