"""Running a test's code in a process of its own."""

import subprocess
import sys
import textwrap


def run_script(source, folder):
    """Run a script in a folder, and insist that it ends well."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
