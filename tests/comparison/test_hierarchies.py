"""Models with latent variables, in the other frameworks."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import ppmle
from ppmle.engines.families import FAMILIES
from tests import cases, hierarchies
from tests.engines.installed import check_stan_syntax, require, require_r_package
from tests.series import scan

pytestmark = pytest.mark.slow

GROUP = np.repeat(np.arange(6), 4)
NOISE = np.random.default_rng(3).normal(size=24)
VALUES = np.array([-2.0, 1.5, 0.3, 3.1, -1.2, 0.8])[GROUP] + NOISE
COUNTS = np.array([0, 1, 7, 2, 15, 4, 0, 9])


def several_kinds():
    """The cbpp model, beside effects that are positive, that sum to zero, and that feed a scan."""
    with hierarchies.cbpp() as model:
        shape = pm.HalfNormal("shape")
        frailty = pm.Gamma("frailty", shape, shape, shape=8)
        pm.Poisson("counts", 4 * frailty, observed=COUNTS)
        contrasts = pm.ZeroSumNormal("contrasts", pm.HalfNormal("spread"), shape=6)
        pm.Normal("values", contrasts[GROUP], 1.0, observed=VALUES)
        shocks = pm.Normal("shocks", 0, pm.HalfNormal("volatility"), shape=6)
        level = scan(lambda shock, last: shock - last / 2, [shocks], [pt.zeros(())])
        pm.Normal("levels", level[GROUP], 1.0, observed=VALUES)
    return model


def test_tmb_finds_lme4s_laplace_estimates_and_is_held_to_ppmles():
    require_r_package("TMB")
    comparison = ppmle.compare(several_kinds(), "r", quadrature=2)
    result = comparison.results["r"]
    assert result.verdict == "agrees", result.message
    assert "quadrature=1" in result.message
    assert result.optimiser.startswith("TMB")
    expected = cases.expected("glmm_cbpp")["laplace"]
    for name, estimate in expected["estimates"].items():
        np.testing.assert_allclose(result.estimates[name], estimate, rtol=1e-4)
        np.testing.assert_allclose(result.se[name], expected["se"]["hessian"][name], rtol=1e-3)


def test_an_engine_that_does_not_integrate_is_checked_on_the_joint_density(monkeypatch):
    require("numpyro")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    wrong = dataclasses.replace(FAMILIES["normal"], scipy="norm(mu, sigma ** 2)")
    monkeypatch.setitem(FAMILIES, "normal", wrong)
    right, mistranslated = ppmle.compare(hierarchies.cbpp(), ["numpyro", "scipy"]).results.values()
    assert right.verdict == "agrees"
    assert "joint density" in right.message
    assert "no fit was compared" in right.message
    assert not right.estimates
    assert mistranslated.verdict == "another density"


def test_an_exported_joint_density_is_evaluated_and_never_maximised(tmp_path):
    with pm.Model() as model:
        effects = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=6)
        pm.Normal("y", effects[GROUP], 1.0, observed=VALUES)
    source = ppmle.export(model, "scipy", tmp_path / "joint.py")
    assert "Do not maximise" in source
    printed = subprocess.check_output([sys.executable, "joint.py"], cwd=tmp_path, text=True)
    at = json.loads((tmp_path / "joint.py.json").read_text())["start"]
    expected = stats.norm.logpdf(at["u"], 0, at["tau"]).sum()
    expected += stats.norm.logpdf(VALUES, np.array(at["u"])[GROUP]).sum()
    assert float(printed.split()[-1]) == pytest.approx(expected, abs=1e-10)


def test_stanc_accepts_the_joint_density(tmp_path):
    check_stan_syntax(ppmle.export(several_kinds(), "stan"), tmp_path)


def test_a_discrete_latent_is_named():
    with pm.Model() as model:
        chosen = pm.Bernoulli("chosen", pm.Beta("w", 2, 2), shape=24)
        pm.Normal("y", 3 * chosen, 1.0, observed=VALUES)
    with pytest.raises(ppmle.ModelError, match="discrete latent chosen"):
        ppmle.export(model, "stan")
