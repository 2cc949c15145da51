"""Exported programs, run on their own."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import ppmle
from tests import cases
from tests.engines import models
from tests.engines.installed import require

EXPECTED = cases.expected("gamma_groundbeef")
pytestmark = pytest.mark.filterwarnings("ignore:Status boundary")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "file"), [("scipy", "it's é.py"), ("numpyro", "my fit.py"), ("r", 'a "fit".R')]
)
def test_a_program_runs_alone_and_prints_the_known_answer(engine, file, tmp_path, monkeypatch):
    require(engine)
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    source = ppmle.export(models.gamma(), engine, tmp_path / file)
    assert (tmp_path / file).read_text(encoding="utf-8") == source
    assert not re.search("import (ppmle|pymc|pytensor)|from (ppmle|pymc|pytensor)", source)
    runner = ["Rscript"] if engine == "r" else [sys.executable]
    done = subprocess.run([*runner, file], cwd=tmp_path, capture_output=True, text=True, check=True)
    rows = {words[0]: words[1:] for words in map(str.split, done.stdout.splitlines())}
    for name, estimate in EXPECTED["estimates"].items():
        assert float(rows[name][0]) == pytest.approx(estimate, rel=1e-6)
        assert float(rows[name][-1]) == pytest.approx(EXPECTED["se"]["hessian"][name], rel=1e-4)
    assert float(rows["log-likelihood"][0]) == pytest.approx(EXPECTED["loglik"], abs=1e-8)


@pytest.mark.slow
def test_a_stan_program_runs_as_its_header_says(tmp_path, monkeypatch):
    require("stan")
    import cmdstanpy

    from ppmle.engines.workers.stan_program import compiled

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("O", "0")
    source = ppmle.export(models.dynamic(), "stan", "model.stan")
    assert 'model.optimize(data="model.stan.json", inits="model.stan.json")' in source
    model = cmdstanpy.CmdStanModel(exe_file=compiled(tmp_path / "model.stan", {}, []))
    fit = model.optimize(data="model.stan.json", inits="model.stan.json", seed=1, sig_figs=17)
    found = fit.stan_variables()
    assert found["r"] < 0
    assert fit.optimized_params_dict["lp__"] == pytest.approx(
        models.dynamic_loglik(**found), abs=1e-7
    )
    lagged = np.polynomial.polynomial.polyfit(models.SERIES[:-1], models.SERIES[1:], 1)
    assert [found["c"], found["rho"]] == pytest.approx(lagged, rel=1e-2)


@pytest.mark.parametrize(
    ("engine", "line"),
    [
        ("scipy", "stats.gamma.logpdf(x, alpha, scale=1 / beta)"),
        ("numpyro", 'numpyro.sample("x", dist.Gamma(alpha, beta), obs=x)'),
        ("stan", "target += gamma_lpdf(x | alpha, beta);"),
        ("r", "dgamma(x, shape = alpha, rate = beta, log = TRUE)"),
    ],
)
def test_source_uses_the_frameworks_own_distribution_and_the_users_names(engine, line):
    assert line in ppmle.export(models.gamma(), engine)


@pytest.mark.parametrize("engine", ["scipy", "numpyro", "stan", "r"])
def test_a_name_appears_as_written_only_in_a_comment(engine):
    lines = [x for x in ppmle.export(models.awkward(), engine).splitlines() if "<script>" in x]
    assert len(lines) == 1
    assert lines[0].startswith(("# ", "// "))
    assert json.loads(lines[0].split(" is ", 1)[1].rsplit(" in the", 1)[0]) == models.SLOPE


def test_data_keep_every_bit(tmp_path):
    ppmle.export(models.awkward(), "r", tmp_path / "model.R")
    data = json.loads((tmp_path / "model.R.json").read_text())["data"]
    assert any(np.array_equal(values, models.INCOMES) for values in data.values())


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(ppmle.InputError, match="folder that exists"):
        ppmle.export(models.gamma(), "r", tmp_path / "absent" / "model.R")
