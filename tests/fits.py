"""Ways to fit in a test, and to read the result."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import ppmle
from ppmle.storage import files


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
    assert len([w for w in caught if issubclass(w.category, ppmle.PpmleWarning)]) == 1
    assert fit.reference is None or fit.reference.agrees, fit
    return fit


def flat(dataset, *names):
    return np.concatenate([np.ravel(dataset[name]) for name in names])


def named(fit):
    return {name for finding in fit.problems for name in finding.names}


def values(fit):
    """Return the estimates of the printed fit's elements, in order."""
    return fit.maxima().to_numpy()[0, 1:]


def saved_arrays(study):
    """Return all the arrays that a study's file holds."""
    with TemporaryDirectory() as folder:
        study.save(Path(folder, "study.nc"))
        return files.read(Path(folder, "study.nc")).data


def limits(fit, name):
    """Return the lower and the upper limit of one element's profile interval."""
    return fit.confint(name).iloc[0].tolist()
