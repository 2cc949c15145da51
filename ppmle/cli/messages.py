"""Notes, warnings and errors: printed on standard error, and logged for JSON and HTML output."""

from collections.abc import Iterable
from typing import Literal

import click

Severity = Literal["Note", "Warning", "Error"]


def say(severity: Severity, message: object) -> None:
    """Print a message on standard error, and add it to the log."""
    _log().append(str(message))
    click.echo(f"{severity}: {message}", err=True)


def say_once(severity: Severity, messages: Iterable[object]) -> None:
    """Print those of ``messages`` that have not been printed."""
    for message in messages:
        if str(message) not in _log():
            say(severity, message)


def messages_so_far() -> list[str]:
    """Return what has been printed, for output that will be read without standard error."""
    return list(_log())


def _log() -> list[str]:
    # Kept in click's context, so that commands run in one process do not share a log.
    return click.get_current_context().meta.setdefault(__name__, [])
