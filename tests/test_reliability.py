"""A slice of the study of random problems: one of each kind, against scipy's brute force."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "comparisons" / "reliability.py"


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 13, 26])
def test_random_problems(first):
    options = ["--first", str(first), "--count", "13", "--workers", "1"]
    done = subprocess.run([sys.executable, SCRIPT, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
