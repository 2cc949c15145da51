"""Ends a process group when standard input closes, as it does however the parent ends.

It is run as a file, so that it starts at once: ``python watchdog.py PID``.
"""

import contextlib
import os
import signal
import subprocess
import sys


def kill_with_children(pid: int) -> None:
    """End the leader of a session, and all that it has started."""
    if sys.platform == "win32":  # which has no process groups to signal
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


if __name__ == "__main__":
    sys.stdin.read()
    kill_with_children(int(sys.argv[1]))
