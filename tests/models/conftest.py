"""PyMC's own evaluation of a model, with nothing compiled."""

from contextlib import nullcontext

import numpy as np
import pytensor
import pytest
from pymc.pytensorf import compile as compile_graph
from pytensor.scalar import autocast_float_as


@pytest.fixture(autouse=True)
def _no_compiling():
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield


@pytest.fixture
def loglik():
    """Return a function that evaluates a model's likelihood with PyMC alone."""

    def evaluate(model, point):
        inputs = []
        values = []
        for variable in model.free_RVs:
            value = np.asarray(point[variable.name], dtype=float)
            transform = model.rvs_to_transforms[variable]
            if transform is not None:
                value = transform.forward(pytensor.tensor.constant(value), *variable.owner.inputs)
                value = value.eval()
            inputs.append(model.rvs_to_values[variable])
            values.append(value)
        narrowing = pytensor.config.cast_policy == "custom"  # PyMC 5 takes sqrt(2.0) in float32
        double_precision = autocast_float_as("float64") if narrowing else nullcontext()
        with double_precision:
            total = model.logp(vars=model.observed_RVs, jacobian=False)
        with np.errstate(all="ignore"):
            return float(compile_graph(inputs, total)(*values))

    return evaluate
