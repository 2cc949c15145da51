"""Every family, wrapper and kind of expression, in every engine, against PyMC's log-density."""

from functools import cache

import numpy as np
import pytest

from ppmle.core.options import LikelihoodOptions
from ppmle.description.records import Description, Named
from ppmle.engines import scipy as scipy_engine
from ppmle.engines.coordinates import Box
from ppmle.engines.engine import SearchRegion
from ppmle.engines.families import FAMILIES
from ppmle.reader.describing.description import describe
from ppmle.reader.reading import read
from tests.engines import catalogue
from tests.engines.installed import require

# No model observes these: they are priors, or parts of other distributions.
INTERNAL = {"flat", "half_flat", "standard_t", "diracdelta", "zero_sum", "lkj", "lkj_covariance"}


@cache
def everything():
    """One model of all cases, points that move one case at a time, and PyMC's terms there."""
    model, centre, owners = catalogue.build(catalogue.CASES, pool=260)
    description = describe(read(model, LikelihoodOptions(latent=[])))
    (moved,) = catalogue.points(description, centre, 1)
    points = [centre]
    for own in owners.values():
        point = {name: x.copy() for name, x in centre.items()}
        for name, part in own.items():
            point[name][part] = moved[name][part]
        points.append(point)
    terms = catalogue.pymc_terms(model)
    before = terms(centre)
    after = terms(moved)
    return description, points, before.sum(), after - before


@pytest.mark.slow
def test_every_family_in_the_table_is_among_the_cases():
    description, *_ = everything()
    distributions = [term.distribution for term in description.terms]
    tested = {x.family for x in distributions if isinstance(x, Named)}
    assert tested == FAMILIES.keys() - INTERNAL
    assert len(tested) >= 30


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r", "stan", "numpyro"])
def test_an_engine_has_pymcs_density_for_every_case(name, monkeypatch):
    monkeypatch.setenv("O", "0")  # CmdStan's optimisation level: this program is long
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    engine = require(name)
    description, points, total, changes = everything()
    box = Box(description)
    search = SearchRegion(box, points[0], np.eye(len(box.lower)))
    outcome = engine.run(description, search, points, timeout=900, optimise=False)
    assert outcome.error == ""
    found = dict(zip(catalogue.CASES, outcome.densities[1:] - outcome.densities[0]))
    assert found == pytest.approx(dict(zip(catalogue.CASES, changes)), abs=1e-9)
    assert outcome.densities[0] == pytest.approx(total, abs=1e-8)


def test_scipy_has_pymcs_density_for_every_case():
    description, points, total, changes = everything()
    found = {}
    for term, point in zip(description.terms, points[1:]):
        loglik = scipy_engine.objective(Description(description.parameters, (term,)))
        found[term.name] = loglik(point) - loglik(points[0])
    assert found == pytest.approx(dict(zip(catalogue.CASES, changes)), abs=1e-9)
    assert scipy_engine.objective(description)(points[0]) == pytest.approx(total, abs=1e-8)


def test_the_box_of_coordinates_reaches_every_support():
    description, points, *_ = everything()
    box = Box(description)
    back = box.point(box.vector(points[0]))
    for name, value in points[0].items():
        np.testing.assert_allclose(back[name], value, atol=1e-14)
