"""How a command ends: its exit code, and errors and warnings without tracebacks."""

import warnings
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import click

from ppmle.errors import InferenceError, PpmleError, PpmleWarning


class Exit(IntEnum):
    """Exit codes. 1 is left to Python, for a fault in ppmle itself."""

    DONE = 0
    BAD_INPUT = 2
    BAD_FIT = 3
    DISAGREES = 4
    INTERRUPTED = 130


def exit_code(status: str, agrees: bool = True) -> Exit:
    """Return the code for a fit. An estimate on a boundary is an answer, not a failure."""
    if status not in ("ok", "boundary"):
        return Exit.BAD_FIT
    return Exit.DONE if agrees else Exit.DISAGREES


def say(kind: str, message: Any) -> None:
    """Print a note, a warning or an error on standard error, and keep it for ``said``."""
    click.get_current_context().meta.setdefault(__name__, []).append(str(message))
    click.echo(f"{kind}: {message}", err=True)


def said() -> list[str]:
    """Return the messages so far, for output that will be read without standard error."""
    return list(click.get_current_context().meta.get(__name__, []))


def say_once(kind: str, messages: Iterable[Any]) -> None:
    """Print those of ``messages`` that have not been printed."""
    for message in messages:
        if str(message) not in said():
            say(kind, message)


class Commands(click.Group):
    """A group whose commands report ppmle's errors and warnings as plain lines."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", PpmleWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except PpmleError as error:
                say("Error", error)
                ctx.exit(Exit.BAD_FIT if isinstance(error, InferenceError) else Exit.BAD_INPUT)
            except MemoryError:
                say("Error", "There is not enough memory for a problem of this size.")
                ctx.exit(Exit.BAD_INPUT)
            except KeyboardInterrupt:
                ctx.exit(Exit.INTERRUPTED)


def _show_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
    # Notices about libraries' future versions are for programmers.
    if not issubclass(category, FutureWarning | DeprecationWarning):
        say_once("Warning", [message])
