"""Skipping the tests of a framework that is not installed."""

import subprocess
from functools import cache
from pathlib import Path

import pytest

from ppmle.engines.r.engine import has_package
from ppmle.engines.registry import ENGINES


@cache
def _missing(name):
    return ENGINES[name].missing()


def require(name):
    """Return an engine, or skip the test if it is not installed."""
    if _missing(name):
        pytest.skip(f"{name} is not installed: {_missing(name)}")
    return ENGINES[name]


def require_r_package(name):
    require("r")
    if not has_package(name):
        pytest.skip(f"R's {name} is not installed")


def check_stan_syntax(source, folder):
    """Parse and type-check a program, which takes a moment where compiling takes a minute."""
    require("stan")
    import cmdstanpy

    file = folder / "checked.stan"
    file.write_text(source, encoding="utf-8")
    stanc = Path(cmdstanpy.cmdstan_path(), "bin", "stanc")
    done = subprocess.run([stanc, "--info", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
