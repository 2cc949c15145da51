"""scipy's route to the marginal likelihood agrees with ppmle's, and notices when that is wrong."""

from dataclasses import replace

import numpy as np
import pytest

import ppmle
from ppmle.core.options import LikelihoodOptions
from ppmle.fitting.cross_check.integral import ScipyIntegral
from ppmle.reader.latent import joint_terms, standard
from ppmle.reader.model import read_model
from tests import hierarchies

ROWS = np.arange(60)


def gap(model, point, **options):
    built = read_model(model, LikelihoodOptions(**options))
    point = {name: np.array(value, float) for name, value in point.items()}
    ours = built.likelihood.value(built.coordinates.locate(point)[None], np.zeros(1, int))[0]
    return abs(ScipyIntegral(built, built.latent)(point) - ours)


def crossed():
    model = hierarchies.two_factors(ROWS % 10, ROWS % 7, "binary")[0]
    return gap(model, {"beta": [0.2, 0.4], "tau": [0.9, 0.5]})


def counts_with_slopes():
    model = hierarchies.slopes(ROWS // 6, ROWS % 6 / 3 - 1, ROWS % 7, "cov", "poisson")
    return gap(model, {"beta": [1, 0.2], "tau": [0.5, 0.3], "rho": 0.4})


def with_priors():
    return gap(hierarchies.cbpp(), {"beta": [-1, -1, -1, -1], "tau": 0.7}, priors=True)


@pytest.mark.parametrize("measure", [crossed, counts_with_slopes, with_priors])
def test_the_routes_agree(measure):
    assert measure() < 1e-6


def test_a_wrong_non_centred_form_is_noticed(monkeypatch):
    def shifted(*args):
        made = standard.normal(*args)
        return replace(made, value=1.01 * made.value)

    monkeypatch.setitem(standard._FORMS, "NormalRV", shifted)
    assert crossed() > 1e-3


@pytest.mark.slow
def test_too_few_points_are_noticed(monkeypatch):
    monkeypatch.setitem(joint_terms._ORDERS, 1, ((4, 4), 2))  # rules that agree, and are wrong
    with pytest.warns(ppmle.PpmleWarning, match="DISAGREES"):
        fit = ppmle.fit(hierarchies.cbpp())
    assert not fit.reference.agrees
    assert (fit.status, fit.problems[0].reason) == ("failed", "contradicted")
