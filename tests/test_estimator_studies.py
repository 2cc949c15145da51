"""A slice of the studies of several estimators, against scipy's roots of the textbook scores."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "comparisons" / "estimators.py"


@pytest.mark.slow
def test_the_logistic_and_gamma_studies(tmp_path):
    options = ["--replicates", "40", "--output", tmp_path]
    done = subprocess.run([sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
