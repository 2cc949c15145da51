"""Every fit waits for the cross-check to load, so that loads no more than it needs."""

import subprocess
import sys


def test_the_cross_check_loads_no_other_language_and_nothing_that_runs_programs():
    script = "import sys, ppmle.engines.scipy; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "ppmle.engines.scipy.in_process" in loaded
    for name in ("stan", "r", "numpyro", "engine", "processes", "coordinates"):
        assert f"ppmle.engines.{name}" not in loaded
