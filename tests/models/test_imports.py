"""What the catalogue loads, since a small fit should not wait for libraries that it never uses."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
import pymc

with_pymc = set(sys.modules)
import ppmle.models

print(*(set(sys.modules) - with_pymc))
ppmle.models.gamma([1.0, 2.0, 4.0])
assert "formulaic" not in sys.modules
"""


@pytest.mark.slow
def test_the_catalogue_loads_no_library_beyond_pymc():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    packages = {module.partition(".")[0] for module in done.stdout.split()}
    assert packages - sys.stdlib_module_names == {"ppmle", "lazy_loader"}
