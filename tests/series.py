"""Ways to write series in PyMC, for the tests."""

import warnings

import numpy as np
import pytensor
from pymc.pytensorf import collect_default_updates
from scipy import signal


def scan(step, *args, **options):
    """Run a scan that draws nothing."""
    return pytensor.scan(step, *args, **options, return_updates=False)


def drawing_scan(step, *args, **options):
    """Run a scan whose step draws, as PyMC's gallery does."""

    def with_updates(*inputs):
        results = step(*inputs)
        listed = results if isinstance(results, list) else [results]
        return results, collect_default_updates(listed, inputs=inputs)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return pytensor.scan(with_updates, *args, **options)[0]


def autoregression(n, *rho, seed=0):
    noise = np.random.default_rng(seed).normal(size=n)
    return signal.lfilter([1.0], np.r_[1.0, np.negative(rho)], noise)
