"""A Stan program and a JSON file on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from ppmle.cli import cli

COUNTS = [1, 0, 4, 2, 9, 3]
WEIGHTS = [1, 2, 1, 3, 1, 1]
HEAD = "data { int N; array[N] int y; } parameters { real<lower=0> mu; }"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("poisson.stan").write_text(HEAD + "model { y ~ poisson(mu); }")
    Path("wide.stan").write_text(HEAD + "model { y ~ neg_binomial_2(mu, 2); }")
    Path("data.json").write_text(json.dumps({"N": 6, "y": COUNTS, "times": WEIGHTS}))


def run(line):
    return CliRunner().invoke(cli, line.split())


@pytest.mark.slow
def test_a_program_is_fitted_with_weights_from_its_data():
    document = json.loads(run("fit poisson.stan data.json --weights times --json").stdout)
    assert document["estimates"]["mu"] == pytest.approx(np.average(COUNTS, weights=WEIGHTS))


@pytest.mark.slow
def test_programs_are_ranked():
    document = json.loads(run("fit poisson.stan wide.stan data.json --replicates 19 --json").stdout)
    assert [row["model"] for row in document["ranking"]] == ["wide.stan", "poisson.stan"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit poisson.stan poisson data.json", "only with others"),
        ("fit poisson.stan data.json --column y", "--column cannot be used"),
        ("fit absent.stan data.json", "Cannot read 'absent.stan'"),
        ("fit poisson.stan data.json --weights w", "needs a list 'w'"),
        ("export poisson.stan data.json --to stan --output poisson.stan --force", "poisson.stan"),
    ],
)
def test_what_is_refused(line, message):
    result = run(line)
    assert result.exit_code != 0
    assert message in result.stderr
