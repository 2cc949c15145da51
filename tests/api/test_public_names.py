"""The public API is what the manual lists: typed, and loaded only as far as it is used."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ppmle

ROOT = Path(__file__).parent.parent.parent
REFERENCE = (ROOT / "docs" / "api.md").read_text("utf-8")


def run(code):
    """Run code in a new process, and return what it prints."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_every_public_name_resolves_and_is_in_the_manual():
    assert all(getattr(ppmle, name) is not None for name in ppmle.__all__)
    assert [name for name in ppmle.__all__ if f"`{name}" not in REFERENCE] == []
    assert re.fullmatch(r"\d+\.\d+\.\d+.*", ppmle.__version__)
    with pytest.raises(AttributeError, match="fitt"):
        ppmle.fitt  # noqa: B018


@pytest.mark.parametrize("name", ["Fit", "Study", "Bootstrap", "Comparison"])
def test_a_result_shows_only_what_the_manual_lists(name):
    section = REFERENCE.split(f"## `{name}`")[1].split("\n## ")[0]
    shown = [each for each in dir(getattr(ppmle, name)) if not each.startswith("_")]
    assert [each for each in shown if not re.search(rf"`{each}\b", section)] == []


def test_importing_ppmle_loads_nothing_heavy():
    code = "import sys, ppmle; print([x for x in ('numpy', 'pymc') if x in sys.modules])"
    assert run(code) == ["[]"]


@pytest.mark.slow
def test_a_printed_fit_and_study_add_neither_arviz_nor_matplotlib():
    """PyMC 5 imports both itself, so what counts is what comes after PyMC."""
    code = """
import sys
import pymc
before = set(sys.modules)
import ppmle
model = ppmle.models.gamma([1.2, 0.7, 3.1, 2.2, 1.9, 4.0])
fit = ppmle.fit(model)
print(fit, ppmle.simulate(model, fit, replicates=20))
added = {name.split(".")[0] for name in set(sys.modules) - before}
print([name for name in added if name.startswith(("arviz", "matplotlib"))])
"""
    assert run(code)[-1] == "[]"


@pytest.mark.slow
def test_a_study_and_a_fit_load_only_what_they_use():
    """Loading takes most of the time of a first small study or fit."""
    code = """
import sys
import pymc as pm
with pm.Model() as model:
    pm.Gamma("y", pm.HalfFlat("a"), pm.HalfFlat("b"), observed=[1.2, 0.7, 3.1, 2.2, 1.9, 4.0])
before = set(sys.modules)
def added(*prefixes):
    return sorted(name for name in set(sys.modules) - before if name.startswith(prefixes))
import ppmle
ppmle.simulate(model, {"a": 2, "b": 1}, replicates=20)
print(added("scipy.stats", "scipy.optimize", "ppmle.engines"))
ppmle.fit(model).se()
print(added("ppmle.inference.predictions", "ppmle.inference.profiles", "ppmle.storage"))
"""
    assert run(code) == ["[]", "[]"]


@pytest.mark.slow
def test_a_type_checker_sees_the_api(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    script = tmp_path / "user.py"
    script.write_text(
        "import ppmle\n"
        "fit = ppmle.fit(ppmle.models.gamma([1.0, 2.0]))\n"
        "reveal_type(fit.loglik)\n"
        "ppmle.fitt(1)\n"
        "fit.confint(level='high')\n"
    )
    options = ["--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(tmp_path)]
    report = mypy.run([*options, str(script), str(ROOT / "ppmle")])[0]
    assert re.search(r'user.py:3: note: Revealed type is "(builtins\.)?float"', report)
    assert 'user.py:4: error: Module has no attribute "fitt"' in report
    assert 'user.py:5: error: Argument "level"' in report
