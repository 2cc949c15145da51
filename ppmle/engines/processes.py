"""Other programs, run without a shell and within a time limit."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from ppmle.engines.progress import watching
from ppmle.engines.workers import watchdog
from ppmle.errors import PpmleError

_LONGEST_MESSAGE = 500  # characters, since a compiler may put pages on one line
_LOOK_SECONDS = 0.5  # between looks at what a program is doing


class EngineError(PpmleError):
    """Another program crashed or ran out of time; the message is the last line that it printed."""


def python_worker(module: str, *arguments: str) -> list[str]:
    """Return the command that runs one of ``workers`` in this Python."""
    return [sys.executable, "-P", "-m", f"ppmle.engines.workers.{module}", *arguments]


def cache_folder() -> Path:
    """Return where compiled programs are kept."""
    return Path(os.environ.get("PPMLE_CACHE") or platformdirs.user_cache_dir("ppmle")).absolute()


def run(command: Sequence[str], folder: Path, timeout: float) -> None:
    """Run a command in ``folder``. However this call ends, so do the command and its children."""
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    # Temporary files go in the folder, so that a killed program leaves none behind.
    environment = {**os.environ, "PYTHONPATH": search_path, "TMPDIR": str(folder)}
    environment["PYTHONUTF8"] = "1"  # the files and the log are UTF-8, whatever the code page
    environment["PPMLE_CACHE"] = str(cache_folder())
    log = folder / "output.log"
    with log.open("wb") as output:  # a pipe would be held open by a surviving grandchild
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        # A parent that is killed runs no cleanup of its own.
        watcher = subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, str(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            status = _wait(process, log, timeout)
        except subprocess.TimeoutExpired:
            raise EngineError(f"no answer within the time limit of {timeout:g} s") from None
        finally:
            watcher.kill()
            watcher.communicate()
            watchdog.kill_with_children(process.pid)
            process.wait()
    if status != 0:
        raise EngineError(_failure(status, log))


def _wait(process: subprocess.Popen, log: Path, timeout: float) -> int:
    """Return a process's exit status, saying meanwhile if it is compiling."""
    deadline = time.monotonic() + timeout
    with watching(log) as look:
        while deadline - time.monotonic() > _LOOK_SECONDS:
            try:
                return process.wait(_LOOK_SECONDS)
            except subprocess.TimeoutExpired:
                look()
    return process.wait(max(deadline - time.monotonic(), 0))


def _failure(status: int, log: Path) -> str:
    """Say why a program failed, from its exit status and its output."""
    if status < 0:
        return f"it was ended by signal {-status}"
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    if not lines:
        return f"it exited with status {status}"
    return lines[-1].strip()[:_LONGEST_MESSAGE]
