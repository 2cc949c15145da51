"""Bad programs and bad data, includes, limits, and the check against Stan."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats

import ppmle
from ppmle import InputError, ModelError
from ppmle.importers.stan import checking, families, interpreter
from tests.importers.programs import imported, log_density, names

PROGRAM = """data {
  int<lower=0> N;
  array[N] int<lower=0> y;
  simplex[2] w;
}
parameters { real<lower=0> mu; }
model {
  %s
}"""
DATA = {"N": 3, "y": [1, 0, 4], "w": [0.5, 0.5]}
POISSON = PROGRAM % "y ~ poisson(mu);"


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("y ~ poisson(mu)) ;", InputError, "syntax error: '\\)'"),
        ("y ~ poisson(mu) $", InputError, "syntax error: '\\$'"),
        ("y ~ poison(mu);", ModelError, "distribution poison"),
        ("y ~ poisson(nu);", ModelError, "nu is not declared"),
        ("y ~ poisson(mu, 2);", ModelError, "number of arguments"),
        ("y ~ poisson(mu * w);", ModelError, "sizes .* do not match"),
        ("for (n in 0:2) y[n] ~ poisson(mu);", ModelError, "index 0 is outside 1 to 3"),
        ("target += fft(mu);", ModelError, "function fft"),
        ("complex z;", ModelError, "complex numbers are not supported"),
        ("int k = mu;", ModelError, "cannot be given a real"),
        ("y[1] = 2;", ModelError, "y cannot be assigned to"),
        ("while (mu > 1) {}", ModelError, "must not depend on a parameter"),
        ('reject("no");', ModelError, "calls reject"),
        ("matrix[100000, 100000] vast;", ModelError, "the limit is"),
        ("for (n in 1:2000000000) target += mu;", ModelError, "the limit is"),
    ],
)
def test_a_fault_is_reported_with_its_line(statement, error, message):
    with pytest.raises(error, match=f"^Line 8: .*{message}"):
        imported(PROGRAM % statement, DATA)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, -2, 4]}, r"Line 3: y\[2\] is -2, but must be at least"),
        ({"y": [1, 2.5, 4]}, r"Line 3: y\[2\] is 2.5, but must be an int"),
        ({"y": [1, 2]}, r"Line 3: y is declared with the size \(3,\), not \(2,\)"),
        ({"y": [1, None, 2]}, "Line 3: y has a null"),
        ({"y": [1, "many", 2]}, "Line 3: y must hold only real numbers"),
        ({"w": [0.5, 0.6]}, "Line 4: w is not a valid simplex"),
    ],
)
def test_data_that_break_their_declaration(change, message):
    with pytest.raises(InputError, match=message):
        imported(POISSON, DATA | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [("{}", "the data have no N"), ("[1]", "one object"), ("N <- 3", "not valid JSON")],
)
def test_a_bad_data_file(text, message, tmp_path):
    (tmp_path / "data.json").write_text(text)
    with pytest.raises(InputError, match=message):
        imported(POISSON, tmp_path / "data.json")


def test_an_outcome_that_is_not_a_number():
    source = "data { real y; } parameters { real mu; }\nmodel { y ~ normal(mu, 1); }"
    with pytest.raises(InputError, match="Line 2: y holds a value that is NaN"):
        imported(source, {"y": "NaN"})


def test_an_endless_loop_meets_the_limit(monkeypatch):
    monkeypatch.setattr(interpreter, "MOST_STATEMENTS", 500)
    with pytest.raises(ModelError, match=r"Line 8: .*limit of 500 statements"):
        imported(PROGRAM % "while (1) {}", DATA)


def test_endless_recursion_is_refused():
    functions = "functions { real f(real x) { return f(x); } }"
    with pytest.raises(ModelError, match="nested too deeply"):
        imported(functions + PROGRAM % "target += f(mu);", DATA)


def test_files_from_windows_with_an_include(tmp_path):
    (tmp_path / "rows.stan").write_bytes(b"// caf\xe9\r\ny ~ poisson(mu);\r\n")
    source = (PROGRAM % '#include "rows.stan"').replace("\n", "\r\n")
    (tmp_path / "model.stan").write_bytes(source.encode("utf-8-sig"))
    (tmp_path / "data.json").write_bytes(json.dumps(DATA).encode("utf-16"))
    model = imported(str(tmp_path / "model.stan"), str(tmp_path / "data.json"))
    assert names(model.observed_RVs) == ["y"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("../outside.stan", "model.stan, line 8: .* not a file in the program's folder"),
        ("model.stan", "includes, or a circle"),
        ("bad.stan", "bad.stan, line 2: nu is not declared"),
    ],
)
def test_a_bad_include(target, message, tmp_path):
    folder = tmp_path / "inner"
    folder.mkdir()
    (tmp_path / "outside.stan").write_text("y ~ poisson(mu);")
    (folder / "bad.stan").write_text("/* one\ntwo */ y ~ poisson(nu);")
    (folder / "model.stan").write_text(PROGRAM % f"#include {target}")
    with pytest.raises(ppmle.PpmleError, match=message):
        imported(folder / "model.stan", DATA)


def test_a_wrong_translation_is_caught(monkeypatch):
    pytest.importorskip("stanli")
    monkeypatch.setitem(families.FAMILIES, "poisson", families.FAMILIES["poisson_log"])
    with pytest.raises(ModelError, match="differs from Stan's"):
        imported(POISSON, DATA)


def poisson_target(text, data, points):
    return [stats.poisson.logpmf(data["y"], point["mu"]).sum() for point in points]


@pytest.mark.parametrize("fault", ["differs", "rejects", "cannot run"])
def test_cmdstan_has_the_last_word_where_stanli_fails(monkeypatch, fault):
    stanli = pytest.importorskip("stanli")
    faulty = Mock()
    faulty.return_value.log_prob_grad.return_value = (0.0 if fault == "differs" else -np.inf, None)
    faulty.side_effect = RuntimeError("unknown function") if fault == "cannot run" else None
    monkeypatch.setattr(stanli, "Model", faulty)
    assert imported(POISSON, DATA, poisson_target).free_RVs[0].name == "mu"
    monkeypatch.setitem(families.FAMILIES, "poisson", families.FAMILIES["poisson_log"])
    with pytest.raises(ModelError, match="differs from Stan's"):
        imported(POISSON, DATA, poisson_target)


def test_without_stan_it_says_that_it_was_not_checked(monkeypatch):
    monkeypatch.setattr(checking, "find_spec", lambda name: None)
    with pytest.warns(ppmle.PpmleWarning, match="not checked against Stan"):
        model = ppmle.from_stan(POISSON.replace("array[N] int<lower=0> y", "int y[N]"), DATA)
    assert log_density(model, mu=1) == pytest.approx(-3 - 3.1780538303)  # log 4! is 3.178
