"""Ways to fit in a test, and to read the result."""

import numpy as np
import pytest

import ppmle


def regular(model, **options):
    """Fit, and insist on a regular maximum that scipy confirms."""
    fit = ppmle.fit(model, **options)
    assert fit.status == "ok", fit
    return fit


def irregular(model, status, **options):
    """Fit, and insist on this status, with one warning."""
    with pytest.warns(ppmle.PpmleWarning) as caught:
        fit = ppmle.fit(model, **options)
    assert fit.status == status, fit
    assert len([w for w in caught if w.category is ppmle.PpmleWarning]) == 1
    assert fit.reference is None or fit.reference.agrees, fit
    return fit


def flat(dataset, *names):
    return np.concatenate([np.ravel(dataset[name]) for name in names])


def named(fit):
    return {name for finding in fit.problems for name in finding.names}
