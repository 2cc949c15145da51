"""Importing Stan programs in tests, with or without Stan to check them."""

import warnings
from importlib.util import find_spec

import numpy as np

import ppmle
from ppmle.reader.point_values import traced_function


def imported(source, data=None):
    """Import a program. If Stan is installed, it must have checked the import."""
    with warnings.catch_warnings():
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
