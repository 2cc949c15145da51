"""A line on standard error while another process compiles, which can take a minute."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

# A worker prints one of the first kind before it compiles, and the second after.
_ANNOUNCEMENT = re.compile(r"^(?:(Compiling the \w+ program)|Compiled\.)$", re.MULTILINE)
_LOG_HEAD = 1 << 16  # bytes: compiling comes first, so the rest of a long log need not be read
_LOG_SECONDS = 15.0  # between lines, where they cannot be rewritten


def _activity(log: Path) -> str:
    """Return what the worker is compiling now, or ""."""
    with log.open("rb") as file:
        text = file.read(_LOG_HEAD).decode(errors="replace").replace("\r", "")
    announced = _ANNOUNCEMENT.findall(text)
    return announced[-1] if announced else ""


@contextmanager
def watching(log: Path) -> Iterator[Callable[[], None]]:
    """Yield a function that looks at a worker's log, and brings the line up to date."""
    console = Console(stderr=True)
    is_live = console.is_terminal or console.is_jupyter
    spinner = console.status("")
    began = time.monotonic()
    due = 0.0

    def look() -> None:
        nonlocal due
        activity = _activity(log)
        elapsed = time.monotonic() - began
        text = f"{activity}, which is kept for next time: {elapsed:.0f} s"
        if not activity:
            spinner.stop()
        elif is_live:
            spinner.update(text)
            spinner.start()
        elif elapsed >= due:
            console.print(text, highlight=False, markup=False)
            due = elapsed + _LOG_SECONDS

    try:
        yield look
    finally:
        spinner.stop()
