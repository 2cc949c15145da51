"""The latent variables of a fit, given the data."""

from contextlib import suppress
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppmle.algebra.arithmetic import number
from ppmle.algebra.node import Node
from ppmle.algebra.views import flatten
from ppmle.core.layout import Layout
from ppmle.core.status import NO_MAXIMUM
from ppmle.errors import InferenceError, InputError, ModelError
from ppmle.inference.fits.fitted import Fitted
from ppmle.inference.fits.selection import Names
from ppmle.numerics.verdict.elements import reported_point
from ppmle.reader.densities import trace
from ppmle.reader.latent.conditional import Conditionals
from ppmle.reader.latent.objective import MarginalObjective
from ppmle.reader.spec import Variable

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit

STORED = "conditional modes"


def conditional_modes(fit: "Fit", var_names: Names = None) -> pd.DataFrame:
    """Return the most probable value of each latent element, given the data and the estimates.

    Parameters
    ----------
    var_names
        Latent variables, Deterministics that depend on them, or single elements. By default, all
        but the Deterministics with more elements than the latent variables have together.

    Returns
    -------
    DataFrame
        Indexed by ArviZ's labels. ``mode`` is found on the scale on which the variable is
        unbounded. ``sd`` comes from the curvature there, with the parameters taken as known, as
        lme4's ``condsd`` does. ``se`` adds their uncertainty by the delta method, as TMB's
        ``sdreport`` does. A discrete variable has no ``se``, but the ``probability`` of its mode.
    """
    wanted = [var_names] if isinstance(var_names, str) else list(var_names or ())
    if fit.fitted is None and STORED in fit.stored:
        table = pd.DataFrame(fit.stored[STORED])
    else:
        fitted = fit.require_model("conditional_modes")
        given = _conditionals(fitted)
        expressions = _expressions(given, wanted)
        layout = Layout.of(expressions, fitted.objective.spec.coords)
        parts = [_describe(fitted, given, *item) for item in expressions.items()]
        table = pd.concat(parts).set_axis(layout.labels)
    if not wanted:
        return table
    chosen = [(table.index == x) | table.index.str.startswith(f"{x}[") for x in wanted]
    for name in (name for name, rows in zip(wanted, chosen) if not rows.any()):
        known = dict.fromkeys(label.split("[")[0] for label in table.index)
        raise InputError(f"{name!r} depends on no latent variable. Choose from {', '.join(known)}.")
    return table.iloc[np.concatenate([np.flatnonzero(rows) for rows in chosen])]


def _conditionals(fitted: Fitted) -> Conditionals:
    objective, solution = fitted.objective, fitted.solution
    if not isinstance(objective, MarginalObjective):
        raise InferenceError(
            "The fit has no latent variable. Name the random effects with latent=."
        )
    if solution.unbounded[0] or solution.status[0] > NO_MAXIMUM:
        raise InferenceError(
            "The fit found no maximum to take the latent variables at. Follow its printed remedy."
        )
    edge = reported_point(fitted.problem, solution)
    attained = np.isfinite(fitted.problem.value(edge)[0])
    return Conditionals(objective, (edge if attained else solution.u)[0])


def _expressions(given: Conditionals, wanted: list[str]) -> dict[Variable, Node]:
    hierarchy, spec = given.hierarchy, given.objective.spec
    found = {variable: hierarchy.known[variable.rv] for variable in spec.latents}
    most = sum(prod(variable.shape) for variable in spec.latents)
    for variable in spec.deterministics:
        named = any(x == variable.name or x.startswith(f"{variable.name}[") for x in wanted)
        if named or prod(variable.shape) <= most:
            with suppress(ModelError):  # it draws random numbers
                node = trace(variable.name, variable.rv, hierarchy.known)[0]
                if node.symbols & (hierarchy.z.symbols | hierarchy.k.symbols):
                    found[variable] = node
    return {variable: flatten(number(node)) for variable, node in found.items()}


@np.errstate(all="ignore")
def _describe(fitted: Fitted, given: Conditionals, variable: Variable, node: Node) -> pd.DataFrame:
    hierarchy = given.hierarchy
    table = pd.DataFrame({"mode": given.at_modes(node), "sd": np.nan, "se": np.nan})
    if variable in hierarchy.discrete:
        place = hierarchy.places[variable.name].ravel()
        table["sd"], table["probability"] = (x[place] for x in given.discrete_spread())
    elif not hierarchy.k.symbols <= node.symbols:
        variances, root = given.variances(node), fitted.solution.root[0]
        root = (root * fitted.free[:, None])[:, root.any(0)]
        added = (given.slopes(node, root) ** 2).sum(1) if root.size else 0.0
        table["sd"], table["se"] = np.sqrt(variances), np.sqrt(variances + added)
    return table
