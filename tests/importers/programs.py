"""Importing Stan programs in tests, with or without Stan to check them."""

import warnings
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np

import ppmle
from ppmle.engines import porting
from ppmle.engines.processes import EngineError
from ppmle.reader.point_values import traced_function


def no_cmdstan(text, data, points):
    raise EngineError("CmdStan is not installed")


def imported(source, data=None, cmdstan=no_cmdstan):
    """Import a program. If Stan is installed, it must have checked the import.

    CmdStan would take a minute to compile it, so ``cmdstan`` is asked in its place.
    """
    with warnings.catch_warnings(), patch.object(porting, "evaluate_stan_text", cmdstan):
        if find_spec("stanli") is None:
            warnings.filterwarnings("ignore", "The import was not checked")
        return ppmle.from_stan(source, data)


def log_density(model, **point):
    """Return the joint log-density at values on the declared scale."""
    inputs = {}
    for rv in model.free_RVs:
        value = np.asarray(point[rv.name], float)
        transform = model.rvs_to_transforms[rv]
        if transform is not None:
            graph = transform.forward(rv, *rv.owner.inputs)
            known = {x: np.shape(point[x.name]) for x in model.free_RVs}
            (value,) = traced_function([graph], known)(*(point[x.name] for x in known))
        inputs[model.rvs_to_values[rv]] = value
    shapes = {x: value.shape for x, value in inputs.items()}
    return float(traced_function([model.logp(jacobian=False)], shapes)(*inputs.values())[0])


def names(variables):
    return [variable.name for variable in variables]
