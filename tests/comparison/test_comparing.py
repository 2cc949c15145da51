"""``compare``, with the real frameworks."""

import dataclasses
import warnings

import numpy as np
import pymc as pm
import pytest

import ppmle
from ppmle.engines.families import FAMILIES
from ppmle.engines.registry import ENGINES
from tests import cases
from tests.engines import models
from tests.engines.installed import require, require_r_package

pytestmark = pytest.mark.filterwarnings("ignore:Status boundary")


@pytest.mark.slow
@pytest.mark.parametrize("name", ENGINES)
def test_an_engine_finds_the_known_answers_under_awkward_names_and_units(
    name, monkeypatch, tmp_path
):
    require(name)
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    monkeypatch.setenv("O", "0")
    comparison = ppmle.compare(models.awkward(models.AWKWARD_UNITS), [name])
    result = comparison.results[name]
    assert (result.verdict, comparison.agrees) == ("agrees", True)
    estimates, se = models.awkward_answers(models.AWKWARD_UNITS)
    for parameter in estimates:
        np.testing.assert_allclose(result.estimates[parameter], estimates[parameter], rtol=1e-5)
        np.testing.assert_allclose(result.se[parameter], se[parameter], rtol=1e-3)
    assert result.loglik == pytest.approx(comparison.baseline.loglik, abs=1e-6)
    assert list(result.estimates["term"].values) == ["<b>one</b>", "x"]
    assert result.density_digits > 12


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r", "numpyro"])
def test_loops_and_differential_equations_reach_the_engine(name, monkeypatch):
    require(name)
    if name == "r":
        require_r_package("deSolve")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    result = ppmle.compare(models.dynamic(), [name]).results[name]
    assert (result.verdict, result.message) == ("agrees", "")
    found = {parameter: x.values for parameter, x in result.estimates.items()}
    assert result.loglik == pytest.approx(models.dynamic_loglik(**found), abs=1e-7)


@pytest.mark.slow
def test_a_mistranslation_is_another_density(monkeypatch):
    wrong = dataclasses.replace(FAMILIES["gamma"], scipy="gamma(alpha, scale=1 / scale)")
    monkeypatch.setitem(FAMILIES, "gamma", wrong)
    comparison = ppmle.compare(models.gamma(), "scipy")
    assert comparison.results["scipy"].verdict == "another density"
    assert not comparison.agrees


def _with_source(monkeypatch, old, new):
    """Make the scipy engine write a program in which one piece of text is replaced."""
    translate = ENGINES["scipy"].translate

    def altered(*args):
        program = translate(*args)
        assert old in program.source
        return dataclasses.replace(program, source=program.source.replace(old, new))

    monkeypatch.setattr(ENGINES["scipy"], "translate", altered)


@pytest.mark.slow
def test_an_optimiser_that_gives_up_is_told_from_another_density(monkeypatch):
    _with_source(monkeypatch, "MOST_ITERATIONS = 1000", "MOST_ITERATIONS = 1")
    result = ppmle.compare(models.gamma(), "scipy").results["scipy"]
    assert result.verdict == "stopped early"
    assert result.density_digits > 12
    assert result.loglik < cases.expected("gamma_groundbeef")["loglik"] - 1e-3


@pytest.mark.slow
def test_an_engine_that_crashes_is_one_row_and_the_rest_run(monkeypatch):
    require("r")
    _with_source(monkeypatch, "limits = bounds(**data)", "limits = 1 / 0")
    comparison = ppmle.compare(models.gamma(), ["scipy", "r"])
    crashed, fine = comparison.results.values()
    assert crashed.verdict == "failed"
    assert "ZeroDivisionError" in crashed.message
    assert crashed.density_digits > 12
    expected = cases.expected("gamma_groundbeef")
    assert fine.agrees
    assert fine.se["beta"] == pytest.approx(expected["se"]["hessian"]["beta"], rel=1e-5)
    assert not comparison.agrees
    assert list(comparison.table().index) == ["ppmle", "scipy", "r"]


@pytest.mark.slow
def test_fixed_values_weights_and_missing_rows_reach_the_engine():
    y = np.array([1.0, np.nan, 2.0, 6.0])
    weights = np.array([3, 1, 2, 1])
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):
        pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=y)
    result = ppmle.compare(model, "scipy", fixed={"sigma": 2}, weights=weights).results["scipy"]
    assert result.agrees
    assert list(result.estimates) == ["mu"]
    assert result.estimates["mu"] == pytest.approx(13 / 6, rel=1e-6)
    assert result.se["mu"] == pytest.approx(2 / np.sqrt(6), rel=1e-5)


def test_what_one_engine_lacks_is_named_and_the_rest_run():
    require("r")
    y = np.array([-0.3, 0.2, 0.5, 0.9, 1.1, 1.4, 2.0, 2.0])
    with pm.Model() as model:
        base = pm.SkewNormal.dist(mu=pm.Normal("mu"), sigma=1.0, alpha=2.0)
        pm.Censored("y", base, None, 2.0, observed=y)
    with pytest.raises(ppmle.ModelError, match="tail probability of skewnormal"):
        ppmle.export(model, "r")
    assert "skewnorm.logsf" in ppmle.export(model, "scipy")


def test_a_model_that_no_engine_can_express_does_not_agree():
    with pm.Model() as model:
        n = pm.DiscreteUniform("N", 12, 40)
        pm.Binomial("y", n, 0.5, observed=[9, 11, 12, 10])
    comparison = ppmle.compare(model, "scipy")
    assert comparison.results["scipy"].verdict == "cannot translate"
    assert "the integer parameter N" in comparison.results["scipy"].message
    assert not comparison.agrees
    assert str(comparison).startswith("NOTHING WAS COMPARED")


@pytest.mark.slow
def test_a_missing_engine_is_an_error_only_if_it_was_asked_for(monkeypatch):
    for name in ("numpyro", "stan"):
        monkeypatch.setattr(ENGINES[name], "missing", lambda: "get it")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ppmle.InputError, match="engine r is not installed: install R"):
        ppmle.compare(models.gamma(), ["scipy", "r"])
    comparison = ppmle.compare(models.gamma())
    assert (list(comparison.results), comparison.agrees) == (["scipy"], True)
    assert "r is not installed: install R" in str(comparison)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": ["julia"]}, "no engine 'julia'"),
        ({"engines": []}, "nothing to compare"),
        ({"engines": "scipy", "timeout": 0}, "timeout"),
        ({"engines": "scipy", "fixed": {"alpha": 1, "beta": 1}}, "no free parameter"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ppmle.InputError, match=message):
        ppmle.compare(models.gamma(), **options)
