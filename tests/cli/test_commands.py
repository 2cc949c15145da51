"""``ppmle fit``, ``simulate`` and ``models``, as a user runs them."""

import datetime
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import ppmle
from ppmle.cli import cli
from ppmle.reader.families import univariate
from tests import cases

BEEF = str(cases.FOLDER / "gamma_groundbeef" / "data.csv")
OWN_MODELS = """
import pymc as pm

def line(table, sd=1.0):
    print("building")
    with pm.Model() as model:
        slope = pm.Flat("slope")
        pm.Normal("y", slope * table["dose"].to_numpy(), sd, observed=table["y"])
    return model

def broken(table):
    return 1 / 0

def nothing(table):
    pass
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN_MODELS)
    Path("two.csv").write_text("Dose;Y\n1;2,5\n2;3,5\n4;9\n")


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout, parse_constant=pytest.fail)


def test_help_loads_no_heavy_library():
    script = (
        "import sys\n"
        "from ppmle.cli import cli\n"
        "for name in cli.commands:\n"
        "    cli([name, '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'pymc'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ppmle fit pareto" in done.stdout


def test_pareto_incomes_as_json():
    expected = cases.expected("pareto_income")
    found = run_json("fit", "pareto", str(cases.FOLDER / "pareto_income" / "data.csv"))
    assert found["status"] == "boundary"
    assert found["estimates"]["nu"] == expected["estimates"]["nu"]
    assert found["se"] == {"alpha": pytest.approx(0.1434356, rel=1e-6), "nu": None}
    assert found["loglik"] == pytest.approx(expected["loglik"], rel=1e-10)
    assert found["cross_check"]["agrees"]


@pytest.mark.slow
def test_profile_intervals_and_files():
    Path("<b>.csv").write_bytes(Path(BEEF).read_bytes())
    files = ["--plot", "a.png", "--html", "a.html", "--save", "a.nc"]
    found = run_json("fit", "gamma", "<b>.csv", "--interval", "profile", "--no-check", *files)
    for name, limits in cases.expected("gamma_groundbeef")["profile95"].items():
        assert found["intervals"]["limits"][name] == pytest.approx(limits, rel=1e-6)
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    page = Path("a.html").read_text(encoding="utf-8")
    assert "95% profile intervals" in page
    assert "&lt;b&gt;.csv" in page
    assert "<b>" not in page
    assert ppmle.load("a.nc").loglik == found["loglik"]


@pytest.mark.slow
def test_a_fixed_element_and_interval_censoring():
    Path("bins.csv").write_text("from,to,x\n0,1,1\n0,1,2\n1,2,1\n3,4,2\n2,inf,1\n")
    # With shape 1 and no slope, the whole years are geometric: 4 ends after 6 years survived.
    fixed = ["--fix", "alpha=1", "--fix", "beta[x]=0", "--start", "beta[Intercept]=1"]
    options = ["--formula", "`from` ~ x", "--interval-end", "to", *fixed]
    found = run_json("fit", "weibull_regression", "bins.csv", *options)
    assert found["estimates"]["beta"] == pytest.approx([-np.log(np.log(10 / 6)), 0])
    assert found["se"]["beta"][1] is None
    ranked = run_json("fit", "exponential", "weibull", "bins.csv", "-c", "from", *options[2:4])
    assert ranked["ranking"][0]["loglik"] == pytest.approx(found["loglik"])


def test_clusters_follow_the_rows_that_are_kept():
    lines = (cases.FOLDER / "poisson_offset_epil" / "data.csv").read_text().splitlines()
    Path("epil.csv").write_text("\n".join([lines[0].upper(), "99,0,NA,8,0,0", *lines[1:]]))
    formula = "seizures ~ post * treated + offset(log(weeks))"
    options = ["--cluster", "subject", "--interval", "wald", "--level", "0.9", "--no-check"]
    found = run_json("fit", "poisson_regression", "epil.csv", "--formula", formula, *options)
    expected = cases.expected("poisson_offset_epil")
    errors = expected["se"]["cluster"]["beta"]
    assert found["se"] == {"beta": pytest.approx(errors, rel=1e-6)}
    assert found["labels"]["beta"] == [["Intercept", "post", "treated", "post:treated"]]
    limits = stats.norm(expected["estimates"]["beta"][1], errors[1]).interval(0.9)
    assert found["intervals"]["limits"]["beta[post]"] == pytest.approx(limits, rel=1e-6)
    assert "Dropped 1 of 296 rows" in found["messages"][0]


def test_weights_and_events_from_standard_input():
    table = "days,seen,n\n2,1,3\n5,0,2\n1,1,1\n"
    options = ["--event", "seen", "--weights", "n", "--no-check"]
    found = run_json("fit", "exponential", "-", *options, input=table)
    assert found["estimates"]["lam"] == pytest.approx(4 / 17)


def test_a_model_from_a_file():
    found = run_json("fit", "own.py:line", "two.csv", "--set", "sd=2", "--no-check")
    assert found["estimates"]["slope"] == pytest.approx(45.5 / 21)
    assert found["se"]["slope"] == pytest.approx(2 / np.sqrt(21))


def test_ranking():
    found = run_json("fit", "weibull", "gamma", BEEF, "--replicates", "19", "--no-check")
    assert [row["model"] for row in found["ranking"]] == ["gamma", "weibull"]
    x = cases.data("gamma_groundbeef")["serving"]
    for row in found["ranking"]:
        expected = cases.expected(f"{row['model']}_groundbeef")
        assert row["aic"] == pytest.approx(4 - 2 * expected["loglik"])
    fitted = stats.gamma(found["estimates"]["alpha"], scale=1 / found["estimates"]["beta"])
    assert found["ranking"][0]["ks"] == pytest.approx(stats.kstest(x, fitted.cdf).statistic)
    assert found["ranking"][0]["ks_pvalue"] == 0.05  # the rounded servings fit neither


def test_a_bad_fit_is_printed_and_has_its_own_exit_code():
    Path("split.csv").write_text("x,y\n0,0\n0,1\n1,1\n1,1\n")
    result = run("fit", "logistic_regression", "split.csv", "--formula", "y ~ x", code=3)
    assert "NO" in result.stdout.splitlines()[0]


def test_simulate():
    options = ["--truth", "sigma=2", "--n", "5,50", "--replicates", "400"]
    found = run_json("simulate", "normal", "two.csv", "--column", "y", *options)
    means = [row for row in found["summary"] if "mu" in row.values()]
    for row, n in zip(means, (5, 50), strict=True):
        assert row["mean"] == pytest.approx(5, abs=4 * 2 / np.sqrt(n * 400))
        assert row["sd"] == pytest.approx(2 / np.sqrt(n), rel=0.15)


@pytest.mark.slow
def test_simulate_several_estimators():
    options = ["--estimator", "ml", "--estimator", "firth", "--interval", "rstar", "--n", "5"]
    options += ["--truth", "lam=2", "--replicates", "200"]
    found = run_json("simulate", "exponential", "two.csv", "--column", "y", *options)
    ml, firth = found["summary"]
    assert (ml["estimator"], firth["estimator"]) == ("ml", "firth")
    assert found["differences"][0]["bias"] == pytest.approx(-ml["mean"] / 5)
    assert ml["coverage_rstar"] == pytest.approx(0.95, abs=0.06)


def test_models():
    listing = run("models").stdout.split()
    assert len(ppmle.models.CATALOGUE) >= 25
    assert all(function.__name__ in listing for function in ppmle.models.CATALOGUE)
    assert "--trials (required)" in run("models", "beta-binomial").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit gama two.csv", "Did you mean gamma?"),
        ("fit gamma none.csv", "Cannot read 'none.csv'"),
        ("fit gamma .", "Cannot read '.'"),
        ("fit gamma two.csv", "Choose a column with --column: 'Dose', 'Y'"),
        ("fit gamma two.csv -c z", "no column 'z'"),
        ("fit poisson two.csv -c y", "line 2 has 2.5"),
        ("fit gamma beta two.csv -c y", "beta: The values of 'Y'"),
        ("fit poisson normal two.csv -c dose --no-check", "densit"),
        ("fit binomial two.csv -c dose", "binomial needs --trials"),
        ("fit gamma two.csv -c y --set order=2", "does not take --set order"),
        ("fit gamma uniform two.csv -c y --censor-above 9", "uniform does not take"),
        ("fit gamma two.csv -c y --fix shape=1", "shape"),
        ("fit gamma two.csv -c y --fix alpha", "NAME=VALUE"),
        ("fit gamma two.csv -c y --start alpha=big", "alpha"),
        ("fit gamma two.csv -c y --cov cluster", "go together"),
        ("fit gamma two.csv -c y --cov sandwich --interval profile", "Use --interval wald"),
        ("fit linear_regression two.csv", "needs --formula"),
        ("fit linear_regression two.csv --formula y~age", "no column 'age'"),
        ("fit own.py:broken two.csv", "own.py, line 12: ZeroDivisionError"),
        ("fit own.py:nothing two.csv", "must return a pm.Model"),
        ("fit own.py:other two.csv", "no function 'other'"),
        ("fit gamma two.csv -c y --html two.csv --force", "is an input"),
        ("fit own.py:line two.csv --save ./own.py --force", "is an input"),
        ("fit gamma two.csv -c y --html own.py", "Give --force"),
        ("fit gamma two.csv -c y --html a --save a", "same file name"),
        ("fit gamma two.csv -c y --plot no/a.png", "folder does not exist"),
        ("fit gamma two.csv -c y --plot a.txt", "must end in"),
        ("simulate gamma two.csv -c y --n ten", "whole numbers"),
        ("simulate gamma two.csv -c y --truth alpha=-1 --truth beta=1", "alpha"),
    ],
)
def test_mistakes_get_a_message_and_exit_code_2(arguments, cause):
    result = run(*arguments.split(), code=2)
    assert cause in result.stderr
    assert not result.stdout
    assert Path("own.py").read_text() == OWN_MODELS


def test_large_whole_numbers_given_to_a_model_file():
    Path("large.csv").write_text("dose,y\n1,5000000000\n2,10000000000\n")
    result = run_json("fit", "own.py:line", "large.csv")
    assert result["estimates"]["slope"] == pytest.approx(5e9)


def test_dates_of_a_parquet_file_are_categories():
    days = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)] * 2
    pd.DataFrame({"day": days, "y": [1.0, 4.0, 2.0, 7.0]}).to_parquet("days.parquet")
    result = run_json("fit", "linear_regression", "days.parquet", "--formula", "y ~ day")
    assert result["estimates"]["beta"] == pytest.approx([1.5, 4.0])


def test_a_workbooks_formulas_that_were_never_calculated():
    book = openpyxl.Workbook()
    for cell in ["x", 1.2, 0.7, 3.1, "=A2*100"]:
        book.active.append([cell])
    book.save("book.xlsx")
    assert "line 5 has '#UNCALCULATED!'" in run("fit", "normal", "book.xlsx", code=2).output


def test_a_merged_cell_stands_for_all_its_rows():
    dose = np.repeat([1.0, 2, 4], 2)
    y = np.array([4.1, 5.4, 5.2, 6.3, 8.1, 7.8])
    table = pd.DataFrame({"dose": dose, "plot": [1, 2] * 3, "y": y})
    table.set_index(["dose", "plot"]).to_excel("book.xlsx", merge_cells=True)
    result = run_json("fit", "linear_regression", "book.xlsx", "--formula", "y ~ dose")
    assert result["estimates"]["beta"] == pytest.approx(np.polyfit(dose, y, 1)[::-1])


def test_a_space_that_could_part_two_columns_or_thousands():
    Path("table.txt").write_text("dose count\n1 120\n2 135\n3 160\n")
    assert "one number or two" in run("fit", "normal", "table.txt", code=2).output
    result = run_json("fit", "normal", "table.txt", "--delimiter", " ", "--column", "dose")
    assert result["estimates"]["mu"] == pytest.approx(2)


def test_a_fit_that_scipy_contradicts_has_the_code_of_a_disagreement(monkeypatch):
    right = univariate._FAMILIES["LogisticRV"]
    wrong = replace(right, density=lambda *arguments: right.density(*arguments) + 0.01)
    monkeypatch.setitem(univariate._FAMILIES, "LogisticRV", wrong)
    assert run_json("fit", "logistic", BEEF, code=4)["status"] == "failed"


GREEK = """
import pymc as pm

def model(table):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("ρ"), 1, observed=table["y"])
    return model
"""


@pytest.mark.slow
def test_a_greek_name_under_a_code_page_that_lacks_it():
    Path("greek.py").write_text(GREEK, encoding="utf-8")
    legacy = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    environment = os.environ | legacy | {"PYTHONIOENCODING": "cp1252"}
    for command in (
        "fit greek.py:model two.csv --save fit.nc",
        "compare greek.py:model two.csv --engines scipy --html report.html",
        "export greek.py:model two.csv --to scipy --output program.py",
    ):
        arguments = [sys.executable, "-m", "ppmle", *command.split()]
        done = subprocess.run(arguments, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
    assert ppmle.load("fit.nc").estimates["ρ"] == pytest.approx(5)
    assert "ρ" in Path("report.html").read_text("utf-8")


def test_quadrature_reaches_the_fit():
    refused = run("fit", "gamma", BEEF, "--quadrature", "1", code=2)
    assert "no latent variable" in " ".join(refused.output.split())


@pytest.mark.slow
def test_an_estimator_and_rstar_intervals_can_be_chosen():
    model = ppmle.models.gamma(cases.data("gamma_groundbeef")["serving"])
    found = run_json("fit", "gamma", BEEF, "--estimator", "firth", "--no-check")
    firth = ppmle.fit(model, estimator="firth", check=False)
    assert found["estimator"] == "firth"
    assert found["aic"] is None
    assert found["estimates"]["alpha"] == pytest.approx(float(firth.estimates["alpha"]))

    found = run_json("fit", "gamma", BEEF, "--interval", "rstar", "--no-check")
    limits = ppmle.fit(model, check=False).confint("alpha", method="rstar").iloc[0]
    assert found["intervals"]["limits"]["alpha"] == pytest.approx(list(limits))
    assert "ranking" in run("fit", "gamma", "weibull", BEEF, "--estimator", "firth", code=2).output
