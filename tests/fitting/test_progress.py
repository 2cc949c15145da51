"""The progress line shows only heights that a maximum of the likelihood has."""

import re

import numpy as np
import pymc as pm
import pytest

from ppmle import models
from ppmle.fitting import progress
from tests.fitted_cases import quiet


@pytest.fixture
def heights(monkeypatch, capsys):
    """Give a function that returns the heights shown since its last call, at every iteration."""
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)

    def shown():
        text = capsys.readouterr().err
        assert "iteration" in text
        return [float(x) for x in re.findall(r"log-likelihood so far (\S+)", text)]

    return shown


def test_a_profile_shows_no_height(heights):
    fit = quiet(models.gamma([1.0, 2, 4, 9])).derive(mean=lambda p: p["alpha"] / p["beta"])
    assert heights()[-1] == pytest.approx(fit.loglik, abs=1e-3)
    fit.confint("mean")
    assert heights() == []


@pytest.mark.slow
def test_a_spike_is_not_shown(heights):
    fit = quiet(models.normal_mixture(np.random.default_rng(0).normal(size=30).round(1), 3))
    shown = heights()
    assert shown == sorted(shown)
    assert shown[-1] < fit.loglik + 1e-3


@pytest.mark.slow
def test_a_climb_with_no_end_is_not_shown(heights):
    fit = quiet(models.student_t([0, 0, 0, 1, 2, -3, 0.5]))
    assert fit.loglik > 0
    assert max(heights(), default=-1) < 0


def test_a_posterior_is_not_called_a_likelihood(heights):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.001), 1, observed=[1.0, 2])
    quiet(model, priors=True)
    assert heights() == []
