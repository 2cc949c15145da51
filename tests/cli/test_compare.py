"""``ppmle compare`` and ``ppmle export``."""

import json

import pytest
from click.testing import CliRunner

from ppmle.cli import cli
from tests import cases
from tests.engines.installed import require

FILE = str(cases.FOLDER / "gamma_groundbeef" / "data.csv")


def invoke(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments])


@pytest.mark.slow
def test_agreement_exits_with_zero_and_writes_its_report(tmp_path):
    report = tmp_path / "report.html"
    result = invoke("compare", "gamma", FILE, "--engines", "scipy", "--json", "--html", report)
    assert result.exit_code == 0, result.output
    printed = json.loads(result.stdout)
    assert printed["agrees"] is True
    expected = cases.expected("gamma_groundbeef")["estimates"]
    assert printed["results"]["scipy"]["estimates"] == pytest.approx(expected, rel=1e-6)
    assert "ppmle agrees with scipy." in report.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_port_that_differs_exits_with_four(tmp_path):
    require("r")
    port = tmp_path / "mine.R"
    port.write_text("f <- function(alpha, s, x) dgamma(x, alpha, scale = s, log = TRUE)")
    result = invoke("compare", "gamma", FILE, "--engines", "", "--port", port, "--map", "s=beta")
    assert result.exit_code == 4, result.output
    assert "reciprocal of s" in " ".join(result.stdout.split())


def test_an_unknown_engine_is_bad_input():
    result = invoke("compare", "gamma", FILE, "--engines", "julia")
    assert result.exit_code == 2
    assert "no engine 'julia'" in result.stderr


def test_export_prints_or_writes_and_replaces_nothing_unasked(tmp_path):
    assert "gamma_lpdf" in invoke("export", "gamma", FILE, "--to", "stan").stdout
    arguments = ["export", "gamma", FILE, "--to", "r", "--output", tmp_path / "fit.R"]
    assert invoke(*arguments).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.R", "fit.R.json"]
    assert invoke(*arguments).exit_code == 2
    assert invoke(*arguments, "--force").exit_code == 0


def test_export_adds_the_priors_only_when_asked():
    prior = "exponential_lpdf(alpha | "
    assert prior in invoke("export", "gamma", FILE, "--to", "stan", "--priors").stdout
    assert prior not in invoke("export", "gamma", FILE, "--to", "stan").stdout


@pytest.mark.slow
def test_the_posterior_is_set_beside_the_estimate(tmp_path):
    program = tmp_path / "poisson.stan"
    program.write_text(
        "data { array[4] int y; } parameters { real<lower=0> mu; }"
        "model { mu ~ gamma(3, 3); y ~ poisson(mu); }"
    )
    data = tmp_path / "counts.json"
    data.write_text('{"y": [3, 5, 4, 8]}')
    pytest.importorskip("stanli")
    options = ["--engines", "scipy", "--posterior", "--draws", 200, "--json"]
    result = invoke("compare", program, data, *options)
    assert result.exit_code == 0, result.output
    printed = json.loads(result.stdout)
    rows = {row["method"]: row for row in printed["posterior"]}
    # The posterior is Gamma(23, 7).
    assert rows["MLE"]["estimate"] == pytest.approx(20 / 4)
    assert rows["MAP"]["estimate"] == pytest.approx(22 / 7)
    assert rows["pymc"]["estimate"] == pytest.approx(23 / 7, abs=5 * rows["pymc"]["mcse"])
    assert printed["samplers"]["pymc"]["verdict"] == "the reference"
